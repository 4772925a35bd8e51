"""The daemon's session with the broker: reconnecting, and catching up on its backlog.

The broker keeps the session and queues readings while the daemon is away. Those have no known age unless
they are stamped. So after connecting, the daemon publishes its status with a new marker and listens for it:
whatever comes before the marker is backlog, and whatever comes after it is live.
"""

import logging
import secrets
import select
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress

from edge_agent.config import Config
from edge_agent.core.alarms import AlarmKind
from edge_agent.daemon.alarms import STATION, AlarmBoard, cause_and_remedy
from edge_agent.daemon.ingest import Ingest
from edge_agent.daemon.subscriptions import Subscriptions
from edge_agent.links.mqtt import BrokerError, Connection, Message, Uplink
from edge_agent.messages import StatusMessage, status_topic

MAX_RETRY_S = 10
MARKER_EVERY_S = 0.5
# If the broker never returns the marker, silence or time shows that its backlog is over.
QUIET_S = 1.5
MAX_CATCH_UP_S = 60
BRIEF_S = 15
RIVAL_ALARM_S = 600
STANDBY_S = 0.25  # for what is still on its way to the standby connection
OFFLINE = StatusMessage(status="offline")
log = logging.getLogger(__name__)


def client_id(config: Config) -> str:
    return config.mqtt.client_id or f"station-edge-{config.station.name}"


