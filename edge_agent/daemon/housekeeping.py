"""Living with a store that can fail or fill.

The guard turns a failure of the store into an alarm, so that the daemon goes on. Housekeeping runs after
each round of cycles. It prunes what is old, and at the store's limit it sheds the least valuable data first.
"""

import math
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from edge_agent.config import StationConfig
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.calendar import CALENDAR_NOTICE_DAYS, DAY_S, unknown_year
from edge_agent.daemon.alarms import STATION, AlarmBoard, cause_and_remedy
from edge_agent.daemon.clock import Clock
from edge_agent.sensing.intake import LATEST_S
from edge_agent.storage.database import StoreError, StoreReplaced
from edge_agent.storage.decisions import MAX_DECISIONS
from edge_agent.storage.outbox import Outbox, Worth
from edge_agent.storage.store import Store

FAILING_STEPS = 1.5  # for so long after a failure, the store counts as failing
PRUNE_EVERY_CYCLES = 288
SHED_TO = 0.9  # of the limit, so that shedding is not needed again at once
LOW_DISK_MB = 50
MIN_STEPS_OF_READINGS = 12
MIN_STEPS = 12_000  # what a forecast reads


class StoreGuard:
    def __init__(self, step_s: int, clock: Clock, alarms: AlarmBoard, station_drops: Counter[str]) -> None:
        self._clock, self._alarms, self._drops = clock, alarms, station_drops
        self._failing_s, self._failed_at = FAILING_STEPS * step_s, -math.inf

    @property
    def failing(self) -> bool:
        return self._clock.monotonic() - self._failed_at < self._failing_s

    @contextmanager
    def attempt(self, loss: str | None = None) -> Iterator[None]:
        """A store that fails ends the block and raises an alarm.

        `loss` is counted then, for work that will not be tried again.
        """
        try:
            yield
        except StoreError as error:
            self._drops.update([loss] if loss else [])
            if isinstance(error, StoreReplaced):
                return  # it works again, and housekeeping raises the alarm
            self._failed_at = self._clock.monotonic()
            remedy = "free some space, or check the disk"
            self._alarms.start(AlarmKind.STORE_FAILING, STATION, str(error), remedy, self._failing_s)


class Housekeeping:
    """`backlog`, `store_mb` and `drops` are the station's figures in the status and in `health`."""

    def __init__(
        self,
        settings: StationConfig,
        places: Sequence[str],
        clock: Clock,
        store: Store,
        outbox: Outbox | None,
        guard: StoreGuard,
        alarms: AlarmBoard,
        station_drops: Counter[str],
    ) -> None:
        self._settings, self._places, self._clock, self._alarms = settings, places, clock, alarms
        self._store, self._outbox, self._guard = store, outbox, guard
        self._history_s = settings.history_days * DAY_S
        self._cycles = 0
        self.backlog, self.store_mb, self.drops = 0, 0.0, station_drops

    def measure(self) -> None:
        with self._guard.attempt():
            self.store_mb = round(self._store.database.megabytes(), 2)
            self.backlog = self._outbox.backlog() if self._outbox else 0

    def run(self) -> None:
        self._cycles += 1
        self._check_disk()
        store, now = self._store, int(self._clock.now())
        unknown = unknown_year(self._settings.country, now // DAY_S + CALENDAR_NOTICE_DAYS)
        self._alarms.set(AlarmKind.CALENDAR_ENDS, STATION, *cause_and_remedy(unknown or ""))
        with self._guard.attempt():
            for place in self._places[self._cycles % PRUNE_EVERY_CYCLES :: PRUNE_EVERY_CYCLES]:
                store.steps.prune_readings(place, LATEST_S, now)
                store.steps.prune(place, self._history_s, now)
                store.decisions.prune(place, MAX_DECISIONS)
            if store.database.megabytes() > self._settings.store_limit_mb:
                self._shed()
            store.save_drops(STATION, dict(self.drops))

    def _check_disk(self) -> None:
        if kept := self._store.database.damaged:
            self._store.database.damaged = None
            evidence = f"the store was damaged and is kept as {kept}"
            self._alarms.start(AlarmKind.STORE_DAMAGED, STATION, evidence, "check the disk", DAY_S)
        is_low = shutil.disk_usage(self._settings.state_dir).free / 1e6 < LOW_DISK_MB
        self._alarms.set(
            AlarmKind.DISK_LOW, STATION, "the disk is nearly full" if is_low else None, "free some space"
        )

    def _shed(self) -> None:
        limit = self._settings.store_limit_mb
        for cause, count in self._sacrifices():
            if count:
                self.drops[cause] += count
            if self._store.database.megabytes() <= SHED_TO * limit:
                break
        evidence = f"the store reached {limit:g} MB, so data was dropped"
        self._alarms.start(AlarmKind.STORE_AT_LIMIT, STATION, evidence, "raise station.store_limit_mb", DAY_S)

    def _sacrifices(self) -> Iterator[tuple[str, int]]:
        """Each item drops a little more, and says what."""
        steps, step_s, now = self._store.steps, self._settings.step_seconds, int(self._clock.now())
        yield from self._from_outbox(Worth.CURVE)
        yield from self._from_outbox(Worth.DIAGNOSTIC)
        for kept in _shrinking(MAX_DECISIONS, MIN_STEPS_OF_READINGS):
            yield "shed_decisions", sum(self._store.decisions.prune(place, kept) for place in self._places)
        for kept_s in _shrinking(LATEST_S, MIN_STEPS_OF_READINGS * step_s):
            yield "shed_raw_readings", sum(steps.prune_readings(place, kept_s, now) for place in self._places)
        for kept_s in _shrinking(self._history_s, MIN_STEPS * step_s):
            yield "shed_old_steps", sum(steps.prune(place, kept_s, now) for place in self._places)
        yield from self._from_outbox(Worth.RECORD)

    def _from_outbox(self, worth: Worth) -> Iterator[tuple[str, int]]:
        outbox, rows = self._outbox, max(20, int(5 * self._settings.store_limit_mb))
        while outbox and (points := outbox.shed(worth, rows)):
            yield f"shed_{worth.name.lower()}_points", points


def _shrinking(start: int, floor: int) -> Iterator[int]:
    while start > floor:
        start = max(floor, start * 3 // 4)
        yield start
