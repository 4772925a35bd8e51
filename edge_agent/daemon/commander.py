"""The last gate before the plant: numbers, records and sends each command.

A receiver ignores a sequence number that it has passed, and may ignore for good an epoch that it has
left. A store that was restored from a backup would offer it both. A new epoch at every start would cure
that, but receivers have little memory for epochs, so one begins only when the store may be a copy:

- Each command touches a witness file, and the store notes that file's change time (ctime). No tool that
  copies files can set a ctime, so after a restore the two disagree.
- A disk image brings both back, and only the clock shows its age. The sequence skips every number that
  could have been used since the last recorded command. After a day, a new epoch begins as well.
"""

import math
import secrets
from contextlib import suppress

from edge_agent.config import StationConfig
from edge_agent.core.times import iso
from edge_agent.daemon.clock import Clock, ClockWatch
from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.daemon.interlocks import Interlocks
from edge_agent.daemon.places import Place, Report
from edge_agent.links.mqtt import Uplink
from edge_agent.links.points import Points
from edge_agent.messages import (
    VALID_STEPS,
    AnyCommand,
    CommandMessage,
    PlantCommandMessage,
    PlantSetpoints,
    Setpoints,
    place_topic,
)
from edge_agent.storage.outbox import Outbox, Worth
from edge_agent.storage.state_folder import WITNESS
from edge_agent.storage.store import Store

PROMPT_S = 15  # a command sent later than this after its boundary has its ttl_s cut
MAX_COMMANDS_PER_STEP = 3  # the cycle's own, a release, and one to spare for restarts
MAX_EPOCH_SILENCE_S = 86_400


class Commander:
    """For one place that takes commands. A command goes out now or never."""

    def __init__(
        self,
        station: StationConfig,
        place: Place,
        clock: Clock,
        interlocks: Interlocks,
        ledger: "Ledger",
        uplink: Uplink,
    ) -> None:
        self._place, self._is_zone, self._step_s = place.name, place.is_zone, station.step_seconds
        self._topic = place_topic(station.name, place.name, "command")
        self._clock, self._interlocks, self._ledger, self._uplink = clock, interlocks, ledger, uplink
        self._model: str | None = None
        self._in_control = True  # an earlier run's command may still be in force

    def follow(self, report: Report) -> bool:
        """Send a cycle's command or its release, and say whether set-points went out."""
        self._model = report.status.model if self._is_zone else report.status.building_model
        command = report.command
        # An inhibit may have come while the cycle ran, or the cycle may have been slow.
        age_s = self._clock.now() - report.issued_at
        late = None if 0 <= age_s < 2 * self._step_s else "the cycle came too late"
        hold = self._interlocks.hold(self._place) or late
        if command and not hold and self._issue(report.issued_at, command.reason, command.setpoints):
            return True
        # Asked again, since a command that could not be recorded is itself a reason.
        self.release(self._interlocks.hold(self._place) or late or report.status.reason or "released")
        return False

    def release_if_held(self) -> bool:
        """Says whether it did."""
        hold = self._interlocks.hold(self._place) if self._in_control else None
        if hold:
            self.release(hold)
        return bool(hold)

    def release(self, reason: str) -> None:
        self._issue(int(self._clock.now()), reason, None)

    def _issue(self, issued_at: int, reason: str, setpoints: Setpoints | PlantSetpoints | None) -> bool:
        if not self._uplink.connected:
            return False
        now, valid_s = self._clock.now(), VALID_STEPS * self._step_s
        fields = {
            "issued_at": iso(issued_at),
            "valid_until": iso(issued_at + valid_s),
            "ttl_s": min(valid_s, math.ceil(issued_at + valid_s - now + PROMPT_S)),
            "epoch": "",
            "sequence": 0,
            "reason": reason,
            "setpoints": setpoints,
        }
        command = (CommandMessage if self._is_zone else PlantCommandMessage).model_validate(fields)
        numbered = self._ledger.record(command, self._model, now)
        if not numbered and not setpoints:  # a release is safe even where it cannot be recorded
            numbered = self._ledger.number_unrecorded(command)
        if numbered:
            self._uplink.publish(self._topic, numbered.encode())
            self._in_control = setpoints is not None
        return numbered is not None


class Ledger:
    """Gives one place's commands their epoch and sequence number, and records them."""

    def __init__(
        self,
        station: StationConfig,
        place: str,
        clock_watch: ClockWatch,
        store: Store,
        outbox: Outbox | None,
        guard: StoreGuard,
    ) -> None:
        self._place, self._step_s, self._points = place, station.step_seconds, Points(station.name, place)
        self._clock_watch, self._store, self._outbox, self._guard = clock_watch, store, outbox, guard
        self._witness = station.state_dir / WITNESS
        self._epoch, self._sequence, self._point_time = "", 0, 0.0
        self._has_recorded = False  # in this run

    def record(self, command: AnyCommand, model: str | None, now: float) -> AnyCommand | None:
        """The command with its numbers, once it is on disk. None if the store fails."""
        store = self._store
        # Points of one millisecond would overwrite each other.
        self._point_time = self._point_time + 0.002 if -1 < now - self._point_time < 0.002 else now
        sent_at = int(now) if self._clock_watch.trusted() else None
        with self._guard.attempt():
            with store.transaction():
                self._epoch = store.fact("epoch")
                self._sequence = max(self._sequence, store.last_sequence(self._place))
                epoch = self._epoch_to_record(sent_at)
                sequence = self._sequence + 1 + self._numbers_to_skip(sent_at)
                command = command.model_copy(update={"epoch": epoch, "sequence": sequence})
                store.add_command(self._place, sequence, model, command.encode(), sent_at)
                if self._outbox:
                    self._outbox.put(Worth.RECORD, [self._points.command(self._point_time, command, model)])
            # Only now, so that no epoch is sent which the store does not know.
            self._epoch, self._sequence, self._has_recorded = epoch, sequence, True
            return command
        return None

    def number_unrecorded(self, command: AnyCommand) -> AnyCommand | None:
        """The command with the next number. None if the store has never given the epoch."""
        if not self._epoch:
            return None
        self._sequence += 1
        return command.model_copy(update={"epoch": self._epoch, "sequence": self._sequence})

    def _numbers_to_skip(self, sent_at: int | None) -> int:
        if sent_at is None:
            return 0
        silence_s = min(sent_at - (self._store.last_sent_at(self._place) or sent_at), MAX_EPOCH_SILENCE_S)
        missed_steps = max(round(silence_s / self._step_s) - 1, 0)
        return MAX_COMMANDS_PER_STEP * missed_steps

    def _epoch_to_record(self, sent_at: int | None) -> str:
        """The station's epoch, which is renewed if the store may have come from a backup."""
        store, silence_s = self._store, 0
        if sent_at is not None:
            silence_s = sent_at - store.fact("commanded_at", sent_at)
            store.set_fact("commanded_at", sent_at)
        # Later in a run the two disagree only after a failed commit, which is no restore.
        restored = not self._has_recorded and store.fact("witness_ctime") != self._witness_ctime()
        if restored or silence_s >= MAX_EPOCH_SILENCE_S:
            store.set_fact("epoch", secrets.token_hex(6))
        with suppress(OSError):  # on a full disk, the store raises the alarm
            self._witness.touch()
        store.set_fact("witness_ctime", self._witness_ctime())
        return str(store.fact("epoch"))

    def _witness_ctime(self) -> int:
        try:
            return self._witness.stat().st_ctime_ns
        except OSError:
            return 0
