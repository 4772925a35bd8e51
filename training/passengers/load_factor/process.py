"""A Gaussian process over trains: a broad trend plus sharp peaks, each a Matérn 3/2 kernel.

It is written out because scikit-learn's kernels cannot give a category one length scale, and
hold a gradient matrix for every parameter.
"""

from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.schema import Strict

MAX_TUNED, MAX_KEPT = 400, 3_000  # trains; the work is cubic in them
ITERATIONS = 20
PRIOR_STRENGTH = 0.05
BATCH = 500


class Process(Strict):
    """A point's first number is its category, and the rest are standardised."""

    kernels: list[list[float]]  # logs of each kernel's variance, then of its weight on each input
    points: list[list[float]]
    weights: list[float]
    mean: float

    @classmethod
    def fit(cls, points: Floats, target: Floats, sharp: Floats) -> Self:
        """`sharp` is the second kernel's starting log weight on each input."""
        mean, spread = float(target.mean()), float(target.std()) or 1.0
        prior = np.concatenate([[0], np.full(points.shape[1], -2.0), [-1], sharp, [-3]])
        tuned, kept = _sample(len(target), MAX_TUNED), _sample(len(target), MAX_KEPT)
        data = _squared_gaps(points[tuned]), (target[tuned] - mean) / spread, prior
        bounds = [(-9, 7)] * len(prior)
        found = minimize(
            _loss, prior, data, "L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": ITERATIONS}
        ).x
        kernels, noise = found[:-1].reshape(2, -1), np.exp(found[-1])
        covariance = _covariance(kernels, points[kept], points[kept])
        covariance[np.diag_indices(len(kept))] += noise
        weights = cho_solve(cho_factor(covariance, overwrite_a=True), target[kept] - mean)
        return cls(
            kernels=kernels.tolist(), points=points[kept].tolist(), weights=weights.tolist(), mean=mean
        )

    def predict(self, points: Floats) -> Floats:
        return np.asarray(
            self.mean + _covariance(np.array(self.kernels), points, np.array(self.points)) @ self.weights
        )


def _sample(count: int, most: int) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _squared_gaps(points: Floats) -> Floats:
    gaps = (points.T[:, :, None] - points.T[:, None]) ** 2
    gaps[0] = gaps[0] > 0
    return np.asarray(gaps)


def _matern(log_variance: float, squared: Floats) -> tuple[Floats, Floats]:
    """The covariance, and its slope in the squared distance."""
    distance = np.sqrt(3 * squared)
    decay = np.exp(log_variance - distance)
    return (1 + distance) * decay, -1.5 * decay


def _covariance(kernels: Floats, left: Floats, right: Floats) -> Floats:
    covariance = np.zeros((len(left), len(right)))
    for start in range(0, len(left), BATCH):
        rows = left[start : start + BATCH]
        for kernel in kernels:
            scale = np.exp(kernel[2:] / 2)
            squared = cdist(rows[:, 1:] * scale, right[:, 1:] * scale, "sqeuclidean")
            squared += np.exp(kernel[1]) * (rows[:, :1] != right[:, 0])
            covariance[start : start + BATCH] += _matern(kernel[0], squared)[0]
    return covariance


def _loss(parameters: Floats, gaps: Floats, target: Floats, prior: Floats) -> tuple[float, Floats]:
    """The negative log posterior, and its gradient."""
    kernels, noise, identity = parameters[:-1].reshape(2, -1), np.exp(parameters[-1]), np.eye(len(target))
    parts = [_matern(kernel[0], np.tensordot(np.exp(kernel[1:]), gaps, 1)) for kernel in kernels]
    factor = cho_factor(parts[0][0] + parts[1][0] + noise * identity)
    inverse = cho_solve(factor, identity)
    weights = inverse @ target
    pull, gradient = (inverse - np.outer(weights, weights)) / 2, []
    for kernel, (covariance, slope) in zip(kernels, parts, strict=True):
        gradient += [(pull * covariance).sum(), *np.exp(kernel[1:]) * np.tensordot(gaps, pull * slope, 2)]
    loss = target @ weights / 2 + np.log(np.diag(factor[0])).sum()
    strayed = parameters - prior
    gradient.append(np.trace(pull) * noise)
    return loss + PRIOR_STRENGTH * strayed @ strayed, np.array(gradient) + 2 * PRIOR_STRENGTH * strayed
