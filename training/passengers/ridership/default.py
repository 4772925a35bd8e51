"""The default: calendar and weather effects on a recent level, corrected by a line and by boosting.

Everything is a log ratio to the last days, so growth needs no extrapolation.
"""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.schema import Strict
from training.passengers.boosting import grow_trees, open_trees, predict_trees
from training.passengers.ridership.effects import effect_terms, fit_effects, least_absolute
from training.passengers.ridership.facts import Facts
from training.passengers.ridership.recursion import LAG_DAYS, lagged, recurse

HALF_LIFE_DAYS = 1_000
LEVEL_DAYS = 10
LARGEST_DEPARTURE = 0.5  # a strike or a closure says little of the day after
ROUNDS = 400
BOOSTING = {
    "objective": "l1",
    "learning_rate": 0.04,
    "num_leaves": 12,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "max_bin": 63,
}


class Default(Strict):
    holidays: list[str]
    effects: list[float]
    level: float  # at the end of training, for a day with no counts in the weeks before it
    line: list[float]
    trees: str

    @classmethod
    def fit(cls, passengers: Floats, facts: Facts) -> Self:
        logs, holidays = np.log1p(passengers), sorted(facts.offsets)
        weight = 0.5 ** (np.arange(len(logs))[::-1] / HALF_LIFE_DAYS)
        terms, working = effect_terms(facts, holidays), facts.table["working"].to_numpy()
        weights, effect = fit_effects(terms, len(holidays), logs, working, weight)
        plain = logs - effect
        days = np.flatnonzero(~np.isnan(logs))[1:]
        last_level = float(np.median(plain[days[-LEVEL_DAYS:]]))
        level, linear, others = _features(lagged(plain, days), days, facts.table, effect, last_level)
        target, weight, none = plain[days] - level, weight[days], np.zeros(linear.shape[1])
        line = least_absolute(linear, target, weight, none + 1, none, turns=4)
        trees = grow_trees(np.column_stack([others, linear @ line]), target, ROUNDS, BOOSTING, weight)
        return cls(
            holidays=holidays,
            effects=weights.tolist(),
            level=last_level,
            line=line.tolist(),
            trees=trees.model_to_string(),
        )

    def paths(self, passengers: Floats, facts: Facts, origins: Ints, steps: int) -> Floats:
        effect, trees = effect_terms(facts, self.holidays) @ np.array(self.effects), open_trees(self.trees)

        def next_day(lags: Floats, days: Ints) -> Floats:
            level, linear, others = _features(lags, days, facts.table, effect, self.level)
            line = linear @ np.array(self.line)
            boosted = predict_trees(trees, np.column_stack([others, line]))
            return np.asarray(level + (line + boosted) / 2)

        plain = recurse(next_day, np.log1p(passengers) - effect, origins, steps)
        return np.asarray(np.maximum(np.expm1(plain + effect[origins[:, None] + np.arange(steps)]), 0))


def _features(
    lags: Floats, days: Ints, table: pd.DataFrame, effect: Floats, last_level: float
) -> tuple[Floats, Floats, Floats]:
    """The recent level, the line's terms and the trees' features. `lags` have their effects taken out."""
    today, effects_before = table.iloc[days], np.nan_to_num(lagged(effect, days))
    every = np.ones(lags.shape, bool)
    alike = lagged(table["working"].to_numpy(), days) == today[["working"]].to_numpy()
    weekly = alike & (np.arange(1, LAG_DAYS + 1) % 7 == 0) & (lagged(table["in_break"].to_numpy(), days) == 0)
    spans = ((alike, (1, 2, 4, 10)), (weekly, (1, 3, 8)), (every, (14, 28, 56)), (~alike, (2, 8)))
    medians = [_latest_median(lags, among, count) for among, counts in spans for count in counts]
    level = np.nan_to_num(_latest_median(lags, every, LEVEL_DAYS), nan=last_level)
    departures = np.nan_to_num(np.column_stack([lags[:, :3], *medians]) - level[:, None])
    departures = np.clip(departures, -LARGEST_DEPARTURE, LARGEST_DEPARTURE)

    off = 1 - today[["working"]].to_numpy()
    after_odd_day = np.abs(effects_before[:, 0] - np.median(effects_before[:, 7::7], axis=1)) > 0.05
    unsettled = (after_odd_day | (today["since_break"].to_numpy() < 2))[:, None]
    linear = np.hstack([departures, departures * off, departures * unsettled, 0.05 * off, 0.05 * (1 - off)])
    return level, linear, np.column_stack([departures, today, effect[days], effects_before[:, 0]])


def _latest_median(lags: Floats, among: NDArray[np.bool_], count: int) -> Floats:
    """The median of the latest `count` counted days among those marked; NaN if there are none."""
    among = among & ~np.isnan(lags)
    among &= among.cumsum(axis=1) <= count
    ordered, found = np.sort(np.where(among, lags, np.nan), axis=1), among.sum(axis=1)
    return np.asarray(np.take_along_axis(ordered, np.column_stack([(found - 1) // 2, found // 2]), 1).mean(1))
