"""Daily ridership with its weather: a row for every day, NaN where the file is silent."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.errors import HistoryError
from training.passengers.inputs import (
    Units,
    amounts,
    dates_of,
    measured,
    open_table,
    parse_day,
    placed,
    site_facts,
    warn,
)
from training.passengers.ridership.stations import Station, added_up, choose_stations
from training.passengers.ridership.weather import day_and_night
from training.tabular.tables import Table

MAX_YEARS = 50
COLUMNS = ("passengers", "day", "night", "high", "low")  # the second and third are grades of weather
DEGREES: Units = {"c|degc|度": (1, 0), "f|degf": (1 / 1.8, -32 / 1.8)}
TEMPERATURES = {
    "high_c": ("high", "high_f", "tmax", "max temp", "temp max", "max temperature", "最高温", "最高气温"),
    "low_c": ("low", "low_f", "tmin", "min temp", "temp min", "min temperature", "最低温", "最低气温"),
    "temperature": ("temp", "temp_c", "temp_f", "mean_c", "tavg", "mean temperature", "平均气温", "气温"),
}


def load_daily(
    path: Path,
    columns: Sequence[str] | None = None,
    since: str | None = None,
    *,
    counted: bool = True,
    stations: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Indexed by days since 1970. Unless `counted`, the file may hold weather alone.

    Of a file with several stations, those of `stations` are added up.
    """
    table = open_table(path, columns)
    days = dates_of(table)
    first, length = int(days.min()), int(np.ptp(days)) + 1
    if length > MAX_YEARS * 366:
        raise HistoryError(f"{path}: the dates span over {MAX_YEARS} years; check the first and the last")
    weather, unused = _weather(table)
    chosen = choose_stations(table, unused, stations or (), counted or not weather)
    daily = pd.DataFrame(np.nan, index=pd.RangeIndex(first, first + length), columns=list(COLUMNS))
    counts = {name: amounts(table, name) for name in {station.column for station in chosen} if name}

    def by_day(name: str, values: Floats, station: Station) -> Floats:
        return placed(table, name, values, days - first, length, station.rows)

    if counts:
        each = [
            by_day(station.column, counts[station.column], station) for station in chosen if station.column
        ]
        daily["passengers"] = added_up(table, np.array(each))
    elif unused:
        warn(f"{table.origin}: only the weather is read; for counts say --column passengers={min(unused)}")
    for role, (name, values) in weather.items():
        for station in chosen:  # the first station that has a day's weather gives it
            daily[role] = daily[role].where(daily[role].notna(), by_day(name, values, station))
    daily["listed"] = daily.index.isin(days[np.concatenate([station.rows for station in chosen])])
    daily = daily.loc[daily["listed"].idxmax() : daily["listed"][::-1].idxmax()]
    if since and parse_day(since) > daily.index[-1]:
        raise HistoryError(f"{path}: has no days from {since} on; give an earlier --since")
    return daily.loc[parse_day(since) :] if since else daily


def holiday_country(config: Path | None, country: str | None) -> str | None:
    _, country = site_facts(config, None, country)
    if not country:
        warn("without --country, holidays are taken for ordinary days")
    return country


def as_dates(days: Ints | pd.Index) -> list[str]:
    return [str(day) for day in np.asarray(days).astype("datetime64[D]")]


def _weather(table: Table) -> tuple[dict[str, tuple[str, Floats]], list[str]]:
    """The column and the values for each of COLUMNS that is weather, and the columns that are left."""
    found: dict[str, tuple[str, Floats]] = {}
    if name := table.find("weather", "conditions", "condition", "天气", "天氣", "天气状况"):
        day, night = _grades(table, name)
        found |= {"day": (name, day), "night": (name, night)}
    names = {role: table.find(role, *aliases) for role, aliases in TEMPERATURES.items()}
    high, low, mean = ((name, _celsius(table, role, name)) if name else None for role, name in names.items())
    for role, column in (("high", high or mean or low), ("low", low or mean or high)):
        if column:
            found[role] = column
    used = {*(name for name, _ in found.values()), *names.values(), *table.time_columns()}
    return found, [name for name in table.names if name not in used]


def _grades(table: Table, name: str) -> Floats:
    texts = table.text(name)
    graded = {text: day_and_night(text) for text in set(texts)}
    if unknown := [text for text in texts if text and graded[text] == (None, None)]:
        warn(f"{table.origin}: weather such as {unknown[0][:40]!r} is not understood on {len(unknown)} days")
    return np.array([graded[text] for text in texts], float).T


def _celsius(table: Table, role: str, name: str) -> Floats:
    values = measured(table, role, name, DEGREES)
    if (wrong := np.abs(values) > 60).any():
        why = f"is no air temperature; if it is in °F, say --column {shlex.quote(f'{role}={name}:F')}"
        raise table.fault(int(wrong.argmax()), name, why)
    return values
