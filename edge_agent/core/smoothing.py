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
    if isinstance(kept, np.ndarray):
        values, kept = values + 0 * kept, kept[..., None]
    known = np.isfinite(values)
    sums = np.empty((*values.shape, 2))  # of the values and of their weights; side by side is twice as fast
    sums[..., 0], sums[..., 1] = np.where(known, values, 0.0), known
    reach_steps = min(reach_steps or reach(memory_steps), values.shape[-1])
    while shift < reach_steps:  # each pass doubles the reach
        sums[..., shift:, :] += kept * sums[..., :-shift, :]
        shift, kept = 2 * shift, kept * kept
    return np.asarray(sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan))


def hold(values: Floats, steps: int) -> Floats:
    """Fill each gap with the value before it, for at most `steps` steps."""
    gaps = (~np.isfinite(values)).nonzero()[0]  # the index of each missing step
    if gaps.size in (0, values.size):
        return values
    starts_gap = np.ones(gaps.size, bool)
    starts_gap[1:] = gaps[1:] > gaps[:-1] + 1
    gap_start = np.maximum.accumulate(gaps * starts_gap)  # for each missing step, where its gap began
    last_known = np.maximum(gap_start - 1, 0)  # a gap at the very start points at itself, and stays missing
    held = values.copy()
    held[gaps] = np.where(gaps - last_known <= steps, values[last_known], np.nan)
    return held


def highest(values: Floats, steps: int) -> Floats:
    """The highest of the last `steps` values. NaN where all of them are missing."""
    found, covered = values.copy(), 1
    while covered < min(steps, values.size):  # each pass doubles the reach, up to `steps`
        shift = min(covered, steps - covered)
        found[shift:] = np.fmax(found[shift:], found[:-shift])
        covered += shift
    return found


def trailing_mean(values: Floats, steps: int) -> Floats:
    """The mean of the last `steps` values. NaN where over half of them are missing."""
    known = np.isfinite(values)
    sums, counts = np.where(known, values, 0.0).cumsum(), known.cumsum()
    sums[steps:] -= sums[:-steps].copy()
    counts[steps:] -= counts[:-steps].copy()
    return np.where(2 * counts >= steps, sums / np.maximum(counts, 1), np.nan)
