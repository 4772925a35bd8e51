"""What every passenger table needs: the site's calendar, sound numbers and one row for each time."""

import sys
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np

from edge_agent.config import load_config
from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import EPOCH, Calendar, country_calendar
from edge_agent.core.errors import HistoryError
from training.history.mapping.headings import bracketed, check_roles, squashed
from training.tabular.stamps import check_timezone
from training.tabular.tables import Table, read_table

Units = dict[str, tuple[float, float]]  # spellings parted by |, with a scale and an offset

MAX_PASSENGERS = 1e10
ROLES = (
    *(
        "time",
        "date",
        "series",
        "zone",
        "passengers",
        "forecast",
        "weather",
        "high_c",
        "low_c",
        "temperature",
    ),
    *(
        "train",
        "type",
        "departure",
        "arrival",
        "stops",
        "distance_km",
        "duration_min",
        "seats",
        "load_factor",
    ),
    *("origin_daily_passengers", "destination_daily_passengers", "predicted_load_factor", "boarding_share"),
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


def amounts(table: Table, name: str, most: float = MAX_PASSENGERS) -> Floats:
    """A column of numbers from 0 to `most`, NaN where empty."""
    return within(table, name, table.numbers(name), most)


def within(table: Table, name: str, values: Floats, most: float = MAX_PASSENGERS) -> Floats:
    if (wrong := (values < 0) | (values > most)).any():
        why = f"is not from 0 to {most:,.0f}; correct it or leave the cell empty"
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


def placed(table: Table, name: str, values: Floats, places: Ints, length: int, rows: Ints) -> Floats:
    """The values of these rows at their places in a series. Rows may repeat, but not disagree."""
    series, rows = np.full(length, np.nan), rows[~np.isnan(values[rows])]
    series[places[rows]] = values[rows]
    if (differs := series[places[rows]] != values[rows]).any():
        why = "differs from a later row for the same time; keep one of them, or add them up"
        raise table.fault(int(rows[differs.argmax()]), name, why)
    return series


def dates_of(table: Table) -> Ints:
    """Each row's day since 1970, as it is written."""
    return table.dates(table.find("date", "day", "service date", "日期") or table.time_columns()[0])


def parse_day(text: str) -> int:
    """A date typed on the command line, as days since 1970."""
    try:
        return (date.fromisoformat(text) - EPOCH).days
    except ValueError:
        raise HistoryError(f"cannot read the date {text!r}; write it as 2026-07-13") from None
