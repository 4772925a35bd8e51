"""Trained weights as an ONNX graph around ONNX's own LSTM operator, checked against JAX."""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from edge_agent.forecasting.runtime import Network, Singles
from training.environment.network import Weights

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

    def part(self, values: str, axis: int, start: int, end: int) -> str:
        return self.op("Slice", values, self.ints(start), self.ints(end), self.ints(axis))

    def reshape(self, values: str, *shape: int) -> str:
        """The batch axis is kept."""
        return self.op("Reshape", values, self.ints(0, *shape))

    def dense(self, weights: Weights, name: str, values: str) -> str:
        return self.op("Gemm", values, self.floats(weights[name]), self.floats(weights[f"{name}_bias"]))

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
    """The mean of `network.forward` over the members."""
    graph = Graph()
    names = ("patches", "own", "site", "profiles", "anchors")
    patches, own, site, profiles, anchors = (graph.input(*each) for each in zip(names, shapes, strict=True))
    steps, knots = shapes[0][0], shapes[3][0]
    squashed = graph.op("Asinh", graph.op("Concat", graph.reshape(profiles, -1), anchors, axis=1))
    newest = graph.reshape(graph.part(patches, 1, steps - 1, steps), -1)
    at_knots = graph.op("Tile", graph.reshape(anchors, 1, -1), graph.ints(1, knots, 1))
    guides = graph.op("Mul", graph.op("Concat", profiles, at_knots, axis=2), graph.floats(0.25))
    forecasts = []
    for weights in members:
        seen = graph.op("Concat", graph.lstm(weights, patches), newest, own, site, squashed, axis=1)
        hidden = graph.op("Relu", graph.dense(weights, "first", seen))
        hidden = graph.op("Add", hidden, graph.op("Relu", graph.dense(weights, "second", hidden)))
        head = graph.reshape(graph.dense(weights, "head", hidden), knots, -1)
        gated = graph.op("ReduceSum", graph.op("Mul", graph.part(head, 2, 3, 999), guides), graph.ints(2))
        centre = graph.op("Add", graph.part(head, 2, 0, 1), gated)
        widths = graph.op("Softplus", graph.part(head, 2, 1, 3))
        sides = graph.op("MatMul", widths, graph.floats([[-1, 0, 0], [0, 0, 1]]))
        forecasts.append(graph.op("Add", centre, sides))
    return graph.to_bytes(graph.op("Mean", *forecasts))


def check_parity(graph: bytes, inputs: Sequence[Singles], trained: Singles) -> None:
    """The exported graph must give what the trained network gave."""
    exported = Network(graph)(*inputs)
    if not np.allclose(exported, trained, rtol=1e-3, atol=1e-3):
        raise RuntimeError(
            f"the ONNX export differs from the trained network by {np.abs(exported - trained).max()}"
        )
