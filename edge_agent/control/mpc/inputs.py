"""Everything that one plan starts from: the system's state now, and each stage ahead."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.building.estimator import Estimates
from edge_agent.building.parameters import DUSTS, BuildingModel, TracerName
from edge_agent.building.record import HELD_S, Record
from edge_agent.building.simulator import Controls, ZoneState
from edge_agent.control.mpc.disturbances import DisturbanceBuilder, Disturbances
from edge_agent.control.mpc.horizon import Horizon, horizon
from edge_agent.control.mpc.programme import Unsolved
from edge_agent.control.outdoor_air import condensation_floor_c, suits_free_cooling
from edge_agent.control.setpoint import ZoneContext
from edge_agent.control.system import System
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import WEATHER
from edge_agent.core.outlook import Outlook
from edge_agent.forecasting.forecast import Forecast

ABOVE_COIL_K = 3.0
MIN_HELD_GAP_K = 0.1
DUST_WATCHED = 0.7  # dust that has stayed below this share of its limit for a day is left out, for speed


@dataclass(frozen=True)
class MpcInputs:
    system: System
    calendar: Calendar
    model: BuildingModel
    zones: Mapping[str, ZoneContext]
    record: Record
    estimates: Estimates
    states: Mapping[str, ZoneState]  # less the tracers that are not planned for
    horizon: Horizon
    disturbances: Disturbances

    @cached_property
    def read_back(self) -> Controls:
        """The plant's set-points in the last steps."""
        return self._last_steps.controls(self.model)

    @cached_property
    def _last_steps(self) -> Record:
        return self.record.tail(HELD_S // self.horizon.step_s + 2)

    @cached_property
    def bands(self) -> dict[str, Floats]:
        """The band in force, within what the set-points may reach. Each is shaped (stages, 2)."""
        bands = {}
        for name, zone in self.zones.items():
            limits, band = zone.settings.limits, self.horizon.schedules[name].band.copy()
            band[:, 0] = np.maximum(band[:, 0], (limits.heating_range or (-np.inf,))[0])
            band[:, 1] = np.minimum(band[:, 1], (limits.cooling_range or (0, np.inf))[1])
            if zone.held:
                band[:] = zone.held[0], max(zone.held[1], zone.held[0] + MIN_HELD_GAP_K)
            bands[name] = band
        return bands

    @cached_property
    def reaches(self) -> dict[str, tuple[Floats, Floats]]:
        """How far the plant may cool each zone, and how far it may heat it."""
        return {name: self._reach(name) for name in self.zones}

    def _reach(self, name: str) -> tuple[Floats, Floats]:
        limits, hours, (low, high) = (
            self.zones[name].settings.limits,
            self.horizon.schedules[name],
            self.bands[name].T,
        )
        if self.zones[name].held:
            return high, low
        open_low, open_high = hours.open_band.T
        depth = limits.storing_k if self.zones[name].follows_plan else 0.0
        coldest = np.where(hours.is_open | (depth == 0), open_high - depth, -np.inf)
        # Too near the coil's temperature, or the dew point, the air would saturate.
        dry = condensation_floor_c(self.disturbances.stages.outdoor["humidity_ratio"], self._ratios_now[name])
        above_coil = np.minimum(self.model.zones[name].coil_c + ABOVE_COIL_K, open_low)
        coldest = np.maximum(coldest, np.maximum(np.minimum(dry, open_high), above_coil))
        coldest = coldest.clip(min=limits.cooling_range[0] if limits.cooling_range else open_low)
        warmest = np.where(hours.is_open | (depth == 0), open_low + depth, np.inf)
        warmest = warmest.clip(max=limits.heating_range[1] if limits.heating_range else open_high)
        return coldest.clip(low, high), warmest.clip(low, high)

    @cached_property
    def _ratios_now(self) -> dict[str, Floats]:
        """Each zone's humidity ratio, whatever the model covers; NaN with no sensor."""
        return {
            name: self._last_steps.level(name, "humidity_ratio", state.temperature)[-1:]
            for name, state in self.states.items()
        }

    def may_free_cool(self, name: str, temperatures: Floats) -> Flags:
        """For each stage, with the zone at these temperatures and at its present humidity."""
        stages, dew_point_c = self.disturbances.stages, self.zones[name].settings.limits.dew_point_c
        outdoor_ratio = stages.outdoor["humidity_ratio"]
        return suits_free_cooling(
            stages.outdoor_c, outdoor_ratio, temperatures, self._ratios_now[name], dew_point_c
        )

    def kelvin_cost(self, name: str) -> float:
        """What it costs, at the mean price, to warm the zone's air by 1 K with a resistor.

        Comfort is priced in this unit, so that its prices scale with the zone's size and the tariff.
        """
        return self.horizon.mean_price * self.model.zones[name].air_kwh_per_k

    @cached_property
    def electricity_price(self) -> Floats:
        """Free hours, and those that pay, keep a token price, so that no energy is wasted in them."""
        return np.maximum(self.horizon.price, 0.01 * self.horizon.mean_price)

    @property
    def fuel_price(self) -> float:
        return max(self.system.meter.tariff.fuel_per_kwh or 0.0, 0.01 * self.horizon.mean_price)

    def ventilation_range(self, handler: str) -> tuple[Floats, Floats]:
        return self._ventilation_ranges[handler]

    @cached_property
    def _ventilation_ranges(self) -> dict[str, tuple[Floats, Floats]]:
        ranges = {}
        for handler in self.model.air_handlers:
            served = [self.disturbances.air[name] for name in self.model.served_by(handler)]
            low = np.max([air.ventilation_min for air in served], axis=0)
            ranges[handler] = low, np.maximum(np.min([air.ventilation_max for air in served], axis=0), low)
        return ranges


def mpc_inputs(
    system: System,
    calendar: Calendar,
    model: BuildingModel,
    zones: Mapping[str, ZoneContext],
    record: Record,
    estimates: Estimates,
    outlook: Outlook,
    days_ahead: Mapping[str, Forecast] | None = None,
) -> MpcInputs:
    """Raises Unsolved if a reading that the model needs is missing."""
    day = record.tail(DAY_S // record.grid.step_s)
    states = {
        name: _planned_state(system, model, name, zone, day, estimates.states[name])
        for name, zone in zones.items()
    }
    timetables = {name: zone.timetable for name, zone in zones.items()}
    stages = horizon(
        system.meter.tariff, calendar, timetables, record.grid.end, record.grid.step_s, outlook.get("per_kwh")
    )
    ahead = DisturbanceBuilder(model, record, estimates, calendar, stages, outlook, days_ahead or {}).build(
        zones
    )
    return MpcInputs(system, calendar, model, zones, record, estimates, states, stages, ahead)


def _planned_state(
    system: System, model: BuildingModel, name: str, zone: ZoneContext, recent: Record, state: ZoneState
) -> ZoneState:
    fitted = model.zones[name]
    where = f" in {name}" if len(system.zones) > 1 else ""
    needed = ["temperature", "outdoor_temperature"]
    needed += ["ventilation"] * bool(fitted.supply_changes) + ["co2"] * bool(fitted.crowd)
    needed += ["heating_setpoint"] * bool(fitted.heating_kw) + ["cooling_setpoint"] * bool(fitted.cooling_kw)
    needed += ["humidity", "outdoor_humidity"] * ("humidity_ratio" in fitted.tracers)
    if silent := [channel for channel in needed if np.isnan(recent.held(name, channel)[-1])]:
        raise Unsolved(f"no recent {', '.join(silent)}{where}")
    if recent.places[name].has("co2") and not fitted.crowd:
        raise Unsolved(f"the model was fitted without CO2{where}")
    if fitted.crowd and "co2" not in zone.fresh:
        raise Unsolved(f"no CO2 reading can be trusted{where}")

    def watched(dust: TracerName) -> bool:
        # The zones of one air handler breathe each other's dust, so they are all in or all out.
        outdoors = recent.held(WEATHER, "outdoor_pm25")
        served = [recent.held(each, dust) for each in model.served_by(fitted.air_handler)]
        highest = np.fmax.reduce(np.concatenate([*served, 0.5 * outdoors[-12:]]))
        sensed = np.isfinite(
            state.levels[dust] + (outdoors[-1] if fitted.tracers[dust].follows_outdoor else 0)
        )
        return bool(sensed and highest > DUST_WATCHED * getattr(zone.settings.limits, dust))

    levels = {each: level for each, level in state.levels.items() if each not in DUSTS or watched(each)}
    if not np.isfinite([state.temperature, state.mass, *levels.values()]).all():
        raise Unsolved(f"too few readings to estimate the state{where}")
    return state._replace(levels=levels)
