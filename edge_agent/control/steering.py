"""Turns the optimiser's temperatures and heat flows into few set-point changes, each with its reason."""

import numpy as np

from edge_agent.control.dynamics import ventilation_for
from edge_agent.control.economics import Solution
from edge_agent.control.moist_air import water
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.situation import Situation

WORKING_K_PER_H = 0.3  # less heat than this, for the zone's air, is no reason to move a set-point
CALM_K, SPARING_K = 0.6, 2.0  # the least move worth making, with many changes to spare and with few
PLENTY_OF_CHANGES = 12


def steer(
    now: Situation, solution: Solution, times: range, previous: Setpoint | None, spare_changes: float
) -> list[Setpoint]:
    limits = now.settings.limits
    worth = float(np.interp(spare_changes, (0, PLENTY_OF_CHANGES), (SPARING_K, CALM_K)))
    blocks = (np.searchsorted(now.horizon.cuts, np.arange(len(times)), side="right") - 1).tolist()
    plan: list[Setpoint] = []
    for time, block in zip(times, blocks, strict=True):
        if plan and block == blocks[len(plan) - 1]:
            plan.append(Setpoint(time, *plan[-1].temperatures, plan[-1].ventilation, plan[-1].reason))
            continue
        heating, cooling = _temperatures(
            now, solution, block, plan[-1] if plan else previous, worth if spare_changes > 0 else np.inf
        )
        ventilation = float(solution.ventilation[block])
        if not plan:
            ventilation = _enough(now, ventilation, previous, limits.deadband_ventilation)
        plan.append(
            Setpoint(time, heating, cooling, ventilation, _reason(now, solution, block, heating, cooling))
        )
    return plan


def _temperatures(
    now: Situation, solution: Solution, block: int, last: Setpoint | None, worth: float
) -> tuple[float, float]:
    """Set-points rest on the band's edges, and leave them only to store or to get ready."""
    (low, high), gap = now.band[block].tolist(), now.settings.limits.gap_k
    target = float(solution.temperature[block])
    working = solution.plant_heat[block] / now.model.heat.air_kwh_per_k / WORKING_K_PER_H

    def inward(edge: float, sign: int, before: float | None) -> float:
        depth = sign * (target - edge) if sign * working > 1 else 0.0
        if (
            before is not None
            and depth > 0
            and abs(sign * (before - edge) - depth) < worth
            and low <= before <= high
        ):
            return before
        return round(target, 1) if depth >= worth else edge

    heating = inward(low, 1, last.heating_setpoint if last else None)
    cooling = inward(high, -1, last.cooling_setpoint if last else None)
    return (heating, max(cooling, heating + gap)) if heating > low else (min(heating, cooling - gap), cooling)


def _enough(now: Situation, ventilation: float, previous: Setpoint | None, deadband: float) -> float:
    """The tangent may fall short of what CO2 needs, and the deadband must not swallow a needed rise."""
    if np.isinf(now.co2_most[0]):
        return ventilation
    needed = ventilation_for(now.model, now.hall, now.blocks[0], float(now.co2_most[0]))
    if previous and needed > previous.ventilation + deadband / 2:
        needed = max(needed, previous.ventilation + deadband)
    return max(ventilation, needed)


def _reason(now: Situation, solution: Solution, block: int, heating: float, cooling: float) -> str:
    reasons = [_heat_reason(now, solution, block, heating, cooling), _air_reason(now, solution, block)]
    return "; ".join(filter(None, reasons)) or (
        "minimum fresh air" if now.horizon.schedule.is_open[block] else "closed"
    )


def _heat_reason(
    now: Situation, solution: Solution, block: int, heating: float, cooling: float
) -> str | None:
    (low, high), hours = now.band[block], now.horizon.schedule
    warming = heating > low
    if not warming and cooling >= high:
        flow = solution.plant_heat[block] / now.model.heat.air_kwh_per_k
        return (
            None
            if abs(flow) < WORKING_K_PER_H
            else f"{'heating' if flow > 0 else 'cooling'} to the band's edge"
        )
    opening = hours.open_band[block]
    if (
        not hours.is_open[block]
        and (heating <= opening[0] if warming else cooling >= opening[1])
        and hours.is_open[block : block + 4].any()
    ):
        return "starting in time for opening"
    if not warming and solution.water[block : block + 2].max() > water(now.settings.limits.dew_point_c - 0.5):
        return "cooling to dry the air"
    cheap = now.horizon.price[block] < now.horizon.price[block:].max()
    return f"storing {'heat' if warming else 'cold'} {'while power is cheap' if cheap else 'ahead of a load'}"


def _air_reason(now: Situation, solution: Solution, block: int) -> str | None:
    ahead, soon = now.outlook, slice(block, block + 6)
    at_limit = solution.co2 > now.co2_most - 5
    smog = solution.dusty[block] > -0.01 and ahead.outdoor_dust[block] > now.settings.limits.pm25
    if solution.ventilation[block] < ahead.ventilation_least[block] + 0.02:
        return "least fresh air: it is dirty outside" if smog else None
    if at_limit[block]:
        return "only the fresh air that CO2 needs: it is dirty outside" if smog else "ventilating for CO2"
    if solution.dusty[soon].max() > -0.01 and not smog:
        return "flushing dust with cleaner outdoor air"
    if ahead.announced[soon].max() > 0.2 * ahead.crowd[soon].max():
        return "ventilating ahead of an expected crowd"
    cooler = ahead.outdoor[block] < solution.temperature[block] - 1
    if cooler and solution.plant_heat[block:].min() < 0 and not at_limit[soon].any():
        return "free cooling"
    return (
        "ventilating ahead of a crowd"
        if at_limit[soon].any()
        else "free cooling"
        if cooler
        else "airing the zone"
    )
