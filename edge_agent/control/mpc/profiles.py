"""Extends a two-hour forecast to the whole look-ahead, in the station's steps.

The daily profile of the last week gives the shape within each hour, such as the minute at which the lamps
come on. Where there is a two-day forecast, that gives the level of each hour:

    series(t) = profile(t) + (hourly forecast − hourly mean of the profile), interpolated to t
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, or_zero
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import P50
from edge_agent.forecasting.lookback import latest, median

HOUR_S = 3_600
DAYS = 7
OTHER_KIND_OF_DAY = 0.05  # the weight of a rest day in a working day's profile, and the reverse


class Hourly(NamedTuple):
    """One series of a two-day forecast."""

    start: int
    bands: Floats  # (hours, 3)

    def distance(self, quantile: int, times: Ints) -> Floats:
        """How far a quantile lies from the median, in the hour of each time."""
        distances = np.abs(self.bands[:, quantile] - self.bands[:, P50])
        return np.take(distances, (times - self.start) // HOUR_S, mode="clip")


class Profiles:
    """Means over earlier days at the same time of day, for the last step seen and for `times`."""

    def __init__(self, window: Window, calendar: Calendar, times: Ints) -> None:
        self.window = window
        self._times = times = np.concatenate([[window.end - window.step_s], times])
        self.lead_h = (times - times[0]) / 3600
        days_back = np.arange(1, DAYS + 1)[:, None] + (times - window.end).clip(0) // DAY_S
        index = (times - days_back * DAY_S - window.start) // window.step_s
        self.index, self.seen = index.clip(0, window.steps - 1), index >= 0
        day = calendar.local(times) // DAY_S
        first = int(day[0]) - DAYS - 2
        working = calendar.is_workday(np.arange(first, day[-1] + 1))
        alike = working[day - first] == working[day - days_back - first]
        self.by_kind = np.where(alike, 1.0, OTHER_KIND_OF_DAY)
        self.by_age: Floats = np.asarray(0.75 ** np.arange(DAYS)[:, None], float)

    def usual_change(self, values: Floats) -> Floats:
        """From the last step seen to each of `times`: the median over like days, or 0 if there are none."""
        earlier = np.where(self.seen, values[self.index], np.nan)
        changes = np.where(self.by_kind == 1, earlier - earlier[:, :1], np.nan)
        return or_zero(median(changes[:, 1:].T))

    def extend(
        self,
        values: Floats,
        near: Floats | None,
        fade_h: float,
        weights: Floats,
        hourly: Hourly | None = None,
    ) -> Floats:
        """`near`, then the profile plus a fading share of how far from it `near` ended."""
        earlier = values[self.index]
        known = np.isfinite(earlier) & self.seen
        weight = (weights * known).sum(axis=0)
        recent = latest(values[None])
        total = (weights * np.where(known, earlier, 0)).sum(axis=0)
        profile = np.where(weight > 0, total / np.maximum(weight, 1e-9), recent)
        if hourly:
            profile = profile + self._excess(hourly, profile)
        start = np.concatenate([recent, [] if near is None else near])
        last = start.size - 1
        fading = np.exp(-(self.lead_h - self.lead_h[last]).clip(0) / fade_h)
        extended = profile + (start[last] - profile[last]) * fading
        extended[: start.size] = start
        return np.asarray(extended[1:])

    def _excess(self, hourly: Hourly, profile: Floats) -> Floats:
        """Of the forecast over the profile. Only hours that the profile covers whole can be compared."""
        hour, count = ((self._times - hourly.start) // HOUR_S).clip(0), len(hourly.bands)
        steps = HOUR_S // self.window.step_s
        whole = np.flatnonzero(np.bincount(hour)[:count] == steps)
        if not whole.size:
            return np.zeros(profile.size)
        excess = hourly.bands[whole, P50] - np.bincount(hour, profile)[whole] / steps
        middles = hourly.start + HOUR_S * whole + (HOUR_S - self.window.step_s) / 2
        return np.asarray(np.interp(self._times, middles, excess))
