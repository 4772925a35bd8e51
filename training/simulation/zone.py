"""A simulated zone: its heat, water, CO2 and dust, moved by explicit Euler steps of a few minutes at most.

It is richer than the building model on purpose, so that the planner never meets its own equations. The mass
has a surface and a core, and part of the sun lands on the surface. Rates are per hour, and heat is in kW.

    air      C·dT/dt  = gains + (U + ρ·leaks)·(To − T) + ρ·supply·(Ts − T) − H·(T − S) + heater − coil
    surface  Cs·dS/dt = H·(T − S) − K·(S − M) + sun
    core     Cm·dM/dt = K·(S − M) + G·(To − M)
"""

from dataclasses import dataclass
from typing import NamedTuple

from edge_agent.control.settings import Plant
from training.simulation.air import KWH_PER_M3_K, LATENT_K, Air
from training.simulation.surroundings import Moment

PERSON_KW, PERSON_WATER, PERSON_CO2, PERSON_DUST = 0.07, 50.0, 19_000.0, 200.0  # the last three in 1 m³
SETTLING = 0.6
COIL_C, COIL_WATER, SENSIBLE_SHARE = 11.0, 7.8, 0.7  # of the zone's own coil
BOX_RESPONSE_H = 0.15


@dataclass(frozen=True)
class Fabric:
    """What no nameplate tells. The defaults suit a hall of 5,000 m³."""

    furnishing: float = 1.6  # the air node's capacity, as a multiple of the air's
    envelope_kw_per_k: float = 0.4
    leaks: float = 0.2
    surface_kw_per_k: float = 4.0
    surface_kwh_per_k: float = 25.0
    core_kw_per_k: float = 25.0
    core_kwh_per_k: float = 110.0
    core_outdoor_kw_per_k: float = 0.6
    steady_kw: float = 6.0
    open_kw: float = 0.0  # lamps and machines that run while it is open
    sun_kw: float = 5.0  # into the air, in full sun
    surface_sun_kw: float = 0.0
    crowd_share: float = 1.0  # of the station's people
    sensor_offset_k: float = 0.0  # the air sensor less the thermostat


class Supply(NamedTuple):
    air: Air
    flow: float  # as a share of the zone's full flow


class Loads(NamedTuple):
    heating_kw: float
    cooling_kw: float  # of the zone's own coil, latent heat included


class Zone:
    def __init__(self, plant: Plant, fabric: Fabric, air: Air, has_coil: bool) -> None:
        assert plant.volume_m3 and plant.airflow_m3s is not None, "a simulated zone needs its nameplates"
        self.fabric, self.air = fabric, air
        self.cooling_flow = 0.0  # the share of full flow that its variable-volume box last asked for
        self.volume_m3, self.airflow_m3s = plant.volume_m3, plant.airflow_m3s
        self._surface_c = self._core_c = air.temperature
        self._air_kwh_per_k = KWH_PER_M3_K * self.volume_m3
        self._kwh_per_k = fabric.furnishing * self._air_kwh_per_k
        self._heating_kw = plant.heating_kw or 0.0
        self._coil_kw = SENSIBLE_SHARE * (plant.cooling_kw or 0.0) * has_coil

    def _gain_kw(self, moment: Moment, is_open: bool) -> float:
        """All that warms the air, but for the plant."""
        fabric, temperature = self.fabric, self.air.temperature
        outdoor_kw_per_k = fabric.envelope_kw_per_k + fabric.leaks * self._air_kwh_per_k
        return (
            fabric.steady_kw
            + fabric.open_kw * is_open
            + PERSON_KW * fabric.crowd_share * moment.people
            + fabric.sun_kw * moment.sun
            + outdoor_kw_per_k * (moment.outdoor.temperature - temperature)
            - fabric.surface_kw_per_k * (temperature - self._surface_c)
        )

    def adjust_box(self, moment: Moment, is_open: bool, cooling_setpoint: float, supply_c: float) -> None:
        temperature = self.air.temperature
        wanted_kw = (
            self._gain_kw(moment, is_open)
            + self._kwh_per_k * (temperature - cooling_setpoint) / BOX_RESPONSE_H
        )
        full_kw = KWH_PER_M3_K * 3600 * self.airflow_m3s * max(temperature - supply_c, 1)
        self.cooling_flow = min(max(wanted_kw / full_kw, 0), 1)

    def advance(
        self, hours: float, moment: Moment, is_open: bool, supply: Supply, band: tuple[float, float]
    ) -> Loads:
        """The heater and the zone's own coil hold the air within `band`, as far as they can."""
        fabric, air, outdoor = self.fabric, self.air, moment.outdoor
        changes = supply.flow * self.airflow_m3s * 3600 / self.volume_m3
        supplied_kw = changes * self._air_kwh_per_k * (supply.air.temperature - air.temperature)
        floating_c = (
            air.temperature + hours * (self._gain_kw(moment, is_open) + supplied_kw) / self._kwh_per_k
        )
        wanted_kw = (min(max(floating_c, band[0]), band[1]) - floating_c) * self._kwh_per_k / hours
        heat_kw = min(max(wanted_kw, -self._coil_kw), self._heating_kw)
        temperature = floating_c + hours * heat_kw / self._kwh_per_k
        self._move_mass(hours, moment)

        coil_passes = max(-heat_kw, 0) / self._air_kwh_per_k / max(temperature - COIL_C, 3)
        dried = coil_passes * max(air.water - COIL_WATER, 0)
        density = fabric.crowd_share * moment.people / self.volume_m3

        def moved(level: float, source: float, supplied: float, outdoors: float) -> float:
            return level + hours * (source + changes * (supplied - level) + fabric.leaks * (outdoors - level))

        self.air = Air(
            temperature,
            moved(air.water, density * PERSON_WATER - dried, supply.air.water, outdoor.water),
            moved(air.co2, density * PERSON_CO2, supply.air.co2, outdoor.co2),
            moved(air.pm25, density * PERSON_DUST - SETTLING * air.pm25, supply.air.pm25, outdoor.pm25),
        )
        return Loads(max(heat_kw, 0), max(-heat_kw, 0) + LATENT_K * dried * self._air_kwh_per_k)

    def _move_mass(self, hours: float, moment: Moment) -> None:
        fabric = self.fabric
        absorbed_kw = fabric.surface_kw_per_k * (self.air.temperature - self._surface_c)
        absorbed_kw += fabric.surface_sun_kw * moment.sun
        inward_kw = fabric.core_kw_per_k * (self._surface_c - self._core_c)
        outward_kw = fabric.core_outdoor_kw_per_k * (self._core_c - moment.outdoor.temperature)
        self._surface_c += hours * (absorbed_kw - inward_kw) / fabric.surface_kwh_per_k
        self._core_c += hours * (inward_kw - outward_kw) / fabric.core_kwh_per_k
