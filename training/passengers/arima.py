"""ARIMA, which two of the papers compare against."""

import warnings
from typing import Any, Self

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.schema import Strict

MAX_FITTED = 1_500


class Arima(Strict):
    order: tuple[int, int, int]
    season: tuple[int, int, int, int] = (0, 0, 0, 0)
    mean: float = 0
    scale: float = 1
    parameters: tuple[float, ...] = ()

    def fit(self, values: Floats) -> Self:
        values = values[-MAX_FITTED:]
        scaled = self.model_copy(update={"mean": np.nanmean(values), "scale": np.nanstd(values) or 1.0})
        with warnings.catch_warnings(record=True):  # statsmodels' notes on its starting values
            parameters = scaled._state_space(values).fit(disp=False, return_params=True)
        return scaled.model_copy(update={"parameters": tuple(parameters.tolist())})

    def paths(self, values: Floats, origins: Ints, steps: int) -> Floats:
        """The `steps` values after each origin, a count of values seen."""
        filtered = self._state_space(values).filter(np.array(self.parameters), return_ssm=True)
        state, path = filtered.predicted_state[:, origins], []
        for _ in range(steps):
            path.append(filtered.design[0, :, 0] @ state)
            state = filtered.transition[:, :, 0] @ state
        return np.asarray(np.maximum(np.stack(path, axis=1) * self.scale + self.mean, 0))

    def _state_space(self, values: Floats) -> Any:
        from statsmodels.tsa.statespace.sarimax import SARIMAX  # a second to import

        return SARIMAX((values - self.mean) / self.scale, order=self.order, seasonal_order=self.season)
