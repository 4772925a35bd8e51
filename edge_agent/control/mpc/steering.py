"""Turns the optimiser's temperatures and heat flows into few set-point changes.

A set-point leads the plan by a quarter of an hour, since the plant takes about that long to follow. It
moves only when the move is worth a change, and one that is out of play stays where it is.
"""

from dataclasses import replace

import numpy as np

from edge_agent.building import equations
from edge_agent.building.parameters import SLOW_EMITTER_H
from edge_agent.control.mpc.explain import reason
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.nominal import Nominal
from edge_agent.control.mpc.probes import with_probes
from edge_agent.control.mpc.problem import Solution
from edge_agent.control.setpoint import Plan, Setpoint
from edge_agent.control.settings import Limits
from edge_agent.core.arrays import Flags, Floats, Interval, clip
from edge_agent.core.calendar import DAY_S

CALM_K, SPARING_K = 0.3, 1.5  # the least move worth making, with many changes to spare and with few
LEAD_H = 0.25
CLEAR_K = 0.2  # a set-point this far from the planned temperature is out of play
BURST_SHARE = 0.5  # of a day's changes may be made together
EARNED_SHARE = 0.9  # which leaves room for that burst, and for the changes that the bands force
MIN_CLOSED_VENTILATION = 0.05  # less is not worth starting a fan for
CO2_NEAR_PPM = 10
SUPPLY_LAG_K = 1.0  # supply air this much warmer than the plan's is not yet ready for storing cold


def spend_changes(
    limits: Limits, spent: float, previous: Setpoint | None, first: Setpoint, step_s: int
) -> float:
    """A leaky count of temperature set-point changes."""
    changed = previous is not None and previous.temperatures != first.temperatures
    return round(max(spent + changed - EARNED_SHARE * limits.changes_a_day * step_s / DAY_S, 0), 4)


def steer(inputs: MpcInputs, solution: Solution, nominal: Nominal) -> Plan:
    solution = _calmed(solution, nominal)
    times = next(iter(inputs.zones.values())).forecast.times
    stages = (np.searchsorted(inputs.horizon.cuts, np.arange(len(times)), side="right") - 1).tolist()
    ventilation = {
        name: _ventilation(inputs, solution, name, nominal.inputs.ventilation[name]).tolist()
        for name in inputs.model.air_handlers
    }
    zones = {}
    for name, zone in inputs.zones.items():
        # The fewer changes are left, the larger a move must be. With none left, nothing is stored.
        spare = 1 - zone.spent_changes / (BURST_SHARE * zone.settings.limits.changes_a_day)
        worth = float(np.interp(spare, (0, 0.6), (SPARING_K, CALM_K))) if spare > 0 else np.inf
        worth, fresh_air = (
            max(worth, zone.settings.limits.deadband_k),
            ventilation[inputs.model.zones[name].air_handler],
        )
        chosen, last = [], zone.previous.temperatures if zone.previous else None
        waits = _awaits_supply_air(inputs, nominal, name).tolist()
        for stage in range(stages[-1] + 1):
            heating, cooling = _temperatures(inputs, solution, name, stage, last, worth)
            if waits[stage]:
                edge = float(inputs.bands[name][stage, 1])
                cooling = max(cooling, min(last[1], edge) if last else edge)
            last = heating, cooling
            chosen.append((*last, fresh_air[stage], reason(inputs, solution, name, stage, last)))
        zones[name] = [Setpoint(time, *chosen[stage]) for time, stage in zip(times, stages, strict=True)]
        if inputs.model.wants_probes and zone.settings.probes and zone.settings.mode != "shadow":
            zones[name] = with_probes(zone, zones[name], inputs.states[name].temperature)
    system = inputs.system
    resets = {
        name: nominal.inputs.supply_c[name][stages].tolist()
        for name, each in system.air_handlers.items()
        if each.supply_range
    }
    resets |= {
        name: nominal.inputs.water_c[name][stages].tolist()
        for name, each in system.chillers.items()
        if each.water_range
    }
    return Plan(zones, resets)


def _awaits_supply_air(inputs: MpcInputs, nominal: Nominal, name: str) -> Flags:
    """The open stages in which the supply air is still on its way down to the plan's, at its rate limit.

    A lower cooling set-point would then drive the fan to full speed, which can set the month's peak.
    """
    handler, horizon = inputs.model.zones[name].air_handler, inputs.horizon
    settings = inputs.system.air_handlers.get(handler)
    if not (settings and settings.supply_range and inputs.system.takes_commands(name)):
        return np.zeros(horizon.cuts.size, bool)
    reached_c = np.ravel(inputs.read_back.supply_setpoint[handler])[-1] - settings.rate_k * (horizon.cuts + 1)
    return np.asarray(
        (reached_c > nominal.inputs.supply_c[handler] + SUPPLY_LAG_K) & horizon.schedules[name].is_open
    )


