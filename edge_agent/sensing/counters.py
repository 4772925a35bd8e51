"""Entries from a people counter that sends a running total, which may wrap or reset."""

from typing import NamedTuple

from edge_agent.sensing.payloads import Report

SPREAD_AFTER_S = 900
LONGEST_GAP_S = 86_400
MOST_A_SECOND = 100  # no single gate line counts faster
LEEWAY = 5_000


class Total(NamedTuple):
    time: float
    value: float


def advance(
    last: Total | None, new: Total, wraps_at: int | None, report: Report
) -> tuple[Total, float | None]:
    """The total to remember, and the entries since the last one, if they can be told."""
    if last is None:
        return new, None
    gap, entries = new.time - last.time, new.value - last.value
    if -LONGEST_GAP_S < gap < 0 or new == last:
        report("duplicate")
        return last, None
    if entries < 0:
        if wraps_at and 0 < entries + wraps_at < min(wraps_at / 4, LEEWAY + MOST_A_SECOND * gap):
            entries += wraps_at
        elif new.value < last.value / 2:
            entries = new.value  # it restarted from zero
        elif gap < SPREAD_AFTER_S:
            report("duplicate")  # an earlier total, sent again
            return last, None
    if not (0 <= gap <= LONGEST_GAP_S and 0 <= entries <= LEEWAY + MOST_A_SECOND * gap):
        report("counter_jump")
        return new, None
    return new, entries


def spread(entries: float, since: float, until: float, step_s: int) -> list[tuple[float, float]]:
    """Times and entries. Those of a long silence are shared out, so they do not look like one crowd."""
    if until - since <= SPREAD_AFTER_S:
        return [(until, entries)]
    parts = max(1, round((until - since) / max(step_s, 60)))
    return [(until - index * (until - since) / parts, entries / parts) for index in range(parts)]
