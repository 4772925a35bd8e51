"""The zone's balances of CO2, heat, water and dust, run backwards over its readings.

Identification makes their residuals small. The daemon reads loads and hidden states from them.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from edge_agent.building.parameters import MIN_COIL_DROP_K, Co2, Dust, Moisture, ZoneModel
from edge_agent.building.psychrometrics import LATENT_K_PER_G, water
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import FAULTY_CO2_PPM
from edge_agent.core.smoothing import MAX_REACH, hold, smooth
from edge_agent.core.window import Window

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
    def water(self) -> Floats:
        return water(self["temperature"], self["humidity"])

    @cached_property
    def outdoor_water(self) -> Floats:
        return water(self["outdoor_temperature"], self["outdoor_humidity"])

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
class Balances:
    """Each `unexplained` series is what was measured less what the model gives, NaN where unknown."""

    model: ZoneModel
    inputs: Inputs

    def mixed(self, rise: Floats) -> Floats:
        return self.inputs.smooth(rise, self.model.air.mixing_h)

    def counted(self, co2: Co2) -> Floats:
        """The crowd that the gate or the occupancy counter accounts for."""
        inputs = self.inputs
        if co2.counter == "passengers":
            return co2.per_count * inputs.smooth(inputs.window["passengers"], co2.dwell_h) / inputs.step_h
        return co2.per_count * inputs["occupancy"] if co2.counter else np.zeros(inputs.window.steps)

    def co2_rise(self, co2: Co2, crowd: Floats) -> Floats:
        inputs, air = self.inputs, self.model.air
        exchange = air.changes * inputs["ventilation"] + air.leaks(crowd)
        return crowd - exchange * (inputs["co2"] - co2.outdoor_ppm)

    def co2_unexplained(self, co2: Co2, crowd: Floats) -> Floats:
        return self.inputs.rise(self.inputs.co2) - self.mixed(self.co2_rise(co2, crowd))

    @cached_property
    def crowd(self) -> Floats:
        """The CO2 load: the counts, corrected by what the CO2 balance has lately shown."""
        if not (co2 := self.model.co2):
            return np.zeros(self.inputs.window.steps)
        counted = np.nan_to_num(self.counted(co2))
        # A crowd opens doors as well as breathing, so only part of it shows as a rise.
        showing = (1 - self.model.air.door_leakage * (self.inputs["co2"] - co2.outdoor_ppm)).clip(0.3, 1)
        missed = self.co2_unexplained(co2, counted) / showing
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
    def exchange(self) -> Floats:
        return self.model.air.changes * self.inputs["ventilation"] + self.model.air.leaks(self.crowd)

    @cached_property
    def mass(self) -> Floats:
        inputs, heat = self.inputs, self.model.heat
        indoor, outdoor = inputs["temperature"], inputs["outdoor_temperature"]
        felt = indoor + heat.mass_outdoor_share * (outdoor - indoor)
        return smooth(felt, heat.mass_lag_h / inputs.step_h, mass_reach(inputs.window.step_s))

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
        inputs, heat = self.inputs, self.model.heat
        indoor = inputs["temperature"]
        stored = heat.air_kwh_per_k * heat.furnishing * inputs.rise(inputs.window["temperature"])
        outward = heat.envelope_kw_per_k + heat.air_kwh_per_k * self.exchange
        lost = outward * (indoor - inputs["outdoor_temperature"]) - self.mass_heat
        return stored + lost - self.usual_heat

    @cached_property
    def drying(self) -> Floats:
        """Water removed, in g/kg, for each kelvin of cooling."""
        inputs, machines = self.inputs, self.model.machines
        if not self.model.moisture:
            return np.zeros(inputs.window.steps)
        drop = np.maximum(inputs["temperature"] - machines.coil_c, MIN_COIL_DROP_K)
        return np.maximum(inputs.water - machines.coil_water, 0) / drop

    @cached_property
    def plant_heat(self) -> Floats:
        """By the meter. With no meter it is known only while the plant is idle."""
        inputs, machines = self.inputs, self.model.machines
        unmetered = np.where(inputs.idle, 0.0, np.nan)
        if not machines.metered:
            return unmetered
        power = inputs.window["power_kw"] - machines.standby_kw - machines.fan(inputs["ventilation"])
        heating_cop, cooling_cop = machines.cops(inputs["outdoor_temperature"])
        cooled = power * cooling_cop / (1 + LATENT_K_PER_G * self.drying)
        metered = np.where(inputs.nearer_heating, power * heating_cop, -cooled)
        return np.where(np.isnan(power + inputs.middle), unmetered, metered)

    @cached_property
    def heat_unexplained(self) -> Floats:
        return np.where(self.inputs.overloaded, np.nan, self.plant_needed - self.plant_heat)

    @cached_property
    def heat_load(self) -> Floats:
        return self.usual_heat + np.nan_to_num(self.inputs.smooth(self.heat_unexplained, HEAT_MEMORY_H))

    def water_unexplained(self, moisture: Moisture) -> Floats:
        inputs = self.inputs
        cooling = np.maximum(-np.where(np.isnan(self.plant_heat), self.plant_needed, self.plant_heat), 0)
        gained = moisture.steady + moisture.crowd * self.crowd
        lost = self.exchange * (inputs.water - inputs.outdoor_water)
        dried = self.drying * cooling / self.model.heat.air_kwh_per_k
        return np.where(
            inputs.overloaded, np.nan, inputs.rise(inputs.water) - self.mixed(gained - lost - dried)
        )

    def dust_unexplained(self, name: str, dust: Dust) -> Floats:
        inputs, air = self.inputs, self.model.air
        outdoor = inputs["outdoor_pm25"] if dust.follows_outdoor else 1.0
        let_in = dust.supply_share * air.changes * inputs["ventilation"] + dust.leak_share * air.leaks(
            self.crowd
        )
        gained = outdoor * let_in + dust.crowd * self.crowd
        return inputs.rise(inputs.window[name]) - gained + (self.exchange + dust.settling) * inputs[name]
