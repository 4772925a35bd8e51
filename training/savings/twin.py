"""The building model beside a history: what the plant would have done in the same weather, run otherwise.

The history is put on a coarse grid. The estimator finds the loads that it met, and gaps are bridged. The
simulator can then start from any step's measured state, under any set-points.
"""

from operator import itemgetter
from typing import TypeVar

import numpy as np

from edge_agent.building import equations
from edge_agent.building.estimator import Estimator
from edge_agent.building.observer import emitter_output
from edge_agent.building.parameters import SLOW_EMITTER_H, BuildingModel, TracerName
from edge_agent.building.plant import WATER_RATED_C
from edge_agent.building.simulator import Controls, Stage, Thermostat, ZoneLoads, ZoneState, advance
from edge_agent.control.mpc.nominal import at_stage, combined
from edge_agent.control.rule import START_S
from edge_agent.control.schedule import Timetable
from edge_agent.core.arrays import Floats, Quantity
from edge_agent.core.channels import WEATHER
from training.history.system import SystemHistory
from training.identification.prediction import coarsened

CO2_BELOW_LIMIT_PPM = 100.0  # where demand control usually holds it
T = TypeVar("T")


def bridged(values: Floats) -> Floats:
    """With a straight line across each gap, and zeros if there is no value at all."""
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(values.size), known, values[known]) if known.size else np.zeros(values.size)


class Twin:
    """Each series has one value for each step of `record`."""

    def __init__(self, history: SystemHistory, model: BuildingModel, step_s: int) -> None:
        self.system, self.calendar, self.model = history.system, history.calendar, model
        self.record = coarsened(history.record(), step_s)
        self.grid = self.record.grid
        self._estimator = Estimator(model, self.record)
        self.estimated = self._estimator.series()
        self.controls = self._whole(self.record.controls(model))  # as they were read back
        self.states = self._whole({name: self._states(name) for name in model.zones})  # at each step's end

    def loads(self, with_residuals: bool) -> Stage:
        """Without residuals, they follow from the weather and the counts alone, whoever ran the plant."""
        zones = {}
        for name, zone in self.model.zones.items():
            found, is_open = self.estimated[name], self.record.places[name]["is_open"]
            by_counts = zone.crowd and zone.crowd.counter and not with_residuals
            crowd = bridged(self._estimator.counted[name] if by_counts else found["co2_load"]).clip(0)
            sources = {
                each: equations.tracer_source(tracer, is_open, crowd)
                + with_residuals * bridged(found[f"{each}_residual"])
                for each, tracer in zone.tracers.items()
            }
            heat_kw = found["heat_load"] if with_residuals else self._estimator.usual_heat(name, crowd)
            zones[name] = ZoneLoads(heat_kw, crowd, sources, zone.heating_kw, zone.cooling_kw)
        outdoor_c = self.record.held(WEATHER, "outdoor_temperature")
        return self._whole(Stage(self.record.step_h, outdoor_c, self.record.outdoor(self.model), zones))

    def reference_controls(self, loads: Stage) -> Controls:
        """A plain sequence: the band's edges, and the fresh air that the crowd needs."""
        model, times, step_s = self.model, self.grid.times, self.grid.step_s
        thermostats, ventilation = {}, dict[str, Quantity].fromkeys(model.air_handlers, 0.0)
        for name, settings in self.system.zones.items():
            zone, timetable, crowd = (
                model.zones[name],
                Timetable(settings, self.calendar),
                loads.zones[name].crowd,
            )
            hours = timetable.schedule(times, step_s + START_S)
            low, high = hours.band.T
            thermostats[name] = Thermostat(
                hours.open_band[:, 0] if zone.heating_lag_h >= SLOW_EMITTER_H else low, high
            )
            changes = crowd / (settings.limits.co2_ppm - CO2_BELOW_LIMIT_PPM - model.outdoor_co2_ppm)
            need = (changes - equations.leak_rate(zone, crowd)) / max(zone.supply_changes, 1e-6)
            given = np.clip(need, settings.limits.min_ventilation, 1) * timetable.is_open(times, step_s)
            ventilation[zone.air_handler] = np.maximum(ventilation[zone.air_handler], given)
        supply = {name: handler.usual_supply_c for name, handler in model.air_handlers.items()}
        return self._whole(
            Controls(thermostats, ventilation, supply, dict.fromkeys(model.chillers, WATER_RATED_C))
        )

    def run(self, model: BuildingModel, first: int, loads: Stage, controls: Controls) -> Floats:
        """Electricity and fuel in kW, shaped (steps, 2, runs). The series of `controls` are (steps, runs)."""
        runs = next(iter(controls.zones.values())).heating_setpoint.shape[1]
        bought_kw, states = np.zeros((self.grid.steps, 2, runs)), at_stage(self.states, max(first - 1, 0))
        for step in range(first, self.grid.steps):
            point = advance(model, states, at_stage(loads, step), combined(itemgetter(step), controls))
            states, bought_kw[step, 0], bought_kw[step, 1] = point.states, point.electric_kw, point.fuel_kw
        return bought_kw

    def _states(self, name: str) -> ZoneState:
        zone, estimator = self.model.zones[name], self._estimator
        temperature, emitter_kw = estimator.temperatures[name], 0.0
        if zone.heating_lag_h >= SLOW_EMITTER_H:
            setpoint = self.controls.zones[name].heating_setpoint
            emitter_kw = emitter_output(zone, temperature, setpoint, self.record.step_h)
        levels: dict[TracerName, Quantity] = {each: estimator.level(name, each) for each in zone.tracers}
        return ZoneState(temperature, estimator.masses[name], emitter_kw, levels)

    def _whole(self, parts: T) -> T:
        return combined(lambda values: bridged(values + np.zeros(self.grid.steps)), parts)
