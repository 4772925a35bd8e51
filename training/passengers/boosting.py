"""LightGBM, set up to give the same trees on every run."""

from collections.abc import Mapping

import lightgbm
import numpy as np

from edge_agent.core.arrays import Floats

# One thread is quickest on tables this small.
REPEATABLE = {"seed": 0, "deterministic": True, "force_col_wise": True, "num_threads": 1, "verbose": -1}


def grow_trees(
    features: Floats,
    target: Floats,
    rounds: int,
    settings: Mapping[str, object],
    weight: Floats | None = None,
) -> lightgbm.Booster:
    data = lightgbm.Dataset(features, target, weight=weight)
    return lightgbm.train({**REPEATABLE, **settings}, data, rounds, keep_training_booster=True)


def open_trees(text: str) -> lightgbm.Booster:
    """From `model_to_string`, which is how trees are saved."""
    return lightgbm.Booster(model_str=text)


def predict_trees(trees: lightgbm.Booster, features: Floats, start: int = 0, rounds: int = -1) -> Floats:
    return np.asarray(trees.predict(features, start, rounds, num_threads=1), float)
