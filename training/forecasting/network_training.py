"""Training the cascade's network: from scratch in pretraining, and from those weights for a site.

The loss is the weighted pinball loss. With e = measured − forecast at the quantile level q, it is the sum
over levels and knots of weight · max(q · e, (q − 1) · e). Each step of Adam is

    w ← w − rate · (adam_update + decay · (w − pull · w_start))

so a site's network is drawn back toward the general one. The count of steps is fixed, and so a seed
fixes the result.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from edge_agent.core.arrays import Ints, Singles
from training.forecasting.examples import INPUTS, SITE, WEIGHTS, Examples
from training.forecasting.network import Traced, Weights, forward, with_site
from training.forecasting.recipe import Recipe, Schedule

BATCH = 256
ROUND_STEPS = 20  # run in one call
ROUND_ROWS = ROUND_STEPS * BATCH
PREDICTED_ROWS = 1_024
SITE_BLOCK = 192  # site features are padded to whole blocks, so that most zones share one compiled step
WARM_UP_SHARE = 0.04  # of the rounds; the rate then falls straight to 0
LEVELS = np.array([[0.1], [0.5], [0.9]], np.float32)
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))
_forward = jax.jit(forward)
Forward = Callable[[Traced, Sequence[jax.Array]], jax.Array]  # gives (batch, 3, knots)


def descend(
    network: Forward,
    weights: Weights,
    schedule: Schedule,
    draw: Callable[[], Sequence[np.ndarray | jax.Array]],
) -> Weights:
    """`draw` gives the rows of ROUND_STEPS batches: the network's inputs, the labels and their weights."""
    centre_of_decay = {name: np.float32(schedule.pull) * each for name, each in weights.items()}
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(_ADAM.init, weights))
    for number in range(schedule.rounds):
        warm_up, cool_down = (number + 1) / (WARM_UP_SHARE * schedule.rounds), 1 - number / schedule.rounds
        rate_and_decay = np.array([schedule.rate * min(warm_up, cool_down), schedule.decay], np.float32)
        batches = [each.reshape(ROUND_STEPS, len(each) // ROUND_STEPS, *each.shape[1:]) for each in draw()]
        weights, state = jax.device_get(
            _round(network, weights, state, batches, centre_of_decay, rate_and_decay)
        )
    return weights


def _loss(weights: Traced, batch: Sequence[jax.Array], network: Forward) -> jax.Array:
    *inputs, changes, importance = batch
    error = changes[:, None] - network(weights, inputs)  # (batch, 3, knots)
    return (jnp.maximum(LEVELS * error, (LEVELS - 1) * error) * importance[:, None]).sum(axis=(1, 2)).mean()


@partial(jax.jit, static_argnums=0)
def _round(
    network: Forward,
    weights: Traced,
    state: object,
    batches: Sequence[jax.Array],
    centre_of_decay: Traced,
    rate_and_decay: jax.Array,
) -> tuple[Traced, object]:
    rate, decay = rate_and_decay

    def step(carry: tuple[Traced, object], batch: Sequence[jax.Array]) -> tuple[tuple[Traced, object], None]:
        now, state = carry
        updates, state = _ADAM.update(jax.grad(_loss)(now, batch, network), state)
        moved = {k: now[k] - rate * (updates[k] + decay * (now[k] - centre_of_decay[k])) for k in now}
        return (moved, state), None

    return jax.lax.scan(step, (weights, state), batches)[0]


def predict(weights: Weights, inputs: Sequence[Singles]) -> Singles:
    """As the exported graph gives it: shaped (rows, knots, 3)."""
    return np.asarray(_forward(weights, inputs)).swapaxes(1, 2)


def fine_tune(
    prior: Weights,
    examples: Examples,
    chosen: Ints,
    recipe: Recipe,
    random: np.random.Generator,
    tick: Callable[[], None],
) -> Weights:
    """Adapt the general network to the examples numbered in `chosen`. `tick` is called once a round."""
    rows, targets = examples.rows(), examples.changes.shape[1]
    usable = (chosen[:, None] * targets + np.arange(targets)).ravel()
    usable = usable[rows[WEIGHTS][usable].any(axis=1)]

    features, padding = rows[SITE].shape[1], -rows[SITE].shape[1] % SITE_BLOCK

    def draw() -> list[Singles]:
        tick()
        drawn = random.choice(usable, ROUND_ROWS)
        batch = [each.take(drawn, axis=0) for each in rows]
        # Site features can single out a day, and so let the network learn it by heart.
        batch[SITE] = batch[SITE] + recipe.site_noise * random.standard_normal(batch[SITE].shape, np.float32)
        batch[SITE][random.random(ROUND_ROWS) < recipe.site_dropout] = 0
        batch[SITE] = np.pad(batch[SITE], ((0, 0), (0, padding)))
        return batch

    tuned = descend(forward, with_site(prior, features + padding), recipe.schedule, draw)
    return tuned | {"first": tuned["first"][: len(prior["first"]) + features]}


def first_stage(members: Sequence[Weights], examples: Examples) -> Singles:
    """The members' mean forecast, shaped (origins, targets, knots, 3)."""
    inputs = examples.rows()[INPUTS]
    count, parts = len(inputs[0]), []
    for first in range(0, count, PREDICTED_ROWS):
        # Batches of one size, so that the network is compiled once.
        batch = [each.take(np.arange(first, first + PREDICTED_ROWS), axis=0, mode="clip") for each in inputs]
        parts.append(np.mean([predict(weights, batch) for weights in members], axis=0))
    return np.concatenate(parts)[:count].reshape(*examples.changes.shape, 3)
