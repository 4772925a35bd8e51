"""Each zone's state in every step of a record, as far as the readings give it without simulating the plant.

That is the crowd that was counted, the air at the thermostat, the building's mass, the heat stored in a slow
emitter, and the levels of water, CO2 and dust. The estimator starts from these.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edge_agent.building import equations
from edge_agent.building.parameters import SLOW_EMITTER_H, BuildingModel, Crowd, TracerName, ZoneModel
from edge_agent.building.record import Record
from edge_agent.building.sensor_offset import shown_drift, tracked_offset
from edge_agent.core.arrays import Floats, Quantity, or_zero
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import WEATHER
from edge_agent.core.smoothing import MAX_REACH, smooth

MASS_REACH_S = 7 * DAY_S


def mass_reach(step_s: int) -> int:
    return min(MAX_REACH, 1 << (MASS_REACH_S * 2 // step_s).bit_length() - 1)


def mass_temperature(zone: ZoneModel, temperature: Quantity, outdoor_c: Floats, step_s: int) -> Quantity:
    """A first-order lag towards the temperature at which the mass balance rests."""
    resting = equations.mass_balance(zone, temperature, outdoor_c).flow(0.0)
    return smooth(resting, zone.mass_lag_h * 3600 / step_s, mass_reach(step_s))


def emitter_output(zone: ZoneModel, temperature: Quantity, setpoint: Quantity, step_h: float) -> Quantity:
    """What a slow emitter gives, from how far open the thermostat has had its valve."""
    valve = np.clip(
        (setpoint + zone.heating_lift_k - temperature) / np.maximum(zone.heating_band_k, 0.1), 0, 1
    )
    return smooth(valve * zone.heating_kw, zone.heating_lag_h / step_h, 256)


def counted_crowd(crowd: Crowd | None, record: Record, zone: str) -> Quantity:
    """The CO2 generation that the gates or the occupancy counter account for."""
    if not crowd or not crowd.counter:
        return np.zeros(record.grid.steps)
    if crowd.counter == "occupancy":
        return crowd.per_count * record.held(zone, "occupancy")
    present = smooth(record.places[zone]["passengers"], crowd.dwell_h / record.step_h, 64)
    return crowd.per_count * present / record.step_h


@dataclass(frozen=True)
class Past:
    """The longer record that the mass needs, and each zone's offsets in it but for the last `fresh` steps."""

    record: Record
    offsets: Mapping[str, Floats]
    fresh: int


class Observer:
    """Every array has one value for each step of the record."""

    def __init__(self, model: BuildingModel, record: Record, past: Past | None = None) -> None:
        self.model, self.record, self._past = model, record, past
        self._outdoor_c, self._sun = record.held(WEATHER, "outdoor_temperature"), record.sun(model)
        self._controls, self._utc_hour = record.controls(model), record.utc_hour
        self.counted = {
            name: or_zero(counted_crowd(zone.crowd, record, name)) for name, zone in model.zones.items()
        }
        self._shown_drifts = {name: self._shown_drift(name) for name in model.zones}
        self.offsets = {
            name: tracked_offset(zone, self._shown_drifts[name], record.step_h)
            for name, zone in model.zones.items()
        }
        self.temperatures = {
            name: record.held(name, "temperature") - self.offsets[name] for name in model.zones
        }
        self.masses = {name: self._mass(name, self.offsets[name]) for name in model.zones}
        self._levels: dict[tuple[str, TracerName], Floats] = {}

    def level(self, name: str, tracer: TracerName) -> Floats:
        if (name, tracer) not in self._levels:
            self._levels[name, tracer] = self.record.level(name, tracer, self.temperatures[name])
        return self._levels[name, tracer]

    def _smooth(self, values: Floats, memory_h: float) -> Floats:
        return smooth(values, memory_h / self.record.step_h)

    def _mass(self, name: str, offset: Quantity) -> Floats:
        record, steps = self.record, self.record.grid.steps
        if past := self._past:
            record = past.record
            if np.ndim(offset):
                offset = np.concatenate(
                    [past.offsets[name][-record.grid.steps : -past.fresh], offset[-past.fresh :]]
                )
        temperature = record.held(name, "temperature") - offset
        outdoor_c = record.held(WEATHER, "outdoor_temperature")
        return np.asarray(
            mass_temperature(self.model.zones[name], temperature, outdoor_c, record.grid.step_s)[-steps:]
        )

    def usual_heat(self, name: str, crowd: Floats) -> Floats:
        zone, is_open = self.model.zones[name], self.record.places[name]["is_open"]
        return np.asarray(equations.usual_heat_load(zone, self._utc_hour, is_open, crowd, self._sun))

    def _shown_drift(self, name: str) -> Floats:
        zone, crowd, record = self.model.zones[name], self.counted[name], self.record
        temperature = record.held(name, "temperature") - zone.sensor_offset_k
        mass = self._mass(name, zone.sensor_offset_k)
        balance = equations.heat_balance(zone, self.usual_heat(name, crowd), crowd, self._outdoor_c, mass)
        return shown_drift(
            self.model, name, self._controls, balance, temperature, self._outdoor_c, record.step_h
        )

    def _emitter_kw(self, name: str) -> Quantity:
        zone = self.model.zones[name]
        if zone.heating_lag_h < SLOW_EMITTER_H:
            return np.zeros(self.record.grid.steps)
        setpoint = self._controls.zones[name].heating_setpoint
        return emitter_output(zone, self.temperatures[name], setpoint, self.record.step_h)
