"""Readings onto one UTC grid of steps.

A step holds the mean of the readings stamped in it, or their sum for a count. A point that was logged less
often fills each step that its interval covers. Several points that the user chose for one channel are added
if they are counts or power, and averaged otherwise.
"""

import shlex
from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.sensing.step_lengths import cut_at_steps
from training.history.intervals import MIN_ROWS_FOR_A_STEP, is_setting, own_step
from training.history.readings import SERIES, Account, Block

MAX_STEPS = 6_000_000
CHUNK = 1 << 15  # readings at a time, so that the working arrays stay in cache
HOLD_S = 3 * 3_600  # of a value that is recorded only when it changes
SETTING_HOLD_S = 7 * DAY_S
ADDED_UNITS = ("entries", "people", "kW")


class NoValueError(HistoryError):
    """Every cell is empty or was dropped."""


def to_grid(blocks: list[Block], step_s: int, account: Account) -> Window:
    blocks = [_placed(block, step_s) for block in blocks]
    firsts = [
        int(block.times[known.argmax()])
        for block in blocks
        for values in block.series.values()
        if (known := np.isfinite(values)).any()
    ]
    if not firsts:
        causes = account.causes("temperature") or "the cells are empty"
        raise NoValueError(f"{blocks[0].origin}: no value is usable ({causes}); check the columns and units")
    start = min(firsts) // step_s * step_s
    steps = (max(int(block.times[-1]) for block in blocks) - start) // step_s + 1
    if steps > MAX_STEPS:
        raise HistoryError(
            f"{blocks[0].origin}: from {iso(start)} it needs {steps:,} steps of {step_s} s, "
            f"over the limit of {MAX_STEPS:,}; export a shorter period"
        )
    frame = Window(start, step_s, steps, {})
    series = {}
    for name in SERIES:
        if sources := [block for block in blocks if name in block.series]:
            series[name] = _combined(sources, name, frame, account)
    return frame.with_series({name: values for name, values in series.items() if np.isfinite(values).any()})


def _combined(sources: list[Block], name: str, frame: Window, account: Account) -> Floats:
    """Recognised readings continue the first chosen point, as in files from before its heading changed."""
    first_chosen = next((block.point for block in sources if block.point), "")
    by_point = defaultdict(list)
    for block in sources:
        by_point[block.point or first_chosen].append(block)
    for blocks in by_point.values():
        _check_agreement(blocks, name, frame)
    points = np.array([_gridded(blocks, name, frame, account) for blocks in by_point.values()])
    if len(points) == 1:
        return np.asarray(points[0])
    known, total = np.isfinite(points), np.nansum(points, axis=0)
    if SERIES[name].unit not in ADDED_UNITS:
        return np.asarray((total / np.where(known.any(axis=0), known.sum(axis=0), np.nan)).round(6))
    # A meter can be missing from the sum only between its first and its last reading.
    return np.where(known.any(axis=0) & (known == in_service(known)).all(axis=0), total.round(6), np.nan)


def in_service(known: Flags) -> Flags:
    """For each row, the columns from its first known value to its last."""
    return np.asarray(
        np.logical_or.accumulate(known, 1) & np.logical_or.accumulate(known[:, ::-1], 1)[:, ::-1]
    )


