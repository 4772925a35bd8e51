"""The cascade's first stage, in JAX. export.py writes the same arithmetic as ONNX."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

Weights = dict[str, jax.Array]

LSTM_UNITS = 24
HIDDEN = 128


def initial_weights(random: np.random.Generator, shapes: Sequence[tuple[int, ...]]) -> Weights:
    """`shapes` are those of one example's inputs."""
    (_, patch), (own,), (site,), (knots, profiles), (anchors,) = shapes
    seen = LSTM_UNITS + patch + own + site + knots * profiles + anchors
    return {
        **lstm_weights(random, patch, LSTM_UNITS),
        **dense_weights(random, "first", seen, HIDDEN),
        **dense_weights(random, "second", HIDDEN, HIDDEN),
        **dense_weights(random, "head", HIDDEN, knots * (3 + profiles + anchors), gain=0),
    }


def dense_weights(
    random: np.random.Generator, name: str, inputs: int, outputs: int, gain: float = 1
) -> Weights:
    matrix = random.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
    return {
        name: jnp.array(matrix.astype(np.float32)),
        f"{name}_bias": jnp.array(np.zeros(outputs, np.float32)),
    }


def lstm_weights(random: np.random.Generator, inputs: int, units: int) -> Weights:
    weights = dense_weights(random, "lstm", inputs + units, 4 * units)
    return {**weights, "lstm_bias": jnp.array(np.repeat(np.array([0, 0, 1, 0], np.float32), units))}


def dense(weights: Weights, name: str, values: jax.Array) -> jax.Array:
    return values @ weights[name] + weights[f"{name}_bias"]


def lstm(
    weights: Weights, sequence: jax.Array, relu: bool = False, kept: jax.Array | float = 1.0
) -> jax.Array:
    """The last hidden state. Gates are in ONNX's order; `kept` is a recurrent dropout mask."""
    activate = jax.nn.relu if relu else jnp.tanh

    def step(state: tuple[jax.Array, jax.Array], row: jax.Array) -> tuple[tuple[jax.Array, jax.Array], None]:
        hidden, cell = state
        gates = dense(weights, "lstm", jnp.concatenate([row, hidden * kept], axis=-1))
        enter, leave, keep, new = jnp.split(gates, 4, axis=-1)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(enter) * activate(new)
        return (jax.nn.sigmoid(leave) * activate(cell), cell), None

    rest = jnp.zeros((len(sequence), len(weights["lstm_bias"]) // 4))
    (hidden, _), _ = jax.lax.scan(step, (rest, rest), sequence.swapaxes(0, 1))
    return hidden


def forward(weights: Weights, inputs: Sequence[jax.Array]) -> jax.Array:
    """p10, p50 and p90 at each knot.

    The median is a sum of the profiles and anchors, each times a gate that the network sets. So a
    change larger than any seen in training is still followed in proportion.
    """
    patches, own, site, profiles, anchors = inputs
    batch, knots, _ = profiles.shape
    flat = jnp.concatenate([profiles.reshape(batch, -1), anchors], axis=-1)
    seen = jnp.concatenate([lstm(weights, patches), patches[:, -1], own, site, jnp.arcsinh(flat)], axis=-1)
    hidden = jax.nn.relu(dense(weights, "first", seen))
    hidden += jax.nn.relu(dense(weights, "second", hidden))
    head = dense(weights, "head", hidden).reshape(batch, knots, -1)
    guides = jnp.concatenate(
        [profiles, jnp.broadcast_to(anchors[:, None], (batch, knots, anchors.shape[1]))], -1
    )
    centre = head[..., 0] + 0.25 * (head[..., 3:] * guides).sum(axis=-1)
    widths = jax.nn.softplus(head[..., 1:3])
    return jnp.stack([centre - widths[..., 0], centre, centre + widths[..., 1]], axis=-1)
