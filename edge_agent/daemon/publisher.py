"""All that the daemon publishes: each place's command and plan, and the station's status.

It runs on the thread that owns the broker's socket. A command goes out before its plan, and the status
ends a round of cycles. When a command does not go out, or the plant is released between cycles, the
place's runner is told, so that its next set-points move from what the plant really has.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from edge_agent.config import StationConfig
from edge_agent.core.times import iso
from edge_agent.daemon.alarms import STATION, AlarmBoard
from edge_agent.daemon.clock import Clock
from edge_agent.daemon.commander import Commander
from edge_agent.daemon.events import Events
from edge_agent.daemon.housekeeping import Housekeeping
from edge_agent.daemon.places import Report, Runner
from edge_agent.links.mqtt import Uplink
from edge_agent.messages import PlaceStatus, StatusMessage, place_topic, status_topic
from edge_agent.storage import state_folder


class Publisher:
    def __init__(
        self,
        station: StationConfig,
        zones: Collection[str],
        runners: Sequence[Runner],
        commanders: Mapping[str, Commander],
        uplink: Uplink,
        clock: Clock,
        alarms: AlarmBoard,
        housekeeping: Housekeeping,
        events: Events,
    ) -> None:
        self._station, self._commanders, self._uplink = station, commanders, uplink
        self._clock, self._alarms, self._housekeeping = clock, alarms, housekeeping
        self._zones, self._events = zones, events
        self._runners = {place: runner for runner in runners for place in runner.places}
        self._statuses = {place: PlaceStatus(mode="starting") for place in self._runners}

    def take_over(self, earlier: "Publisher") -> None:
        """From that of the config before. Only places that are no longer commanded are released."""
        self._statuses |= {
            place: each for place, each in earlier._statuses.items() if place in self._statuses
        }
        for place in earlier._commanders.keys() - self._commanders.keys():
            earlier._commanders[place].release("the config no longer commands it")
            earlier._runners[place].note_release(place)

    def publish(self, report: Report) -> None:
        place = report.place
        self._statuses[place] = report.status
        if place in self._commanders and not self._commanders[place].follow(report) and report.command:
            self._runners[place].note_release(place, command_unsent=True)
        if report.plan:
            self._uplink.publish(place_topic(self._station.name, place, "plan"), report.plan, retain=True)

    def release_held(self) -> bool:
        """Release each place that an interlock holds, without waiting for a cycle. Says if there was one."""
        if self._events.refresh():
            self.announce()
        held = [place for place, commander in self._commanders.items() if commander.release_if_held()]
        for place in held:
            self._runners[place].note_release(place)
        return bool(held)

    def release_all(self, reason: str) -> None:
        for commander in self._commanders.values():
            commander.release(reason)

    def announce(self) -> None:
        """Publish the status, and write it where `edge-agent status` reads it."""
        status = StatusMessage(
            status="online",
            time=iso(self._clock.now()),
            session=self._uplink.marker,
            backlog=self._housekeeping.backlog,
            store_mb=self._housekeeping.store_mb,
            drops=dict(self._housekeeping.drops),
            events=self._events.pending(),
            zones={name: self._statuses[name] for name in self._zones},
            plant={name: status for name, status in self._statuses.items() if name not in self._zones},
        )
        document = status.with_alarms(self._alarms.at(STATION)).encode()
        self._uplink.publish(status_topic(self._station.name), document, retain=True)
        self.write_status(document)

    def write_status(self, document: bytes) -> None:
        with suppress(OSError):  # on a full disk `status` then reports a stale file
            state_folder.write_status(self._station.state_dir, document)
