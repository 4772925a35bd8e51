"""One cycle's watch for faults, and the readings that stand in for those of a faulty sensor.

The checks always see the raw readings, so they notice when a sensor recovers. The estimator, the forecasts
and the planners see the repaired ones:

    a dead CO2 sensor         the mass balance of the counted crowd, with a margin
    one that reads low        the reading, less its error
    a sunlit outdoor sensor   the weather forecast, wherever the sensor reads over it
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from edge_agent.building.estimator import Estimates
from edge_agent.building.parameters import BuildingModel
from edge_agent.building.record import Record
from edge_agent.control.system import System
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import WEATHER
from edge_agent.core.outlook import Outlook
from edge_agent.core.window import Window
from edge_agent.supervision.faults.alarms import MEANINGS
from edge_agent.supervision.faults.co2_checks import implied_co2
from edge_agent.supervision.faults.detection import LOOK_BACK_S, OTHER_CHECKS, URGENT_CHECKS, detect
from edge_agent.supervision.faults.evidence import Evidence
from edge_agent.supervision.faults.latch import UNSEEN_S, Fault
from edge_agent.supervision.faults.temperature_checks import forecast_error_k
from edge_agent.supervision.modes import Mode
from edge_agent.supervision.state import ControlState

CHECK_EVERY_S, URGENT_EVERY_S = 3600, 600
URGENT_LOOK_BACK_S = DAY_S + 3600
KEPT_S = 8 * DAY_S  # a fault that has ended still spoils the week from which profiles are taken
CROWD_MARGIN = 1.2  # a zone's share of the counted crowd varies
SUNLIT_K = 1.0  # over the forecast
FORECAST_CHANNELS = ("outdoor_temperature", "outdoor_humidity", "irradiance")
REPAIRED = (AlarmKind.CO2_SENSOR_DEAD, AlarmKind.CO2_SENSOR_DRIFT, AlarmKind.OUTDOOR_SENSOR_IN_SUN)


@dataclass(frozen=True)
class WatchMemory:
    """What is kept between cycles, but not through a restart."""

    forecast: Window | None = None  # what the weather forecast said of each step as it passed
    repairs: frozenset[tuple[AlarmKind, str, int]] = frozenset()  # the kind, place and start of each


@dataclass(frozen=True)
class Findings:
    """What the checks tell the rest of supervision."""

    faults: tuple[Fault, ...] = ()
    checked_until: int = 0
    without_co2: frozenset[str] = frozenset()  # zones whose sensor is dead, with nothing to stand in for it
    against_optimiser: str | None = None
    sensor_errors_k: Mapping[str, float] = field(default_factory=dict)  # by zone

    def standing(self, kind: AlarmKind, place: str) -> Fault | None:
        return next((f for f in self.faults if f.stands and (f.kind, f.place) == (kind, place)), None)


class FaultWatch:
    """Making one runs the urgent checks and repairs the record. `findings` then runs the others, if due."""

    def __init__(
        self,
        system: System,
        calendar: Calendar,
        model: BuildingModel | None,
        raw: Record,
        state: ControlState,
        memory: WatchMemory,
        outlook: Outlook,
    ) -> None:
        self._raw, self._state, self._without_co2 = raw, state, set[str]()
        grid, places = raw.grid, {*system.places, *system.heat_sources, WEATHER}
        self._faults = [
            each for each in state.plant.faults if each.place in places and _is_recent(each, grid)
        ]
        self._evidence = Evidence(
            system, calendar, raw, model, forecast=_with_last_step(memory.forecast, grid, outlook)
        )
        dead = any(fault.stands and fault.kind is AlarmKind.CO2_SENSOR_DEAD for fault in self._faults)
        if dead or grid.end % URGENT_EVERY_S < grid.step_s:
            recent = self._recent(URGENT_LOOK_BACK_S, self._faults)
            self._faults = detect(recent, URGENT_CHECKS, grid.end - grid.step_s)
        to_repair = [fault for fault in self._faults if fault.raised and fault.kind in REPAIRED]
        self.memory = WatchMemory(
            self._evidence.forecast, frozenset((f.kind, f.place, f.since) for f in to_repair)
        )
        self.record = raw
        for fault in to_repair:
            self._repair(fault)

    def _recent(self, seconds: int, faults: list[Fault]) -> Evidence:
        return self._evidence.between(self._raw.grid.end - seconds, self._raw.grid.end, faults)

    def findings(self, estimates: Estimates | None) -> Findings:
        grid, checked_until, faults = self._raw.grid, self._state.plant.faults_checked_until, self._faults
        stagger_s = zlib.crc32(self._evidence.system.name.encode())  # so that systems take turns
        if (grid.end + stagger_s) // CHECK_EVERY_S != (checked_until + stagger_s) // CHECK_EVERY_S:
            zones = self._state.zones
            self._evidence.estimates = estimates
            self._evidence.commanded = [name for name, zone in zones.items() if zone.mode is Mode.ACTIVE]
            self._evidence.overridden = [name for name, zone in zones.items() if zone.held]
            start = checked_until if 0 < grid.end - checked_until < DAY_S else grid.end - CHECK_EVERY_S
            faults, checked_until = detect(self._recent(LOOK_BACK_S, faults), OTHER_CHECKS, start), grid.end
        standing = [fault for fault in faults if fault.stands]
        cause = next((f"{f.kind} at {f.place}" for f in standing if self._stops_optimiser(f)), None)
        errors_k = {f.place: f.error for f in standing if f.kind is AlarmKind.TEMPERATURE_SENSOR_DRIFT}
        return Findings(tuple(faults), checked_until, frozenset(self._without_co2), cause, errors_k)

    def _stops_optimiser(self, fault: Fault) -> bool:
        if fault.kind is AlarmKind.OUTDOOR_SENSOR_IN_SUN:
            errors_k = forecast_error_k(self._recent(URGENT_LOOK_BACK_S, []))
            return bool(np.isnan(errors_k[-self._evidence.steps(0.5) - 1 :]).all())
        return MEANINGS[fault.kind].stops_optimiser or (
            fault.kind is AlarmKind.CO2_SENSOR_DEAD and fault.place in self._without_co2
        )

    def _repair(self, fault: Fault) -> None:
        grid = self._raw.grid
        if fault.kind is AlarmKind.OUTDOOR_SENSOR_IN_SUN:
            places, series = [WEATHER, *self._evidence.system.zones], self._weather_in_the_shade()
        elif fault.kind is AlarmKind.CO2_SENSOR_DRIFT:  # one that reads high only brings more air
            corrected = self.record.places[fault.place]["co2"] - min(fault.error, 0)
            places, series = [fault.place], {"co2": corrected}
        else:
            places, series = [fault.place], self._co2_by_counts(fault)
        during = (grid.times >= fault.since) & (grid.times < (fault.ended or grid.end))
        repaired = {
            place: (window := self.record.places[place]).with_series(
                {name: np.where(during, values, window[name]) for name, values in series.items()}
            )
            for place in places
        }
        self.record = replace(self.record, places={**self.record.places, **repaired}, _held={})

    def _co2_by_counts(self, fault: Fault) -> dict[str, Floats]:
        """It takes no credit for an economiser. A higher reading stands, as the sensor may be saturated."""
        model, raw, name = self._evidence.model, self._raw, fault.place
        crowd = model.zones[name].crowd if model else None
        implied = np.full(raw.grid.steps, np.nan)
        if model and crowd and crowd.counter:
            recent = raw.between(fault.since - DAY_S, raw.grid.end)
            ventilation = recent.held(model.zones[name].air_handler, "ventilation")
            counting = np.isfinite(recent.held(name, crowd.counter))
            level = implied_co2(model, recent, name, ventilation, CROWD_MARGIN)
            implied[-level.size :] = np.where(counting, level, np.nan)
        if fault.stands and np.isnan(implied[-1]):
            self._without_co2.add(name)
        return {"co2": np.fmax(implied, raw.places[name]["co2"])}

    def _weather_in_the_shade(self) -> dict[str, Floats]:
        forecast, sensed = self._evidence.forecast, self._raw.grid
        if not forecast:
            return {}
        sun_k = (forecast_error_k(self._evidence) - SUNLIT_K).clip(0)
        # The same probe may measure humidity, which the sun then lowers.
        by_forecast = (sun_k > 0) & np.isfinite(forecast["outdoor_humidity"])
        return {
            "outdoor_temperature": sensed["outdoor_temperature"] - np.nan_to_num(sun_k),
            "outdoor_humidity": np.where(
                by_forecast, forecast["outdoor_humidity"], sensed["outdoor_humidity"]
            ),
        }


def _is_recent(fault: Fault, grid: Window) -> bool:
    """A clock that has been set back leaves faults in the future, which go too."""
    if fault.ended:
        return abs(grid.end - fault.ended) < KEPT_S
    return abs(grid.end - fault.last_seen) <= UNSEEN_S + 2 * CHECK_EVERY_S


def _with_last_step(earlier: Window | None, grid: Window, outlook: Outlook) -> Window | None:
    """After a restart, the day that the feed has kept fills it.

    A forecast that has just come may start at the step's end, so its value there is the second choice.
    """
    told = [name for name in FORECAST_CHANNELS if name in outlook]
    if not told and not earlier:
        return None
    if not earlier:
        earlier = replace(
            grid, series={name: outlook[name].at(grid.times + grid.step_s // 2) for name in told}
        )
    window = earlier.slid_to(grid.end, grid.steps)
    window = window.with_series({name: window[name] for name in told})
    for name in told:
        middle, end = outlook[name].at(np.array([grid.end - grid.step_s // 2, grid.end]))
        window[name][-1] = end if np.isnan(middle) else middle
    return window
