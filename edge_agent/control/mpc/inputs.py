"""Everything that one plan starts from: the zone's state inputs, and each stage ahead."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.building.estimator import Estimator, Inputs, mass_reach
from edge_agent.building.parameters import DustName, ZoneModel
from edge_agent.building.simulator import Stage, ZoneState
from edge_agent.control.mpc.disturbances import Disturbances, outlook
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
class MpcInputs:
    settings: ControlSettings
    model: ZoneModel  # less the parts whose sensors are silent
    state: ZoneState
    horizon: Horizon
    disturbances: Disturbances
    recent: Estimator

    @cached_property
    def moisture_load(self) -> Floats:
        moisture = self.model.moisture
        return (
            moisture.steady + moisture.crowd * self.disturbances.co2_generation
            if moisture
            else np.zeros(self.horizon.hours.size)
        )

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
            high - depth, np.minimum(self.model.plant.coil_c + ABOVE_COIL_K, hours.open_band[:, 0])
        )
        dry = condensation_floor_c(
            self.disturbances.sensed_outdoor_humidity_ratio, self.recent.inputs.humidity_ratio[-1:]
        )
        coldest = np.maximum(coldest, np.minimum(dry, hours.open_band[:, 1]))
        coldest = coldest.clip(min=limits.cooling_range[0] if limits.cooling_range else hours.open_band[:, 0])
        warmest = low + depth
        warmest = warmest.clip(max=limits.heating_range[1] if limits.heating_range else hours.open_band[:, 1])
        return coldest.clip(low, high), warmest.clip(low, high)

    def may_free_cool(self, temperatures: Floats) -> Flags:
        """For each stage, with the zone at these temperatures and at its present humidity."""
        ahead, dew_point_c = self.disturbances, self.settings.limits.dew_point_c
        humid = self.recent.inputs.humidity_ratio[-1:]
        return suits_free_cooling(
            ahead.outdoor, ahead.sensed_outdoor_humidity_ratio, temperatures, humid, dew_point_c
        )

    @cached_property
    def stages(self) -> list[Stage]:
        ahead = self.disturbances
        weather = (ahead.outdoor, ahead.outdoor_humidity_ratio)
        loads = (ahead.heat_load, ahead.co2_generation, self.moisture_load)
        columns = (self.horizon.hours, *weather, *loads, *self.band.T, ahead.heating_max, ahead.cooling_max)
        return [Stage(*row) for row in np.column_stack(columns).tolist()]

    @cached_property
    def co2_max(self) -> Floats:
        return self.disturbances.co2_max - (self.model.co2.outdoor_ppm if self.model.co2 else 0)

    def dust(self, name: DustName) -> tuple[float, float]:
        """The level inputs, and the source that the model has lately been missing."""
        inputs = self.recent.inputs
        missed = inputs.smooth(self.recent.dust_residual(name, self.model.dust[name]), DUST_MEMORY_H)
        return float(inputs[name][-1]), float(np.nan_to_num(missed[-1]))


def situation(
    timetable: Timetable,
    model: ZoneModel,
    window: Window,
    forecast: Forecast,
    expected: Floats | None,
) -> MpcInputs:
    """`window` holds the loads already."""
    inputs = Inputs(window.tail(RECENT_S // window.step_s))
    model = _still_sensed(model, inputs)
    recent = Estimator(model, inputs, np.nan_to_num(inputs.window["co2_load"]))
    state = ZoneState(
        float(inputs["temperature"][-1]),
        float(Estimator(model, Inputs(window.tail(mass_reach(window.step_s)))).mass[-1]),
        float(recent.co2_level(model.co2)[-1]) - model.co2.outdoor_ppm if model.co2 else 0.0,
        float(inputs.humidity_ratio[-1]) if model.moisture else 0.0,
    )
    stages = horizon(timetable, window.end, window.step_s)
    ahead = outlook(timetable.settings, timetable.calendar, recent, window, forecast, expected, stages)
    needed = {
        "the zone's state": np.array(state),
        "the weather outlook": ahead.outdoor + ahead.outdoor_humidity_ratio,
        "the load forecast": ahead.heat_load + ahead.co2_generation,
    }
    if unknown := [name for name, values in needed.items() if not np.isfinite(values).all()]:
        raise Unsolved(f"{unknown[0]} is not known")
    return MpcInputs(timetable.settings, model, state, stages, ahead, recent)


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
