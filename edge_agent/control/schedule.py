"""A zone's hours, seasons and events, looked up for arrays of times.

Three things say whether a zone is open. People who are in it outrank an event, and an event outranks the
configured hours. An event's band is kept inside the zone's hard limits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise

import numpy as np

from edge_agent.control.events import Event
from edge_agent.control.settings import Bands, ControlSettings, Hours
from edge_agent.core.arrays import Flags, Floats, Interval, Ints
from edge_agent.core.calendar import DAY_S, EPOCH, Calendar
from edge_agent.core.window import Window

Span = tuple[int, int]  # start and end, in Unix seconds
FOR_EVER = 2**62
RUN_UP_S = 3600  # a plant that starts this long before an event's opening aims at the event's band


@dataclass(frozen=True)
class Schedule:
    """One row a step. Bands are shaped (steps, 2)."""

    is_open: Flags
    open_band: Floats
    closed_band: Floats
    may_heat: Flags
    may_cool: Flags

    @property
    def band(self) -> Floats:
        return np.where(self.is_open[:, None], self.open_band, self.closed_band)

    def at(self, steps: Ints) -> "Schedule":
        return Schedule(*(column[steps] for column in vars(self).values()))


@dataclass(frozen=True)
class Timetable:
    """When a zone is open, and to which band. `events` are the zone's own, in the order they were added."""

    settings: ControlSettings
    calendar: Calendar
    occupied: tuple[Span, ...] = ()
    events: tuple[Event, ...] = ()

    def schedule(self, times: Ints, length_s: int) -> Schedule:
        """A step counts as open if the zone is open for any part of it. So it is with an event's band."""
        days = self.calendar.local(times) // DAY_S
        first, last = int(days.min()), int(days.max())
        by_day = np.array([_season(self.settings.bands, day) for day in range(first, last + 1)])
        seasons = by_day[days - first]  # (steps, 6): the open band, the closed band, may heat, may cool
        opened, configured = self.is_open(times, length_s), seasons[:, 2:4]
        open_band, closed_band = seasons[:, 0:2], configured.copy()
        for event in self.events:
            if (wanted := event.wanted_band(self.settings.limits.gap_k)) and event.start < event.until:
                band = self._within_limits(wanted, configured)
                during = (times + length_s > event.start) & (times < event.until)
                starting_for_it = (
                    ~opened & (times + length_s + RUN_UP_S > event.start) & (times < event.start)
                )
                open_band[during | starting_for_it] = band[during | starting_for_it]
                # While the zone is open, its closed band is a hard limit, and stays as it is.
                closed_band[during & ~opened] = (band if event.hold else configured)[during & ~opened]
        return Schedule(opened, open_band, closed_band, seasons[:, 4] > 0, seasons[:, 5] > 0)

    def is_open(self, times: Ints, length_s: int) -> Flags:
        """Whether the zone is open at any moment within `length_s` of each time."""
        opened = np.zeros(times.shape, bool)
        for start, end, hours in _stretches(self.events):
            first, last = np.maximum(times, start), np.minimum(times + length_s, end)
            if hours != "closed" and (rows := first < last).any():
                opened[rows] |= hours == "open" or _within_hours(
                    self.settings.hours, self.calendar, first[rows], last[rows]
                )
        for start, end in self.occupied:
            opened |= (times + length_s > start) & (times < end)
        return opened

    def outside_closures(self, entries: Floats, now: int, step_s: int) -> Floats:
        """Expected passengers, less those of a closure. The file may still hold the usual day."""
        times, kept = now + step_s * np.arange(entries.size), entries.copy()
        for start, end, hours in _stretches(self.events):
            if hours == "closed":
                kept[(times + step_s > start) & (times < end)] = np.nan
        return kept

    def _within_limits(self, wanted: Interval, closed_band: Floats) -> Floats:
        """For each step, the nearest band that the config would accept as the open band."""
        limits, (lowest, highest) = self.settings.limits, closed_band.T
        heating, cooling = (
            limits.heating_range or (lowest, highest),
            limits.cooling_range or (lowest, highest),
        )
        top = np.minimum(cooling[1], highest)
        low = np.clip(wanted[0], np.maximum(heating[0], lowest), np.minimum(heating[1], top - limits.gap_k))
        return np.column_stack([low, np.clip(wanted[1], np.maximum(cooling[0], low + limits.gap_k), top)])


def open_steps(hours: Hours, calendar: Calendar, grid: Window) -> Flags:
    """By the configured hours alone. They are looked up for whole days, which serve every cycle of a day."""
    before, step_s = grid.start % DAY_S // grid.step_s, grid.step_s
    first, days = grid.start - before * step_s, grid.steps * step_s // DAY_S + 2
    return _open_steps_of_days(hours, calendar, first, days, step_s)[before : before + grid.steps]


@lru_cache(maxsize=32)
def _open_steps_of_days(hours: Hours, calendar: Calendar, first: int, days: int, step_s: int) -> Flags:
    starts = np.arange(first, first + days * DAY_S, step_s)
    return _within_hours(hours, calendar, starts, starts + step_s)


def _within_hours(hours: Hours, calendar: Calendar, starts: Ints, ends: Ints) -> Flags:
    first = calendar.local(starts)
    last = first + (ends - starts)
    days = int(first.min()) // DAY_S - 1, int(last.max()) // DAY_S
    openings, open_until = _opening_hours(hours, calendar, *days)
    return np.asarray(open_until[openings.searchsorted(last) - 1] > first)


@lru_cache(maxsize=256)
def _opening_hours(hours: Hours, calendar: Calendar, first_day: int, last_day: int) -> tuple[Ints, Ints]:
    """These days' openings in order, and the latest closing of the spans so far, in wall-clock seconds."""
    days = np.arange(first_day, last_day + 1)
    kinds = zip(days.tolist(), calendar.weekday(days).tolist(), calendar.is_holiday(days), strict=True)
    spans = [
        (day * DAY_S + start * 60, day * DAY_S + end * 60)
        for day, weekday, holiday in kinds
        for start, end in hours.spans(weekday, holiday)
    ]
    openings, closings = np.array([(-FOR_EVER, -FOR_EVER), *sorted(spans)]).T.copy()
    return openings, np.maximum.accumulate(closings)


def _stretches(events: Sequence[Event]) -> Iterator[tuple[int, int, str | None]]:
    """All of time, cut at the events' edges, with the hours that the latest event gives each part."""
    changes = [event for event in reversed(events) if event.hours]
    edges = {-FOR_EVER, FOR_EVER, *(edge for event in changes for edge in (event.start, event.until))}
    for start, end in pairwise(sorted(edges)):
        yield start, end, next((event.hours for event in changes if event.overlaps(start, end)), None)


def _season(bands: Bands, day: int) -> tuple[float, ...]:
    for season in bands.seasons:
        if season.covers(EPOCH + timedelta(days=day)):
            return (
                *(season.open or bands.open),
                *(season.closed or bands.closed),
                season.heating,
                season.cooling,
            )
    return (*bands.open, *bands.closed, True, True)
