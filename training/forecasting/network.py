"""The cascade's first stage, in JAX. export.py writes the same arithmetic as ONNX."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from edge_agent.core.arrays import Singles

Weights = dict[str, Singles]
Traced = Mapping[str, jax.Array]

LSTM_UNITS = 32
HIDDEN = 96
DAY_UNITS, CHOICES = 32, 4
MIN_KNOWN = 1e-6
BLOCKS = ("block1", "block2")
GATE = 0.1


def initial_weights(random: np.random.Generator, shapes: Sequence[tuple[int, ...]]) -> Weights:
    """For pretraining, which has no site features. `shapes` are those of one example's inputs."""
    (_, patch), (own,), (knots, profiles), (anchors,), (days, figures), _ = shapes
    weights = lstm_weights(random, patch, LSTM_UNITS)
    weights |= dense_weights(random, "first", LSTM_UNITS + patch + own + knots * profiles + anchors, HIDDEN)
    weights |= dense_weights(random, "day", 2 * figures, DAY_UNITS)
    weights["day_bias"] = random.normal(0, 0.1, (days, DAY_UNITS)).astype(np.float32)  # one for each age
    weights |= dense_weights(random, "query", HIDDEN, DAY_UNITS, gain=0.3)
    weights |= dense_weights(random, "choice", DAY_UNITS, CHOICES)
    weights |= dense_weights(random, "recalled", CHOICES * figures + DAY_UNITS, HIDDEN, gain=0)
    for block in BLOCKS:
        weights |= dense_weights(random, block, HIDDEN, 2 * HIDDEN)
    guides = profiles + anchors + 2 * CHOICES
    return weights | dense_weights(random, "head", HIDDEN, knots * (3 + guides), gain=0)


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

    The median is a sum of the profiles, the anchors and the chosen days, each times a gate that the
    network sets. So a change larger than any seen in training is still followed in proportion.
    """
    patches, own, profiles, anchors, days, site = (each.astype(jnp.float32) for each in inputs)
    batch, knots, _ = profiles.shape
    squashed = _squash(jnp.concatenate([profiles.reshape(batch, -1), anchors], axis=-1))
    seen = jnp.concatenate([lstm(weights, patches), patches[:, -1], own, squashed, site], axis=-1)
    hidden = jax.nn.relu(dense(weights, "first", seen))
    chosen, gist = _choose_days(weights, hidden, days)
    hidden += dense(weights, "recalled", jnp.concatenate([_squash(chosen).reshape(batch, -1), gist], axis=-1))
    for block in BLOCKS:
        value, gate = jnp.split(dense(weights, block, hidden), 2, axis=-1)
        hidden += value * jnp.tanh(gate)
    head = dense(weights, "head", hidden).reshape(batch, -1, knots)
    levels = jnp.concatenate([anchors, chosen[..., knots]], axis=-1)[..., None].repeat(knots, axis=-1)
    guides = jnp.concatenate([profiles.swapaxes(1, 2), chosen[..., :knots], levels], axis=1)
    centre = head[:, 0] + GATE * (head[:, 3:] * guides).sum(axis=1)
    widths = jax.nn.softplus(head[:, 1:3])
    return jnp.stack([centre - widths[:, 0], centre, centre + widths[:, 1]], axis=1)


def _choose_days(weights: Traced, hidden: jax.Array, days: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Attention: CHOICES weighted means of the earlier days, and what the first choice's days were like."""
    squashed = _squash(days)
    units = dense(weights, "day", jnp.concatenate([squashed, jnp.abs(squashed)], axis=-1))
    units = jax.nn.relu(units + dense(weights, "query", hidden)[:, None])
    scores = dense(weights, "choice", units) + jnp.log(days[..., -1:] + MIN_KNOWN)
    shares = jax.nn.softmax(scores.swapaxes(1, 2), axis=-1)
    return shares @ days, (shares[:, :1] @ units)[:, 0]


def _squash(values: jax.Array) -> jax.Array:
    return 3 * jax.nn.soft_sign(values / 2)


def _sigmoid(values: jax.Array) -> jax.Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * values)  # quicker on a CPU than jax.nn.sigmoid
