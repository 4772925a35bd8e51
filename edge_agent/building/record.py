"""What was measured in one system, on one grid, in the form that the equations take.

Readings are kept by place: a zone, an air handler, a chiller, the meter or the weather. A zone with plant
of its own is all of those places at once.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from edge_agent.building.parameters import BuildingModel, TracerName
from edge_agent.building.plant import WATER_RATED_C
from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.building.simulator import Controls, Levels, Thermostat
from edge_agent.core.arrays import Floats, Quantity, or_zero
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import FAULTY_CO2_PPM, WEATHER
from edge_agent.core.smoothing import hold
from edge_agent.core.window import Window

HELD_S = 1800  # a lost input is taken to be unchanged for this long
NO_HEATING_C, NO_COOLING_C = -50.0, 100.0


@dataclass(frozen=True)
class Record:
    """Each zone's window also has the series `is_open`."""

    places: Mapping[str, Window]
    meter: str
    other_loads: bool  # whether the meter carries more than the plant
    _held: dict[tuple[str, str], Floats] = field(default_factory=dict, repr=False, compare=False)

    @property
    def grid(self) -> Window:
        return self.places[WEATHER]

    @property
    def step_h(self) -> float:
        return self.grid.step_s / 3600

    @property
    def utc_hour(self) -> Floats:
        return np.asarray((self.grid.times + self.grid.step_s / 2) % DAY_S / 3600)

    def between(self, start: int, end: int) -> "Record":
        return replace(
            self, places={name: each.between(start, end) for name, each in self.places.items()}, _held={}
        )

    def tail(self, steps: int) -> "Record":
        return self.between(self.grid.end - steps * self.grid.step_s, self.grid.end)

    def held(self, place: str, channel: str) -> Floats:
        """A series with its short gaps filled."""
        if (place, channel) not in self._held:
            self._held[place, channel] = hold(
                self.measured(place, channel), max(1, HELD_S // self.grid.step_s)
            )
        return self._held[place, channel]

    def measured(self, place: str, channel: str) -> Floats:
        values = self.places[place][channel]
        return np.where(values >= FAULTY_CO2_PPM, values, np.nan) if channel == "co2" else values

    def level(self, zone: str, tracer: TracerName, temperature: Quantity) -> Quantity:
        """A tracer's level. Relative humidity is taken to be that of air at `temperature`."""
        if tracer == "humidity_ratio":
            return humidity_ratio(temperature, self.held(zone, "humidity"))
        return self.held(zone, tracer)

    def outdoor(self, model: BuildingModel) -> Levels:
        ratio = humidity_ratio(
            self.held(WEATHER, "outdoor_temperature"), self.held(WEATHER, "outdoor_humidity")
        )
        dust = self.held(WEATHER, "outdoor_pm25")
        return {"humidity_ratio": ratio, "co2": model.outdoor_co2_ppm, "pm25": dust, "pm10": dust}

    def sun(self, model: BuildingModel) -> Floats:
        """The irradiance above the usual at that hour, in kW/m²; 0 where it is not known."""
        usual = np.take(model.usual_irradiance, self.utc_hour.astype(int))
        return or_zero(self.held(WEATHER, "irradiance") - usual) / 1000

    @property
    def plant_kw(self) -> Floats:
        """The plant's own electricity, NaN where only a meter with other loads tells of it."""
        meter = self.places[self.meter]
        return meter["plant_kw"] if self.other_loads or meter.has("plant_kw") else meter["power_kw"]

    def controls(self, model: BuildingModel) -> Controls:
        """The set-points that the plant read back. Those of plant that a zone lacks are never reached."""
        zones = {
            name: Thermostat(
                self.held(name, "heating_setpoint") if np.any(zone.heating_kw) else NO_HEATING_C,
                self.held(name, "cooling_setpoint") if np.any(zone.cooling_kw) else NO_COOLING_C,
            )
            for name, zone in model.zones.items()
        }
        ventilation, supply = {}, {}
        for name, handler in model.air_handlers.items():
            has_fan = any(np.any(model.zones[zone].supply_changes) for zone in model.served_by(name))
            ventilation[name] = self.held(name, "ventilation") if has_fan else 0.0
            supply[name] = _first_known(
                self.held(name, "supply_setpoint"),
                self.held(name, "supply_temperature"),
                handler.usual_supply_c,
            )
        water = {
            name: _first_known(self.held(name, "chilled_water_setpoint"), WATER_RATED_C)
            for name in model.chillers
        }
        return Controls(zones, ventilation, supply, water)


def _first_known(values: Quantity, *others: Quantity) -> Quantity:
    for other in others:
        values = np.where(np.isnan(values), other, values)
    return values
