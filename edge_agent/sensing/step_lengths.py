"""Stored steps keep the length they were made with, and are read onto any grid.

When `step_seconds` changes, nothing is rewritten. The store notes where the old length ended, and a
stored step is then shared among the grid's steps by the seconds that they have in common.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.channels import CHANNELS
from edge_agent.core.window import Window


@dataclass(frozen=True)
class StepLengths:
    current: int
    earlier: tuple[tuple[int, int], ...] = ()  # until when, and the length until then; oldest first

    def changed_to(self, step_s: int, at: int) -> "StepLengths":
        until = max([at - at % self.current, *(until for until, _ in self.earlier)])
        return StepLengths(step_s, (*self.earlier, (until, self.current)))

    def at(self, time: int) -> int:
        return next((length for until, length in self.earlier if time < until), self.current)

    def covering(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The start and end of each step that lies at least partly in [start, end)."""
        while start < end:
            length = self.at(start)
            aligned = start - start % length
            # The first step of a new length begins where the last of the old one ended.
            first = max([aligned, *(until for until, _ in self.earlier if until <= start)])
            start = aligned + length
            yield first, start

    def ends(self, times: Ints) -> Ints:
        """Of the steps that start at these sorted times."""
        untils = [until for until, _ in self.earlier]
        lengths = np.array([*(length for _, length in self.earlier), self.current])
        own = lengths[np.searchsorted(untils, times, side="right")]
        ends = times - times % own + own
        ends[:-1] = np.minimum(ends[:-1], times[1:])
        return np.asarray(ends)


def cut_at_steps(starts: Ints, ends: Ints, step_s: int) -> tuple[Ints, Ints, Ints]:
    """Cut spans at the boundaries of steps. For each piece: which span it is of, its start, its seconds."""
    first = starts // step_s
    pieces = (ends - 1) // step_s - first + 1
    span = np.repeat(np.arange(len(starts)), pieces)
    slots = first[span] + np.arange(len(span)) - (np.cumsum(pieces) - pieces)[span]
    piece_starts = np.maximum(starts[span], slots * step_s)
    return span, piece_starts, np.minimum(ends[span], (slots + 1) * step_s) - piece_starts


def on_grid(
    starts: Ints, ends: Ints, columns: Mapping[str, Floats], start: int, steps: int, step_s: int
) -> Window:
    """Stored steps as a window. Each channel's column has a value for each stored step, or NaN."""
    row, times, seconds = cut_at_steps(starts - start, ends - start, step_s)
    inside = (times >= 0) & (times < steps * step_s)
    row, slots, seconds = row[inside], times[inside] // step_s, seconds[inside]
    series = {}
    for name, column in columns.items():
        channel, values = CHANNELS[name], column[row]
        if (seen := ~np.isnan(values)).any():
            weights = (seconds / ((ends - starts)[row] if channel.summed else step_s))[seen]
            covered = np.bincount(slots[seen], weights, steps)
            sums = np.bincount(slots[seen], weights * values[seen], steps)
            covered[covered == 0] = np.nan
            series[name] = np.where(covered > 0, sums, np.nan) if channel.summed else sums / covered
    return Window(start, step_s, steps, series)
