"""What forecasting hands to control and to the outputs.

A lead is a count of steps ahead: lead 1 is the step that starts when the forecast is issued.
A band is p10, p50 and p90 along an array's last axis.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edge_agent.core.arrays import Floats

HORIZON_S = 7_200
MAX_STEPS = 24
QUANTILES = ("p10", "p50", "p90")
P10, P50, P90 = range(3)  # places on a band's last axis
EDGES = slice(P10, None, 2)  # p10 and p90
Given = Literal["plan", "plant"]  # whose set-points a forecast follows
_SIDES = np.array([-1.0, 0.0, 1.0])


def horizon_steps(step_s: int) -> int:
    """Two hours or 24 steps, whichever is shorter."""
    return max(1, min(MAX_STEPS, HORIZON_S // step_s))


def symmetric_bands(median: Floats, half_width: Floats) -> Floats:
    """median − half_width, median and median + half_width, along a new last axis."""
    return np.asarray(median[..., None] + half_width[..., None] * _SIDES)


@dataclass(frozen=True)
class Forecast:
    issued_at: int  # the end of the last step seen, and the start of the first step forecast
    step_s: int
    bands: Mapping[str, Floats]  # per target, finite and shaped (steps, 3): p10, p50, p90
    source: str  # "cascade", or the label of a degraded forecast or a baseline
    model: str | None  # the bundle's version
    given: Mapping[str, Given] = field(default_factory=dict)  # for the targets that follow set-points

    @property
    def times(self) -> range:
        steps = next(map(len, self.bands.values()), horizon_steps(self.step_s))
        return range(self.issued_at, self.issued_at + steps * self.step_s, self.step_s)
