"""The cascade's first stage, in JAX. export.py writes the same arithmetic as ONNX.

One row is one target at one origin. Its inputs are those of `Features`:

    hidden  = relu(dense(LSTM(patches), the newest patch, own, profiles, anchors, site))
    chosen  = CHOICES weighted means of the earlier days, by attention with `hidden` as the query
    hidden += dense(chosen), and then two residual blocks of value · tanh(gate)
    p50(k)  = offset(k) + GATE · Σ gate(k) · candidate(k)
    p10(k), p90(k) = p50(k) ∓ softplus(width(k))

The head gives the offset, both widths and the gates. The candidates are the changes that the profiles,
the anchors and the chosen days suggest, so a change larger than any in training is followed in proportion.
"""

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
MIN_KNOWN = 1e-6  # keeps the logarithm of an unmeasured day finite
BLOCKS = ("block1", "block2")
GATE = 0.1
OFFSET, WIDTHS, GATES = 0, slice(1, 3), slice(3, None)  # the head's outputs for each knot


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
    candidates = profiles + anchors + 2 * CHOICES
    return weights | dense_weights(random, "head", HIDDEN, knots * (GATES.start + candidates), gain=0)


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
        input_gate, output_gate, forget_gate, new = jnp.split(gates, 4, axis=-1)
        cell = _sigmoid(forget_gate) * cell + _sigmoid(input_gate) * activate(new)
        return (_sigmoid(output_gate) * activate(cell), cell), None

    rest = jnp.zeros((len(sequence), len(weights["lstm_bias"]) // 4))
    (hidden, _), _ = jax.lax.scan(step, (rest, rest), sequence.swapaxes(0, 1), unroll=sequence.shape[1] < 8)
    return hidden


def forward(weights: Traced, inputs: Sequence[jax.Array]) -> jax.Array:
    """p10, p50 and p90 at each knot, shaped (batch, 3, knots)."""
    patches, own, profiles, anchors, days, site = (each.astype(jnp.float32) for each in inputs)
    batch, knots, _ = profiles.shape
    limited = soft_limit(jnp.concatenate([profiles.reshape(batch, -1), anchors], axis=-1))
    seen = jnp.concatenate([lstm(weights, patches), patches[:, -1], own, limited, site], axis=-1)
    hidden = jax.nn.relu(dense(weights, "first", seen))
    chosen, summary = choose_days(weights, hidden, days)
    hidden += dense(
        weights, "recalled", jnp.concatenate([soft_limit(chosen).reshape(batch, -1), summary], axis=-1)
    )
    head = dense(weights, "head", blocks(weights, hidden)).reshape(batch, -1, knots)
    days_changes, days_levels = chosen[..., :knots], chosen[..., knots]
    levels = jnp.concatenate([anchors, days_levels], axis=-1)[..., None].repeat(knots, axis=-1)
    candidates = jnp.concatenate([profiles.swapaxes(1, 2), days_changes, levels], axis=1)
    centre = head[:, OFFSET] + GATE * (head[:, GATES] * candidates).sum(axis=1)
    widths = jax.nn.softplus(head[:, WIDTHS])
    return jnp.stack([centre - widths[:, 0], centre, centre + widths[:, 1]], axis=1)


def choose_days(weights: Traced, hidden: jax.Array, days: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Attention: CHOICES weighted means of the earlier days, and what the first choice's days were like."""
    limited = soft_limit(days)
    units = dense(weights, "day", jnp.concatenate([limited, jnp.abs(limited)], axis=-1))
    units = jax.nn.relu(units + dense(weights, "query", hidden)[:, None])
    measured_share = days[..., -1:]
    scores = dense(weights, "choice", units) + jnp.log(measured_share + MIN_KNOWN)
    shares = jax.nn.softmax(scores.swapaxes(1, 2), axis=-1)
    return shares @ days, (shares[:, :1] @ units)[:, 0]


def blocks(weights: Traced, hidden: jax.Array) -> jax.Array:
    for block in BLOCKS:
        value, gate = jnp.split(dense(weights, block, hidden), 2, axis=-1)
        hidden += value * jnp.tanh(gate)
    return hidden


def soft_limit(values: jax.Array) -> jax.Array:
    """Smoothly within ±3."""
    return 3 * jax.nn.soft_sign(values / 2)


def _sigmoid(values: jax.Array) -> jax.Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * values)  # quicker on a CPU than jax.nn.sigmoid
