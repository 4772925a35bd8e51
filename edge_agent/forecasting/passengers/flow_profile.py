"""The usual passenger count at each time of day, from days of the same kind."""

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar

HALF_LIFE_DAYS = 28
RECENT_HALF_LIFE_DAYS = 2
SUNDAY = 6


def usual_counts(past: Floats, local: Ints, step_s: int, calendar: Calendar) -> tuple[Floats, Floats]:
    """The usual count at each local time, and a few columns that might each correct it.

    `past` has the counts of the first of those times. No day informs its own values, so the
    past days' errors show what to expect of a new one. A time of day never counted is NaN.
    """
    row, slot = local // DAY_S - local[0] // DAY_S, local % DAY_S // step_s
    table = np.full((row[-1] + 1, -(-DAY_S // step_s)), np.nan)
    table[row[: len(past)], slot[: len(past)]] = past
    alike, same_weekday, recent = _day_weights(local[0] // DAY_S + np.arange(len(table)), calendar)
    counts, seen = np.nan_to_num(table), ~np.isnan(table)

    trust = seen.astype(float)
    for _ in range(2):
        usual = np.nan_to_num(_mean(alike, counts, trust))
        # Unusual counts weigh less. The root is counting noise.
        trust = seen / np.hypot(1, (counts - usual) / (0.15 * usual + np.sqrt(usual) + 1))
    usual = _mean(alike, counts, trust)

    weekly = _mean(same_weekday, counts, trust) - usual
    corrections = [
        weekly,
        _smooth(weekly, max(1, 1800 // step_s)),
        _mean(recent, counts, trust) - usual,
        _smooth(usual, 1) - usual,
        _smooth(usual, max(1, 900 // step_s)) - usual,
    ]
    return usual[row, slot], np.nan_to_num(np.stack(corrections, axis=-1)[row, slot])


def _day_weights(days: Ints, calendar: Calendar) -> tuple[Floats, Floats, Floats]:
    """How much each day (column) tells of each other day (row): in general, by weekday, and lately."""
    working = calendar.is_workday(days)
    weekday = np.where(calendar.is_holiday(days) & ~working, SUNDAY, calendar.weekday(days))
    gap = np.abs(days[:, None] - days)
    same_weekday = weekday[:, None] == weekday
    # The other kind of day counts only where there is nothing else, as on a first weekend.
    base = (gap > 0) * ((working[:, None] == working) + 1e-4) * 0.5 ** (gap / HALF_LIFE_DAYS)
    return (
        base * (1 + same_weekday * np.where(working, 2, 6)[:, None]),
        base * (same_weekday + 0.02),
        base * 0.5 ** (gap / RECENT_HALF_LIFE_DAYS),
    )


def _mean(weights: Floats, counts: Floats, trust: Floats) -> Floats:
    total = weights @ trust
    return np.asarray(weights @ (counts * trust) / np.where(total > 0, total, np.nan))


def _smooth(table: Floats, reach: int) -> Floats:
    """The mean over each time of day and `reach` neighbours on both sides."""
    return np.asarray(np.mean([np.roll(table, shift, axis=1) for shift in range(-reach, reach + 1)], axis=0))
