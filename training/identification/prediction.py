"""What a building model predicts over a history, given only the set-points, the weather and the counts.

The history is cut into runs of a few hours. Each starts from the measured state and is simulated with no
further reading of the air. Fitting makes the errors of these runs small, and validation reports them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edge_agent.building import equations
from edge_agent.building.observer import counted_crowd, emitter_output, mass_temperature
from edge_agent.building.parameters import SLOW_EMITTER_H, BuildingModel, TracerName
from edge_agent.building.record import Record
from edge_agent.building.simulator import Controls, Stage, Thermostat, ZoneLoads, ZoneState, advance
from edge_agent.core.arrays import Floats, Ints, Quantity
from edge_agent.core.channels import AIR, CHANNELS, WEATHER
from edge_agent.core.smoothing import smooth
from edge_agent.core.window import Window
from training.identification.fitting import block_means

STEP_S = 900  # finer steps cost time and show only the sensors' noise
RUN_UP_S, BIAS_MEMORY_H, BIAS_FADE_H = 7200, 0.25, 8.0
SIMULATED: tuple[TracerName, ...] = ("humidity_ratio", "co2")
Predictions = dict[tuple[str, str], Floats]  # by place and channel, each shaped (..., runs, steps)


def coarsened(record: Record, step_s: int = STEP_S) -> Record:
    """In steps of about `step_s`. The air has its value at each step's end, and the rest their means."""
    factor = max(step_s // record.grid.step_s, 1)

    def merged(place: str, name: str) -> Floats:
        if name in AIR:
            return record.held(place, name)[factor - 1 :: factor]
        summed = name in CHANNELS and CHANNELS[name].summed
        return block_means(record.places[place][name], factor) * (factor if summed else 1)

    places = {
        place: Window(
            each.start,
            each.step_s * factor,
            each.steps // factor,
            {name: merged(place, name) for name in each.series},
        )
        for place, each in record.places.items()
    }
    return replace(record, places=places, _held={})


@dataclass(frozen=True)
class Runs:
    record: Record
    firsts: Ints  # the index of each run's first step; the state is measured in the step before
    steps: int
    crowds: Mapping[str, Floats]  # the CO2 generation of zones that count nobody

    def cut(self, values: Floats) -> Floats:
        """A series, shaped (..., runs, steps)."""
        return values[..., self.firsts[:, None] + np.arange(self.steps)]

    def measured(self, model: BuildingModel, place: str, channel: str) -> Floats:
        if channel == "humidity_ratio":
            temperature = self.record.held(place, "temperature") - model.zones[place].sensor_offset_k
            return self.cut(self.record.level(place, "humidity_ratio", temperature))
        return self.cut(
            self.record.plant_kw if channel == "plant_kw" else self.record.measured(place, channel)
        )

    def predict(
        self, model: BuildingModel, first_mass_k: Mapping[str, Quantity] | None = None
    ) -> Predictions:
        """`first_mass_k` is how far each mass was from its air when the history began."""
        record, controls = self.record, self.record.controls(model)
        outdoor_c, outdoor = record.held(WEATHER, "outdoor_temperature"), record.outdoor(model)
        states = {
            name: self._first_state(model, name, controls, (first_mass_k or {}).get(name, 0.0))
            for name in model.zones
        }
        loads = {name: self._loads(model, name) for name in model.zones}
        found: dict[tuple[str, str], list[Quantity]] = {}
        for step in range(self.steps):
            at = self.firsts + step
            zones = {
                name: ZoneLoads(_at(heat, at), _at(crowd, at), _each_at(sources, at), heating_kw, cooling_kw)
                for name, (heat, crowd, sources, heating_kw, cooling_kw) in loads.items()
            }
            thermostats = {
                name: Thermostat(*(_at(each, at) for each in given)) for name, given in controls.zones.items()
            }
            now = Controls(thermostats, *(_each_at(each, at) for each in controls[1:]))
            point = advance(
                model, states, Stage(record.step_h, outdoor_c[at], _each_at(outdoor, at), zones), now
            )
            states = point.states
            outputs = {
                (record.meter, "plant_kw"): point.electric_kw,
                (record.meter, "fuel_kw"): point.fuel_kw,
            }
            for name, state in states.items():
                outputs[name, "temperature"] = state.temperature + model.zones[name].sensor_offset_k
                outputs |= {(name, tracer): level for tracer, level in state.levels.items()}
            for name, air in point.air.items():
                if model.air_handlers[name].mixes:
                    outputs |= {
                        (name, "supply_air"): air.flow,
                        (name, "outdoor_air"): air.flow * air.outdoor_share,
                    }
                    outputs[name, "supply_temperature"] = air.temperature
            for key, value in outputs.items():
                found.setdefault(key, []).append(value + np.zeros(at.size))
        return {key: np.stack(np.broadcast_arrays(*values), axis=-1) for key, values in found.items()}

    def corrected_temperatures(self, model: BuildingModel) -> dict[str, Floats]:
        """Each zone's temperature at the end of each run, predicted as a controller in service would.

        That is offset-free: a run begins RUN_UP_S earlier, and a fading share of what it has been missing
        is added to its end.
        """
        back, found = max(RUN_UP_S // self.record.grid.step_s, 1), {}
        firsts = np.minimum(np.maximum(self.firsts - back, 1), self.record.grid.steps - self.steps - back)
        earlier = replace(self, firsts=firsts, steps=self.steps + back)
        kept = np.exp(-self.steps * self.record.step_h / BIAS_FADE_H)
        own, run_on = self.predict(model), earlier.predict(model)
        for name in model.zones:
            missed = (earlier.measured(model, name, "temperature") - run_on[name, "temperature"])[:, :back]
            corrected = (
                run_on[name, "temperature"][:, -1]
                + kept * smooth(missed, BIAS_MEMORY_H / self.record.step_h)[:, -1]
            )
            usable = np.isfinite(corrected) & (self.firsts > back)
            found[name] = np.where(usable, corrected, own[name, "temperature"][:, -1])
        return found

    def _first_state(
        self, model: BuildingModel, name: str, controls: Controls, first_mass_k: Quantity
    ) -> ZoneState:
        record, zone, before = self.record, model.zones[name], self.firsts - 1
        temperature = record.held(name, "temperature") - zone.sensor_offset_k
        mass = mass_temperature(
            zone, temperature, record.held(WEATHER, "outdoor_temperature"), record.grid.step_s
        )
        mass = mass[..., before] + first_mass_k * np.exp(-before * record.step_h / zone.mass_lag_h)
        emitter_kw: Quantity = 0.0
        if np.max(zone.heating_lag_h) >= SLOW_EMITTER_H:
            setpoint = controls.zones[name].heating_setpoint
            emitter_kw = emitter_output(zone, temperature, setpoint, record.step_h)[..., before]
        levels = {
            each: record.level(name, each, temperature)[..., before]
            for each in SIMULATED
            if each in zone.tracers
        }
        return ZoneState(temperature[..., before], mass, emitter_kw, levels)

    def _loads(self, model: BuildingModel, name: str) -> ZoneLoads:
        record, zone = self.record, model.zones[name]
        crowd = (
            self.crowds[name]
            if name in self.crowds
            else np.nan_to_num(counted_crowd(zone.crowd, record, name))
        )
        is_open = record.places[name]["is_open"]
        heat_kw = equations.usual_heat_load(zone, record.utc_hour, is_open, crowd, record.sun(model))
        sources = {
            each: equations.tracer_source(zone.tracers[each], is_open, crowd)
            for each in SIMULATED
            if each in zone.tracers
        }
        return ZoneLoads(heat_kw, crowd, sources, zone.heating_kw, zone.cooling_kw)


def _at(values: Quantity, steps: Ints) -> Quantity:
    """A series at these steps. A number, or a column of trials, is the same at all times."""
    return values[..., steps] if np.ndim(values) and np.shape(values)[-1] > 1 else values


def _each_at(
    series: Mapping[str, Quantity] | Mapping[TracerName, Quantity], steps: Ints
) -> dict[Quantity, Quantity]:
    return {name: _at(values, steps) for name, values in series.items()}
