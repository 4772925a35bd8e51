"""ONNX Runtime and LightGBM, set up for a small gateway: one thread, no arenas, no telemetry."""

import ctypes
import os
import weakref
from functools import cache
from importlib.util import find_spec
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import

import numpy as np
import onnxruntime

from edge_agent.core.arrays import Floats, Singles
from edge_agent.core.errors import UserError


class Network:
    """An ONNX graph with one output. Every input has the batch as its first axis."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 4  # failures are raised, so need no log line as well
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._session.disable_fallback()
        # A second copy of the weights, 2 MB a zone, kept only for that fallback. No public call frees it.
        self._session._model_bytes = None
        self._names = [each.name for each in self._session.get_inputs()]

    def __call__(self, *inputs: Singles) -> Singles:
        output: Singles = self._session.run(None, dict(zip(self._names, inputs, strict=True)))[0]
        return output

    def each(self, *inputs: Singles) -> Singles:
        """One run for each origin, along the first axis: a batch's size can change its rounding."""
        return np.array([self(*one) for one in zip(*inputs, strict=True)])


class Booster:
    """A LightGBM model, through LightGBM's C API. Its Python package would import 20 MB of SciPy."""

    def __init__(self, text: str) -> None:
        self._handle, trees = ctypes.c_void_p(), ctypes.c_int()
        _call(
            "LGBM_BoosterLoadModelFromString", text.encode(), ctypes.byref(trees), ctypes.byref(self._handle)
        )
        weakref.finalize(self, _lightgbm().LGBM_BoosterFree, self._handle)
        classes = ctypes.c_int()
        _call("LGBM_BoosterGetNumClasses", self._handle, ctypes.byref(classes))
        if classes.value != 1:
            raise ValueError("the booster gives several values a row")

    def __call__(self, rows: Singles) -> Floats:
        """Predictions for the rows along the last axis."""
        rows = np.ascontiguousarray(rows, np.float32)
        result, written = np.empty(rows.shape[:-1]), ctypes.c_int64()
        float32, row_major, plain, first_tree, all_trees = 0, 1, 0, 0, -1
        _call(
            "LGBM_BoosterPredictForMat",
            self._handle,
            *(ctypes.c_void_p(rows.ctypes.data), float32, result.size, rows.shape[-1], row_major),
            *(plain, first_tree, all_trees, b"num_threads=1"),
            *(ctypes.byref(written), ctypes.c_void_p(result.ctypes.data)),
        )
        return result


@cache
def _lightgbm() -> ctypes.CDLL:
    package = find_spec("lightgbm")
    if not package or not package.origin:
        raise ModuleNotFoundError("No module named 'lightgbm'", name="lightgbm")
    try:
        library = ctypes.CDLL(str(next(Path(package.origin).parent.glob("*/lib_lightgbm.*"))))
    except OSError as error:
        raise UserError(f"LightGBM cannot be loaded ({error}); install libgomp, Debian's libgomp1") from None
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library


def _call(function: str, *arguments: object) -> None:
    if getattr(_lightgbm(), function)(*arguments):
        raise ValueError(_lightgbm().LGBM_GetLastError().decode())
