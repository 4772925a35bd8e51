"""Model files: versioned JSON with a checksum. Nothing is pickled."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import ValidationError

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import BundleError
from edge_agent.core.schema import Strict, explain

MAX_BYTES = 200_000_000
Gappy = list[float | None]  # JSON has no NaN


def to_gappy(values: Floats) -> Gappy:
    return [None if np.isnan(value) else value for value in values.tolist()]


def from_gappy(values: Gappy) -> Floats:
    return np.array(values, float)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` at once, so that no reader sees half of it."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


class SavedModel(Strict):
    KIND: ClassVar[str]  # the command that makes it
    FORMAT: ClassVar[int] = 1  # it opens every earlier one too

    def save(self, path: Path) -> None:
        model = self.model_dump(mode="json")
        content = {"format": self.FORMAT, "kind": self.KIND, "sha256": _checksum(model), "model": model}
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(content, separators=(",", ":")), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        remedy = f"make one with edge-train {cls.KIND} fit"
        if path.stat().st_size > MAX_BYTES:
            raise BundleError(f"{path}: is too large for a model; {remedy}")
        try:
            content = json.loads(path.read_bytes())
            formats = range(1, cls.FORMAT + 1)
            if content["kind"] != cls.KIND or content["format"] not in formats:
                known = " or ".join(map(str, formats))
                raise BundleError(f"{path}: is not a {cls.KIND} model of format {known}; {remedy}")
            # LightGBM can crash on damaged trees, so they must not reach it.
            if content["sha256"] != _checksum(content["model"]):
                raise BundleError(f"{path}: was changed or damaged after it was written; {remedy}")
            return cls.model_validate(content["model"])
        except ValidationError as error:
            raise BundleError(f"{path}: {explain(error)[:200]}; {remedy}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise BundleError(f"{path}: is not a model file, or is cut short; {remedy}") from None


def _checksum(model: object) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()
