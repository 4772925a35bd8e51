"""The upper figure: a load factor that nine trains in ten stay within.

A prediction is a middle value, and it is the fullest trains that pass it by most. So the upper figure u is a
line on the root of the prediction p, which lets its margin grow or shrink with the load:

    u = max(p, min((intercept + slope · √p)², the fullest train known))

The slope is that of a quantile regression on trains that were predicted by a model that never saw them. The
intercept is then set by their ranks, as in conformal prediction, which keeps it safe when they are few.
"""

import math
from typing import Self

import numpy as np
from sklearn.linear_model import QuantileRegressor

from edge_agent.core.arrays import Floats
from edge_agent.core.schema import Strict

UPPER = "load_factor_p90"
LEVEL = 0.9
MAX_FITTED = 2_000  # trains; more would only slow the regression


class Upper(Strict):
    intercept: float
    slope: float
    ceiling: float  # where seats are reserved, no train passes 1

    @classmethod
    def fit(cls, predicted: Floats, actual: Floats, ceiling: float) -> Self:
        root_predicted, root_actual = np.sqrt(predicted), np.sqrt(actual)
        some = slice(None, None, math.ceil(actual.size / MAX_FITTED))
        line = QuantileRegressor(quantile=LEVEL, alpha=0).fit(root_predicted[some, None], root_actual[some])
        slope = max(float(line.coef_[0]), 0.0)
        above = np.sort(root_actual - slope * root_predicted)
        rank = math.ceil(LEVEL * (above.size + 1)) + 1  # one more, for the slope that was fitted to them
        return cls(intercept=float(above[min(rank, above.size) - 1]), slope=slope, ceiling=ceiling)

    def of(self, predicted: Floats) -> Floats:
        line = np.maximum(self.intercept + self.slope * np.sqrt(predicted), 0) ** 2
        upper: Floats = np.maximum(np.minimum(line, self.ceiling), predicted)
        return upper
