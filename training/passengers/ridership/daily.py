"""Daily ridership with its weather: a row for every day, NaN where the file is silent."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.errors import HistoryError
from training.passengers.inputs import (
    PASSENGER_NAMES,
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
    path: Path, columns: Sequence[str] | None = None, since: str | None = None, *, counted: bool = True
) -> pd.DataFrame:
    """Indexed by days since 1970. Unless `counted`, the file may hold weather alone."""
    table = open_table(path, columns)
    days = dates_of(table)
    first, length = int(days.min()), int(np.ptp(days)) + 1
    if length > MAX_YEARS * 366:
        raise HistoryError(f"{path}: the dates span over {MAX_YEARS} years; check the first and the last")
    daily = pd.DataFrame(np.nan, index=pd.RangeIndex(first, first + length), columns=list(COLUMNS))
    for role, (name, values) in _columns(table, counted).items():
        daily[role] = placed(table, name, values, days - first, length, np.arange(len(table)))
    daily["listed"] = daily.index.isin(days)
    if since and parse_day(since) >= first + length:
        raise HistoryError(f"{path}: has no days from {since} on; give an earlier --since")
    return daily.loc[parse_day(since) :] if since else daily


def holiday_country(config: Path | None, country: str | None) -> str | None:
    _, country = site_facts(config, None, country)
    if not country:
        warn("without --country, holidays are taken for ordinary days")
    return country


def as_dates(days: Ints | pd.Index) -> list[str]:
    return [str(day) for day in np.asarray(days).astype("datetime64[D]")]


def _columns(table: Table, counted: bool) -> dict[str, tuple[str, Floats]]:
    found: dict[str, tuple[str, Floats]] = {}
    if name := table.find("weather", "conditions", "condition", "天气", "天氣", "天气状况"):
        day, night = _grades(table, name)
        found |= {"day": (name, day), "night": (name, night)}
    names = {role: table.find(role, *aliases) for role, aliases in TEMPERATURES.items()}
    high, low, mean = ((name, _celsius(table, role, name)) if name else None for role, name in names.items())
    for role, column in (("high", high or mean or low), ("low", low or mean or high)):
        if column:
            found[role] = column
    unused = {*table.names} - {name for name, _ in found.values()} - {*names.values(), *table.time_columns()}
    if counted or not found or table.find("passengers", *PASSENGER_NAMES):
        name = table.require("passengers", *PASSENGER_NAMES)
        found["passengers"] = name, amounts(table, name)
    elif unused:
        warn(f"{table.path}: only the weather is read; for counts say --column passengers={min(unused)}")
    return found


def _grades(table: Table, name: str) -> Floats:
    texts = table.text(name)
    graded = {text: day_and_night(text) for text in set(texts)}
    if unknown := [text for text in texts if text and graded[text] == (None, None)]:
        warn(f"{table.path}: weather such as {unknown[0][:40]!r} is not understood on {len(unknown)} days")
    return np.array([graded[text] for text in texts], float).T


def _celsius(table: Table, role: str, name: str) -> Floats:
    values = measured(table, role, name, DEGREES)
    if (wrong := np.abs(values) > 60).any():
        raise table.fault(
            int(wrong.argmax()), name, "is no air temperature; if it is in °F, end the heading in (F)"
        )
    return values
