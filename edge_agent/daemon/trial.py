"""The trial in the daemon: draws its schedule once, says whose day it is, and tallies how each step went.

The schedule is in the store before the first command, and is drawn again only if `[trial]` or the time zone
changes. A system that leaves trial mode and comes back takes the same schedule up again.
"""

import logging
from collections.abc import Sequence

from edge_agent.config import Config
from edge_agent.control.trial import Conduct, Trial, draw
from edge_agent.core.calendar import DAY_S
from edge_agent.core.times import local_text
from edge_agent.daemon.clock import ClockWatch
from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.storage.trials import Trials

LOCAL_SPANS_S = 35 * DAY_S  # as far back as a billing period reaches
log = logging.getLogger(__name__)


class TrialKeeper:
    def __init__(self, config: Config, trials: Trials, guard: StoreGuard, clock_watch: ClockWatch) -> None:
        self._settings, self._station = config.trial, config.station
        self._trials, self._guard, self._clock_watch = trials, guard, clock_watch
        self._trial: Trial | None = None

    def refresh(self, now: int) -> None:
        """The store is asked in every cycle, since a damaged one is replaced by an empty one."""
        with self._guard.attempt():
            last = next(reversed(self._trials.all()), None)
            if last and (last.settings, last.timezone) == (self._settings, self._station.timezone):
                self._trial = last
            elif self._clock_watch.trusted():
                self._trials.add(drawn := draw(self._settings, self._station.timezone, now))
                self._trial = drawn
                log.info("a trial's schedule is drawn; `edge-agent trial` shows it")

    def release(self, now: int) -> str | None:
        """The reason, if the plant is to be on its own control."""
        if not (trial := self._trial):
            return "the trial's schedule is not drawn yet"
        if trial.day(trial.number_at(now)).is_agents:
            return None
        return f"the trial gives local control until {local_text(trial.next_switch(now), trial.timezone)}"

    def local_spans(self, now: int) -> Sequence[tuple[int, int]]:
        """The recent days of local control, with today if it is one."""
        days = self._trial.days(now - LOCAL_SPANS_S, now + 1) if self._trial else ()
        return [(day.start, day.end) for day in days if not day.is_agents]

    def tally(self, system: str, now: int, conduct: Conduct) -> None:
        """Call it in the cycle's transaction."""
        if trial := self._trial:
            day = trial.day(trial.number_at(now))
            self._trials.tally(system, day.start, conduct, self._station.step_seconds)
