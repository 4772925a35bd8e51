"""Moving the outbox to InfluxDB, on a thread of its own so that no cycle waits for it."""

import threading

from edge_agent.config import InfluxConfig
from edge_agent.daemon.station import Station
from edge_agent.links.influx import Influx, InfluxError, Refused
from edge_agent.storage.outbox import Outbox

POINTS_A_WRITE = 5_000
LONGEST_RETRY_S = 30
REFUSAL_ALARM_S = 3_600


class Drain:
    def __init__(self, station: Station, outbox: Outbox, config: InfluxConfig) -> None:
        self._station, self._outbox, self._influx = station, outbox, Influx(config)

    def run(self, filled: threading.Event, stop: threading.Event) -> None:
        retry_s = 0.5
        while True:
            filled.clear()
            if stop.is_set():
                break
            if self.empty():
                retry_s = 0.5
                filled.wait()
            else:
                stop.wait(retry_s)
                retry_s = min(2 * retry_s, LONGEST_RETRY_S, 2 * self._station.step_s)
        self.empty()

    def empty(self) -> bool:
        """Write everything that waits. False if something must be tried again."""
        try:
            with self._station.using_store():
                while self._write_oldest():
                    self._station.alarms.set("InfluxDB", None)
                return True
        except InfluxError as error:
            self._station.alarms.set("InfluxDB", f"InfluxDB at {error}")
        return False

    def _write_oldest(self) -> bool:
        last, lines = self._outbox.oldest(POINTS_A_WRITE)
        if not last:
            return False
        station, refused = self._station, Refused()
        self._influx.write(lines, refused)
        with station.store.transaction():
            now = station.clock.now()
            station.store.set_aside([(now, "", "influx_refused", why, line) for why, line in refused.lines])
            self._outbox.clear(last)
        if refused.count:
            station.drops["influx_refused"] += refused.count
            why = refused.lines[0][0] if refused.lines else "beyond its retention"
            station.alarms.set("refused points", f"InfluxDB refused points: {why}", REFUSAL_ALARM_S)
        return True
