"""The zone's balances of CO2, heat, water and dust, run backwards over its readings.

Identification makes their residuals small. The daemon reads loads and hidden states from them.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from edge_agent.building import equations
from edge_agent.building.parameters import Co2, Dust, Moisture, ZoneModel
from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import FAULTY_CO2_PPM
from edge_agent.core.smoothing import MAX_REACH, hold, smooth
from edge_agent.core.window import Window

LOADS = ("heat_load", "co2_load")  # in kW, and in ppm an hour
HELD_S = 1800  # a lost input is taken to be unchanged for this long
HEAT_MEMORY_H, QUICK_MEMORY_H = 0.5, 0.12
ALERT_ERRORS = 7.0  # of the CO2 level, which is about three of a single reading
IDLE_GAP_K = 0.3  # this far inside both set-points, the plant neither heats nor cools
MASS_REACH_S = 7 * DAY_S


def mass_reach(step_s: int) -> int:
    return min(MAX_REACH, 1 << (MASS_REACH_S * 2 // step_s).bit_length() - 1)


def _near(smoothed: Floats, evidence: Floats, doubt: float) -> Floats:
    """Smoothing gives way to evidence that noise cannot explain, as when a gate stops counting."""
    return np.where(np.isnan(evidence), smoothed, smoothed.clip(evidence - doubt, evidence + doubt))


@dataclass
class Inputs:
    """What the balances take from a window, whatever the model."""

    window: Window
    _held: dict[str, Floats] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Floats:
        if name not in self._held:
            self._held[name] = hold(self.window[name], max(1, HELD_S // self.window.step_s))
        return self._held[name]

    @property
    def step_h(self) -> float:
        return self.window.step_s / 3600

    def rise(self, values: Floats) -> Floats:
        return np.diff(values, prepend=np.nan) / self.step_h

    def smooth(self, values: Floats, memory_h: float) -> Floats:
        return smooth(values, memory_h / self.step_h)

    @cached_property
    def co2(self) -> Floats:
        return np.where(self.window["co2"] >= FAULTY_CO2_PPM, self.window["co2"], np.nan)

    @cached_property
    def humidity_ratio(self) -> Floats:
        return humidity_ratio(self["temperature"], self["humidity"])

    @cached_property
    def outdoor_humidity_ratio(self) -> Floats:
        return humidity_ratio(self["outdoor_temperature"], self["outdoor_humidity"])

    @cached_property
    def middle(self) -> Floats:
        return (self["heating_setpoint"] + self["cooling_setpoint"]) / 2

    @cached_property
    def nearer_heating(self) -> Flags:
        return self["temperature"] < self.middle

    @cached_property
    def idle(self) -> Flags:
        """Where the temperature has floated between the set-points since the step before."""
        temperature = self["temperature"]
        inside = np.minimum(temperature - self["heating_setpoint"], self["cooling_setpoint"] - temperature)
        floating = inside > IDLE_GAP_K
        floating[1:] &= floating[:-1].copy()
        return floating

    @cached_property
    def overloaded(self) -> Flags:
        """A coil at full load splits its work between heat and water in ways that the model lacks."""
        behind = self["temperature"] > self["cooling_setpoint"] + 2 * IDLE_GAP_K
        behind[1:] |= behind[:-1].copy()
        return behind

    @cached_property
    def hour(self) -> Floats:
        return (self.window.times + self.window.step_s / 2) % DAY_S / 3600


@dataclass
class Estimator:
    """Each `unexplained` series is what was measured less what the model gives, NaN where unknown."""

    model: ZoneModel
    inputs: Inputs
    known_crowd: Floats | None = None  # the CO2 generation, where it has been worked out already
    first_mass_k: float = 0.0  # how far the mass was from the air when the window began

    def mixed(self, rise: Floats) -> Floats:
        return self.inputs.smooth(rise, self.model.air.mixing_h)

    def counted(self, co2: Co2) -> Floats:
        """The crowd that the gate or the occupancy counter accounts for."""
        inputs = self.inputs
        if co2.counter == "passengers":
            return co2.per_count * inputs.smooth(inputs.window["passengers"], co2.dwell_h) / inputs.step_h
        return co2.per_count * inputs["occupancy"] if co2.counter else np.zeros(inputs.window.steps)

    def co2_rise(self, co2: Co2, crowd: Floats) -> Floats:
        changes = equations.air_change_rate(self.model, self.inputs["ventilation"], crowd)
        return np.asarray(equations.co2_balance(changes, co2.outdoor_ppm, crowd).flow(self.inputs["co2"]))

    def co2_residual(self, co2: Co2, crowd: Floats) -> Floats:
        return self.inputs.rise(self.inputs.co2) - self.mixed(self.co2_rise(co2, crowd))

    @cached_property
    def crowd(self) -> Floats:
        """The CO2 load: the counts, corrected by what the CO2 balance has lately shown."""
        if self.known_crowd is not None:
            return self.known_crowd
        if not (co2 := self.model.co2):
            return np.zeros(self.inputs.window.steps)
        counted = np.nan_to_num(self.counted(co2))
        # A crowd opens doors as well as breathing, so only part of it shows as a rise.
        showing = (1 - self.model.air.door_leakage * (self.inputs["co2"] - co2.outdoor_ppm)).clip(0.3, 1)
        missed = self.co2_residual(co2, counted) / showing
        doubt = ALERT_ERRORS * co2.level_error_ppm / (QUICK_MEMORY_H + self.inputs.step_h)
        slow, quick = (self.inputs.smooth(missed, memory) for memory in (co2.load_memory_h, QUICK_MEMORY_H))
        return counted + _near(slow, quick, doubt)

    def co2_level(self, co2: Co2) -> Floats:
        """CO2 at the end of each step: the balance run forward, and pulled gently to the readings."""
        inputs = self.inputs
        rise = self.co2_rise(co2, self.crowd)
        modelled = np.nancumsum(rise) * inputs.step_h
        unmixed = self.model.air.mixing_h * self.mixed(rise)
        offset = inputs.co2 + unmixed - modelled
        return modelled + _near(
            inputs.smooth(offset, co2.level_memory_h), offset, ALERT_ERRORS * co2.level_error_ppm
        )

    @cached_property
    def air_change_rate(self) -> Floats:
        return np.asarray(equations.air_change_rate(self.model, self.inputs["ventilation"], self.crowd))

    @cached_property
    def mass(self) -> Floats:
        """A first-order lag towards the temperature at which the mass balance rests."""
        inputs, lag_h = self.inputs, self.model.heat.mass_lag_h
        resting = equations.mass_balance(
            self.model, inputs["temperature"], inputs["outdoor_temperature"]
        ).flow(0.0)
        lagged = smooth(resting, lag_h / inputs.step_h, mass_reach(inputs.window.step_s))
        return lagged + self.first_mass_k * np.exp(-np.arange(lagged.size) * inputs.step_h / lag_h)

    @cached_property
    def mass_heat(self) -> Floats:
        return self.model.heat.mass_kw_per_k * (self.mass - self.inputs["temperature"])

    @cached_property
    def usual_heat(self) -> Floats:
        heat = self.model.heat
        daily = np.interp(
            self.inputs.hour, np.arange(-1, 25), np.take(heat.daily_kw, range(-1, 25), mode="wrap")
        )
        return np.asarray(daily + heat.crowd_kw * self.crowd)

    @cached_property
    def plant_needed(self) -> Floats:
        """The plant's heat that would close the balance under the usual load. Cooling is negative."""
        inputs, outdoor = self.inputs, self.inputs["outdoor_temperature"]
        balance = equations.heat_balance(
            self.model, self.air_change_rate, outdoor, self.mass, self.usual_heat
        )
        return np.asarray(balance.residual(inputs["temperature"], inputs.rise(inputs.window["temperature"])))

    @cached_property
    def latent_share(self) -> Floats:
        """The latent heat that goes with each kW of sensible cooling."""
        if not self.model.moisture:
            return np.zeros(self.inputs.window.steps)
        return np.asarray(
            equations.latent_kw(self.model, 1.0, self.inputs["temperature"], self.inputs.humidity_ratio)
        )

    @cached_property
    def plant_heat(self) -> Floats:
        """By the meter. With no meter it is known only while the plant is idle."""
        inputs, plant = self.inputs, self.model.plant
        unmetered = np.where(inputs.idle, 0.0, np.nan)
        if not plant.metered:
            return unmetered
        power = inputs.window["power_kw"] - plant.standby_kw - plant.fan(inputs["ventilation"])
        heating_cop, cooling_cop = plant.cops(inputs["outdoor_temperature"])
        cooled = power * cooling_cop / (1 + self.latent_share)
        metered = np.where(inputs.nearer_heating, power * heating_cop, -cooled)
        return np.where(np.isnan(power + inputs.middle), unmetered, metered)

    @cached_property
    def heat_residual(self) -> Floats:
        return np.where(self.inputs.overloaded, np.nan, self.plant_needed - self.plant_heat)

    @cached_property
    def heat_load(self) -> Floats:
        return self.usual_heat + np.nan_to_num(self.inputs.smooth(self.heat_residual, HEAT_MEMORY_H))

    def water_residual(self, moisture: Moisture) -> Floats:
        inputs = self.inputs
        cooling = np.maximum(-np.where(np.isnan(self.plant_heat), self.plant_needed, self.plant_heat), 0)
        coil = equations.coil_link(self.model, cooling, inputs["temperature"], inputs.humidity_ratio)
        gain = moisture.steady + moisture.crowd * self.crowd
        balance = equations.moisture_balance(self.air_change_rate, inputs.outdoor_humidity_ratio, gain, coil)
        residual = inputs.rise(inputs.humidity_ratio) - self.mixed(balance.flow(inputs.humidity_ratio))
        return np.where(inputs.overloaded, np.nan, residual)

    def dust_residual(self, name: str, dust: Dust) -> Floats:
        inputs = self.inputs
        balance = equations.dust_balance(
            self.model, dust, inputs["ventilation"], inputs["outdoor_pm25"], self.crowd
        )
        return np.asarray(balance.residual(inputs[name], inputs.rise(inputs.window[name])))


def with_loads(model: ZoneModel, window: Window) -> Window:
    """Adds the loads that caused the readings, which the cascade then forecasts."""
    estimator = Estimator(model, Inputs(window))
    crowd = {"co2_load": estimator.crowd} if model.co2 else {}
    return window.with_series({"heat_load": estimator.heat_load, **crowd})
