"""The last gate before the plant: numbers, records and sends each command."""

import math
from collections.abc import Callable

from edge_agent.control.setpoint import Setpoint
from edge_agent.daemon.outputs import settings_of
from edge_agent.daemon.station import Station
from edge_agent.daemon.zone import Report
from edge_agent.links.outbox import Worth
from edge_agent.links.points import Points
from edge_agent.messages import VALID_STEPS, CommandMessage, Setpoints, zone_topic
from edge_agent.sensing.times import iso

PROMPT_S = 15  # a command sent later than this after its boundary has its ttl_s cut


class Commander:
    """For one zone in active mode. A command goes out now or never."""

    def __init__(self, station: Station, zone: str, send: Callable[[str, bytes], None]) -> None:
        self._station, self._zone, self._send = station, zone, send
        self._points = Points(station.name, zone)
        self._epoch, self._sequence, self._sent_at = "", 0, 0.0
        self._model: str | None = None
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
            recorded = True
        # A release is safe even where it cannot be recorded.
        if recorded or (self._epoch and not setpoint):
            self._send(zone_topic(station.name, self._zone, "command"), command.encode())
            self.in_control = setpoint is not None
        return recorded

    def _record(self, command: CommandMessage, now: float) -> None:
        store, outbox = self._station.store, self._station.outbox
        # Points of one millisecond would overwrite each other.
        self._sent_at = self._sent_at + 0.002 if -1 < now - self._sent_at < 0.002 else now
        with store.transaction():
            self._epoch, self._sequence = store.fact("epoch"), store.last_sequence(self._zone)
            command.epoch, command.sequence = self._epoch, self._sequence + 1
            store.add_command(self._zone, command.sequence, self._model, command.encode())
            if outbox:
                outbox.put(Worth.RECORD, [self._points.command(self._sent_at, command, self._model)])
        self._sequence += 1
