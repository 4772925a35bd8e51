"""Fans and outdoor-air dampers, checked by their flow sensors, or else by the meter and by CO2.

The damper's rule follows ASHRAE Guideline 36, fault condition 6: the outdoor-air fraction is 0.3 from what
the sequence asks for. Flows are shares of full flow.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from edge_agent.building import plant
from edge_agent.building.psychrometrics import enthalpy, humidity_ratio
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.channels import WEATHER
from edge_agent.supervision.faults import waste
from edge_agent.supervision.faults.evidence import Evidence, mean_of, only
from edge_agent.supervision.faults.latch import HEALTHY_BELOW, Sign, Symptom

MEASURABLE_FLOW = 0.15  # many flow sensors read zero below this
FRACTION_ERROR, FLOW_ERROR = 0.3, 0.08
SHUT_SHARE = 1 / 3  # of the flow that is asked for
# An economiser may be at work until outdoor air is this much warmer, or richer in kJ/kg, than the return air.
ECONOMISER_MARGIN_K, ECONOMISER_MARGIN_KJ = 2.0, 6.0
DAYTIME_RISE_K = 5.0
FAN_HEAT_K, COLDEST_SUPPLY_C = 2.0, 12.0
# Of the CO2 that the counts imply. Crowds vary, and a delay keeps them longer, so the second is wide.
DILUTED_SHARE, STALE_SHARE, CROWD_H = 0.65, 2.5, 3.0
MIN_CROWD_PPM_H = 100.0
CO2_FAULTS = (AlarmKind.CO2_SENSOR_DEAD, AlarmKind.CO2_SENSOR_DRIFT)


def failed_fans(evidence: Evidence) -> Iterator[Symptom]:
    for name, handler in evidence.system.air_handlers.items():
        asked = evidence.lowest(evidence.reading(name, "ventilation"), 0.5)
        flow = evidence.mean(supply_flow(evidence, name), 0.25)
        seen = "the fan moves {:.0%} of its full flow, where {:.0%} is asked for"
        signs = [Sign(only(asked >= MEASURABLE_FLOW, _shut(flow, asked)), 1, seen, (flow, asked))]
        if not np.isfinite(flow).any():
            fan_kw = handler.fan_kw or (evidence.model.air_handlers[name].fan_kw if evidence.model else 0.0)
            needed_kw, drawn_kw = fan_kw * asked**3, evidence.mean(evidence.record.plant_kw, 0.5)
            seen = "the plant draws {:.1f} kW, where the fan alone would need {:.1f} kW"
            excess = only(needed_kw > 0.1 * fan_kw, _shut(drawn_kw, needed_kw))
            signs.append(Sign(excess, 2, seen, (drawn_kw, needed_kw)))
            if handler.kind == "fresh-air":  # it has no damper to blame
                signs.append(_stale_air(evidence, name, _crowd_share(evidence, name)))
        yield Symptom(AlarmKind.FAN_FAILED, name, signs, clear_h=3, waste=partial(waste.metered, evidence))


def supply_flow(evidence: Evidence, name: str) -> Floats:
    """By a sensor. All the air of a fresh-air handler is outdoor air."""
    fresh_only = evidence.system.air_handlers[name].kind == "fresh-air"
    channel = "outdoor_air" if fresh_only and not evidence.has(name, "supply_air") else "supply_air"
    return evidence.reading(name, channel)


def _shut(found: Floats, asked: Floats) -> Floats:
    return np.asarray(SHUT_SHARE * asked / found.clip(1e-3))


def stuck_dampers(evidence: Evidence) -> Iterator[Symptom]:
    found = {
        name: (_by_flow if evidence.has(name, "outdoor_air") else _by_co2)(evidence, name)
        for name, handler in evidence.system.air_handlers.items()
        if handler.kind == "variable-volume"
    }
    # Dampers that all open in the heat of the day are economisers, which know the weather better than we do.
    together = np.sum([too_open.excess > HEALTHY_BELOW for too_open, _, _ in found.values()], axis=0) > 1
    maybe_sunlit = together & (evidence.outdoor_c - evidence.lowest(evidence.outdoor_c, 12) > DAYTIME_RISE_K)
    for name, (too_open, shut, extra) in found.items():
        fan_runs = ~evidence.at_fault([AlarmKind.FAN_FAILED], [name])
        drifting = evidence.at_fault([AlarmKind.TEMPERATURE_SENSOR_DRIFT], evidence.system.on_handler(name))
        known_air = ~drifting & ~maybe_sunlit
        signs = [
            too_open._replace(excess=only(fan_runs & known_air, too_open.excess)),
            shut._replace(excess=only(fan_runs, shut.excess)),
        ]
        yield Symptom(AlarmKind.DAMPER_STUCK, name, signs, waste=partial(waste.of_air, evidence, name, extra))


def _by_flow(evidence: Evidence, name: str) -> tuple[Sign, Sign, Floats]:
    """The signs of a damper that is open and of one that is shut, and the outdoor air that is not needed."""
    ventilation = evidence.reading(name, "ventilation")
    outdoor_air = evidence.mean(evidence.reading(name, "outdoor_air"), 0.5)
    flow = evidence.mean(supply_flow(evidence, name), 0.5)
    flow = np.where(np.isnan(flow), 1.0, flow.clip(plant.TRICKLE))
    free_share = evidence.highest(_economiser_share(evidence, name), 0.75)
    allowed = np.maximum(evidence.mean(ventilation, 0.5), free_share * flow)
    extra = outdoor_air - allowed
    would_show = (flow >= MEASURABLE_FLOW) & (allowed < (1 - FRACTION_ERROR) * flow)
    asked = evidence.lowest(ventilation, 0.5)
    seen = "the damper lets in {:.0%} of the full flow, where {:.0%} is asked for"
    too_open = only(would_show, extra / np.maximum(FRACTION_ERROR * flow, FLOW_ERROR))
    shut = only((asked >= MEASURABLE_FLOW) & (flow > asked / 2), _shut(outdoor_air, asked))
    return Sign(too_open, 2, seen, (outdoor_air, allowed)), Sign(shut, 2, seen, (outdoor_air, asked)), extra


def _economiser_share(evidence: Evidence, name: str) -> Floats:
    """The largest outdoor-air fraction that a sound economiser could choose: (Tr − Ts) / (Tr − To)."""
    if evidence.system.air_handlers[name].economiser == "none":
        return np.zeros(evidence.grid.steps)
    return_c, outdoor_c = evidence.return_c(name), evidence.outdoor_c
    supply_c = np.nan_to_num(evidence.reading(name, "supply_setpoint"), nan=COLDEST_SUPPLY_C)
    share = (return_c + FAN_HEAT_K - supply_c) / (return_c - outdoor_c).clip(0.5)
    return np.where(_too_warm_to_economise(evidence, name), 0.0, share.clip(0, 1))


def _too_warm_to_economise(evidence: Evidence, name: str) -> Flags:
    return_c, outdoor_c = evidence.return_c(name), evidence.outdoor_c
    too_warm = outdoor_c > return_c + ECONOMISER_MARGIN_K
    if evidence.model:
        too_warm |= outdoor_c > evidence.model.air_handlers[name].economiser_limit_c + 2 * ECONOMISER_MARGIN_K
    if evidence.system.air_handlers[name].economiser == "enthalpy":
        humidity = mean_of(evidence.reading(zone, "humidity") for zone in evidence.system.on_handler(name))
        outdoors = enthalpy(
            outdoor_c, humidity_ratio(outdoor_c, evidence.reading(WEATHER, "outdoor_humidity"))
        )
        too_warm |= outdoors > enthalpy(return_c, humidity_ratio(return_c, humidity)) + ECONOMISER_MARGIN_KJ
    return np.asarray(too_warm)


def _by_co2(evidence: Evidence, name: str) -> tuple[Sign, Sign, Floats]:
    """The same from CO2, which air beyond the expected dilutes."""
    share, expected = _crowd_share(evidence, name), evidence.estimated(name, "expected_outdoor_air")
    flow = evidence.estimated(name, "expected_supply_air")
    allowed = np.maximum(expected, _economiser_share(evidence, name) * flow)
    would_show = evidence.mean(allowed, CROWD_H) < (1 - FRACTION_ERROR) * evidence.mean(flow, CROWD_H)
    no_economiser = evidence.mean(allowed - expected, CROWD_H) < FLOW_ERROR / 4
    seen = "its zones hold only {:.0%} of the CO2 that the counts and the fresh air asked for imply"
    too_open = Sign(only(would_show & no_economiser, (1 - share) / (1 - DILUTED_SHARE)), 4, seen, (share,))
    return (
        too_open,
        _stale_air(evidence, name, share),
        np.minimum(expected / share.clip(0.1), flow) - expected,
    )


def _stale_air(evidence: Evidence, name: str, share: Floats) -> Sign:
    asked = evidence.mean(evidence.reading(name, "ventilation"), CROWD_H)
    seen = "its zones hold {:.1f} times the CO2 that the counts and the fresh air asked for imply"
    return Sign(only(asked >= 2 * MEASURABLE_FLOW, (share - 1) / (STALE_SHARE - 1)), 4, seen, (share,))


def _crowd_share(evidence: Evidence, name: str) -> Floats:
    """The crowd that CO2 shows, as a share of the counted one. One air handler moves all its zones alike."""
    shares = [np.full(evidence.grid.steps, np.nan)]
    for zone in evidence.system.on_handler(name) if evidence.model else ():
        counted = evidence.estimated(zone, "counted_load")
        shown = only(~evidence.at_fault(CO2_FAULTS, [zone]), evidence.estimated(zone, "co2_load"))
        counted, shown = evidence.mean(counted + 0 * shown, CROWD_H), evidence.mean(shown, CROWD_H)
        shares.append(shown / only(counted > MIN_CROWD_PPM_H, counted))
    lowest, highest = np.fmin.reduce(shares), np.fmax.reduce(shares)
    return np.asarray(np.clip(1.0, lowest, highest))
