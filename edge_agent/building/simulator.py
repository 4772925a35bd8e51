"""A system run forward by one stage, under its own thermostats and sequences.

Every value may be a float or an array, so one call can cover many times, many candidate set-points or
many trial parameters. The planner, the estimator and identification all use this one step:

1. Each zone floats, as if the plant were off.
2. Its box opens, or its coil and heater work, as far as the set-points ask.
3. Water, CO2 and dust follow the flows that result.
4. The loads add up to electricity and fuel.

Temperatures are those at the thermostat, which is the air sensor's reading less its offset.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from edge_agent.building import equations, plant
from edge_agent.building.parameters import AirHandlerModel, BuildingModel, TracerName, ZoneModel
from edge_agent.building.plant import TRICKLE, SupplyAir
from edge_agent.core.arrays import Quantity

Levels = Mapping[TracerName, Quantity]


class ZoneState(NamedTuple):
    temperature: Quantity
    mass: Quantity
    emitter_kw: Quantity
    levels: Levels  # only the tracers that stand here are simulated


class ZoneLoads(NamedTuple):
    heat_kw: Quantity
    crowd: Quantity  # ppm of CO2 an hour
    sources: Levels  # of each tracer, an hour
    heating_max_kw: Quantity
    cooling_max_kw: Quantity


class Stage(NamedTuple):
    """What the planner cannot change, for one stretch of time."""

    hours: Quantity
    outdoor_c: Quantity
    outdoor: Levels
    zones: Mapping[str, ZoneLoads]


class Thermostat(NamedTuple):
    heating_setpoint: Quantity
    cooling_setpoint: Quantity
    # What a plan wants given beyond that, to store heat or cold.
    heating_min_kw: Quantity = 0.0
    cooling_min_kw: Quantity = 0.0


class Controls(NamedTuple):
    zones: Mapping[str, Thermostat]
    ventilation: Mapping[str, Quantity]  # these two by air handler
    supply_setpoint: Mapping[str, Quantity]
    water_c: Mapping[str, Quantity]  # by chiller


class ZonePoint(NamedTuple):
    state: ZoneState
    flow: Quantity
    heating_kw: Quantity
    cooling_kw: Quantity  # sensible, by the zone's own coil
    kw_per_k: Quantity  # the heat that would have moved the end of the stage by 1 K


class TrajectoryPoint(NamedTuple):
    """A stage's end state, and what the plant did to get there."""

    zones: Mapping[str, ZonePoint]
    air: Mapping[str, SupplyAir]
    economising: Mapping[str, Quantity]
    chiller_load_kw: Mapping[str, Quantity]
    electric_kw: Quantity
    fuel_kw: Quantity

    @property
    def states(self) -> dict[str, ZoneState]:
        return {name: zone.state for name, zone in self.zones.items()}


