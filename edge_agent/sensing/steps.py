"""A place's value for one step, from what each of its sources said."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from edge_agent.core.channels import CHANNELS, METERS

ADDED_OVER_SOURCES = ("occupancy", *METERS)  # each source sees a part of the zone
# How far sensors in one hall may plausibly differ: an amount, and a share of the level.
_TOLERANCE = {"temperature": (5, 0), "humidity": (20, 0), "co2": (400, 0.5), "pm25": (50, 1), "pm10": (80, 1)}
_CO2_AGREEMENT = (200, 0.2)  # the errors of two good sensors, in the same terms
CO2_AT_REST_PPM = 450


class Share(NamedTuple):
    """One source's readings of one channel. With 0 readings, it is held or estimated."""

    channel: str
    total: float
    readings: int
    source: int = 0
    held_from: float | None = None  # the time of the reading that is held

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
    held_from: dict[str, float] = field(default_factory=dict)  # of the channels that nothing measured
    outvoted: int = 0
    incomplete: int = 0  # channels that lack a silent source's part


def combine(time: int, shares: Iterable[Share], previous: Mapping[str, float]) -> Step:
    by_channel: dict[str, list[Share]] = defaultdict(list)
    for share in shares:
        by_channel[share.channel].append(share)
    step = Step(time)
    for name, given in by_channel.items():
        kept = _agreeing(name, given, previous.get(name))
        step.outvoted += len(given) - len(kept)
        step.counts[name] = sum(share.readings for share in kept)
        if not step.counts[name]:
            step.held_from[name] = max(share.held_from or time for share in kept)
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
    if channel == "co2":
        return _highest_co2(shares)
    amount, part = _TOLERANCE[channel]
    means = [share.mean for share in shares]
    centre = median(means)
    if len(shares) == 2:
        if previous is None or max(means) - min(means) <= 2 * max(amount, part * min(means)):
            return shares
        centre = previous
    return [share for share in shares if abs(share.mean - centre) <= max(amount, part * centre)] or shares


def _highest_co2(shares: list[Share]) -> list[Share]:
    """The highest sensor and those that agree with it, unless a clear majority shows it to be wrong.

    A dead or badly calibrated CO2 sensor reads outdoor air, so sensors at that level outvote nobody.
    """
    centre = median(share.mean for share in shares)
    majority = [share for share in shares if share.mean > CO2_AT_REST_PPM and _co2_agrees(share.mean, centre)]
    if len(majority) > len(shares) / 2:
        amount, part = _TOLERANCE["co2"]
        shares = [share for share in shares if share.mean - centre <= max(amount, part * centre)]
    highest = max(share.mean for share in shares)
    return [share for share in shares if _co2_agrees(share.mean, highest)]


def _co2_agrees(ppm: float, reference: float) -> bool:
    amount, part = _CO2_AGREEMENT
    return abs(ppm - reference) <= max(amount, part * reference)
