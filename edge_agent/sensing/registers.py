"""Mean power from a meter's cumulative register: kW = (rise in kWh) / (hours between two readings).

`RunningTotal` deals with wraps, resets and totals that are wrong for a while. A false peak is costly,
though, because the planner takes the period's highest demand as already paid for. So a rise of over twice
the highest power seen waits for the next reading, which tells what it was:

    the next total is lower      it was a wrong value, and is dropped
    the power goes on            the plant has started
    the register had stood still it is coarse or updated rarely, so the rise is spread over the standstill
    else, if it is huge          the meter was exchanged, and the power in between is unknown

Means may overlap. A step's power is all their energy within it, over the time that they cover.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_agent.sensing.counters import MAX_GAP_S, Bounds, Break, RunningTotal, Total
from edge_agent.sensing.parts import LATE
from edge_agent.sensing.payloads import Report

HOUR_S = 3_600
DOUBTFUL, INCREDIBLE = 2, 10  # times the highest power seen
GOES_ON = 1 / 3  # of a doubtful power, at least, if the plant has really started
MEAN = "mean_"  # before a channel's name, in a stored reading that is a mean over the seconds before it
_BOUNDS = Bounds(a_second=50_000 / HOUR_S, leeway=100, reset_leeway=1_000)


class Mean(NamedTuple):
    start: float
    end: float
    kwh: float

    @property
    def kw(self) -> float:
        return self.kwh * HOUR_S / (self.end - self.start)


@dataclass(slots=True)
class Register:
    """One channel of one source. Times are whole Unix seconds, and totals are in kWh."""

    last: Total | None = None
    breaks: list[Break] = field(default_factory=list)
    highest_kw: float = 0.0
    still_since: float = 0.0  # when the total last changed
    told_until: float = 0.0  # the end of the last mean
    update_s: float = 0.0  # the shortest time between its rises, while it stands still between them
    doubted: Mean | None = None

    def advance(self, new: Total, wraps_at: float | None, report: Report) -> list[Mean]:
        """The means that this total settles."""
        if self.last and new.time == self.last.time:
            return []  # its energy comes with the next second's total
        self._drop_if_wrong(new, report)
        counter = RunningTotal(wraps_at, self.last, self.breaks, _BOUNDS)
        rise = counter.advance(new, report)
        self.last, self.breaks = counter.last, counter.breaks
        if self.last is not new:
            return []
        if rise and rise.at_least:
            for each in self.breaks:
                each.counted_since -= rise.entries  # it is not told, so a return must bring it
        # Zero is also what a failed reading looks like.
        if not rise or rise.at_least or (self.breaks and not new.value):
            means = self._settle(None, report)
            self.still_since = self.told_until = new.time
            return means
        mean = Mean(rise.since, new.time, rise.entries)
        return self._settle(mean, report) + self._tell(mean)

    def move_times(self, since: float, until: float, seconds: float) -> None:
        """If its last total was really read `seconds` later, so was all that led up to it."""
        if self.last and since <= self.last.time <= until:
            seconds = round(seconds)
            self.last = Total(self.last.time + seconds, self.last.value)
            self.still_since, self.told_until = self.still_since + seconds, self.told_until + seconds
            if mean := self.doubted:
                self.doubted = Mean(mean.start + seconds, mean.end + seconds, mean.kwh)

    def _drop_if_wrong(self, new: Total, report: Report) -> None:
        last, doubted = self.last, self.doubted
        if last and doubted and new.time > last.time:
            before = Total(doubted.start, round(last.value - doubted.kwh, 9))
            if 0 <= before.value <= new.value < last.value:
                report("counter_jump")
                self.last, self.doubted = before, None
                for each in self.breaks:
                    each.counted_since = max(0.0, each.counted_since - doubted.kwh)

    def _tell(self, mean: Mean) -> list[Mean]:
        update_is_due = mean.end - self.still_since <= LATE * self.update_s
        if not mean.kwh:
            # A register that is updated rarely does not say 0 kW by standing still until its next update.
            return [] if update_is_due else self._believe(mean)
        if update_is_due and (spread := self._spread(mean)).kw <= DOUBTFUL * self.highest_kw:
            return self._believe(spread, spread.start < mean.start)
        if mean.kw > DOUBTFUL * self.highest_kw:
            self.doubted = mean
            return []
        return self._believe(mean)

    def _settle(self, following: Mean | None, report: Report) -> list[Mean]:
        mean, self.doubted = self.doubted, None
        if mean is None:
            return []
        next_kw = following.kw if following else 0.0
        if next_kw >= GOES_ON * mean.kw:
            return self._believe(mean)
        spread, usual_kw = self._spread(mean), max(self.highest_kw, next_kw)
        if usual_kw and spread.kw > INCREDIBLE * usual_kw:
            report("counter_jump")
            self.still_since = self.told_until = mean.end
            return []
        stalled = next_kw > 0  # and has caught up; a coarse register would stand still again
        if not stalled:
            # Before the update that was last due, the plant was off.
            spread = self._spread(mean, self.update_s or HOUR_S)
        return self._believe(spread, spread.start < mean.start and not stalled)

    def _spread(self, mean: Mean, longest_s: float = MAX_GAP_S) -> Mean:
        return mean._replace(start=min(mean.start, max(self.still_since, mean.end - longest_s)))

    def _believe(self, mean: Mean, updated_rarely: bool = False) -> list[Mean]:
        waited = [Mean(self.told_until, mean.start, 0.0)] if self.told_until < mean.start else []
        self.told_until = mean.end
        if mean.kwh:
            self.highest_kw, self.still_since = max(self.highest_kw, mean.kw), mean.end
            stood_s = mean.end - mean.start
            self.update_s = min(stood_s, self.update_s or stood_s) if updated_rarely else 0.0
        return [*waited, mean]


def mean_power(spans: Iterable[tuple[int, int, float]], start: int, end: int) -> float | None:
    """The kW of the step [start, end), from the start, end and kW of means. None if none reaches into it."""
    energy, covered_s, reached = 0.0, 0, start
    for first, last, kw in sorted(spans):
        first, last = max(first, start), min(last, end)
        if first < last:
            energy += kw * (last - first)
            covered_s += max(0, last - max(first, reached))
            reached = max(reached, last)
    return energy / covered_s if covered_s else None
