"""Chillers, heat sources and their valves: too little cooling or heat, or both at once.

A source is blamed when two of the things that it serves fall short together, and otherwise the one that
does. The supply-air rule follows ASHRAE Guideline 36, fault condition 13.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import partial

import numpy as np

from edge_agent.building.parameters import SLOW_EMITTER_H
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Flags, Floats
from edge_agent.supervision.faults import waste
from edge_agent.supervision.faults.airflow_checks import MEASURABLE_FLOW, supply_flow
from edge_agent.supervision.faults.evidence import Evidence, only, shared
from edge_agent.supervision.faults.latch import Sign, Symptom

CHANGEOVER_C = 15.0  # plant commonly locks cooling out below this outdoor temperature, and heating above it
SUPPLY_OVER_K, MAX_COIL_BYPASS = 2.0, 0.35
SHORT_K, SHORT_WITHOUT_OFFSET_K = 1.2, 3.0  # a sensor may sit 2 K from its thermostat
SETTLING_H, SLAB_SETTLING_H = 1.0, 8.0
STEADY_K, STARVED_SHARE = 0.6, 0.75
UNDRIED_G_KG, DRYING_K = 1.0, 5.0
LEAK_SHARE, CLEAR_OF_HEATING_K = 0.1, 1.5
AIR_FAULTS = (AlarmKind.FAN_FAILED, AlarmKind.DAMPER_STUCK)


class Mode(IntEnum):
    """The value is the side of the set-point on which a starved zone lies."""

    COOLING = 1
    HEATING = -1


def weak_cooling(evidence: Evidence) -> Iterator[Symptom]:
    system, kind, cost = evidence.system, AlarmKind.COOLING_WEAK, partial(waste.metered, evidence)
    for chiller in system.chillers:
        zones = [name for name, links in system.links.items() if links.chiller == chiller]
        handlers = dict.fromkeys(system.links[zone].air_handler for zone in zones)
        supplies = {name: _warm_supply_k(evidence, name) for name in handlers}
        supplies = {name: over for name, over in supplies.items() if evidence.has(name, "supply_temperature")}
        signs = [_short_together(evidence, zones, Mode.COOLING)]
        if supplies:
            signs.append(_warm_supply(shared(supplies.values()), 1))
        elif len(zones) > 1:
            signs.append(_undried(evidence, zones))
        yield Symptom(kind, chiller, signs, waste=cost)
        for name, over_k in supplies.items():
            if len(supplies) > 1:
                alone = only(~evidence.at_fault([kind], [chiller]), over_k)
                yield Symptom(kind, name, [_warm_supply(alone, 4)], waste=cost)
        yield from _short_alone(evidence, kind, chiller, zones, Mode.COOLING)


def weak_heating(evidence: Evidence) -> Iterator[Symptom]:
    kind = AlarmKind.HEATING_WEAK
    for source in evidence.system.heat_sources:
        zones = [name for name, links in evidence.system.links.items() if links.heat_source == source]
        signs = [_short_together(evidence, zones, Mode.HEATING)]
        yield Symptom(kind, source, signs, waste=partial(waste.metered, evidence))
        yield from _short_alone(evidence, kind, source, zones, Mode.HEATING)


def shortfall_k(evidence: Evidence, name: str, mode: Mode) -> Floats:
    """How far the zone is beyond a set-point and its throttling range. NaN where the plant may rest."""
    plant, hours = evidence.system.zones[name].plant, evidence.schedule(name)
    zone = evidence.model.zones[name] if evidence.model else None
    if mode is Mode.COOLING:
        limit_c = evidence.highest(evidence.reading(name, "cooling_setpoint"), SETTLING_H)
        limit_c = limit_c + (zone.cooling_band_k if zone else 0.0)
        available = hours.may_cool & (plant.cooling_kw != 0)
    else:
        settling_h = SLAB_SETTLING_H if is_slow(evidence, name) else SETTLING_H
        limit_c = evidence.lowest(evidence.reading(name, "heating_setpoint"), settling_h)
        limit_c = limit_c - (zone.heating_band_k - zone.heating_lift_k if zone else 0.0)
        available = hours.may_heat & (plant.heating_kw != 0)
    in_season = ~(mode * (evidence.outdoor_c - CHANGEOVER_C) < 0)
    should_run = evidence.throughout(available & in_season & _is_switched_on(evidence, name), SETTLING_H)
    return only(should_run, mode * (evidence.mean(evidence.zone_c(name), 0.5) - limit_c))


def is_slow(evidence: Evidence, name: str) -> bool:
    if evidence.model:
        return evidence.model.zones[name].heating_lag_h >= SLOW_EMITTER_H
    return evidence.system.zones[name].plant.emitter == "floor"


def _is_switched_on(evidence: Evidence, name: str) -> Flags:
    """Set-points often stay in place while a time clock has the plant off."""
    is_open, ventilation = evidence.is_open(name), evidence.reading(name, "ventilation")
    if evidence.system.airflow_m3s(name) == 0 or np.isnan(ventilation).all():
        return np.asarray(is_open & ("hours" in evidence.system.zones[name].model_fields_set))
    return np.asarray(is_open & (ventilation > 0))


def _starved_k(evidence: Evidence, name: str, mode: Mode) -> Floats:
    """The shortfall, where no other fault explains it."""
    explained = evidence.at_fault(AIR_FAULTS, [evidence.system.links[name].air_handler])
    explained |= evidence.at_fault([AlarmKind.TEMPERATURE_SENSOR_DRIFT], [name])
    return only(~explained, shortfall_k(evidence, name, mode))


def _short_sign(evidence: Evidence, short_k: Floats, mode: Mode, who: str, hours: float) -> Sign:
    seen = f"{who} {{:.1f}} K {'over the cooling' if mode is Mode.COOLING else 'under the heating'} set-point"
    return Sign(short_k / (SHORT_K if evidence.model else SHORT_WITHOUT_OFFSET_K), hours, seen, (short_k,))


def _short_together(evidence: Evidence, zones: list[str], mode: Mode) -> Sign:
    short_k = shared(_starved_k(evidence, name, mode) for name in zones)
    if len(zones) > 1:
        return _short_sign(evidence, short_k, mode, "its zones stay", 1.5)
    return _short_sign(evidence, _unless_the_sensor(evidence, short_k), mode, "the zone stays", 3)


def _short_alone(
    evidence: Evidence, kind: AlarmKind, source: str, zones: list[str], mode: Mode
) -> Iterator[Symptom]:
    for name in zones if len(zones) > 1 else ():
        upstream = evidence.at_fault([kind], [source, evidence.system.links[name].air_handler])
        short_k = _unless_the_sensor(evidence, only(~upstream, _starved_k(evidence, name, mode)))
        if mode is Mode.HEATING and evidence.model and is_slow(evidence, name):
            continue  # a floor's swings hide whether the error is steady, so the sensor's check reports it
        signs = [_short_sign(evidence, short_k, mode, "this zone alone stays", 4)]
        yield Symptom(kind, name, signs, waste=partial(waste.metered, evidence))


def _unless_the_sensor(evidence: Evidence, short_k: Floats) -> Floats:
    """A sensor's error is steady, and the plant still draws what holding the set-point takes."""
    if not evidence.model or not (short_k > SHORT_K).any():
        return short_k
    measured_kw, expected_kw = (evidence.mean(each, 2) for each in evidence.bought_kw)
    starved = measured_kw < STARVED_SHARE * expected_kw
    return only((short_k < SHORT_K) | starved | (evidence.spread(short_k, 2) > STEADY_K), short_k)


