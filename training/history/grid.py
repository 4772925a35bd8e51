"""Readings onto one UTC grid of steps."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import CHANNELS, READ_BACK
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.sensing.parts import MAX_INTERVAL_S
from edge_agent.sensing.step_lengths import cut_at_steps
from training.history.account import Account
from training.history.extract import Block
from training.tabular.limits import MAX_STEPS

DEFAULT_STEP_S = 300
ROUND_STEPS_S = np.array(
    [60, 120, 300, 600, 900, 1_200, 1_800, 3_600, 7_200, 10_800, 14_400, 21_600, 43_200, DAY_S]
)
CHUNK = 1 << 15  # readings at a time, so that the working arrays stay in cache
MIN_ROWS_FOR_A_STEP = 4
HOLD_S = 3 * 3_600  # of a value that is recorded only when it changes
SETTING_HOLD_S = 7 * DAY_S


def own_step(times: Ints) -> int | None:
    """The step of stamps that keep to one, allowing for gaps and a little jitter."""
    stride = max(1, len(times) // 20_000)
    gaps = times[1::stride] - times[:-1:stride]
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return None
    nearest = ROUND_STEPS_S[np.abs(gaps[:, None] - ROUND_STEPS_S).argmin(axis=1)]
    steps, counts = np.unique(
        np.where(np.abs(gaps - nearest) <= nearest / 20, nearest, gaps), return_counts=True
    )
    # The usual gap, unless a shorter one is common too: then the longer is only a row missed.
    for step in sorted({int(steps[counts.argmax()]), *steps[counts >= len(gaps) / 4].tolist()}):
        whole = np.maximum(np.round(gaps / step), 1)
        if step <= DAY_S and (np.abs(gaps - whole * step) <= step / 20).mean() >= 0.9:
            return int(step)
    return None


def choose_step(blocks: list[Block], station_step_s: int | None) -> int:
    """The station's step, unless the temperature was recorded at a regular, coarser one."""
    leading = [block for block in blocks if "temperature" in block.series] or blocks
    steps = [None if block.on_change else own_step(block.times) for block in leading if len(block.times) > 1]
    base = station_step_s or DEFAULT_STEP_S
    if not steps or None in steps:
        return base
    step = max(step for step in steps if step)
    brief = max(block.times[-1] for block in leading) - min(block.times[0] for block in leading) < DAY_S
    if step < 10 and brief and station_step_s is None:
        return step  # a bench test of a fast station: too short to be of any use at five minutes
    return -(-step // base) * base


def to_grid(blocks: list[Block], step_s: int, account: Account) -> Window:
    blocks = [_placed(part, step_s) for block in blocks for part in _slow_counts_apart(block, step_s)]
    firsts = [
        int(block.times[known.argmax()])
        for block in blocks
        for values in block.series.values()
        if (known := np.isfinite(values)).any()
    ]
    if not firsts:
        causes = account.causes("temperature") or "the cells are empty"
        raise HistoryError(f"{blocks[0].origin}: no value is usable ({causes}); check the columns and units")
    start = min(firsts) // step_s * step_s
    steps = (max(int(block.times[-1]) for block in blocks) - start) // step_s + 1
    if steps > MAX_STEPS:
        raise HistoryError(
            f"{blocks[0].origin}: from {iso(start)} it needs {steps:,} steps of {step_s} s, "
            f"over the limit of {MAX_STEPS:,}; export a shorter period"
        )
    frame = Window(start, step_s, steps, {})
    series = {}
    for name in CHANNELS:
        if sources := [block for block in blocks if name in block.series]:
            _check_agreement(sources, name, frame)
            series[name] = _gridded(sources, name, frame, account)
    return frame.with_series({name: values for name, values in series.items() if np.isfinite(values).any()})


def _slow_counts_apart(block: Block, step_s: int) -> list[Block]:
    """A counter that fills only every second or twelfth row of a table has a step of its own."""
    counts = block.series.get("passengers")
    if counts is None or block.until_next or block.on_change or (known := np.isfinite(counts)).all():
        return [block]
    own = own_step(block.times[known])
    if own is None or not step_s < own <= MAX_INTERVAL_S or known.sum() < MIN_ROWS_FOR_A_STEP:
        return [block]
    others = {name: values for name, values in block.series.items() if name != "passengers"}
    return [
        replace(block, series=others),
        Block(block.origin, block.times[known], {"passengers": counts[known]}),
    ]


def _shared_over_steps(block: Block, step_s: int) -> Block:
    """Each count goes to the steps that it was gathered in. One no longer than a step stays whole."""
    starts = block.times + step_s // 50
    seconds = np.diff(starts, append=starts[-1])
    counts = block.series["passengers"]
    long = (seconds > step_s + step_s // 20) & np.isfinite(counts)
    if not long.any() or seconds[long].sum() > MAX_STEPS * step_s:
        return Block(block.origin, starts, block.series)
    # Whole steps, so that the first and the last of them are not left with a sliver of a count.
    first, last = starts // step_s * step_s, (starts + seconds) // step_s * step_s
    span, times, shared = cut_at_steps(
        np.where(long, first, starts), np.where(long, last, starts + 1), step_s
    )
    shares = np.where(long[span], shared / np.maximum(last - first, 1)[span], 1)
    # Each keeps a stamp of its own, as equal counts at one stamp would be taken for a repeated row.
    times = np.maximum(times, starts[span])
    return Block(block.origin, times, {"passengers": counts[span] * shares})


def _placed(block: Block, step_s: int) -> Block:
    """Forgive a regular logger's early stamps, and spread a coarser record over the steps it covers."""
    if block.until_next:
        return _shared_over_steps(block, step_s)
    own = None if block.on_change else own_step(block.times)
    if own is None or own < step_s or (len(block.times) < MIN_ROWS_FOR_A_STEP and own > step_s):
        return block
    times = block.times + step_s // 50
    if own == step_s or own % step_s or len(times) * (own // step_s) > MAX_STEPS:
        return Block(block.origin, times, block.series)
    parts = own // step_s
    times = (times[:, None] + step_s * np.arange(parts)).ravel()
    order = np.argsort(times, kind="stable")
    series = {
        name: np.repeat(values / parts if CHANNELS[name].summed else values, parts)[order]
        for name, values in block.series.items()
    }
    return Block(block.origin, times[order], series)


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
    if CHANNELS[name].summed:
        return np.where(counts > 0, sums, np.nan)
    means = sums / np.where(counts > 0, counts, np.nan)
    means[counts > 1] = means[counts > 1].round(6)
    for block in (block for block in sources if block.on_change):
        latest = np.searchsorted(block.times, frame.times, side="right") - 1
        held = (latest >= 0) & (
            frame.times - block.times[latest] <= (SETTING_HOLD_S if name in READ_BACK else HOLD_S)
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
                f"({first[step]:g} and {second[step]:g}); name files of one zone and one time zone"
            )
