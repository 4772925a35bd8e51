"""Trained weights as an ONNX graph around ONNX's own LSTM operator, checked against JAX.

Each function here mirrors the one in network.py that has its name, where the equations are.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from edge_agent.core.arrays import Singles
from edge_agent.forecasting.models.runtime import Network
from training.forecasting.network import BLOCKS, GATE, GATES, MIN_KNOWN, OFFSET, WIDTHS, Weights

OPSET, IR_VERSION = 17, 8  # old enough for every supported ONNX Runtime


class Graph:
    """Builds nodes one call at a time; each call gives the name of its output."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, shape: Sequence[int]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape]))
        return name

    def floats(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, np.float32))

    def ints(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        name = f"{kind}_{len(self._nodes)}"
        outputs = ["", name] if kind == "LSTM" else [name]  # an LSTM's second output is its last state
        self._nodes.append(helper.make_node(kind, inputs, outputs, None, None, None, None, **attributes))
        return name

    def part(self, values: str, axis: int, start: int, end: int = 2**31) -> str:
        return self.op("Slice", values, self.ints(start), self.ints(end), self.ints(axis))

    def times(self, values: str, factor: float) -> str:
        return self.op("Mul", values, self.floats(factor))

    def reshape(self, values: str, *shape: int) -> str:
        """A 0 keeps that axis."""
        return self.op("Reshape", values, self.ints(*shape))

    def dense(self, weights: Weights, name: str, values: str) -> str:
        product = self.op("MatMul", values, self.floats(weights[name]))
        return self.op("Add", product, self.floats(weights[f"{name}_bias"]))

    def transposed(self, values: str) -> str:
        """The last two of four axes change places."""
        return self.op("Transpose", values, perm=[0, 1, 3, 2])

    def lstm(self, weights: Weights, sequence: str, relu: bool = False) -> str:
        matrix, bias = np.asarray(weights["lstm"]).T[None], np.asarray(weights["lstm_bias"])
        units = len(bias) // 4
        state = self.op(
            "LSTM",
            self.op("Transpose", sequence, perm=[1, 0, 2]),
            self.floats(matrix[..., :-units]),
            self.floats(matrix[..., -units:]),
            self.floats(np.append(bias, 0 * bias)[None]),
            hidden_size=units,
            activations=["Sigmoid", *["Relu" if relu else "Tanh"] * 2],
        )
        return self.op("Squeeze", state, self.ints(0))

    def to_bytes(self, output: str) -> bytes:
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "forecast", self._inputs, [result], self._constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
        )
        return bytes(model.SerializeToString())

    def _constant(self, values: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(values, f"constant_{len(self._constants)}"))
        return str(self._constants[-1].name)


def export_cascade(members: Sequence[Weights], shapes: Sequence[tuple[int, ...]]) -> bytes:
    """The mean of `network.forward` over the members, shaped (batch, knots, 3).

    Inside, the members are a first axis before the batch, because every node costs the daemon memory.
    """
    graph, weights = Graph(), stacked(members)
    names = ("patches", "own", "profiles", "anchors", "days", "site")
    inputs = (graph.input(*each) for each in zip(names, shapes, strict=True))
    patches, own, profiles, anchors, days, site = inputs
    steps, knots = shapes[0][0], shapes[2][0]

    def for_each_member(values: str, axes: int) -> str:
        return graph.op("Expand", values, graph.ints(len(members), *[1] * axes))

    limited = soft_limit(graph, graph.op("Concat", graph.reshape(profiles, 0, -1), anchors, axis=1))
    newest = graph.reshape(graph.part(patches, 1, steps - 1), 0, -1)
    shared = for_each_member(graph.op("Concat", newest, own, limited, site, axis=1), 2)
    states = [graph.op("Unsqueeze", graph.lstm(each, patches), graph.ints(0)) for each in members]
    seen = graph.op("Concat", graph.op("Concat", *states, axis=0), shared, axis=2)
    hidden = graph.op("Relu", graph.dense(weights, "first", seen))
    chosen, summary = choose_days(graph, weights, hidden, days)
    recalled = graph.op("Concat", graph.reshape(soft_limit(graph, chosen), 0, 0, -1), summary, axis=2)
    hidden = blocks(graph, weights, graph.op("Add", hidden, graph.dense(weights, "recalled", recalled)))
    head = graph.reshape(graph.dense(weights, "head", hidden), 0, 0, -1, knots)

    chosen, anchors = graph.transposed(chosen), for_each_member(graph.reshape(anchors, 0, 1, -1), 3)
    levels = graph.op("Concat", anchors, graph.part(chosen, 2, knots, knots + 1), axis=3)
    levels = graph.op("Expand", levels, graph.ints(knots, 1))
    candidates = graph.op(
        "Concat", for_each_member(profiles, 3), graph.part(chosen, 2, 0, knots), levels, axis=3
    )
    forecasts = quantiles(graph, graph.transposed(head), graph.times(candidates, GATE))
    return graph.to_bytes(graph.op("ReduceMean", forecasts, axes=[0], keepdims=0))


