"""What was read, converted and dropped, kept for `edge-train inspect`."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import SupportsInt


@dataclass
class Account:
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
