"""Trains the published cascade (Zhang et al., Qinghe station) and the plain LSTM, as the paper does."""

from collections.abc import Sequence

import jax
import lightgbm
import numpy as np
import optax

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.core.errors import HistoryError
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.models import published
from edge_agent.forecasting.models.manifest import Method, Series
from edge_agent.forecasting.models.runtime import Booster, Network
from training.forecasting.cascade_training import REPRODUCIBLE
from training.forecasting.examples import ahead, usable_origins
from training.forecasting.export import Graph, check_parity
from training.forecasting.network import Traced, Weights, dense, dense_weights, lstm, lstm_weights
from training.forecasting.trained import Progress, Trained

UNITS, RECURRENT_DROPOUT, EPOCHS, BATCH, TRAINING_SHARE = 45, 0.01, 100, 16, 0.8
TREES = {
    "objective": "regression",
    "num_leaves": 120,
    "max_depth": 7,
    "min_data_in_leaf": 16,
    "learning_rate": 0.05,
}
TREE_ROUNDS = 1_000
# Not in the paper, whose 145 rows need neither: they keep a long history to about a minute.
MAX_BATCHES, MAX_HELD_OUT = 30_000, 2_000
ROUND_STEPS = 50
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1e-3))  # a ReLU LSTM's gradients can explode


def train_published(
    history: Window, names: Sequence[str], method: Method, seed: int, effort: float, progress: Progress
) -> Trained:
    if method == "paper" and len(names) < 2:
        raise HistoryError(
            "the paper's method derives temperature from humidity, CO2 or PM, "
            "and the history has none of them; use --method cascade"
        )
    targets = tuple(_min_max(history, name) for name in names)
    rows = published.scaled_rows(targets, history)
    read = rows[1:] if method == "paper" else rows
    origins = usable_origins(history, names)
    training, held_out = np.split(origins, [int(len(origins) * TRAINING_SHARE)])
    split = int(held_out[0])
    weights = _train_lstm(read[:, :split], training, horizon_steps(history.step_s), seed, effort, progress)
    graph = _export(weights, published.sequences(read, held_out[:8]))
    booster = _train_trees(rows[:, :split], names, seed, effort) if method == "paper" else None
    held_out = held_out[:: -(-len(held_out) // MAX_HELD_OUT)]
    bands = published.bands(targets, Network(graph), Booster(booster) if booster else None, history, held_out)
    return Trained(targets, (), graph, booster, held_out, bands)


def _min_max(history: Window, name: str) -> Series:
    low, high = float(np.nanmin(history[name])), float(np.nanmax(history[name]))
    return Series(name=name, centre=low, spread=high - low or 1, volatility=1)


def _forward(weights: Traced, sequence: jax.Array, kept: jax.Array | float = 1.0) -> jax.Array:
    return dense(weights, "head", lstm(weights, sequence, relu=True, kept=kept))


def _train_lstm(
    rows: Floats, origins: Ints, leads: int, seed: int, effort: float, progress: Progress
) -> Weights:
    random = np.random.default_rng(seed)
    weights = lstm_weights(random, len(rows), UNITS) | dense_weights(random, "head", UNITS, leads * len(rows))
    state = jax.jit(_ADAM.init)(weights)
    rounds = max(round(min(EPOCHS * len(origins) / BATCH, MAX_BATCHES) * effort / ROUND_STEPS), 1)
    for number in range(rounds):
        progress("Training the LSTM", 0.9 * number / rounds)
        drawn = random.choice(origins, ROUND_STEPS * BATCH)
        future = np.stack([ahead(row, drawn, np.arange(1, leads + 1)) for row in rows], axis=-1)
        kept = (random.random((len(drawn), UNITS)) > RECURRENT_DROPOUT) / (1 - RECURRENT_DROPOUT)
        arrays = published.sequences(rows, drawn), future.reshape(len(drawn), -1), kept
        batches = [each.reshape(ROUND_STEPS, BATCH, *each.shape[1:]).astype(np.float32) for each in arrays]
        weights, state = jax.device_get(_round(weights, state, batches))
    return weights


def _loss(weights: Traced, batch: Sequence[jax.Array]) -> jax.Array:
    sequence, future, kept = batch
    miss = _forward(weights, sequence, kept) - jax.numpy.nan_to_num(future)
    return (miss**2 * ~jax.numpy.isnan(future)).mean()


@jax.jit
def _round(weights: Traced, state: object, batches: Sequence[jax.Array]) -> tuple[Traced, object]:
    def step(carry: tuple[Traced, object], batch: Sequence[jax.Array]) -> tuple[tuple[Traced, object], None]:
        updates, state = _ADAM.update(jax.grad(_loss)(carry[0], batch), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.lax.scan(step, (weights, state), batches)[0]


def _export(weights: Weights, sample: Singles) -> bytes:
    graph = Graph()
    hidden = graph.lstm(weights, graph.input("sequence", sample.shape[1:]), relu=True)
    exported = graph.to_bytes(graph.dense(weights, "head", hidden))
    check_parity(exported, [sample], np.asarray(jax.jit(_forward)(weights, sample)))
    return exported


def _train_trees(rows: Floats, names: Sequence[str], seed: int, effort: float) -> str:
    """Temperature from the other channels' measurements in the same step."""
    known = rows[:, ~np.isnan(rows[0])]
    data = lightgbm.Dataset(known[1:].T, known[0], feature_name=list(names[1:]))
    settings = {**TREES, **REPRODUCIBLE, "seed": seed}
    return lightgbm.train(settings, data, max(round(TREE_ROUNDS * min(effort, 1)), 20)).model_to_string()
