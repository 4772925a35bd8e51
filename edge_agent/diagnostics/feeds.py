"""Tries each weather and price feed once, for `edge-agent check`, and says what it covers."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import partial
from time import monotonic
from zoneinfo import ZoneInfo

import numpy as np

from edge_agent.config import Config, MqttConfig
from edge_agent.control.outlook_settings import PushedSettings
from edge_agent.core.outlook import Outlook
from edge_agent.core.times import iso
from edge_agent.links.mqtt import Connection
from edge_agent.links.weather import endpoints, fetch
from edge_agent.sensing.feeds import PRICES, WEATHER, FeedError, parse_json, read_feed

RETAINED_WAIT_S = 1
Trial = Callable[[], Outlook | None]  # None if a topic has nothing to try


def feed_trials(config: Config) -> Iterator[tuple[str, Trial]]:
    timezone = ZoneInfo(config.station.timezone)
    pushed: list[tuple[str, PushedSettings, Collection[str]]] = [("weather", config.weather, WEATHER)]
    day_ahead = dict.fromkeys(tariff.day_ahead for tariff in config.tariffs)
    pushed += [("prices", settings, PRICES) for settings in day_ahead if settings]
    for what, settings, wanted in pushed:
        if topic := settings.topic:
            yield f"{what} on {topic}", partial(_retained, config.mqtt, topic, wanted, timezone)
        if settings.file:
            yield f"{what} in {settings.file}", partial(read_feed, settings.file, wanted, timezone)
    for url, variables in endpoints(config.weather):
        yield f"weather from {url}", partial(fetch, config.weather, url, variables)


def coverage(outlook: Outlook, now: float) -> str:
    """Each series' range, by which a wrong unit shows, and its end."""
    texts = []
    for name, series in outlook.items():
        if (end := int(series.times[-1])) <= now:
            raise FeedError(f"{name} ends at {iso(end)}, which is past; check what writes it, and its clock")
        low, high = np.nanmin(series.values), np.nanmax(series.values)
        texts.append(f"{name} {low:.4g} to {high:.4g}, from {iso(series.times[0])} until {iso(end)}")
    return "; ".join(texts)


def _retained(broker: MqttConfig, topic: str, wanted: Collection[str], timezone: ZoneInfo) -> Outlook | None:
    with closing(Connection(broker, [topic])) as link:
        link.wait_until(lambda: link.subscribed)
        deadline = monotonic() + RETAINED_WAIT_S
        while monotonic() < deadline:
            if messages := link.poll(0.1):
                return parse_json(messages[-1].payload, wanted, timezone)
    return None
