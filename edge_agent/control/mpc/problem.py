"""Economic model predictive control: the cheapest way through the stages ahead, as one linear programme."""

from dataclasses import dataclass

import numpy as np

from edge_agent.building.simulator import TrajectoryPoint
from edge_agent.control.mpc.components import ZoneComponent
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.programme import Programme
from edge_agent.core.arrays import Flags, Floats


@dataclass(frozen=True)
class Solution:
    """One value a stage."""

    temperature: Floats
    ventilation: Floats
    plant_heat: Floats
    co2: Floats
    humidity_ratio: Floats
    dust_excess: Floats  # how far dust is over its aim, as a share of it; negative if under
    hvac_mode: Floats  # 1 while heating, -1 while cooling, or 0
    saturated: Flags


class MpcProblem:
    def __init__(self, inputs: MpcInputs, nominal: list[TrajectoryPoint], dew_point_budget_kh: float) -> None:
        self._programme = Programme(len(nominal))
        columns = TrajectoryPoint(*np.array(nominal).T)
        self._zone = ZoneComponent(self._programme, inputs, columns, dew_point_budget_kh)

    def solve(self) -> Solution:
        """Raises Unsolved."""
        programme, zone, value = self._programme, self._zone, self._programme.value
        programme.solve()
        plant_heat = value(zone.heating - zone.cooling)
        return Solution(
            value(zone.temperature),
            value(zone.ventilation),
            plant_heat,
            value(zone.co2),
            value(zone.humidity_ratio),
            np.max([value(share) for share in (0.0, *zone.dust_shares)], axis=0) - 1,
            np.sign(plant_heat) * (np.abs(plant_heat) > zone.idle_kw),
            programme.saturated(zone.heating) | programme.saturated(zone.cooling),
        )