def advance(
    model: BuildingModel, states: Mapping[str, ZoneState], stage: Stage, controls: Controls
) -> TrajectoryPoint:
    zones, air, economising = {}, {}, {}
    cooling_kw: dict[str, Quantity] = dict.fromkeys(model.chillers, 0.0)
    heating_kw: dict[str, Quantity] = dict.fromkeys(model.heat_sources, 0.0)
    electric_kw, fuel_kw = model.standby_kw, 0.0
    for name, handler in model.air_handlers.items():
        served = {
            zone: _Zone(model.zones[zone], states[zone], stage, stage.zones[zone], controls.zones[zone])
            for zone in model.served_by(name)
        }
        air[name], economising[name] = _supply(model, name, list(served.values()), stage, controls)
        for zone in served.values():
            zone.condition(air[name].temperature, handler.mixes)
        condensed = _carry_tracers(handler, list(served.values()), air[name])
        electric_kw = electric_kw + plant.fan_kw(handler, air[name].flow)
        if handler.mixes:
            kw_per_k = sum(zone.model.supply_kw_per_k for zone in served.values())
            cooling_kw[handler.chiller] = cooling_kw[handler.chiller] + plant.coil_kw(
                kw_per_k, air[name], condensed
            )
            preheat_kw = kw_per_k * air[name].flow * air[name].heated_k
            heating_kw[handler.heat_source] = heating_kw[handler.heat_source] + preheat_kw
        for zone_name, zone in served.items():
            zones[zone_name] = zone.point()
            cooling_kw[zone.model.chiller] = cooling_kw[zone.model.chiller] + zone.coil_load_kw()
            heating_kw[zone.model.heat_source] = heating_kw[zone.model.heat_source] + zone.heating_kw
    for name, chiller in model.chillers.items():
        cop = plant.chiller_cop(chiller, stage.outdoor_c, controls.water_c[name])
        electric_kw = electric_kw + cooling_kw[name] / cop + plant.running_kw(chiller, cooling_kw[name])
    for name, source in model.heat_sources.items():
        bought_kw = heating_kw[name] / plant.heating_efficiency(source, stage.outdoor_c)
        electric_kw, fuel_kw = (
            (electric_kw, fuel_kw + bought_kw) if source.burns_fuel else (electric_kw + bought_kw, fuel_kw)
        )
    return TrajectoryPoint(zones, air, economising, cooling_kw, electric_kw, fuel_kw)


