"""What the readers of exports and of the store hand on: blocks of readings, and an account of them."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsInt

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.channels import CHANNELS, Channel

RUNNING = (
    "running"  # 1 while the plant is on. It is read like a channel, and then folded into the set-points.
)
SERIES = ChainMap({RUNNING: Channel("", 0, 1)}, CHANNELS)


@dataclass(frozen=True)
class Block:
    """Readings that share their stamps, in time order."""

    origin: Path | str
    times: Ints
    series: dict[str, Floats]
    on_change: bool = False  # each value stands until the next, as Home Assistant records them
    until_next: bool = False  # each count was gathered, or each power drawn, from its stamp until the next
    point: str = ""  # the name by which `--column` chose these readings; empty if they were recognised
    names: Mapping[str, str] = field(default_factory=dict)  # by which `--column` could choose each channel's


@dataclass
class Account:
    """What was read, converted and dropped, kept for `edge-train inspect`."""

    read: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # whole rows or channels that were left out
    dropped: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def drop(self, channel: str, cause: str, count: SupportsInt) -> None:
        if int(count):
            self.dropped[channel][cause] += int(count)

    def causes(self, channel: str) -> str:
        return ", ".join(f"{count:,} {cause}" for cause, count in self.dropped[channel].most_common(6))

    @property
    def notes(self) -> list[str]:
        drops = [f"{channel}: dropped {self.causes(channel)}" for channel, n in self.dropped.items() if n]
        return [*self.read, *self.warnings, *drops]
