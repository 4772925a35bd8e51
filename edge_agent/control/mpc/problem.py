"""Economic model predictive control: the cheapest way through the stages ahead, as one linear programme.

Zones, air handlers, chillers, heat sources and the meter each add their own variables, rows and costs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.building import equations, plant
from edge_agent.building.simulator import Controls, TrajectoryPoint, ZoneState
from edge_agent.control.mpc.comfort import ComfortPrices
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.nominal import combined
from edge_agent.control.mpc.peaks import PeakCharge
from edge_agent.control.mpc.plant_components import AirHandlerComponent, MeterComponent, chiller_power
from edge_agent.control.mpc.programme import Programme
from edge_agent.control.mpc.zone_component import TRIAL_FLOW, ZoneComponent
from edge_agent.core.arrays import Flags, Floats, Quantity


@dataclass(frozen=True)
class ZoneSolution:
    """One value a stage."""

    state: ZoneState  # at its end
    heating_kw: Floats
    cooling_kw: Floats  # sensible, by its coil or by a box that is open beyond its minimum
    saturated: Flags
    idle_kw: float  # less heat than this is no reason to move a set-point

    @cached_property
    def hvac_mode(self) -> Floats:
        """1 while heating, -1 while cooling, or 0."""
        heat_kw = self.heating_kw - self.cooling_kw
        return np.asarray(np.sign(heat_kw) * (np.abs(heat_kw) > self.idle_kw))


@dataclass(frozen=True)
class Solution:
    zones: Mapping[str, ZoneSolution]
    ventilation: Mapping[str, Floats]  # these two by air handler
    outdoor_air: Mapping[str, Floats]  # with what the economiser adds
    electric_kw: Floats  # of the plant
    fuel_kw: Floats
    at_peak: Flags  # where a demand charge holds the power down


class MpcProblem:
    def __init__(
        self,
        inputs: MpcInputs,
        nominal: TrajectoryPoint,
        controls: Controls,
        prices: ComfortPrices,
        charges: Sequence[PeakCharge],
    ) -> None:
        """`nominal` is the nominal trajectory under `controls`, with one value a stage in each field."""
        model, outdoor_c = inputs.model, inputs.disturbances.stages.outdoor_c
        self._programme = programme = Programme(outdoor_c.size)
        self._zones = {
            name: ZoneComponent(
                programme, inputs, name, nominal.zones[name], controls.ventilation[zone.air_handler], prices
            )
            for name, zone in model.zones.items()
        }
        self._handlers = {
            name: AirHandlerComponent(
                programme,
                inputs,
                name,
                [self._zones[zone] for zone in model.served_by(name)],
                nominal,
                controls,
            )
            for name in model.air_handlers
        }
        zones, handlers = self._zones.values(), self._handlers.values()
        electric_kw: Quantity = model.standby_kw + sum(handler.fan_kw for handler in handlers)
        fuel_kw: Quantity = 0.0
        for name in model.chillers:
            load_kw = sum(zone.coil_load_kw for zone in zones if zone.model.chiller == name)
            load_kw += sum(handler.cooling_kw for handler in handlers if handler.model.chiller == name)
            electric_kw = electric_kw + chiller_power(programme, inputs, name, load_kw, controls)
        for name, source in model.heat_sources.items():
            load_kw = sum(zone.heating for zone in zones if zone.model.heat_source == name)
            load_kw = load_kw + sum(
                handler.heating_kw for handler in handlers if handler.model.heat_source == name
            )
            bought_kw = load_kw / plant.heating_efficiency(source, outdoor_c)
            electric_kw, fuel_kw = (
                (electric_kw, fuel_kw + bought_kw)
                if source.burns_fuel
                else (electric_kw + bought_kw, fuel_kw)
            )
        self._meter = MeterComponent(programme, inputs, electric_kw, fuel_kw, charges)

    def solve(self) -> Solution:
        """Raises Unsolved."""
        self._programme.solve()
        value, meter = self._programme.value, self._meter
        return Solution(
            {name: self._zone_solution(zone) for name, zone in self._zones.items()},
            {name: value(handler.ventilation) for name, handler in self._handlers.items()},
            {
                name: value(handler.air.flow * handler.air.outdoor_share)
                for name, handler in self._handlers.items()
            },
            value(meter.electric_kw),
            value(meter.fuel_kw),
            np.min([value(each) for each in (np.inf, *meter.headroom_kw)], axis=0) < 0.01,
        )

    def _zone_solution(self, zone: ZoneComponent) -> ZoneSolution:
        programme, value, handler = (
            self._programme,
            self._programme.value,
            self._handlers[zone.model.air_handler],
        )
        heating_kw, temperature = value(zone.heating), value(zone.temperature)
        if handler.model.mixes:
            flow = value(zone.flow)
            opened = flow > np.maximum(zone.min_flow, value(handler.ventilation)) + TRIAL_FLOW / 2
            cooling_kw = opened * np.maximum(
                -equations.supplied_heat(zone.model, flow, value(handler.air.temperature), temperature), 0
            )
            saturated = flow > 0.99
        else:
            cooling_kw, saturated = value(zone.cooling), programme.saturated(zone.cooling)
        return ZoneSolution(
            ZoneState(temperature, value(zone.mass), value(zone.emitter_kw), combined(value, zone.levels)),
            heating_kw,
            cooling_kw,
            saturated | programme.saturated(zone.heating),
            zone.idle_kw,
        )
