"""Boosting with a forest's sampling of rows and features (Ding et al.), and the forest it is set against."""

from collections.abc import Sequence
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.schema import Strict
from training.passengers.boosting import grow_trees, open_trees, predict_trees
from training.passengers.ridership.facts import Facts
from training.passengers.ridership.recursion import lagged, last_week, recurse

FEATURES = ("year", "month", "weekday", "weekend", "holiday", "weather", "temperature", "last week's mean")
ROUNDS = 2_000
DEPTHS = (3, 4, 6)
FEATURES_A_TREE = (4, 6, 8)
MAX_VALIDATED = 365
SAMPLING = {"objective": "l2", "bagging_fraction": 0.7, "bagging_freq": 1, "min_data_in_leaf": 2}
FOREST = {**SAMPLING, "boosting": "rf", "num_leaves": 255, "feature_fraction_bynode": 0.75}
FOREST_TREES = 200


class Tried(Strict):
    depth: int
    features: int
    rmse: float  # on the last fifth of the training days, at most a year


class Trees(Strict):
    trees: str
    searched: Sequence[Tried] = ()

    @classmethod
    def boosted(cls, passengers: Floats, facts: Facts) -> Self:
        features, target = training_rows(passengers, facts)
        split, searched = len(target) - min(len(target) // 5, MAX_VALIDATED), []
        for depth, count in product(DEPTHS, FEATURES_A_TREE):
            trees = grow_trees(features[:split], target[:split], ROUNDS, _boosting(depth, count))
            rmse = np.sqrt(np.mean((predict_trees(trees, features[split:]) - target[split:]) ** 2))
            searched.append(Tried(depth=depth, features=count, rmse=rmse))
        best = min(searched, key=lambda tried: tried.rmse)
        trees = grow_trees(features, target, ROUNDS, _boosting(best.depth, best.features))
        return cls(trees=trees.model_to_string(), searched=searched)

    @classmethod
    def forest(cls, passengers: Floats, facts: Facts) -> Self:
        return cls(
            trees=grow_trees(*training_rows(passengers, facts), FOREST_TREES, FOREST).model_to_string()
        )

    def paths(self, passengers: Floats, facts: Facts, origins: Ints, steps: int) -> Floats:
        trees, known = open_trees(self.trees), _known_features(facts)

        def next_day(lags: Floats, days: Ints) -> Floats:
            return np.maximum(predict_trees(trees, np.column_stack([known[days], _week_mean(lags)])), 0)

        return recurse(next_day, passengers, origins, steps)


def training_rows(passengers: Floats, facts: Facts, first: int = 1) -> tuple[Floats, Floats]:
    """The features and the count of each counted day from `first` on."""
    days = first + np.flatnonzero(~np.isnan(passengers[first:]))
    return np.column_stack([_known_features(facts)[days], _week_mean(lagged(passengers, days))]), passengers[
        days
    ]


def holiday_classes(facts: Facts) -> Ints:
    """0 on an ordinary day; in a break, 1 for the Spring Festival, 2 for National Day and 3 for any other."""
    in_break = facts.table["in_break"].to_numpy() == 1
    classes = 3 * in_break
    for name, offset in facts.offsets.items():
        for number, words in ((1, "Spring Festival"), (2, "National Day")):
            classes[in_break & (np.abs(offset) < 9) & (words in name)] = number
    return np.asarray(classes, np.int64)


def _known_features(facts: Facts) -> Floats:
    days, dates = facts.table, pd.to_datetime(facts.table.index, unit="D")
    weekend = (days.weekday >= 5) & (days.working == 0)  # a make-up working day is no weekend
    weather = np.maximum(days.day, days.night)
    columns = [
        dates.year,
        dates.month,
        days.weekday,
        weekend,
        holiday_classes(facts),
        weather,
        days.temperature,
    ]
    return np.array(columns, float).T


def _week_mean(lags: Floats) -> Floats:
    return pd.DataFrame(last_week(lags)).mean(axis=1).to_numpy()


def _boosting(depth: int, features: int) -> dict[str, object]:
    shape = {"max_depth": depth, "num_leaves": 2**depth, "feature_fraction": features / len(FEATURES)}
    return {**SAMPLING, **shape, "learning_rate": 0.01}
