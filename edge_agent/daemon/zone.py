"""One zone in service: feeds the pure cycle, and stores what comes out."""

import hashlib
import logging
import queue
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from edge_agent.control.setpoint import Setpoint
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.cycle import LOOK_AHEAD_STEPS, Outcome, State, Zone, cycle, load_zone
from edge_agent.daemon.alarms import Alarms
from edge_agent.daemon.history import ZoneHistory
from edge_agent.daemon.outputs import health_fields, plan_message
from edge_agent.daemon.station import Station
from edge_agent.daemon.watched import Watched
from edge_agent.forecasting.calibration import OnlineCalibrator
from edge_agent.forecasting.passengers.expected import read_expected
from edge_agent.links.points import Points
from edge_agent.messages import ZoneStatus
from edge_agent.storage.outbox import Worth
from edge_agent.supervision.decision import ControlState, release

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """What a cycle leaves to be published."""

    zone: str
    issued_at: int
    status: ZoneStatus
    plan: bytes | None = None
    command: Setpoint | None = None


class ZoneRunner:
    def __init__(self, station: Station, name: str) -> None:
        self.name, self._station, self._config = name, station, station.config.zones[name]
        self._points, self._history = Points(station.name, name), ZoneHistory(station, name)
        self._alarms = Alarms(station.clock, f"zone {name}")
        self._without_bundle = Zone(
            self._config, station.calendar, station.step_s, label=station.config.label(name)
        )
        self._served = Watched(self._config.bundle, self._load)
        self._expected = Watched(
            self._config.expected_passengers, partial(read_expected, calendar=station.calendar)
        )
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
        with self._station.using_store():
            if saved := self._station.store.state(self.name):
                self.issued_at, control, live = saved
                try:
                    self._state = State(None, ControlState.model_validate_json(control))
                    self._state = replace(
                        self._state, live=OnlineCalibrator.from_bytes(live) if live else None
                    )
                except ValueError:
                    log.warning("zone %s: its saved state is damaged, so it starts afresh", self.name)

    def _note_sensors(self) -> None:
        """A channel that was last measured under other sensor entries is not waited for."""
        digest = hashlib.sha256(repr(self._config.sensors).encode()).hexdigest()[:12]
        if digest != self._state.control.sensors:
            changed = {"sensors": digest, "sensors_since": self.issued_at + self._station.step_s}
            self._state = replace(self._state, control=self._state.control.model_copy(update=changed))

    def note_release(self, command_unsent: bool = False) -> None:
        """Tell the next cycle that the plant was let go. Safe from any thread."""
        self._let_go.put(command_unsent)

    def _reload(self) -> None:
        for kind, watched in (("bundle", self._served), ("expected passengers", self._expected)):
            watched.refresh()
            # A new site has neither file yet, and that is no fault.
            self._alarms.set(kind, None if watched.missing else watched.problem)
            if watched.missing and watched.problem:
                log.warning("zone %s: going on without %s: %s", self.name, kind, watched.problem)
                watched.problem = None

    def run(self, issued_at: int) -> Report:
        """Never raises, so that one zone's failure leaves the others alone."""
        self.issued_at = issued_at
        try:
            return self._run(issued_at)
        except Exception as error:
            log.exception("zone %s: the cycle failed", self.name)
            self._alarms.set("cycle", f"the cycle failed: {error!r}")
            status = ZoneStatus(mode="failed", reason="the cycle failed", alarms=self._alarms.active())
            return Report(self.name, issued_at, status)

    def _run(self, issued_at: int) -> Report:
        began, station = time.perf_counter(), self._station
        self._reload()
        zone = self._served.value or self._without_bundle
        window = self._history.until(issued_at, zone.window_steps)
        self._settle_control()
        outcome = self._outcome(zone, window)
        self._state = outcome.state
        plan = plan_message(outcome, self._config.mode, station.inhibit(self.name) is not None).encode()
        status = self._status(outcome, cycle_ms=(time.perf_counter() - began) * 1000)
        with station.using_store(loss="unrecorded_cycles"):
            self._save(outcome, status, window)
        return Report(self.name, issued_at, status, plan, outcome.decision.command)

    def _settle_control(self) -> None:
        """Set-points must move from what the plant was really told."""
        control = self._state.control
        while not self._let_go.empty():
            if self._let_go.get():  # the last cycle's command never went out
                control = control.model_copy(update={"command": self._control_before.command})
            control = release(control)
        self._control_before = control
        self._state = replace(self._state, control=control)

    def _outcome(self, zone: Zone, window: Window) -> Outcome:
        file = self._expected.value
        expected = file.on_grid(self.name, window.end, window.step_s, LOOK_AHEAD_STEPS) if file else None
        # Advice needs no fresher reading than the sensor's `max_age_s` allows; commands do.
        stale = self._history.stale_cause() if self._config.mode == "active" else None
        self._alarms.set("held values", stale)
        inputs = (self._state, window, window.end, self._station.hold(self.name) or stale, expected)
        try:
            outcome = cycle(zone, *inputs)
        except Exception as error:
            if not zone.bundle:
                raise
            log.exception("zone %s: the cycle failed with its model", self.name)
            self._alarms.set("cycle", f"model {zone.bundle.version} failed, so a baseline serves: {error!r}")
            return cycle(self._without_bundle, *inputs)
        self._alarms.set("cycle", None)
        return outcome

    def _status(self, outcome: Outcome, cycle_ms: float) -> ZoneStatus:
        forecast, decision, live = outcome.forecast, outcome.decision, outcome.state.live
        scores = live.health() if live else {}
        self._alarms.set_all("control", decision.alarms)
        self._alarms.set("silent sources", self._history.silent_sources())
        self._alarms.set("model", "the model is demoted; retrain it" if scores.get("demoted") else None)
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
            drops=dict(self._station.intake.drops[self.name]),
            alarms=self._alarms.active(),
        )

    def _save(self, outcome: Outcome, status: ZoneStatus, window: Window) -> None:
        station, points, state = self._station, self._points, outcome.state
        live = state.live.to_bytes() if state.live else None
        with station.store.transaction():
            station.store.save_state(self.name, window.end, state.control.model_dump_json(), live)
            station.store.save_drops(self.name, status.drops)
            if station.outbox:
                curve, leads = points.forecast(outcome.forecast)
                health = health_fields(status, station.alarms.active(), window.end - window.start)
                health |= {"backlog": station.backlog, "store_mb": station.store_mb}
                health |= {f"station_dropped_{cause}": count for cause, count in dict(station.drops).items()}
                station.outbox.put(Worth.CURVE, curve + [points.setpoint(s) for s in outcome.decision.plan])
                station.outbox.put(Worth.DIAGNOSTIC, [*leads, points.health(window.end, health)])
