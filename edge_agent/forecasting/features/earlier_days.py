"""What each series did from this time of day on earlier days."""

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.forecasting.features.autocorrelation import agreement, sizes
from edge_agent.forecasting.lookback import SEASON_DAYS, filled, mean, median, reach_steps, take

BEFORE = np.array([-24, -12, -6, -3, -2, -1])  # the steps by which days are compared
NOW = len(BEFORE) - 1
SCATTERED = [0, 1, 4, 6, 9]  # which leads get a figure for how much the days differed
STRIDE_S, SPANS = 1_800, (4, 12, 48)  # days are also compared by their moves, over these many strides
PROFILES = ("week", "like_days", "weekday", "yesterday", "like_days_level")


class EarlierDays:
    """The first two axes of each result are series and origins. It is NaN where no day tells."""

    def __init__(
        self, rows: Floats, origins: Ints, issued: Ints, step_s: int, leads: Ints, calendar: Calendar
    ) -> None:
        shifts, self._alike = _days(issued, step_s, calendar)
        strides = np.arange(-SPANS[-1], 1) * max(STRIDE_S // step_s, 1) - 1
        near, far = (
            take(rows, origins, steps - shifts[..., None], reach_steps(step_s))
            for steps in (np.concatenate([BEFORE, leads - 1]), strides)
        )
        self._leads, self._today, self._days = leads, near[:, :, 0, : NOW + 1], near[:, :, 1:]
        self._moves: np.ndarray = np.diff(far).astype(np.float32)

    def usual(self) -> tuple[Floats, Floats]:
        """PROFILES of the change to each lead, and figures for how today has compared with them so far."""
        today, days, alike = self._today, self._days.swapaxes(2, 3), self._alike[:, None]
        changes = days - days[:, :, NOW, None]
        like = median(np.where(alike, changes, np.nan))
        ahead, like_ahead = changes[:, :, NOW + 1 :], like[..., NOW + 1 :]
        level = median(np.where(alike, days[:, :, NOW + 1 :], np.nan)) - today[..., NOW:]
        profiles = [median(ahead[..., :7]), like_ahead, median(ahead[..., 6::7]), ahead[..., 0], level]
        scatter = mean(np.abs(ahead[:, :, SCATTERED] - like_ahead[:, :, SCATTERED, None]))
        gaps = days[:, :, NOW, [0, 1, 6]] - today[..., NOW:]
        surprise = today[..., :NOW] - today[..., NOW:] - like[..., :NOW]
        return np.stack(profiles, axis=-1), np.concatenate([surprise, gaps, scatter], axis=-1)

    def each(self, unit: Floats) -> Floats:
        """A row for each day, from which the network picks the days to follow.

        It holds the change to each lead, then the level, how well the day matches today, and last
        the share of it that was measured. Only the first series, which `unit` covers, are described.
        """
        today, gappy, moves = (each[: len(unit)] for each in (self._today, self._days, self._moves))
        today, days = (filled(each) / unit[..., None, None] for each in (today[:, :, None], gappy))
        apart, now, then = days[..., : NOW + 1] - today, moves[:, :, :1], moves[:, :, 1:]
        least = 0.1 * unit[..., None, None]
        columns = [
            (days[..., NOW + 1 :] - days[..., NOW, None]) / np.sqrt(self._leads),
            apart[..., NOW:] / 4,
            (apart[..., :NOW] - apart[..., NOW:]) / np.sqrt(-1 - BEFORE[:NOW]),
            2 * agreement(now, then, SPANS),
            np.log((sizes(now, SPANS[1:]) + least) / (sizes(then, SPANS[1:]) + least)),
            np.broadcast_to(self._alike[..., None], (*days.shape[:3], 1)),
            np.isfinite(gappy[..., NOW:]).mean(axis=-1, keepdims=True),
        ]
        return np.concatenate(columns, axis=-1)


def _days(issued: Ints, step_s: int, calendar: Calendar) -> tuple[Ints, np.ndarray]:
    """Steps back to this wall-clock time today and on each earlier day, and which of those are like today."""
    back = np.arange(SEASON_DAYS + 1) * DAY_S
    local = calendar.local(issued[:, None] - back)
    clock_change = local + back - local[:, :1]
    workday = calendar.is_workday(local // DAY_S)
    return (back + clock_change) // step_s, workday[:, 1:] == workday[:, :1]
