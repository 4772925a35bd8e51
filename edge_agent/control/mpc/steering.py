"""Turns the optimiser's temperatures and heat flows into few set-point changes."""

import numpy as np

from edge_agent.building.simulator import ventilation_for
from edge_agent.control.mpc.explain import reason
from edge_agent.control.mpc.inputs import Situation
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
    now: Situation, solution: Solution, times: range, previous: Setpoint | None, spent_changes: float
) -> list[Setpoint]:
    """The fewer changes are left, the larger a move must be. With none left, nothing is stored."""
    spare = 1 - spent_changes / (BURST_SHARE * now.settings.limits.changes_a_day)
    worth = float(np.interp(spare, (0, 0.5), (SPARING_K, CALM_K))) if spare > 0 else np.inf
    blocks = (np.searchsorted(now.horizon.cuts, np.arange(len(times)), side="right") - 1).tolist()
    chosen, last = {}, previous.temperatures if previous else None
    for block in range(blocks[-1] + 1):
        last = _temperatures(now, solution, block, last, worth)
        chosen[block] = (*last, _ventilation(now, solution, block), reason(now, solution, block, *last))
    return [Setpoint(time, *chosen[block]) for time, block in zip(times, blocks, strict=True)]


def _temperatures(
    now: Situation, solution: Solution, block: int, last: Interval | None, worth: float
) -> Interval:
    """Set-points rest on the band's edges, and leave them only to store or to get ready."""
    (low, high), gap = now.band[block].tolist(), now.settings.limits.gap_k
    last = last or (low, high)
    target, working = _target(now, solution, block, last), solution.working[block]

    def inward(edge: float, sign: int, before: float) -> float:
        depth = sign * (target - edge) if sign == working else 0.0
        if depth > 0 and low <= before <= high and abs(target - before) < worth < np.inf:
            return before
        return edge + sign * round(depth / NOTCH_K) * NOTCH_K if depth >= worth else edge

    heating, cooling = inward(low, 1, last[0]), inward(high, -1, last[1])
    return (heating, max(cooling, heating + gap)) if heating > low else (min(heating, cooling - gap), cooling)


def _target(now: Situation, solution: Solution, block: int, last: Interval) -> float:
    """A plant that runs flat out is sent towards the end of its ramp, which takes fewer changes."""
    end, working = block, solution.working[block]
    while solution.flat_out[end] and end + 1 < solution.working.size and solution.working[end + 1] == working:
        end += 1
    ramp, (coldest, warmest) = solution.temperature[block : end + 1], now.plant_reach
    start = solution.temperature[block - 1] if block else now.hall.temperature
    (low, high), stride = now.horizon.schedule.open_band[block], STORING_K_PER_H * now.horizon.hours[block]
    if working > 0:
        return float(min(ramp.max(), warmest[block], max(last[0], start, low) + stride))
    return float(max(ramp.min(), coldest[block], min(last[1], start, high) - stride))


def _ventilation(now: Situation, solution: Solution, block: int) -> float:
    """In notches of the deadband, so that the deadband never holds back a needed move."""
    limits, ventilation = now.settings.limits, float(solution.ventilation[block])
    if block == 0 and now.co2_max[0] < np.inf:  # the tangent may fall short of what CO2 needs
        ventilation = max(ventilation, ventilation_for(now.model, now.hall, now.blocks[0], now.co2_max[0]))
    least, notch = float(now.outlook.ventilation_min[block]), max(limits.deadband_ventilation, 0.01)
    return least + round((ventilation - least) / notch) * notch
