"""A simulated station: the zones and plant of one system of a config, under commands or its own control.

The nameplates and the hours come from the config, and each zone's `Fabric` adds what no config tells. In
each part of a step the air handlers condition their air, the zones move, and the loads add up on the meter.
A zone that names no shared plant has a fan and a reversible heat pump of its own, with a constant COP.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from edge_agent.control.system import System
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import WEATHER
from edge_agent.core.window import Window
from training.simulation import plant
from training.simulation.air import Air
from training.simulation.local_control import LocalControl, Values
from training.simulation.surroundings import FULL_SUN, Moment, Surroundings
from training.simulation.zone import Fabric, Supply, Zone

STANDBY_KW = 0.5  # of the plant, for each zone
MIN_BOX_FLOW = 0.25
SHOPS_KW_PER_PERSON = 0.02
SENSOR_NOISE = {
    "temperature": 0.04,
    "humidity": 0.3,
    "co2": 6,
    "pm25": 0.5,
    "pm10": 0.8,
    "outdoor_temperature": 0.1,
    "outdoor_humidity": 0.5,
    "power_kw": 0.3,
}


class Station:
    """`truth` has the mean of every channel in each step so far, and `readings` what the sensors said."""

    def __init__(
        self,
        system: System,
        calendar: Calendar,
        fabrics: Mapping[str, Fabric],
        surroundings: Surroundings,
        start: int,
        step_s: int,
        first_air: Air | None = None,
        seed: int = 0,
    ) -> None:
        self.system, self.calendar, self.time, self.step_s = system, calendar, start, step_s
        self.truth: list[Values] = []
        self.readings: list[Values] = []
        self._surroundings, self._random = surroundings, np.random.default_rng(seed)
        self._local = LocalControl(system, calendar, step_s)
        self._served = {name: system.on_handler(name) for name in system.air_handlers}
        first_air = first_air or next(iter(surroundings.moments(start, step_s))).outdoor._replace(
            temperature=22
        )
        self.zones = {
            name: Zone(
                zone.plant,
                fabrics[name],
                first_air,
                has_coil=system.air_handlers[system.links[name].air_handler].kind == "fresh-air",
            )
            for name, zone in system.zones.items()
        }

    def local_setpoints(self) -> Values:
        """What its own control would do in the coming step."""
        return self._local.setpoints(self.time, self.zones)

    def step(self, commands: Mapping[str, Mapping[str, float]] | None = None) -> Values:
        """Run for a step, and return the readings. What is not commanded is under local control."""
        setpoints = {
            place: {name: (commands or {}).get(place, own).get(name, value) for name, value in own.items()}
            for place, own in self.local_setpoints().items()
        }
        moments = list(self._surroundings.moments(self.time, self.step_s))
        totals: dict[tuple[str, str], float] = defaultdict(float)
        for moment in moments:
            for key, value in self._advance(self.step_s / 3600 / len(moments), moment, setpoints).items():
                totals[key] += value
        truth: Values = {**setpoints, WEATHER: {}}
        for (place, channel), total in totals.items():
            truth[place][channel] = total / len(moments)
        for name in self.zones:
            truth[name]["passengers"] = round(sum(moment.entries for moment in moments), 6)
        self._local.trim_and_respond(self.zones)
        self.time += self.step_s
        self.truth.append(truth)
        self.readings.append(self._sensed(truth))
        return self.readings[-1]

    def run(self, steps: int, on_time_clock: bool = False) -> None:
        """Under its own control, or under a time clock."""
        for _ in range(steps):
            self.step(self._local.time_clock(self.time) if on_time_clock else None)

    def windows(self, steps: Sequence[Values]) -> dict[str, Window]:
        """By place, of the last steps of `truth` or `readings`."""
        start = self.time - len(steps) * self.step_s
        return {
            place: Window(
                start,
                self.step_s,
                len(steps),
                {name: np.array([step[place][name] for step in steps], float) for name in channels},
            )
            for place, channels in steps[0].items()
        }

    def _advance(self, hours: float, moment: Moment, setpoints: Values) -> dict[tuple[str, str], float]:
        """Move through one part of a step. Returns its values by place and channel."""
        system, outdoor, opened = self.system, moment.outdoor, self._local.hours(self.time)
        found = {
            (WEATHER, "outdoor_temperature"): outdoor.temperature,
            (WEATHER, "outdoor_humidity"): outdoor.humidity,
            (WEATHER, "outdoor_pm25"): outdoor.pm25,
            (WEATHER, "irradiance"): FULL_SUN * moment.sun,
        }
        cooling_kw, heating_kw = dict.fromkeys(system.chillers, 0.0), dict.fromkeys(system.heat_sources, 0.0)
        electric_kw, other_kw = STANDBY_KW * len(self.zones), SHOPS_KW_PER_PERSON * moment.people
        for handler_name, handler in system.air_handlers.items():
            flow, flows, supplied = self._supply(handler_name, moment, setpoints)
            electric_kw += plant.fan_kw(handler, flow)
            if handler.kind == "variable-volume":
                links = system.links[self._served[handler_name][0]]
                cooling_kw[links.chiller] += supplied.cooling_kw
                heating_kw[links.heat_source] += supplied.heating_kw
                found[handler_name, "supply_air"] = flow
                found[handler_name, "outdoor_air"] = supplied.outdoor_flow
                found[handler_name, "supply_temperature"] = supplied.air.temperature
            for name, own_flow in flows.items():
                zone, is_open, told = self.zones[name], opened[name].is_open, setpoints[name]
                band = told["heating_setpoint"], told["cooling_setpoint"]
                loads = zone.advance(hours, moment, is_open, Supply(supplied.air, own_flow), band)
                cooling_kw[system.links[name].chiller] += loads.cooling_kw
                heating_kw[system.links[name].heat_source] += loads.heating_kw
                other_kw += zone.fabric.steady_kw + zone.fabric.open_kw * is_open
                found[name, "temperature"], _, found[name, "co2"], found[name, "pm25"] = zone.air
                found[name, "humidity"] = zone.air.humidity
                found[name, "pm10"] = 1.5 * zone.air.pm25 + zone.fabric.crowd_share * moment.people / 80
        bought_kw, fuel_kw = self._bought_kw(cooling_kw, heating_kw, outdoor.temperature, setpoints)
        found[system.name, "power_kw"] = electric_kw + bought_kw + other_kw * system.meter.other_loads
        if not system.is_one_zone:
            found |= {(system.name, "plant_kw"): electric_kw + bought_kw, (system.name, "fuel_kw"): fuel_kw}
        return found

    def _supply(
        self, name: str, moment: Moment, setpoints: Values
    ) -> tuple[float, dict[str, float], plant.Conditioned]:
        """An air handler's share of its full flow, the same for each of its zones, and the air."""
        handler, told, served = self.system.air_handlers[name], setpoints[name], self._served[name]
        ventilation = told["ventilation"]
        if handler.kind == "fresh-air":
            fresh = plant.Conditioned(plant.filtered(moment.outdoor), ventilation, 0.0, 0.0)
            return ventilation, dict.fromkeys(served, ventilation), fresh
        min_flow = max(ventilation, handler.min_flow or MIN_BOX_FLOW) if ventilation else 0.0
        water_c = setpoints[self.system.links[served[0]].chiller].get("chilled_water_setpoint", 7.0)
        supply_c = max(told["supply_setpoint"], water_c + plant.COIL_APPROACH_K + 2)
        flows, returned, m3s = {}, self.zones[served[0]].air, 0.0
        for zone_name in served:
            zone, is_open = self.zones[zone_name], self._local.hours(self.time)[zone_name].is_open
            zone.adjust_box(moment, is_open, setpoints[zone_name]["cooling_setpoint"], supply_c)
            flows[zone_name] = max(zone.cooling_flow, min_flow)
            m3s += flows[zone_name] * zone.airflow_m3s
            returned = returned.mixed_with(zone.air, flows[zone_name] * zone.airflow_m3s / (m3s or 1))
        full_m3s = sum(self.zones[zone_name].airflow_m3s for zone_name in served)
        flow = m3s / full_m3s
        air = plant.condition(
            handler, full_m3s, flow, ventilation, returned, moment.outdoor, told["supply_setpoint"], water_c
        )
        return flow, flows, air

    def _bought_kw(
        self,
        cooling_kw: Mapping[str, float],
        heating_kw: Mapping[str, float],
        outdoor_c: float,
        setpoints: Values,
    ) -> tuple[float, float]:
        """The electricity and the fuel that meet these loads."""
        electric_kw = fuel_kw = 0.0
        for name, chiller in self.system.chillers.items():
            if name in self.zones:
                electric_kw += cooling_kw[name] / chiller.cop
            else:
                water_c = setpoints[name]["chilled_water_setpoint"]
                electric_kw += plant.chiller_kw(chiller, cooling_kw[name], outdoor_c, water_c)
        for name, source in self.system.heat_sources.items():
            if name in self.zones:
                electric_kw += heating_kw[name] / source.rated_efficiency
            elif source.burns_fuel:
                fuel_kw += plant.heat_source_kw(source, heating_kw[name], outdoor_c)
            else:
                electric_kw += plant.heat_source_kw(source, heating_kw[name], outdoor_c)
        return electric_kw, fuel_kw

    def _sensed(self, truth: Values) -> Values:
        readings = {place: dict(values) for place, values in truth.items()}
        for place, values in readings.items():
            for name in (name for name in SENSOR_NOISE if name in values):
                noisy = values[name] + SENSOR_NOISE[name] * self._random.normal()
                if "temperature" not in name:
                    noisy = min(max(noisy, 0), 100 if "humidity" in name else np.inf)
                values[name] = round(noisy, 2)
            if place in self.zones:
                values["temperature"] += self.zones[place].fabric.sensor_offset_k
        return readings
