"""How the plant is run: set-points that are held by hand, and plant that runs in a closed building.

These read the set-points that the plant reports. Where the agent commands them, it knows what they should be,
and zone_watch.py finds an override within three steps.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Flags, Floats
from edge_agent.supervision.faults import waste
from edge_agent.supervision.faults.airflow_checks import MEASURABLE_FLOW, supply_flow
from edge_agent.supervision.faults.evidence import Evidence, only
from edge_agent.supervision.faults.latch import Sign, Symptom

HELD_H, INSIDE_BAND_K = 20.0, 1.5
SETBACK_K = 1.0  # set-points that moved by this much in a day were following a schedule
EMPTY_H, IDLE_MARGIN_K = 1.0, 1.0
UNCHANGED_H = 2.5
# Of the fans' nameplates and of the quietest night, for a meter to show plant that runs.
RUNNING_FAN_SHARE, RUNNING_LOAD_SHARE = 0.25, 0.3


def overrides(evidence: Evidence) -> Iterator[Symptom]:
    """Set-points that used to follow a schedule now stay put, well inside the band."""
    for name in evidence.system.zones:
        heating, cooling = (evidence.reading(name, f"{mode}_setpoint") for mode in ("heating", "cooling"))
        low, high = evidence.schedule(name).open_band.T
        inside = np.fmax(heating - low, high - cooling) >= INSIDE_BAND_K
        moved_k = np.fmax(evidence.spread(heating, HELD_H), evidence.spread(cooling, HELD_H))
        was_scheduled = evidence.highest(moved_k, 24) > SETBACK_K
        through_a_night = ~evidence.throughout(evidence.is_open(name), HELD_H)
        found = evidence.at_fault([AlarmKind.OVERRIDE], [name])
        held = (moved_k == 0) & inside & through_a_night
        held &= _run_began_with(held, was_scheduled | found)  # a hold stays one for as long as it lasts
        excess = np.where(held, 2.0, only(moved_k > 0, 0.0))
        if name in evidence.commanded:  # it is followed here only for its cost
            excess = np.full(excess.size, 2.0 * (name in evidence.overridden))
        seen = "the set-points stay at {:.1f} and {:.1f} °C, day and night"
        sign = Sign(excess, 0, seen, (heating, cooling), late_h=0 if name in evidence.commanded else HELD_H)
        yield Symptom(
            AlarmKind.OVERRIDE, name, [sign], clear_h=0, waste=partial(waste.of_held, evidence, name)
        )


def _run_began_with(running: Flags, condition: Flags) -> Flags:
    """Whether the condition has held at any time since `running` last became true."""
    index = np.arange(running.size)
    return np.asarray(
        np.maximum.accumulate(index * (running & condition)) > np.maximum.accumulate(index * ~running)
    )


def running_while_closed(evidence: Evidence) -> Iterator[Symptom]:
    system, kind = evidence.system, AlarmKind.RUNNING_WHILE_CLOSED
    found: dict[str, list[Sign]] = {}
    idle: dict[str, Flags] = {}
    empty: dict[str, Flags] = {}
    for name in system.air_handlers:
        zones, ventilation = system.on_handler(name), evidence.reading(name, "ventilation")
        empty[name] = np.all([evidence.is_empty(zone, EMPTY_H) for zone in zones], axis=0)
        satisfied = np.all([_is_satisfied(evidence, zone) for zone in zones], axis=0)
        idle[name] = empty[name] & evidence.throughout(satisfied & ~(ventilation > 0), EMPTY_H)
        flow = evidence.mean(supply_flow(evidence, name), 0.5)
        seen = "the fan moves {:.0%} of its full flow in the closed hours, though nothing asks for it"
        found[name] = [Sign(only(idle[name], flow / MEASURABLE_FLOW), 4, seen, (flow,))]
        if all(system.zones[zone].mode == "shadow" for zone in zones):  # or it may be a planned flush
            fixed = (evidence.spread(ventilation, UNCHANGED_H) == 0) & (
                np.all([evidence.is_empty(zone, EMPTY_H + UNCHANGED_H) for zone in zones], axis=0)
            )
            seen = "ventilation stays at {:.0%} through the closed hours"
            found[name].append(Sign(only(fixed, ventilation / MEASURABLE_FLOW), 2, seen, (ventilation,)))
    if not all(np.isfinite(supply_flow(evidence, name)).any() for name in system.air_handlers):
        found.setdefault(system.name, []).append(_idle_power(evidence, np.all(list(idle.values()), axis=0)))
    closed = np.asarray(np.all(list(empty.values()), axis=0))
    for place, signs in found.items():
        cost = partial(waste.while_closed, evidence, empty.get(place, closed))
        yield Symptom(kind, place, signs, clear_h=2, waste=cost)


def _is_satisfied(evidence: Evidence, zone: str) -> Flags:
    """Whether the air is clear of both set-points. A floor is heated whatever the air of the moment."""
    plant, zone_c = evidence.system.zones[zone].plant, evidence.zone_c(zone)
    margin_k = IDLE_MARGIN_K * (1 if evidence.model else 2)
    needs_no_heat = (plant.heating_kw == 0) | (zone_c > evidence.reading(zone, "heating_setpoint") + margin_k)
    needs_no_cold = (plant.cooling_kw == 0) | (zone_c < evidence.reading(zone, "cooling_setpoint") - margin_k)
    return np.asarray(needs_no_heat & needs_no_cold)


def _idle_power(evidence: Evidence, idle: Flags) -> Sign:
    """With no flow sensors, the meter is compared with the quietest idle hour of the last week."""
    record = evidence.record
    sub_metered = np.isfinite(record.plant_kw).any()
    power_kw: Floats = record.plant_kw if sub_metered else record.places[record.meter]["power_kw"]
    power_kw = only(idle, evidence.mean(power_kw, 1))
    quiet_kw = evidence.lowest(power_kw, 7 * 24)
    fans_kw = sum(
        handler.fan_kw or (evidence.model.air_handlers[name].fan_kw if evidence.model else np.nan)
        for name, handler in evidence.system.air_handlers.items()
    )
    running_kw = np.maximum(RUNNING_FAN_SHARE * fans_kw, RUNNING_LOAD_SHARE * quiet_kw).clip(0.1)
    seen = "while closed, with nothing asked of the plant, the meter shows {:.0f} kW in place of {:.0f} kW"
    return Sign((power_kw - quiet_kw) / running_kw, 5, seen, (power_kw, quiet_kw))
