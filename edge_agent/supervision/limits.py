"""Hard limits, applied last to whatever a planner proposes.

Each set-point starts with every value permitted. The rules then narrow that, one after another and in
order of rank. Where a rule cannot be met within what is left, the nearest value is all that remains.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_agent.control.measurements import humidity_ratios
from edge_agent.control.outdoor_air import condensation_floor_c, frost_ceiling
from edge_agent.control.rule import co2_demand
from edge_agent.control.schedule import Schedule
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.settings import Limits
from edge_agent.core.arrays import Interval, clip

SLACK = 1e-9  # for rounding in sums of tenths
LOWEST, HIGHEST = (-math.inf, -math.inf), (math.inf, math.inf)


@dataclass(frozen=True)
class Allowed:
    """What one step permits."""

    is_open: bool
    band: Interval
    heating_range: Interval
    cooling_range: Interval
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
        needed = 1.0 if fresh["co2"] >= limits.co2_ppm else co2_demand(fresh["co2"], limits.co2_ppm)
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


def _narrowed(*rules: Interval) -> Interval:
    """What the first rule permits, narrowed by each later one as far as it can be."""
    low, high = rules[0]
    for rule_low, rule_high in rules[1:]:
        low, high = min(max(rule_low, low), high), min(max(rule_high, low), high)
    return low, high


def _temperatures(limits: Limits, step: Allowed, wanted: Setpoint, previous: Setpoint | None) -> Interval:
    """Heating is settled first, and leaves cooling a value that it can reach.

    A lockout sends its set-point to the far end of its range, where it still guards the fabric.
    """
    gap, (low, high), (coldest, warmest) = limits.gap_k, step.band, step.storing
    last_heating, last_cooling = previous.temperatures if previous else (None, None)
    rate = limits.rate_k if step.is_open else math.inf
    cooling_in_reach = _narrowed(step.cooling_range, _reach(last_cooling, rate))
    # Cooling to the band's foot pushes heating below it by the gap, and the same holds at the top.
    cools_to = wanted.cooling_setpoint if step.may_cool and math.isfinite(wanted.cooling_setpoint) else high
    band_foot = clip(max(cools_to, coldest) - gap, (low - gap, low))

    under_the_cooling_range = (-math.inf, step.cooling_range[1] - gap)
    at_the_rate = _reach(last_heating, rate)
    under_cooling_in_reach = (-math.inf, cooling_in_reach[1] - gap)
    in_the_band = (band_foot, min(high, warmest)) if step.may_heat else LOWEST
    permitted = _narrowed(
        step.heating_range, under_the_cooling_range, at_the_rate, under_cooling_in_reach, in_the_band
    )
    heating = _settle(wanted.heating_setpoint, last_heating, permitted, permitted[0], limits.deadband_k)

    over_heating = (heating + gap, math.inf)
    in_the_band = (max(low, coldest), high) if step.may_cool else HIGHEST
    permitted = _narrowed(step.cooling_range, over_heating, cooling_in_reach, in_the_band)
    return heating, _settle(wanted.cooling_setpoint, last_cooling, permitted, permitted[1], limits.deadband_k)


def _ventilation(limits: Limits, step: Allowed, wanted: Setpoint, previous: Setpoint | None) -> float:
    minimum = limits.min_ventilation if step.is_open else 0.0
    permitted = _narrowed((minimum, 1.0), (0.0, step.ventilation_max))
    safe = max(minimum, limits.ventilation_without_co2) if step.is_open else 0.0
    return _settle(
        wanted.ventilation,
        previous.ventilation if previous else None,
        permitted,
        safe,
        limits.deadband_ventilation,
    )


def ramped(
    wanted: Sequence[float], last: float | None, span: Interval, rate: float, deadband: float
) -> list[float]:
    """A supply-air or chilled-water set-point, step by step."""
    values = []
    for value in wanted:
        last = _settle(round(value, 1), last, _narrowed(span, _reach(last, rate)), span[0], deadband)
        values.append(last)
    return values


def about_one_value(wanted: Setpoint, temperature: float | None, gap_k: float) -> Setpoint:
    """For a thermostat with one set-point: the two stay a gap apart, and follow air that may float."""
    low, high = wanted.heating_setpoint, wanted.cooling_setpoint - gap_k
    heating = clip(round(temperature) - gap_k / 2 if temperature is not None else low, (low, max(low, high)))
    return replace(wanted, heating_setpoint=heating, cooling_setpoint=heating + gap_k)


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
