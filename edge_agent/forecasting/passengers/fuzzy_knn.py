"""Fuzzy k-nearest-neighbour flow forecasts, as published by Dou et al. (2014).

A rate is a change of the count divided by the largest change so far, and falls in one of eight classes.
A state is `d` classes in a row. Of the past states that match the present one, the `k` nearest give

    next count = last count + largest change · mean midpoint of the classes that followed them
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_agent.core.arrays import Floats, Ints

CLASSES = 8
WIDTH = 2 / CLASSES


def rate_classes(rates: Floats) -> Ints:
    """Classes 1 to 8. A rate on a border, 0 among them, goes up; one beyond ±1 goes to the end class."""
    return np.asarray(np.clip(np.floor(rates / WIDTH) + CLASSES // 2 + 1, 1, CLASSES), np.int64)


def class_midpoints(classes: Ints) -> Floats:
    return np.asarray((classes - 0.5) * WIDTH - 1, float)


def next_counts(counts: Floats, d: int, ks: Ints) -> Floats:
    """The count that follows a gapless history, for each number of neighbours in `ks`."""
    changes = np.diff(counts)
    largest = np.abs(changes).max(initial=0)
    if len(changes) <= d or not largest:
        return np.full(len(ks), counts[-1])
    rates = changes / largest
    classes = rate_classes(rates)
    states = _matching_states(classes, d)
    states = states[np.argsort(distances(counts, states, d + 1), kind="stable")[: 2 * ks.max()]]
    # Of the nearest 2k by count, keep the nearest k by rate.
    by_rate = np.argsort(distances(rates, states, d), kind="stable")
    eligible = by_rate < 2 * ks[:, None]
    kept = eligible & (eligible.cumsum(axis=1) <= ks[:, None])
    followed = class_midpoints(classes[states[by_rate] + d])
    return np.asarray(np.maximum(counts[-1] + largest * (kept @ followed) / kept.sum(axis=1), 0))


def distances(values: Floats, starts: Ints, length: int) -> Floats:
    """The squared distance from the last `length` values to those at each start."""
    return np.asarray(((sliding_window_view(values, length)[starts] - values[-length:]) ** 2).sum(axis=1))


def _matching_states(classes: Ints, d: int) -> Ints:
    """Where the present `d` classes began before. If they never did, the oldest are left out in turn."""
    states = np.arange(len(classes) - d)
    for back in range(1, d + 1):
        matching = states[classes[states + d - back] == classes[-back]]
        if not matching.size:
            break
        states = matching
    return states
