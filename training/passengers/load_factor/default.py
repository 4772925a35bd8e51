"""The default: a Gaussian process and boosted trees, averaged, on the root of the load factor.

Crowds follow the time at which a train is at its busier end, and whether it runs to or from it.
"""

from typing import Self

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats
from edge_agent.core.schema import Strict
from training.passengers.boosting import grow_trees, open_trees, predict_trees
from training.passengers.load_factor.process import Process
from training.passengers.load_factor.trains import CLOCKS, type_keys

DAY_STARTS_H = 3  # a train at 00:30 is the evening's last
MAX_MARKED_TYPES = 50
PROCESS_SHARE = 0.6
SHARP = {"peak_time": 2.0, "towards_busier": 0.0}
ROUNDS = 400
BOOSTING = {
    "objective": "l2",
    "learning_rate": 0.04,
    "min_data_in_leaf": 4,
    "min_data_in_bin": 1,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
}


class Scaling(Strict):
    types: dict[str, float]  # the mean target of each, commonest first
    middles: dict[str, float]
    spreads: dict[str, float]

    def points(self, trains: pd.DataFrame) -> Floats:
        """The type's number, -1 if it is new, then each feature scaled. An empty cell is typical."""
        features = _features(trains)[list(self.middles)]
        scaled = ((features - pd.Series(self.middles)) / pd.Series(self.spreads)).fillna(0)
        numbers = pd.Index(list(self.types)).get_indexer(pd.Index(type_keys(trains)))
        return np.column_stack([numbers, scaled.to_numpy(float)]).astype(float)

    def for_trees(self, points: Floats) -> Floats:
        numbers, means = points[:, 0].astype(int), list(self.types.values())
        marks = numbers[:, None] == np.arange(min(len(means), MAX_MARKED_TYPES))
        return np.column_stack([points[:, 1:], np.array([*means, np.mean(means)])[numbers], marks])


class Default(Strict):
    scaling: Scaling
    process: Process
    trees: str

    @classmethod
    def fit(cls, trains: pd.DataFrame, loads: Floats) -> Self:
        target, features = np.sqrt(loads), _features(trains).dropna(axis=1, how="all")
        types = pd.Series(target).groupby(np.array(type_keys(trains))).agg(["size", "mean"])
        scaling = Scaling(
            types=types.sort_values("size", ascending=False, kind="stable")["mean"].to_dict(),
            middles=features.median().to_dict(),
            spreads=features.std(ddof=0).clip(lower=1e-3).to_dict(),
        )
        points, sharp = (
            scaling.points(trains),
            np.array([SHARP.get(name, -2) for name in ("type", *features)]),
        )
        leaves = int(np.clip(np.sqrt(len(target)) * 0.6, 4, 63))
        trees = grow_trees(scaling.for_trees(points), target, ROUNDS, {**BOOSTING, "num_leaves": leaves})
        return cls(scaling=scaling, process=Process.fit(points, target, sharp), trees=trees.model_to_string())

    def predict(self, trains: pd.DataFrame) -> Floats:
        points = self.scaling.points(trains)
        boosted = predict_trees(open_trees(self.trees), self.scaling.for_trees(points))
        return (
            np.maximum(PROCESS_SHARE * self.process.predict(points) + (1 - PROCESS_SHARE) * boosted, 0) ** 2
        )


def _features(trains: pd.DataFrame) -> pd.DataFrame:
    features = trains.drop(columns="type", errors="ignore").astype(float)
    clocks = [name for name in CLOCKS if name in trains]
    features[clocks] = (features[clocks] - DAY_STARTS_H) % 24
    ends = [name for name in ("origin_daily_passengers", "destination_daily_passengers") if name in trains]
    if clocks:
        features["peak_time"] = features[clocks].bfill(axis=1)[clocks[0]]
    if len(ends) == 2:
        origin, destination = (np.log1p(features.pop(name)) for name in ends)
        inbound = destination > origin
        features["towards_busier"] = np.sign(destination - origin)
        features["busier_end"], features["quieter_end"] = (
            np.fmax(origin, destination),
            np.fmin(origin, destination),
        )
        if clocks:
            features["peak_time"] = features["peak_time"].mask(
                inbound, features[clocks].ffill(axis=1)[clocks[-1]]
            )
            features["peak_by_direction"] = features["peak_time"] + 24 * inbound
    if "stops" in trains and "duration_min" in trains:
        features["minutes_a_stop"] = trains["duration_min"] / trains["stops"].clip(lower=1)
    return features
