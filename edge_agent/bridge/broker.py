"""The bridge's connection to the broker, on a thread of its own, so that a slow broker delays no poll.

The session is clean, so no command waits for the bridge. Readings carry their stamps, so they wait in memory
while the broker is away, and count once however often they are sent. Of a contact or the status, only the
newest state is sent.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ClassVar

from edge_agent.config import Config, MqttConfig
from edge_agent.links.mqtt import BrokerError, Connection, Message
from edge_agent.links.tls import tls_context

USERNAME = "edge-bridge"
KEEPALIVE_S = 5  # a broker that falls silent is given up within twice this
MAX_WAITING = 10_000  # messages of readings; beyond it the oldest go
MAX_IN_FLIGHT = 200
MAX_RETRY_S = 5
FLUSH_S = 1  # at a stop
OFFLINE = b'{"schema": 1, "status": "offline"}'


class BridgeLogin(MqttConfig):
    SECRET: ClassVar = "bridge-password"
    LOGIN_KEYS: ClassVar = f"bridge.username, by default {USERNAME}, and EDGE_BRIDGE_PASSWORD"


def login(config: Config) -> BridgeLogin:
    """The agent's broker, with the bridge's account."""
    own, keys = config.bridge, dict(config.mqtt)
    keys["username"] = own.username or (USERNAME if config.mqtt.username else None)
    keys["client_id"] = f"{config.mqtt.client_id or f'station-edge-{config.station.name}'}-bridge"
    if own.cert_file:
        keys |= {"cert_file": own.cert_file, "key_file": own.key_file}
    return BridgeLogin.model_construct(**keys)


def bridge_topic(station: str) -> str:
    return f"stations/{station}/bridge"


class Broker:
    """The two `publish` methods are safe from any thread, and never wait."""

    def __init__(self, config: Config) -> None:
        self._login, self.status_topic = login(config), bridge_topic(config.station.name)
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._in_flight: deque[tuple[str, bytes, Callable[[], bool]]] = deque()
        self._states: dict[str, bytes] = {}
        self._wake = os.eventfd(0, os.EFD_NONBLOCK)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self.dropped = 0

    @property
    def has_failed(self) -> bool:
        return self._thread is not None and not self._thread.is_alive()

    def start(
        self, topics: Sequence[str], take: Callable[[Message], None], report: Callable[[str | None], None]
    ) -> None:
        """On the broker's thread, `report` gets None once subscribed, and otherwise why it is away."""
        tls_context(self._login)  # an unreadable certificate stops the start
        self._thread = threading.Thread(
            target=self._run, args=(topics, take, report), name="broker", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        os.eventfd_write(self._wake, 1)
        if self._thread:
            self._thread.join(2 * FLUSH_S)

    def publish_reading(self, topic: str, payload: bytes) -> None:
        self._waiting.append((topic, payload))
        while len(self._waiting) > MAX_WAITING:
            self._waiting.popleft()
            self.dropped += 1
        os.eventfd_write(self._wake, 1)

    def publish_state(self, topic: str, payload: bytes) -> None:
        """Retained, and at QoS 0, so that none queues for an absent agent."""
        self._states[topic] = payload
        os.eventfd_write(self._wake, 1)

    def _run(
        self, topics: Sequence[str], take: Callable[[Message], None], report: Callable[[str | None], None]
    ) -> None:
        retry_s = 0.0
        while not self._stopping.wait(retry_s):
            try:
                will, client_id = (self.status_topic, OFFLINE), self._login.client_id or ""
                link = Connection(
                    self._login, (), client_id, will, discard_session=True, keepalive_s=KEEPALIVE_S
                )
                retry_s = 0
                if refused := link.subscribe([*dict.fromkeys(topics), self.status_topic]):
                    link.close()
                    retry_s = MAX_RETRY_S
                    raise BrokerError(f"{self._login.url} did not grant {refused[0]}; check its access list")
                report(None)
                self._serve(link, take)
            except BrokerError as error:
                report(str(error))
                retry_s = min(max(2 * retry_s, 0.25), MAX_RETRY_S)
                self._waiting.extendleft((topic, payload) for topic, payload, _ in reversed(self._in_flight))
                self._in_flight.clear()

    def _serve(self, link: Connection, take: Callable[[Message], None]) -> None:
        while not self._stopping.is_set():
            self._exchange(link, take, 1)
        self._states[self.status_topic] = OFFLINE
        deadline = time.monotonic() + FLUSH_S
        while (self._states or self._waiting or self._in_flight) and time.monotonic() < deadline:
            self._exchange(link, lambda _: None, 0.02)
        link.close()

    def _exchange(self, link: Connection, take: Callable[[Message], None], timeout_s: float) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        for topic in list(self._states):
            link.publish(topic, self._states.pop(topic), retain=True)
        while self._waiting and len(self._in_flight) < MAX_IN_FLIGHT:
            topic, payload = self._waiting.popleft()
            self._in_flight.append((topic, payload, link.publish(topic, payload, qos=1)))
        # The flag is read again, since the call above may have taken the wake-up of a stop.
        messages = link.poll(min(timeout_s, 0.02) if self._stopping.is_set() else timeout_s, self._wake)
        link.acknowledge([message.mid for message in messages if message.qos])
        for message in messages:
            take(message)
        while self._in_flight and self._in_flight[0][2]():
            self._in_flight.popleft()
