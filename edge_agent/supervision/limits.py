"""Hard limits, applied last to whatever a planner proposes.

In order of rank: the range and the gap, the rate of change, a lockout, the band in force,
how far heat or cold may be stored, frost, the deadband.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.control.measurements import humidity_ratios
from edge_agent.control.outdoor_air import condensation_floor_c, frost_ceiling
from edge_agent.control.rule import CO2_RAMP_PPM
from edge_agent.control.schedule import Schedule
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.settings import Limits
from edge_agent.core.arrays import Interval, clip

SLACK = 1e-9  # for rounding in sums of tenths


@dataclass(frozen=True)
class Allowed:
    """What one step permits."""

    is_open: bool
    band: Interval
    heating: Interval
    cooling: Interval
    may_heat: bool
    may_cool: bool
    storing: Interval  # the coldest that the plant may make the zone, and the warmest
    ventilation_max: float


def allowed(
    limits: Limits, schedule: Schedule, fresh: Mapping[str, float], crowd_due: bool = False
) -> list[Allowed]:
    """Heat and cold are stored as far as the open band's far edge, unless a range is set.

    Frost does not hold back the air that an expected crowd needs.
    """
    low, high = schedule.open_band.T
    dry = np.minimum(condensation_floor_c(*humidity_ratios(fresh)), high)
    coldest = np.maximum(limits.cooling_range[0] if limits.cooling_range else low, dry)
    warmest = np.full(high.size, limits.heating_range[1]) if limits.heating_range else high
    storing, frost = np.column_stack([coldest, warmest]), 1.0 if crowd_due else _frost_limit(limits, fresh)
    columns = (schedule.is_open, schedule.band, schedule.closed_band, schedule.may_heat, schedule.may_cool)
    steps = []
    for row in zip(*(column.tolist() for column in (*columns, storing)), strict=True):
        is_open, band, closed, may_heat, may_cool, reach = row
        heating, cooling = limits.heating_range or closed, limits.cooling_range or closed
        steps.append(Allowed(is_open, band, heating, cooling, may_heat, may_cool, reach, frost))
    return steps


def _frost_limit(limits: Limits, fresh: Mapping[str, float]) -> float:
    """In frost, fresh air beyond the mixed-air ceiling is taken only as far as CO2 asks for it."""
    outdoor, zone = (np.array(fresh.get(name, math.nan)) for name in ("outdoor_temperature", "temperature"))
    needed = limits.ventilation_without_co2
    if "co2" in fresh:
        needed = (fresh["co2"] - limits.co2_ppm + CO2_RAMP_PPM) / CO2_RAMP_PPM
    return round(clip(max(float(frost_ceiling(outdoor, zone)), needed), (0, 1)), 2)


def enforce(
    limits: Limits, steps: Sequence[Allowed], wanted: Sequence[Setpoint], previous: Setpoint | None
) -> list[Setpoint]:
    """The plan nearest to `wanted` that keeps every limit, starting from `previous`."""
    plan = []
    for step, proposal in zip(steps, wanted, strict=True):
        heating, cooling = _temperatures(limits, step, proposal, previous)
        ventilation = _ventilation(limits, step, proposal, previous)
        reason = _reason(limits, proposal, previous, (heating, cooling))
        previous = Setpoint(proposal.time, heating, cooling, ventilation, reason)
        plan.append(previous)
    return plan


def _within(inner: Interval, outer: Interval) -> Interval:
    """The part of `inner` in `outer`, or else the nearest end of `outer`."""
    return clip(inner[0], outer), clip(inner[1], outer)


def _temperatures(limits: Limits, step: Allowed, wanted: Setpoint, previous: Setpoint | None) -> Interval:
    """Heating is settled first, and leaves cooling a value that it can reach.

    A lockout sends its set-point to the far end of its range, where it still guards the fabric.
    """
    gap, (low, high) = limits.gap_k, step.band
    last_heating, last_cooling = previous.temperatures if previous else (None, None)
    rate = limits.rate_k if step.is_open else math.inf

    cooling = _within(_reach(last_cooling, rate), step.cooling)
    heating = _within((-math.inf, step.cooling[1] - gap), step.heating)
    heating = _within((-math.inf, cooling[1] - gap), _within(_reach(last_heating, rate), heating))
    # Cooling to the band's foot pushes heating below it by the gap, and the same holds at the top.
    cools_to = wanted.cooling_setpoint if step.may_cool and math.isfinite(wanted.cooling_setpoint) else high
    coldest, warmest = step.storing
    foot = clip(max(cools_to, coldest) - gap, (low - gap, low))
    heating = _within((foot, min(high, warmest)) if step.may_heat else (-math.inf, -math.inf), heating)
    heat = _settle(wanted.heating_setpoint, last_heating, heating, heating[0], limits.deadband_k)

    cooling = _within(cooling, _within((heat + gap, math.inf), step.cooling))
    cooling = _within((max(low, coldest), high) if step.may_cool else (math.inf, math.inf), cooling)
    return heat, _settle(wanted.cooling_setpoint, last_cooling, cooling, cooling[1], limits.deadband_k)


def _ventilation(limits: Limits, step: Allowed, wanted: Setpoint, previous: Setpoint | None) -> float:
    floor = limits.min_ventilation if step.is_open else 0.0
    safe = max(floor, limits.ventilation_without_co2) if step.is_open else 0.0
    last = previous.ventilation if previous else None
    return _settle(
        wanted.ventilation, last, (floor, max(floor, step.ventilation_max)), safe, limits.deadband_ventilation
    )


def _reason(limits: Limits, wanted: Setpoint, previous: Setpoint | None, granted: Interval) -> str:
    if not all(map(math.isfinite, (*wanted.temperatures, wanted.ventilation))):
        return "safe values: the plan was not a number"
    moves = zip((previous or wanted).temperatures, granted, wanted.temperatures, strict=True)
    ramping = any(
        abs(abs(to - last) - limits.rate_k) < SLACK and abs(aim - to) > 0.01 for last, to, aim in moves
    )
    return f"{wanted.reason}; moving at the rate limit" if ramping else wanted.reason


def _reach(last: float | None, rate: float) -> Interval:
    return (-math.inf, math.inf) if last is None else (last - rate, last + rate)


def _settle(wanted: float, last: float | None, permitted: Interval, safe: float, deadband: float) -> float:
    """The last value stays while it is permitted and the wanted one is within the deadband of it."""
    value = clip(round(wanted, 2) if math.isfinite(wanted) else safe, permitted)
    if last is not None and clip(last, permitted) == last and abs(value - last) < deadband - SLACK:
        return last
    return tidy if clip(tidy := round(value, 2), permitted) == tidy or abs(tidy - value) < SLACK else value
