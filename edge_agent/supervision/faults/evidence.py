"""What the fault checks look at: a system's record, what the model expected, and the faults found so far.

Every series has one value for each step of the record, and NaN where it is not known. A comparison with NaN
is false, so a check that lacks a sensor or a model simply does not vote. Every filter is causal, so the
daemon's sliding window and a whole history show the same signs.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from edge_agent.building.estimator import Estimates
from edge_agent.building.parameters import BuildingModel
from edge_agent.building.record import Record
from edge_agent.control.occupancy import MIN_ENTRIES_PER_H, MIN_OCCUPANTS
from edge_agent.control.schedule import Schedule, Timetable
from edge_agent.control.system import System
from edge_agent.core import smoothing
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Flags, Floats, Quantity
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import WEATHER
from edge_agent.core.window import Window
from edge_agent.supervision.faults.latch import Fault


@dataclass
class Evidence:
    system: System
    calendar: Calendar
    record: Record
    model: BuildingModel | None = None
    estimates: Estimates | None = None
    forecast: Window | None = None  # what the weather forecast said of each step
    commanded: Collection[str] = ()  # the zones whose set-points are the agent's own
    overridden: Collection[str] = ()  # those of them whose plant keeps other set-points
    faults: list[Fault] = field(default_factory=list)  # grows as the checks run
    _schedules: dict[str, Schedule] = field(default_factory=dict)

    def between(self, start: int, end: int, faults: list[Fault]) -> "Evidence":
        forecast = self.forecast and self.forecast.between(start, end)
        return replace(
            self, record=self.record.between(start, end), forecast=forecast, faults=faults, _schedules={}
        )

    @property
    def grid(self) -> Window:
        return self.record.grid

    def steps(self, hours: float) -> int:
        return max(round(hours / self.record.step_h), 1)

    def mean(self, values: Floats, hours: float) -> Floats:
        """This and the next three look back over the last `hours`."""
        return smoothing.trailing_mean(values, self.steps(hours))

    def highest(self, values: Floats, hours: float) -> Floats:
        return smoothing.highest(values, self.steps(hours))

    def lowest(self, values: Floats, hours: float) -> Floats:
        return -self.highest(-values, hours)

    def spread(self, values: Floats, hours: float) -> Floats:
        """The highest less the lowest. NaN unless the readings reach back that far."""
        spread = self.highest(values, hours) - self.lowest(values, hours)
        return only(self.mean(np.isfinite(values) * 1.0, hours) > 0.8, spread + 0 * self.ago(values, hours))

    def throughout(self, condition: Flags, hours: float) -> Flags:
        return np.asarray(self.lowest(condition.astype(float), hours) > 0)

    def ago(self, values: Floats, hours: float) -> Floats:
        steps = min(self.steps(hours), values.size)
        return np.concatenate([np.full(steps, np.nan), values[: values.size - steps]])

    def reading(self, place: str, channel: str) -> Floats:
        return self.record.held(place, channel)

    def has(self, place: str, channel: str) -> bool:
        return self.record.places[place].has(channel)

    def estimated(self, place: str, name: str) -> Floats:
        if not self.estimates or place not in self.estimates.series:
            return np.full(self.grid.steps, np.nan)
        return self.estimates.series[place].between(self.grid.start, self.grid.end)[name]

    def at_fault(self, kinds: Collection[AlarmKind], places: Collection[str] | None = None) -> Flags:
        """When a fault of one of these kinds was present. It explains the signs that it causes elsewhere."""
        present = np.zeros(self.grid.steps, bool)
        for fault in self.faults:
            if fault.raised and fault.kind in kinds and (places is None or fault.place in places):
                present |= (self._times >= fault.since) & (self._times < (fault.ended or np.inf))
        return present

    @cached_property
    def _times(self) -> Floats:
        return self.grid.times.astype(float)

    def schedule(self, zone: str) -> Schedule:
        if zone not in self._schedules:
            timetable = Timetable(self.system.zones[zone], self.calendar)
            self._schedules[zone] = timetable.schedule(self.grid.times, self.grid.step_s)
        return self._schedules[zone]

    def is_open(self, zone: str) -> Flags:
        return self.record.places[zone]["is_open"] > 0

    def is_empty(self, zone: str, hours: float) -> Flags:
        """Whether it has been closed, with nobody counted in it, for that long."""
        entries = self.mean(self.record.places[zone]["passengers"], 0.5) / self.record.step_h
        people = (entries >= MIN_ENTRIES_PER_H) | (self.reading(zone, "occupancy") >= MIN_OCCUPANTS)
        return self.throughout(~self.is_open(zone) & ~people, hours)

    @cached_property
    def outdoor_c(self) -> Floats:
        """NaN while the sensor is known to catch the sun."""
        sunlit = self.at_fault([AlarmKind.OUTDOOR_SENSOR_IN_SUN])
        return only(~sunlit, self.reading(WEATHER, "outdoor_temperature"))

    def zone_c(self, zone: str) -> Floats:
        """The air at the thermostat, as far as the model knows the sensor's offset."""
        offset_k = self.model.zones[zone].sensor_offset_k if self.model else 0.0
        return self.reading(zone, "temperature") - offset_k

    def return_c(self, handler: str) -> Floats:
        return mean_of(self.zone_c(zone) for zone in self.system.on_handler(handler))

    @cached_property
    def bought_kw(self) -> tuple[Floats, Floats]:
        """The plant's electricity and fuel, by the meters and by the model. Only what is metered counts."""
        meter = self.record.meter
        pairs = [
            (self.record.plant_kw, self.estimated(meter, "expected_kw")),
            (self.record.places[meter]["fuel_kw"], self.estimated(meter, "expected_fuel_kw")),
        ]
        metered = [pair for pair in pairs if np.isfinite(pair[0]).any()] or pairs
        measured, expected = np.sum(metered, axis=0)
        return measured + 0 * expected, expected + 0 * measured


def only(condition: Flags, values: Quantity) -> Floats:
    """The values where the condition holds, and NaN elsewhere."""
    return np.where(condition, values, np.nan)


def mean_of(series: Iterable[Floats]) -> Floats:
    """Of several series, step by step, skipping what is missing."""
    table = np.array(list(series))
    known = np.isfinite(table).sum(axis=0)
    return only(known > 0, np.nansum(table, axis=0) / np.maximum(known, 1))


def shared(series: Iterable[Floats]) -> Floats:
    """The level that at least two of the series reach, or that of the only one."""
    table = np.array(list(series))
    return np.asarray(-np.sort(-table, axis=0)[min(1, len(table) - 1)])  # NaN sorts last
