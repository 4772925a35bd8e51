"""CACC: cut a number line where the classes change (Tsai, Lee and Yang, 2008)."""

import numpy as np

from edge_agent.core.arrays import Floats, Ints

MAX_INTERVALS = 32  # on thousands of distinct values the score keeps rising on noise alone
TIE = 1e-12


def class_counts(values: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """The midpoints between distinct values, and how many of each class have each value."""
    distinct, row = np.unique(values, return_inverse=True)
    classes, column = np.unique(labels, return_inverse=True)
    counts = np.zeros((len(distinct), len(classes)))
    np.add.at(counts, (row, column), 1)
    return (distinct[:-1] + distinct[1:]) / 2, counts


def cacc_steps(values: Floats, labels: Ints) -> list[tuple[float, float]]:
    """Each cut in the order taken, with the score that it reached."""
    midpoints, counts = class_counts(values, labels)
    below, totals = np.vstack([np.zeros(counts.shape[1]), counts.cumsum(axis=0)]), counts.sum(axis=0)

    def fit(start: Ints, end: Ints) -> Floats:
        """Σ q² / (row total · column total) over the interval between two edges."""
        inside = below[end] - below[start]
        return np.asarray((inside**2 / totals).sum(axis=1) / inside.sum(axis=1))

    edges, steps, reached = np.array([0, len(counts)]), [], 0.0
    while len(edges) <= MAX_INTERVALS and (free := np.setdiff1d(np.arange(1, len(counts)), edges)).size:
        after = np.searchsorted(edges, free)
        start, end = edges[after - 1], edges[after]
        sums = fit(edges[:-1], edges[1:]).sum() - fit(start, end) + fit(start, free) + fit(free, end)
        best = int(np.argmax(sums >= sums.max() - TIE))  # the lowest of the best
        intervals = len(edges)
        y = len(values) * max(sums[best] - 1, 0) / np.log(intervals + 1)
        score = float(np.sqrt(y / (y + len(values))))
        if score <= reached + TIE and intervals > len(totals):
            break
        edges, reached = np.insert(edges, after[best], free[best]), score
        steps.append((float(midpoints[free[best] - 1]), score))
    return steps


def cacc_cuts(values: Floats, labels: Ints) -> Floats:
    return np.sort([cut for cut, _ in cacc_steps(values, labels)])
