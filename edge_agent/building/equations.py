"""A zone's physics, written once: a resistance-capacitance (RC) model of heat, CO2, water and dust.

Every balance has the form

    capacity · dx/dt = gain + Σ conductance · (other − x)

The estimator takes its residual, the simulator its implicit Euler step, and the optimiser its tangent.
Time is in hours, heat in kW and temperature in °C. Arguments are floats, arrays or `Affine` values.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.building.parameters import HARMONICS, Tracer, ZoneModel
from edge_agent.building.psychrometrics import LATENT_K_PER_G
from edge_agent.core.arrays import Floats, Quantity

MIN_COIL_DROP_K = 3.0


class Balance(NamedTuple):
    capacity: Quantity
    gain: Quantity
    links: list[tuple[Quantity, Quantity]]  # each a conductance, and the value at its other end

    def flow(self, x: Quantity) -> Quantity:
        """The right-hand side."""
        total = self.gain
        for conductance, other in self.links:
            total = total + conductance * (other - x)
        return total

    def residual(self, x: Quantity, rate: Quantity) -> Quantity:
        """The gain that is missing if x changes by `rate` an hour."""
        return self.capacity * rate - self.flow(x)

    def stiffness(self, hours: Quantity) -> Quantity:
        """The gain that moves the end of a step by one unit."""
        total = self.capacity / hours
        for conductance, _ in self.links:
            total = total + conductance
        return total

    def linked(self, link: tuple[Quantity, Quantity]) -> "Balance":
        return Balance(self.capacity, self.gain, [*self.links, link])

    def step(self, x: Quantity, hours: Quantity) -> Quantity:
        """x after an implicit Euler step, which is stable at any length."""
        return x + self.flow(x) / self.stiffness(hours)


def leak_rate(zone: ZoneModel, crowd: Quantity) -> Quantity:
    """l = l0 + l1·g, in air changes an hour: the leaks, and the doors that a crowd opens."""
    return zone.leakage + zone.door_leakage * np.maximum(crowd, 0)


def usual_heat_load(
    zone: ZoneModel, utc_hour: Floats, is_open: Quantity, crowd: Quantity, sun: Quantity
) -> Quantity:
    """People, lights and the sun, in kW. `sun` is the irradiance above the usual, in kW/m²."""
    angles = np.multiply.outer(np.arange(1, HARMONICS + 1), utc_hour * (2 * np.pi / 24))
    shapes = (1.0, *np.cos(angles), *np.sin(angles))
    daily = sum(kw * shape for kw, shape in zip(zone.daily_kw, shapes, strict=True))
    return daily + zone.open_kw * is_open + zone.crowd_kw * crowd + zone.sun_kw * sun


def heat_balance(
    zone: ZoneModel, gain: Quantity, crowd: Quantity, outdoor_c: Quantity, mass_c: Quantity
) -> Balance:
    """C·dT/dt = gain + (U + ρ·l)·(To − T) + H·(M − T), in kW. ρ is the heat capacity of the zone's air.

    The gain holds the load, the emitter's heat, and `supplied_heat`, less the cooling of the zone's own coil.
    """
    to_outdoors = zone.envelope_kw_per_k + zone.air_kwh_per_k * leak_rate(zone, crowd)
    links = [(to_outdoors, outdoor_c), (zone.mass_kw_per_k, mass_c)]
    return Balance(zone.air_kwh_per_k * zone.furnishing, gain, links)


def supplied_heat(zone: ZoneModel, flow: Quantity, supply_c: Quantity, temperature: Quantity) -> Quantity:
    """ρ·a·f·(Ts − T), in kW, where f is the zone's share of its full flow."""
    return zone.supply_kw_per_k * flow * (supply_c - temperature)


def mass_balance(zone: ZoneModel, temperature: Quantity, outdoor_c: Quantity) -> Balance:
    """τ·dM/dt = (1 − b)·(T − M) + b·(To − M), in kelvin."""
    share = zone.mass_outdoor_share
    return Balance(zone.mass_lag_h, 0.0, [(1 - share, temperature), (share, outdoor_c)])


def emitter_balance(zone: ZoneModel, heating_kw: Quantity) -> Balance:
    """τe·dE/dt = Q − E: the heat E that reaches the air lags the heat Q that is bought."""
    return Balance(zone.heating_lag_h, 0.0, [(1.0, heating_kw)])


def heating_setpoint(zone: ZoneModel, temperature: Quantity, heating_kw: Quantity) -> Quantity:
    """At which a proportional thermostat gives this heat: Q = capacity · (set-point + lift − T) / band."""
    return (
        temperature
        + heating_kw * (zone.heating_band_k / np.maximum(zone.heating_kw, 1e-6))
        - zone.heating_lift_k
    )


def cooling_setpoint(zone: ZoneModel, temperature: Quantity, cooling_kw: Quantity) -> Quantity:
    """The same for the zone's own coil: Q = capacity · (T − set-point) / band."""
    return temperature - cooling_kw * (zone.cooling_band_k / np.maximum(zone.cooling_kw, 1e-6))


def tracer_source(tracer: Tracer, is_open: Quantity, crowd: Quantity) -> Quantity:
    return tracer.steady + tracer.while_open * is_open + tracer.crowd * crowd


def tracer_balance(
    zone: ZoneModel,
    tracer: Tracer,
    source: Quantity,
    crowd: Quantity,
    outdoor: Quantity,
    flow: Quantity,
    supply: Quantity,
) -> Balance:
    """dx/dt = source + l·(p·xo − x) + a·f·(xs − x) − s·x, for water, CO2 and dust alike."""
    leaks = (leak_rate(zone, crowd), tracer.leak_share * outdoor)
    return Balance(1.0, source, [leaks, (zone.supply_changes * flow, supply), (tracer.settling, 0.0)])


def mixed_level(tracer: Tracer, outdoor_share: Quantity, outdoor: Quantity, returned: Quantity) -> Quantity:
    """A tracer in the supply air, after the mixing box and the filter."""
    return (
        tracer.supply_share * outdoor_share * outdoor + tracer.recirculated * (1 - outdoor_share) * returned
    )


def coil_link(
    zone: ZoneModel, cooling_kw: Quantity, temperature: Quantity, ratio: Quantity
) -> tuple[Quantity, Quantity]:
    """How often an hour the air passes the zone's own coil, and the humidity ratio that it leaves with.

    passes = Q / (ρ·(T − Tcoil)). A coil never adds water, so air that is drier than it leaves as it came.
    """
    drop = np.maximum(temperature - zone.coil_c, MIN_COIL_DROP_K)
    return cooling_kw / (zone.air_kwh_per_k * drop), np.minimum(zone.coil_humidity_ratio, ratio)


def latent_kw(zone: ZoneModel, cooling_kw: Quantity, temperature: Quantity, ratio: Quantity) -> Quantity:
    """The heat of the water that condenses on the zone's own coil while it gives this sensible cooling."""
    passes, leaving = coil_link(zone, cooling_kw, temperature, ratio)
    return LATENT_K_PER_G * zone.air_kwh_per_k * passes * (ratio - leaving)
