"""ONNX Runtime and LightGBM, set up for a small gateway: one thread, no arenas, no telemetry."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import

import lightgbm
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from edge_agent.sensing.window import Floats

Singles = NDArray[np.float32]


class Network:
    """An ONNX graph with one output. Every input has the batch as its first axis."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 4  # failures are raised, so need no log line as well
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._names = [each.name for each in self._session.get_inputs()]

    def __call__(self, *inputs: Singles) -> Singles:
        output: Singles = self._session.run(None, dict(zip(self._names, inputs, strict=True)))[0]
        return output

    def each(self, *inputs: Singles) -> Singles:
        """One run for each origin, along the first axis: a batch's size can change its rounding."""
        return np.stack([self(*one) for one in zip(*inputs, strict=True)])


class Booster:
    """A LightGBM model, from its text."""

    def __init__(self, text: str) -> None:
        self._booster = lightgbm.Booster(model_str=text)

    def __call__(self, rows: Singles) -> Floats:
        """Predictions for the rows along the last axis."""
        flat = rows.reshape(-1, rows.shape[-1])
        return np.asarray(self._booster.predict(flat, num_threads=1), float).reshape(rows.shape[:-1])

    def gains(self) -> dict[str, float]:
        gains = self._booster.feature_importance("gain").tolist()
        return dict(zip(self._booster.feature_name(), gains, strict=True))
