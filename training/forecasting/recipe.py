"""How hard to train on a site, by how much its history can teach.

Forecasts that overlap say little that is new, so a history is counted in whole horizons: three weeks
of 5-minute steps are 250, and a year of hours is 4,400. A short one may only nudge the general
network. A long one may move far from it.
"""

from dataclasses import dataclass

import numpy as np

HORIZONS = (10, 300, 1_500, 8_000)
# A value for each of HORIZONS, chosen on validation spans. They are interpolated in the logarithm.
ROUNDS = (4, 10, 45, 110)
RATE = (0.0001, 0.00015, 0.0005, 0.0015)
DECAY = (300, 130, 15, 0.8)
PULL = (1, 1, 1, 0.7)
SITE_NOISE = (0.5, 0.5, 0.4, 0.2)
SITE_DROPOUT = (0.3, 0.3, 0.3, 0.03)
TREES = (5, 5, 100, 150)
MIN_ROWS, MAX_ROWS = 5_000, 120_000
ROWS_A_ROUND = 3_000  # a short training has no use for more examples


@dataclass(frozen=True)
class Schedule:
    """The terms of the update in network_training.py."""

    rounds: int
    rate: float
    decay: float
    pull: float = 0.0  # weights decay toward this share of their starting values


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule
    site_noise: float  # the standard deviation of what is added to the site features
    site_dropout: float  # the share of rows that lose their site features
    trees: int
    max_rows: int


def recipe_for(horizons: float, effort: float) -> Recipe:
    def at(values: tuple[float, ...] | np.ndarray) -> float:
        return float(np.interp(np.log(horizons), np.log(HORIZONS), values))

    rate, decay, trees = (float(np.exp(at(np.log(values)))) for values in (RATE, DECAY, TREES))
    size = min(2 * effort, 1)  # more effort trains for longer, in the same memory
    rounds = max(round(at(ROUNDS) * effort), 1)
    return Recipe(
        schedule=Schedule(rounds, rate, decay, at(PULL)),
        site_noise=at(SITE_NOISE),
        site_dropout=at(SITE_DROPOUT),
        trees=max(round(trees * size), 5),
        max_rows=max(round(min(MAX_ROWS * size, rounds * ROWS_A_ROUND)), MIN_ROWS),
    )
