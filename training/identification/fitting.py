"""Robust least squares over the named parameters of a model, each with what is believed beforehand.

The residuals are worked out for many trial parameters at once: each parameter is then a column, shaped
(trials, 1). So one run of the simulator gives the whole Jacobian.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel
from scipy.optimize import least_squares

from edge_agent.core.arrays import Floats, Quantity

Key = tuple[str | int, ...]  # the path to a parameter, such as ("zones", "hall", "leakage")
Values = dict[Key, Quantity]
T = TypeVar("T")

MAX_EVALUATIONS = 14  # in each pass
MIN_ROWS = 24
NUDGE = 0.003  # of a prior's spread; wide enough to see past a thermostat's corners
OUTLIER_SCATTERS = 3.0


class NotIdentifiable(Exception):
    """The history does not determine the model. The message says why."""


@dataclass(frozen=True)
class Prior:
    value: float
    spread: float
    low: float = 0.0
    high: float = np.inf


@dataclass(frozen=True)
class Residual:
    """One measured series less the model's, shaped (trials, rows), NaN where it is not known."""

    values: Floats
    noise: float  # the least scatter that it is credited with


@dataclass(frozen=True)
class Estimate:
    values: Values
    standard_errors: Values


def with_values(tree: T, values: Mapping[Key, Quantity]) -> T:
    """A copy of nested models, dicts and tuples with these values in place. Nothing is validated."""
    if () in values:
        found: T = values[()]
        return found
    branches: dict[Any, Values] = {}
    for (first, *rest), value in values.items():
        branches.setdefault(first, {})[tuple(rest)] = value
    node: Any = tree
    if isinstance(node, BaseModel):
        node = node.model_copy(
            update={key: with_values(getattr(node, key), each) for key, each in branches.items()}
        )
    elif isinstance(node, dict):
        node = {key: with_values(child, branches.get(key, {})) for key, child in node.items()}
    elif isinstance(node, tuple):
        node = tuple(with_values(child, branches.get(index, {})) for index, child in enumerate(node))
    copied: T = node
    return copied


def block_means(values: Floats, steps: int) -> Floats:
    """Along the last axis. Sensor noise cancels within a block; step by step it would bias the fit."""
    blocks = values[..., : values.shape[-1] // steps * steps].reshape(*values.shape[:-1], -1, steps)
    known = np.isfinite(blocks).sum(axis=-1)
    return np.where(known >= 0.6 * steps, np.nansum(blocks, axis=-1) / np.maximum(known, 1), np.nan)


def rms(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(known**2))) if known.size else 0.0


def estimate(
    what: str,
    residuals: Callable[[Values], list[Residual]],
    priors: Mapping[Key, Prior],
    rows_alike: float,
    start: Mapping[Key, float] | None = None,
    passes: int = 2,
) -> Estimate:
    """Minimise Σ ρ(residual / scatter) / rows_alike + Σ ((value − prior) / spread)².

    Each series is weighed by its own scatter, found anew in each pass. Neighbouring residuals share
    their causes, so `rows_alike` of them count as one observation.
    """
    prior, spread, low, high = np.array([(p.value, p.spread, p.low, p.high) for p in priors.values()]).T

    def at(shifts: Floats) -> list[Residual]:
        table = (prior + shifts * spread).clip(low, high)
        return residuals({key: table[:, index : index + 1] for index, key in enumerate(priors)})

    def weighed(shifts: Floats, scatters: list[float]) -> Floats:
        parts = [
            np.broadcast_to(part.values / scatter, (len(shifts), part.values.shape[-1]))
            for part, scatter in zip(at(shifts), scatters, strict=True)
        ]
        scaled = np.nan_to_num(np.concatenate(parts, axis=1))
        softened = scaled / np.sqrt(
            np.sqrt(1 + (scaled / OUTLIER_SCATTERS) ** 2)
        )  # so a fault cannot steer it
        return np.concatenate([softened / np.sqrt(rows_alike), shifts], axis=1)

    def jacobian(shift: Floats, scatters: list[float]) -> Floats:
        nudges = np.where(shift + NUDGE < bounds[1], NUDGE, -NUDGE)
        trials = weighed(np.vstack([shift, shift + np.diag(nudges)]), scatters)
        return np.asarray(((trials[1:] - trials[0]) / nudges[:, None]).T)

    bounds = ((low - prior) / spread, (high - prior) / spread)
    first = np.array([(start or {}).get(key, each.value) for key, each in priors.items()])
    shift = ((first - prior) / spread).clip(bounds[0] + NUDGE, bounds[1] - NUDGE)
    if np.isfinite(at(shift[None])[0].values).sum() < MIN_ROWS:
        raise NotIdentifiable(f"too few hours have every reading that the {what} balance needs")
    for _ in range(passes):
        scatters = [max(rms(part.values), part.noise) for part in at(shift[None])]
        found = least_squares(
            lambda moved, scatters: weighed(moved[None] - 1, scatters)[0],
            shift + 1,  # SciPy's first step is as long as this vector, so it must not be zero
            lambda moved, scatters: jacobian(moved - 1, scatters),
            (bounds[0] + 1, bounds[1] + 1),
            args=(scatters,),
            ftol=1e-3,
            max_nfev=MAX_EVALUATIONS,
        )
        shift = found.x - 1
    errors = np.sqrt(np.diag(np.linalg.pinv(found.jac.T @ found.jac))) * spread
    values = (prior + shift * spread).clip(low, high)
    return Estimate(
        dict(zip(priors, values.tolist(), strict=True)), dict(zip(priors, errors.tolist(), strict=True))
    )