def _warm_supply_k(evidence: Evidence, name: str) -> Floats:
    """Over the set-point, and over the coldest air that a coil can make with the water that is asked for."""
    zone = evidence.system.on_handler(name)[0]
    flow, outdoor_c = supply_flow(evidence, name), evidence.outdoor_c
    running = np.where(np.isnan(flow), evidence.reading(name, "ventilation") > 0, flow >= MEASURABLE_FLOW)
    setpoint_c = evidence.highest(evidence.reading(name, "supply_setpoint"), 0.5)
    water_c = evidence.highest(
        evidence.reading(evidence.system.links[zone].chiller, "chilled_water_setpoint"), 0.5
    )
    mixed_c = np.fmax(evidence.return_c(name), outdoor_c)
    reachable_c = np.fmax(setpoint_c, water_c + MAX_COIL_BYPASS * (mixed_c - water_c)) + 0 * setpoint_c
    needs_the_coil = evidence.schedule(zone).may_cool & (outdoor_c > np.maximum(CHANGEOVER_C, setpoint_c))
    over_k = evidence.mean(evidence.reading(name, "supply_temperature"), 0.25) - reachable_c
    return only(evidence.throughout(running & needs_the_coil, 0.5), over_k)


def _warm_supply(over_k: Floats, hours: float) -> Sign:
    seen = "the supply air is {:.1f} K warmer than its set-point and the water's allow"
    return Sign(over_k / SUPPLY_OVER_K, hours, seen, (over_k,))


