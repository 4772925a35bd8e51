"""Running every runner's cycle a few seconds after each boundary.

A boundary is run once. If the clock is set back, earlier boundaries are run again, because otherwise the
daemon would stand still until the clock had caught up.
"""

import threading
from collections.abc import Callable, Sequence

from edge_agent.core.alarms import AlarmKind
from edge_agent.daemon.alarms import STATION, AlarmBoard
from edge_agent.daemon.clock import Clock, ClockWatch
from edge_agent.daemon.housekeeping import Housekeeping
from edge_agent.daemon.outlooks import Outlooks
from edge_agent.daemon.places import Report, Runner

MAX_DELAY_S = 5
MAX_SLEEP_S = 5  # so that a jump of the clock is followed soon
HUNG_S = 60


class Cycles:
    def __init__(
        self,
        runners: Sequence[Runner],
        step_s: int,
        clock: Clock,
        clock_watch: ClockWatch,
        alarms: AlarmBoard,
        housekeeping: Housekeeping,
        outlooks: Outlooks,
    ) -> None:
        self._runners, self._step_s, self._alarms, self._housekeeping = runners, step_s, alarms, housekeeping
        self._clock, self._clock_watch, self._outlooks = clock, clock_watch, outlooks
        self._delay_s = min(MAX_DELAY_S, step_s / 4)  # for readings still on their way
        self._last = max(runner.issued_at for runner in runners)
        self._jumps = 0
        self._progress_at = clock.monotonic()
        self.stop = threading.Event()
        self.in_round = threading.Lock()  # whoever else holds it keeps the next round from starting
        if self._last > clock.now() + step_s:
            clock_watch.doubt()

    def healthy(self) -> bool:
        """False once a cycle hangs."""
        return self._clock.monotonic() - self._progress_at < HUNG_S

    def tick(self, publish: Callable[[Report], None]) -> bool:
        """Run the cycles that are due, and say whether there were any."""
        clock, watch = self._clock, self._clock_watch
        self._progress_at = clock.monotonic()
        doubt = None if watch.trusted() else "the clock jumped or is unset; commands pause"
        self._alarms.set(AlarmKind.CLOCK_UNTRUSTED, STATION, doubt)
        boundary = int((clock.now() - self._delay_s) // self._step_s) * self._step_s
        jumped, self._jumps = watch.jumps != self._jumps, watch.jumps
        if boundary == self._last or (boundary < self._last and not jumped):
            return False
        self._last = boundary
        self._housekeeping.measure()
        self._outlooks.refresh(clock.now())
        for runner in self._runners:
            if self.stop.is_set():
                return False
            for report in runner.run(boundary):
                publish(report)
            self._progress_at = clock.monotonic()
        self._housekeeping.run()
        return True

    def run(self, publish: Callable[[Report], None], done: Callable[[], None]) -> None:
        while not self.stop.is_set():
            with self.in_round:
                if not self.stop.is_set() and self.tick(publish):
                    done()
            due_in = self._last + self._step_s + self._delay_s - self._clock.now()
            self.stop.wait(self._clock.real_seconds(min(max(due_in, 0), MAX_SLEEP_S)))
