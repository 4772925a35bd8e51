"""Robust least squares over named physical quantities, each with what is believed beforehand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from edge_agent.core.arrays import Floats

Values = dict[str, float]
MAX_EVALUATIONS = 25
MIN_ROWS = 24


class NotIdentifiable(Exception):
    """The history does not determine the model. The message says why."""


@dataclass(frozen=True)
class Prior:
    value: float
    spread: float
    low: float = 0.0
    high: float = np.inf


@dataclass(frozen=True)
class Estimate:
    values: Values
    errors: Values  # standard errors


def block_means(values: Floats, steps: int) -> Floats:
    """Sensor noise cancels within a block. Step by step it would bias a fit made under feedback."""
    blocks = values[: values.size // steps * steps].reshape(-1, steps)
    known = np.isfinite(blocks).sum(axis=1)
    return np.where(known >= 0.6 * steps, np.nansum(blocks, axis=1) / np.maximum(known, 1), np.nan)


def rms(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(known**2))) if known.size else 0.0


def estimate(
    what: str, residuals: Callable[[Values], list[Floats]], priors: Mapping[str, Prior], rows_alike: float
) -> Estimate:
    """Each series of residuals is weighed by its own scatter, found in a first pass.

    Neighbouring residuals share their causes, so `rows_alike` of them count as one observation.
    """
    prior, spread, low, high = np.array([(b.value, b.spread, b.low, b.high) for b in priors.values()]).T

    def named(shift: Floats) -> Values:
        return dict(zip(priors, (prior + shift * spread).clip(low, high).tolist(), strict=True))

    def weighed(shift: Floats, scales: list[float]) -> Floats:
        scaled = np.concatenate(
            [part / scale for part, scale in zip(residuals(named(shift)), scales, strict=True)]
        )
        scaled = np.nan_to_num(scaled)
        softened = scaled / (1 + (scaled / 4) ** 2) ** 0.25  # so that a stuck sensor cannot steer the fit
        return np.concatenate([softened / np.sqrt(rows_alike), shift])

    shift = np.zeros(prior.size)
    if np.isfinite(residuals(named(shift))[0]).sum() < MIN_ROWS:
        raise NotIdentifiable(f"too few hours have every reading that the {what} balance needs")
    bounds = ((low - prior) / spread, (high - prior) / spread)
    for _ in range(2):
        scales = [max(rms(part), 1e-6) for part in residuals(named(shift))]
        found = least_squares(
            weighed, shift, bounds=bounds, args=(scales,), ftol=1e-4, max_nfev=MAX_EVALUATIONS
        )
        shift = found.x
    errors = np.sqrt(np.diag(np.linalg.pinv(found.jac.T @ found.jac))) * spread
    return Estimate(named(shift), dict(zip(priors, errors.tolist(), strict=True)))
