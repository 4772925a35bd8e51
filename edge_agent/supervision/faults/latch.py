"""From signs of a fault, step by step, to one fault with a start and an end.

A sign is measured in units of its threshold. A step in which any sign is over 1 votes for the fault. One in
which all are under 0.5 votes against it. Any other step, and one that cannot tell, does not vote.

    suspicion += step / the sign's hours   with a vote for,   and falls as fast with a vote against

The fault is raised when the suspicion reaches 1. It ends after `clear_h` hours of votes against with none
for, or after a week without a vote for it. So a fault that shows only at noon is still one fault.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Floats, Quantity
from edge_agent.core.calendar import DAY_S
from edge_agent.core.schema import Strict
from edge_agent.core.window import Window

HEALTHY_BELOW = 0.5
FADE_H = 72.0  # without votes, a suspicion is forgotten in this time
UNSEEN_S = 7 * DAY_S


class Sign(NamedTuple):
    excess: Floats  # in units of the threshold; NaN where the sign cannot tell
    hours: float  # over the threshold, to raise the fault
    seen: str  # a clause, with a `{}` for each of `values`
    values: tuple[Floats, ...] = ()
    late_h: float = 0.0  # by which the sign follows what it shows


class Waste(NamedTuple):
    """What a fault adds to the meters in each step, in kW. NaN where that is not known."""

    electric_kw: Quantity
    fuel_kw: Quantity


@dataclass(frozen=True)
class Symptom:
    """All the signs of one kind of fault at one place."""

    kind: AlarmKind
    place: str
    signs: Sequence[Sign]
    clear_h: float = 24.0
    error: Floats | None = None  # of a sensor: its reading less the truth
    waste: Callable[[int], Waste] | None = None  # takes the time at which the fault began


class Fault(Strict):
    """Times are Unix seconds. Until it is `raised`, it is only a suspicion."""

    kind: AlarmKind
    place: str
    since: int  # the start of the first step that showed it
    last_seen: int  # the end of the last one
    raised: int | None = None
    ended: int | None = None
    suspicion: float = 0
    healthy_h: float = 0
    evidence: str = ""
    error: float = 0
    kwh_a_day: float | None = None
    cost_a_day: float | None = None

    @property
    def stands(self) -> bool:
        return self.raised is not None and self.ended is None


def follow(symptom: Symptom, grid: Window, first: int, current: Fault | None) -> list[Fault]:
    """Count the votes from step `first` on. Gives the faults that ended, and then the one that has not."""
    nothing = np.full(grid.steps, np.nan)
    excess = np.array([sign.excess for sign in symptom.signs] or [nothing])[:, first:]
    hours = np.array([sign.hours for sign in symptom.signs] or [FADE_H])
    quickest_h = np.where(excess > 1, hours[:, None], np.inf)
    voted_for = np.isfinite(quickest_h.min(axis=0))
    if not current and not voted_for.any():
        return []
    votes = zip(
        grid.times[first:].tolist(),
        np.where(voted_for, quickest_h.argmin(axis=0), -1).tolist(),
        (np.fmax.reduce(excess) < HEALTHY_BELOW).tolist(),
        strict=True,
    )
    faults, latch = [], _Latch(symptom, grid, current) if current else None
    for time, sign, healthy in votes:
        if sign >= 0:
            if not latch:
                since = time - int(symptom.signs[sign].late_h * 3600) // grid.step_s * grid.step_s
                first_sight = Fault(kind=symptom.kind, place=symptom.place, since=since, last_seen=time)
                latch = _Latch(symptom, grid, first_sight)
            latch.vote_for(time, symptom.signs[sign])
        elif latch and latch.lapses(time, healthy):
            faults += [latch.fault()] if latch.raised else []
            latch = None
    return [*faults, latch.fault()] if latch else faults


class _Latch:
    """A fault while its votes are being counted."""

    def __init__(self, symptom: Symptom, grid: Window, fault: Fault) -> None:
        self._symptom, self._grid, self._before = symptom, grid, fault
        self._step_h = grid.step_s / 3600
        self._slowest_h = max((sign.hours for sign in symptom.signs), default=FADE_H)
        self.raised, self._ended, self._last_seen = fault.raised, fault.ended, fault.last_seen
        self._suspicion, self._healthy_h = fault.suspicion, fault.healthy_h
        self._votes: list[tuple[Sign, int]] = []  # with the step of each

    def vote_for(self, time: int, sign: Sign) -> None:
        self._last_seen, self._healthy_h = time + self._grid.step_s, 0.0
        self._suspicion = min(self._suspicion + self._step_h / max(sign.hours, self._step_h), 1.0)
        if not self.raised and self._suspicion > 1 - 1e-6:
            self.raised = self._last_seen
        self._votes.append((sign, (time - self._grid.start) // self._grid.step_s))

    def lapses(self, time: int, healthy: bool) -> bool:
        """Count a step that did not show the fault."""
        if not self.raised:
            self._suspicion -= self._step_h / (max(self._slowest_h, self._step_h) if healthy else FADE_H)
            return self._suspicion <= 0
        self._healthy_h += self._step_h * healthy
        if (healthy and self._healthy_h >= self._symptom.clear_h) or time - self._last_seen >= UNSEEN_S:
            self._ended = time + self._grid.step_s
        return self._ended is not None

    def fault(self) -> Fault:
        changes: dict[str, object] = {
            "last_seen": self._last_seen,
            "raised": self.raised,
            "ended": self._ended,
            "suspicion": round(self._suspicion, 9),
            "healthy_h": round(self._healthy_h, 6),
        }
        if self._votes:
            by_excess = sorted(self._votes, key=lambda vote: vote[0].excess[vote[1]])
            sign, typical = by_excess[len(by_excess) // 2]
            changes["evidence"] = sign.seen.format(*(values[typical] for values in sign.values))
            if self._symptom.error is not None:
                changes["error"] = round(float(np.nan_to_num(self._symptom.error[self._votes[-1][1]])), 2)
        return self._before.model_copy(update=changes)
