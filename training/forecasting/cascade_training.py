"""Trains the default method: the networks first, and then LightGBM on what they get wrong.

The history is cut into as many folds as there are networks, and each network is trained without one of
them. The bundle serves their mean. LightGBM learns from each network's forecasts of the fold that it has
not seen. The last network and the first trees never see the end of the history, and are scored on it.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import lightgbm
import numpy as np

from edge_agent.core.arrays import Flags, Ints, Singles
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.footprint import return_free_memory
from edge_agent.forecasting.forecast import P50, horizon_steps
from edge_agent.forecasting.models import cascade
from edge_agent.forecasting.models.manifest import Series
from edge_agent.forecasting.models.runtime import Booster
from training.forecasting.examples import (
    CHUNK,
    INPUTS,
    Examples,
    make_examples,
    series_of,
    usable_origins,
    with_outages,
)
from training.forecasting.export import check_parity, export_cascade
from training.forecasting.network import Weights
from training.forecasting.network_training import PREDICTED_ROWS, fine_tune, first_stage
from training.forecasting.prior.pretraining import TWO_HOURS
from training.forecasting.recipe import Recipe, recipe_for
from training.forecasting.trained import Progress, Trained, ticker

HELD_OUT_SHARE = 0.15
OUTAGE_SHARE = 0.1  # of the examples are shown again with readings lost
LATE_TREES_SHARE = 0.3
TRAINED_TOGETHER = 2  # networks; each holds about 80 MB

REPRODUCIBLE = {"deterministic": True, "force_col_wise": True, "verbose": -1, "num_threads": 1}
BOOSTING = {
    "objective": "huber",  # near enough to absolute error, and far quicker
    "alpha": 0.2,
    "learning_rate": 0.1,
    "extra_trees": True,  # random thresholds, as most of what the LSTM leaves is noise
    "num_leaves": 40,
    "min_data_in_leaf": 300,
    "feature_fraction": 0.25,
    "max_bin": 31,
    "bin_construct_sample_cnt": 20_000,  # the default holds 600 MB while it picks the bins
    "boost_from_average": False,  # a mean is swayed by the largest leap
}


def train_cascade(
    history: Window,
    names: Sequence[str],
    extra: Sequence[str],
    calendar: Calendar,
    seed: int,
    effort: float,
    progress: Progress,
) -> Trained:
    """`names` are forecast, and `extra` are only read."""
    progress("Building features", 0)
    step_s, random = history.step_s, np.random.default_rng(seed)
    targets, inputs = (tuple(series_of(history, name) for name in each) for each in (names, extra))
    origins = usable_origins(history, names)
    recipe = recipe_for(len(origins) / horizon_steps(step_s), effort)
    origins = sample(origins, recipe.max_rows // len(names), random)
    _compile(_examples(targets, inputs, history, calendar, origins[-CHUNK:], random), recipe)
    examples = _examples(targets, inputs, history, calendar, origins, random)

    # These number the examples. The last fold is the span that is held out.
    held_out = np.arange(int(len(origins) * (1 - HELD_OUT_SHARE)), len(origins))
    starts = origins[np.linspace(0, held_out[0], TWO_HOURS.members).astype(int)]
    fold = np.searchsorted(starts, examples.origins, side="right") - 1
    fold_at_horizon = np.searchsorted(starts, examples.origins + horizon_steps(step_s) - 1, side="right") - 1
    outside = [np.flatnonzero((fold != each) & (fold_at_horizon != each)) for each in range(len(starts))]
    return_free_memory()
    members = _members(examples, outside, recipe, seed, progress)
    network = _exported(members, examples[held_out[-20:]])
    return_free_memory()

    progress("Training LightGBM", 0.7)
    max_origins = recipe.max_rows // (len(names) * len(cascade.boosted_knots(step_s)))
    chosen, unseen = sample(np.arange(len(fold)), max_origins, random), examples[held_out]
    chosen = chosen[np.argsort(fold[chosen], kind="stable")]
    parts = list(_out_of_fold(members, examples, fold, chosen, step_s))
    del examples  # LightGBM needs its memory
    errors = Errors(*map(np.concatenate, zip(*parts, strict=True)))
    del parts
    return_free_memory()
    late_trees = round(recipe.trees * LATE_TREES_SHARE)
    booster = train_booster(errors, np.isin(chosen, outside[-1]), recipe.trees - late_trees, seed)
    changes = cascade.corrected(Booster(booster), unseen.features, first_stage(members[-1:], unseen), step_s)
    bands = cascade.to_bands(tuple(names), unseen.features, changes, step_s)
    booster = train_booster(errors, np.ones(len(chosen), bool), late_trees, seed, booster)
    return Trained(targets, inputs, network, booster, origins[held_out], bands)


class Errors(NamedTuple):
    """What LightGBM learns from. The first three axes are origins, targets and boosted knots."""

    rows: Singles  # kept in half precision
    of_median: Singles
    weights: Singles  # 0 where nothing was measured


def errors_of(examples: Examples, forecast: Singles, step_s: int) -> Errors:
    """`forecast` is the network's."""
    knots, rows = cascade.boosted_knots(step_s), cascade.booster_rows(examples.features, forecast, step_s)
    of_median = examples.changes - forecast[..., P50]
    return Errors(rows.astype(np.float16), of_median[..., knots], examples.weights[..., knots])


