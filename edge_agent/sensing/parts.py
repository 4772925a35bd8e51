"""Channels that are a sum over sources: gates, occupancy counters and meters.

Each source sees one part of the zone, so a sum that lacks a source is too low. Each part's cadence
is learnt from its readings. It says how long a count was gathered for, and when a source is overdue.

A silent source's part of a step is made up as follows:

- A meter's or an occupancy counter's last value is held until it is overdue.
- A gate that reports only when people pass has counted nobody.
- Other missing people are estimated: heard · (usual level of the silent) / (usual level of the heard).
- Missing power is not estimated, as a chiller does not follow a fan. The step then has no value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from edge_agent.core.channels import CHANNELS, METERS
from edge_agent.sensing.steps import ADDED_OVER_SOURCES, Share

SUMMED_OVER_SOURCES = frozenset({"passengers", *ADDED_OVER_SOURCES})
MAX_INTERVAL_S = 3_900  # an hourly report, a little late
MAX_SPAN_STEPS = 65  # bounds the work of closing a very short step
ASSUMED_INTERVAL_S = 900  # until a source has reported twice
GAPS_KEPT = 7
GAP_TOLERANCE, MIN_REGULAR_SHARE = 0.05, 0.7
MIN_TIMER_S = 10  # people in a queue pass a gate at even gaps too, but shorter ones
LATE = 1.5  # of the interval; after this, a message was lost
LEVEL_MEMORY_S = 7 * 86_400
MIN_HEARD_SHARE = 1 / 3  # of the usual level; from less, the rest cannot be estimated
RETIRED_AFTER_S = 86_400  # for a source under a wildcard, which no config names


def max_span_s(step_s: int) -> int:
    """The longest time that one stored count is shared over."""
    return min(MAX_INTERVAL_S, MAX_SPAN_STEPS * step_s)


@dataclass(slots=True)
class Cadence:
    """When one source has reported one channel, and how much as a rule."""

    first: float
    last: float
    gaps: tuple[float, ...] = ()
    sends_zero: bool = False  # so it does not wait for people to pass
    level: float = 0.0  # the usual value; of a count, entries a second

    def note(self, time: float, value: float, is_count: bool) -> None:
        gap = time - self.last
        if not (is_count or self.level):
            self.level = value
        if gap <= 0:
            return
        self.last = time
        if gap <= MAX_INTERVAL_S:
            self.gaps = (*self.gaps[1 - GAPS_KEPT :], gap)
        if not value:
            self.sends_zero = True
        # The mean over time since the first reading, which turns into a fading one after a week.
        age = time - self.first
        memory_s = age if age < LEVEL_MEMORY_S else LEVEL_MEMORY_S
        weight = gap / memory_s if gap < memory_s else 1.0
        self.level += weight * ((value / gap if is_count else value) - self.level)

    @property
    def interval(self) -> float:
        return median_low(self.gaps) if self.gaps else 0.0

    def span(self, gap: float) -> float:
        """For how long a count was gathered, if it came `gap` after the newest before it."""
        return gap if 0 < gap <= LATE * self.interval else self.interval

    def on_timer(self, step_s: int) -> bool:
        """Whether the source reports at even gaps, so that its silence is a fault."""
        gaps, interval = self.gaps, self.interval
        shortest_s, rounding_s = (0, 1) if self.sends_zero else (min(MIN_TIMER_S, step_s / 2), 0)
        even = sum(abs(gap - interval) <= GAP_TOLERANCE * interval + rounding_s for gap in gaps)
        telling = interval > step_s or (len(gaps) > 1 and interval >= shortest_s)
        return telling and even >= MIN_REGULAR_SHARE * len(gaps)


class Part(NamedTuple):
    source: int
    topic: str
    channel: str
    cadence: Cadence
    max_age_s: float
    named: bool  # in the config, and not only matched by a wildcard

    def patience_s(self, step_s: int) -> float:
        """How long after a reading the source is overdue."""
        return max(self.max_age_s, LATE * max(self.cadence.gaps, default=ASSUMED_INTERVAL_S) + step_s)

    def is_expected(self, start: int, end: int) -> bool:
        cadence = self.cadence
        if cadence.first >= end or (not self.named and start - cadence.last > RETIRED_AFTER_S):
            return False
        if not CHANNELS[self.channel].summed:
            return True
        nobody_passed = self.max_age_s and start - cadence.last <= self.max_age_s
        return not nobody_passed and cadence.on_timer(end - start)

    def overdue_at(self, step_s: int) -> float:
        return self.cadence.last + self.patience_s(step_s)


def with_silent_parts(
    shares: list[Share],
    parts: Sequence[Part],
    start: int,
    end: int,
    last_value: Callable[[Part, float], float | None],
) -> tuple[list[Share], int]:
    """A step's shares with the silent sources made up, and how many channels lacked an overdue one.

    `last_value` gives a part's newest reading between a given time and the step.
    """
    incomplete = 0
    for channel in {part.channel for part in parts} & {share.channel for share in shares}:
        heard = {share.source for share in shares if share.channel == channel}
        own = [part for part in parts if part.channel == channel]
        silent = [part for part in own if part.source not in heard and part.is_expected(start, end)]
        if CHANNELS[channel].summed:
            awaited = all(part.cadence.last < end <= part.overdue_at(end - start) for part in silent)
        else:
            held = {part.source: last_value(part, end - part.patience_s(end - start)) for part in silent}
            shares = shares + [Share(channel, value, 0) for value in held.values() if value is not None]
            silent = [part for part in silent if held[part.source] is None]
            awaited = False
        if silent:
            incomplete += not awaited
            shares = _with_estimate(shares, channel, own, silent)
    return shares, incomplete


def _with_estimate(shares: list[Share], channel: str, parts: list[Part], silent: list[Part]) -> list[Share]:
    usual, missing = (sum(part.cadence.level for part in each) for each in (parts, silent))
    if channel in METERS or usual - missing < MIN_HEARD_SHARE * usual:
        return [share for share in shares if share.channel != channel]
    if not missing:
        return shares
    summed = CHANNELS[channel].summed
    heard = sum(share.total if summed else share.mean for share in shares if share.channel == channel)
    return [*shares, Share(channel, heard * missing / (usual - missing), 0)]


def overdue(parts: Sequence[Part], end: int, step_s: int) -> list[Part]:
    """Those that have fallen silent while another source of their channel goes on."""
    newest: dict[str, float] = {}
    for part in parts:
        newest[part.channel] = max(newest.get(part.channel, 0.0), part.cadence.last)
    return [
        part
        for part in parts
        if part.overdue_at(step_s) < min(end, newest[part.channel]) and part.is_expected(end - step_s, end)
    ]
