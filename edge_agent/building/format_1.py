"""The zone model that a bundle of format 1 holds in its manifest, and its conversion to a building model.

That model was of one zone with a fresh-air fan, a coil and a heat pump of its own. It had no capacities,
no sensor offset and no lag of the heating. Its balances are a special case of today's, so each of its
parameters keeps its value.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from edge_agent.building.parameters import (
    HARMONICS,
    AirHandlerModel,
    BuildingModel,
    ChillerModel,
    Crowd,
    HeatSourceModel,
    Tracer,
    TracerName,
    ZoneModel,
)
from edge_agent.core.schema import Strict

UNRATED_K_PER_H = 30.0  # how fast plant with no nameplate was trusted to move its zone's air


class _Air(Strict):
    changes: float
    leakage: float
    door_leakage: float
    mixing_h: float


class _Heat(Strict):
    air_kwh_per_k: float
    furnishing: float
    envelope_kw_per_k: float
    mass_kw_per_k: float
    mass_lag_h: float
    mass_outdoor_share: float
    crowd_kw: float
    daily_kw: Annotated[tuple[float, ...], Field(min_length=24, max_length=24)]  # at each UTC hour


class _Machines(Strict):
    metered: bool
    standby_kw: float
    fan_kw: float
    fan_linear_share: float
    cooling_cop: float
    cooling_cop_per_k: float
    heating_cop: float
    heating_cop_per_k: float
    coil_c: float
    coil_water: float


class _Co2(Crowd):
    outdoor_ppm: float


class StoredZoneModel(Strict):
    """Water and dust had the parameters of a `Tracer`, under the same names."""

    version: Literal[1] = 1
    air: _Air
    heat: _Heat
    machines: _Machines
    co2: _Co2 | None = None
    moisture: Tracer | None = None
    dust: dict[Literal["pm25", "pm10"], Tracer] = Field(default_factory=dict)

    def converted(self, name: str, heating_kw: float | None, cooling_kw: float | None) -> BuildingModel:
        """With the capacities that the config rates. Raises ValidationError for an impossible value."""
        machines = self.machines
        handler = AirHandlerModel(fan_kw=machines.fan_kw, fan_linear_share=machines.fan_linear_share)
        chiller = ChillerModel(cop=machines.cooling_cop, cop_per_k=machines.cooling_cop_per_k)
        source = HeatSourceModel(efficiency=machines.heating_cop, efficiency_per_k=machines.heating_cop_per_k)
        return BuildingModel(
            station=None,
            zones={name: self._zone(name, heating_kw, cooling_kw)},
            air_handlers={name: handler},
            chillers={name: chiller},
            heat_sources={name: source},
            standby_kw=machines.standby_kw,
            **({"outdoor_co2_ppm": self.co2.outdoor_ppm} if self.co2 else {}),
        )

    def _zone(self, name: str, heating_kw: float | None, cooling_kw: float | None) -> ZoneModel:
        unrated_kw = UNRATED_K_PER_H * self.heat.air_kwh_per_k
        tracers: dict[TracerName, Tracer] = {}
        if self.co2:
            tracers["co2"] = Tracer(crowd=1.0)
        if self.moisture:
            tracers["humidity_ratio"] = self.moisture
        tracers.update(self.dust.items())
        return ZoneModel(
            air_handler=name,
            chiller=name,
            heat_source=name,
            supply_changes=self.air.changes,
            **self.air.model_dump(exclude={"changes"}),
            **self.heat.model_dump(exclude={"daily_kw"}),
            daily_kw=_harmonics(self.heat.daily_kw),
            heating_kw=unrated_kw if heating_kw is None else heating_kw,
            cooling_kw=unrated_kw if cooling_kw is None else cooling_kw,
            coil_c=self.machines.coil_c,
            coil_humidity_ratio=self.machines.coil_water,
            crowd=Crowd(**self.co2.model_dump(exclude={"outdoor_ppm"})) if self.co2 else None,
            tracers=tracers,
        )


def _harmonics(hourly_kw: tuple[float, ...]) -> tuple[float, ...]:
    """The mean, the cosines and the sines. The table was made from just these, so nothing is lost."""
    spectrum = np.fft.rfft(hourly_kw) / len(hourly_kw)
    waves = 2 * spectrum[1 : HARMONICS + 1]
    # Rounded, so that the model's version does not depend on the machine's last digits.
    return tuple(np.concatenate([spectrum[:1].real, waves.real, -waves.imag]).round(6).tolist())
