"""From the broker's messages to the store. A message is acknowledged only once it is stored."""

import logging
from collections.abc import Sequence

from edge_agent.daemon.station import Station
from edge_agent.links.mqtt import Message
from edge_agent.messages import status_topic, zone_topic
from edge_agent.sensing.intake import Batch

MAX_UNSTORED = 50_000  # readings held in memory while the store fails
RETRY_S = 1
EXAMPLES_EVERY_S = 10
log = logging.getLogger(__name__)


class Ingest:
    def __init__(self, station: Station) -> None:
        self._station = station
        zones = station.config.zones
        self._own_topics = {status_topic(station.name)} | {
            topic
            for zone in zones
            for topic in (zone_topic(station.name, zone, "plan"), zone_topic(station.name, zone, "command"))
        }
        self._unacknowledged: list[int] = []
        self._retry_at = self._examples_at = -float("inf")
        # Until a message with this in it comes back, the broker is still delivering its backlog.
        self.awaited_marker: bytes | None = None

    def begin(self, marker: bytes | None) -> None:
        """A new connection, on which old message ids mean nothing."""
        self._unacknowledged, self.awaited_marker = [], marker

    @property
    def stalled(self) -> bool:
        return bool(self._unacknowledged)

    def take(self, messages: Sequence[Message]) -> None:
        station = self._station
        now, intake, contacts = station.clock.now(), station.intake, station.inhibits.by_topic
        full = len(intake.batch.rows) > MAX_UNSTORED
        for topic, payload, retained, redelivered, message_id, qos in messages:
            if qos:
                self._unacknowledged.append(message_id)
            try:
                queued = self.awaited_marker is not None or redelivered
                if topic in contacts:
                    current = retained or not queued
                    station.inhibits.accept(topic, payload, station.clock.monotonic(), current)
                if topic in self._own_topics:
                    if self.awaited_marker and self.awaited_marker in payload and not retained:
                        self.awaited_marker = None
                elif full and not qos:
                    station.drops["store_unwritable"] += 1
                else:
                    intake.accept(topic, payload, now, not (queued or retained))
            except Exception:  # or the broker would deliver the same message for ever
                log.exception("a message could not be handled, and is left out")
                station.drops["unhandled_message"] += 1

    def commit(self) -> list[int]:
        """Store what has been taken, and return the ids of the messages that may now be acknowledged."""
        station = self._station
        batch, monotonic = station.intake.batch, station.clock.monotonic()
        if monotonic < self._retry_at:
            return []
        if batch.rows or batch.totals or batch.sources:
            self._retry_at = monotonic + RETRY_S
            with station.using_store():
                station.store.add(batch)
                self._retry_at = monotonic
            if self._retry_at > monotonic:
                return []
        station.intake.batch = Batch(examples=batch.examples)
        if batch.examples and monotonic - self._examples_at >= min(EXAMPLES_EVERY_S, station.step_s):
            self._examples_at = monotonic
            self._keep_examples()
        done, self._unacknowledged = self._unacknowledged, []
        return done

    def _keep_examples(self) -> None:
        station = self._station
        examples, now = station.intake.batch.examples, station.clock.now()
        for (zone, cause), (topic, payload) in examples.items():
            log.warning(
                "zone %s: %s in a message on %r: %r", zone, cause, topic, payload[:80], extra={"kind": cause}
            )
        with station.using_store():
            station.store.set_aside([(now, *key, *example) for key, example in examples.items()])
        examples.clear()
