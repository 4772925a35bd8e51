"""What every passenger table needs: the site's calendar, sound numbers and one row for each time."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from edge_agent.config import load_config
from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import EPOCH, Calendar, country_calendar
from edge_agent.core.errors import HistoryError
from edge_agent.forecasting.passengers.expected import name_key
from training.tabular.headings import bracketed, check_roles, squashed
from training.tabular.stamps import check_timezone
from training.tabular.tables import Table, read_table

Units = dict[str, tuple[float, float]]  # spellings parted by |, with a scale and an offset

MAX_PASSENGERS = 1e10
SERIES_JOINT = " / "
ROLES = (
    *("time", "date", "series", "zone", "passengers", "forecast", "weather", "high_c", "low_c"),
    *("temperature", "train", "type", "departure", "arrival", "stops", "distance_km", "duration_min"),
    *("seats", "load_factor", "origin_daily_passengers", "destination_daily_passengers"),
    *("predicted_load_factor", "boarding_share"),
)
SERIES_NAMES = (
    *("station", "zone", "station name", "station complex", "stop", "stop name"),
    *("车站", "站点", "站名", "车站名称"),
)
PASSENGER_NAMES = (
    *("ridership", "entries", "count", "counts", "riders", "rides", "boardings", "passenger count"),
    *("客流", "客流量", "客运量", "进站量", "进站人数", "人数"),
)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def open_table(path: Path, columns: Sequence[str] | None) -> Table:
    check_roles(columns, ROLES)
    table = read_table(path, columns)
    for note in table.notes:
        warn(note)
    return table


def site_facts(
    config: Path | None, timezone: str | None, country: str | None
) -> tuple[str | None, str | None]:
    """The time zone and country: those given, or else the config's."""
    site = load_config(config).station if config else Calendar("")
    timezone, country = timezone or site.timezone, country or site.country
    if country:
        country_calendar(country)
    return check_timezone(timezone) if timezone else None, country.upper() if country else None


def amounts(table: Table, name: str, high: float = MAX_PASSENGERS) -> Floats:
    """A column of numbers from 0 to `high`, NaN where empty."""
    return within(table, name, table.numbers(name), high)


def within(table: Table, name: str, values: Floats, high: float = MAX_PASSENGERS) -> Floats:
    if (wrong := (values < 0) | (values > high)).any():
        why = f"is not from 0 to {high:,.0f}; correct it or leave the cell empty"
        raise table.fault(int(wrong.argmax()), name, why)
    return values


def measured(table: Table, role: str, name: str, units: Units) -> Floats:
    """A column in the first of `units`. Another may be named in a cell, by --column or in the heading."""
    spellings = {spelling: change for listed, change in units.items() for spelling in listed.split("|")}
    said = [(table.chosen(role) or ("", ""))[1], *bracketed(name), name.rpartition("_")[2]]
    scale, offset = next((spellings[word] for word in map(squashed, said) if word in spellings), (1, 0))
    read = table.quantities(name, tolerate=lambda _: False)
    values = read.values * scale + offset
    for unit, rows in read.units.items():
        if not (change := spellings.get(squashed(unit))) and unit != "°":
            raise table.fault(
                int(rows.argmax()), name, "has an unknown unit; remove the text after the number"
            )
        values[rows] = read.values[rows] * change[0] + change[1] if change else values[rows]
    return values


def series_columns(table: Table) -> list[str]:
    """The columns that together name a row's series: those chosen, or else the one that names a station."""
    found = (choice.among(table.names) for choice in table.choices if choice.role == "series")
    chosen = list(dict.fromkeys(each[0] for each in found if each))
    return chosen or list(filter(None, [table.find("series", *SERIES_NAMES)]))


def series_rows(table: Table, columns: Sequence[str]) -> dict[str, Ints]:
    """The rows of each series, under its first spelling. Several columns give names such as "Alder / in"."""
    for name in columns:
        if (empty := pc.index(table.texts(name), "").as_py()) >= 0:
            raise table.fault(empty, name, "names no series; fill it or delete the row")
    if not columns:
        return {}
    names = pc.binary_join_element_wise(*map(table.texts, columns), SERIES_JOINT)
    spellings: dict[str, str] = {}
    groups: dict[str, Ints] = {}
    for name, rows in replace(table, cells={"series": names}).groups("series").items():
        first = spellings.setdefault(name_key(name), name)
        groups[first] = np.union1d(groups.get(first, rows), rows)
    return groups


def placed(table: Table, name: str, values: Floats, places: Ints, length: int, rows: Ints) -> Floats:
    """The values of these rows at their places in a series. Rows may repeat, but not disagree."""
    series, rows = np.full(length, np.nan), rows[~np.isnan(values[rows])]
    series[places[rows]] = values[rows]
    if (differs := series[places[rows]] != values[rows]).any():
        row = int(rows[differs.argmax()])
        later = int(rows[places[rows] == places[row]][-1])
        raise table.fault(
            row, name, f"differs from a later row for the same time; {_remedy(table, name, row, later)}"
        )
    return series


def _remedy(table: Table, counted: str, row: int, other: int) -> str:
    """Where another column tells the two rows apart, they are of different series."""
    known = [*series_columns(table), *table.time_columns(), counted]
    cells = zip(table.names, table.row(row), table.row(other), strict=True)
    apart = [name for name, one, two in cells if one != two and name not in known]
    labels = [name for name in apart if 2 * len(pc.unique(table.texts(name))) <= len(table)]
    if not labels:
        return "keep one of them, or add them up"
    label = min(labels, key=table.holds_numbers)
    options = (f"--column {shlex.quote(f'series={name}')}" for name in (*series_columns(table), label))
    return f"column {label!r} tells them apart, so say {' '.join(options)}"


def dates_of(table: Table) -> Ints:
    """Each row's day since 1970, as it is written."""
    return table.dates(table.find("date", "day", "service date", "日期") or table.time_columns()[0])


def parse_day(text: str) -> int:
    """A date typed on the command line, as days since 1970."""
    try:
        return (date.fromisoformat(text) - EPOCH).days
    except ValueError:
        raise HistoryError(f"cannot read the date {text!r}; write it as 2026-07-13") from None
