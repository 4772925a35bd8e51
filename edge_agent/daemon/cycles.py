"""Running every zone's cycle a few seconds after each boundary."""

import threading
from collections.abc import Callable

from edge_agent.daemon.housekeeping import Housekeeping
from edge_agent.daemon.station import Station
from edge_agent.daemon.zone import Report, ZoneRunner

LONGEST_DELAY_S = 5
LONGEST_SLEEP_S = 5  # so that a jump of the clock is followed soon
HUNG_S = 60


class Cycles:
    def __init__(self, station: Station) -> None:
        self._station, self._housekeeping = station, Housekeeping(station)
        self.zones = {name: ZoneRunner(station, name) for name in station.config.zones}
        self._delay_s = min(LONGEST_DELAY_S, station.step_s / 4)  # for readings still on their way
        self._last = max(zone.issued_at for zone in self.zones.values())
        self._jumps = 0
        self.stop = threading.Event()
        self._progress_at = station.clock.monotonic()
        if self._last > station.clock.now() + station.step_s:
            station.clock_watch.doubt()

    def healthy(self) -> bool:
        """False once a cycle hangs."""
        return self._station.clock.monotonic() - self._progress_at < HUNG_S

    def tick(self, publish: Callable[[Report], None]) -> bool:
        """Run the cycles that are due, and say whether there were any."""
        station, watch = self._station, self._station.clock_watch
        self._progress_at = station.clock.monotonic()
        station.alarms.set(
            "clock", None if watch.trusted() else "the clock jumped or is unset; commands pause"
        )
        boundary = int((station.clock.now() - self._delay_s) // station.step_s) * station.step_s
        jumped, self._jumps = watch.jumps != self._jumps, watch.jumps
        if boundary == self._last or (boundary < self._last and not jumped):
            return False
        self._last = boundary
        self._housekeeping.measure()
        for zone in self.zones.values():
            if self.stop.is_set():
                return False
            publish(zone.run(boundary))
            self._progress_at = station.clock.monotonic()
        self._housekeeping.run()
        return True

    def run(self, publish: Callable[[Report], None], done: Callable[[], None]) -> None:
        clock, step_s = self._station.clock, self._station.step_s
        while not self.stop.is_set():
            if self.tick(publish):
                done()
            due_in = self._last + step_s + self._delay_s - clock.now()
            self.stop.wait(clock.real_seconds(min(max(due_in, 0), LONGEST_SLEEP_S)))
