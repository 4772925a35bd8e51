"""The default method: an LSTM forecasts each target's quantiles, then LightGBM corrects them.

Both stages work on the scale of features/past.py. `first_stage` is the network's forecast there, shaped
(origins, targets, knots, 3). LightGBM predicts the error of its median, and the whole band moves by that:

    x(k) = last + unit · √k · (first_stage(k) + correction(k))
"""

from functools import cache

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.forecasting.features.builder import Features
from edge_agent.forecasting.features.past import KNOTS, from_model_scale
from edge_agent.forecasting.forecast import EDGES, P50, horizon_steps
from edge_agent.forecasting.lookback import interpolation
from edge_agent.forecasting.models.runtime import Booster

MAX_BOOSTED_KNOTS = 4


@cache
def boosted_knots(step_s: int) -> Ints:
    """Which of the knots LightGBM corrects. The correction is interpolated between them."""
    last_knot = int(np.searchsorted(KNOTS, horizon_steps(step_s)))
    return np.linspace(0, last_knot, min(MAX_BOOSTED_KNOTS, last_knot + 1)).round().astype(np.int64)


def booster_rows(features: Features, first_stage: Singles, step_s: int) -> Singles:
    """Shaped (origins, targets, boosted knots, columns)."""
    knots = boosted_knots(step_s)
    bands, profiles = first_stage[:, :, knots], features.profiles[:, :, knots]
    median = bands[..., P50, None]
    newest_patch = features.patches[:, :, -1]
    context = np.concatenate([features.anchors, features.own, features.site, newest_patch], axis=-1)
    columns = {
        "lead": KNOTS[knots, None],
        "median": median,
        "every target's median": bands[..., P50].swapaxes(1, 2)[:, None],
        "edges less the median": bands[..., EDGES] - median,
        "profiles less the median": profiles - median,
        "what the network saw": context[:, :, None],
    }
    whole = [np.broadcast_to(part, (*bands.shape[:3], part.shape[-1])) for part in columns.values()]
    return np.concatenate(whole, axis=-1, dtype=np.float32)


def corrected(booster: Booster, features: Features, first_stage: Singles, step_s: int) -> Floats:
    """first_stage + correction, in the shape of `first_stage`."""
    to_every_knot = interpolation(tuple(KNOTS[boosted_knots(step_s)]), tuple(KNOTS))
    return first_stage + to_every_knot @ booster(booster_rows(features, first_stage, step_s))[..., None]


def to_bands(names: tuple[str, ...], features: Features, changes: Floats, step_s: int) -> Floats:
    """From either stage's forecast at the knots to (targets, origins, leads, 3) in each target's own unit."""
    to_every_lead = interpolation(tuple(KNOTS), tuple(range(1, horizon_steps(step_s) + 1)))
    change = to_every_lead @ (changes * np.sqrt(KNOTS)[:, None]) * features.unit[..., None, None]
    values = features.last[..., None, None] + change
    return np.array([from_model_scale(name, values[:, i]) for i, name in enumerate(names)])
