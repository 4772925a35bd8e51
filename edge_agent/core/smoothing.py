"""Causal filters of finite reach, so that a sliding window and a whole history give the same numbers."""

import numpy as np

from edge_agent.core.arrays import Floats, Quantity

MAX_REACH = 2048  # steps
TIME_CONSTANTS = 4  # how far back a filter reaches


def reach(memory_steps: float) -> int:
    steps = 1
    while steps < min(TIME_CONSTANTS * memory_steps, MAX_REACH):
        steps *= 2
    return steps


def smooth(values: Floats, memory_steps: Quantity, reach_steps: int | None = None) -> Floats:
    """A first-order lag along the last axis that skips missing values. NaN where its whole reach is missing.

    `memory_steps` may be an array that broadcasts against the values, and then `reach_steps` is needed.
    """
    kept, shift = memory_steps / (1 + memory_steps), 1
    values = values + 0 * kept
    known = np.isfinite(values)
    sums = np.array([np.where(known, values, 0.0), known])
    reach_steps = reach_steps or reach(memory_steps)
    while shift < reach_steps:  # each pass doubles the reach
        sums[..., shift:] += kept**shift * sums[..., :-shift]
        shift *= 2
    return np.asarray(np.divide(sums[0], sums[1], out=np.full(values.shape, np.nan), where=sums[1] > 0))


def hold(values: Floats, steps: int) -> Floats:
    """Fill each gap with the value before it, for at most `steps` steps."""
    index = np.arange(values.size)
    last = np.maximum.accumulate(np.where(np.isfinite(values), index, 0))
    return np.where(index - last <= steps, values[last], np.nan)
