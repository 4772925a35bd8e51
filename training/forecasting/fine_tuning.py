"""Adapts the general network to one site."""

from collections.abc import Callable, Sequence

import numpy as np

from edge_agent.core.arrays import Ints, Singles
from training.forecasting.examples import Examples
from training.forecasting.network import Weights, with_site
from training.forecasting.network_training import ROUND_ROWS, descend, predict
from training.forecasting.recipe import Recipe

SITE = 5  # its place in `Examples.rows()`
PREDICTED_ROWS = 1_024


def fine_tune(
    prior: Weights,
    examples: Examples,
    chosen: Ints,
    simulated: Sequence[np.ndarray],
    recipe: Recipe,
    random: np.random.Generator,
    tick: Callable[[], None],
) -> Weights:
    """Train on the examples numbered in `chosen`. `tick` is called once a round."""
    rows, targets = examples.rows(), examples.changes.shape[1]
    usable = (chosen[:, None] * targets + np.arange(targets)).ravel()
    usable = usable[rows[-1][usable].any(axis=1)]

    def draw() -> list[Singles]:
        tick()
        drawn = random.choice(usable, ROUND_ROWS)
        batch = [each.take(drawn, axis=0) for each in rows]
        # Site features can single out a day, and so let the network learn it by heart.
        batch[SITE] = batch[SITE] + recipe.site_noise * random.standard_normal(batch[SITE].shape, np.float32)
        swapped = np.flatnonzero(random.random(ROUND_ROWS) < recipe.simulated)
        batch[SITE][swapped] = batch[SITE][random.random(ROUND_ROWS) < recipe.site_dropout] = 0
        others = random.integers(len(simulated[0]), size=len(swapped))
        for place in set(range(len(batch))) - {SITE}:
            batch[place][swapped] = simulated[place][others]
        return batch

    return descend(with_site(prior, rows[SITE].shape[1]), recipe.schedule, draw)


def first_stage(members: Sequence[Weights], examples: Examples) -> Singles:
    """The members' mean forecast, shaped (origins, targets, knots, 3)."""
    inputs = examples.rows()[:-2]
    count, parts = len(inputs[0]), []
    for first in range(0, count, PREDICTED_ROWS):
        # Batches of one size, so that the network is compiled once.
        batch = [each.take(np.arange(first, first + PREDICTED_ROWS), axis=0, mode="clip") for each in inputs]
        parts.append(np.mean([predict(weights, batch) for weights in members], axis=0))
    return np.concatenate(parts)[:count].reshape(*examples.changes.shape, 3)
