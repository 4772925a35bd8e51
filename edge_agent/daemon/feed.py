"""What one topic, file or URL has said of the weather or of prices, and whether that is still fresh.

What a feed sends is laid over what it sent before, and bad data replaces nothing. A forecast is as old as its
last change, so a retained message or a file that is read again does not make it young. Published prices never
grow old; they only run out.
"""

import logging
import math
import threading
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_agent.core.calendar import DAY_S
from edge_agent.core.outlook import Outlook, OutlookSeries
from edge_agent.core.times import iso
from edge_agent.sensing.feeds import MAX_WEATHER_GAP_S, FeedError
from edge_agent.storage.outlooks import Change, Kept, OutlookStore

FORGET_SERIES_S = 7 * DAY_S  # a stale series, while its feed goes on sending others
MAX_POINTS = 400_000  # a series: over ten years of quarter-hours
BURST, RATE_A_SECOND = 2_000, 1.0  # the burst is a broker's backlog
log = logging.getLogger(__name__)


class Trouble(NamedTuple):
    since: float
    text: str


class Feed:
    """`kept` is replaced and never changed in place, so any thread may read it."""

    def __init__(
        self, name: str, wanted: Collection[str], max_age_s: float = math.inf, keep_s: float = DAY_S
    ) -> None:
        self.name, self.wanted, self._max_age_s, self._keep_s = name, wanted, max_age_s, keep_s
        self.kept: dict[str, Kept] = {}
        self.failure: Trouble | None = None  # of the newest attempt to read it
        self.unsaved: dict[str, Change] = {}
        self._allowance, self._read_at = float(BURST), 0.0
        self._lock = threading.Lock()

    def read(self, parse: Callable[[], Outlook], now: float) -> None:
        self._allowance = min(BURST, self._allowance + abs(now - self._read_at) * RATE_A_SECOND)
        self._read_at = now
        try:
            if self._allowance < 1:
                raise FeedError("sends more than a message a second; slow its publisher down")
            self._allowance -= 1
            self._take(parse(), now)
            self.failure = None
        except FeedError as error:
            self._fail(str(error), now)
        except Exception:  # control goes on without this feed
            log.exception("the feed of %s could not be read", self.name)
            self._fail("it could not be read; see the log", now)

    def _fail(self, text: str, now: float) -> None:
        self.failure = Trouble(self.failure.since if self.failure else now, text)

    def resume(self, store: OutlookStore) -> None:
        self.kept = store.load(self.name)

    def save(self, store: OutlookStore) -> None:
        with self._lock:
            if self.unsaved:
                store.save(self.name, self.kept, self.unsaved)
                self.unsaved = {}

    def fresh(self, now: float) -> dict[str, OutlookSeries]:
        return {name: kept.series for name, kept in self.kept.items() if not self._expiry(name, kept, now)}

    def staleness(self, now: float) -> Trouble | None:
        """Why one of its series is too old, or says nothing of the present."""
        for name, kept in self.kept.items():
            if expiry := self._expiry(name, kept, now):
                return expiry
            # A new forecast may begin a little later than it is sent.
            if not covers(kept.series, now, 0 if kept.series.held else MAX_WEATHER_GAP_S):
                return Trouble(now, f"has no {name} for the present time")
        return None

    def _expiry(self, name: str, kept: Kept, now: float) -> Trouble | None:
        if abs(now - kept.changed_at) > self._max_age_s:
            since = min(now, kept.changed_at + self._max_age_s)
            return Trouble(since, f"has had no new {name} since {iso(kept.changed_at)}")
        if (end := int(kept.series.times[-1])) <= now:
            return Trouble(end, f"has no {name} after {iso(end)}")
        return None

    def _take(self, outlook: Outlook, now: float) -> None:
        with self._lock:
            kept = dict(self.kept)
            for name, new in outlook.items():
                if name in kept and _adds_nothing(kept[name].series, new):
                    continue
                merged, first = _laid_over(kept[name].series, new) if name in kept else new, int(new.times[0])
                # Neither a wrong clock nor a wrong date alone may make the past look old.
                oldest = min(now, first) - self._keep_s
                rows = np.flatnonzero(merged.times >= oldest)[:MAX_POINTS]
                kept[name] = Kept(replace(merged, times=merged.times[rows], values=merged.values[rows]), now)
                earlier = self.unsaved.get(name, Change(oldest, first))
                self.unsaved[name] = Change(oldest, min(first - 1, earlier.new_from))
            for name in kept.keys() - outlook.keys():
                if now - kept[name].changed_at > self._max_age_s + FORGET_SERIES_S:
                    del kept[name]
                    self.unsaved[name] = Change(0, 0)
            self.kept = kept


def covers(series: OutlookSeries, now: float, within_s: int = 0) -> bool:
    """Whether it has a value for now, or for a time soon after."""
    return not np.isnan(series.at(int(now) + np.arange(0, within_s + 1, 900))).all()


def _adds_nothing(old: OutlookSeries, new: OutlookSeries) -> bool:
    times = np.union1d(old.times, new.times) if new.held else new.times
    values = new.at(times)
    known = ~np.isnan(values)
    return np.array_equal(old.at(times[known]), values[known])


def _laid_over(old: OutlookSeries, new: OutlookSeries) -> OutlookSeries:
    if new.held:
        times = np.union1d(old.times, new.times)
        values = new.at(times)
        return replace(new, times=times, values=np.where(np.isnan(values), old.at(times), values))
    # Of an older forecast, only the hours before the new one begins are of use.
    before = old.times < new.times[0]
    times, values = old.times[before], old.values[before]
    if times.size and new.times[0] - times[-1] > MAX_WEATHER_GAP_S:
        times, values = np.append(times, new.times[0] - 1), np.append(values, np.nan)
    return replace(new, times=np.append(times, new.times), values=np.append(values, new.values))
