"""Hard limits, applied last to whatever a planner proposes.

In order of rank: the range and the gap, the rate of change, the band in force, the deadband.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edge_agent.control.schedule import Schedule
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.settings import Limits

Interval = tuple[float, float]
SLACK = 1e-9  # for rounding in sums of tenths


@dataclass(frozen=True)
class Allowed:
    """What one step permits."""

    is_open: bool
    band: Interval
    heating: Interval
    cooling: Interval


def allowed(limits: Limits, schedule: Schedule) -> list[Allowed]:
    """A lockout pins its set-point to the far end of its range, where it still guards the fabric."""
    steps = []
    columns = (schedule.is_open, schedule.band, schedule.closed_band, schedule.may_heat, schedule.may_cool)
    for is_open, band, closed, may_heat, may_cool in zip(*(c.tolist() for c in columns), strict=True):
        heating, cooling = limits.heating_range or closed, limits.cooling_range or closed
        heating = (heating[0], heating[1] if may_heat else heating[0])
        cooling = (cooling[0] if may_cool else cooling[1], cooling[1])
        steps.append(Allowed(is_open, (band[0], band[1]), heating, cooling))
    return steps


def enforce(
    limits: Limits, steps: Sequence[Allowed], wanted: Sequence[Setpoint], previous: Setpoint | None
) -> list[Setpoint]:
    """The plan nearest to `wanted` that keeps every limit, starting from `previous`."""
    plan = []
    for step, proposal in zip(steps, wanted, strict=True):
        heating, cooling = _temperatures(limits, step, proposal, previous)
        ventilation = _ventilation(limits, step, proposal, previous)
        values = (*proposal.temperatures, proposal.ventilation)
        reason = (
            proposal.reason if all(map(math.isfinite, values)) else "safe values: the plan was not a number"
        )
        previous = Setpoint(proposal.time, heating, cooling, ventilation, reason)
        plan.append(previous)
    return plan


def clip(value: float, interval: Interval) -> float:
    return min(max(value, interval[0]), interval[1])


def _within(inner: Interval, outer: Interval) -> Interval:
    """The part of `inner` in `outer`, or else the nearest end of `outer`."""
    return clip(inner[0], outer), clip(inner[1], outer)


def _temperatures(limits: Limits, step: Allowed, wanted: Setpoint, previous: Setpoint | None) -> Interval:
    gap, (low, high) = limits.gap_k, step.band
    heating = _within((-math.inf, step.cooling[1] - gap), step.heating)
    last_heating, last_cooling = previous.temperatures if previous else (None, None)
    rate = limits.rate_k if step.is_open else math.inf

    # Heating goes first, and leaves cooling a value that it can reach.
    heating = _within(_reach(last_heating, rate), heating)
    heating = _within((-math.inf, _reach(last_cooling, rate)[1] - gap), heating)
    # Cooling to the band's foot pushes heating below it by the gap, and the same holds at the top.
    foot = (
        clip(wanted.cooling_setpoint - gap, (low - gap, low))
        if math.isfinite(wanted.cooling_setpoint)
        else low
    )
    heating = _within((foot, high), heating)
    heat = _settle(wanted.heating_setpoint, last_heating, heating, heating[0], limits.deadband_k)

    cooling = _within((heat + gap, math.inf), step.cooling)
    cooling = _within((low, high), _within(_reach(last_cooling, rate), cooling))
    return heat, _settle(wanted.cooling_setpoint, last_cooling, cooling, cooling[1], limits.deadband_k)


def _ventilation(limits: Limits, step: Allowed, wanted: Setpoint, previous: Setpoint | None) -> float:
    floor = limits.min_ventilation if step.is_open else 0.0
    safe = max(floor, limits.ventilation_without_co2) if step.is_open else 0.0
    last = previous.ventilation if previous else None
    return _settle(wanted.ventilation, last, (floor, 1.0), safe, limits.deadband_ventilation)


def _reach(last: float | None, rate: float) -> Interval:
    return (-math.inf, math.inf) if last is None else (last - rate, last + rate)


def _settle(wanted: float, last: float | None, permitted: Interval, safe: float, deadband: float) -> float:
    """The last value stays while it is permitted and the wanted one is within the deadband of it."""
    value = clip(round(wanted, 2) if math.isfinite(wanted) else safe, permitted)
    if last is not None and clip(last, permitted) == last and abs(value - last) < deadband - SLACK:
        return last
    return tidy if clip(tidy := round(value, 2), permitted) == tidy or abs(tidy - value) < SLACK else value
