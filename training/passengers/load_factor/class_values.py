"""The one load factor that stands for a class of them."""

from collections.abc import Callable

import numpy as np

from edge_agent.core.arrays import Floats

TOLERANCE = 0.1
SHORTEST_OVERLAP = 0.01  # or two intervals that barely touch would be infinitely dense
ROUNDING = 1e-9


def densest_overlap(loads: Floats, *, relative: bool = False) -> float:
    """The middle of the overlap of ±10 % intervals with the most trains for its length, or the mean.

    As published, each train's interval is narrowed by those of the lower load factors in turn,
    for as long as they reach it.
    """
    ordered = np.sort(loads)
    reach = TOLERANCE * ordered if relative else TOLERANCE
    low, high = ordered - reach, ordered + reach
    first = np.searchsorted(high, low - ROUNDING)
    trains = np.searchsorted(ordered, ordered, side="right") - first
    density = (trains > 1) * trains / np.maximum(high[first] - low, SHORTEST_OVERLAP)
    best = density.argmax()
    return float((low[best] + high[first[best]]) / 2 if density[best] else loads.mean())


PUBLISHED = "densest overlap of ±10 points"
CLASS_VALUES: dict[str, Callable[[Floats], float]] = {
    PUBLISHED: densest_overlap,
    "densest overlap of ±10 %": lambda loads: densest_overlap(loads, relative=True),
    "mean": lambda loads: float(loads.mean()),
    "median": lambda loads: float(np.median(loads)),
    "middle of the range": lambda loads: float(loads.min() + loads.max()) / 2,
}
