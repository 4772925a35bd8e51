"""Trained weights as an ONNX graph around ONNX's own LSTM operator, checked against JAX."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from edge_agent.forecasting.runtime import Network, Singles
from training.environment.network import BLOCKS, GATE, HIDDEN, LEAST_KNOWN, Weights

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
        """The batch axis is kept."""
        return self.op("Reshape", values, self.ints(0, *shape))

    def dense(self, weights: Weights, name: str, values: str) -> str:
        product = self.op("MatMul", values, self.floats(weights[name]))
        return self.op("Add", product, self.floats(weights[f"{name}_bias"]))

    def turned(self, values: str) -> str:
        """The last two of three axes change places."""
        return self.op("Transpose", values, perm=[0, 2, 1])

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
    """The mean of `network.forward` over the members, shaped (batch, knots, 3)."""
    graph = Graph()
    names = ("patches", "own", "profiles", "anchors", "days", "site")
    inputs = (graph.input(*each) for each in zip(names, shapes, strict=True))
    patches, own, profiles, anchors, days, site = inputs
    steps, knots = shapes[0][0], shapes[2][0]
    squashed = _squash(graph, graph.op("Concat", graph.reshape(profiles, -1), anchors, axis=1))
    newest = graph.reshape(graph.part(patches, 1, steps - 1), -1)
    choose_days, forecasts = _day_chooser(graph, days), []
    for weights in members:
        seen = graph.op("Concat", graph.lstm(weights, patches), newest, own, squashed, site, axis=1)
        hidden = graph.op("Relu", graph.dense(weights, "first", seen))
        chosen, gist = choose_days(weights, hidden)
        recalled = graph.op("Concat", graph.reshape(_squash(graph, chosen), -1), gist, axis=1)
        hidden = _blocks(graph, weights, graph.op("Add", hidden, graph.dense(weights, "recalled", recalled)))
        head = graph.turned(graph.reshape(graph.dense(weights, "head", hidden), -1, knots))
        forecasts.append(_quantiles(graph, head, _guides(graph, profiles, anchors, chosen, knots)))
    return graph.to_bytes(graph.op("Mean", *forecasts))


def _squash(graph: Graph, values: str) -> str:
    return graph.times(graph.op("Softsign", graph.times(values, 0.5)), 3)


def _day_chooser(graph: Graph, days: str) -> Callable[[Weights, str], tuple[str, str]]:
    """What the members share is computed once."""
    squashed = _squash(graph, days)
    figures = graph.op("Concat", squashed, graph.op("Abs", squashed), axis=2)
    known = graph.op("Log", graph.op("Add", graph.part(days, 2, -1), graph.floats(LEAST_KNOWN)))

    def choose(weights: Weights, hidden: str) -> tuple[str, str]:
        query = graph.reshape(graph.dense(weights, "query", hidden), 1, -1)
        units = graph.op("Relu", graph.op("Add", graph.dense(weights, "day", figures), query))
        scores = graph.op("Add", graph.dense(weights, "choice", units), known)
        shares = graph.op("Softmax", graph.turned(scores))
        gist = graph.op("MatMul", graph.part(shares, 1, 0, 1), units)
        return graph.op("MatMul", shares, days), graph.reshape(gist, -1)

    return choose


def _guides(graph: Graph, profiles: str, anchors: str, chosen: str, knots: int) -> str:
    chosen = graph.turned(chosen)
    levels = graph.op(
        "Concat", graph.reshape(anchors, 1, -1), graph.part(chosen, 1, knots, knots + 1), axis=2
    )
    levels = graph.op("Tile", levels, graph.ints(1, knots, 1))
    return graph.times(graph.op("Concat", profiles, graph.part(chosen, 1, 0, knots), levels, axis=2), GATE)


def _blocks(graph: Graph, weights: Weights, hidden: str) -> str:
    for block in BLOCKS:
        both = graph.dense(weights, block, hidden)
        value, gate = graph.part(both, 1, 0, HIDDEN), graph.part(both, 1, HIDDEN)
        hidden = graph.op("Add", hidden, graph.op("Mul", value, graph.op("Tanh", gate)))
    return hidden


def _quantiles(graph: Graph, head: str, guides: str) -> str:
    gated = graph.op("ReduceSum", graph.op("Mul", graph.part(head, 2, 3), guides), graph.ints(2))
    widths = graph.op("Softplus", graph.part(head, 2, 1, 3))
    sides = graph.op("MatMul", widths, graph.floats([[-1, 0, 0], [0, 0, 1]]))
    return graph.op("Add", graph.op("Add", graph.part(head, 2, 0, 1), gated), sides)


def check_parity(graph: bytes, inputs: Sequence[Singles], trained: Singles) -> None:
    """The exported graph must give what the trained network gave."""
    exported = Network(graph)(*inputs)
    if not np.allclose(exported, trained, rtol=1e-3, atol=1e-3):
        raise RuntimeError(
            f"the ONNX export differs from the trained network by {np.abs(exported - trained).max()}"
        )
