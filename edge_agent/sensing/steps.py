"""A zone's value for one step, from what each of its sources said."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np

from edge_agent.sensing.channels import CHANNELS
from edge_agent.sensing.window import Floats, Ints, Window

ADDED_OVER_SOURCES = ("occupancy", "power_kw")  # each source sees a part of the zone
# How far sensors in one hall may plausibly differ: an amount, and a share of the level.
_TOLERANCE = {"temperature": (5, 0), "humidity": (20, 0), "co2": (400, 0.5), "pm25": (50, 1), "pm10": (80, 1)}


class Share(NamedTuple):
    """One source's readings of one channel. A count of 0 is its last value, held."""

    channel: str
    total: float
    readings: int

    @property
    def weight(self) -> int:
        return max(self.readings, 1)

    @property
    def mean(self) -> float:
        return self.total / self.weight


@dataclass
class Step:
    time: int
    values: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    outvoted: int = 0


def combine(time: int, shares: Iterable[Share], previous: Mapping[str, float]) -> Step:
    by_channel: dict[str, list[Share]] = defaultdict(list)
    for share in shares:
        by_channel[share.channel].append(share)
    step = Step(time)
    for name, given in by_channel.items():
        kept = _agreeing(name, given, previous.get(name))
        step.outvoted += len(given) - len(kept)
        step.counts[name] = sum(share.readings for share in kept)
        if name in ADDED_OVER_SOURCES:
            step.values[name] = sum(share.mean for share in kept)
        else:
            weight = 1 if CHANNELS[name].summed else sum(share.weight for share in kept)
            step.values[name] = sum(share.total for share in kept) / weight
    return step


def _agreeing(channel: str, shares: list[Share], previous: float | None) -> list[Share]:
    """Leave out a sensor far from the rest. Between two, the zone's last value decides."""
    if len(shares) == 1 or channel not in _TOLERANCE:
        return shares
    amount, part = _TOLERANCE[channel]
    means = [share.mean for share in shares]
    centre = median(means)
    if len(shares) == 2:
        if previous is None or max(means) - min(means) <= 2 * max(amount, part * min(means)):
            return shares
        centre = previous
    return [share for share in shares if abs(share.mean - centre) <= max(amount, part * centre)] or shares


def on_grid(times: Ints, table: Floats, start: int, steps: int, step_s: int) -> Window:
    """Stored steps, a column a channel, on a grid that need not be the one they were stored on."""
    slots = (times - start) // step_s
    series = {}
    for (name, channel), column in zip(CHANNELS.items(), table.T, strict=True):
        seen = ~np.isnan(column)
        if seen.any():
            counts = np.bincount(slots[seen], minlength=steps)
            sums = np.bincount(slots[seen], column[seen], steps)
            series[name] = np.where(counts > 0, sums if channel.summed else sums / counts.clip(1), np.nan)
    return Window(start, step_s, steps, series)
