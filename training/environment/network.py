"""The cascade's first stage, in JAX. export.py writes the same arithmetic as ONNX."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from edge_agent.forecasting.runtime import Singles

Weights = dict[str, Singles]
Traced = Mapping[str, jax.Array]

LSTM_UNITS = 32
HIDDEN = 128
BLOCKS = ("block1", "block2")
GATE = 0.1


def initial_weights(random: np.random.Generator, shapes: Sequence[tuple[int, ...]]) -> Weights:
    """For pretraining, which has no site features. `shapes` are those of one example's inputs."""
    (_, patch), (own,), (knots, profiles), (anchors,), _ = shapes
    weights = lstm_weights(random, patch, LSTM_UNITS)
    weights |= dense_weights(random, "first", LSTM_UNITS + patch + own + knots * profiles + anchors, HIDDEN)
    for block in BLOCKS:
        weights |= dense_weights(random, block, HIDDEN, 2 * HIDDEN)
    return weights | dense_weights(random, "head", HIDDEN, knots * (3 + profiles + anchors), gain=0)


def with_site(weights: Weights, features: int) -> Weights:
    """Room for a site's features, which start without effect."""
    return weights | {"first": np.pad(weights["first"], ((0, features), (0, 0)))}


def dense_weights(
    random: np.random.Generator, name: str, inputs: int, outputs: int, gain: float = 1
) -> Weights:
    matrix = random.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
    return {name: matrix.astype(np.float32), f"{name}_bias": np.zeros(outputs, np.float32)}


def lstm_weights(random: np.random.Generator, inputs: int, units: int) -> Weights:
    forget_gate_open = np.repeat(np.array([0, 0, 1, 0], np.float32), units)
    return dense_weights(random, "lstm", inputs + units, 4 * units) | {"lstm_bias": forget_gate_open}


def dense(weights: Traced, name: str, values: jax.Array) -> jax.Array:
    return values @ weights[name] + weights[f"{name}_bias"]


def lstm(
    weights: Traced, sequence: jax.Array, relu: bool = False, kept: jax.Array | float = 1.0
) -> jax.Array:
    """The last hidden state. Gates are in ONNX's order; `kept` is a recurrent dropout mask."""
    activate = jax.nn.relu if relu else jnp.tanh

    def step(state: tuple[jax.Array, jax.Array], row: jax.Array) -> tuple[tuple[jax.Array, jax.Array], None]:
        hidden, cell = state
        gates = dense(weights, "lstm", jnp.concatenate([row, hidden * kept], axis=-1))
        enter, leave, keep, new = jnp.split(gates, 4, axis=-1)
        cell = _sigmoid(keep) * cell + _sigmoid(enter) * activate(new)
        return (_sigmoid(leave) * activate(cell), cell), None

    rest = jnp.zeros((len(sequence), len(weights["lstm_bias"]) // 4))
    (hidden, _), _ = jax.lax.scan(step, (rest, rest), sequence.swapaxes(0, 1), unroll=sequence.shape[1] < 8)
    return hidden


def forward(weights: Traced, inputs: Sequence[jax.Array]) -> jax.Array:
    """p10, p50 and p90 at each knot, shaped (batch, 3, knots).

    The median is a sum of the profiles and anchors, each times a gate that the network sets. So a
    change larger than any seen in training is still followed in proportion.
    """
    patches, own, profiles, anchors, site = inputs
    batch, knots, _ = profiles.shape
    squashed = 3 * jax.nn.soft_sign(jnp.concatenate([profiles.reshape(batch, -1), anchors], axis=-1) / 2)
    seen = jnp.concatenate([lstm(weights, patches), patches[:, -1], own, squashed, site], axis=-1)
    hidden = jax.nn.relu(dense(weights, "first", seen))
    for block in BLOCKS:
        value, gate = jnp.split(dense(weights, block, hidden), 2, axis=-1)
        hidden += value * jnp.tanh(gate)
    head = dense(weights, "head", hidden).reshape(batch, -1, knots)
    guides = jnp.concatenate([profiles.swapaxes(1, 2), anchors[..., None].repeat(knots, axis=-1)], axis=1)
    centre = head[:, 0] + GATE * (head[:, 3:] * guides).sum(axis=1)
    widths = jax.nn.softplus(head[:, 1:3])
    return jnp.stack([centre - widths[:, 0], centre, centre + widths[:, 1]], axis=1)


def _sigmoid(values: jax.Array) -> jax.Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * values)  # quicker on a CPU than jax.nn.sigmoid
