"""CO2 sensors, checked against outdoor air, the gate counts and the zone's mass balance."""

from collections.abc import Iterator

import numpy as np

from edge_agent.building import equations
from edge_agent.building.observer import counted_crowd
from edge_agent.building.parameters import BuildingModel
from edge_agent.building.record import Record
from edge_agent.control.presets import OUTDOOR_CO2_PPM
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Floats, Quantity
from edge_agent.supervision.faults.evidence import Evidence, only
from edge_agent.supervision.faults.latch import Sign, Symptom

EMPTY_PPM, ALIVE_PPM = OUTDOOR_CO2_PPM + 40, OUTDOOR_CO2_PPM + 60
CROWD_ENTRIES_PER_H, CROWD_OCCUPANTS = 200, 50
CROWD_SHARE = 0.5  # of the day's busiest hour; a thin crowd hardly shows while an economiser floods the zone
FIRST_DAY_CROWD = 5.0  # times the smallest, while the busiest hour is not yet known
FLAT_PPM, FLAT_H, CROWD_SWING = 20.0, 6.0, 2.5
RISE_PPM, LIFE_PPM = 15.0, 60.0
CONTROLLED_WITHIN_PPM = 250.0  # this near its limit, demand control may be what holds CO2 flat
# A sensor's stated accuracy is about 50 ppm. Guideline 36 suspects one that is over 600 ppm in an empty zone.
LOW_PPM, HIGH_PPM = 70.0, 600.0 - OUTDOOR_CO2_PPM
SETTLED_PPM = 0.05  # of the excess over outdoor air, in two hours
BALANCE_PPM, BALANCE_H = 130.0, 48.0
MIN_SWING_PPM, MIN_CORRELATION = 80.0, 0.85
MAX_MEMORY_STEPS = 1024


def dead_co2_sensors(evidence: Evidence) -> Iterator[Symptom]:
    """A sensor that ignores a counted crowd. The crowd's leaving proves nothing, so only life clears it."""
    for zone in evidence.system.zones:
        co2, crowd = evidence.record.measured(zone, "co2"), _crowd(evidence, zone)
        hour_h = max(1.0, 2 * evidence.record.step_h)
        level, recent = evidence.mean(co2, hour_h), evidence.mean(co2, hour_h / 2)
        usual = evidence.mean(crowd, hour_h)
        least = np.where(np.isnan(evidence.mean(crowd, 24)), FIRST_DAY_CROWD, 1)
        crowded = crowd >= np.fmax(least, CROWD_SHARE * evidence.highest(usual, 24))
        ignoring = (evidence.mean(crowded.astype(float), hour_h) >= 0.75) & np.isfinite(
            evidence.ago(recent, hour_h / 2)
        )
        rising = recent - evidence.ago(recent, hour_h / 2) > RISE_PPM  # as in the first hour of a morning
        empty = (np.maximum(level, recent) <= EMPTY_PPM) & ~rising
        flat = evidence.spread(co2, 2 * hour_h) == 0
        if (unmoved := evidence.spread(level, FLAT_H) < FLAT_PPM).any():
            limit_ppm = evidence.system.zones[zone].limits.co2_ppm
            steady_air = evidence.spread(evidence.reading(zone, "ventilation"), FLAT_H) < 0.05
            swung = usual > CROWD_SWING * evidence.lowest(usual, FLAT_H)
            flat |= unmoved & swung & (steady_air | (level < limit_ppm - CONTROLLED_WITHIN_PPM))
        last_h = 3 * evidence.record.step_h
        moved = np.abs(evidence.mean(co2, last_h) - evidence.ago(level, hour_h)) > LIFE_PPM
        alive = (evidence.lowest(co2, last_h) > ALIVE_PPM) & moved & ~flat
        excess = np.where(ignoring & (empty | flat), 2.0, only(alive, 0.0))
        seen = "the CO2 sensor stays near {:.0f} ppm through a counted crowd"
        yield Symptom(AlarmKind.CO2_SENSOR_DEAD, zone, [Sign(excess, 0, seen, (level,))], clear_h=0)


def _crowd(evidence: Evidence, zone: str) -> Floats:
    """In units of the smallest crowd that must show."""
    window = evidence.record.places[zone]
    entries = window["passengers"] / evidence.record.step_h
    return np.asarray(np.fmax(entries / CROWD_ENTRIES_PER_H, window["occupancy"] / CROWD_OCCUPANTS))


