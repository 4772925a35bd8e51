"""The zone's physics, written once: a resistance-capacitance (RC) model of heat, CO2, water and dust.

Every balance has the form

    capacity · dx/dt = gain + Σ conductance · (other − x)

The estimator takes its residual, the simulator its implicit Euler step, and the optimiser its tangent.
Time is in hours, heat in kW and temperature in °C. Arguments are floats, arrays or `Affine` values.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.building.parameters import Dust, ZoneModel
from edge_agent.building.psychrometrics import LATENT_K_PER_G
from edge_agent.core.arrays import Quantity

MIN_COIL_DROP_K = 3.0


class Balance(NamedTuple):
    capacity: Quantity
    gain: Quantity
    links: list[tuple[Quantity, Quantity]]  # each a conductance, and the value at its other end

    def flow(self, x: Quantity) -> Quantity:
        """The right-hand side."""
        return self.gain + sum(conductance * (other - x) for conductance, other in self.links)

    def residual(self, x: Quantity, rate: Quantity) -> Quantity:
        """The gain that is missing if x changes by `rate` an hour."""
        return self.capacity * rate - self.flow(x)

    def stiffness(self, hours: Quantity) -> Quantity:
        """The gain that moves the end of a step by one unit."""
        return self.capacity / hours + sum(conductance for conductance, _ in self.links)

    def step(self, x: Quantity, hours: Quantity) -> Quantity:
        """x after an implicit Euler step, which is stable at any length."""
        return x + self.flow(x) / self.stiffness(hours)


def air_change_rate(model: ZoneModel, ventilation: Quantity, co2_generation: Quantity) -> Quantity:
    """n = a·v + l0 + l1·g, an hour: the fan, the leaks, and the doors that a crowd opens."""
    return model.air.changes * ventilation + model.air.leaks(co2_generation)


def heat_balance(
    model: ZoneModel, changes: Quantity, outdoor: Quantity, mass: Quantity, gain: Quantity
) -> Balance:
    """C·dT/dt = gain + (U + ρ·n)·(To − T) + H·(M − T), in kW. ρ is the heat capacity of the zone's air."""
    heat = model.heat
    to_outdoors = heat.envelope_kw_per_k + heat.air_kwh_per_k * changes
    return Balance(
        heat.air_kwh_per_k * heat.furnishing, gain, [(to_outdoors, outdoor), (heat.mass_kw_per_k, mass)]
    )


def mass_balance(model: ZoneModel, temperature: Quantity, outdoor: Quantity) -> Balance:
    """τ·dM/dt = (1 − b)·(T − M) + b·(To − M), in kelvin."""
    share = model.heat.mass_outdoor_share
    return Balance(model.heat.mass_lag_h, 0.0, [(1 - share, temperature), (share, outdoor)])


def co2_balance(changes: Quantity, outdoor_ppm: Quantity, co2_generation: Quantity) -> Balance:
    """dC/dt = g + n·(Co − C), in ppm an hour."""
    return Balance(1.0, co2_generation, [(changes, outdoor_ppm)])


def moisture_balance(
    changes: Quantity, outdoor: Quantity, gain: Quantity, coil: tuple[Quantity, Quantity]
) -> Balance:
    """dW/dt = gain + n·(Wo − W) + p·(Wcoil − W), in g/kg an hour. `coil` is the link (p, Wcoil)."""
    return Balance(1.0, gain, [(changes, outdoor), coil])


def coil_link(
    model: ZoneModel, cooling_kw: Quantity, temperature: Quantity, humidity_ratio: Quantity
) -> tuple[Quantity, Quantity]:
    """How often an hour the zone's air passes the cooling coil, and the humidity ratio it leaves with.

    p = Q / (ρ·(T − Tcoil)). A coil never adds water, so air that is drier than it leaves as it came.
    """
    plant = model.plant
    drop = np.maximum(temperature - plant.coil_c, MIN_COIL_DROP_K)
    return cooling_kw / (model.heat.air_kwh_per_k * drop), np.minimum(
        plant.coil_humidity_ratio, humidity_ratio
    )


def latent_kw(
    model: ZoneModel, cooling_kw: Quantity, temperature: Quantity, humidity_ratio: Quantity
) -> Quantity:
    """The heat of the water that condenses on the coil while it gives this sensible cooling."""
    passes, leaving = coil_link(model, cooling_kw, temperature, humidity_ratio)
    return LATENT_K_PER_G * model.heat.air_kwh_per_k * passes * (humidity_ratio - leaving)


def dust_balance(
    model: ZoneModel, dust: Dust, ventilation: Quantity, outdoor: Quantity, co2_generation: Quantity
) -> Balance:
    """dP/dt = Po·(p1·a·v + p2·leaks) + p3·g − (n + p4)·P, in µg/m³ an hour."""
    let_in = dust.supply_share * model.air.changes * ventilation + dust.leak_share * model.air.leaks(
        co2_generation
    )
    gain = (outdoor if dust.follows_outdoor else 1.0) * let_in + dust.crowd * co2_generation
    return Balance(1.0, gain, [(air_change_rate(model, ventilation, co2_generation) + dust.settling, 0.0)])
