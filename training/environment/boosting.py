"""The cascade's second stage: LightGBM learns what the LSTM got wrong on data it had not seen."""

import lightgbm
import numpy as np

from edge_agent.forecasting.cascade import boosted_knots, booster_rows
from edge_agent.forecasting.features import Features
from edge_agent.forecasting.runtime import Singles
from edge_agent.sensing.window import Ints
from training.environment.examples import Examples

MOST_ROWS = 200_000
ROUNDS = 150
REPRODUCIBLE = {"deterministic": True, "force_col_wise": True, "verbose": -1}
SETTINGS = {
    "objective": "huber",
    "alpha": 0.1,
    "learning_rate": 0.15,
    "num_leaves": 31,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.3,
    "max_bin": 63,
}


def train_booster(
    examples: Examples, first: Singles, chosen: Ints, step_s: int, effort: float, seed: int
) -> str:
    knots = boosted_knots(step_s)
    most = max(int(MOST_ROWS * min(effort * 4, 1)) // (first.shape[1] * len(knots)), 200)
    chosen = np.sort(np.random.default_rng(seed).permutation(chosen)[:most])
    features = Features(*(each[chosen] for each in vars(examples.features).values()))
    rows = booster_rows(features, first[chosen], step_s)
    misses = (examples.changes[chosen] - first[chosen][..., 1])[..., knots]
    weights = examples.weights[chosen][..., knots]
    known = weights > 0
    data = lightgbm.Dataset(rows[known], misses[known], weight=weights[known] / weights[known].mean())
    settings = {**SETTINGS, **REPRODUCIBLE, "seed": seed, "num_threads": 1}
    return lightgbm.train(settings, data, max(round(ROUNDS * min(effort * 4, 1)), 5)).model_to_string()
