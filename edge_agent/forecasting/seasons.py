"""What each series did from this time of day on earlier days."""

import numpy as np

from edge_agent.forecasting.calendar import DAY_S, Calendar
from edge_agent.forecasting.gather import SEASON_DAYS, mean, median, reach_steps, take
from edge_agent.sensing.window import Floats, Ints

BEFORE = np.array([-24, -12, -6, -3, -2, -1])  # the steps by which days are compared
SCATTERED = [0, 1, 4, 6, 9]  # which leads get a figure for how much the days differed
PROFILES = (
    "week",
    "like_days",
    "weekday",
    "yesterday",
    "recent",
    "similar",
    "like_days_level",
    "similar_level",
)


def earlier_days(
    rows: Floats, origins: Ints, issued: Ints, step_s: int, leads: Ints, calendar: Calendar
) -> tuple[Floats, Floats]:
    """Profiles of the change to each lead, and how today has compared with those days so far.

    They are shaped (series, origins, leads, PROFILES) and (series, origins, figures), in the
    series' own units, and NaN where no earlier day tells.
    """
    reach, steps = reach_steps(step_s), np.concatenate([BEFORE, leads - 1])
    shifts, alike = _days(issued, step_s, calendar)
    days = take(rows, origins, steps[:, None] - shifts[:, None], reach)
    today = take(rows, origins, BEFORE, reach)
    now = len(BEFORE) - 1
    changes = days - days[:, :, now : now + 1]
    like = median(np.where(alike[:, None], changes, np.nan))
    weights, mismatch = _similarity(today, days[:, :, : now + 1], alike)
    ahead, levels = changes[:, :, now + 1 :], days[:, :, now + 1 :] - today[:, :, now, None, None]
    profiles = [
        median(ahead[..., :7]),
        like[..., now + 1 :],
        median(ahead[..., 6::7]),
        ahead[..., 0],
        _weighted(ahead, (np.where(alike, 1, 0.1) * np.exp(-np.arange(SEASON_DAYS) / 10))[None]),
        _weighted(ahead, weights),
        median(np.where(alike[:, None], levels, np.nan)),
        _weighted(levels, weights),
    ]
    scatter = mean(np.abs(ahead[:, :, SCATTERED] - like[..., now + 1 :][:, :, SCATTERED, None]))
    gaps = days[:, :, now, [0, 1, 6]] - today[..., now:]
    surprise = today[..., :now] - today[..., now:] - like[..., :now]
    return np.stack(profiles, axis=-1), np.concatenate([surprise, gaps, scatter, mismatch], axis=-1)


def _days(issued: Ints, step_s: int, calendar: Calendar) -> tuple[Ints, np.ndarray]:
    """Steps back to the same wall-clock time on each earlier day, and whether it is a day like today."""
    back = np.arange(SEASON_DAYS + 1) * DAY_S
    local = calendar.local(issued[:, None] - back)
    clock_change = local + back - local[:, :1]
    workday = calendar.is_workday(local // DAY_S)
    return ((back + clock_change) // step_s)[:, 1:], workday[:, 1:] == workday[:, :1]


def _similarity(today: Floats, days: Floats, alike: np.ndarray) -> tuple[Floats, Floats]:
    """A weight for each earlier day, by how near its last steps came to today's, and the least distance."""
    apart = days - today[..., None]
    level = apart[:, :, -1]
    shape = mean(np.moveaxis(np.abs(apart - level[:, :, None]), 2, -1))
    distance = shape + 0.3 * np.abs(level)
    typical = mean(distance)[..., None] + 1e-9
    weights = np.exp(-4 * distance / typical - np.arange(SEASON_DAYS) / 14) * np.where(alike, 1, 0.4)
    return np.nan_to_num(weights), np.fmin.reduce(distance, axis=-1, keepdims=True)


def _weighted(values: Floats, weights: Floats) -> Floats:
    known = ~np.isnan(values)
    total = (known * weights[:, :, None]).sum(axis=-1)
    return np.asarray(
        (np.where(known, values, 0) * weights[:, :, None]).sum(axis=-1) / np.where(total, total, np.nan)
    )
