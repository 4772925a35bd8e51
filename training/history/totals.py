"""A column of running totals as entries, by the rules that the daemon applies to a live counter."""

from collections import Counter

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.sensing.counters import RunningTotal, Total
from training.history.account import Account


def entries_of_totals(times: Ints, totals: Floats, account: Account) -> tuple[Ints, Floats]:
    """Stamps, and the entries from each until the next. They are NaN where the totals do not tell."""
    known = np.isfinite(totals) & (totals >= 0)
    counter, causes = RunningTotal(), list[str]()
    stamps: list[float] = []
    rises: list[tuple[float, bool]] = []  # from each stamp on: the entries, and whether that is all of them
    for total in map(Total, times[known].tolist(), totals[known].tolist()):
        rise = counter.advance(total, causes.append)
        if counter.last is not total:
            continue
        if rise:
            entries = rise.entries
            # After a wrong total, this rise covers the rows since the last good one.
            while stamps[-1] > rise.since:
                del stamps[-1], rises[-1]
                entries += rises[-1][0]
            rises[-1] = (entries, not rise.at_least)
        stamps.append(total.time)
        rises.append((0.0, False))
    for cause, count in Counter(causes).items():
        account.drop("passengers", {"duplicate": "repeated", "counter_jump": "counter jumps"}[cause], count)
    return np.array(stamps, np.int64), np.array([entries if whole else np.nan for entries, whole in rises])
