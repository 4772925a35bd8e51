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
from collections.abc import Callable
from contextlib import suppress

from edge_agent.control.setpoint import Setpoint
from edge_agent.core.times import iso
from edge_agent.daemon.outputs import settings_of
from edge_agent.daemon.station import Station
from edge_agent.daemon.zone import Report
from edge_agent.links.points import Points
from edge_agent.messages import VALID_STEPS, CommandMessage, Setpoints, zone_topic
from edge_agent.storage.outbox import Worth

PROMPT_S = 15  # a command sent later than this after its boundary has its ttl_s cut
WITNESS = "last-command"
MAX_COMMANDS_PER_STEP = 3  # the cycle's own, a release, and one to spare for restarts
MAX_EPOCH_SILENCE_S = 86_400


class Commander:
    """For one zone in active mode. A command goes out now or never."""

    def __init__(self, station: Station, zone: str, send: Callable[[str, bytes], None]) -> None:
        self._station, self._zone, self._send = station, zone, send
        self._points = Points(station.name, zone)
        self._epoch, self._sequence, self._sent_at = "", 0, 0.0
        self._model: str | None = None
        self._witness = station.config.station.state_dir / WITNESS
        self._has_recorded = False  # in this run
        self.in_control = True  # an earlier run's command may still be in force

    def follow(self, report: Report) -> bool:
        """Send a cycle's command or its release, and say whether set-points went out."""
        self._model = report.status.model
        # An inhibit may have come while the cycle ran, or the cycle may have been slow.
        age_s = self._station.clock.now() - report.issued_at
        late = None if 0 <= age_s < 2 * self._station.step_s else "the cycle came too late"
        hold = self._station.hold(self._zone) or late
        if (
            report.command
            and not hold
            and self._issue(report.issued_at, report.command.reason, report.command)
        ):
            return True
        self.release(self._station.hold(self._zone) or late or report.status.reason or "released")
        return False

    def release(self, reason: str) -> None:
        self._issue(int(self._station.clock.now()), reason, None)

    def _issue(self, issued_at: int, reason: str, setpoint: Setpoint | None) -> bool:
        station = self._station
        if not station.connected:
            return False
        now, valid_s = station.clock.now(), VALID_STEPS * station.step_s
        command = CommandMessage(
            issued_at=iso(issued_at),
            valid_until=iso(issued_at + valid_s),
            ttl_s=min(valid_s, math.ceil(issued_at + valid_s - now + PROMPT_S)),
            epoch=self._epoch,
            sequence=self._sequence + 1,
            reason=reason,
            setpoints=Setpoints(**settings_of(setpoint)) if setpoint else None,
        )
        recorded = False
        with station.using_store():
            self._record(command, now)
            recorded = self._has_recorded = True
        # A release is safe even where it cannot be recorded.
        if recorded or (self._epoch and not setpoint):
            if not recorded:
                self._sequence += 1
                command.epoch, command.sequence = self._epoch, self._sequence
            self._send(zone_topic(station.name, self._zone, "command"), command.encode())
            self.in_control = setpoint is not None
        return recorded

    def _record(self, command: CommandMessage, now: float) -> None:
        store, outbox = self._station.store, self._station.outbox
        # Points of one millisecond would overwrite each other.
        self._sent_at = self._sent_at + 0.002 if -1 < now - self._sent_at < 0.002 else now
        with store.transaction():
            self._epoch = store.fact("epoch")
            self._sequence = max(self._sequence, store.last_sequence(self._zone))
            command.epoch = self._epoch_to_record(now)
            command.sequence = self._sequence + 1 + self._numbers_to_skip(now)
            store.add_command(self._zone, command.sequence, self._model, command.encode())
            if outbox:
                outbox.put(Worth.RECORD, [self._points.command(self._sent_at, command, self._model)])
        # Only now, so that no epoch is sent which the store does not know.
        self._epoch, self._sequence = command.epoch, command.sequence

    def _numbers_to_skip(self, now: float) -> int:
        silence_s = min(self._seconds_since(f"commanded_at:{self._zone}", now), MAX_EPOCH_SILENCE_S)
        missed_steps = max(round(silence_s / self._station.step_s) - 1, 0)
        return MAX_COMMANDS_PER_STEP * missed_steps

    def _epoch_to_record(self, now: float) -> str:
        """The station's epoch, which is renewed if the store may have come from a backup."""
        store = self._station.store
        # Later in a run the two disagree only after a failed commit, which is no restore.
        restored = not self._has_recorded and store.fact("witness_ctime") != self._witness_ctime()
        if self._seconds_since("commanded_at", now) >= MAX_EPOCH_SILENCE_S or restored:
            store.set_fact("epoch", secrets.token_hex(6))
        with suppress(OSError):  # on a full disk, the store raises the alarm
            self._witness.touch()
        store.set_fact("witness_ctime", self._witness_ctime())
        return str(store.fact("epoch"))

    def _seconds_since(self, fact: str, now: float) -> int:
        """Moves a stored time on to now, and says by how much. A clock in doubt moves nothing."""
        if not self._station.clock_watch.trusted():
            return 0
        before: int = self._station.store.fact(fact, int(now))
        self._station.store.set_fact(fact, int(now))
        return int(now) - before

    def _witness_ctime(self) -> int:
        try:
            return self._witness.stat().st_ctime_ns
        except OSError:
            return 0
