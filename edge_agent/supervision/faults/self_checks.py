"""The agent watches itself: whether its model explains the building, and whether its plans come true.

These run last. While a named fault explains what they see, they vote against their own.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Flags, Floats
from edge_agent.supervision.faults import waste
from edge_agent.supervision.faults.evidence import Evidence, only
from edge_agent.supervision.faults.latch import Sign, Symptom
from edge_agent.supervision.faults.thermal_checks import Mode, shortfall_k

MISMATCH_K, MISMATCH_MEAN_H = 4.0, 12.0  # the missing load, as the kelvin by which it would move the air
MISMATCH_H = 20.0  # long enough for a check that can name the cause to come first
OVERSPEND_SHARE = 0.35
MIN_OVERSPEND_FAN_SHARE = 0.1  # of the fans' full power; in mild weather a large share is still little
DISCOMFORT_K, OVER_LIMIT_PPM = 0.8, 50.0
# One bad day keeps a day's figure high for 24 hours, so these take two bad days and three.
OVERSPEND_H, DISCOMFORT_H = 42.0, 60.0
SELF = (AlarmKind.MODEL_MISMATCH, AlarmKind.WORSE_THAN_PREDICTED)
# With these the optimiser goes on planning, so it must go on being watched.
HARMLESS = (
    AlarmKind.OVERRIDE,
    AlarmKind.CO2_SENSOR_DEAD,
    AlarmKind.CO2_SENSOR_DRIFT,
)
NAMED = [kind for kind in AlarmKind if kind not in (*SELF, *HARMLESS)]


def unexplained_zones(evidence: Evidence) -> Iterator[Symptom]:
    if not evidence.model:
        return
    telling = _unexplained(evidence, NAMED)
    for name, zone in evidence.model.zones.items():
        residual_kw = evidence.mean(evidence.estimated(name, "heat_residual"), MISMATCH_MEAN_H)
        conductance = zone.mass_kw_per_k + zone.envelope_kw_per_k + zone.air_kwh_per_k * zone.leakage
        excess = np.where(telling, np.abs(residual_kw) / conductance / MISMATCH_K, 0.0)
        seen = "the zone has a load of {:+.0f} kW that the model cannot explain"
        sign = Sign(excess, MISMATCH_H, seen, (residual_kw,))
        yield Symptom(AlarmKind.MODEL_MISMATCH, name, [sign], clear_h=12)


def poor_results(evidence: Evidence) -> Iterator[Symptom]:
    if not evidence.model:
        return
    signs = [_overspend(evidence)]
    for name in evidence.commanded:
        short_k = np.fmax(*(shortfall_k(evidence, name, mode) for mode in Mode))
        short_k = short_k - np.abs(
            evidence.estimated(name, "offset") - evidence.model.zones[name].sensor_offset_k
        )
        co2 = only(evidence.is_open(name), evidence.mean(evidence.reading(name, "co2"), 1))
        over_ppm = co2 - evidence.system.zones[name].limits.co2_ppm
        signs += [
            _daily(evidence, short_k, DISCOMFORT_K, name + " has been {:.1f} K beyond its set-points"),
            _daily(evidence, over_ppm, OVER_LIMIT_PPM, name + " has been {:.0f} ppm over its CO2 limit"),
        ]
    telling = _unexplained(evidence, [*NAMED, AlarmKind.MODEL_MISMATCH])
    signs = [sign._replace(excess=np.where(telling, sign.excess, 0.0)) for sign in signs]
    cost = partial(waste.metered, evidence)
    yield Symptom(AlarmKind.WORSE_THAN_PREDICTED, evidence.system.name, signs, clear_h=24, waste=cost)


def _unexplained(evidence: Evidence, kinds: list[AlarmKind]) -> Flags:
    if evidence.forecast:  # which stands in for a sunlit sensor
        kinds = [kind for kind in kinds if kind is not AlarmKind.OUTDOOR_SENSOR_IN_SUN]
    return evidence.throughout(~evidence.at_fault(kinds), 24)


def _daily(evidence: Evidence, over: Floats, threshold: float, seen: str) -> Sign:
    """The mean of the worst 4 hours of the last day."""
    worst = evidence.highest(evidence.mean(over.clip(0), 4), 24)
    return Sign(worst / threshold, DISCOMFORT_H, f"{seen} for hours, day after day", (worst,))


def _overspend(evidence: Evidence) -> Sign:
    """A day's energy beyond the model's. Other loads on the meter are taken at last week's highest."""
    assert evidence.model
    record, meter = evidence.record, evidence.record.meter
    measured_kw, expected_kw = (evidence.mean(each, 24) for each in evidence.bought_kw)
    over_kw = measured_kw - expected_kw
    if np.isnan(record.plant_kw).all() and evidence.has(meter, "power_kw"):
        plant_kw = evidence.estimated(meter, "expected_kw")
        other_kw = evidence.mean(record.places[meter]["power_kw"] - plant_kw, 24)
        usual_kw = evidence.ago(evidence.highest(other_kw, 7 * 24), 3 * 24) + 0 * evidence.ago(
            other_kw, 9 * 24
        )
        over_kw = np.nan_to_num(over_kw) + other_kw - usual_kw
        expected_kw = np.nan_to_num(expected_kw) + evidence.mean(plant_kw, 24)
    fans_kw = sum(handler.fan_kw for handler in evidence.model.air_handlers.values())
    allowed_kw = np.maximum(OVERSPEND_SHARE * expected_kw, max(MIN_OVERSPEND_FAN_SHARE * fans_kw, 0.1))
    seen = "the plant uses {:.0f} kWh a day, where the model predicts {:.0f}"
    return Sign(over_kw / allowed_kw, OVERSPEND_H, seen, (24 * (expected_kw + over_kw), 24 * expected_kw))
