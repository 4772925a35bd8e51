"""What each series did from this wall-clock time on each of the last 28 days.

The network gets this in two forms. `usual` has medians over fixed sets of days. `each` has a row for
every day, from which the network's attention layer picks the days to follow. A "like day" is a working
day if today is one, and a day off otherwise.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.forecasting.features.last_week import absolute_sums, robust_correlation
from edge_agent.forecasting.lookback import SEASON_DAYS, Rows, filled, mean, median, reach_steps, take

# Each day is sampled at these offsets from the origin's time of day, and then at each lead.
BEFORE = np.array([-24, -12, -6, -3, -2, -1])
NOW = len(BEFORE) - 1  # the last step seen
EARLIER, UP_TO_NOW, FROM_NOW, AHEAD = slice(NOW), slice(NOW + 1), slice(NOW, None), slice(NOW + 1, None)

# Places on the axis of earlier days.
YESTERDAY, TWO_DAYS_AGO, A_WEEK_AGO = 0, 1, 6
LAST_WEEK, SAME_WEEKDAY = slice(7), slice(A_WEEK_AGO, None, 7)

SCATTER_LEADS = [0, 1, 4, 6, 9]  # which of the leads get a figure for how much the days differed
STRIDE_S, SPANS = 1_800, (4, 12, 48)  # days are also compared by their moves, over these many strides


class Profiles(NamedTuple):
    """Each is a guess at the change to each lead, shaped (series, origins, leads)."""

    last_week: Floats  # the median change on the last 7 days
    like_days: Floats
    same_weekday: Floats
    yesterday: Floats
    like_days_level: Floats  # the change that would bring today to the like days' median level


class TodaySoFar(NamedTuple):
    """How today has compared with the earlier days. Each is shaped (series, origins, columns)."""

    innovation: Floats  # for each of BEFORE[EARLIER]: the like days' rise since then, less today's
    level_gap: Floats  # the level at this time yesterday, two days ago and a week ago, less today's
    scatter: Floats  # for each of SCATTER_LEADS: the days' mean distance from the like days' profile


class EarlierDays:
    """The first two axes of each result are series and origins. It is NaN where no day tells."""

    def __init__(
        self, rows: Rows, origins: Ints, issued: Ints, step_s: int, leads: Ints, calendar: Calendar
    ) -> None:
        self._rows, self._origins, self._step_s, self._leads = rows, origins, step_s, leads
        self._steps_back, self._is_like = _days(issued, step_s, calendar)
        around_now = self._sampled(rows, np.concatenate([BEFORE, leads - 1]))
        self._today, self._days = around_now[:, :, 0, UP_TO_NOW], around_now[:, :, 1:]

    def _sampled(self, rows: Rows, offsets: Ints) -> Floats:
        """Shaped (series, origins, 1 + days, offsets), with today first."""
        return take(rows, self._origins, offsets - self._steps_back[..., None], reach_steps(self._step_s))

    def usual(self) -> tuple[Profiles, TodaySoFar]:
        """In the unit of the rows."""
        days, is_like = self._days.swapaxes(2, 3), self._is_like[:, None]  # days last, for the medians
        level_now = self._today[..., NOW, None]
        changes = days - days[:, :, NOW, None]
        like_changes = median(np.where(is_like, changes, np.nan))
        ahead, like_ahead = changes[:, :, AHEAD], like_changes[..., AHEAD]
        profiles = Profiles(
            last_week=median(ahead[..., LAST_WEEK]),
            like_days=like_ahead,
            same_weekday=median(ahead[..., SAME_WEEKDAY]),
            yesterday=ahead[..., YESTERDAY],
            like_days_level=median(np.where(is_like, days[:, :, AHEAD], np.nan)) - level_now,
        )
        today = TodaySoFar(
            innovation=self._today[..., EARLIER] - level_now - like_changes[..., EARLIER],
            level_gap=days[:, :, NOW, [YESTERDAY, TWO_DAYS_AGO, A_WEEK_AGO]] - level_now,
            scatter=mean(np.abs(ahead[:, :, SCATTER_LEADS] - like_ahead[:, :, SCATTER_LEADS, None])),
        )
        return profiles, today

    def each(self, unit: Floats) -> Floats:
        """Shaped (series, origins, days, columns), for the first series: those that `unit` covers.

        The network relies on the places of three columns: the changes first, then the level, and the
        measured share last.
        """
        today, gappy_days, rows = self._today[: len(unit)], self._days[: len(unit)], self._rows[: len(unit)]
        strides = np.arange(-SPANS[-1], 1) * max(STRIDE_S // self._step_s, 1) - 1
        moves: np.ndarray = np.diff(self._sampled(rows, strides)).astype(np.float32)
        unit = unit[..., None, None]
        today, days = filled(today[:, :, None]) / unit, filled(gappy_days) / unit
        gap = days[..., UP_TO_NOW] - today
        todays_moves, days_moves = moves[:, :, :1], moves[:, :, 1:]
        travel = absolute_sums(moves, SPANS[1:]) + 0.1 * unit
        columns = {
            "change to each lead": (days[..., AHEAD] - days[..., NOW, None]) / np.sqrt(self._leads),
            "level above today's": gap[..., NOW:] / 4,
            "difference in the last steps": (gap[..., EARLIER] - gap[..., NOW:])
            / np.sqrt(-1 - BEFORE[EARLIER]),
            "correlation with today's moves": 2 * robust_correlation(todays_moves, days_moves, SPANS),
            "volatility ratio": np.log(travel[:, :, :1] / travel[:, :, 1:]),
            "is a like day": np.broadcast_to(self._is_like[..., None], (*days.shape[:3], 1)),
            "measured share": np.isfinite(gappy_days[..., FROM_NOW]).mean(axis=-1, keepdims=True),
        }
        return np.concatenate(list(columns.values()), axis=-1)


def _days(issued: Ints, step_s: int, calendar: Calendar) -> tuple[Ints, Flags]:
    """Steps back to this wall-clock time, (origins, 1 + days), and which are like days, (origins, days)."""
    back_s = np.arange(SEASON_DAYS + 1) * DAY_S
    local = calendar.local(issued[:, None] - back_s)
    clock_change_s = local + back_s - local[:, :1]
    workday = calendar.is_workday(local // DAY_S)
    return (back_s + clock_change_s) // step_s, workday[:, 1:] == workday[:, :1]
