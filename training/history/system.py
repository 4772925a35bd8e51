"""A system's history: the readings of each of its places, and what its zones' forecasters see of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from edge_agent.building.estimator import WARM_UP_S, estimate
from edge_agent.building.parameters import MIN_STEP_S, BuildingModel
from edge_agent.building.record import Record
from edge_agent.control.readings import gather
from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import System, alone
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.cycle import with_loads
from edge_agent.supervision.faults.latch import Fault
from training.history.stuck import without_stuck

UNNAMED_ZONE = "zone"


@dataclass(frozen=True)
class SystemHistory:
    """The windows have one step, but each has its own span. At least one is a zone's."""

    system: System
    calendar: Calendar
    readings: Mapping[str, Window]  # by place
    station: str | None = None  # None without a config
    alarmed: tuple[Fault, ...] = ()  # the daemon's standing and recent faults, if its store was read

    @classmethod
    def of_zone(cls, window: Window, calendar: Calendar, settings: ControlSettings | None = None) -> Self:
        """Of a zone that shares nothing, and that no config names."""
        return cls(alone(UNNAMED_ZONE, settings or ControlSettings()), calendar, {UNNAMED_ZONE: window})

    @property
    def span(self) -> Window:
        """The steps from the zones' first reading to their last, with no series."""
        zones = [window for name, window in self.readings.items() if name in self.system.zones]
        start, end = min(window.start for window in zones), max(window.end for window in zones)
        return Window(start, zones[0].step_s, (end - start) // zones[0].step_s, {})

    def between(self, start: int, end: int) -> Self:
        span = self.span.between(start, end)
        kept = {name: window.between(span.start, span.end) for name, window in self.readings.items()}
        return replace(self, readings={name: each if each.steps else span for name, each in kept.items()})

    def until(self, end: int) -> Self:
        return self.between(self.span.start, end)

    def without_stuck(self) -> tuple[Self, list[str]]:
        """With NaN where a sensor was stuck, and a note for each."""
        readings, notes = {}, []
        for name, window in self.readings.items():
            readings[name], own = without_stuck(window)
            notes += [note if self.system.places == [name] else f"{name}: {note}" for note in own]
        return replace(self, readings=readings), notes

    def record(self) -> Record:
        return gather(self.system, self.calendar, self.readings, self.span.end, self.span.steps)

    def of_forecaster(self, zone: str, model: BuildingModel | None) -> Window:
        """What the daemon would show the zone's forecaster, with the loads that this model finds."""
        span, own = self.span, self.readings[zone]
        usable = model if own.step_s >= MIN_STEP_S and own.steps else None
        # The daemon's window has empty steps before a short history, and the loads' filters count those.
        steps = span.steps + (WARM_UP_S // span.step_s if usable else 0)
        record = gather(self.system, self.calendar, self.readings, span.end, steps)
        window = with_loads(record, estimate(usable, record) if usable else None, zone).between(
            own.start, own.end
        )
        return replace(
            window, series={name: values for name, values in window.series.items() if name != "is_open"}
        )