def _calmed(solution: Solution, nominal: Nominal) -> Solution:
    """One solution jumps from vertex to vertex. So their running mean, the nominal, is followed."""
    zones = {}
    for name, zone in solution.zones.items():
        temperature = np.append(nominal.starts[name].temperature[1:], zone.state.temperature[-1])
        heating_kw, cooling_kw = nominal.inputs.heating_kw[name], nominal.inputs.cooling_kw[name]
        zones[name] = replace(
            zone,
            state=zone.state._replace(temperature=temperature),
            heating_kw=heating_kw,
            cooling_kw=cooling_kw,
        )
    return replace(solution, zones=zones)


def _temperatures(
    inputs: MpcInputs, solution: Solution, name: str, stage: int, last: Interval | None, worth: float
) -> Interval:
    (low, high), gap = inputs.bands[name][stage].tolist(), inputs.zones[name].settings.limits.gap_k
    zone, last = solution.zones[name], last or (low, high)
    target, hvac_mode = _target(inputs, solution, name, stage), zone.hvac_mode[stage]
    model, deadband_k = inputs.model.zones[name], inputs.zones[name].settings.limits.deadband_k
    ahead = zone.state.temperature[stage : stage + 3]

    def inward(edge: float, sign: int, before: float) -> float:
        """`sign` is 1 for the heating set-point, and -1 for the cooling one."""
        may_stay = low <= before <= high and worth < np.inf
        if sign != hvac_mode:
            engages_at = before + (model.heating_lift_k if sign > 0 else 0)
            return before if may_stay and (sign * (ahead - engages_at) > CLEAR_K).all() else edge
        depth = sign * (target - edge)
        if depth < CALM_K / 2 or worth == np.inf:
            return edge
        # Within the deadband of the edge, it could never move back onto it.
        moved = round(edge + sign * max(depth, deadband_k + 0.05), 1)
        return before if may_stay and abs(target - before) < worth else moved

    heating, cooling = inward(low, 1, last[0]), inward(high, -1, last[1])
    return (heating, max(cooling, heating + gap)) if hvac_mode > 0 else (min(heating, cooling - gap), cooling)


def _target(inputs: MpcInputs, solution: Solution, name: str, stage: int) -> float:
    """The plan's set-point LEAD_H after the stage begins, as far as the plant stays in the same mode.

    A plant that is saturated is sent towards the end of its ramp, which takes fewer changes.
    """
    zone, hours, end = solution.zones[name], inputs.horizon.hours, stage
    hvac_mode = zone.hvac_mode[stage]
    while end + 1 < hours.size and zone.hvac_mode[end + 1] == hvac_mode:
        if hours[stage : end + 1].sum() > LEAD_H - 1e-6 and not zone.saturated[end]:
            break
        end += 1
    coldest, warmest = (float(reach[stage]) for reach in inputs.reaches[name])
    model, span = inputs.model.zones[name], slice(stage, end + 1)
    if hvac_mode > 0:
        setpoints = equations.heating_setpoint(model, zone.state.temperature[span], zone.heating_kw[span])
    else:
        setpoints = equations.cooling_setpoint(model, zone.state.temperature[span], zone.cooling_kw[span])
    if hvac_mode > 0 and model.heating_lag_h >= SLOW_EMITTER_H:
        target = np.average(setpoints, weights=hours[span])
    elif zone.saturated[stage]:
        target = hvac_mode * np.max(hvac_mode * setpoints)
    else:
        target = np.interp(LEAD_H, np.cumsum(hours[span]), setpoints)
    return clip(float(target), (-np.inf, warmest) if hvac_mode > 0 else (coldest, np.inf))


def _steady_need(inputs: MpcInputs, name: str) -> Floats:
    """The fresh air that would hold CO2 at its aim."""
    zone, crowd = inputs.model.zones[name], inputs.disturbances.stages.zones[name].crowd
    changes = crowd / (inputs.disturbances.air[name].co2_max - inputs.model.outdoor_co2_ppm)
    return np.asarray((changes - equations.leak_rate(zone, crowd)) / max(zone.supply_changes, 1e-6))


def _ventilation(inputs: MpcInputs, solution: Solution, handler: str, calm: Floats) -> Floats:
    """In notches of the deadband, so that the deadband never holds back a needed move."""
    served, ventilation = inputs.model.served_by(handler), calm
    planned, outdoor_air = solution.ventilation[handler], solution.outdoor_air[handler]
    economising = outdoor_air > planned + MIN_CLOSED_VENTILATION
    for name in served:
        co2, aim = solution.zones[name].state.levels.get("co2", 0.0), inputs.disturbances.air[name].co2_max
        # Air that CO2 needs waits neither for the running mean, nor for the economiser to do as expected.
        ventilation = np.maximum(ventilation, planned * (co2 > aim - CO2_NEAR_PPM))
        ventilation = np.maximum(
            ventilation, np.minimum(_steady_need(inputs, name), outdoor_air) * economising
        )
    low = inputs.ventilation_range(handler)[0]
    notch = max(*(inputs.zones[name].settings.limits.deadband_ventilation for name in served), 0.01)
    notched = low + np.round((ventilation - low) / notch) * notch
    return np.where((low == 0) & (notched < MIN_CLOSED_VENTILATION), 0.0, notched)
