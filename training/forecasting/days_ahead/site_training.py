"""Fits the two-day cascade to a site. The general network stays as it is shipped, and LightGBM is trained.

The network has seen none of the history, and each quarter's examples use a profile that was fitted without
that quarter. So every forecast that LightGBM learns from is out of sample. The last quarter decides how many
trees help, which may be none. The trees are then trained again on everything.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import lightgbm
import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints, Singles
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.days_ahead.features import build_features
from edge_agent.forecasting.days_ahead.model import (
    KNOWN_AHEAD,
    booster_rows,
    first_stage,
    kinds_ahead,
    known_columns,
    width,
)
from edge_agent.forecasting.days_ahead.profile import guesses
from edge_agent.forecasting.forecast import P50
from edge_agent.forecasting.models.manifest import DaysTarget
from edge_agent.forecasting.models.runtime import Network
from training.forecasting.cascade_training import REPRODUCIBLE, sample
from training.forecasting.days_ahead.examples import MIN_SEEN_H, balanced, known_ahead, labels, random_leads
from training.forecasting.days_ahead.network import exported
from training.forecasting.days_ahead.profile_fit import fitted_target
from training.forecasting.days_ahead.stretch import fitted_stretch
from training.forecasting.examples import usable_origins
from training.forecasting.prior.pretraining import TWO_DAYS

MAX_ORIGINS, LEADS_AN_ORIGIN, CHUNK = 7_000, 8, 32
FOLDS, MIN_HELD_OUT_H = 4, 72
MAX_TREES, PATIENCE = 500, 50
MIN_GAIN = 0.005  # of the held-out error; for less, the network serves alone
BOOSTING = {
    "objective": "huber",
    "alpha": 0.2,
    "metric": "l1",
    "learning_rate": 0.08,
    "extra_trees": True,  # the rows of one day are much alike, and the best thresholds would single it out
    "num_leaves": 40,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "bin_construct_sample_cnt": 20_000,
    "boost_from_average": False,
}


@dataclass(frozen=True)
class TrainedDays:
    targets: tuple[DaysTarget, ...]
    network: bytes
    booster: str | None


@dataclass(frozen=True)
class _Examples:
    """Each array is shaped (series, origins, leads, ...)."""

    rows: Singles
    bands: Singles  # the network's
    z: Floats  # what was measured
    sizes: Floats  # 0 where nothing was
    usual: Floats  # these two turn z into the model's scale
    unit: Floats

    @property
    def errors(self) -> Floats:
        return np.asarray((self.z - self.bands[..., P50]) / width(self.bands))

    @property
    def weights(self) -> Floats:
        weights = balanced(self.z, self.sizes) * width(self.bands)
        return np.asarray(weights / (weights.mean() or 1))


def train_days_ahead(
    hours: Window, names: Sequence[str], calendar: Calendar, seed: int = 0, effort: float = 1.0
) -> TrainedDays:
    """`hours` has hourly steps. Beside `names`, it may have the series of KNOWN_AHEAD."""
    random = np.random.default_rng([seed, 3])
    targets = tuple(fitted_target(hours, name, calendar) for name in names)
    one_row = build_features(names[:1], hours, calendar, np.array([hours.steps]), np.array([[1]]))
    graph = exported(TWO_DAYS.load(), [each.shape[1:] for each in one_row.inputs])
    origins = usable_origins(hours, names)[MIN_SEEN_H:]
    held_out_h = len(origins) // FOLDS
    if held_out_h < MIN_HELD_OUT_H:
        return TrainedDays(targets, graph, None)

    starts = origins[-held_out_h * np.arange(FOLDS - 1, 0, -1)]  # of each fold but the first
    origins = sample(origins, max(round(MAX_ORIGINS * min(effort, 1)), 200), random)
    leads = random_leads(len(origins), LEADS_AN_ORIGIN, random)
    is_late = origins[:, None] + leads > starts[-1]  # by the hour that is forecast
    known = known_ahead(hours, origins, leads, random)
    known[KNOWN_AHEAD.index("passengers"), is_late] = np.nan  # as at most times in service
    examples = _examples(names, Network(graph), hours, calendar, starts, origins, leads, known)
    kinds, days = kinds_ahead(hours, calendar, origins, leads), FOLDS * held_out_h / 24
    stretched = tuple(_stretched(target, examples, row, kinds, days) for row, target in enumerate(targets))
    return TrainedDays(stretched, graph, _boosted(examples, is_late, seed))


def _examples(
    names: Sequence[str],
    network: Network,
    hours: Window,
    calendar: Calendar,
    fold_starts: Ints,
    origins: Ints,
    leads: Ints,
    known: Floats,
) -> _Examples:
    fold_of_hour, parts = np.searchsorted(fold_starts, np.arange(hours.steps), side="right"), []
    for fold in np.unique(fold_of_hour[origins]):
        targets = [fitted_target(hours, name, calendar, fold_of_hour != fold) for name in names]
        inside = np.flatnonzero(fold_of_hour[origins] == fold)
        for chosen in np.split(inside, range(CHUNK, len(inside), CHUNK)):
            at = hours, calendar, origins[chosen], leads[chosen]
            features = build_features(names, *at)
            bands, ahead = first_stage(network, features), known_columns(*at, known[:, chosen])
            rows = booster_rows(targets, features, bands, leads[chosen], ahead, guesses(targets, *at))
            z, sizes = labels(names, hours, origins[chosen], leads[chosen], features)
            parts.append((rows, bands, z, sizes, features.usual, features.unit))
    return _Examples(*(np.concatenate(each, axis=1) for each in zip(*parts, strict=True)))


def _boosted(examples: _Examples, is_late: Flags, seed: int) -> str | None:
    """LightGBM's text, unless a trial that never saw the late hours does not help in them."""
    errors, weights = examples.errors, examples.weights
    known, settings = weights > 0, {**BOOSTING, **REPRODUCIBLE, "seed": seed}
    early, late = known & ~is_late, known & is_late
    if not (early.any() and late.any()):
        return None

    def dataset(chosen: Flags, like: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(examples.rows[chosen], errors[chosen], like, weight=weights[chosen])

    seen, stop = dataset(early), lightgbm.early_stopping(PATIENCE, verbose=False)
    trial = lightgbm.train(settings, seen, MAX_TREES, [dataset(late, seen)], ["late"], callbacks=[stop])
    if trial.best_score["late"]["l1"] > (1 - MIN_GAIN) * np.average(
        np.abs(errors[late]), weights=weights[late]
    ):
        return None
    return lightgbm.train(settings, dataset(known), trial.best_iteration).model_to_string()


def _stretched(target: DaysTarget, examples: _Examples, row: int, kinds: Ints, days: float) -> DaysTarget:
    known = examples.sizes[row] > 0
    usual, unit = examples.usual[row][known], examples.unit[row][known]
    bands = usual[:, None] + unit[:, None] * examples.bands[row][known]
    measured = usual + unit * examples.z[row][known]
    stretch = fitted_stretch(target.name, bands, measured, kinds[known], days)
    return target.model_copy(update={"stretch": tuple(map(tuple, stretch.round(3).tolist()))})
