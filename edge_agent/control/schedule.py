"""A zone's hours and seasons, looked up for arrays of times."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from edge_agent.control.settings import Bands, ControlSettings
from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S, EPOCH, Calendar

Span = tuple[int, int]  # start and end, in Unix seconds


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
    """When a zone is open, and to which band: its configured hours, and spans in which it is occupied."""

    settings: ControlSettings
    calendar: Calendar
    occupied: tuple[Span, ...] = ()

    def schedule(self, times: Ints, length_s: int) -> Schedule:
        """A step counts as open if the zone is open for any part of it."""
        days, index = np.unique(self.calendar.local(times) // DAY_S, return_inverse=True)
        seasons = np.array([_season(self.settings.bands, day) for day in days.tolist()])[index]
        opened = self.is_open(times, length_s)
        return Schedule(opened, seasons[:, 0:2], seasons[:, 2:4], seasons[:, 4] > 0, seasons[:, 5] > 0)

    def is_open(self, times: Ints, length_s: int) -> Flags:
        """Whether the zone is open at any moment within `length_s` of each time."""
        calendar = self.calendar
        local = calendar.local(times)
        days = np.arange(local.min() // DAY_S - 1, (local.max() + length_s) // DAY_S + 1)
        opened = np.zeros(times.shape, bool)
        kinds = zip(days.tolist(), calendar.weekday(days).tolist(), calendar.is_holiday(days), strict=True)
        for day, weekday, holiday in kinds:
            for start, end in self.settings.hours.spans(weekday, holiday):
                opened |= (local + length_s > day * DAY_S + start * 60) & (local < day * DAY_S + end * 60)
        for start, end in self.occupied:
            opened |= (times + length_s > start) & (times < end)
        return opened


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