def drifting_co2_sensors(evidence: Evidence) -> Iterator[Symptom]:
    """A sensor whose zero has moved, by age or by calibrating itself in a zone that never airs out."""
    for zone in evidence.system.zones:
        if not evidence.has(zone, "co2"):
            continue
        alive = ~evidence.at_fault([AlarmKind.CO2_SENSOR_DEAD], [zone])
        level = only(alive, evidence.mean(evidence.record.places[zone]["co2"], 1))
        over = level - OUTDOOR_CO2_PPM
        floor = evidence.lowest(over, 24)
        settled = evidence.is_empty(zone, 3) & (evidence.spread(level, 2) < SETTLED_PPM * over)
        high = only(settled & (over < floor + 30) | (over < HIGH_PPM / 2), floor / HIGH_PPM)
        low = only(over < EMPTY_PPM - OUTDOOR_CO2_PPM, -over / LOW_PPM)
        zero = only(alive, _zero_error(evidence, zone))
        signs = [
            Sign(low, 3, "the CO2 sensor reads {:.0f} ppm, which is less than outdoor air holds", (level,)),
            Sign(high, 4, "the CO2 sensor settles at {:.0f} ppm in the empty zone", (level,)),
            Sign(
                np.abs(zero) / BALANCE_PPM,
                24,
                "the CO2 sensor reads {:+.0f} ppm from what the counts and the fresh air imply",
                (zero,),
            ),
        ]
        error = np.where(np.abs(zero) > BALANCE_PPM, zero, floor)
        yield Symptom(AlarmKind.CO2_SENSOR_DRIFT, zone, signs, clear_h=12, error=error)


def _zero_error(evidence: Evidence, zone: str) -> Floats:
    """b in the least-squares line  reading − outdoor = a·(implied − outdoor) + b,  over two days.

    Wrong counts or a wrong airflow change a. Only the sensor's zero changes b.
    """
    model, handler = evidence.model, evidence.system.links[zone].air_handler
    if not (model and (crowd := model.zones[zone].crowd) and crowd.counter):
        return np.full(evidence.grid.steps, np.nan)
    measured_air = evidence.reading(handler, "outdoor_air")
    air = np.where(np.isnan(measured_air), evidence.estimated(handler, "expected_outdoor_air"), measured_air)
    reading = evidence.record.measured(zone, "co2") - model.outdoor_co2_ppm
    implied = implied_co2(model, evidence.record, zone, air) - model.outdoor_co2_ppm + 0 * reading
    reading = reading + 0 * implied
    x, y, xx, yy, xy = (
        evidence.mean(values, BALANCE_H)
        for values in (implied, reading, implied**2, reading**2, implied * reading)
    )
    x_variance, y_variance, covariance = xx - x * x, yy - y * y, xy - x * y
    telling = (x_variance > MIN_SWING_PPM**2) & (covariance**2 > MIN_CORRELATION**2 * x_variance * y_variance)
    # Both series have errors, so the slope is the ratio of their deviations.
    return only(telling, y - x * np.sqrt(y_variance.clip(0) / x_variance.clip(1)))


def implied_co2(
    model: BuildingModel, record: Record, name: str, outdoor_air: Quantity, crowd_scale: float = 1.0
) -> Floats:
    """CO2 by the zone's mass balance, from the counts and the outdoor air alone. NaN where either is missing.

    One step of the balance is x' = kept·x + added. Steps are chained in passes that double their reach.
    """
    zone, outdoor = model.zones[name], model.outdoor_co2_ppm
    crowd = crowd_scale * counted_crowd(zone.crowd, record, name)
    known, crowd = np.isfinite(crowd + outdoor_air), np.nan_to_num(crowd)
    balance = equations.tracer_balance(
        zone, zone.tracers["co2"], crowd, crowd, outdoor, np.nan_to_num(outdoor_air), outdoor
    )
    added = balance.step(outdoor, record.step_h) - outdoor
    kept, shift = balance.step(outdoor + 1, record.step_h) - outdoor - added, 1
    while shift < min(added.size, MAX_MEMORY_STEPS):
        added[shift:] += kept[shift:] * added[:-shift]
        kept[shift:] = kept[shift:] * kept[:-shift]
        shift *= 2
    return only(known, outdoor + added)
