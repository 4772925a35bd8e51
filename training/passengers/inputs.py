"""What every passenger table needs: the site's calendar, sound numbers and one row for each time."""

import sys
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np

from edge_agent.config import load_config
from edge_agent.errors import HistoryError
from edge_agent.forecasting.calendar import EPOCH, Calendar, country_calendar
from edge_agent.sensing.window import Floats, Ints
from training.history.stamps import check_timezone
from training.history.tables import Table, read_table

MOST_PASSENGERS = 1e10
PASSENGER_NAMES = (
    *("ridership", "entries", "count", "counts", "riders", "rides", "boardings", "passenger count"),
    *("客流", "客流量", "客运量", "进站量", "进站人数", "人数"),
)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def open_table(path: Path, columns: Sequence[str] | None) -> Table:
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


def amounts(table: Table, name: str, most: float = MOST_PASSENGERS, least: float = 0) -> Floats:
    """A column of numbers within bounds, NaN where empty."""
    values = table.numbers(name)
    if (wrong := (values < least) | (values > most)).any():
        why = f"is not from {least:g} to {most:,.0f}; correct it or leave the cell empty"
        raise table.fault(int(wrong.argmax()), name, why)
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
