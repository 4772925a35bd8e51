"""The daemon without its socket and threads, on a clock that its caller moves.

The rig builds the daemon's own parts and calls them in the order that the service does: take messages,
check the interlocks, commit, run the cycles, publish. What would go to the broker is kept for the caller
to read. Days pass in seconds, and the same calls give the same result on any machine.
"""

import json
from collections.abc import Mapping
from typing import Any

from edge_agent.config import Config
from edge_agent.daemon.clock import Clock
from edge_agent.daemon.gateway import Gateway
from edge_agent.daemon.places import Report
from edge_agent.links.influx import Influx
from edge_agent.links.mqtt import Message

POLL_S = 0.002  # real seconds between looks at a clock that stands still


class HandClock(Clock):
    """Stands still until it is advanced. To change `origin` is to make it jump."""

    def __init__(self, now: float) -> None:
        self.origin, self.elapsed = now, 0.0
        self.synced = False

    def now(self) -> float:
        return self.origin + self.elapsed

    def monotonic(self) -> float:
        return self.elapsed

    def real_seconds(self, seconds: float) -> float:
        return POLL_S

    def is_synchronised(self) -> bool:
        return self.synced

    def advance(self, seconds: float) -> None:
        self.elapsed += seconds

    def advance_to(self, time: float) -> None:
        self.elapsed = time - self.origin


class Rig:
    def __init__(self, config: Config, now: float) -> None:
        """A boundary's cycles are due 5 seconds after it. The config's broker is never contacted."""
        config.station.state_dir.mkdir(parents=True, exist_ok=True)
        self.config, self.clock = config, HandClock(now)
        self.published: dict[str, bytes] = {}  # the last payload on each topic
        self.commands: list[dict[str, Any]] = []  # of all places, in order; a long run should clear it
        self.reports: dict[str, Report] = {}  # the last of each place
        self.gateway = self._start()

    def restart(self) -> None:
        """As after a kill: nothing is released, and only the state folder is left."""
        self.close()
        self.gateway = self._start()

    def reload(self, config: Config) -> None:
        """Take up a changed config, as the service does."""
        self.gateway, self.config = self.gateway.successor(config), config

    def close(self) -> None:
        self.gateway.close()

    def deliver(self, topic: str, payload: bytes | Mapping[str, object], retain: bool = False) -> bool:
        """Hand over a message as the broker would. Returns whether it was acknowledged."""
        content = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.gateway.ingest.take([Message(topic, content, retain, redelivered=False, mid=1, qos=1)])
        self.gateway.publisher.release_held()
        return bool(self.gateway.ingest.commit())

    def tick(self) -> bool:
        """Run the cycles that are due and publish their outcome. Returns whether there were any."""
        self.gateway.publisher.release_held()
        if ran := self.gateway.cycles.tick(self._publish_report):
            self.gateway.publisher.announce()
        return ran

    def drain(self) -> bool:
        """Write the outbox to the config's InfluxDB. False if something must be tried again."""
        return not self.config.influxdb or self.gateway.new_drain(Influx(self.config.influxdb)).empty()

    def publish(self, topic: str, payload: bytes, qos: int, retain: bool) -> None:
        """The daemon calls this in place of the broker's connection."""
        self.published[topic] = payload
        if topic.endswith("/command"):
            self.commands.append(json.loads(payload))

    def _start(self) -> Gateway:
        gateway = Gateway(self.config, self.clock)
        gateway.uplink.sender = self
        return gateway

    def _publish_report(self, report: Report) -> None:
        self.reports[report.place] = report
        self.gateway.publisher.publish(report)
