"""The daemon's clock, which is an argument, and whether it can be trusted."""

import threading
import time

from edge_agent.links import kernel_clock
from edge_agent.sensing.stamps import EARLIEST

JUMP_S = 10


class Clock:
    """The system's clock. A simulation overrides it."""

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def real_seconds(self, seconds: float) -> float:
        """How long to sleep for this clock to advance by `seconds`."""
        return seconds

    def is_synchronised(self) -> bool:
        """Whether a time service has agreed with its server since the clock was last stepped."""
        return kernel_clock.is_synchronised()


class ClockWatch:
    """After a jump the clock is doubted until it is synchronised or has run steadily."""

    def __init__(self, clock: Clock, settle_s: float) -> None:
        self._clock, self.settle_s = clock, settle_s
        self._offset = clock.now() - clock.monotonic()
        self._jumped_at: float | None = None
        self._lock = threading.Lock()
        self.jumps = 0

    def doubt(self) -> None:
        self._jumped_at = self._clock.monotonic()
        self.jumps += 1

    def trusted(self) -> bool:
        with self._lock:
            before, now, after = self._clock.monotonic(), self._clock.now(), self._clock.monotonic()
            jumped = not before - JUMP_S <= now - self._offset <= after + JUMP_S
            if jumped or after - before < 1:
                self._offset = now - after
            if jumped:
                self.doubt()
            if self._jumped_at is not None and self._settled(steady_s=after - self._jumped_at):
                self._jumped_at = None
            return self._jumped_at is None and now > EARLIEST

    def _settled(self, steady_s: float) -> bool:
        return steady_s >= self.settle_s or self._clock.is_synchronised()
