"""The zone's balances run forward, stage by stage, under a thermostat."""

from collections.abc import Callable
from typing import NamedTuple

from edge_agent.building import equations
from edge_agent.building.parameters import ZoneModel
from edge_agent.core.arrays import Quantity


class ZoneState(NamedTuple):
    temperature: float  # °C
    mass: float  # °C
    co2: float  # ppm above outdoors
    humidity_ratio: float  # g/kg


class Stage(NamedTuple):
    """What holds for one stretch of time."""

    hours: float
    outdoor: float  # °C
    outdoor_humidity_ratio: float
    heat_load: float  # kW
    co2_generation: float  # ppm an hour
    moisture_load: float  # g/kg an hour
    low: float  # the temperatures at which the plant steps in
    high: float
    heating_max: float  # kW
    cooling_max: float


class TrajectoryPoint(NamedTuple):
    """A stage's end state, and what the plant did to get there."""

    temperature: Quantity
    mass: Quantity
    co2: Quantity
    humidity_ratio: Quantity
    ventilation: Quantity
    plant_heat: Quantity  # kW; cooling is negative

    @property
    def state(self) -> ZoneState:
        return ZoneState(self.temperature, self.mass, self.co2, self.humidity_ratio)


Policy = Callable[[int, ZoneState, Stage], tuple[float, float]]  # gives ventilation and the plant's heat


def simulate(
    model: ZoneModel, state: ZoneState, stages: list[Stage], policy: Policy
) -> list[TrajectoryPoint]:
    points = []
    for index, stage in enumerate(stages):
        points.append(advance(model, state, stage, *policy(index, state, stage)))
        state = points[-1].state
    return points


def advance(
    model: ZoneModel, state: ZoneState, stage: Stage, ventilation: float, plant_heat: float
) -> TrajectoryPoint:
    """The plant gives `plant_heat`, or what it takes to hold the band, as far as it can."""
    changes = equations.air_change_rate(model, ventilation, stage.co2_generation)
    floating, kw_per_k = _floating(model, state, stage, changes)
    plant_heat = min(max(plant_heat, (stage.low - floating) * kw_per_k), (stage.high - floating) * kw_per_k)
    # The coil's capacity serves the latent load too.
    coldest = min(floating + plant_heat / kw_per_k, state.temperature)
    sensible_max = stage.cooling_max / (1 + equations.latent_kw(model, 1.0, coldest, state.humidity_ratio))
    plant_heat = min(max(plant_heat, -sensible_max), stage.heating_max)
    temperature = floating + plant_heat / kw_per_k

    def humidity_ratio(coil: tuple[float, float]) -> float:
        balance = equations.moisture_balance(changes, stage.outdoor_humidity_ratio, stage.moisture_load, coil)
        return float(balance.step(state.humidity_ratio, stage.hours))

    undried = humidity_ratio((0.0, 0.0))
    return TrajectoryPoint(
        temperature,
        equations.mass_balance(model, temperature, stage.outdoor).step(state.mass, stage.hours),
        equations.co2_balance(changes, 0.0, stage.co2_generation).step(state.co2, stage.hours),
        humidity_ratio(equations.coil_link(model, max(-plant_heat, 0), temperature, undried)),
        ventilation,
        plant_heat,
    )


def _floating(model: ZoneModel, state: ZoneState, stage: Stage, changes: float) -> tuple[float, float]:
    """The temperature at the stage's end with the plant idle, and the heat that moves it by 1 K.

    The air and the mass are solved together: the heat that is missing is linear in the end temperature.
    """

    def missing_kw(end: float) -> float:
        mass = equations.mass_balance(model, end, stage.outdoor).step(state.mass, stage.hours)
        balance = equations.heat_balance(model, changes, stage.outdoor, mass, stage.heat_load)
        return float(balance.residual(end, (end - state.temperature) / stage.hours))

    to_hold = missing_kw(state.temperature)
    kw_per_k = missing_kw(state.temperature + 1) - to_hold
    return state.temperature - to_hold / kw_per_k, kw_per_k


def ventilation_for(model: ZoneModel, state: ZoneState, stage: Stage, co2: float) -> float:
    """What ends the stage at `co2` above outdoors. The CO2 balance is linear in the ventilation."""

    def residual(ventilation: float) -> float:
        changes = equations.air_change_rate(model, ventilation, stage.co2_generation)
        balance = equations.co2_balance(changes, 0.0, stage.co2_generation)
        return float(balance.residual(co2, (co2 - state.co2) / stage.hours))

    return residual(0) / (residual(0) - residual(1))
