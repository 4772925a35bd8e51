"""One zone in service: feeds the pure cycle, and stores what comes out.

Each cycle reloads the zone's files if they have changed, takes the window from the zone's history, calls
`cycle`, and records the outcome. If the cycle fails with a model, it is run again without one.
"""

import hashlib
import logging
import queue
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from edge_agent.config import Config
from edge_agent.control.setpoint import Setpoint
from edge_agent.core.alarms import Alarm, AlarmKind
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import READ_BACK
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.cycle import LOOK_AHEAD_STEPS, Outcome, State, Zone, cycle, load_zone
from edge_agent.daemon.alarms import AlarmBoard, cause_and_remedy
from edge_agent.daemon.history import History
from edge_agent.daemon.interlocks import Interlocks
from edge_agent.daemon.places import Command, Report
from edge_agent.daemon.recorder import Recorder
from edge_agent.daemon.watched import Watched
from edge_agent.forecasting.calibration import OnlineCalibrator
from edge_agent.forecasting.forecast import QUANTILES
from edge_agent.forecasting.passengers.expected import read_expected
from edge_agent.messages import DECIMALS, VALID_STEPS, PlanMessage, Setpoints, ZoneStatus
from edge_agent.storage.store import SavedState
from edge_agent.supervision.decision import ControlState, release

# The decision's alarms are texts, and each kind is known by how its text begins.
_KINDS_BY_TEXT = {
    "stale sensors": AlarmKind.STALE_SENSORS,
    "too cold": AlarmKind.TOO_COLD,
    "too warm": AlarmKind.TOO_WARM,
    "CO2 is": AlarmKind.CO2_HIGH,
    "PM2.5": AlarmKind.PM25_HIGH,
    "PM10": AlarmKind.PM10_HIGH,
    "the CO2 sensor": AlarmKind.CO2_SENSOR_DEAD,
    "the read-back": AlarmKind.READBACK_MISMATCH,
    "the rule plans": AlarmKind.FALLBACK,
}
log = logging.getLogger(__name__)


