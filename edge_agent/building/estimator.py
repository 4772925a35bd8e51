"""What cannot be measured, worked out from what can: the building's loads, its mass and its sensors' offsets.

The simulator is run one step from each measured state, for all times at once. Where a thermostat was at
work, it is told to end the step at the measured temperature, which gives the flows and the power that the
model expects. What the sensors and the meters then show beyond that is load that the model did not know of.

Every filter is causal and has a finite reach. So a sliding window and a whole history give the same numbers.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.building import equations, plant
from edge_agent.building.observer import Observer, Past, mass_reach
from edge_agent.building.parameters import SLOW_EMITTER_H, BuildingModel, Crowd, Tracer, TracerName
from edge_agent.building.record import NO_COOLING_C, NO_HEATING_C, Record
from edge_agent.building.sensor_offset import AT_SETPOINT_K
from edge_agent.building.simulator import Stage, Thermostat, TrajectoryPoint, ZoneLoads, ZoneState, advance
from edge_agent.core.arrays import Floats, Quantity, or_zero
from edge_agent.core.calendar import DAY_S
from edge_agent.core.window import Window

LOADS = ("heat_load", "co2_load")  # in kW, and in ppm an hour; the cascade forecasts these
WARM_UP_S = 2 * DAY_S  # the reach of all the other filters together
LATE_S = 3600  # estimates this new are worked out again, since their readings may have been corrected
HEAT_MEMORY_H, QUICK_MEMORY_H, SOURCE_MEMORY_H = 0.5, 0.12, 0.7
ALERT_ERRORS = 7.0  # of the CO2 level, which is about three of a single reading


@dataclass(frozen=True)
class Estimates:
    """`series` has, for each zone: `offset`, `heat_load`, `heat_residual`, `co2_load` and each tracer's
    `*_residual`. For the meter it has `other_kw`, and `expected_kw` and `expected_fuel_kw` of the plant.

    The fault checks also read each zone's `shown_drift` and `counted_load`, and each air handler's
    `expected_supply_air`, `expected_outdoor_air` and `expected_cooled_k`.
    """

    version: str  # of the model
    series: Mapping[str, Window]
    states: Mapping[str, ZoneState]  # at the end of the last step


def estimate(model: BuildingModel, record: Record, earlier: Estimates | None = None) -> Estimates:
    """`earlier`, if it is the last cycle's, saves working out the whole window again."""
    grid, kept = record.grid, {}
    if earlier and earlier.version == model.version:
        ends = {window.end for window in earlier.series.values()}
        kept = dict(earlier.series) if ends == {grid.end - grid.step_s} else {}
    if not kept:
        estimator = Estimator(model, record)
        return Estimates(model.version, estimator.series(), estimator.states())
    kept = {place: window.slid_to(grid.end, grid.steps) for place, window in kept.items()}
    fresh = min(max(LATE_S // grid.step_s, 1), grid.steps)
    recent = record.tail(min(WARM_UP_S // grid.step_s, 600) + fresh)
    offsets = {zone: kept[zone]["offset"] for zone in model.zones}
    past = Past(record.tail(recent.grid.steps + mass_reach(grid.step_s)), offsets, fresh)
    estimator = Estimator(model, recent, past)
    for place, window in estimator.series().items():
        for name, values in window.series.items():
            kept[place][name][-fresh:] = values[-fresh:]
    return Estimates(model.version, kept, estimator.states())


class Estimator(Observer):
    """Adds the loads: what the plant's simulated work leaves unexplained in the observed states."""

    def __init__(self, model: BuildingModel, record: Record, past: Past | None = None) -> None:
        super().__init__(model, record, past)
        self._outdoor = record.outdoor(model)
        # A step's change in a noisy reading would swing the plant between its limits.
        self._calm = {name: self._smooth(each, QUICK_MEMORY_H) for name, each in self.temperatures.items()}
        self._return_levels: dict[tuple[str, TracerName], Floats] = {}

    def _rate(self, values: Floats) -> Floats:
        return (values - _before(values)) / self.record.step_h

    @cached_property
    def _following(self) -> BuildingModel:
        """The model with thermostats that reach a temperature exactly, but for slow emitters."""
        exact = {"heating_band_k": 0.0, "heating_lift_k": 0.0, "heating_lag_h": 0.0}
        zones = {
            name: zone.model_copy(
                update={"cooling_band_k": 0.0} | (exact if zone.heating_lag_h < SLOW_EMITTER_H else {})
            )
            for name, zone in self.model.zones.items()
        }
        return self.model.model_copy(update={"zones": zones})

    @cached_property
    def _starts(self) -> tuple[dict[str, ZoneState], dict[str, Thermostat]]:
        """Each step's first state, and thermostats that lead to its last one where they were at work."""
        states, thermostats = {}, {}
        for name, zone in self.model.zones.items():
            calm, given = self._calm[name], self._controls.zones[name]
            levels: dict[TracerName, Quantity] = {}
            if "humidity_ratio" in zone.tracers:
                levels["humidity_ratio"] = _before(self.level(name, "humidity_ratio"))
            states[name] = ZoneState(
                _before(calm), _before(self.masses[name]), _before(self._emitter_kw(name)), levels
            )
            now = self.temperatures[name]
            cooling = np.where(now > given.cooling_setpoint - AT_SETPOINT_K, calm, NO_COOLING_C)
            heating = given.heating_setpoint
            if zone.heating_lag_h < SLOW_EMITTER_H:
                heating = np.where(now < heating + zone.heating_lift_k + AT_SETPOINT_K, calm, NO_HEATING_C)
            unknown = 0 * (given.heating_setpoint + given.cooling_setpoint)  # NaN with no read-back
            thermostats[name] = Thermostat(heating + unknown, cooling + unknown)
        return states, thermostats

    def _step(self, heat_loads: Mapping[str, Floats]) -> TrajectoryPoint:
        loads = {}
        for name, zone in self.model.zones.items():
            crowd, is_open = self._first_crowd[name], self.record.places[name]["is_open"]
            sources = {
                each: equations.tracer_source(tracer, is_open, crowd) for each, tracer in zone.tracers.items()
            }
            loads[name] = ZoneLoads(heat_loads[name], crowd, sources, zone.heating_kw, zone.cooling_kw)
        states, thermostats = self._starts
        stage = Stage(self.record.step_h, self._outdoor_c, self._outdoor, loads)
        return advance(self._following, states, stage, self._controls._replace(zones=thermostats))

    @cached_property
    def _first_crowd(self) -> dict[str, Floats]:
        """Before the flows are known: the counts, or else what CO2 shows if all supply air were fresh."""
        crowds = dict(self.counted)
        for name, zone in self.model.zones.items():
            if zone.crowd and not zone.crowd.counter:
                ventilation = self._controls.ventilation[zone.air_handler]
                outdoor = self._outdoor["co2"]
                empty = equations.tracer_balance(
                    zone, zone.tracers["co2"], 0.0, 0.0, outdoor, ventilation, outdoor
                )
                crowds[name] = or_zero(
                    self.co2_generation(name, zone.crowd, empty.flow(self.level(name, "co2")))
                )
        return crowds

    @cached_property
    def _usual_heats(self) -> dict[str, Floats]:
        return {name: self.usual_heat(name, crowd) for name, crowd in self._first_crowd.items()}

    @cached_property
    def expected(self) -> TrajectoryPoint:
        """What the plant did in each step, by the model."""
        return self._step(self._usual_heats)

    @cached_property
    def heat_residuals(self) -> dict[str, Floats]:
        """In kW. A floating zone shows its own in its temperature; the meters show that of the others."""
        expected, meter = self.expected, self.record.places[self.record.meter]
        residuals = {
            name: (self._calm[name] - point.state.temperature) * point.kw_per_k
            for name, point in expected.zones.items()
        }
        electric, fuel = self.record.plant_kw, meter["fuel_kw"]
        if np.isnan(electric).all() and np.isnan(fuel).all():
            return residuals
        # One Newton step: how much of a trial load in every zone would bring the power to the meters'?
        trial_kw = {name: zone.air_kwh_per_k for name, zone in self.model.zones.items()}
        trial = self._step({name: usual + trial_kw[name] for name, usual in self._usual_heats.items()})
        missed = or_zero(electric - expected.electric_kw) + or_zero(fuel - expected.fuel_kw)
        slope = (trial.electric_kw - expected.electric_kw) * np.isfinite(electric)
        slope = slope + (trial.fuel_kw - expected.fuel_kw) * np.isfinite(fuel)
        trials = (
            self._smooth(missed, QUICK_MEMORY_H) * slope / (slope**2 + (0.03 * sum(trial_kw.values())) ** 2)
        )
        for name, point in expected.zones.items():
            warmed_kw = (trial.zones[name].state.temperature - point.state.temperature) * point.kw_per_k
            residuals[name] = residuals[name] + trials * (trial_kw[name] - warmed_kw)
        return residuals

    def _return_level(self, handler: str, tracer: TracerName) -> Floats:
        if (handler, tracer) not in self._return_levels:
            zones, points = self.model.zones, self.expected.zones
            self._return_levels[handler, tracer] = plant.weighted_mean(
                (zones[name].supply_kw_per_k * (points[name].flow + plant.TRICKLE), self.level(name, tracer))
                for name in self.model.served_by(handler)
                if tracer in zones[name].tracers
            )
        return self._return_levels[handler, tracer]

    def _supply_level(self, name: str, tracer: TracerName, parameters: Tracer, outdoor: Quantity) -> Quantity:
        served_by = self.model.zones[name].air_handler
        handler, air = self.model.air_handlers[served_by], self.expected.air[served_by]
        returned = self._return_level(served_by, tracer) if handler.mixes else self.level(name, tracer)
        mixed = equations.mixed_level(parameters, air.outdoor_share, outdoor, returned)
        return plant.dried_ratio(handler, air, mixed) if tracer == "humidity_ratio" else mixed

    def tracer_rate(
        self, name: str, tracer: TracerName, source: Quantity, crowd: Floats, parameters: Tracer | None = None
    ) -> Floats:
        """How fast the balance says that the level changes. `parameters` stand in for the model's."""
        zone, point, level = self.model.zones[name], self.expected.zones[name], self.level(name, tracer)
        parameters = parameters or zone.tracers[tracer]
        outdoor = self._outdoor[tracer] if parameters.follows_outdoor else 1.0
        supply = self._supply_level(name, tracer, parameters, outdoor)
        balance = equations.tracer_balance(zone, parameters, source, crowd, outdoor, point.flow, supply)
        if tracer == "humidity_ratio":
            balance = balance.linked(
                equations.coil_link(zone, point.cooling_kw, self.temperatures[name], level)
            )
        return np.asarray(balance.flow(level))

    def co2_generation(self, name: str, filters: Crowd, rate: Floats | None = None) -> Floats:
        """The counts, corrected by how far CO2 has lately risen beyond `rate`, which they imply."""
        zone, counted = self.model.zones[name], self.counted[name]
        rate = self.tracer_rate(name, "co2", counted, counted) if rate is None else rate
        # A crowd opens doors as well as breathing, so only part of it shows as a rise.
        showing = (1 - zone.door_leakage * (self.level(name, "co2") - self._outdoor["co2"])).clip(0.3, 1)
        missed = (self._rate(self.record.measured(name, "co2")) - self._smooth(rate, zone.mixing_h)) / showing
        error = ALERT_ERRORS * filters.level_error_ppm / (QUICK_MEMORY_H + self.record.step_h)
        slow, quick = self._smooth(missed, filters.load_memory_h), self._smooth(missed, QUICK_MEMORY_H)
        return np.asarray(counted + _near(slow, quick, error))

    @cached_property
    def crowds(self) -> dict[str, Floats]:
        return {
            name: self.co2_generation(name, zone.crowd) if zone.crowd else self.counted[name]
            for name, zone in self.model.zones.items()
        }

    def tracer_residual(self, name: str, tracer: TracerName) -> Floats:
        """The source of water or dust that the balance has lately been missing."""
        zone, crowd = self.model.zones[name], or_zero(self.crowds[name])
        usual = equations.tracer_source(zone.tracers[tracer], self.record.places[name]["is_open"], crowd)
        rate = self._smooth(self.tracer_rate(name, tracer, usual, crowd), zone.mixing_h)
        missed = self._rate(self.level(name, tracer)) - rate
        return self._smooth(missed, SOURCE_MEMORY_H)

    def co2_level(self, name: str, filters: Crowd, generation: Floats) -> Floats:
        """CO2 at the end of each step: the balance run forward, and pulled gently to the readings."""
        rate, mixing_h = (
            self.tracer_rate(name, "co2", generation, generation),
            self.model.zones[name].mixing_h,
        )
        modelled = np.nancumsum(rate) * self.record.step_h
        gap = self.record.measured(name, "co2") + mixing_h * self._smooth(rate, mixing_h) - modelled
        error = ALERT_ERRORS * filters.level_error_ppm
        return np.asarray(modelled + _near(self._smooth(gap, filters.level_memory_h), gap, error))

    def series(self) -> dict[str, Window]:
        found: dict[str, dict[str, Floats]] = {}
        for name, zone in self.model.zones.items():
            residual = self._smooth(self.heat_residuals[name], HEAT_MEMORY_H)
            found[name] = {
                "offset": self.offsets[name],
                "shown_drift": self._shown_drifts[name],
                "heat_residual": residual,
                "heat_load": self._usual_heats[name] + or_zero(residual),
                **({"co2_load": self.crowds[name], "counted_load": self.counted[name]} if zone.crowd else {}),
                **{
                    f"{tracer}_residual": self.tracer_residual(name, tracer)
                    for tracer in zone.tracers
                    if tracer != "co2"
                },
            }
        record, grid = self.record, self.record.grid
        for name, air in self.expected.air.items():
            flow = air.flow + np.zeros(grid.steps)
            found.setdefault(name, {}).update(
                expected_supply_air=flow,
                expected_outdoor_air=flow * air.outdoor_share,
                expected_cooled_k=air.cooled_k + np.zeros(grid.steps),
            )
        expected_kw = self.expected.electric_kw + np.zeros(grid.steps)
        plant_kw = np.where(
            np.isnan(record.plant_kw), self._smooth(expected_kw, QUICK_MEMORY_H), record.plant_kw
        )
        found.setdefault(record.meter, {}).update(
            other_kw=record.places[record.meter]["power_kw"] - plant_kw,
            expected_kw=expected_kw,
            expected_fuel_kw=self.expected.fuel_kw + np.zeros(grid.steps),
        )
        return {place: Window(grid.start, grid.step_s, grid.steps, series) for place, series in found.items()}

    def states(self) -> dict[str, ZoneState]:
        states = {}
        for name, zone in self.model.zones.items():
            levels: dict[TracerName, Quantity] = {
                tracer: float(self._smooth(self.level(name, tracer), 0.05)[-1]) for tracer in zone.tracers
            }
            if zone.crowd:
                levels["co2"] = float(self.co2_level(name, zone.crowd, self.crowds[name])[-1])
            slow = zone.heating_lag_h >= SLOW_EMITTER_H
            heating_kw = self.expected.zones[name].heating_kw + np.zeros(self.record.grid.steps)
            emitter_kw = self._emitter_kw(name) if slow else self._smooth(heating_kw, QUICK_MEMORY_H)
            ends = (self.temperatures[name][-1], self.masses[name][-1], or_zero(emitter_kw[-1]))
            states[name] = ZoneState(float(ends[0]), float(ends[1]), float(ends[2]), levels)
        return states


def _before(values: Floats) -> Floats:
    return np.concatenate([[np.nan], values[:-1]])


def _near(smoothed: Floats, evidence: Floats, error: float) -> Floats:
    """Smoothing gives way to evidence that noise cannot explain, as when a gate stops counting."""
    return np.where(np.isnan(evidence), smoothed, smoothed.clip(evidence - error, evidence + error))
