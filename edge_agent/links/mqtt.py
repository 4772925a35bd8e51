"""One connection to the broker, driven by its owner's thread.

A connection is never reused. paho would replay an old connection's queued publishes, which
sends stale set-points, and it cannot tell an old connection's acknowledgements from new ones.
"""

import io
import select
import socket
import ssl
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, cast

from paho.mqtt.client import PUBACK, Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge_agent.config import MqttConfig
from edge_agent.core.errors import UserError
from edge_agent.core.secrets import secret
from edge_agent.links.tls import tls_context

KEEPALIVE_S = 30
ANSWER_S = 5
MAX_READS = 500  # in one poll, so that a flood gets commits, and the broker sends on while we store
MAX_TOPICS_A_REQUEST = 8  # AWS IoT Core's limit
READ_BYTES = 65_536  # more than a TLS record, so none is left half read where `select` cannot see it


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    redelivered: bool
    mid: int
    qos: int


class BrokerError(UserError):
    """The broker cannot be reached, refused this client, or went away."""


class _BulkClient(Client):
    """paho makes four system calls for each message. This makes two for hundreds of them.

    That saves a third of the CPU time of receiving. It rests on two of paho's private methods, which is
    why pyproject.toml holds paho's minor version.
    """

    _received, _size = io.BytesIO(), 0

    def has_unread(self) -> bool:
        return self._received.tell() < self._size

    def _sock_recv(self, bufsize: int) -> bytes:
        if part := self._received.read(bufsize):
            return part
        block = super()._sock_recv(READ_BYTES)
        self._received, self._size = io.BytesIO(block), len(block)
        return self._received.read(bufsize)

    def ack_all(self, message_ids: Sequence[int]) -> None:
        packets = b"".join([struct.pack("!BBH", PUBACK, 2, each) for each in message_ids])
        if packets:
            self._packet_queue(PUBACK, packets, message_ids[-1], 1)


