"""One system in service: feeds the pure cycle, and stores what comes out.

Each cycle reloads the system's files if they have changed, takes each place's window from its history,
calls `cycle`, and records the outcome. If the cycle fails with trained models, it is run again without them.
"""

import hashlib
import logging
import queue
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from edge_agent.building.estimator import LATE_S
from edge_agent.config import Config
from edge_agent.control.schedule import Timetable
from edge_agent.control.system import System
from edge_agent.control.trial import Conduct
from edge_agent.core.alarms import Alarm, AlarmKind
from edge_agent.core.channels import WEATHER
from edge_agent.core.window import Window
from edge_agent.cycle import Outcome, ServedSystem, cycle
from edge_agent.daemon import saved_state
from edge_agent.daemon.alarms import AlarmBoard
from edge_agent.daemon.artefacts import Artefacts
from edge_agent.daemon.decision_records import decision_records
from edge_agent.daemon.events import Events
from edge_agent.daemon.history import History
from edge_agent.daemon.interlocks import Interlocks
from edge_agent.daemon.outlooks import Outlooks
from edge_agent.daemon.places import Report
from edge_agent.daemon.recorder import Recorder
from edge_agent.daemon.reports import Reports
from edge_agent.daemon.trial import TrialKeeper
from edge_agent.daemon.weather import WeatherRunner
from edge_agent.forecasting.forecast import Forecast
from edge_agent.messages import PlaceStatus
from edge_agent.supervision.zone_watch import ZoneInputs

log = logging.getLogger(__name__)