def _out_of_fold(
    members: Sequence[Weights], examples: Examples, fold: Ints, chosen: Ints, step_s: int
) -> Iterator[Errors]:
    """Of the `chosen` examples, in the order of their folds, by the member that has not seen each fold."""
    for number, member in enumerate(members):
        inside = chosen[fold[chosen] == number]
        for first in range(0, len(inside), PREDICTED_ROWS):
            part = examples[inside[first : first + PREDICTED_ROWS]]
            yield errors_of(part, first_stage([member], part), step_s)


def train_booster(errors: Errors, used: Flags, trees: int, seed: int, earlier: str | None = None) -> str:
    """LightGBM's text for `trees` trees, after those of `earlier`, from the origins that are `used`."""
    rows, of_median, weights = (each[used] for each in errors)
    data = lightgbm.Dataset(
        rows.reshape(-1, rows.shape[-1]), of_median.ravel(), weight=weights.ravel() / (weights.mean() or 1)
    )
    begun = lightgbm.Booster(model_str=earlier) if earlier else None
    settings = {**BOOSTING, **REPRODUCIBLE, "seed": seed}
    return lightgbm.train(settings, data, trees, init_model=begun).model_to_string()


def sample(values: Ints, max_count: int, random: np.random.Generator) -> Ints:
    return np.sort(random.permutation(values)[:max_count])


def _examples(
    targets: Sequence[Series],
    inputs: Sequence[Series],
    history: Window,
    calendar: Calendar,
    origins: Ints,
    random: np.random.Generator,
) -> Examples:
    """One for each origin, and then a few more from a copy of the history with outages."""
    gappy = with_outages(history, random, 0.6), sample(origins, int(len(origins) * OUTAGE_SHARE), random)
    return make_examples(targets, inputs, [(history, origins), gappy], history, calendar)


def _compile(few: Examples, recipe: Recipe) -> None:
    """Compiling the training step takes 350 MB for a moment, so it is done before all examples are built."""
    one_round = replace(recipe, schedule=replace(recipe.schedule, rounds=1))
    prior, everything = TWO_HOURS.load()[0], np.arange(len(few.origins))
    fine_tune(prior, few, everything, one_round, np.random.default_rng(0), lambda: None)
    return_free_memory()


def _members(
    examples: Examples, seen: Sequence[Ints], recipe: Recipe, seed: int, progress: Progress
) -> list[Weights]:
    """A network for each set of examples in `seen`."""
    tick = ticker(progress, "Training the LSTM", 0.2, 0.7, recipe.schedule.rounds * len(seen))

    priors = TWO_HOURS.load()

    def member(number: int) -> Weights:
        random = np.random.default_rng([seed, 2, number])
        return fine_tune(priors[number], examples, seen[number], recipe, random, tick)

    with ThreadPoolExecutor(TRAINED_TOGETHER) as pool:
        return list(pool.map(member, range(len(seen))))


def _exported(members: Sequence[Weights], examples: Examples) -> bytes:
    inputs = [each.astype(np.float32) for each in examples.rows()[INPUTS]]
    graph = export_cascade(members, [each.shape[1:] for each in inputs])
    check_parity(graph, inputs, np.concatenate(first_stage(members, examples)))
    return graph
