"""The default method: an LSTM forecasts each target's quantiles, then LightGBM corrects them."""

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.forecasting.features.builder import KNOTS, Features, from_model_scale
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.lookback import interpolation
from edge_agent.forecasting.models.runtime import Booster


def boosted_knots(step_s: int) -> Ints:
    """Which of the knots LightGBM corrects. The correction is interpolated between them."""
    return np.unique(
        np.linspace(0, np.searchsorted(KNOTS, horizon_steps(step_s)), 4).round().astype(np.int64)
    )


def booster_rows(features: Features, first: Singles, step_s: int) -> Singles:
    """Shaped (origins, targets, boosted knots, columns). `first` is the network's forecast."""
    chosen = boosted_knots(step_s)
    first, profiles = first[:, :, chosen], features.profiles[:, :, chosen]
    centre = first[..., 1:2]
    context = np.concatenate(
        [features.anchors, features.own, features.site, features.patches[:, :, -1]], axis=-1
    )
    everyone = first[..., 1].swapaxes(1, 2)[:, None]
    parts = [
        KNOTS[chosen, None],
        centre,
        everyone,
        first[..., ::2] - centre,
        profiles - centre,
        context[:, :, None],
    ]
    spread = [np.broadcast_to(part, (*first.shape[:3], part.shape[-1])) for part in parts]
    return np.concatenate(spread, axis=-1, dtype=np.float32)


def corrected(booster: Booster, features: Features, first: Singles, step_s: int) -> Floats:
    spread = interpolation(tuple(KNOTS[boosted_knots(step_s)]), tuple(KNOTS))
    return first + spread @ booster(booster_rows(features, first, step_s))[..., None]


def to_bands(names: tuple[str, ...], features: Features, forecast: Floats, step_s: int) -> Floats:
    """From volatility units at the knots to (targets, origins, leads, 3) in each target's own unit."""
    spread = interpolation(tuple(KNOTS), tuple(range(1, horizon_steps(step_s) + 1)))
    changes = spread @ (forecast * np.sqrt(KNOTS)[:, None]) * features.unit[..., None, None]
    values = features.last[..., None, None] + changes
    return np.array([from_model_scale(name, values[:, i]) for i, name in enumerate(names)])
