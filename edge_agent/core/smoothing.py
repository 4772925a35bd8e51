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
    if np.ndim(kept):
        values = values + 0 * kept
    known = np.isfinite(values)
    sums = np.empty((2, *values.shape))
    sums[0], sums[1] = np.where(known, values, 0.0), known
    reach_steps = min(reach_steps or reach(memory_steps), values.shape[-1])
    while shift < reach_steps:  # each pass doubles the reach
        sums[..., shift:] += kept * sums[..., :-shift]
        shift, kept = 2 * shift, kept * kept
    return np.asarray(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))


def hold(values: Floats, steps: int) -> Floats:
    """Fill each gap with the value before it, for at most `steps` steps."""
    known = np.isfinite(values)
    if known.all() or not known.any():
        return values
    index = np.arange(values.size)
    last = np.maximum.accumulate(np.where(known, index, 0))
    return np.where(index - last <= steps, values[last], np.nan)
