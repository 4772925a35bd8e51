"""Setting aside stray stamps, and values that no sensor could have measured."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_agent.errors import HistoryError
from edge_agent.forecasting.calendar import DAY_S
from edge_agent.sensing.channels import AIR, CHANNELS, SENTINELS
from edge_agent.sensing.times import iso
from edge_agent.sensing.window import Floats, Ints
from training.history.account import Account
from training.history.extract import Block
from training.history.limits import MOST_YEARS

FIRST_DAY, LAST_DAY = 7_305, 43_830  # 1990 and 2090: a stamp outside them comes from an unset clock
YEAR_DAYS = 366
STUCK_S = 6 * 3_600
STUCK_READINGS = 100


def without_strays(blocks: list[Block], account: Account) -> list[Block]:
    """Drop stamps that lie over a year from the rest, if they are too few to be a history of their own."""
    days = np.concatenate([block.times // DAY_S for block in blocks])
    rows_a_day = np.bincount(days[(days >= FIRST_DAY) & (days < LAST_DAY)], minlength=LAST_DAY + 1)
    used = np.flatnonzero(rows_a_day)
    if not len(used):
        raise HistoryError(f"{blocks[0].origin}: no stamp lies between 1990 and 2090; check the time column")
    for spell in np.split(used, np.flatnonzero(np.diff(used) > YEAR_DAYS) + 1):
        rows = rows_a_day[spell].sum()
        if (len(spell) <= 2 and rows < len(days) / 4) or (len(spell) <= 7 and rows < len(days) / 100):
            rows_a_day[spell] = 0
    used = np.flatnonzero(rows_a_day) if rows_a_day.any() else used
    if used[-1] - used[0] > MOST_YEARS * YEAR_DAYS or not rows_a_day.any():
        raise HistoryError(
            f"{blocks[0].origin}: the stamps run from {iso(used[0] * DAY_S)[:10]} to {iso(used[-1] * DAY_S)[:10]}; "
            f"a history may span {MOST_YEARS} years, so delete the rows with a wrong date"
        )
    if rows_a_day.sum() == len(days):
        return blocks
    kept = [
        _only(block, rows_a_day[(block.times // DAY_S).clip(0, LAST_DAY)] > 0, account) for block in blocks
    ]
    return [block for block in kept if len(block.times)]


def _only(block: Block, keep: NDArray[np.bool_], account: Account) -> Block:
    if not keep.all():
        first = np.datetime64(int(block.times[keep.argmin()]), "s")
        account.warnings.append(
            f"{block.origin}: dropped {(~keep).sum():,} rows with stray stamps, such as {first}Z"
        )
    return replace(block, times=block.times[keep], series={n: v[keep] for n, v in block.series.items()})


def cleaned(block: Block, step_s: int, account: Account) -> Block:
    """Only raw readings, which are finer than the grid, are judged by their neighbours."""
    raw = len(block.times) > 1 and np.median(np.diff(block.times[:1_000])) < 0.9 * step_s
    series = {}
    for name, values in block.series.items():
        channel = CHANNELS[name]
        # A count or a meter may really be 9999.
        measured = channel.high < 50_000
        sentinel = np.isin(values, list(SENTINELS)) if measured else np.zeros(len(values), bool)
        impossible = ((values < channel.low) | (values > channel.high)) & ~sentinel
        account.drop(name, "sentinels", sentinel.sum())
        account.drop(name, "impossible", impossible.sum())
        bad = sentinel | impossible
        if impossible.sum() > max(10, np.isfinite(values).sum() / 2):
            account.warnings.append(
                f"{block.origin}: most of {name} lies outside {channel.low:g} to {channel.high:g} {channel.unit}, "
                "so none of it is used; check that column and its unit"
            )
            account.drop(name, "from a broken sensor", (np.isfinite(values) & ~bad).sum())
            bad[:] = True
        elif raw and name in AIR and not block.on_change:
            stuck = _stuck(block.times, values) & ~bad
            account.drop(name, "stuck", stuck.sum())
            bad |= stuck
        series[name] = np.where(bad, np.nan, values)
    return replace(block, series=series)


def _stuck(times: Ints, values: Floats) -> NDArray[np.bool_]:
    """Readings that have not moved for hours. Whole numbers are coarse enough to rest that long."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=len(values))
    stuck = np.zeros(len(values), bool)
    long = (lengths > STUCK_READINGS) & (values[starts] % 0.5 != 0)
    for start, length in zip(starts[long], lengths[long], strict=True):
        run = slice(start + STUCK_READINGS, start + length)
        stuck[run] = times[run] - times[start] > STUCK_S
    return stuck
