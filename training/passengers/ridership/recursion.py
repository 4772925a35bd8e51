"""Forecasts of several days from a forecaster of one."""

from collections.abc import Callable

import numpy as np

from edge_agent.core.arrays import Floats, Ints

LAG_DAYS = 56
NextDay = Callable[[Floats, Ints], Floats]  # from the days before each of some days, newest first


def lagged(values: Floats, days: Ints) -> Floats:
    """The values before each day, newest first, NaN before the table begins."""
    padded = np.concatenate([np.full(LAG_DAYS, np.nan), values])
    return np.take(padded, days[:, None] + np.arange(LAG_DAYS)[::-1])


def recurse(next_day: NextDay, values: Floats, origins: Ints, steps: int) -> Floats:
    """The `steps` days from each origin. Forecasts stand in for the days not yet counted."""
    lags, path = lagged(values, origins), []
    for step in range(steps):
        path.append(next_day(lags, origins + step))
        lags = np.column_stack([path[-1], lags[:, :-1]])
    return np.stack(path, axis=1)


def last_week(lags: Floats) -> Floats:
    """The seven days before, newest first. A missing one takes the latest count of its weekday."""
    weeks = lags.reshape(len(lags), LAG_DAYS // 7, 7)
    return np.take_along_axis(weeks, np.isnan(weeks).argmin(axis=1)[:, None], axis=1)[:, 0]
