"""The zone's balances run forward, block by block, by the implicit Euler method."""

from collections.abc import Callable
from typing import NamedTuple

from edge_agent.building.parameters import MIN_COIL_DROP_K, ZoneModel
from edge_agent.building.psychrometrics import LATENT_K_PER_G
from edge_agent.core.arrays import clip


class Hall(NamedTuple):
    temperature: float
    mass: float
    co2: float  # above outdoors
    water: float


class Block(NamedTuple):
    hours: float
    outdoor: float
    outdoor_water: float
    leakage: float
    heat_load: float
    crowd: float
    water_load: float
    low: float  # the temperatures at which the plant steps in
    high: float
    heating_max: float
    cooling_max: float


class Moment(NamedTuple):
    """A block's end state, and what the plant did to get there."""

    temperature: float
    mass: float
    co2: float
    water: float
    ventilation: float
    plant_heat: float

    @property
    def hall(self) -> Hall:
        return Hall(*self[:4])


Policy = Callable[[int, Hall, Block], tuple[float, float]]  # gives ventilation and the plant's heat


def simulate(model: ZoneModel, hall: Hall, blocks: list[Block], policy: Policy) -> list[Moment]:
    moments = []
    for index, block in enumerate(blocks):
        moments.append(advance(model, hall, block, *policy(index, hall, block)))
        hall = moments[-1].hall
    return moments


def advance(model: ZoneModel, hall: Hall, block: Block, ventilation: float, plant_heat: float) -> Moment:
    """The plant gives `plant_heat`, or what it takes to hold the band, as far as it can."""
    heat, machines, rate = model.heat, model.machines, 1 / block.hours
    exchange = model.air.changes * ventilation + block.leakage
    following = block.hours / (block.hours + heat.mass_lag_h)
    from_air = following * (1 - heat.mass_outdoor_share)
    mass = (1 - following) * hall.mass + (following - from_air) * block.outdoor

    inertia = heat.air_kwh_per_k * heat.furnishing * rate
    outward = heat.envelope_kw_per_k + heat.air_kwh_per_k * exchange
    stiffness = inertia + outward + heat.mass_kw_per_k * (1 - from_air)
    pull = inertia * hall.temperature + outward * block.outdoor + heat.mass_kw_per_k * mass + block.heat_load
    plant_heat = clip(plant_heat, (block.low * stiffness - pull, block.high * stiffness - pull))
    drop = max(min((pull + plant_heat) / stiffness, hall.temperature) - machines.coil_c, MIN_COIL_DROP_K)
    latent_share = LATENT_K_PER_G * max(hall.water - machines.coil_water, 0) / drop
    plant_heat = clip(plant_heat, (-block.cooling_max / (1 + latent_share), block.heating_max))
    temperature = (pull + plant_heat) / stiffness

    gained = hall.water * rate + block.water_load + exchange * block.outdoor_water
    through_coil = (
        max(-plant_heat, 0) / heat.air_kwh_per_k / max(temperature - machines.coil_c, MIN_COIL_DROP_K)
    )
    dried = (gained + through_coil * machines.coil_water) / (rate + exchange + through_coil)
    water = min(gained / (rate + exchange), dried)
    co2 = (hall.co2 * rate + block.crowd) / (rate + exchange)
    return Moment(temperature, mass + from_air * temperature, co2, water, ventilation, plant_heat)


def ventilation_for(model: ZoneModel, hall: Hall, block: Block, co2: float) -> float:
    """What ends the block at `co2` above outdoors."""
    exchange = ((hall.co2 - co2) / block.hours + block.crowd) / co2
    return (exchange - block.leakage) / model.air.changes
