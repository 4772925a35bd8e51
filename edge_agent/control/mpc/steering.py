"""Turns the optimiser's temperatures and heat flows into few set-point changes."""

import numpy as np

from edge_agent.building.simulator import ventilation_for
from edge_agent.control.mpc.explain import reason
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.problem import Solution
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.settings import Limits
from edge_agent.core.arrays import Interval
from edge_agent.core.calendar import DAY_S

CALM_K, SPARING_K = 0.6, 2.0  # the least move worth making, with many changes to spare and with few
NOTCH_K = 0.5  # so that a ramp back ends on the edge, not within the deadband of it
STORING_K_PER_H = 24.0  # a faster start would make the day's peak of power
BURST_SHARE = 0.5  # of a day's changes may be made together
EARNED_SHARE = 0.9  # which leaves room for that burst, and for the changes that the bands force


def spend_changes(
    limits: Limits, spent: float, previous: Setpoint | None, first: Setpoint, step_s: int
) -> float:
    """A leaky count of temperature set-point changes."""
    changed = previous is not None and previous.temperatures != first.temperatures
    return round(max(spent + changed - EARNED_SHARE * limits.changes_a_day * step_s / DAY_S, 0), 4)


def steer(
    inputs: MpcInputs, solution: Solution, times: range, previous: Setpoint | None, spent_changes: float
) -> list[Setpoint]:
    """The fewer changes are left, the larger a move must be. With none left, nothing is stored."""
    spare = 1 - spent_changes / (BURST_SHARE * inputs.settings.limits.changes_a_day)
    worth = float(np.interp(spare, (0, 0.5), (SPARING_K, CALM_K))) if spare > 0 else np.inf
    stages = (np.searchsorted(inputs.horizon.cuts, np.arange(len(times)), side="right") - 1).tolist()
    chosen, last = {}, previous.temperatures if previous else None
    for stage in range(stages[-1] + 1):
        last = _temperatures(inputs, solution, stage, last, worth)
        chosen[stage] = (*last, _ventilation(inputs, solution, stage), reason(inputs, solution, stage, *last))
    return [Setpoint(time, *chosen[stage]) for time, stage in zip(times, stages, strict=True)]


def _temperatures(
    inputs: MpcInputs, solution: Solution, stage: int, last: Interval | None, worth: float
) -> Interval:
    """Set-points rest on the band's edges, and leave them only to store or to get ready."""
    (low, high), gap = inputs.band[stage].tolist(), inputs.settings.limits.gap_k
    last = last or (low, high)
    target, hvac_mode = _target(inputs, solution, stage, last), solution.hvac_mode[stage]

    def inward(edge: float, sign: int, before: float) -> float:
        depth = sign * (target - edge) if sign == hvac_mode else 0.0
        if depth > 0 and low <= before <= high and abs(target - before) < worth < np.inf:
            return before
        return edge + sign * round(depth / NOTCH_K) * NOTCH_K if depth >= worth else edge

    heating, cooling = inward(low, 1, last[0]), inward(high, -1, last[1])
    return (heating, max(cooling, heating + gap)) if heating > low else (min(heating, cooling - gap), cooling)


def _target(inputs: MpcInputs, solution: Solution, stage: int, last: Interval) -> float:
    """A plant that runs flat out is sent towards the end of its ramp, which takes fewer changes."""
    end, hvac_mode = stage, solution.hvac_mode[stage]
    while (
        solution.saturated[end]
        and end + 1 < solution.hvac_mode.size
        and solution.hvac_mode[end + 1] == hvac_mode
    ):
        end += 1
    ramp, (coldest, warmest) = solution.temperature[stage : end + 1], inputs.plant_reach
    start = solution.temperature[stage - 1] if stage else inputs.state.temperature
    (low, high), stride = (
        inputs.horizon.schedule.open_band[stage],
        STORING_K_PER_H * inputs.horizon.hours[stage],
    )
    if hvac_mode > 0:
        return float(min(ramp.max(), warmest[stage], max(last[0], start, low) + stride))
    return float(max(ramp.min(), coldest[stage], min(last[1], start, high) - stride))


def _ventilation(inputs: MpcInputs, solution: Solution, stage: int) -> float:
    """In notches of the deadband, so that the deadband never holds back a needed move."""
    limits, ventilation = inputs.settings.limits, float(solution.ventilation[stage])
    if stage == 0 and inputs.co2_max[0] < np.inf:  # the tangent may fall short of what CO2 needs
        ventilation = max(
            ventilation, ventilation_for(inputs.model, inputs.state, inputs.stages[0], inputs.co2_max[0])
        )
    least, notch = float(inputs.disturbances.ventilation_min[stage]), max(limits.deadband_ventilation, 0.01)
    return least + round((ventilation - least) / notch) * notch
