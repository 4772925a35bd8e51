"""The configured weather and price feeds, and the outlook that they make at a time.

Messages come in on the broker's thread, files are looked at before each round of cycles, and URLs are fetched
on a thread of their own. A cycle only reads what is already here, so no feed can delay it.
"""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from edge_agent.config import Config
from edge_agent.control.outlook_settings import PushedSettings
from edge_agent.control.tariff_settings import Tariff
from edge_agent.core.alarms import Alarm, AlarmKind, Severity
from edge_agent.core.calendar import DAY_S
from edge_agent.core.outlook import Outlook, OutlookSeries
from edge_agent.daemon.alarms import STATION, AlarmBoard, cause_and_remedy
from edge_agent.daemon.clock import Clock
from edge_agent.daemon.feed import Feed, Trouble, covers
from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.links.watched import signature
from edge_agent.sensing.feeds import PRICES, WEATHER, parse_json, read_feed
from edge_agent.storage.outlooks import OutlookStore, paid, price_feed

FIRST_MESSAGE_S = 3_900  # an hourly publisher that does not retain, a little late
RETRY_S = 60.0  # after a failed fetch; it doubles up to the usual interval
FETCH_PATIENCE_S = 7_200  # while the last forecast is fresh, a short outage needs nobody
_WEATHER_REMEDY = "check the feed, since without a forecast plans go by the last days' weather"
_PRICES_REMEDY = "check the feed, since plans go by the tariff's own prices meanwhile"


