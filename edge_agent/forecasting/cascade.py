"""The default method: an LSTM forecasts each target's quantiles, then LightGBM corrects them."""

from functools import cache

import numpy as np

from edge_agent.forecasting.features import Features, from_model_scale, knots
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.runtime import Booster, Singles
from edge_agent.sensing.window import Floats, Ints


@cache
def boosted_knots(step_s: int) -> Ints:
    """Which of the knots LightGBM corrects. The correction is interpolated between them."""
    count = len(knots(step_s))
    return np.unique(np.linspace(0, count - 1, 4).round().astype(np.int64))


@cache
def _interpolation(known: tuple[int, ...], wanted: tuple[int, ...]) -> Floats:
    return np.array([np.interp(wanted, known, row) for row in np.eye(len(known))]).T


def network_inputs(features: Features) -> tuple[Singles, ...]:
    return features.patches, features.own, features.site, features.profiles, features.anchors


def booster_rows(features: Features, first: Singles, step_s: int) -> Singles:
    """Shaped (origins, targets, boosted knots, columns). `first` is the network's forecast."""
    chosen = boosted_knots(step_s)
    first, profiles = first[:, :, chosen], features.profiles[:, :, chosen]
    shape = first.shape[:3]
    centre = first[..., 1:2]
    parts = [
        knots(step_s)[chosen][:, None],
        centre,
        first[..., ::2] - centre,
        profiles - centre,
        np.concatenate([features.anchors, features.own, features.site, features.patches[:, :, -1]], -1)[
            :, :, None
        ],
    ]
    return np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], -1, dtype=np.float32)


def corrected(booster: Booster, features: Features, first: Singles, step_s: int) -> Floats:
    leads = knots(step_s)
    spread = _interpolation(tuple(leads[boosted_knots(step_s)]), tuple(leads))
    return first + (booster(booster_rows(features, first, step_s)) @ spread.T)[..., None]


def to_bands(names: tuple[str, ...], features: Features, forecast: Floats, step_s: int) -> Floats:
    """From volatility units at the knots to (targets, origins, leads, 3) in each target's own unit."""
    leads = knots(step_s)
    spread = _interpolation(tuple(leads), tuple(range(1, horizon_steps(step_s) + 1)))
    changes = spread @ (forecast * np.sqrt(leads)[:, None]) * features.unit[..., None, None]
    values = features.last[..., None, None] + changes
    return np.array([from_model_scale(name, values[:, i]) for i, name in enumerate(names)])
