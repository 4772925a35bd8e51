"""One zone under supervision: what its sensors can be trusted for, who runs its plant, and its alarms."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from edge_agent.control import measurements, occupancy
from edge_agent.control.events import Event as OperatorEvent
from edge_agent.control.mpc.steering import spend_changes
from edge_agent.control.schedule import Timetable
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.settings import ControlSettings
from edge_agent.core.alarms import Alarm, AlarmKind, Severity
from edge_agent.core.arrays import Floats, Interval
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.supervision.air_alarms import air_alarms
from edge_agent.supervision.faults.alarms import MEANINGS, cost_clause
from edge_agent.supervision.faults.response import Findings
from edge_agent.supervision.modes import TRANSITIONS, Event, Mode
from edge_agent.supervision.state import ZoneControl

BINDING_S = 3600  # for this long, the last command is where the next one moves from
MISMATCH_STEPS = 3
MOVED_K = 0.1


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
        findings: Findings,
    ) -> None:
        if error_k := findings.sensor_errors_k.get(name):
            window = window.with_series({"temperature": window["temperature"] - error_k})
        self._findings = findings
        self.name, self.settings, self.window, self.before = name, settings, window, state
        self.measured = measurements.fresh_values(window, settings.limits.stale_steps)
        self._stale = measurements.stale_cause(window, self.measured, min(state.sensors_since, window.end))
        self.hold = inputs.hold or self._stale
        event = Event.ADVISE if settings.mode == "shadow" else Event.HELD if self.hold else Event.READY
        self.mode = TRANSITIONS[state.mode][event]
        blind = name in findings.without_co2
        self.trusted = {key: value for key, value in self.measured.items() if not (blind and key == "co2")}
        self.held = state.held if self.is_active else None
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
        disobeyed, held = 0, self.held
        was_active = self.is_active and state.mode is Mode.ACTIVE
        if was_active and state.command and state.command.time < self.window.end:
            errors = measurements.readback_errors(self.window, state.command, ventilation_sent)
            disobeyed = state.disobeyed_steps
            if not np.isnan(errors).all():
                disobeyed = (disobeyed + 1) * bool((errors > 1).any())
            held = self._still_held(errors[:2], disobeyed)
        changes = {
            "mode": self.mode,
            "command": first if self.is_active else state.command,
            "advice": None if self.is_active else first,
            "disobeyed_steps": disobeyed,
            "spent_changes": spend_changes(
                limits, state.spent_changes, self.previous, first, self.window.step_s
            ),
            "occupied_until": self._occupied_until,
            "held": held,
        }
        return state.model_copy(update=changes)

    def _still_held(self, errors: Floats, disobeyed_steps: int) -> Interval | None:
        """An override ends when the set-points move to the command, not when the command meets them."""
        heating, cooling = (self.measured.get(f"{mode}_setpoint", np.nan) for mode in ("heating", "cooling"))
        if np.isnan(errors).all() or not self.before.command:
            return self.held
        # A zone that only heats or only cools reads back one set-point.
        low, high = self.timetable.settings.bands.closed
        shown = (low if np.isnan(heating) else heating, high if np.isnan(cooling) else cooling)
        if (errors > 1).any():
            return shown if self.held or disobeyed_steps >= MISMATCH_STEPS else None
        return self.held if self.held and np.allclose(shown, self.held, atol=MOVED_K) else None

    def alarms(self, after: ZoneControl, standing: Collection[AlarmKind]) -> Iterator[Alarm]:
        name, now = self.name, self.window.end
        if self._stale:
            yield Alarm(AlarmKind.STALE_SENSORS, name, Severity.FAULT, now, self._stale, "")
        yield from air_alarms(name, self.timetable, self.window, self.measured, standing)
        if after.held:
            seen = "the read-back differs from the command: the set-points are held at {:.3g} and {:.3g} °C"
            seen = seen.format(*after.held) + cost_clause(self._findings.standing(AlarmKind.OVERRIDE, name))
            yield Alarm(
                AlarmKind.OVERRIDE, name, Severity.FAULT, now, seen, MEANINGS[AlarmKind.OVERRIDE].remedy
            )
        elif after.disobeyed_steps >= MISMATCH_STEPS:
            yield Alarm(
                AlarmKind.READBACK_MISMATCH,
                name,
                Severity.FAULT,
                now,
                "the read-back differs from the command",
                "",
            )
