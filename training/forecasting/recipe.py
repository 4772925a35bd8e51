"""How hard to train on a site, by how much its history can teach.

Forecasts that overlap say little that is new, so a history is counted in whole horizons: three weeks
of 5-minute steps are 250, and a year of hours is 4,400. A short one may only nudge the general
network. A long one may move far from it.
"""

from dataclasses import dataclass

import numpy as np

from training.forecasting.network_training import Schedule

HORIZONS = (10, 200, 1_500, 8_000)
# A value for each of HORIZONS, chosen on validation spans. They are interpolated in the logarithm.
ROUNDS = (10, 40, 50, 170)
RATE = (0.001, 0.001, 0.001, 0.0015)
DECAY = (100, 30, 10, 0.8)
PULL = (1, 0.97, 0.97, 0.7)
SIMULATED = (0.85, 0.4, 0.4, 0.03)
SITE_NOISE = (0.5, 0.5, 0.4, 0.2)
SITE_DROPOUT = (0.3, 0.3, 0.3, 0.03)
TREES = (5, 5, 250, 250)
MAX_ROWS = 200_000
SIMULATED_ROOMS = 100


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule
    simulated: float  # the share of each batch from simulated rooms, so that they are not forgotten
    site_noise: float
    site_dropout: float
    trees: int
    rooms: int
    most_rows: int


def recipe_for(horizons: float, effort: float) -> Recipe:
    def at(values: tuple[float, ...] | np.ndarray) -> float:
        return float(np.interp(np.log(horizons), np.log(HORIZONS), values))

    rate, decay, trees = (float(np.exp(at(np.log(values)))) for values in (RATE, DECAY, TREES))
    size = min(2 * effort, 1)  # more effort trains for longer, in the same memory
    return Recipe(
        Schedule(max(round(at(ROUNDS) * effort), 4), rate, decay, at(PULL)),
        at(SIMULATED),
        at(SITE_NOISE),
        at(SITE_DROPOUT),
        max(round(trees * size), 5),
        max(round(SIMULATED_ROOMS * size * min(at(SIMULATED) / 0.4, 1)), 2),
        max(round(MAX_ROWS * size), 5_000),
    )
