"""The two-day forecast's first stage, in JAX and as ONNX. One row is one series at one origin and lead.

    hidden  = relu(dense(levels, context))
    chosen  = CHOICES weighted means of the earlier days, by attention with `hidden` as the query
    hidden += dense(chosen), and then two residual blocks of value · tanh(gate)
    p50     = offset + GATE · Σ gate · candidate
    p10, p90 = p50 ∓ softplus(width)

The candidates are the levels, and the chosen days' values and gaps to today. All are on the scale of
edge_agent/forecasting/days_ahead/features.py.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from edge_agent.forecasting.days_ahead.features import DAY_VALUES
from training.forecasting import export
from training.forecasting.network import (
    BLOCKS,
    GATE,
    GATES,
    OFFSET,
    WIDTHS,
    Traced,
    Weights,
    blocks,
    choose_days,
    dense,
    dense_weights,
    soft_limit,
)

HIDDEN, DAY_UNITS, CHOICES = 96, 32, 4


def initial_weights(random: np.random.Generator, shapes: Sequence[tuple[int, ...]]) -> Weights:
    """`shapes` are those of one row's inputs."""
    (days, figures), (levels,), (context,) = shapes
    weights = dense_weights(random, "first", levels + context, HIDDEN)
    weights |= dense_weights(random, "day", 2 * figures, DAY_UNITS)
    weights["day_bias"] = random.normal(0, 0.1, (days, DAY_UNITS)).astype(np.float32)  # one for each age
    weights |= dense_weights(random, "query", HIDDEN, DAY_UNITS, gain=0.3)
    weights |= dense_weights(random, "choice", DAY_UNITS, CHOICES)
    weights |= dense_weights(random, "recalled", CHOICES * figures + DAY_UNITS, HIDDEN, gain=0)
    for block in BLOCKS:
        weights |= dense_weights(random, block, HIDDEN, 2 * HIDDEN)
    return weights | dense_weights(
        random, "head", HIDDEN, GATES.start + levels + CHOICES * DAY_VALUES, gain=0
    )


def forward(weights: Traced, inputs: Sequence[jax.Array]) -> jax.Array:
    """p10, p50 and p90, shaped (batch, 3, 1)."""
    days, levels, context = (each.astype(jnp.float32) for each in inputs)
    hidden = jax.nn.relu(dense(weights, "first", jnp.concatenate([soft_limit(levels), context], axis=-1)))
    chosen, summary = choose_days(weights, hidden, days)
    recalled = jnp.concatenate([soft_limit(chosen).reshape(len(days), -1), summary], axis=-1)
    head = dense(weights, "head", blocks(weights, hidden + dense(weights, "recalled", recalled)))
    candidates = jnp.concatenate([levels, chosen[..., :DAY_VALUES].reshape(len(days), -1)], axis=-1)
    centre = head[:, OFFSET] + GATE * (head[:, GATES] * candidates).sum(axis=1)
    widths = jax.nn.softplus(head[:, WIDTHS])
    return jnp.stack([centre - widths[:, 0], centre, centre + widths[:, 1]], axis=1)[..., None]


def exported(members: Sequence[Weights], shapes: Sequence[tuple[int, ...]]) -> bytes:
    """The mean of `forward` over the members, shaped (batch, 3)."""
    graph, weights = export.Graph(), export.stacked(members)
    days, levels, context = (
        graph.input(*each) for each in zip(("days", "levels", "context"), shapes, strict=True)
    )
    seen = graph.op("Concat", export.soft_limit(graph, levels), context, axis=1)
    hidden = graph.op("Relu", graph.dense(weights, "first", seen))
    chosen, summary = export.choose_days(graph, weights, hidden, days)
    recalled = graph.op("Concat", graph.reshape(export.soft_limit(graph, chosen), 0, 0, -1), summary, axis=2)
    hidden = export.blocks(
        graph, weights, graph.op("Add", hidden, graph.dense(weights, "recalled", recalled))
    )
    candidates = graph.op(
        "Concat",
        graph.op("Expand", levels, graph.ints(len(members), 1, 1)),
        graph.reshape(graph.part(chosen, 3, 0, DAY_VALUES), 0, 0, -1),
        axis=2,
    )
    forecasts = export.quantiles(graph, graph.dense(weights, "head", hidden), graph.times(candidates, GATE))
    return graph.to_bytes(graph.op("ReduceMean", forecasts, axes=[0], keepdims=0))
