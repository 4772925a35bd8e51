"""Reading the past of many forecast origins at once, and statistics that skip missing values.

An origin is the count of a window's steps that have been seen when a forecast is issued. The daemon
has one, at its window's end, and training has thousands. `rows` has one whole series in each row.
Everything here looks up fixed offsets from the origin, so a sliding window and a whole history
give the same numbers.
"""

from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.forecasting.forecast import horizon_steps

MAX_WINDOW_STEPS = 29 * 288
SEASON_DAYS = 28
RECENT_STEPS = 288  # the past that is read at full resolution: a day of 5-minute steps
Rows: TypeAlias = Floats | Sequence[Floats]  # a list spares copying weeks of readings into one array


def reach_steps(step_s: int) -> int:
    """How far back a forecast reads: four weeks and a day, or less where steps are very short."""
    return min((SEASON_DAYS + 1) * DAY_S // step_s, MAX_WINDOW_STEPS)


def fresh_steps(step_s: int) -> int:
    """A series that is silent for this many steps is lost, and is no longer forecast."""
    return max(horizon_steps(step_s), 3)


def take(rows: Rows, origins: Ints, offsets: Ints, reach: int) -> Floats:
    """Values shaped (series, origins, ...). Offset -1 is the last step seen; later ones give NaN.

    `offsets` is one list for all origins, or has the origins as its first of several axes.
    """
    index = origins.reshape(-1, *[1] * max(offsets.ndim - 1, 1)) + offsets
    unseen = (index < 0) | (offsets >= 0) | (offsets < -reach)
    values = np.empty((len(rows), *index.shape))
    for row, taken in zip(rows, values, strict=True):
        if row.size:
            taken[:] = row.take(index, mode="clip")
    np.copyto(values, np.nan, where=unseen)
    return values


def last_steps(rows: Rows, origins: Ints, steps: int) -> Floats:
    """The `steps` values before each origin, oldest first: (series, origins, steps)."""
    return take(rows, origins, np.arange(-steps, 0), steps)


def last_readings(rows: Rows, origins: Ints, step_s: int) -> Floats:
    """Shaped (series, origins); NaN where a series is lost."""
    return latest(last_steps(rows, origins, fresh_steps(step_s)))


def pick(values: Floats, places: Ints) -> Floats:
    """Each row's values at its own places along the last axis. Far quicker than take_along_axis."""
    row_starts = np.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
    return values.take(row_starts + places)


def filled(values: Floats) -> Floats:
    """Each gap holds the value before it along the last axis, and a leading gap the first value."""
    known = ~np.isnan(values)
    places = np.where(known, np.arange(values.shape[-1]), known.argmax(axis=-1)[..., None])
    return pick(values, np.maximum.accumulate(places, axis=-1))


def latest(values: Floats) -> Floats:
    """The last known value along the last axis."""
    steps_back = np.isnan(values)[..., ::-1].argmin(axis=-1, keepdims=True)
    return pick(values, values.shape[-1] - 1 - steps_back)[..., 0]


def mean(values: Floats) -> Floats:
    """Of the known values along the last axis; NaN, without a warning, if there are none."""
    known = ~np.isnan(values)
    count = known.sum(axis=-1)
    return np.asarray(np.where(known, values, 0).sum(axis=-1) / np.where(count, count, np.nan))


def quantiles(values: Floats, levels: tuple[float, ...]) -> Floats:
    """Of the known values along the last axis, which `levels` replaces. Far quicker than nanquantile."""
    ordered = np.sort(values, axis=-1)
    place = np.maximum((~np.isnan(values)).sum(axis=-1, keepdims=True) - 1, 0) * np.array(levels)
    neighbours = np.array([place, np.ceil(place)], np.int64)
    below, above = pick(ordered, neighbours)
    return np.asarray(below + (above - below) * (place - neighbours[0]))


def median(values: Floats) -> Floats:
    return quantiles(values, (0.5,))[..., 0]


@cache
def interpolation(known: tuple[float, ...], wanted: tuple[float, ...]) -> Floats:
    """The matrix, shaped (wanted, known), that interpolates linearly and holds the end values."""
    return np.array([np.interp(wanted, known, row) for row in np.eye(len(known))]).T