def _undried(evidence: Evidence, zones: list[str]) -> Sign:
    """Warm water dries less. The supply air's extra water is the zone's residual over its air changes."""
    wetter = [np.full(evidence.grid.steps, np.nan)]
    for name in zones if evidence.model else ():
        assert evidence.model
        handler = evidence.system.links[name].air_handler
        changes = evidence.model.zones[name].supply_changes * evidence.estimated(
            handler, "expected_supply_air"
        )
        drying = evidence.throughout(evidence.estimated(handler, "expected_cooled_k") > DRYING_K, 1)
        residual = evidence.mean(evidence.estimated(name, "humidity_ratio_residual"), 2)
        telling = drying & ~evidence.at_fault(AIR_FAULTS, [handler])
        wetter.append(only(telling, residual / evidence.mean(changes, 2).clip(0.1)))
    all_zones = np.min(wetter[1:] or wetter, axis=0)
    seen = "all its zones get air that is {:.1f} g/kg damper than the coil should make"
    return Sign(all_zones / UNDRIED_G_KG, 4, seen, (all_zones,))


def heating_against_cooling(evidence: Evidence) -> Iterator[Symptom]:
    """Set-points that overlap, or a valve that passes heat while the zones are being cooled."""
    system, found = evidence.system, {}
    for name, zone in system.zones.items():
        heating, cooling = (evidence.reading(name, f"{mode}_setpoint") for mode in ("heating", "cooling"))
        has_both = (
            zone.plant.heating_kw != 0 and zone.plant.cooling_kw != 0 and not zone.plant.single_setpoint
        )
        overlap = only(
            _is_switched_on(evidence, name) & has_both, 2.0 * (heating > cooling + 0.2) + 0 * cooling
        )
        seen = "the heating set-point of {:.1f} °C is above the cooling set-point of {:.1f} °C"
        found[name] = [Sign(overlap, 2, seen, (heating, cooling))]
    burners = [name for name, source in system.heat_sources.items() if source.burns_fuel]
    if len(burners) == 1:  # the fuel meter does not tell two apart
        found.setdefault(burners[0], []).append(_unwanted_heat(evidence, burners[0]))
    for place, signs in found.items():
        yield Symptom(AlarmKind.HEATING_AGAINST_COOLING, place, signs, waste=partial(waste.metered, evidence))


def _unwanted_heat(evidence: Evidence, source: str) -> Sign:
    system, model = evidence.system, evidence.model
    zones = [name for name, links in system.links.items() if links.heat_source == source]
    rated_kw = sum(
        system.zones[name].plant.heating_kw or (model.zones[name].heating_kw if model else np.nan)
        for name in zones
    )
    satisfied, cooled = evidence.outdoor_c > CHANGEOVER_C, np.zeros(evidence.grid.steps, bool)
    for name in zones:
        zone_c = evidence.zone_c(name)
        satisfied &= zone_c > evidence.reading(name, "heating_setpoint") + CLEAR_OF_HEATING_K
        cooled |= zone_c > evidence.reading(name, "cooling_setpoint") - 0.5
    fuel_kw = evidence.mean(evidence.record.places[system.name]["fuel_kw"], 1)
    excess = only(evidence.throughout(satisfied & cooled, 2), fuel_kw / (LEAK_SHARE * max(rated_kw, 1e-6)))
    return Sign(
        excess, 4, "{:.0f} kW of fuel is burnt while the zones are cooled and none asks for heat", (fuel_kw,)
    )
