"""Gradient descent on the pinball loss, for a fixed number of steps, so that a seed fixes the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

from edge_agent.core.arrays import Singles
from training.forecasting.network import Traced, Weights, forward

BATCH = 256
ROUND_STEPS = 20  # run in one call
ROUND_ROWS = ROUND_STEPS * BATCH
LEVELS = np.array([[0.1], [0.5], [0.9]], np.float32)
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))
_forward = jax.jit(forward)


@dataclass(frozen=True)
class Schedule:
    rounds: int
    rate: float
    decay: float
    pull: float = 0.0  # weights decay toward this share of their starting values


def descend(weights: Weights, schedule: Schedule, draw: Callable[[], Sequence[np.ndarray]]) -> Weights:
    """`draw` gives ROUND_ROWS rows of the network's inputs, the changes and the weights."""
    home = {name: np.float32(schedule.pull) * values for name, values in weights.items()}
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(_ADAM.init, weights))
    for number in range(schedule.rounds):
        rate = schedule.rate * min((number + 1) / (0.04 * schedule.rounds), 1 - number / schedule.rounds)
        batches = [each.reshape(ROUND_STEPS, BATCH, *each.shape[1:]) for each in draw()]
        weights, state = jax.device_get(
            _round(weights, state, batches, home, np.array([rate, schedule.decay], np.float32))
        )
    return weights


def _loss(weights: Traced, batch: Sequence[jax.Array]) -> jax.Array:
    *inputs, changes, importance = batch
    miss = changes[:, None] - forward(weights, inputs)
    return (jnp.maximum(LEVELS * miss, (LEVELS - 1) * miss) * importance[:, None]).sum(axis=(1, 2)).mean()


@jax.jit
def _round(
    weights: Traced, state: object, batches: Sequence[jax.Array], home: Traced, pace: jax.Array
) -> tuple[Traced, object]:
    rate, decay = pace

    def step(carry: tuple[Traced, object], batch: Sequence[jax.Array]) -> tuple[tuple[Traced, object], None]:
        now, state = carry
        updates, state = _ADAM.update(jax.grad(_loss)(now, batch), state)
        return ({k: now[k] - rate * (updates[k] + decay * (now[k] - home[k])) for k in now}, state), None

    return jax.lax.scan(step, (weights, state), batches)[0]


def predict(weights: Weights, inputs: Sequence[Singles]) -> Singles:
    """As the exported graph gives it: shaped (rows, knots, 3)."""
    return np.asarray(_forward(weights, inputs)).swapaxes(1, 2)