class SystemRunner:
    """A `Runner` for the places of one system. `histories` has those of them that have sensors."""

    def __init__(
        self,
        config: Config,
        system: System,
        histories: Mapping[str, History],
        weather: WeatherRunner | None,
        outlooks: Outlooks,
        events: Events,
        trial: TrialKeeper | None,
        interlocks: Interlocks,
        alarms: AlarmBoard,
        recorder: Recorder,
    ) -> None:
        self._system, self._histories, self._weather, self._outlooks = system, histories, weather, outlooks
        self._interlocks, self._alarms, self._recorder = interlocks, alarms, recorder
        self._events, self._trial = events, trial
        self.places: Sequence[str] = system.places
        self._days_saved: Mapping[str, Forecast] = {}
        self._artefacts = Artefacts(config, system, alarms)
        self._let_go: queue.SimpleQueue[tuple[str, bool]] = queue.SimpleQueue()
        self._state, self.issued_at = saved_state.resumed(system, recorder.saved_state)
        self._note_sensors(config)
        self._control_before = self._state.control

    def _note_sensors(self, config: Config) -> None:
        """A channel that was last measured under other sensor entries is not waited for."""
        control = self._state.control
        for name, zone in control.zones.items():
            digest = hashlib.sha256(repr(config.sensors[name]).encode()).hexdigest()[:12]
            if digest != zone.sensors:
                changed = {"sensors": digest, "sensors_since": self.issued_at + config.station.step_seconds}
                control = control.with_zone(name, zone.model_copy(update=changed))
        self._state = replace(self._state, control=control)

    def take_over(self, earlier: "SystemRunner", config: Config) -> None:
        """From the runner of the same places under the config before, which has more than the store keeps."""
        if earlier._system.links == self._system.links:
            earlier._settle_control()
            self._state, self.issued_at = replace(earlier._state, estimates=None), earlier.issued_at
            self._note_sensors(config)
            self._control_before = self._state.control

    def note_release(self, place: str, command_unsent: bool = False) -> None:
        self._let_go.put((place, command_unsent))

    def run(self, issued_at: int) -> list[Report]:
        self.issued_at = issued_at
        try:
            return self._run(issued_at)
        except Exception as error:
            log.exception("%s: the cycle failed", self._system.name)
            self._alarms.start(AlarmKind.CYCLE_FAILED, self._system.name, f"the cycle failed: {error!r}")
            status = PlaceStatus(mode="failed", reason="the cycle failed")
            return [
                Report(place, issued_at, status.with_alarms(self._alarms.at(place))) for place in self.places
            ]

    def _run(self, issued_at: int) -> list[Report]:
        began = time.perf_counter()
        self._artefacts.refresh()
        if self._trial:
            self._trial.refresh(issued_at)
        readings = self._readings(issued_at, self._artefacts.served.window_steps)
        self._settle_control()
        # Advice needs no fresher reading than the sensor's `max_age_s` allows; commands do.
        active = [name for name, zone in self._system.zones.items() if zone.mode != "shadow"]
        stale = {name: cause for name in active if (cause := self._histories[name].stale_cause())}
        served, outcome = self._outcome(readings, issued_at, stale)
        self._state = outcome.state
        self._raise_alarms(outcome, stale)
        made = Reports(served, outcome, issued_at, cycle_ms=(time.perf_counter() - began) * 1000)
        reports = [
            made.of(
                place,
                self._histories.get(place),
                self._alarms_at(place),
                self._interlocks.inhibit(place) is not None,
            )
            for place in self.places
        ]
        self._save(outcome, reports, unknown_age_s=served.window_steps * served.step_s)
        return reports

    def _alarms_at(self, place: str) -> list[Alarm]:
        """A heat source has no status of its own, so the meter's shows its faults, and the weather's."""
        others = [name for name in (*self._system.heat_sources, WEATHER) if name not in self.places]
        places = [place, *others] if place == self._system.name else [place]
        return [alarm for each in places for alarm in self._alarms.at(each)]

    def _readings(self, end: int, steps: int) -> dict[str, Window]:
        readings = {name: history.until(end, steps) for name, history in self._histories.items()}
        histories = list(self._histories.values())
        if self._weather:
            readings[WEATHER] = self._weather.window(steps)
            histories.append(self._weather.history)
        if min(history.changed_since for history in histories) < end - max(
            LATE_S, readings[self.places[0]].step_s
        ):
            self._state = replace(self._state, estimates=None)  # late readings have changed the past
        return readings

    def _settle_control(self) -> None:
        """Set-points must move from what the plant was really told."""
        control = self._state.control
        while not self._let_go.empty():
            place, command_unsent = self._let_go.get()
            if command_unsent and place in control.zones:
                earlier = {"command": self._control_before.zones[place].command}
                control = control.with_zone(place, control.zones[place].model_copy(update=earlier))
            control = control.released(place)
        self._control_before = control
        self._state = replace(self._state, control=control)

    def _outcome(
        self, readings: Mapping[str, Window], now: int, stale: Mapping[str, str]
    ) -> tuple[ServedSystem, Outcome]:
        system, files = self._system, self._artefacts
        inputs = {name: self._inputs(name, now, stale.get(name)) for name in system.zones}
        outlook = self._outlooks.for_tariff(system.meter.tariff, now)
        given = (
            self._state,
            readings,
            now,
            inputs,
            outlook,
            self._trial.local_spans(now) if self._trial else (),
        )
        try:
            outcome = cycle(files.served, *given)
        except Exception as error:
            versions = [bundle.version for bundle in files.served.bundles.values()]
            versions += [files.served.model.version] if files.served.model else []
            if not versions:
                raise
            log.exception("%s: the cycle failed with its models", system.name)
            evidence = f"model {' or '.join(versions)} failed, so a baseline and the rule serve: {error!r}"
            self._alarms.start(AlarmKind.CYCLE_FAILED, system.name, evidence)
            return files.untrained, cycle(files.untrained, *given)
        self._alarms.end(AlarmKind.CYCLE_FAILED, system.name)
        return files.served, outcome

    def _inputs(self, zone: str, now: int, stale: str | None) -> ZoneInputs:
        served, events = self._artefacts.served, self._events.of_zone(zone, now)
        expected = self._artefacts.expected_passengers(zone, now)
        if events and expected is not None:
            timetable = Timetable(self._system.zones[zone], served.calendar, events=events)
            expected = timetable.outside_closures(expected, now, served.step_s)
        on_trial = self._trial if self._system.takes_commands(zone) else None
        hold = self._interlocks.hold(zone) or stale or (on_trial.release(now) if on_trial else None)
        return ZoneInputs(hold, expected, events=events)

    def _conduct(self, outcome: Outcome) -> Conduct:
        """Of a trial's step. It is judged alike on both sides, but only commands can be disobeyed."""
        now, kinds = self.issued_at, {alarm.kind for alarm in outcome.decision.alarms}
        zones = list(filter(self._system.takes_commands, self._system.zones))
        if any(event.overlaps(now, now + 1) for name in zones for event in self._events.of_zone(name, now)):
            return Conduct.EVENT
        if AlarmKind.STALE_SENSORS in kinds or any(
            self._interlocks.hold(name) or self._histories[name].stale_cause() for name in zones
        ):
            return Conduct.HELD
        disobeyed = kinds & {AlarmKind.READBACK_MISMATCH, AlarmKind.OVERRIDE}
        return Conduct.OVERRIDDEN if disobeyed else Conduct.FOLLOWED

    def _raise_alarms(self, outcome: Outcome, stale: Mapping[str, str]) -> None:
        alarms = self._alarms
        held = [alarms.new(AlarmKind.STALE_SENSORS, name, cause) for name, cause in stale.items()]
        alarms.set_group(f"system {self._system.name}", [*held, *outcome.decision.alarms])
        for name, history in self._histories.items():
            alarms.set(
                AlarmKind.SILENT_SOURCES,
                name,
                history.silent_sources(),
                "check them, or remove their entries",
            )
        for name, calibrator in outcome.state.calibrators.items():
            demoted = "the model is demoted" if calibrator.demoted else None
            alarms.set(AlarmKind.MODEL_DEMOTED, name, demoted, "retrain it")

    def _save(self, outcome: Outcome, reports: Sequence[Report], unknown_age_s: int) -> None:
        recorder, decision = self._recorder, outcome.decision
        rows = saved_state.as_rows(self._system, outcome.state, self.issued_at)
        records = decision_records(decision, {each.place: each.status for each in reports}, self.issued_at)
        with recorder.transaction():
            if self._trial:
                self._trial.tally(self._system.name, self.issued_at, self._conduct(outcome))
            for name, record in records.items():
                recorder.save_decision(name, record)
            for name, row in rows.items():
                recorder.save_state(name, row)
            for name, forecast in outcome.forecasts.items():
                recorder.save_forecast(name, forecast)
            for name, forecast in outcome.state.days_ahead.items():
                if forecast is not self._days_saved.get(name):
                    recorder.save_days_ahead(name, forecast)
            self._days_saved = outcome.state.days_ahead
            if outcome.power:
                recorder.save_power(self._system.name, outcome.power)
            recorder.save_bill(
                self._system, self.issued_at, self._outlooks.prices_paid(self._system.meter.tariff)
            )
            for report in reports:
                name = report.place
                if name in decision.zones:
                    plan = decision.zones[name].plan
                    recorder.save_zone(name, report.status, self.issued_at, plan, unknown_age_s)
                else:
                    recorder.save_place(name, self.issued_at, report.status, decision.plant.get(name))
