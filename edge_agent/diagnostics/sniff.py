"""`edge-agent sniff`: what arrives, what the config makes of it, and entries for the rest."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from zoneinfo import ZoneInfo

from paho.mqtt.client import topic_matches_sub
from pydantic import ValidationError

from edge_agent.config import Config
from edge_agent.core.errors import UserError
from edge_agent.core.schema import explain
from edge_agent.core.times import iso
from edge_agent.diagnostics.proposals import propose
from edge_agent.links.mqtt import BrokerError, Connection
from edge_agent.sensing.clocks import DeviceClock
from edge_agent.sensing.payloads import Parser, Record
from edge_agent.sensing.settings import SensorSettings
from edge_agent.sensing.stamps import EARLIEST

MAX_PROPOSALS = 200
SHOWN_BYTES = 160


def listen(config: Config, topic_filter: str, seconds: float) -> Iterator[str]:
    """Uses a clean session of its own, so a running daemon loses nothing."""
    try:
        SensorSettings(topic=topic_filter)
    except ValidationError as error:
        raise UserError(f"--{explain(error)}") from None
    sniffer, deadline = Sniffer(config), time.monotonic() + seconds
    with closing(Connection(config.mqtt, [topic_filter])) as link, suppress(KeyboardInterrupt):
        link.wait_until(lambda: link.subscribed)
        if link.refused_topics or not link.subscribed:
            raise BrokerError(
                f"{config.mqtt.url} did not grant {topic_filter}; give --topic a narrower filter, "
                "such as 'sensors/#', or allow this one in its access list"
            )
        yield f"# Listening to {topic_filter} on {config.mqtt.url} for {seconds:g} s"
        while (left_s := deadline - time.monotonic()) > 0:
            messages = link.poll(min(left_s, 1))
            link.acknowledge([message.mid for message in messages if message.qos])
            for message in messages:
                yield from sniffer.describe(message.topic, message.payload, message.retained)
    yield from sniffer.summary()


class Sniffer:
    def __init__(self, config: Config) -> None:
        self._timezone = ZoneInfo(config.station.timezone)
        self._own = f"stations/{config.station.name}/"
        self._feed_topics = config.feed_topics
        self._zone = next(iter(config.zones))
        self._sensors = [
            (f"zone {name}" if name in config.zones else name, sensor.topic, Parser(sensor, self._timezone))
            for name, sensors in config.sensors.items()
            for sensor in sensors
        ]
        self._clock = DeviceClock(config.station.step_seconds)
        self._wrong_clocks: dict[str, str] = {}
        self._proposals: dict[str, str] = {}
        self._unheard = {topic for _, topic, _ in self._sensors}

    def describe(self, topic: str, payload: bytes, retained: bool) -> Iterator[str]:
        """Every line is a TOML comment, so the whole output can be pasted into the config."""
        if topic.startswith(self._own) and topic.endswith(("/plan", "/command", "/status", "/events")):
            return
        shown = payload[:SHOWN_BYTES].decode(errors="replace")
        yield f"# {topic!r}{' (retained)' * retained}: {shown!r}{' ...' * (len(payload) > SHOWN_BYTES)}"
        if understood := topic in self._feed_topics:
            yield "#   a weather or price feed; `edge-agent check` tries it"
        for place, topic_filter, parser in self._sensors:
            if topic_matches_sub(topic_filter, topic):
                self._unheard.discard(topic_filter)
                causes: list[str] = []
                records = parser.parse(payload, time.time(), causes.append)
                understood |= bool(records)
                yield from (f"#   {place}: {_worded(record, retained)}" for record in records)
                yield from (f"#   {place}: set aside: {cause}" for cause in causes)
                if not retained:
                    yield from self._judge_clock(topic, records)
        if not understood:
            yield "#   no sensor entry reads this"
            if len(self._proposals) < MAX_PROPOSALS and (
                entry := propose(self._zone, topic, payload, self._timezone)
            ):
                self._proposals[topic] = entry

    def _judge_clock(self, topic: str, records: list[Record]) -> Iterator[str]:
        stamps = [stamp for stamp, _, _ in records if stamp is not None]
        if not stamps or self._clock.is_usual(lag := time.time() - max(stamps)):
            self._wrong_clocks.pop(topic, None)
            return
        unset = max(stamps) < EARLIEST
        error = "not set" if unset else _offset_worded(lag)
        doubt = ", unless this is a backlog" if lag > 0 and not unset else ""
        yield f"#   device_clock: its clock is {error}{doubt}"
        if len(self._wrong_clocks) < MAX_PROPOSALS:
            self._wrong_clocks[topic] = error

    def summary(self) -> Iterator[str]:
        for topic, error in self._wrong_clocks.items():
            yield f"# The clock of {topic!r} seems to be {error}; set its time and time zone."
            yield "#   While it stays so, the agent uses the arrival time."
        yield from (f"# Nothing arrived on {topic}" for topic in sorted(self._unheard))
        if self._proposals:
            yield "\n# Proposed entries. Check the place, each path and each unit before you use them."
            yield from (f"\n{entry}" for entry in self._proposals.values())


def _worded(record: Record, retained: bool) -> str:
    stamp, _, values = record
    unstamped = "not used, as it is retained without a stamp" if retained else "on arrival"
    when = unstamped if stamp is None else f"stamped {iso(min(max(stamp, 0), 2**37))}"
    return f"{', '.join(f'{name} {value:g}' for name, value in values.items())} ({when})"


def _offset_worded(lag_s: float) -> str:
    hours, minutes = divmod(round(abs(lag_s) / 60), 60)
    amount = f"{hours // 24:,} days" if hours >= 48 else f"{hours} h {minutes} min"
    return f"{amount} {'behind' if lag_s > 0 else 'ahead'}"
