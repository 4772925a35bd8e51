"""What a savings report compares: the same days under local control and under the agent."""

from collections.abc import Mapping
from dataclasses import dataclass

from training.savings.indicators import Costs
from training.savings.switchback import Range


@dataclass(frozen=True)
class Comparison:
    days: float
    local: Costs
    agent: Costs
    local_comfort: Mapping[str, float]  # by the keys of COMFORT; NaN with no sensor
    agent_comfort: Mapping[str, float]
    energy_cost_saving: Range  # in per cent of local control's
