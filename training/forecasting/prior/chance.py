"""The random processes that simulated rooms are built from. Time constants are in steps."""

import numpy as np
from scipy.signal import lfilter

from edge_agent.core.arrays import Floats


def lagged(values: Floats, tau: float, start: float = 0) -> Floats:
    """A first-order response."""
    kept = np.exp(-1 / tau)
    return np.asarray(lfilter([1 - kept], [1, -kept], values, zi=[kept * start])[0])


class Chance(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def happens(self, probability: float) -> bool:
        return bool(self.random() < probability)

    def scale(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return float(np.exp(self.uniform(np.log(low), np.log(high))))

    def signed(self, low: float, high: float) -> float:
        return self.scale(low, high) * (1 if self.happens(0.5) else -1)

    def drift(self, steps: int, tau: float, shocks: Floats | None = None) -> Floats:
        """A mean-reverting walk of unit variance."""
        gain = np.tanh(0.5 / tau) ** -0.5
        shocks = self.standard_normal(steps) if shocks is None else shocks
        return lagged(gain * shocks, tau, self.normal())

    def fashion(self, days: int, day_steps: int) -> Floats:
        """A daily shape of unit variance, which each day keeps in part and replaces in part."""
        kept = np.exp(-1 / self.scale(0.7, 20))
        news = self.drift(days * day_steps, self.scale(6, 60)).reshape(days, day_steps)
        shapes = lfilter([np.sqrt(1 - kept**2)], [1, -kept], news, axis=0, zi=kept * news[-1:])[0]
        return np.asarray(shapes.ravel())
