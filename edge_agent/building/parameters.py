"""The building model: the parameters of one system's zones and plant, as identified from its history.

Rates are per hour and heat flows are in kW. The crowd is measured by the CO2 that it breathes out, in
ppm an hour, so that a zone with no passenger counts has a crowd too. equations.py gives each its meaning.
"""

import hashlib
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from edge_agent.core.schema import Strict
from edge_agent.core.times import iso

Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
TracerName = Literal["humidity_ratio", "co2", "pm25", "pm10"]

DUSTS: tuple[TracerName, ...] = ("pm25", "pm10")
MIN_STEP_S = 60
HARMONICS = 3  # of the daily gains
SLOW_EMITTER_H = 0.5  # heat that lags by more than this, as a floor's does, cannot hold a set-point closely


class Tracer(Strict):
    """Something that air carries: water in g/kg, CO2 in ppm, or dust in µg/m³.

    Shares are of the outdoor level. Where that is not measured, they are plain levels.
    """

    follows_outdoor: bool = True
    supply_share: Amount = 1.0  # what outdoor air keeps on its way through the air handler
    leak_share: Amount = 1.0  # and through doors and leaks
    recirculated: Share = 1.0  # what return air keeps
    settling: Amount = 0.0
    steady: float = 0.0  # sources: always, while open, and for each unit of crowd
    while_open: Amount = 0.0
    crowd: Amount = 0.0
    error: Amount = 0.0  # one step ahead, as a share of the reading


class Crowd(Strict):
    """How counts become CO2 generation, and how the CO2 sensor is filtered."""

    counter: Literal["passengers", "occupancy"] | None
    per_count: Amount  # crowd for each entry an hour, or for each occupant
    per_entry: Amount  # the same for expected entries, whatever is counted
    dwell_h: Amount
    load_memory_h: Amount = 0.5  # smooths the load that the counts do not explain
    level_memory_h: Amount = 0.1  # smooths the sensor's noise
    level_error_ppm: Amount = 10.0  # what is left of that noise
    load_error: Amount = 0.2  # of the crowd one step ahead, as a share of it


class ZoneModel(Strict):
    """An air node, and a mass that follows the air and the weather with a lag."""

    air_handler: str
    chiller: str
    heat_source: str

    air_kwh_per_k: Positive  # of the air alone
    supply_changes: Amount  # at full flow
    leakage: Amount
    door_leakage: Amount  # for each unit of crowd
    mixing_h: Amount  # the lag with which the sensors feel a change

    furnishing: Positive  # the air node's capacity, as a multiple of the air's
    envelope_kw_per_k: Amount
    mass_kw_per_k: Positive
    mass_lag_h: Positive
    mass_outdoor_share: Share
    crowd_kw: Amount  # for each unit of crowd
    open_kw: Amount = 0.0  # lights and machines
    sun_kw: Amount = 0.0  # for each kW/m² of irradiance above the usual at that hour
    daily_kw: tuple[float, ...]  # the usual sun and the rest: a mean, then cosines and sines of the UTC hour

    sensor_offset_k: float = 0.0  # the air sensor less the thermostat
    heating_kw: Amount
    heating_lag_h: Amount = 0.0
    heating_band_k: Amount = 0.0  # the thermostat's throttling range, from no heat to full heat
    heating_lift_k: float = 0.0  # how far above its set-point the heating starts
    cooling_kw: Amount  # of the zone's own coil, latent heat included
    cooling_band_k: Amount = 0.0
    fan_needed: bool = False  # the coil's capacity goes with the ventilation
    coil_c: float  # the air as it leaves that coil
    coil_humidity_ratio: Amount

    crowd: Crowd | None = None
    tracers: dict[TracerName, Tracer] = Field(default_factory=dict)

    @property
    def supply_kw_per_k(self) -> float:
        """The heat capacity of the zone's full supply flow."""
        return self.air_kwh_per_k * self.supply_changes


class AirHandlerModel(Strict):
    """One that `mixes` recirculates air, and cools its zones through variable-volume boxes."""

    mixes: bool = False
    chiller: str = ""
    heat_source: str = ""
    economiser: Literal["enthalpy", "temperature", "none"] = "none"
    economiser_limit_c: float = 21.0
    fan_kw: Amount
    fan_linear_share: Share  # the rest follows the cube law
    fan_heat_k: Amount = 0.0
    min_flow: Share = 0.0  # of each box, while the fan runs
    usual_supply_c: float = 13.0  # where the set-point is not read back
    preheat_c: float = 10.0
    coil_bypass: Share = 0.25  # at full flow
    coil_humidity: float = Field(92.0, gt=0, le=100)  # per cent, of the air as it leaves the coil


class ChillerModel(Strict):
    cop: Positive  # at 30 °C outdoors and 7 °C water
    cop_per_k: Amount  # lost for each kelvin outdoors, as a share
    cop_per_water_k: Amount = 0.0  # gained for each kelvin of the water
    running_kw: Amount = 0.0  # pumps, and the least that the compressor draws
    cycling_kw: Positive = 1.0  # the load at which it runs for half of the time


class HeatSourceModel(Strict):
    burns_fuel: bool = False
    efficiency: Positive  # a heat pump's COP at 7 °C outdoors
    efficiency_per_k: Amount = 0.0


class Validation(Strict):
    """Mean absolute errors on days that the model had not seen, given the set-points and the weather."""

    days: Amount
    temperature_k: dict[str, Amount]  # by zone, two hours ahead
    persistence_k: dict[str, Amount]  # the same for repeating the last reading
    power_share: Amount | None  # of the plant's mean power; None with no meter
    flat_power_share: Amount | None = None  # the same for taking the meters to be constant


class BuildingModel(Strict):
    format: Literal[2] = 2
    station: str | None  # None if it was fitted without a config
    trained_from: int = 0
    trained_until: int = 0
    zones: dict[str, ZoneModel] = Field(min_length=1)
    air_handlers: dict[str, AirHandlerModel]
    chillers: dict[str, ChillerModel]
    heat_sources: dict[str, HeatSourceModel]
    standby_kw: Amount = 0.0
    outdoor_co2_ppm: Positive = 420.0
    usual_irradiance: tuple[Amount, ...] = Field((0.0,) * 24, min_length=24, max_length=24)  # by UTC hour
    wants_probes: bool = False  # the history showed too little of how heat is stored
    validation: Validation | None = None

    @model_validator(mode="after")
    def _is_connected(self) -> Self:
        mixing = [handler for handler in self.air_handlers.values() if handler.mixes]
        parts: list[ZoneModel | AirHandlerModel] = [*self.zones.values(), *mixing]
        for part in parts:
            if part.chiller not in self.chillers or part.heat_source not in self.heat_sources:
                raise ValueError("it names a chiller or a heat source that it does not describe")
        for zone in self.zones.values():
            if zone.air_handler not in self.air_handlers or len(zone.daily_kw) != 2 * HARMONICS + 1:
                raise ValueError("a zone's air handler or daily gains are missing")
        return self

    @cached_property
    def version(self) -> str:
        """The last day trained on, and a digest of the parameters."""
        digest = hashlib.sha256(self.model_dump_json().encode()).hexdigest()
        return f"{iso(self.trained_until)[:10]}-{digest[:6]}"

    def served_by(self, handler: str) -> list[str]:
        return [name for name, zone in self.zones.items() if zone.air_handler == handler]
