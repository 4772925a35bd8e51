"""Fits the two-day cascade to a site. The general network stays as it is shipped, and LightGBM is trained.

The network has seen none of the history, so every forecast that LightGBM learns from is out of sample. The
last quarter of the history decides how many trees help, which may be none, and how far each side of the band
must stretch. The trees are then trained again on everything.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import lightgbm
import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints, Singles
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.calibration import TAIL
from edge_agent.forecasting.days_ahead.features import build_features
from edge_agent.forecasting.days_ahead.model import (
    KNOWN_AHEAD,
    booster_rows,
    first_stage,
    known_columns,
    width,
)
from edge_agent.forecasting.forecast import EDGES, P50
from edge_agent.forecasting.models.manifest import DaysTarget
from edge_agent.forecasting.models.runtime import Network
from training.forecasting.cascade_training import REPRODUCIBLE, sample
from training.forecasting.days_ahead.examples import MIN_SEEN_H, balanced, known_ahead, labels, random_leads
from training.forecasting.days_ahead.network import exported
from training.forecasting.examples import series_of, usable_origins
from training.forecasting.prior.pretraining import TWO_DAYS

MAX_ORIGINS, LEADS_AN_ORIGIN, CHUNK = 5_000, 10, 32
HELD_OUT_SHARE, MIN_HELD_OUT_H = 0.25, 72
MAX_TREES, PATIENCE = 250, 40
MIN_GAIN = 0.005  # of the held-out error; for less, the network serves alone
STRETCH_PRIOR_H, MAX_STRETCH = 480, 2.0  # a stretch of 1 counts for this many held-out hours
BOOSTING = {
    "objective": "huber",
    "alpha": 0.3,
    "metric": "l1",
    "learning_rate": 0.08,
    "extra_trees": True,  # the rows of one day are much alike, and the best thresholds would single it out
    "num_leaves": 40,
    "min_data_in_leaf": 100,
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
    targets = tuple(DaysTarget(**series_of(hours, name).model_dump(exclude={"volatility"})) for name in names)
    one_row = build_features(names[:1], hours, calendar, np.array([hours.steps]), np.array([[1]]))
    graph = exported(TWO_DAYS.load(), [each.shape[1:] for each in one_row.inputs])
    origins = usable_origins(hours, names)[MIN_SEEN_H:]
    held_out_h = round(len(origins) * HELD_OUT_SHARE)
    if held_out_h < MIN_HELD_OUT_H:
        return TrainedDays(targets, graph, None)

    split = origins[-held_out_h]
    origins = sample(origins, max(round(MAX_ORIGINS * min(effort, 1)), 200), random)
    leads = random_leads(len(origins), LEADS_AN_ORIGIN, random)
    is_late = origins[:, None] + leads > split  # by the hour that is forecast
    known = known_ahead(hours, origins, leads, random)
    known[KNOWN_AHEAD.index("passengers"), is_late] = np.nan  # as at most times in service
    examples = _examples(targets, Network(graph), hours, calendar, origins, leads, known)
    booster, corrections = _boosted(examples, is_late, seed)
    trust = held_out_h / (held_out_h + STRETCH_PRIOR_H)
    stretched = tuple(
        target.model_copy(update={"stretch": _stretch(examples, corrections, is_late, row, trust)})
        for row, target in enumerate(targets)
    )
    return TrainedDays(stretched, graph, booster)


def _examples(
    targets: Sequence[DaysTarget],
    network: Network,
    hours: Window,
    calendar: Calendar,
    origins: Ints,
    leads: Ints,
    known: Floats,
) -> _Examples:
    names, parts = [each.name for each in targets], []
    for first in range(0, len(origins), CHUNK):
        at = origins[first : first + CHUNK], leads[first : first + CHUNK]
        features = build_features(names, hours, calendar, *at)
        bands = first_stage(network, features)
        ahead = known_columns(hours, calendar, *at, known[:, first : first + CHUNK])
        parts.append(
            (
                booster_rows(targets, features, bands, at[1], ahead),
                bands,
                *labels(names, hours, *at, features),
            )
        )
    rows, bands, z, sizes = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
    return _Examples(rows, bands, z, sizes)


def _boosted(examples: _Examples, is_late: Flags, seed: int) -> tuple[str | None, Floats]:
    """LightGBM's text, and the corrections of a trial that never saw the late hours, for those hours."""
    errors, weights, corrections = examples.errors, examples.weights, np.zeros(examples.z.shape)
    known, settings = weights > 0, {**BOOSTING, **REPRODUCIBLE, "seed": seed}
    early, late = known & ~is_late, known & is_late
    if not (early.any() and late.any()):
        return None, corrections

    def dataset(chosen: Flags, like: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(examples.rows[chosen], errors[chosen], like, weight=weights[chosen])

    seen, stop = dataset(early), lightgbm.early_stopping(PATIENCE, verbose=False)
    trial = lightgbm.train(settings, seen, MAX_TREES, [dataset(late, seen)], ["late"], callbacks=[stop])
    if trial.best_score["late"]["l1"] > (1 - MIN_GAIN) * np.average(
        np.abs(errors[late]), weights=weights[late]
    ):
        return None, corrections
    corrections[late] = trial.predict(examples.rows[late], num_threads=1)
    return lightgbm.train(settings, dataset(known), trial.best_iteration).model_to_string(), corrections


def _stretch(
    examples: _Examples, corrections: Floats, is_late: Flags, row: int, trust: float
) -> tuple[float, float]:
    """By how much each side of one series' band had to stretch, to be missed a tenth of the time."""
    scored = is_late & (examples.sizes[row] > 0)
    if not scored.any():
        return 1.0, 1.0
    bands, errors = examples.bands[row][scored], (examples.errors - corrections)[row][scored]
    sides = (np.abs(bands[:, EDGES] - bands[:, P50, None]) + 1e-6) / width(bands)[:, None]
    needed = np.quantile(errors[:, None] * [-1, 1] / sides, 1 - TAIL, axis=0)
    low, high = (needed.clip(1 / MAX_STRETCH, MAX_STRETCH) ** trust).tolist()
    return low, high