def _shared_over_steps(block: Block, step_s: int) -> Block:
    """Each count or power goes to the steps that it covers. One no longer than a step stays whole."""
    starts = block.times + step_s // 50
    seconds = np.diff(starts, append=starts[-1])
    [(name, counts)] = block.series.items()
    long = (seconds > step_s + step_s // 20) & np.isfinite(counts)
    if not long.any() or seconds[long].sum() > MAX_STEPS * step_s:
        return replace(block, times=starts)
    # Whole steps, so that the first and the last of them are not left with a sliver of a count.
    first, last = starts // step_s * step_s, (starts + seconds) // step_s * step_s
    span, times, shared = cut_at_steps(
        np.where(long, first, starts), np.where(long, last, starts + 1), step_s
    )
    shares = np.where(long[span] & SERIES[name].summed, shared / np.maximum(last - first, 1)[span], 1)
    # Each keeps a stamp of its own, as equal counts at one stamp would be taken for a repeated row.
    times = np.maximum(times, starts[span])
    return replace(block, times=times, series={name: counts[span] * shares})


def _placed(block: Block, step_s: int) -> Block:
    """Forgive a regular logger's early stamps, and spread a coarser record over the steps it covers."""
    if block.until_next:
        return _shared_over_steps(block, step_s)
    own = None if block.on_change else own_step(block.times)
    if own is None or own < step_s or (len(block.times) < MIN_ROWS_FOR_A_STEP and own > step_s):
        return block
    times = block.times + step_s // 50
    parts = -(-own // step_s)
    if parts == 1 or len(times) * parts > MAX_STEPS:
        return replace(block, times=times)
    times = (times[:, None] + own * np.arange(parts) // parts).ravel()
    order = np.argsort(times, kind="stable")
    series = {
        name: np.repeat(values / parts if SERIES[name].summed else values, parts)[order]
        for name, values in block.series.items()
    }
    return replace(block, times=times[order], series=series)


def _readings(sources: list[Block], name: str, account: Account) -> tuple[Ints, Floats]:
    """In time order. The same value at the same stamp counts once."""
    times, values = sources[0].times, sources[0].series[name]
    if len(sources) == 1 and (times[1:] > times[:-1]).all():
        return times, values
    times = np.concatenate([block.times for block in sources])
    values = np.concatenate([block.series[name] for block in sources])
    order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    again = np.flatnonzero(times[1:] == times[:-1])
    tied = np.union1d(again, again + 1)
    values[tied] = values[tied][np.lexsort((values[tied], times[tied]))]
    repeated = again[values[again] == values[again + 1]]
    account.drop(name, "repeated", len(repeated))
    values[repeated] = np.nan
    return times, values


def _gridded(sources: list[Block], name: str, frame: Window, account: Account) -> Floats:
    times, values = _readings(sources, name, account)
    sums, counts = np.zeros(frame.steps), np.zeros(frame.steps)
    for first in range(int(np.searchsorted(times, frame.start)), len(times), CHUNK):
        part, index = (
            values[first : first + CHUNK],
            (times[first : first + CHUNK] - frame.start) // frame.step_s,
        )
        steps, known = slice(index[0], index[-1] + 1), np.isfinite(part)
        index -= index[0]
        sums[steps] += np.bincount(index, np.where(known, part, 0))
        counts[steps] += np.bincount(index, known)
    if SERIES[name].summed:
        return np.where(counts > 0, sums, np.nan)
    means = sums / np.where(counts > 0, counts, np.nan)
    means[counts > 1] = means[counts > 1].round(6)
    for block in (block for block in sources if block.on_change):
        latest = np.searchsorted(block.times, frame.times, side="right") - 1
        held = (latest >= 0) & (
            frame.times - block.times[latest] <= (SETTING_HOLD_S if is_setting(name) else HOLD_S)
        )
        means = np.where(np.isnan(means) & held, block.series[name][latest], means)
    return means


def _check_agreement(sources: list[Block], name: str, frame: Window) -> None:
    """Files that overlap must tell the same story; if not, they are of different zones or time zones."""
    for one, other in combinations(sources, 2):
        if min(one.times[-1], other.times[-1]) <= max(one.times[0], other.times[0]):
            continue
        first, second = (_gridded([block], name, frame, Account()) for block in (one, other))
        both = np.isfinite(first) & np.isfinite(second)
        apart = both & (np.abs(first - second) > 0.01 * np.abs(first) + 0.05)
        if apart.sum() > max(2, both.sum() / 5):
            step = int(apart.argmax())
            raise HistoryError(
                f"{one.origin} and {other.origin} disagree on {name}, first at {iso(frame.times[step])} "
                f"({first[step]:g} and {second[step]:g}); name files of one zone and one time zone, "
                f"or choose one, as in --column {shlex.quote(f'{name}={one.names.get(name, name)}')}"
            )
