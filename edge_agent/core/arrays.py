"""Names for the kinds of array that the code passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
# What the building's equations compute with: a float, an array, or the optimiser's `Affine`.
Quantity: TypeAlias = Any
Interval: TypeAlias = tuple[float, float]


def clip(value: float, interval: Interval) -> float:
    return min(max(value, interval[0]), interval[1])


def or_zero(values: Quantity) -> Floats:
    """0 in place of NaN. np.nan_to_num also looks for infinities, which takes five times as long."""
    return np.where(np.isnan(values), 0.0, values)
