"""Keeping the store bounded. At its limit, the least valuable data goes first."""

import shutil
from collections.abc import Iterator

from edge_agent.daemon.station import Station
from edge_agent.sensing.intake import LATEST_S
from edge_agent.storage.outbox import Worth

DAY_S = 86_400
PRUNE_EVERY_CYCLES = 288
SHED_TO = 0.9  # of the limit, so that shedding is not needed again at once
LOW_DISK_MB = 50
FEWEST_STEPS_OF_READINGS = 12
FEWEST_STEPS = 12_000  # what a forecast reads


class Housekeeping:
    def __init__(self, station: Station) -> None:
        self._station, self._settings = station, station.config.station
        self._zones = list(station.config.zones)
        self._history_s = self._settings.history_days * DAY_S
        self._cycles = 0

    def run(self) -> None:
        station = self._station
        self._cycles += 1
        now = int(station.clock.now())
        if kept := station.database.damaged:
            station.database.damaged = None
            station.alarms.set(
                "damage", f"the store was damaged and is kept as {kept}; check the disk", DAY_S
            )
        free_mb = shutil.disk_usage(self._settings.state_dir).free / 1e6
        station.alarms.set(
            "disk", "the disk is nearly full; free some space" if free_mb < LOW_DISK_MB else None
        )
        with station.using_store():
            for zone in self._zones[self._cycles % PRUNE_EVERY_CYCLES :: PRUNE_EVERY_CYCLES]:
                station.store.prune_readings(zone, LATEST_S, now)
                station.store.prune_steps(zone, self._history_s, now)
            if station.store.megabytes() > self._settings.store_limit_mb:
                self._shed()
            station.store.save_drops("", dict(station.drops))

    def measure(self) -> None:
        station = self._station
        with station.using_store():
            station.store_mb = round(station.store.megabytes(), 2)
            station.backlog = station.outbox.backlog() if station.outbox else 0

    def _shed(self) -> None:
        station, limit = self._station, self._settings.store_limit_mb
        for cause, count in self._sacrifices():
            if count:
                station.drops[cause] += count
            if station.store.megabytes() <= SHED_TO * limit:
                break
        text = f"the store reached {limit:g} MB, so data was dropped; raise station.store_limit_mb"
        station.alarms.set("store limit", text, DAY_S)

    def _sacrifices(self) -> Iterator[tuple[str, int]]:
        """Each item drops a little more, and says what."""
        store, step_s, now = self._station.store, self._station.step_s, int(self._station.clock.now())
        yield from self._from_outbox(Worth.CURVE)
        yield from self._from_outbox(Worth.DIAGNOSTIC)
        for kept_s in _shrinking(LATEST_S, FEWEST_STEPS_OF_READINGS * step_s):
            yield "shed_raw_readings", sum(store.prune_readings(zone, kept_s, now) for zone in self._zones)
        for kept_s in _shrinking(self._history_s, FEWEST_STEPS * step_s):
            yield "shed_old_steps", sum(store.prune_steps(zone, kept_s, now) for zone in self._zones)
        yield from self._from_outbox(Worth.RECORD)

    def _from_outbox(self, worth: Worth) -> Iterator[tuple[str, int]]:
        outbox, rows = self._station.outbox, max(20, int(5 * self._settings.store_limit_mb))
        while outbox and (points := outbox.shed(worth, rows)):
            yield f"shed_{worth.name.lower()}_points", points


def _shrinking(start: int, floor: int) -> Iterator[int]:
    while start > floor:
        start = max(floor, start * 3 // 4)
        yield start