class Outlooks:
    def __init__(self, config: Config, store: OutlookStore, guard: StoreGuard, alarms: AlarmBoard) -> None:
        self._store, self._guard, self._alarms = store, guard, alarms
        weather, self._timezone = config.weather, ZoneInfo(config.station.timezone)
        self._fetch_every_s = weather.fetch_every_s
        self.by_topic: dict[str, list[Feed]] = {}
        self._files: dict[Feed, Path] = {}
        self._signatures: dict[Feed, object] = {}
        self._fetches: dict[Feed, Callable[[], Outlook]] = {}
        self._started_at: float | None = None

        self._weather = [Feed(f"weather {origin}", WEATHER, weather.max_age_s) for origin in weather.origins]
        self._connect(weather, self._weather)
        if weather.url or weather.air_quality_url:
            from edge_agent.links.weather import endpoints, fetch  # most gateways never load an HTTP client

            for url, variables in endpoints(weather):
                self._weather.append(Feed(f"weather from {url}", WEATHER, weather.max_age_s))
                self._fetches[self._weather[-1]] = partial(fetch, weather, url, variables)
        self._prices: dict[str, Feed] = {}
        for day_ahead in (tariff.day_ahead for tariff in config.tariffs):
            if day_ahead and (name := price_feed(day_ahead)) not in self._prices:
                self._prices[name] = Feed(name, PRICES, keep_s=config.station.history_days * DAY_S)
                self._connect(day_ahead, [self._prices[name]])
        self._feeds = [*self._weather, *self._prices.values()]
        with guard.attempt():
            for feed in self._feeds:
                feed.resume(store)

    def _connect(self, settings: PushedSettings, feeds: list[Feed]) -> None:
        """`feeds` are in the order of the settings' origins."""
        if settings.topic:
            self.by_topic.setdefault(settings.topic, []).append(feeds[0])
        if settings.file:
            self._files[feeds[-1]] = settings.file

    def weather(self, now: float) -> dict[str, OutlookSeries]:
        """The series that are fresh."""
        outlook: dict[str, OutlookSeries] = {}
        for feed in self._weather:
            for name, series in feed.fresh(now).items():
                if name not in outlook or (covers(series, now) and not covers(outlook[name], now)):
                    outlook[name] = series
        return outlook

    def for_tariff(self, tariff: Tariff, now: float) -> Outlook:
        """The fresh weather, and this tariff's day-ahead prices as the station pays them."""
        outlook = self.weather(now)
        if day_ahead := tariff.day_ahead:
            published = self._prices[price_feed(day_ahead)].fresh(now)
            outlook |= {name: paid(day_ahead, series) for name, series in published.items()}
        return outlook

    def prices_paid(self, tariff: Tariff) -> OutlookSeries | None:
        """All the day-ahead prices that are kept, however old the newest is."""
        kept = self._prices[price_feed(tariff.day_ahead)].kept if tariff.day_ahead else {}
        return paid(tariff.day_ahead, kept["per_kwh"].series) if tariff.day_ahead and kept else None

    def accept(self, topic: str, payload: bytes, now: float) -> None:
        """An empty payload only clears the broker's retained message."""
        for feed in self.by_topic.get(topic, ()) if payload else ():
            feed.read(partial(parse_json, payload, feed.wanted, self._timezone), now)

    def refresh(self, now: float) -> None:
        """Before a round of cycles: read the files that have changed, store what is new, and raise alarms."""
        for feed, path in self._files.items():
            if (seen := signature(path)) != self._signatures.get(feed):
                self._signatures[feed] = seen
                feed.read(partial(read_feed, path, feed.wanted, self._timezone), now)
        with self._guard.attempt():
            self.save()
        self._alarms.set_group("feeds", self._standing_alarms(now))

    @property
    def fetches(self) -> bool:
        return bool(self._fetches)

    def fetch(self, now: float) -> bool:
        """Whether every URL gave a forecast."""
        for feed, fetch in self._fetches.items():
            feed.read(fetch, now)
        return not any(feed.failure for feed in self._fetches)

    def fetch_until(self, stop: threading.Event, clock: Clock) -> None:
        retry_s, due_at = RETRY_S, clock.monotonic()
        while not stop.wait(clock.real_seconds(max(due_at - clock.monotonic(), 0))):
            if clock.monotonic() >= due_at:
                fetched = self.fetch(clock.now())
                due_at = clock.monotonic() + (self._fetch_every_s if fetched else retry_s)
                retry_s = RETRY_S if fetched else min(2 * retry_s, self._fetch_every_s)

    @property
    def unsaved(self) -> bool:
        return any(feed.unsaved for feed in self._feeds)

    def save(self) -> None:
        """Raises StoreError."""
        for feed in self._feeds:
            feed.save(self._store)

    def _standing_alarms(self, now: float) -> list[Alarm]:
        """At most one of each kind, which names every feed that it concerns."""
        self._started_at = now if self._started_at is None else self._started_at
        alarms = []
        if failed := {feed: feed.failure for feed in self._feeds if self._is_failing(feed, now)}:
            since, text = _together(failed, ": ")
            alarms.append(
                Alarm(AlarmKind.FEED_UNREADABLE, STATION, Severity.NOTICE, since, *cause_and_remedy(text))
            )
        for kind, severity, feeds, remedy in (
            (AlarmKind.WEATHER_STALE, Severity.NOTICE, self._weather, _WEATHER_REMEDY),
            (AlarmKind.PRICES_STALE, Severity.FAULT, list(self._prices.values()), _PRICES_REMEDY),
        ):
            stale = {feed: feed.staleness(now) or self._silence(feed, now) for feed in feeds}
            if any(stale.values()):
                alarms.append(Alarm(kind, STATION, severity, *_together(stale, " "), remedy))
        return alarms

    def _is_failing(self, feed: Feed, now: float) -> bool:
        if not (failure := feed.failure):
            return False
        return feed not in self._fetches or not feed.fresh(now) or now - failure.since > FETCH_PATIENCE_S

    def _silence(self, feed: Feed, now: float) -> Trouble | None:
        if feed.kept or self._started_at is None or now - self._started_at <= FIRST_MESSAGE_S:
            return None
        return Trouble(self._started_at, "has given nothing yet")


def _together(troubles: dict[Feed, Trouble | None], joint: str) -> tuple[int, str]:
    found = {feed.name: trouble for feed, trouble in troubles.items() if trouble}
    texts = (f"the feed of {name}{joint}{trouble.text}" for name, trouble in found.items())
    return int(min(trouble.since for trouble in found.values())), "; ".join(texts)