class ZoneRunner:
    """A `Runner` for a zone that is planned alone."""

    def __init__(
        self,
        config: Config,
        name: str,
        history: History,
        interlocks: Interlocks,
        alarms: AlarmBoard,
        recorder: Recorder,
    ) -> None:
        self.name, self._config, self._step_s = name, config.zones[name], config.station.step_seconds
        self.places: Sequence[str] = (name,)
        self._history, self._interlocks, self._alarms, self._recorder = history, interlocks, alarms, recorder
        calendar = Calendar(config.station.timezone, config.station.country)
        self._without_bundle = Zone(self._config, calendar, self._step_s, label=config.label(name))
        self._served = Watched(self._config.bundle, self._load)
        self._expected = Watched(self._config.expected_passengers, partial(read_expected, calendar=calendar))
        self._state, self.issued_at = State(), 0
        self._let_go: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._resume()
        self._note_sensors()
        self._control_before = self._state.control
        self._reload()

    def _load(self, path: Path) -> Zone:
        zone = load_zone(self._without_bundle, path)
        log.info(
            "zone %s: serving model %s", self.name, zone.bundle and zone.bundle.version, extra={"kind": path}
        )
        return zone

    def _resume(self) -> None:
        if saved := self._recorder.saved_state(self.name):
            self.issued_at, control, live = saved
            try:
                self._state = State(None, ControlState.model_validate_json(control))
                self._state = replace(self._state, live=OnlineCalibrator.from_bytes(live) if live else None)
            except ValueError:
                log.warning("zone %s: its saved state is damaged, so it starts afresh", self.name)

    def _note_sensors(self) -> None:
        """A channel that was last measured under other sensor entries is not waited for."""
        digest = hashlib.sha256(repr(self._config.sensors).encode()).hexdigest()[:12]
        if digest != self._state.control.sensors:
            changed = {"sensors": digest, "sensors_since": self.issued_at + self._step_s}
            self._state = replace(self._state, control=self._state.control.model_copy(update=changed))

    def note_release(self, place: str, command_unsent: bool = False) -> None:
        self._let_go.put(command_unsent)

    def _reload(self) -> None:
        for kind, noun, watched in (
            (AlarmKind.BUNDLE_REFUSED, "bundle", self._served),
            (AlarmKind.EXPECTED_PASSENGERS_REFUSED, "expected passengers", self._expected),
        ):
            watched.refresh()
            if watched.missing and watched.problem:  # a new site has neither file yet, and that is no fault
                log.warning("zone %s: going on without %s: %s", self.name, noun, watched.problem)
                watched.problem = None
            self._alarms.set(kind, self.name, *cause_and_remedy(watched.problem or ""))

    def run(self, issued_at: int) -> list[Report]:
        self.issued_at = issued_at
        try:
            return [self._run(issued_at)]
        except Exception as error:
            log.exception("zone %s: the cycle failed", self.name)
            self._alarms.start(AlarmKind.CYCLE_FAILED, self.name, f"the cycle failed: {error!r}")
            status = ZoneStatus(mode="failed", reason="the cycle failed")
            return [Report(self.name, issued_at, status.with_alarms(self._alarms.at(self.name)))]

    def _run(self, issued_at: int) -> Report:
        began = time.perf_counter()
        self._reload()
        zone = self._served.value or self._without_bundle
        window = self._history.until(issued_at, zone.window_steps)
        self._settle_control()
        # Advice needs no fresher reading than the sensor's `max_age_s` allows; commands do.
        stale = self._history.stale_cause() if self._config.mode == "active" else None
        outcome = self._outcome(zone, window, self._interlocks.hold(self.name) or stale)
        self._state = outcome.state
        self._raise_alarms(outcome, stale)
        inhibited = self._interlocks.inhibit(self.name) is not None
        plan = _plan_message(outcome, self._config.mode, inhibited).encode()
        status = self._status(outcome, cycle_ms=(time.perf_counter() - began) * 1000)
        self._save(outcome, status, window)
        first = outcome.decision.command
        command = Command(Setpoints(**_values_of(first)), first.reason) if first else None
        return Report(self.name, issued_at, status, plan, command)

    def _settle_control(self) -> None:
        """Set-points must move from what the plant was really told."""
        control = self._state.control
        while not self._let_go.empty():
            if self._let_go.get():  # the last cycle's command never went out
                control = control.model_copy(update={"command": self._control_before.command})
            control = release(control)
        self._control_before = control
        self._state = replace(self._state, control=control)

    def _outcome(self, zone: Zone, window: Window, hold: str | None) -> Outcome:
        file = self._expected.value
        expected = file.on_grid(self.name, window.end, window.step_s, LOOK_AHEAD_STEPS) if file else None
        inputs = (self._state, window, window.end, hold, expected)
        try:
            outcome = cycle(zone, *inputs)
        except Exception as error:
            if not zone.bundle:
                raise
            log.exception("zone %s: the cycle failed with its model", self.name)
            evidence = f"model {zone.bundle.version} failed, so a baseline serves: {error!r}"
            self._alarms.start(AlarmKind.CYCLE_FAILED, self.name, evidence)
            return cycle(self._without_bundle, *inputs)
        self._alarms.end(AlarmKind.CYCLE_FAILED, self.name)
        return outcome

    def _raise_alarms(self, outcome: Outcome, stale: str | None) -> None:
        alarms, live = self._alarms, outcome.state.live
        held = [alarms.new(AlarmKind.STALE_SENSORS, self.name, stale)] if stale else []
        alarms.set_group(self.name, [*held, *map(self._placed, outcome.decision.alarms)])
        silent = self._history.silent_sources()
        alarms.set(AlarmKind.SILENT_SOURCES, self.name, silent, "check them, or remove their entries")
        demoted = "the model is demoted" if live and live.demoted else None
        alarms.set(AlarmKind.MODEL_DEMOTED, self.name, demoted, "retrain it")

    def _placed(self, alarm: Alarm | str) -> Alarm:
        if isinstance(alarm, Alarm):
            return replace(alarm, place=alarm.place or self.name)
        kind = next(kind for start, kind in _KINDS_BY_TEXT.items() if alarm.startswith(start))
        return self._alarms.new(kind, self.name, *cause_and_remedy(alarm))

    def _status(self, outcome: Outcome, cycle_ms: float) -> ZoneStatus:
        forecast, decision, live = outcome.forecast, outcome.decision, outcome.state.live
        scores = live.health() if live else {}
        return ZoneStatus(
            mode=decision.mode,
            issued_at=iso(forecast.issued_at),
            reason=decision.reason,
            source=forecast.source,
            model=forecast.model,
            planner=decision.planner,
            cycle_ms=round(cycle_ms, 1),
            data_age_s=self._history.ages,
            scores={name: round(score, 4) for name, score in scores.items() if score == score},
            drops=dict(self._history.drops),
        ).with_alarms(self._alarms.at(self.name))

    def _save(self, outcome: Outcome, status: ZoneStatus, window: Window) -> None:
        control, live = outcome.state.control, outcome.state.live
        state = SavedState(window.end, control.model_dump_json(), live.to_bytes() if live else None)
        with self._recorder.transaction():
            self._recorder.save_state(self.name, state)
            self._recorder.save_place(self.name, window, status, outcome.forecast, outcome.decision.plan)


def _values_of(setpoint: Setpoint) -> dict[str, float]:
    return {name: getattr(setpoint, name) for name in READ_BACK}


def _plan_message(outcome: Outcome, mode: str, inhibited: bool) -> PlanMessage:
    forecast = outcome.forecast
    times = [iso(time) for time in forecast.times]
    return PlanMessage.model_validate(
        {
            "issued_at": iso(forecast.issued_at),
            "valid_until": iso(forecast.issued_at + VALID_STEPS * forecast.step_s),
            "mode": mode,
            "inhibited": inhibited,
            "source": forecast.source,
            "model": forecast.model,
            "planner": outcome.decision.planner,
            "setpoints": [
                {"time": time, **_values_of(setpoint), "reason": setpoint.reason}
                for time, setpoint in zip(times, outcome.decision.plan, strict=True)
            ],
            "forecasts": {
                name: [
                    dict(zip(QUANTILES, row, strict=True), time=time)
                    for time, row in zip(times, band.round(DECIMALS).tolist(), strict=True)
                ]
                for name, band in forecast.bands.items()
            },
        }
    )