class _Zone:
    """One zone while its stage is being worked out."""

    def __init__(
        self, model: ZoneModel, state: ZoneState, stage: Stage, loads: ZoneLoads, thermostat: Thermostat
    ) -> None:
        self.model, self.state, self.stage, self.loads, self.thermostat = (
            model,
            state,
            stage,
            loads,
            thermostat,
        )
        self.flow: Quantity = 0.0
        self.weight: Quantity = 0.0  # of its air in the return air
        self.heating_kw: Quantity = 0.0
        self.cooling_kw: Quantity = 0.0
        self.levels: dict[TracerName, Quantity] = {}
        # The air and the mass are solved together: the heat that is missing is linear in the end temperature.
        gain = loads.heat_kw + equations.emitter_balance(model, 0.0).step(state.emitter_kw, stage.hours)
        to_hold = self._missing_kw(state.temperature, gain)
        self.kw_per_k = self._missing_kw(state.temperature + 1, gain) - to_hold
        self.temperature = state.temperature - to_hold / self.kw_per_k

    def _missing_kw(self, end_c: Quantity, gain: Quantity) -> Quantity:
        """What the plant would have to add to the load and the emitter's stored heat, to end at `end_c`."""
        model, state, stage = self.model, self.state, self.stage
        mass = equations.mass_balance(model, end_c, stage.outdoor_c).step(state.mass, stage.hours)
        balance = equations.heat_balance(model, gain, self.loads.crowd, stage.outdoor_c, mass)
        return balance.residual(end_c, (end_c - state.temperature) / stage.hours)

    def open_box(self, supply_c: Quantity, min_flow: Quantity) -> None:
        """The flow that holds the cooling set-point, or that gives the cooling that is wanted."""
        setpoint, wanted_kw = self.thermostat.cooling_setpoint, self.thermostat.cooling_min_kw
        needed_kw = np.maximum((self.temperature - setpoint) * self.kw_per_k, wanted_kw)
        drop_k = np.maximum(self.temperature - needed_kw / self.kw_per_k - supply_c, 0.5)
        full_kw_per_k = self.model.supply_kw_per_k
        self.flow = np.minimum(np.maximum(needed_kw / (full_kw_per_k * drop_k), min_flow), 1.0)
        self.weight = full_kw_per_k * (self.flow + TRICKLE)

    def condition(self, supply_c: Quantity, cooled_by_supply: bool) -> None:
        """Take in the supply air, then let the coil and the heater answer the thermostat."""
        model = self.model
        self.kw_per_k = self.kw_per_k + model.supply_kw_per_k * self.flow
        supplied_kw = equations.supplied_heat(model, self.flow, supply_c, self.temperature)
        self.temperature = self.temperature + supplied_kw / self.kw_per_k
        if not cooled_by_supply:
            self._cool()
        self._heat()

    def _cool(self) -> None:
        """The set-point that a cooling power stands for is linear in that power, so it can be solved for."""
        model, thermostat = self.model, self.thermostat
        idle, one_kw = (
            equations.cooling_setpoint(model, self.temperature - kw / self.kw_per_k, kw) for kw in (0.0, 1.0)
        )
        asked_kw = (thermostat.cooling_setpoint - idle) / (one_kw - idle)
        capacity_kw = self.loads.cooling_max_kw * (self.flow if model.fan_needed else 1.0)
        if "humidity_ratio" in self.state.levels:  # the coil's capacity serves the latent load too
            ratio = self.state.levels["humidity_ratio"]
            capacity_kw = capacity_kw / (1 + equations.latent_kw(model, 1.0, self.state.temperature, ratio))
        self.cooling_kw = np.minimum(np.maximum(asked_kw, thermostat.cooling_min_kw), capacity_kw)
        self.temperature = self.temperature - self.cooling_kw / self.kw_per_k

    def _heat(self) -> None:
        """The same for heat, of which only a part reaches the air within the stage."""
        model, thermostat = self.model, self.thermostat
        k_per_kw = equations.emitter_balance(model, 1.0).step(0.0, self.stage.hours) / self.kw_per_k
        idle, one_kw = (
            equations.heating_setpoint(model, self.temperature + kw * k_per_kw, kw) for kw in (0.0, 1.0)
        )
        asked_kw = (thermostat.heating_setpoint - idle) / (one_kw - idle)
        self.heating_kw = np.minimum(
            np.maximum(asked_kw, thermostat.heating_min_kw), self.loads.heating_max_kw
        )
        self.temperature = self.temperature + self.heating_kw * k_per_kw

    def tracer_balance(self, name: TracerName, supply: Quantity) -> equations.Balance:
        tracer, loads = self.model.tracers[name], self.loads
        outdoor = self.stage.outdoor[name] if tracer.follows_outdoor else 1.0
        return equations.tracer_balance(
            self.model, tracer, loads.sources[name], loads.crowd, outdoor, self.flow, supply
        )

    def dry_by_own_coil(self, supply_ratio: Quantity) -> None:
        """Take the water's step again, with the coil at work on the level that the air would have reached."""
        coil = equations.coil_link(
            self.model, self.cooling_kw, self.temperature, self.levels["humidity_ratio"]
        )
        balance = self.tracer_balance("humidity_ratio", supply_ratio).linked(coil)
        self.levels["humidity_ratio"] = balance.step(self.state.levels["humidity_ratio"], self.stage.hours)

    def coil_load_kw(self) -> Quantity:
        if "humidity_ratio" not in self.levels:
            return self.cooling_kw
        ratio = self.levels["humidity_ratio"]
        return self.cooling_kw + equations.latent_kw(self.model, self.cooling_kw, self.temperature, ratio)

    def point(self) -> ZonePoint:
        model, state, stage = self.model, self.state, self.stage
        mass = equations.mass_balance(model, self.temperature, stage.outdoor_c).step(state.mass, stage.hours)
        emitter_kw = equations.emitter_balance(model, self.heating_kw).step(state.emitter_kw, stage.hours)
        end = ZoneState(self.temperature, mass, emitter_kw, self.levels)
        return ZonePoint(end, self.flow, self.heating_kw, self.cooling_kw, self.kw_per_k)


