"""One zone under supervision: what its sensors can be trusted for, who runs its plant, and its alarms."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from edge_agent.control import measurements, occupancy
from edge_agent.control.events import Event as OperatorEvent
from edge_agent.control.mpc.steering import spend_changes
from edge_agent.control.schedule import Timetable
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.settings import ControlSettings
from edge_agent.core.alarms import Alarm, AlarmKind, Severity
from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.supervision.air_alarms import air_alarms
from edge_agent.supervision.modes import TRANSITIONS, Event, Mode
from edge_agent.supervision.state import ZoneControl

BINDING_S = 3600  # for this long, the last command is where the next one moves from
MISMATCH_STEPS = 3


@dataclass(frozen=True)
class ZoneInputs:
    """What the daemon knows of a zone beside its readings."""

    hold: str | None = None  # a reason to release the plant, such as an inhibit input
    expected_passengers: Floats | None = None  # entries in each coming step; NaN where none are expected
    events: tuple[OperatorEvent, ...] = ()


class ZoneWatch:
    def __init__(
        self,
        name: str,
        settings: ControlSettings,
        calendar: Calendar,
        window: Window,
        state: ZoneControl,
        inputs: ZoneInputs,
    ) -> None:
        self.name, self.settings, self.window, self.before = name, settings, window, state
        self.measured = measurements.fresh_values(window, settings.limits.stale_steps)
        self._stale = measurements.stale_cause(window, self.measured, min(state.sensors_since, window.end))
        self.hold = inputs.hold or self._stale
        event = Event.ADVISE if settings.mode == "shadow" else Event.HELD if self.hold else Event.READY
        self.mode = TRANSITIONS[state.mode][event]
        self._co2_doubted = measurements.co2_ignores_crowd(window, state.co2_doubted)
        self.trusted = {
            key: value for key, value in self.measured.items() if not (self._co2_doubted and key == "co2")
        }
        hours = Timetable(settings, calendar, events=inputs.events)
        self._occupied_until = occupancy.occupied_until(hours, window, self.trusted, state.occupied_until)
        spans = occupancy.expected_spans(inputs.expected_passengers, window.end, window.step_s)
        if self._occupied_until > window.end:
            spans.append((window.end - window.step_s, self._occupied_until))
        self.timetable = replace(hours, occupied=tuple(spans))
        self.previous = self._starting_point()

    @property
    def is_active(self) -> bool:
        return self.mode is Mode.ACTIVE

    def _starting_point(self) -> Setpoint | None:
        """Commands move from the last command or else from the plant's own values, never from advice."""
        state, window = self.before, self.window
        last = state.command if self.is_active else state.advice or state.command
        if last and abs(window.end - last.time) <= max(BINDING_S, 3 * window.step_s):
            return last
        return measurements.read_back(window, self.measured) if self.is_active else None

    def after(self, first: Setpoint, ventilation_sent: bool) -> ZoneControl:
        """The state once the plan's first step has been sent, or given as advice."""
        state, limits = self.before, self.settings.limits
        disobeyed = 0
        if self.is_active and state.mode is Mode.ACTIVE and state.command:
            differs = measurements.readback_mismatch(self.window, state.command, ventilation_sent)
            disobeyed = state.disobeyed_steps if differs is None else (state.disobeyed_steps + 1) * differs
        changes = {
            "mode": self.mode,
            "command": first if self.is_active else state.command,
            "advice": None if self.is_active else first,
            "disobeyed_steps": disobeyed,
            "spent_changes": spend_changes(
                limits, state.spent_changes, self.previous, first, self.window.step_s
            ),
            "occupied_until": self._occupied_until,
            "co2_doubted": self._co2_doubted,
        }
        return state.model_copy(update=changes)

    def alarms(self, after: ZoneControl, standing: Collection[AlarmKind]) -> Iterator[Alarm]:
        name, now = self.name, self.window.end
        if self._stale:
            yield Alarm(AlarmKind.STALE_SENSORS, name, Severity.FAULT, now, self._stale, "")
        yield from air_alarms(name, self.timetable, self.window, self.measured, standing)
        if self._co2_doubted:
            seen = "the CO2 sensor does not answer the counted crowd, so fresh air is fixed"
            yield Alarm(AlarmKind.CO2_SENSOR_DEAD, name, Severity.FAULT, now, seen, "check the sensor")
        if after.disobeyed_steps >= MISMATCH_STEPS:
            yield Alarm(
                AlarmKind.READBACK_MISMATCH,
                name,
                Severity.FAULT,
                now,
                "the read-back differs from the command",
                "",
            )
