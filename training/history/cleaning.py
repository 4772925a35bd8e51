"""Setting aside stray stamps, and values that no sensor could have measured."""

import time
from collections import Counter
from dataclasses import replace

import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import sentinels_of
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.sensing.quality import RULES, UNOBSERVED_S, QualityCheck, Rule
from training.history.readings import SERIES, Account, Block

FIRST_DAY, LAST_DAY = 7_305, 43_830  # 1990 and 2090: a stamp outside them comes from an unset clock
YEAR_DAYS = 366
MAX_YEARS = 20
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


def _only(block: Block, keep: Flags, account: Account) -> Block:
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
    values, channel = block.series[name], SERIES[name]
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    sentinels = [code for code in sentinels_of(name) if low <= code <= high and name not in COUNTS]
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
    """By the daemon's own check. That takes a reading at a time, so it sees only the doubtful stretches."""
    known = np.isfinite(values)
    levels = values[known]
    stretches = _doubtful_stretches(times, known, levels, RULES[name])
    if not len(stretches):
        return values
    values, times, places = values.copy(), times[known], np.flatnonzero(known)
    row, causes = 0, list[str]()
    for first, last in stretches.tolist():
        if first >= row:  # the last stretch has ended, on a reading that was believed
            check, row, believed = QualityCheck(None), first, True
        # It goes on while a spike or a flat run is under way.
        while row < len(levels) and (row <= last or not believed or levels[row] == levels[row - 1]):
            believed = bool(check.screen(int(times[row]), {name: float(levels[row])}, causes.append))
            if not believed:
                values[places[row]] = np.nan
            row += 1
    for cause, count in Counter(causes).items():
        account.drop(name, {"spike": "spikes", "stuck": "stuck"}[cause], count)
    return values


def _doubtful_stretches(times: Ints, known: Flags, levels: Floats, rule: Rule) -> Ints:
    """First and last rows among the known ones, in order: of each long flat run, and up to each leap."""
    changes = np.diff(levels)
    before_leaps = np.flatnonzero((changes > rule.jump) | (changes < -rule.jump))
    repeated = np.flatnonzero(changes == 0)
    run_starts = repeated[np.diff(repeated, prepend=-2) > 1]
    run_ends = repeated[np.diff(repeated, append=len(levels) + 1) > 1] + 1

    long = ((run_ends - run_starts) * UNOBSERVED_S > rule.stuck_s) & ~rule.is_at_rest(levels[run_starts])
    if long.any():
        times = times[known]
        long &= times[run_ends] - times[run_starts] > rule.stuck_s
    # A spike may interrupt a flat run, whose time then counts on, so the stretch starts with that run.
    leap_starts = before_leaps.copy()
    leap_starts[np.isin(before_leaps, run_ends)] = run_starts[np.isin(run_ends, before_leaps)]
    firsts = np.concatenate([run_starts[long], leap_starts])
    lasts = np.concatenate([run_ends[long], before_leaps + 1])
    return np.column_stack([firsts, lasts])[np.argsort(firsts, kind="stable")]
