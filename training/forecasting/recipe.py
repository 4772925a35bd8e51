"""How hard to train on a site, by how much its history can teach.

Forecasts that overlap say little that is new, so a history is counted in whole horizons: three weeks
of 5-minute steps are 250, and a year of hours is 4,400. A short one may only nudge the general
network. A long one may move far from it.
"""

from dataclasses import dataclass

import numpy as np

HORIZONS = (10, 200, 1_500, 8_000)
# A value for each of HORIZONS, chosen on validation spans. They are interpolated in the logarithm.
ROUNDS = (10, 40, 50, 170)
RATE = (0.001, 0.001, 0.001, 0.0015)
DECAY = (100, 30, 10, 0.8)
PULL = (1, 0.97, 0.97, 0.7)
SIMULATED_SHARE = (0.85, 0.4, 0.4, 0.03)
SITE_NOISE = (0.5, 0.5, 0.4, 0.2)
SITE_DROPOUT = (0.3, 0.3, 0.3, 0.03)
TREES = (5, 5, 250, 250)
MAX_ROWS = 200_000
SIMULATED_ROOMS = 100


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
    simulated_share: float  # of each batch, from simulated rooms
    site_noise: float  # the standard deviation of what is added to the site features
    site_dropout: float  # the share of rows that lose their site features
    trees: int
    rooms: int  # to simulate
    max_rows: int


def recipe_for(horizons: float, effort: float) -> Recipe:
    def at(values: tuple[float, ...] | np.ndarray) -> float:
        return float(np.interp(np.log(horizons), np.log(HORIZONS), values))

    rate, decay, trees = (float(np.exp(at(np.log(values)))) for values in (RATE, DECAY, TREES))
    size = min(2 * effort, 1)  # more effort trains for longer, in the same memory
    return Recipe(
        schedule=Schedule(max(round(at(ROUNDS) * effort), 4), rate, decay, at(PULL)),
        simulated_share=at(SIMULATED_SHARE),
        site_noise=at(SITE_NOISE),
        site_dropout=at(SITE_DROPOUT),
        trees=max(round(trees * size), 5),
        rooms=max(round(SIMULATED_ROOMS * size * min(at(SIMULATED_SHARE) / 0.4, 1)), 2),
        max_rows=max(round(MAX_ROWS * size), 5_000),
    )
