"""How often each point was logged, and the step that follows from that.

A building system logs each point at its own interval and exports them side by side, so a table's rows
say little. A column that regularly fills only some rows is therefore treated like a file of its own.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import READ_BACK
from edge_agent.sensing.parts import MAX_INTERVAL_S
from training.history.readings import RUNNING, Block

DEFAULT_STEP_S = 300
ROUND_STEPS_S = np.array(
    [60, 120, 300, 600, 900, 1_200, 1_800, 3_600, 7_200, 10_800, 14_400, 21_600, 43_200, DAY_S]
)
JITTER = 1 / 20  # of a step
MIN_ROWS_FOR_A_STEP = 4
MIN_REGULAR_SHARE = 0.75  # of a column's gaps; readings that are lost at random leave fewer of one length
MIN_SETTING_GAP_S = 1_800  # between a setting's changes, as a rule


def is_setting(name: str) -> bool:
    """Whether the channel keeps its value until someone changes it."""
    return name in (*READ_BACK, RUNNING) or name.endswith("_setpoint")


def own_step(times: Ints) -> int | None:
    """The step of stamps that keep to one, allowing for gaps and a little jitter."""
    stride = max(1, len(times) // 20_000)
    gaps = times[1::stride] - times[:-1:stride]
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return None
    nearest = ROUND_STEPS_S[np.abs(gaps[:, None] - ROUND_STEPS_S).argmin(axis=1)]
    steps, counts = np.unique(
        np.where(np.abs(gaps - nearest) <= nearest * JITTER, nearest, gaps), return_counts=True
    )
    # The usual gap, unless a shorter one is common too: then the longer is only a row missed.
    for step in sorted({int(steps[counts.argmax()]), *steps[counts >= len(gaps) / 4].tolist()}):
        whole = np.maximum(np.round(gaps / step), 1)
        if step <= DAY_S and (np.abs(gaps - whole * step) <= step * JITTER).mean() >= 0.9:
            return int(step)
    return None


def by_interval(block: Block, names: Collection[str]) -> list[Block]:
    """The block, with each of `names` that has an interval of its own taken out into another."""
    if block.until_next or block.on_change:
        return [block]
    apart, together = [], dict(block.series)
    for name in block.series.keys() & names:
        if own := _alone(block, name):
            apart.append(own)
            del together[name]
    return [replace(block, series=together), *apart] if together else apart


def _alone(block: Block, name: str) -> Block | None:
    values = block.series[name]
    is_dense = np.count_nonzero(np.isnan(values)) < 0.05 * len(values)
    if is_dense and not is_setting(name):
        return None
    known = np.isfinite(values)
    alone = replace(block, times=block.times[known], series={name: values[known]})
    gaps, own = np.diff(alone.times), own_step(alone.times)
    gaps = gaps[gaps > 0]
    if len(gaps) < MIN_ROWS_FOR_A_STEP - 1:
        return None
    if own and (np.abs(gaps - own) <= own * JITTER).mean() >= MIN_REGULAR_SHARE:
        is_slower = own > (own_step(block.times) or 0)
        return alone if is_slower and (own <= MAX_INTERVAL_S or name == "temperature") else None
    return replace(alone, on_change=True) if is_setting(name) and _only_changes(gaps, values[known]) else None


def _only_changes(gaps: Ints, values: Floats) -> bool:
    """A change-of-value log has a reading only when the setting moved."""
    return bool(np.median(gaps) >= MIN_SETTING_GAP_S and np.count_nonzero(np.diff(values)) >= 0.9 * len(gaps))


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
