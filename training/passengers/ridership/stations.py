"""Ridership of several stations in one file, in a row or a column for each. The user picks, or adds up."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.errors import HistoryError
from edge_agent.forecasting.passengers.expected import name_key
from training.history.grid import in_service
from training.passengers.inputs import PASSENGER_NAMES, SERIES_JOINT, series_columns, series_rows, warn
from training.tabular.tables import Table

ALL = "all"
MAX_MISSING_SHARE = 0.02  # of the usual total; a day that lacks more would pass for a quiet one
_TOTAL = re.compile(r"(grand |system |network )?totals?|all( stations)?|sum|合计|总计|全网")


@dataclass(frozen=True)
class Station:
    column: str | None  # of its counts, if the file has any
    rows: Ints


def choose_stations(
    table: Table, unused: list[str], wanted: Sequence[str], needs_counts: bool
) -> list[Station]:
    """`unused` are the columns that hold neither dates nor weather."""
    by, every_row = series_columns(table), np.arange(len(table))
    counts = table.find("passengers", *PASSENGER_NAMES)
    numeric = [name for name in unused if name not in by and table.holds_numbers(name)]
    if not by and not counts and len(numeric) > 1 and (needs_counts or wanted):
        stations = {name: Station(name, every_row) for name in numeric}
        place, other = (
            "no column is named passengers, and several hold numbers",
            ", or say --column passengers=NAME",
        )
    else:
        counts = counts or (table.require("passengers", *PASSENGER_NAMES) if needs_counts else None)
        stations = {name: Station(counts, rows) for name, rows in series_rows(table, by).items()}
        if not stations:
            if wanted and counts:
                raise HistoryError(
                    f"{table.origin}: --station needs a column of stations; say --column series=NAME"
                )
            return [Station(counts, every_row)]
        place, other = f"column {' and '.join(map(repr, by))} holds several stations", ""
    if len(stations) == 1 and not wanted:
        return list(stations.values())

    listed = ", ".join(repr(name[:60]) for name in list(stations)[:8]) + (
        ", ..." if len(stations) > 8 else ""
    )
    first = shlex.quote(next(iter(stations)))
    advice = f"pick one with --station {first}, or add them up with --station {ALL}{other}"
    if not wanted:
        raise HistoryError(f"{table.origin}: {place} ({listed}); {advice}")
    chosen: dict[str, Station] = {}
    for each in wanted:
        if not (named := _named(each, list(stations))):
            raise HistoryError(f"{table.origin}: has no station {each!r}, only {listed}; {advice}")
        chosen |= {name: stations[name] for name in named}
    return list(chosen.values())


def _named(wanted: str, names: list[str]) -> list[str]:
    """`Alder` is also `Alder / in` and `Alder / out`. ALL leaves out a row or a column of totals."""
    key = name_key(wanted)
    found = [name for name in names if key == name_key(name)]
    found = found or [name for name in names if key in map(name_key, name.split(SERIES_JOINT))]
    return found or [name for name in names if key == ALL and not _TOTAL.fullmatch(name_key(name))]


def added_up(table: Table, counts: Floats) -> Floats:
    """Of counts shaped (stations, days). Before its first count and after its last, a station is not open."""
    counts = counts[np.isfinite(counts).any(axis=1)] if np.isfinite(counts).any() else counts[:1]
    if len(counts) == 1:
        return np.asarray(counts[0])
    known = np.isfinite(counts)
    is_open = in_service(known)
    is_open[:, -1] |= known[:, -2:].any(axis=1)  # the last day's counts may not all be in
    usual = np.nanmedian(counts, axis=1)
    incomplete = known.any(axis=0) & (usual @ (is_open & ~known) > MAX_MISSING_SHARE * (usual @ is_open))
    if incomplete.any():
        warn(f"{table.origin}: left out {incomplete.sum():,} days on which a station has no count")
    return np.where(known.any(axis=0) & ~incomplete, np.nansum(counts, axis=0), np.nan)
