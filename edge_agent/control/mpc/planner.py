"""The optimiser: simulate the last plan, improve on it with a linear programme, and remember it."""

import numpy as np
from pydantic import Field

from edge_agent.building.simulator import Block, Hall, Moment, simulate, ventilation_for
from edge_agent.control.mpc import humidity_budget as muggy
from edge_agent.control.mpc.inputs import Situation
from edge_agent.control.mpc.problem import Economics, Solution
from edge_agent.core.arrays import Floats, clip
from edge_agent.core.schema import Strict

COLD_START_PASSES = 4
GUIDE_HOURS = 48
ADOPTED = 0.4  # of each new solution; adopting all of it would swing between tangents


class Memory(Strict):
    """Earlier plans by the hour, as the path about which the next one is made."""

    hour: int  # since 1970
    ventilation: tuple[int, ...] = Field(min_length=GUIDE_HOURS, max_length=GUIDE_HOURS)  # per cent
    plant_heat: tuple[int, ...] = Field(
        min_length=GUIDE_HOURS, max_length=GUIDE_HOURS
    )  # K an hour, in fifths
    account: muggy.Account | None


def optimise(now: Situation, memory: Memory | None, in_control: bool) -> tuple[Solution, Memory]:
    """Raises Unsolved. A plan that is only advice runs up no muggy debt."""
    horizon, heat_unit = now.horizon, now.model.heat.air_kwh_per_k / 5
    account = (
        muggy.settle(now, memory.account if memory and in_control else None) if now.model.moisture else None
    )
    allowance = muggy.allowance_kh(now, account) if account else 0.0
    hour = int(horizon.times[0]) // 3600
    slots = (horizon.times // 3600 - hour).clip(max=GUIDE_HOURS - 1)
    guide, passes = np.zeros((2, horizon.cuts.size)), COLD_START_PASSES
    if memory and 0 <= hour - memory.hour <= 2:
        later = (slots + hour - memory.hour).clip(max=GUIDE_HOURS - 1)
        remembered = (np.take(memory.ventilation, later) / 100, np.take(memory.plant_heat, later) * heat_unit)
        guide, passes = np.array([horizon.mean(values) for values in remembered]), 1
    for _ in range(passes):
        solution = Economics(now, _path(now, guide), allowance).solve()
        guide += ADOPTED * (np.array([solution.ventilation, solution.plant_heat]) - guide)

    def hourly(values: Floats) -> tuple[int, ...]:
        means = np.bincount(slots, horizon.spread(values), GUIDE_HOURS) / np.bincount(
            slots, None, GUIDE_HOURS
        ).clip(1)
        return tuple(means.round().astype(int).tolist())

    kept = Memory(
        hour=hour,
        ventilation=hourly(guide[0] * 100),
        plant_heat=hourly(guide[1] / heat_unit),
        account=account,
    )
    return solution, kept


def _path(now: Situation, guide: Floats) -> list[Moment]:
    """Follow the guide, with as much more fresh air as CO2 needs."""
    least = np.maximum(guide[0], now.outlook.ventilation_min).tolist()
    plant_heat, co2_max = guide[1].tolist(), now.co2_max.tolist()

    def policy(index: int, hall: Hall, block: Block) -> tuple[float, float]:
        needed = ventilation_for(now.model, hall, block, co2_max[index]) if co2_max[index] < np.inf else 0
        return clip(needed, (least[index], 1)), plant_heat[index]

    return simulate(now.model, now.hall, now.blocks, policy)
