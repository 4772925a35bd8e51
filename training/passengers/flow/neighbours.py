"""Fuzzy and plain k-NN over a series with its gaps closed up, and the search for k and d."""

from collections.abc import Callable, Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.schema import Strict
from edge_agent.forecasting.passengers import fuzzy_knn

MAX_K, MAX_D = 20, 10
MAX_VALIDATED = 140  # the length of the paper's test
MAX_REMEMBERED = 4_000  # counts in which neighbours are sought


def plain_next_counts(counts: Floats, d: int, ks: Ints) -> Floats:
    """The mean of what followed the k states nearest to the last d + 1 counts."""
    states = np.arange(len(counts) - d - 1)
    if not states.size:
        return np.full(len(ks), counts[-1])
    distances = fuzzy_knn.distances(counts, states, d + 1)
    ks = np.minimum(ks, len(states))
    near = np.flatnonzero(distances <= np.partition(distances, ks.max() - 1)[ks.max() - 1])
    followed = counts[near[np.argsort(distances[near], kind="stable")] + d + 1]
    return np.asarray(np.cumsum(followed)[ks - 1] / ks)


def _rule(fuzzy: bool) -> Callable[[Floats, int, Ints], Floats]:
    return fuzzy_knn.next_counts if fuzzy else plain_next_counts


class Neighbours(Strict):
    fuzzy: bool
    k: int
    d: int
    searched: Sequence[Sequence[float]] = ()  # RMSE on the validation span, by d and then k

    def paths(self, counts: Floats, origins: Ints, steps: int) -> Floats:
        """Each forecast joins the history from which the next is made."""
        rule, ks, paths = _rule(self.fuzzy), np.array([self.k]), np.empty((len(origins), steps))
        for row, origin in enumerate(origins):
            history = counts[:origin]
            for step in range(steps):
                history = history[-MAX_REMEMBERED:]
                history = np.append(history, rule(history, self.d, ks))
                paths[row, step] = history[-1]
        return paths


def search(counts: Floats, fuzzy: bool, k: int | None = None, d: int | None = None) -> Neighbours:
    """The k and d, of those not given, that best forecast the end of `counts` one step ahead."""
    if k and d:
        return Neighbours(fuzzy=fuzzy, k=k, d=d)
    ks = np.array([k]) if k else np.arange(1, MAX_K + 1)
    ds = [d] if d else range(1, MAX_D + 1)
    first = len(counts) - min(MAX_VALIDATED, len(counts) // 4)
    pasts = [counts[:origin][-MAX_REMEMBERED:] for origin in range(first, len(counts))]
    forecasts = np.array([[_rule(fuzzy)(past, depth, ks) for past in pasts] for depth in ds])
    rmse = np.sqrt(((forecasts - counts[first:, None]) ** 2).mean(axis=1))
    best_d, best_k = np.unravel_index(rmse.argmin(), rmse.shape)
    return Neighbours(fuzzy=fuzzy, k=int(ks[best_k]), d=ds[best_d], searched=[] if k or d else rmse.tolist())
