"""How far one device's clock is off, judged from its live messages.

A message's lag is its arrival time less its newest stamp. A backlog catches up, so its lag falls
from one message to the next. A wrong clock keeps the same lag while time passes. An unusual lag
therefore opens a trial, and if the next messages keep it, it becomes the offset that is added to
the device's stamps. Adding one fixed offset, where the arrival time would differ each time, lets a
redelivered reading count once, and dates the readings that queue up during an outage.
"""

from dataclasses import dataclass

from edge_agent.sensing.stamps import AHEAD_S, LocalStamp

TRIAL_MESSAGES = 3
TRIAL_S = 60
TRIAL_JITTER_S = 60  # some devices stamp whole minutes
MAX_LAG_CHANGE = 0.2  # seconds a second; a backlog catches up faster than this
MAX_DRIFT_S = 30  # past this, the offset is measured again
MIN_ZONE_ERROR_S, MAX_ZONE_ERROR_S, ZONE_UNIT_S = 3_600, 26 * 3_600, 1_800


@dataclass(slots=True)
class _Trial:
    lag: float
    began: float
    messages: int = 1


class DeviceClock:
    def __init__(self, step_s: int, confirmed: float | None = None) -> None:
        # A device may well stamp the start of the step that it reports on.
        self._behind_s = max(AHEAD_S, 1.5 * step_s)
        self._drift_s, self._trial_s = min(MAX_DRIFT_S, step_s), min(TRIAL_S, 3 * step_s)
        self.confirmed = confirmed  # the offset, once messages have shown it; 0 for a right clock
        self.offset = confirmed or 0.0  # the one in use, which during a trial may be a guess
        self.trial: _Trial | None = None

    def is_usual(self, lag: float) -> bool:
        return -AHEAD_S <= lag <= self._behind_s

    def observe(self, stamp: float, now: float) -> float | None:
        """Take a live message's newest stamp.

        If this ends a trial, returns the seconds by which the readings of that trial must move.
        """
        lag, trial, confirmed = now - stamp, self.trial, self.confirmed
        if confirmed and abs(lag - confirmed) <= self._drift_s:
            self.trial = None
        elif -AHEAD_S <= lag <= self._behind_s:
            self.trial, self.confirmed, self.offset = None, 0.0, 0.0
        elif trial and (change := abs(lag - trial.lag)) <= TRIAL_JITTER_S:
            trial.messages += 1
            elapsed = now - trial.began
            if (
                elapsed < self._trial_s
                or trial.messages < TRIAL_MESSAGES
                or change > MAX_LAG_CHANGE * elapsed
            ):
                return None
            error = lag - self.offset
            self.trial, self.confirmed, self.offset = None, lag, lag
            return error
        else:
            return self._open_trial(stamp, lag, now)
        return 0.0 if trial else None

    def _open_trial(self, stamp: float, lag: float, now: float) -> float:
        wrong_guess = self.offset - (self.confirmed or 0.0)
        if self.confirmed and lag < self.confirmed - AHEAD_S:
            self.confirmed = None  # no backlog can do that, so the clock was set
        guessed = self.confirmed is None and not self.trial and _is_zone_error(stamp, lag)
        self.trial, self.offset = _Trial(lag, now), lag if guessed else self.confirmed or 0.0
        return -wrong_guess


def _is_zone_error(stamp: float, lag: float) -> bool:
    """Local time that is behind by whole half hours comes from a device in the wrong time zone."""
    zone_error = round(lag / ZONE_UNIT_S) * ZONE_UNIT_S
    return (
        isinstance(stamp, LocalStamp)
        and MIN_ZONE_ERROR_S <= zone_error <= MAX_ZONE_ERROR_S
        and abs(lag - zone_error) <= MAX_DRIFT_S
    )
