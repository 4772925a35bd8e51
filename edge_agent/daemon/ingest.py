"""From the broker's messages to the store. A message is acknowledged only once it is stored.

`take` hands each message to the intake and the inhibit inputs, and `commit` stores all that was taken in
one transaction. While the store fails, nothing is acknowledged, so the broker keeps the messages.
"""

import logging
from collections import Counter
from collections.abc import Collection, Sequence

from edge_agent.daemon.clock import Clock
from edge_agent.daemon.events import Events
from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.daemon.interlocks import Inhibits
from edge_agent.daemon.outlooks import Outlooks
from edge_agent.links.mqtt import Message
from edge_agent.sensing.intake import Batch, Intake
from edge_agent.storage.store import Store

MAX_UNSTORED = 50_000  # readings held in memory while the store fails
RETRY_S = 1
EXAMPLES_EVERY_S = 10
log = logging.getLogger(__name__)


class Ingest:
    def __init__(
        self,
        intake: Intake,
        inhibits: Inhibits,
        outlooks: Outlooks,
        events: Events,
        own_topics: Collection[str],
        step_s: int,
        clock: Clock,
        store: Store,
        guard: StoreGuard,
        station_drops: Counter[str],
    ) -> None:
        self._intake, self._inhibits, self._own_topics = intake, inhibits, frozenset(own_topics)
        self._clock, self._store, self._guard, self._drops = clock, store, guard, station_drops
        self._outlooks, self._events = outlooks, events
        self._examples_every_s = min(EXAMPLES_EVERY_S, step_s)
        self._unacknowledged: list[int] = []
        self._retry_at = self._examples_at = -float("inf")
        # Until a message with this in it comes back, the broker is still delivering its backlog.
        self.awaited_marker: bytes | None = None

    def begin(self, marker: bytes | None) -> None:
        """A new connection, on which old message ids mean nothing."""
        self._unacknowledged, self.awaited_marker = [], marker

    def end(self) -> None:
        """The connection is lost, so the inhibit inputs may change unseen."""
        self._inhibits.forget()

    @property
    def stalled(self) -> bool:
        return bool(self._unacknowledged)

    def take(self, messages: Sequence[Message]) -> None:
        now, intake, contacts = self._clock.now(), self._intake, self._inhibits.by_topic
        feeds, events_topic = self._outlooks.by_topic, self._events.topic
        full = len(intake.batch.rows) > MAX_UNSTORED
        for topic, payload, retained, redelivered, message_id, qos in messages:
            if qos:
                self._unacknowledged.append(message_id)
            try:
                queued = self.awaited_marker is not None or redelivered
                if topic in contacts:
                    current = retained or not queued
                    self._inhibits.accept(topic, payload, self._clock.monotonic(), current)
                if topic in feeds:
                    self._outlooks.accept(topic, payload, now)
                if topic == events_topic:
                    self._events.accept(payload, repeated=retained or redelivered)
                elif topic in self._own_topics:
                    self._watch_for_marker(payload, retained)
                elif full and not qos:
                    self._drops["store_unwritable"] += 1
                else:
                    intake.accept(topic, payload, now, not (queued or retained))
            except Exception:  # or the broker would deliver the same message for ever
                log.exception("a message could not be handled, and is left out")
                self._drops["unhandled_message"] += 1

    def _watch_for_marker(self, payload: bytes, retained: bool) -> None:
        if self.awaited_marker and self.awaited_marker in payload and not retained:
            self.awaited_marker = None

    def commit(self) -> list[int]:
        """Store what has been taken, and return the ids of the messages that may now be acknowledged."""
        batch, monotonic = self._intake.batch, self._clock.monotonic()
        if monotonic < self._retry_at:
            return []
        if batch.rows or batch.totals or batch.sources or self._outlooks.unsaved:
            self._retry_at = monotonic + RETRY_S
            with self._guard.attempt():
                self._outlooks.save()
                self._store.readings.add(batch)
                self._retry_at = monotonic
            if self._retry_at > monotonic:
                return []
        self._intake.batch = Batch(examples=batch.examples)
        if batch.examples and monotonic - self._examples_at >= self._examples_every_s:
            self._examples_at = monotonic
            self._keep_examples()
        done, self._unacknowledged = self._unacknowledged, []
        return done

    def _keep_examples(self) -> None:
        examples, now = self._intake.batch.examples, self._clock.now()
        for (place, cause), (topic, payload) in examples.items():
            log.warning(
                "%s: %s in a message on %r: %r", place, cause, topic, payload[:80], extra={"kind": cause}
            )
        with self._guard.attempt():
            self._store.set_aside([(now, *key, *example) for key, example in examples.items()])
        examples.clear()
