"""Readings on a UTC grid: the daemon's sliding window, and a whole history in training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edge_agent.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Window:
    """Equal-length series, one value a step, NaN where missing. Times are Unix seconds."""

    start: int
    step_s: int
    steps: int
    series: Mapping[str, Floats]

    @property
    def end(self) -> int:
        """The end of the last step, which is when a forecast from this window is issued."""
        return self.start + self.steps * self.step_s

    @property
    def times(self) -> Ints:
        """The start of each step."""
        return np.arange(self.start, self.end, self.step_s, dtype=np.int64)

    def __getitem__(self, name: str) -> Floats:
        """A series, all NaN if the zone lacks it."""
        return self.series[name] if name in self.series else np.full(self.steps, np.nan)

    def has(self, name: str) -> bool:
        return name in self.series and not np.isnan(self.series[name]).all()

    def between(self, start: int, end: int) -> "Window":
        """The steps that lie wholly in [start, end], as views."""
        first = min(max(-((self.start - start) // self.step_s), 0), self.steps)
        last = min(max((end - self.start) // self.step_s, first), self.steps)
        series = {name: values[first:last] for name, values in self.series.items()}
        return Window(self.start + first * self.step_s, self.step_s, last - first, series)

    def tail(self, steps: int) -> "Window":
        return self.between(self.end - steps * self.step_s, self.end)

    def with_series(self, extra: Mapping[str, Floats]) -> "Window":
        return replace(self, series={**self.series, **extra})

    def on_grid(self, end: int, steps: int) -> "Window":
        """As `slid_to`, but with views of this window if it has all those steps."""
        kept = self.between(end - steps * self.step_s, end)
        return kept if (kept.end, kept.steps) == (end, steps) else self.slid_to(end, steps)

    def slid_to(self, end: int, steps: int) -> "Window":
        """A copy of exactly `steps` steps up to `end`, NaN where this window has nothing."""
        start = end - steps * self.step_s
        kept = self.between(start, end)
        offset = (kept.start - start) // self.step_s
        before, after = np.full(steps, np.nan), np.empty(0)
        if kept.steps:
            before, after = before[:offset], before[offset + kept.steps :]
        series = {name: np.concatenate([before, values, after]) for name, values in kept.series.items()}
        return Window(start, self.step_s, steps, series)