class Connection:
    """Connects and subscribes, or raises BrokerError. A `client_id` makes the session persistent."""

    def __init__(
        self,
        config: MqttConfig,
        topics: Sequence[str] = (),
        client_id: str = "",
        will: tuple[str, bytes] | None = None,
        discard_session: bool = False,
        keepalive_s: int = KEEPALIVE_S,
    ) -> None:
        self._config, self._keepalive_s = config, keepalive_s
        self._subscribing: dict[int | None, Sequence[str]] = {}  # the requests that await an answer, by id
        self._unsubscribing: set[int | None] = set()
        self._inbox: list[Message] = []
        self._answer: ReasonCode | None = None
        self.resumed = False  # whether the broker kept a session, and so perhaps a backlog
        self.refused_topics: list[str] = []
        self._client = client = _BulkClient(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=discard_session or not client_id,
            manual_ack=True,
            reconnect_on_failure=False,
        )
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_unsubscribe = self._on_message, self._on_unsubscribe
        # With this set, paho queues what it has to send until `loop_write`.
        client.on_socket_register_write = lambda *_: None
        client.connect_timeout = ANSWER_S
        if config.username:
            client.username_pw_set(config.username, secret(config.SECRET))
        if context := tls_context(config):
            client.tls_set_context(context)
        if will:
            client.will_set(*will, qos=1, retain=True)
        self._connect()
        self._request(list(dict.fromkeys(topics)))

    def _connect(self) -> None:
        try:
            self._client.connect(*self._config.address, self._keepalive_s)
        except OSError as error:
            remedy = (
                "mqtt.url and the certificates"
                if isinstance(error, ssl.SSLError)
                else "mqtt.url and that it runs"
            )
            raise BrokerError(f"{self._config.url}: {error}; check {remedy}") from None
        self._socket = cast(Any, self._client.socket())
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Or the kernel would deliver a command from before an outage once the network is back.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, self._keepalive_s * 1000)
        self._idle = select.poll()
        self._idle.register(self._socket, select.POLLIN)
        with suppress(BrokerError):
            self.wait_until(lambda: self._answer is not None)
        if self._answer is None or self._answer.is_failure:
            self._socket.close()
            if self._answer is None:
                raise BrokerError(f"{self._config.url}: no MQTT answer; check the port, TLS and cert_file")
            raise BrokerError(f"{self._config.url}: {self._answer}; check {self._config.LOGIN_KEYS}")

    @property
    def subscribed(self) -> bool:
        """Whether the broker has answered for every topic."""
        return not self._subscribing

    def subscribe(self, topics: Sequence[str]) -> list[str]:
        """Waits for the broker's answer, and returns the topics that it refused."""
        self._subscribing, self.refused_topics = {}, []
        self._request(topics)
        self.wait_until(lambda: self.subscribed)
        return self.refused_topics

    def _request(self, topics: Sequence[str]) -> None:
        for some in _in_requests(topics):
            self._subscribing[self._client.subscribe([(topic, 1) for topic in some])[1]] = some

    def unsubscribe(self, topics: Sequence[str]) -> bool:
        """Returns whether the broker has answered."""
        self._unsubscribing = {self._client.unsubscribe(some)[1] for some in _in_requests(topics)}
        self.wait_until(lambda: not self._unsubscribing)
        return not self._unsubscribing

    def _on_unsubscribe(self, _client: Client, _data: Any, request: int, *_: Any) -> None:
        self._unsubscribing.discard(request)

    def _on_connect(self, _client: Client, _data: Any, flags: ConnectFlags, code: ReasonCode, _: Any) -> None:
        self._answer, self.resumed = code, flags.session_present

    def _on_subscribe(
        self, _client: Client, _data: Any, request: int, codes: list[ReasonCode], _: Any
    ) -> None:
        answers = zip(self._subscribing.pop(request, ()), codes, strict=False)
        self.refused_topics += [topic for topic, code in answers if code.is_failure]

    def _on_message(self, _client: Client, _data: Any, m: MQTTMessage) -> None:
        try:
            topic = m.topic
        except UnicodeDecodeError:
            topic = ""  # matches nothing, and is still acknowledged
        # Holding paho's own objects would keep the garbage collector busy.
        self._inbox.append(Message(topic, bytes(m.payload), m.retain, m.dup, m.mid, m.qos))

    def poll(self, timeout_s: float, wake: int | None = None) -> list[Message]:
        """Wait for traffic or for `wake` to be readable, then read until the socket is idle."""
        self._exchange(0 if self._inbox else timeout_s, wake)
        messages, self._inbox = self._inbox, []
        return messages

    def wait_until(self, done: Callable[[], bool], timeout_s: float = ANSWER_S) -> None:
        deadline = time.monotonic() + timeout_s
        while not done() and time.monotonic() < deadline:
            self._exchange(0.05, None)

    def _exchange(self, timeout_s: float, wake: int | None) -> None:
        client, inbox = self._client, self._inbox
        if client.socket() is None:
            if inbox:
                return
            raise BrokerError(f"{self._config.url}: the connection was lost")
        readers = [self._socket] if wake is None else [self._socket, wake]
        select.select(readers, [self._socket] * client.want_write(), [], 0 if self._readable() else timeout_s)
        for _ in range(MAX_READS):
            before = len(inbox)
            if client.loop_read() or (len(inbox) == before and not self._readable()):
                break
        if client.want_write():
            client.loop_write()
        client.loop_misc()

    def _readable(self) -> bool:
        return self._client.has_unread() or bool(self._idle.poll(0))

    def acknowledge(self, message_ids: Sequence[int]) -> None:
        """For messages of QoS 1, the most that is subscribed to. The next poll reports a lost connection."""
        self._client.ack_all(message_ids)
        self._client.loop_write()

    def publish(self, topic: str, payload: bytes, qos: int = 0, retain: bool = False) -> Callable[[], bool]:
        """Returns a test of whether it has been delivered."""
        info = self._client.publish(topic, payload, qos, retain)
        self._client.loop_write()
        return lambda: info.rc != 0 or info.is_published()

    def close(self) -> None:
        """Leave in good order, so that the broker does not publish the will."""
        self._client.disconnect()
        self._client.loop_write()
        self._socket.close()


def _in_requests(topics: Sequence[str]) -> list[list[str]]:
    firsts = range(0, len(topics), MAX_TOPICS_A_REQUEST)
    return [list(topics[first : first + MAX_TOPICS_A_REQUEST]) for first in firsts]


class Sender(Protocol):
    def publish(self, topic: str, payload: bytes, qos: int, retain: bool) -> object: ...


class Uplink:
    """The way to the broker for those who only publish. It outlives each connection."""

    def __init__(self) -> None:
        self.sender: Sender | None = None
        self.marker = ""  # new for each connection; the status message carries it

    @property
    def connected(self) -> bool:
        return self.sender is not None

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Nothing is kept for later. Only retained messages, which are not commands, use QoS 1."""
        if self.sender:
            self.sender.publish(topic, payload, int(retain), retain)
