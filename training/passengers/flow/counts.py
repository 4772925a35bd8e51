"""Counted passengers, in a column for each series or a row for each series and time.

A row a day with a column an hour is first turned into the second of these.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from edge_agent.config import load_config
from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import AIR
from edge_agent.core.errors import HistoryError
from edge_agent.core.window import Window
from training.history.load import load_stored_zone, zone_of
from training.passengers.flow.hours_across import stacked_hours
from training.passengers.inputs import (
    PASSENGER_NAMES,
    amounts,
    open_table,
    placed,
    series_columns,
    series_rows,
    site_facts,
    warn,
)
from training.tabular.tables import Table

MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Counts:
    origin: str  # for messages
    window: Window  # a series for each station or gate
    calendar: Calendar
    listed: Mapping[str, Ints]  # each series' steps that have a row, even an empty one

    def alone(self, name: str) -> Window:
        """One series as the daemon would hold it."""
        return Window(
            self.window.start, self.window.step_s, self.window.steps, {"passengers": self.window[name]}
        )


def load_counts(
    path: Path | None,
    columns: Sequence[str] | None = None,
    *,
    timezone: str | None = None,
    country: str | None = None,
    config: Path | None = None,
    zone: str | None = None,
) -> Counts:
    """A file's counts or, with no file, those that the agent has stored for a zone."""
    timezone, country = site_facts(config, timezone, country)
    if path:
        table = stacked_hours(open_table(path, columns), timezone)
        return _read(table, Calendar(timezone or _written_zone(table), country))
    if not config:
        raise HistoryError("name a file of counts, or give --config to read what the agent has stored")
    site = load_config(config)
    zone = zone_of(site, zone, config)
    window = load_stored_zone(site, zone, None)
    if not window.has("passengers"):
        raise HistoryError(f"{config}: zone {zone!r} has stored no passengers; name a file of counts")
    counts = window["passengers"]
    window = Window(window.start, window.step_s, window.steps, {zone: counts})
    calendar = Calendar(timezone or site.station.timezone, country)
    return Counts(str(config), window, calendar, {zone: np.flatnonzero(~np.isnan(counts))})


def _written_zone(table: Table) -> str:
    """A time zone with the earliest stamp's offset, so that days begin where the file's do."""
    stamps = table.dated(None)
    if stamps.timezone:  # its heading names one
        return stamps.timezone
    offsets = stamps.offsets
    if not offsets.any():  # the reader turns ISO stamps into UTC, so their offsets are read again
        with suppress(ValueError):
            written = map(datetime.fromisoformat, table.text(table.time_columns()[0]))
            offsets = np.array([(moment.utcoffset() or timedelta()).total_seconds() for moment in written])
    hours = int(np.clip(round(offsets[stamps.seconds.argmin()] / 3600), -12, 14))
    if (offsets != hours * 3600).any():
        warn(f"{table.origin}: taking UTC{hours:+} as local time; give --timezone to follow the clocks")
    return f"Etc/GMT{-hours:+}" if hours else "UTC"  # these names have their signs reversed


def _read(table: Table, calendar: Calendar) -> Counts:
    by = series_columns(table)
    groups = series_rows(table, by)
    times = table.times(calendar.timezone, groups.values())
    names = _count_columns(table, by)
    start, step_s, steps = _grid(table, times, len(groups or names))
    places = (times - start) // step_s
    series: dict[str, Floats] = {}
    listed: dict[str, Ints] = {}
    for name in names:
        values = amounts(table, name)
        for label, rows in (groups or {name: np.arange(len(table))}).items():
            if np.isnan(values[rows]).all():
                warn(f"{table.origin}: {label!r} has no counts and is left out")
                continue
            series[label] = placed(table, name, values, places, steps, rows)
            listed[label] = np.unique(places[rows])
    if not series:
        raise HistoryError(
            f"{table.origin}: there are no counts in {table.listed()}; add a passengers column"
        )
    return Counts(table.origin, Window(start, step_s, steps, series), calendar, listed)


def _count_columns(table: Table, by: list[str]) -> list[str]:
    others = [name for name in table.names if name not in (*by, *table.time_columns())]
    if by and len(others) == 1:
        return others
    if by or table.chosen("passengers") or any(table.find(channel) for channel in AIR):
        return [table.require("passengers", *PASSENGER_NAMES)]
    remarks = [name for name in others if _is_remark(table.text(name))]
    if remarks:
        warn(f"{table.origin}: left out for holding no numbers: {', '.join(map(repr, remarks))}")
    return [name for name in others if name not in remarks]


def _is_remark(cells: list[str]) -> bool:
    return not any(cell[:1].isdigit() for cell in cells)


def _grid(table: Table, times: Ints, series: int) -> tuple[int, int, int]:
    """The first time, the commonest gap between times, and the number of steps."""
    distinct, column = np.unique(times), table.time_columns()[0]
    if len(distinct) < 2:
        raise HistoryError(f"{table.origin}: one time does not show the step; give at least two")
    gaps, frequency = np.unique(np.diff(distinct), return_counts=True)
    start, step_s = int(distinct[0]), int(gaps[frequency.argmax()])
    if step_s >= DAY_S:
        raise HistoryError(f"{table.origin}: the rows are a day or more apart; use edge-train ridership")
    phases = times % step_s
    if (stray := phases != np.bincount(phases).argmax()).any():
        why = f"is not on the {step_s}-second steps of the other rows; add the counts up into equal steps"
        raise table.fault(int(stray.argmax()), column, why)
    steps = (int(distinct[-1]) - start) // step_s + 1
    if steps * series > MAX_CELLS:
        why = f"{series:,} series of {steps:,} steps are over {MAX_CELLS:,} counts"
        raise HistoryError(f"{table.origin}: {why}; check the first and last times, or split the file")
    return start, step_s, steps
