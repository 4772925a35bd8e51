"""Cuts the two days ahead into stages: single steps at first, then ever longer ones."""

from dataclasses import dataclass

import numpy as np

from edge_agent.control.schedule import Schedule, Timetable
from edge_agent.control.tariff import prices
from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S

LOOK_AHEAD_S = 2 * DAY_S  # the second day gives a value to the heat stored at the end of the first
SINGLE_STEPS = 2
STAGE_UNTIL_S = {900: 2700, 1800: 7200, 3600: 21_600, 14_400: DAY_S, DAY_S: LOOK_AHEAD_S}  # length: lead
RUN_UP_S = 1800  # the last stretch before opening is a stage of its own


@dataclass(frozen=True)
class Horizon:
    """`times` has the start of every step, and `cuts` the index of each stage's first step."""

    step_s: int
    times: Ints
    cuts: Ints
    hours: Floats
    price: Floats
    schedule: Schedule

    def mean(self, steps: Floats) -> Floats:
        return np.asarray(np.add.reduceat(steps, self.cuts) * (self.step_s / 3600) / self.hours)

    def spread(self, stages: Floats) -> Floats:
        return np.repeat(stages, np.diff(self.cuts, append=self.times.size))


def horizon(timetable: Timetable, now: int, step_s: int) -> Horizon:
    """The step before opening counts as open, so that the zone is ready when the doors are."""
    times = np.arange(now, now + LOOK_AHEAD_S, step_s, dtype=np.int64)
    settings, calendar = timetable.settings, timetable.calendar
    steps = timetable.schedule(times, step_s + min(step_s, RUN_UP_S))
    price, lead = prices(settings.tariff, calendar, times), times - now
    facts = np.column_stack([price, steps.is_open, steps.band, steps.may_heat, steps.may_cool])
    cut = np.abs(np.diff(facts, axis=0, prepend=0)).sum(axis=1) > 0
    cut[: SINGLE_STEPS + 1] = True
    opening = np.flatnonzero(np.diff(steps.is_open.astype(int)) > 0)[:1] + 1
    cut[np.maximum(opening - RUN_UP_S // step_s, 0)] = True
    cut[np.minimum(opening + 1, times.size - 1)] = True
    local = calendar.local(times)
    for length_s, until_s in STAGE_UNTIL_S.items():
        cut |= (local % min(length_s, DAY_S // 4) < step_s) & (lead <= until_s)
    cuts = np.flatnonzero(cut)
    hours = np.diff(cuts, append=times.size) * step_s / 3600
    return Horizon(step_s, times, cuts, hours, price[cuts], steps.at(cuts))