def stacked(members: Sequence[Weights]) -> Weights:
    """With axes of length 1 that broadcast over the batch, and over the days in the layers that see them."""
    joined = {name: np.stack([np.atleast_2d(each[name]) for each in members]) for name in members[0]}
    over_days = ("day", "day_bias", "choice", "choice_bias")
    return joined | {name: joined[name][:, None] for name in over_days}


def soft_limit(graph: Graph, values: str) -> str:
    return graph.times(graph.op("Softsign", graph.times(values, 0.5)), 3)


def choose_days(graph: Graph, weights: Weights, hidden: str, days: str) -> tuple[str, str]:
    limited = soft_limit(graph, days)
    units = graph.dense(weights, "day", graph.op("Concat", limited, graph.op("Abs", limited), axis=2))
    query = graph.reshape(graph.dense(weights, "query", hidden), 0, 0, 1, -1)
    units = graph.op("Relu", graph.op("Add", units, query))
    known = graph.op("Log", graph.op("Add", graph.part(days, 2, -1), graph.floats(MIN_KNOWN)))
    shares = graph.op(
        "Softmax", graph.transposed(graph.op("Add", graph.dense(weights, "choice", units), known))
    )
    summary = graph.op("MatMul", graph.part(shares, 2, 0, 1), units)
    return graph.op("MatMul", shares, days), graph.reshape(summary, 0, 0, -1)


def blocks(graph: Graph, weights: Weights, hidden: str) -> str:
    for block in BLOCKS:
        both = graph.dense(weights, block, hidden)
        units = weights[block].shape[-1] // 2
        value, gate = graph.part(both, -1, 0, units), graph.part(both, -1, units)
        hidden = graph.op("Add", hidden, graph.op("Mul", value, graph.op("Tanh", gate)))
    return hidden


def quantiles(graph: Graph, head: str, candidates: str) -> str:
    gated = graph.op(
        "ReduceSum", graph.op("Mul", graph.part(head, -1, GATES.start), candidates), graph.ints(-1)
    )
    widths = graph.op("Softplus", graph.part(head, -1, WIDTHS.start, WIDTHS.stop))
    sides = graph.op("MatMul", widths, graph.floats([[-1, 0, 0], [0, 0, 1]]))
    return graph.op("Add", graph.op("Add", graph.part(head, -1, OFFSET, OFFSET + 1), gated), sides)


def check_parity(graph: bytes, inputs: Sequence[Singles], trained: Singles) -> None:
    """The exported graph must give what the trained network gave."""
    exported = Network(graph)(*inputs)
    if not np.allclose(exported, trained, rtol=1e-3, atol=1e-3):
        raise RuntimeError(
            f"the ONNX export differs from the trained network by {np.abs(exported - trained).max()}"
        )
