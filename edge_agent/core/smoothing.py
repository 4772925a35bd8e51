"""Causal filters of finite reach, so that a sliding window and a whole history give the same numbers."""

import numpy as np

from edge_agent.core.arrays import Floats

MAX_REACH = 2048  # steps
TIME_CONSTANTS = 4  # how far back a filter reaches


def reach(memory_steps: float) -> int:
    steps = 1
    while steps < min(TIME_CONSTANTS * memory_steps, MAX_REACH):
        steps *= 2
    return steps


def smooth(values: Floats, memory_steps: float, reach_steps: int | None = None) -> Floats:
    """A first-order lag that skips missing values. NaN only where its whole reach is missing."""
    known = np.isfinite(values)
    sums = np.array([np.where(known, values, 0.0), known])
    kept, shift = memory_steps / (1 + memory_steps), 1
    while shift < (reach_steps or reach(memory_steps)):  # each pass doubles the reach
        sums[:, shift:] += kept**shift * sums[:, :-shift]
        shift *= 2
    return np.asarray(np.divide(sums[0], sums[1], out=np.full(values.size, np.nan), where=sums[1] > 0))


def hold(values: Floats, steps: int) -> Floats:
    """Fill each gap with the value before it, for at most `steps` steps."""
    index = np.arange(values.size)
    last = np.maximum.accumulate(np.where(np.isfinite(values), index, 0))
    return np.where(index - last <= steps, values[last], np.nan)
