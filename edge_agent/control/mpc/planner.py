"""The optimiser: simulate the last plan, improve on it with a linear programme, and remember it."""

import numpy as np
from pydantic import Field

from edge_agent.building.simulator import Stage, TrajectoryPoint, ZoneState, simulate, ventilation_for
from edge_agent.control.mpc import humidity_budget
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.problem import MpcProblem, Solution
from edge_agent.core.arrays import Floats, clip
from edge_agent.core.schema import Strict

COLD_START_PASSES = 4
NOMINAL_HOURS = 48
ADOPTED = 0.4  # of each new solution; adopting all of it would swing between tangents


class WarmStart(Strict):
    """Earlier plans by the hour, as the path about which the next one is made."""

    hour: int  # since 1970
    ventilation: tuple[int, ...] = Field(min_length=NOMINAL_HOURS, max_length=NOMINAL_HOURS)  # per cent
    plant_heat: tuple[int, ...] = Field(
        min_length=NOMINAL_HOURS, max_length=NOMINAL_HOURS
    )  # K an hour, in fifths
    account: humidity_budget.Account | None


def optimise(inputs: MpcInputs, warm_start: WarmStart | None, in_control: bool) -> tuple[Solution, WarmStart]:
    """Raises Unsolved. A plan that is only advice runs up no muggy debt."""
    horizon, heat_unit = inputs.horizon, inputs.model.heat.air_kwh_per_k / 5
    account = (
        humidity_budget.settle(inputs, warm_start.account if warm_start and in_control else None)
        if inputs.model.moisture
        else None
    )
    allowance = humidity_budget.allowance_kh(inputs, account) if account else 0.0
    hour = int(horizon.times[0]) // 3600
    slots = (horizon.times // 3600 - hour).clip(max=NOMINAL_HOURS - 1)
    nominal, passes = np.zeros((2, horizon.cuts.size)), COLD_START_PASSES
    if warm_start and 0 <= hour - warm_start.hour <= 2:
        later = (slots + hour - warm_start.hour).clip(max=NOMINAL_HOURS - 1)
        remembered = (
            np.take(warm_start.ventilation, later) / 100,
            np.take(warm_start.plant_heat, later) * heat_unit,
        )
        nominal, passes = np.array([horizon.mean(values) for values in remembered]), 1
    for _ in range(passes):
        solution = MpcProblem(inputs, _trajectory(inputs, nominal), allowance).solve()
        nominal += ADOPTED * (np.array([solution.ventilation, solution.plant_heat]) - nominal)

    def hourly(values: Floats) -> tuple[int, ...]:
        means = np.bincount(slots, horizon.spread(values), NOMINAL_HOURS) / np.bincount(
            slots, None, NOMINAL_HOURS
        ).clip(1)
        return tuple(means.round().astype(int).tolist())

    kept = WarmStart(
        hour=hour,
        ventilation=hourly(nominal[0] * 100),
        plant_heat=hourly(nominal[1] / heat_unit),
        account=account,
    )
    return solution, kept


def _trajectory(inputs: MpcInputs, nominal: Floats) -> list[TrajectoryPoint]:
    """Follow the nominal, with as much more fresh air as CO2 needs."""
    least = np.maximum(nominal[0], inputs.disturbances.ventilation_min).tolist()
    plant_heat, co2_max = nominal[1].tolist(), inputs.co2_max.tolist()

    def policy(index: int, state: ZoneState, stage: Stage) -> tuple[float, float]:
        needed = ventilation_for(inputs.model, state, stage, co2_max[index]) if co2_max[index] < np.inf else 0
        return clip(needed, (least[index], 1)), plant_heat[index]

    return simulate(inputs.model, inputs.state, inputs.stages, policy)
