"""The cascade's second stage: LightGBM learns what the LSTM gets wrong."""

import lightgbm

from edge_agent.core.arrays import Singles
from edge_agent.forecasting.models.cascade import boosted_knots, booster_rows
from training.forecasting.examples import Examples

REPRODUCIBLE = {"deterministic": True, "force_col_wise": True, "verbose": -1, "num_threads": 1}
SETTINGS = {
    "objective": "huber",  # near enough to absolute error, and far quicker
    "alpha": 0.3,
    "learning_rate": 0.05,
    "extra_trees": True,  # random thresholds, as most of what the LSTM leaves is noise
    "num_leaves": 40,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.25,
    "max_bin": 31,
    "bin_construct_sample_cnt": 20_000,  # the default holds 600 MB while it picks the bins
    "boost_from_average": False,  # a mean is swayed by the largest leap
}


def train_booster(
    examples: Examples, first: Singles, step_s: int, trees: int, seed: int, earlier: str | None = None
) -> str:
    """LightGBM's text for `trees` trees, after those of `earlier`. `first` is the network's forecast."""
    knots = boosted_knots(step_s)
    weights = examples.weights[..., knots]
    rows = booster_rows(examples.features, first, step_s)
    data = lightgbm.Dataset(
        rows.reshape(-1, rows.shape[-1]),
        (examples.changes - first[..., 1])[..., knots].ravel(),
        weight=weights.ravel() / (weights.mean() or 1),  # 0 where nothing was measured
    )
    begun = lightgbm.Booster(model_str=earlier) if earlier else None
    return lightgbm.train(
        {**SETTINGS, **REPRODUCIBLE, "seed": seed}, data, trees, init_model=begun
    ).model_to_string()
