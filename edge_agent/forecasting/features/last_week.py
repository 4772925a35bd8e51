"""Features from the last 2,016 steps, a week at 5 minutes: analogues and autocorrelations.

Both let a forecast use how the room behaves now, and not as it did in training. They read `week`:
every third step, oldest first along the last axis, less the last reading and in volatility units.
Over those samples, a `move` is the change over one and a `swing` is the change over four.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, or_zero
from edge_agent.core.calendar import DAY_S
from edge_agent.forecasting.lookback import filled, interpolation, pick

STRIDE = 3  # steps between samples
OFFSETS = np.arange(-1 - STRIDE * 671, 0, STRIDE)  # of the samples from the origin
SWING = 4  # samples
NEIGHBOURS = 12
AHEAD = (1, 2, 4, 8)  # samples after each neighbour at which its sequel is read
UNMEASURED = np.float32(1e4)  # a distance that rules a moment out
SPANS = (32, 96, 288)  # samples over which each autocorrelation is taken


class Analogues(NamedTuple):
    change: Floats  # (..., leads): what followed the neighbours
    uncertainty: Floats  # (..., 5): their mean distance, and how far their sequels lay below and above that


def analogues(week: Floats, leads: Ints) -> Analogues:
    """What followed the NEIGHBOURS moments most like the present. All 0 where too few were measured.

    distance = |move − move now| + 0.5 |swing − swing now| + 0.4 |level − level now| + 0.3 · age in weeks
    """
    path = or_zero(filled(week)).astype(np.float32)
    level: np.ndarray = path[..., SWING:]
    move, swing = level - path[..., SWING - 1 : -1], level - path[..., :-SWING]
    past, now = slice(0, -AHEAD[-1]), slice(-1, None)  # only moments whose sequel has been seen can match
    distance = np.abs(move[..., past] - move[..., now]) + 0.5 * np.abs(swing[..., past] - swing[..., now])
    age_penalty = np.linspace(0.3, 0, distance.shape[-1], dtype=np.float32)
    distance += 0.4 * np.abs(level[..., past]) + age_penalty
    missing = np.isnan(week[..., SWING:])
    distance += UNMEASURED * (missing[..., past] | missing[..., AHEAD[-1] :])

    nearest = np.sort(np.argpartition(distance, NEIGHBOURS, axis=-1)[..., :NEIGHBOURS], axis=-1)
    distance = pick(distance, nearest)
    followed = pick(level[..., None, :], nearest[..., None, :] + np.array([0, *AHEAD])[:, None])
    sequels = np.sort(followed[..., 1:, :] - followed[..., :1, :])  # (..., AHEAD, NEIGHBOURS)
    trimmed_mean = sequels[..., NEIGHBOURS // 3 : -NEIGHBOURS // 3].mean(axis=-1)

    second_lowest, second_highest, first_and_last = sequels[..., 1], sequels[..., -2], [0, -1]
    scatter = [(edge - trimmed_mean)[..., first_and_last] for edge in (second_lowest, second_highest)]
    uncertainty = np.concatenate([distance.mean(axis=-1, keepdims=True), *scatter], axis=-1)

    enough = distance.max(axis=-1, keepdims=True) < UNMEASURED
    # The change at lead 0 is 0, so that column of the interpolation is left out.
    to_leads = interpolation((0, *(STRIDE * ahead for ahead in AHEAD)), tuple(leads))[:, 1:]
    change = (np.where(enough, trimmed_mean, 0)[..., None, :] * to_leads).sum(axis=-1)
    return Analogues(change, np.where(enough, uncertainty, 0.0))


def autocorrelations(week: Floats, step_s: int) -> Floats:
    """Whether changes carry on, and whether days repeat: (..., 4 lags × SPANS), from −1 to 1."""
    week = week[..., -2 * SPANS[-1] :].astype(np.float32)
    moves, swings = np.diff(week), week[..., SWING:] - week[..., :-SWING]
    day = min(max(DAY_S // (STRIDE * step_s), 1), SPANS[-1] // 3)  # in samples
    lagged = ((moves, 1), (swings, SWING), (swings, day), (swings, 2 * day))
    later = np.array([changes[..., -SPANS[-1] :] for changes, _ in lagged])
    earlier = np.array([changes[..., -SPANS[-1] - lag : -lag] for changes, lag in lagged])
    return np.concatenate(list(robust_correlation(later, earlier, SPANS)), axis=-1, dtype=np.float64)


def robust_correlation(a: Floats, b: Floats, spans: tuple[int, ...]) -> Floats:
    """(Σ|a + b| − Σ|a − b|) / (Σ|a + b| + Σ|a − b|), over each of the last `spans` of the last axis.

    Like Pearson's, it is 1 for a = b and −1 for a = −b. With no squares, one leap cannot sway it.
    """
    together, apart = absolute_sums(np.array([a + b, a - b]), spans)
    return np.asarray((together - apart) / (together + apart + 1e-6))


def absolute_sums(changes: Floats, spans: tuple[int, ...]) -> Floats:
    """Σ|change| of the known changes over each of the last `spans`, which replace the last axis."""
    known = np.fmax(np.abs(changes[..., -spans[-1] :]), 0)
    return np.concatenate([known[..., -span:].sum(axis=-1, keepdims=True) for span in spans], axis=-1)