class Session:
    def __init__(
        self,
        config: Config,
        uplink: Uplink,
        ingest: Ingest,
        subscriptions: Subscriptions,
        alarms: AlarmBoard,
        announce: Callable[[], None],
    ) -> None:
        """`announce` publishes the status, which must carry the uplink's marker."""
        self._mqtt, self._client_id = config.mqtt, client_id(config)
        self._status_topic = status_topic(config.station.name)
        self._max_retry_s = min(MAX_RETRY_S, 2 * config.station.step_seconds)
        self._uplink, self._ingest, self._subscriptions = uplink, ingest, subscriptions
        self._alarms, self._announce = alarms, announce
        self._link: Connection | None = None
        self._retry_s = self._retry_at = 0.0
        self._connected_at = self._heard_at = self._marked_at = 0.0
        self._lifetimes: deque[float] = deque(maxlen=3)

    @property
    def catching_up(self) -> bool:
        return self._link is not None and self._ingest.awaited_marker is not None

    def receive(self, timeout_s: float, wake: int) -> None:
        """Take in what arrives within the timeout, connecting first if need be."""
        try:
            if self._link:
                messages = self._link.poll(
                    min(timeout_s, MARKER_EVERY_S) if self.catching_up else timeout_s, wake
                )
                self._ingest.take(messages)
                self._catch_up(bool(messages))
                if self._subscriptions.unknown and not self.catching_up:
                    self._renew(self._link)
            elif (wait_s := self._retry_at - time.monotonic()) > 0:
                select.select([wake], [], [], min(wait_s, timeout_s))
            else:
                self._connect()
        except BrokerError as error:
            self._lose(error)

    def commit(self) -> None:
        if (stored := self._ingest.commit()) and self._link:
            self._link.acknowledge(stored)

    def hand_over(
        self, ingest: Ingest, announce: Callable[[], None], subscriptions: Subscriptions | None
    ) -> None:
        """Serve the gateway of a changed config, on the same connection."""
        self._ingest, self._announce = ingest, announce
        self._subscriptions = subscriptions or self._subscriptions
        try:
            if subscriptions and self._link:
                self._subscribe(self._link, is_new=False)
        except BrokerError as error:
            self._lose(error)

    def close(self) -> None:
        self.commit()
        if link := self._link:
            with suppress(BrokerError):
                link.wait_until(link.publish(self._status_topic, OFFLINE.encode(), qos=1, retain=True), 2)
            link.close()

    def _connect(self) -> None:
        will = (self._status_topic, OFFLINE.encode())
        link = Connection(self._mqtt, client_id=self._client_id, will=will)
        self._link, self._uplink.marker = link, secrets.token_hex(6)
        self._connected_at = self._heard_at = self._marked_at = time.monotonic()
        self._ingest.begin(self._uplink.marker.encode() if link.resumed else None)
        self._subscribe(link, is_new=not link.resumed)
        self._alarms.end(AlarmKind.BROKER_AWAY, STATION)
        self._uplink.sender = link
        log.info("connected to %s", self._mqtt.url)
        self._announce()

    def _subscribe(self, link: Connection, is_new: bool) -> None:
        self._subscriptions.apply(link, is_new)
        refused = ", ".join(topic for topic in self._subscriptions.refused if topic != self._status_topic)
        evidence = refused and f"the broker refused {refused}"
        self._alarms.set(AlarmKind.SUBSCRIPTION_REFUSED, STATION, evidence, "check its access list")

    def _renew(self, old: Connection) -> None:
        """Replace a session whose subscriptions are not known, once its backlog is stored.

        A second connection listens meanwhile. What it hears may be a copy, so it counts as redelivered.
        """
        config = self._mqtt
        self.commit()
        if self._ingest.stalled:
            return
        self._subscriptions.unknown = False
        try:
            standby = Connection(config)
        except BrokerError as error:
            log.warning("old subscriptions stay until the next connection: %s", error)
            return
        with closing(standby):
            standby.subscribe(self._subscriptions.filters)
            self._uplink.marker = secrets.token_hex(6)
            self._ingest.awaited_marker = self._uplink.marker.encode()
            self._announce()  # it comes back behind all that the standby connection has missed
            deadline = time.monotonic() + QUIET_S
            while self.catching_up and time.monotonic() < deadline:
                self._ingest.take(old.poll(0.05))
                self.commit()
            if self.catching_up and self._ingest.stalled:
                return
            old.close()
            self._link = None
            Connection(config, client_id=self._client_id, discard_session=True).close()
            self._connect()
            self._ingest.take(_copies_heard_by(standby))

    def _catch_up(self, heard: bool) -> None:
        if not self.catching_up:
            return
        now = time.monotonic()
        if self._ingest.stalled and not heard:
            self._connected_at = now  # the store, not the broker, is holding the backlog up
        if self._ingest.stalled or heard:
            self._heard_at = now
        if now - self._heard_at > QUIET_S or now - self._connected_at > MAX_CATCH_UP_S:
            self._ingest.awaited_marker = None
        elif now - self._marked_at > MARKER_EVERY_S and (heard or not self._ingest.stalled):
            self._marked_at = now
            self._announce()  # a full queue drops the newest message, which was the marker

    def _lose(self, error: BrokerError) -> None:
        if self._link:
            self._lifetimes.append(time.monotonic() - self._connected_at)
            self._retry_s = 0
            if len(self._lifetimes) == self._lifetimes.maxlen and max(self._lifetimes) < BRIEF_S:
                evidence = "the broker keeps closing the connection"
                remedy = f"is client id {self._client_id!r} used twice?"
                self._alarms.start(AlarmKind.CLIENT_ID_SHARED, STATION, evidence, remedy, RIVAL_ALARM_S)
        else:
            self._lifetimes.clear()  # a broker that is down is no rival
        self._link = self._uplink.sender = None
        self._ingest.end()
        self._retry_s = min(max(2 * self._retry_s, 0.25), self._max_retry_s)
        self._retry_at = time.monotonic() + self._retry_s
        self._alarms.start(AlarmKind.BROKER_AWAY, STATION, *cause_and_remedy(f"the broker at {error}"))
        self._announce()


def _copies_heard_by(link: Connection) -> list[Message]:
    messages: list[Message] = []
    deadline = time.monotonic() + STANDBY_S
    while time.monotonic() < deadline:
        heard = link.poll(0.05)
        link.acknowledge([message.mid for message in heard if message.qos])
        messages += [message._replace(redelivered=True, qos=0) for message in heard if not message.retained]
    return messages
