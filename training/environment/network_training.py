"""Gradient descent on the pinball loss, for a fixed number of steps."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax

from edge_agent.forecasting.cascade import network_inputs
from edge_agent.forecasting.runtime import Singles
from edge_agent.sensing.window import Ints
from training.environment.examples import Examples
from training.environment.network import Weights, forward, initial_weights

BATCH = 256
ROUND_STEPS = 20  # run in one call
RATE = 3e-3
LEVELS = np.array([0.1, 0.5, 0.9], np.float32)
_ADAM = optax.chain(
    optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99), optax.add_decayed_weights(0.1)
)
_forward = jax.jit(forward)


def train_network(
    examples: Examples, chosen: Ints, rounds: int, seed: Sequence[int], done: Callable[[], None]
) -> Weights:
    """Train on the origins numbered in `chosen`."""
    random = np.random.default_rng(seed)
    arrays = [
        _rows(each) for each in (*network_inputs(examples.features), examples.changes, examples.weights)
    ]
    count = examples.changes.shape[1]
    rows = (chosen[:, None] * count + np.arange(count)).ravel()
    rows = rows[arrays[-1][rows].any(axis=1)]
    weights = initial_weights(random, [each.shape[1:] for each in arrays[:-2]])
    state = jax.jit(_ADAM.init)(weights)
    for number in range(rounds):
        drawn = random.choice(rows, (ROUND_STEPS, BATCH))
        rate = RATE * min((number + 1) / (0.05 * rounds), 1 - number / rounds)
        batches = [each[drawn].astype(np.float32, copy=False) for each in arrays]
        weights, state = jax.block_until_ready(_round(weights, state, batches, np.float32(rate)))
        done()
    return weights


def predict(weights: Weights, examples: Examples, chosen: Ints) -> Singles:
    """Shaped (chosen, targets, knots, 3)."""
    arrays = [_rows(each[chosen]) for each in network_inputs(examples.features)]
    size = len(arrays[0])
    # Batches of one size, so that the network is compiled once.
    parts = [
        _forward(weights, [each.take(np.arange(i, i + 1024), 0, mode="clip") for each in arrays])
        for i in range(0, size, 1024)
    ]
    return np.concatenate(parts)[:size].reshape(len(chosen), *examples.changes.shape[1:], 3)


def _rows(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, *values.shape[2:])


def _loss(weights: Weights, batch: Sequence[jax.Array]) -> jax.Array:
    *inputs, changes, importance = batch
    miss = changes[..., None] - forward(weights, inputs)
    return (jnp.maximum(LEVELS * miss, (LEVELS - 1) * miss).sum(axis=-1) * importance).mean()


@jax.jit
def _round(
    weights: Weights, state: object, batches: Sequence[jax.Array], rate: jax.Array
) -> tuple[Weights, object]:
    def step(
        carry: tuple[Weights, object], batch: Sequence[jax.Array]
    ) -> tuple[tuple[Weights, object], None]:
        weights, state = carry
        updates, state = _ADAM.update(jax.grad(_loss)(weights, batch), state, weights)
        return ({name: weights[name] - rate * updates[name] for name in weights}, state), None

    return jax.lax.scan(step, (weights, state), batches)[0]
