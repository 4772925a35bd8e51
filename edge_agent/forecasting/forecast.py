"""What forecasting hands to control and to the outputs."""

from collections.abc import Mapping
from dataclasses import dataclass

from edge_agent.core.arrays import Floats

HORIZON_S = 7_200
MAX_STEPS = 24
QUANTILES = ("p10", "p50", "p90")


def horizon_steps(step_s: int) -> int:
    """Two hours or 24 steps, whichever is shorter."""
    return max(1, min(MAX_STEPS, HORIZON_S // step_s))


@dataclass(frozen=True)
class Forecast:
    issued_at: int  # the end of the last step seen, and the start of the first step forecast
    step_s: int
    bands: Mapping[str, Floats]  # per target, finite and shaped (steps, 3): p10, p50, p90
    source: str  # "cascade", or the label of a degraded forecast or a baseline
    model: str | None  # the bundle's version

    @property
    def times(self) -> range:
        return range(self.issued_at, self.issued_at + horizon_steps(self.step_s) * self.step_s, self.step_s)
