"""The zone's physical model, as identified from its history and stored in its bundle.

Rates are per hour and heat flows are in kW. The crowd is measured by the CO2 it breathes out, in
ppm an hour, so that a zone with no passenger counts has a crowd too. docs/planning.md has the equations.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import AliasChoices, Field

from edge_agent.core.arrays import Floats, Quantity
from edge_agent.core.schema import Strict

Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
DustName = Literal["pm25", "pm10"]

DUSTS: tuple[DustName, ...] = ("pm25", "pm10")
SHORTEST_STEP_S = 60
COOLING_RATED_C, HEATING_RATED_C = 30.0, 7.0  # the outdoor temperatures at which a COP is stated
COP_RANGE = (0.5, 1.6)  # of the rated COP


class Air(Strict):
    """How outdoor air enters."""

    changes: Positive  # at full ventilation
    leakage: Amount
    door_leakage: Amount  # for each unit of crowd
    mixing_h: Amount  # the lag with which the sensors feel a change

    def leaks(self, crowd: Quantity) -> Quantity:
        return self.leakage + self.door_leakage * np.maximum(crowd, 0)


class Co2(Strict):
    outdoor_ppm: Positive
    counter: Literal["passengers", "occupancy"] | None
    per_count: Amount  # crowd for each entry an hour, or for each occupant
    per_entry: Amount  # the same for expected entries, whatever is counted
    dwell_h: Amount
    load_memory_h: Amount  # smooths the load that the counts do not explain
    level_memory_h: Amount  # smooths the sensor's noise
    level_error_ppm: Amount  # what is left of that noise
    load_error: Amount  # of the crowd one step ahead, as a share of it


class Heat(Strict):
    """An air node, and a mass that follows the air and the weather with a lag."""

    air_kwh_per_k: Positive  # of the air alone
    furnishing: Positive  # the air node's capacity, as a multiple of that
    envelope_kw_per_k: Amount
    mass_kw_per_k: Positive
    mass_lag_h: Positive
    mass_outdoor_share: Share
    crowd_kw: Amount  # for each unit of crowd
    daily_kw: tuple[float, ...] = Field(min_length=24, max_length=24)  # sun and lights, by UTC hour


class PlantParameters(Strict):
    metered: bool
    standby_kw: Amount
    fan_kw: Amount
    fan_linear_share: Share  # the rest follows the cube law
    cooling_cop: Positive
    cooling_cop_per_k: Amount
    heating_cop: Positive
    heating_cop_per_k: Amount
    coil_c: float  # the air as it leaves the cooling coil
    coil_humidity_ratio: Amount = Field(validation_alias=AliasChoices("coil_humidity_ratio", "coil_water"))

    def fan(self, ventilation: Floats) -> Floats:
        linear = self.fan_linear_share
        return self.fan_kw * ventilation * (linear + (1 - linear) * ventilation * ventilation)

    def cops(self, outdoor: Floats) -> tuple[Floats, Floats]:
        """Heating, then cooling."""
        heating = 1 + self.heating_cop_per_k * (outdoor - HEATING_RATED_C)
        cooling = 1 - self.cooling_cop_per_k * (outdoor - COOLING_RATED_C)
        return self.heating_cop * heating.clip(*COP_RANGE), self.cooling_cop * cooling.clip(*COP_RANGE)


class Moisture(Strict):
    """Sources of water, in g/kg an hour."""

    steady: float
    crowd: Amount


class Dust(Strict):
    """Shares are of outdoor PM2.5, or are plain concentrations where that is not measured."""

    follows_outdoor: bool
    supply_share: Amount
    leak_share: Amount
    settling: Amount
    crowd: Amount
    error: Amount  # one step ahead, as a share of the reading


class ZoneModel(Strict):
    version: Literal[1] = 1
    air: Air
    heat: Heat
    plant: PlantParameters = Field(validation_alias=AliasChoices("plant", "machines"))
    co2: Co2 | None = None
    moisture: Moisture | None = None
    dust: dict[DustName, Dust] = Field(default_factory=dict)
