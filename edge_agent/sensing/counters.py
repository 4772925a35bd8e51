"""Entries from a people counter's running total. The daemon and the reader of histories both use this.

A total rises, wraps, is reset, or is wrong for a while: a gateway sends 0 for a counter that it
cannot reach. A reset and a wrong value look alike when they come, so the total from before each
such break is remembered. If a later total goes on from it, the break was no reset, and the entries
are counted from there. A meter's register goes by the same rules, with a kWh for an entry.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from edge_agent.sensing.payloads import Report

MAX_GAP_S = 86_400
RESENT_WITHIN_S = 900
MAX_ENTRIES_A_SECOND = 100  # no single gate line counts faster
LEEWAY = 5_000
RESET_LEEWAY = 1_000  # a reset counter shows no more than this, and one entry a second
MAX_BREAKS = 3
RETURN_RATIO = 5  # a return is a leap of this many times all that was counted since the break


class Bounds(NamedTuple):
    """How much a total can rise. The defaults are a people counter's."""

    a_second: float = MAX_ENTRIES_A_SECOND
    leeway: float = LEEWAY
    reset_leeway: float = RESET_LEEWAY


class Total(NamedTuple):
    time: float
    value: float


class Rise(NamedTuple):
    """The entries between `since` and the new total."""

    since: float
    entries: float
    at_least: bool = False  # the counter was reset, and what it counted just before is lost


@dataclass(slots=True)
class Break:
    before: Total
    counted_since: float = 0.0


@dataclass(slots=True)
class RunningTotal:
    wraps_at: float | None = None
    last: Total | None = None
    breaks: list[Break] = field(default_factory=list)  # oldest first
    bounds: Bounds = field(default_factory=Bounds)

    def advance(self, new: Total, report: Report) -> Rise | None:
        """The entries that this total adds, if they can be told."""
        last = self.last
        if last is None:
            self.last = new
            return None
        gap, change = new.time - last.time, new.value - last.value
        if -MAX_GAP_S < gap < 0 or new == last:
            report("duplicate")
            return None
        if self.breaks and (returned := self._return(new, change)):
            report("counter_jump")
            rise: Rise | None = returned
        elif (entries := self._entries(last, new)) is not None:
            rise = Rise(last.time, entries)
        elif last.value / 2 <= new.value < last.value and 0 <= gap < RESENT_WITHIN_S:
            report("duplicate")  # an earlier total, sent again
            return None
        else:
            rise = self._break(last, new, report)
        if rise:
            for each in self.breaks:
                each.counted_since += rise.entries
        self.last = new
        return rise

    def _entries(self, last: Total, new: Total) -> float | None:
        """The rise, if the counter can have made it in the time."""
        gap, entries = new.time - last.time, new.value - last.value
        # Zero is also what a failed reading looks like, so less is believed on either side of it.
        limit = self.bounds.leeway + (self.bounds.a_second if last.value else 1) * gap
        if entries < 0 and self.wraps_at:
            entries += self.wraps_at
            limit = min(limit if new.value else self.bounds.reset_leeway, self.wraps_at / 4)
        return entries if 0 <= gap <= MAX_GAP_S and 0 <= entries <= limit else None

    def _return(self, new: Total, change: float) -> Rise | None:
        """The rise from before a break, if that explains the new total better than the last one does."""
        self.breaks = [each for each in self.breaks if 0 <= new.time - each.before.time <= MAX_GAP_S]
        for index, each in enumerate(self.breaks):
            if abs(change) <= RETURN_RATIO * each.counted_since:
                continue
            entries = self._entries(each.before, new)
            if entries is not None and not 0 <= change <= entries:
                del self.breaks[index:]
                return Rise(each.before.time, max(0.0, entries - each.counted_since))
        return None

    def _break(self, last: Total, new: Total, report: Report) -> Rise | None:
        self.breaks = [*self.breaks[1 - MAX_BREAKS :], Break(last)]
        gap = new.time - last.time
        if (
            0 <= gap <= MAX_GAP_S
            and new.value < last.value / 2
            and new.value <= self.bounds.reset_leeway + gap
        ):
            return Rise(last.time, new.value, at_least=True) if new.value else None
        report("counter_jump")
        return None