def _supply(
    model: BuildingModel, name: str, zones: list[_Zone], stage: Stage, controls: Controls
) -> tuple[SupplyAir, Quantity]:
    """Set each zone's flow. The flows and the supply temperature depend on each other, hence two rounds."""
    handler, ventilation = model.air_handlers[name], controls.ventilation[name]
    if not handler.mixes:
        for zone in zones:
            zone.flow = ventilation
        return SupplyAir(ventilation, 1.0, stage.outdoor_c, 0.0, 0.0), False
    setpoint, water_c = controls.supply_setpoint[name], controls.water_c[handler.chiller]
    supply_c, min_flow = setpoint, plant.min_flow(handler, ventilation)
    leaving_c = [(z, np.minimum(z.state.temperature, z.thermostat.cooling_setpoint)) for z in zones]
    ratios = [(z, z.state.levels["humidity_ratio"]) for z in zones if "humidity_ratio" in z.state.levels]
    outdoor_ratio = stage.outdoor.get("humidity_ratio")
    for _ in range(2):
        for zone in zones:
            zone.open_box(supply_c, min_flow)
        flow = plant.weighted_mean([(zone.model.supply_kw_per_k, zone.flow) for zone in zones])
        return_c, return_ratio = _returned(leaving_c), _returned(ratios) if ratios else None
        economising = plant.economiser_allowed(
            handler, stage.outdoor_c, outdoor_ratio, return_c, return_ratio
        )
        air = plant.condition_air(
            handler, flow, ventilation, return_c, stage.outdoor_c, economising, setpoint, water_c
        )
        supply_c = air.temperature
    return air, economising


def _returned(values: list[tuple[_Zone, Quantity]]) -> Quantity:
    """Of the return air, given each zone's own."""
    return plant.weighted_mean([(zone.weight, value) for zone, value in values])


def _carry_tracers(handler: AirHandlerModel, zones: list[_Zone], air: SupplyAir) -> Quantity:
    """Move each zone's tracers to the stage's end. Returns what the air handler condenses, in g/kg."""
    condensed = 0.0
    for name in dict.fromkeys([name for zone in zones for name in zone.state.levels]):
        sensed = [zone for zone in zones if name in zone.state.levels]
        tracers = [_Tracer(name, zone, air) for zone in sensed]
        returned = _return_level(tracers) if handler.mixes else 0.0
        for zone, tracer in zip(sensed, tracers, strict=True):
            supply = tracer.mixed(returned)
            if name == "humidity_ratio":
                supply = plant.dried_ratio(handler, air, supply)
            zone.levels[name] = tracer.end_level(supply)
        if name == "humidity_ratio" and handler.mixes:
            # The return air is drier than was assumed above, so less condenses.
            returned = _returned([(zone, zone.levels[name]) for zone in sensed])
            condensed = np.maximum(tracers[0].mixed(returned) - supply, 0.0)
        elif name == "humidity_ratio":
            for tracer in tracers:
                tracer.zone.dry_by_own_coil(tracer.mixed(returned))
    return condensed


class _Tracer:
    """One tracer in one zone. Both the supply air's level s and the zone's end level x are linear:

    s = fresh + recirculated · r, before any drying, where r is the return air's level
    x = unsupplied + per_supply · s
    """

    def __init__(self, name: TracerName, zone: _Zone, air: SupplyAir) -> None:
        tracer, balance, hours = zone.model.tracers[name], zone.tracer_balance(name, 0.0), zone.stage.hours
        outdoor = zone.stage.outdoor[name] if tracer.follows_outdoor else 1.0
        self.zone = zone
        self.fresh = equations.mixed_level(tracer, air.outdoor_share, outdoor, 0.0)
        self.recirculated = equations.mixed_level(tracer, air.outdoor_share, 0.0, 1.0)
        self.unsupplied = balance.step(zone.state.levels[name], hours)
        self.per_supply = zone.model.supply_changes * zone.flow / balance.stiffness(hours)

    def mixed(self, returned: Quantity) -> Quantity:
        return self.fresh + self.recirculated * returned

    def end_level(self, supply: Quantity) -> Quantity:
        return self.unsupplied + self.per_supply * supply


def _return_level(tracers: list[_Tracer]) -> Quantity:
    """Each zone ends at α + β·r, where r is the return air's level. r is their mean, so r = ᾱ / (1 − β̄)."""
    alphas = [(each.zone, each.end_level(each.fresh)) for each in tracers]
    betas = [(each.zone, each.per_supply * each.recirculated) for each in tracers]
    return _returned(alphas) / (1 - _returned(betas))
