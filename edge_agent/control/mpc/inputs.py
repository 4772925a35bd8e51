"""Everything that one plan starts from: the zone's state now, and each block ahead."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.building.estimator import Balances, Inputs, mass_reach
from edge_agent.building.parameters import DustName, ZoneModel
from edge_agent.building.simulator import Block, Hall
from edge_agent.control.mpc.disturbances import Outlook, outlook
from edge_agent.control.mpc.horizon import Horizon, horizon
from edge_agent.control.mpc.programme import Unsolved
from edge_agent.control.outdoor_air import condensation_floor_c, suits_free_cooling
from edge_agent.control.schedule import Timetable
from edge_agent.control.settings import ControlSettings
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import Forecast

RECENT_S = DAY_S  # all but the mass is estimated from this much of the window
ABOVE_COIL_K = 3.0
DUST_MEMORY_H = 1.0


@dataclass(frozen=True)
class Situation:
    settings: ControlSettings
    model: ZoneModel  # less the parts whose sensors are silent
    hall: Hall
    horizon: Horizon
    outlook: Outlook
    recent: Balances

    @cached_property
    def leakage(self) -> Floats:
        return self.model.air.leaks(self.outlook.crowd)

    @cached_property
    def water_load(self) -> Floats:
        moisture = self.model.moisture
        return moisture.steady + moisture.crowd * self.outlook.crowd if moisture else 0 * self.leakage

    @cached_property
    def band(self) -> Floats:
        """The band in force, within what the set-points may reach."""
        limits, band = self.settings.limits, self.horizon.schedule.band.copy()
        band[:, 0] = np.maximum(band[:, 0], (limits.heating_range or (-np.inf,))[0])
        band[:, 1] = np.minimum(band[:, 1], (limits.cooling_range or (0, np.inf))[1])
        return band

    @cached_property
    def plant_reach(self) -> tuple[Floats, Floats]:
        """How far the plant may cool and heat. Too near the coil's temperature the air would saturate."""
        limits, hours, (low, high) = self.settings.limits, self.horizon.schedule, self.band.T
        depth = np.where(hours.is_open, limits.storing_k, np.inf)
        coldest = np.maximum(
            high - depth, np.minimum(self.model.machines.coil_c + ABOVE_COIL_K, hours.open_band[:, 0])
        )
        dry = condensation_floor_c(self.outlook.sensed_outdoor_water, self.recent.inputs.water[-1:])
        coldest = np.maximum(coldest, np.minimum(dry, hours.open_band[:, 1]))
        coldest = coldest.clip(min=limits.cooling_range[0] if limits.cooling_range else hours.open_band[:, 0])
        warmest = low + depth
        warmest = warmest.clip(max=limits.heating_range[1] if limits.heating_range else hours.open_band[:, 1])
        return coldest.clip(low, high), warmest.clip(low, high)

    def may_free_cool(self, temperatures: Floats) -> Flags:
        """For each block, with the zone at these temperatures and at its present humidity."""
        ahead, dew_point_c = self.outlook, self.settings.limits.dew_point_c
        humid = self.recent.inputs.water[-1:]
        return suits_free_cooling(ahead.outdoor, ahead.sensed_outdoor_water, temperatures, humid, dew_point_c)

    @cached_property
    def blocks(self) -> list[Block]:
        ahead = self.outlook
        weather = (ahead.outdoor, ahead.outdoor_water, self.leakage)
        loads = (ahead.heat_load, ahead.crowd, self.water_load)
        columns = (self.horizon.hours, *weather, *loads, *self.band.T, ahead.heating_max, ahead.cooling_max)
        return [Block(*row) for row in np.column_stack(columns).tolist()]

    @cached_property
    def co2_max(self) -> Floats:
        return self.outlook.co2_max - (self.model.co2.outdoor_ppm if self.model.co2 else 0)

    def dust(self, name: DustName) -> tuple[float, float]:
        """The level now, and the source that the model has lately been missing."""
        inputs = self.recent.inputs
        missed = inputs.smooth(self.recent.dust_unexplained(name, self.model.dust[name]), DUST_MEMORY_H)
        return float(inputs[name][-1]), float(np.nan_to_num(missed[-1]))


def situation(
    timetable: Timetable,
    model: ZoneModel,
    window: Window,
    forecast: Forecast,
    expected: Floats | None,
) -> Situation:
    """`window` holds the loads already."""
    inputs = Inputs(window.tail(RECENT_S // window.step_s))
    model = _still_sensed(model, inputs)
    recent = Balances(model, inputs)
    recent.crowd = np.nan_to_num(inputs.window["co2_load"])
    hall = Hall(
        float(inputs["temperature"][-1]),
        float(Balances(model, Inputs(window.tail(mass_reach(window.step_s)))).mass[-1]),
        float(recent.co2_level(model.co2)[-1]) - model.co2.outdoor_ppm if model.co2 else 0.0,
        float(inputs.water[-1]) if model.moisture else 0.0,
    )
    blocks = horizon(timetable, window.end, window.step_s)
    ahead = outlook(timetable.settings, timetable.calendar, recent, window, forecast, expected, blocks)
    needed = {
        "the zone's state": np.array(hall),
        "the weather outlook": ahead.outdoor + ahead.outdoor_water,
        "the load forecast": ahead.heat_load + ahead.crowd,
    }
    if unknown := [name for name, values in needed.items() if not np.isfinite(values).all()]:
        raise Unsolved(f"{unknown[0]} is not known")
    return Situation(timetable.settings, model, hall, blocks, ahead, recent)


def _still_sensed(model: ZoneModel, inputs: Inputs) -> ZoneModel:
    def sensed(*names: str) -> bool:
        return all(np.isfinite(inputs[name][-1]) for name in names)

    needed = ["temperature", "outdoor_temperature", "ventilation"]
    needed += ["co2"] if model.co2 else []
    needed += ["humidity", "outdoor_humidity"] if model.moisture else []
    if silent := [name for name in needed if not sensed(name)]:
        raise Unsolved(f"no recent {', '.join(silent)}")
    if inputs.window.has("co2") and not model.co2:
        raise Unsolved("the model was fitted without CO2")
    dust = {
        name: dust
        for name, dust in model.dust.items()
        if sensed(name) and (sensed("outdoor_pm25") or not dust.follows_outdoor)
    }
    return model.model_copy(update={"dust": dust})
