"""Setting aside stray stamps, and values that no sensor could have measured."""

import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import CHANNELS, SENTINELS
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.sensing.quality import COMPARABLE_S, RULES
from training.history.account import Account
from training.history.extract import Block
from training.tabular.limits import MAX_YEARS

FIRST_DAY, LAST_DAY = 7_305, 43_830  # 1990 and 2090: a stamp outside them comes from an unset clock
YEAR_DAYS = 366
UNOBSERVED_S = 7_200  # a longer silence is not time stuck
MIN_STUCK = 20  # equal readings in a row; fewer are not worth a closer look
COUNTS = ("passengers", "occupancy")  # these may really be 9999


def without_strays(blocks: list[Block], account: Account, *, stored: bool) -> list[Block]:
    """Drop stamps from the future, and those a year from the rest if too few to be a history of their own."""
    midnights = np.arange(FIRST_DAY, LAST_DAY + 1) * DAY_S
    rows_a_day, total = np.zeros(LAST_DAY + 1, np.int64), sum(len(block.times) for block in blocks)
    rows_a_day[FIRST_DAY:LAST_DAY] = sum(np.diff(np.searchsorted(block.times, midnights)) for block in blocks)
    used = np.flatnonzero(rows_a_day)
    if not len(used):
        raise HistoryError(f"{blocks[0].origin}: no stamp lies between 1990 and 2090; check the time column")
    # What the agent stored cannot lie ahead at all. A file may be a simulation, with any dates and gaps.
    rows_a_day[_future_days(used, max_gap_days=1 if stored else YEAR_DAYS)] = 0
    used, dated_rows = np.flatnonzero(rows_a_day), rows_a_day.sum()
    for spell in np.split(used, np.flatnonzero(np.diff(used) > YEAR_DAYS) + 1):
        rows = rows_a_day[spell].sum()
        if (len(spell) <= 2 and rows < dated_rows / 4) or (len(spell) <= 7 and rows < dated_rows / 100):
            rows_a_day[spell] = 0
    used = np.flatnonzero(rows_a_day) if rows_a_day.any() else used
    if used[-1] - used[0] > MAX_YEARS * YEAR_DAYS or not rows_a_day.any():
        raise HistoryError(
            f"{blocks[0].origin}: the stamps run from {iso(used[0] * DAY_S)} to {iso(used[-1] * DAY_S)}; "
            f"a history may span {MAX_YEARS} years, so delete the rows with a wrong date"
        )
    if rows_a_day.sum() == total:
        return blocks
    kept = [
        _only(block, rows_a_day[(block.times // DAY_S).clip(0, LAST_DAY)] > 0, account) for block in blocks
    ]
    return [block for block in kept if len(block.times)]


def _future_days(days: Ints, max_gap_days: int) -> Ints:
    """Those that follow a leap to a date after tomorrow.

    Days that run on through today with no leap, or that all lie ahead, cast doubt on this machine's clock
    and not on the stamps.
    """
    tomorrow = time.time() // DAY_S + 1
    leaps = np.flatnonzero((np.diff(days) > max_gap_days) & (days[1:] > tomorrow)) + 1
    return days[leaps[0] :] if leaps.size and days[0] <= tomorrow else days[:0]


def _only(block: Block, keep: NDArray[np.bool_], account: Account) -> Block:
    if not keep.all():
        first = np.datetime64(int(block.times[keep.argmin()]), "s")
        account.warnings.append(
            f"{block.origin}: dropped {(~keep).sum():,} rows with stray stamps, such as {first}Z"
        )
    return replace(block, times=block.times[keep], series={n: v[keep] for n, v in block.series.items()})


def cleaned(block: Block, step_s: int, account: Account) -> Block:
    """Only raw readings, which are finer than the grid, are judged by their neighbours."""
    raw = len(block.times) > 2 and np.median(np.diff(block.times[:1_000])) < 0.9 * step_s
    series = {name: _possible(block, name, account) for name in block.series}
    if raw and not block.on_change:
        for name in series.keys() & RULES.keys():
            series[name] = _without_spikes_or_stuck(block.times, series[name], name, account)
    return replace(block, series=series)


def _possible(block: Block, name: str, account: Account) -> Floats:
    values, channel = block.series[name], CHANNELS[name]

    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    sentinels = [code for code in SENTINELS if low <= code <= high and name not in COUNTS]
    if not sentinels and not (low < channel.low or high > channel.high):
        return values
    sentinel = np.isin(values, sentinels)
    impossible = ((values < channel.low) | (values > channel.high)) & ~sentinel
    account.drop(name, "sentinels", sentinel.sum())
    account.drop(name, "impossible", impossible.sum())
    good = np.isfinite(values) & ~sentinel & ~impossible
    # One code, however often it comes, only marks time offline. Many impossible values mark a broken sensor.
    if impossible.sum() > good.sum() and len(np.unique(values[impossible])) > 10:
        account.warnings.append(
            f"{block.origin}: most of {name} is outside {channel.low:g} to {channel.high:g} {channel.unit}, "
            "so none of it is used; check that sensor and its unit"
        )
        account.drop(name, "from a broken sensor", good.sum())
        good[:] = False
    return np.where(good, values, np.nan)


def _without_spikes_or_stuck(times: Ints, values: Floats, name: str, account: Account) -> Floats:
    """By the limits that the daemon applies to live readings, but over a whole array at once."""
    rule, known = RULES[name], np.isfinite(values)
    levels = values[known]
    changes = np.diff(levels)
    leaps = np.flatnonzero((changes > rule.jump) | (changes < -rule.jump)) + 1
    leaps = leaps[(leaps == 1) | (np.abs(levels[leaps] - levels[leaps - 2]) > rule.jump)]  # not the return
    repeats = np.flatnonzero(changes == 0) + 1
    if not len(leaps) and not (repeats[MIN_STUCK:] - repeats[:-MIN_STUCK] == MIN_STUCK).any():
        return values
    values, times, places = values.copy(), times[known], np.flatnonzero(known)
    spikes = leaps[times[leaps] - times[leaps - 1] <= COMPARABLE_S]
    repeats = repeats[times[repeats] - times[repeats - 1] <= UNOBSERVED_S]
    since = np.maximum.accumulate(np.where(np.diff(repeats, prepend=-1) > 1, times[repeats - 1], 0))
    stuck = repeats[times[repeats] - since > rule.stuck_s]
    stuck = stuck[(levels[stuck] > rule.floor) & (levels[stuck] < rule.ceiling)]
    for cause, faulty in (("spikes", spikes), ("stuck", stuck)):
        account.drop(name, cause, len(faulty))
        values[places[faulty]] = np.nan
    return values
