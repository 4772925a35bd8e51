"""Moving the outbox to InfluxDB, on a thread of its own so that no cycle waits for it."""

import threading
from collections import Counter

from edge_agent.core.alarms import AlarmKind
from edge_agent.daemon.alarms import STATION, AlarmBoard, cause_and_remedy
from edge_agent.daemon.clock import Clock
from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.links.influx import InfluxError, Refused, Writer
from edge_agent.storage.outbox import Outbox
from edge_agent.storage.store import Store

POINTS_A_WRITE = 5_000
MAX_RETRY_S = 30
REST_AFTER_S = 2  # with nothing to write
REFUSAL_ALARM_S = 3_600


class Drain:
    def __init__(
        self,
        influx: Writer,
        step_s: int,
        clock: Clock,
        store: Store,
        outbox: Outbox,
        guard: StoreGuard,
        alarms: AlarmBoard,
        station_drops: Counter[str],
    ) -> None:
        self._influx, self._clock, self._alarms, self._drops = influx, clock, alarms, station_drops
        self._store, self._outbox, self._guard = store, outbox, guard
        self._max_retry_s = min(MAX_RETRY_S, 2 * step_s)

    def run(self, filled: threading.Event, stop: threading.Event) -> None:
        retry_s = 0.5
        while True:
            filled.clear()
            if stop.is_set():
                break
            if self.empty():
                retry_s = 0.5
                if not filled.wait(REST_AFTER_S):
                    self._influx.rest()
                    filled.wait()
            else:
                stop.wait(retry_s)
                retry_s = min(2 * retry_s, self._max_retry_s)
        self.empty()
        self._influx.rest()

    def empty(self) -> bool:
        """Write everything that waits. False if something must be tried again."""
        try:
            with self._guard.attempt():
                while self._write_oldest():
                    self._alarms.end(AlarmKind.INFLUXDB_AWAY, STATION)
                return True
        except InfluxError as error:
            self._alarms.start(AlarmKind.INFLUXDB_AWAY, STATION, *cause_and_remedy(f"InfluxDB at {error}"))
        return False

    def _write_oldest(self) -> bool:
        last, lines = self._outbox.oldest(POINTS_A_WRITE)
        if not last:
            return False
        refused = Refused()
        self._influx.write(lines, refused)
        with self._store.transaction():
            now = self._clock.now()
            self._store.set_aside(
                [(now, STATION, "influx_refused", why, line) for why, line in refused.lines]
            )
            self._outbox.clear(last)
        if refused.count:
            self._drops["influx_refused"] += refused.count
            why = refused.lines[0][0] if refused.lines else "beyond its retention"
            evidence = f"InfluxDB refused points: {why}"
            self._alarms.start(AlarmKind.POINTS_REFUSED, STATION, evidence, for_s=REFUSAL_ALARM_S)
        return True
