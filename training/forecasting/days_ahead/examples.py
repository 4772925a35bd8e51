"""An hourly history as examples for the two-day forecast: a few random leads from each origin."""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.window import Window
from edge_agent.forecasting.days_ahead.features import LEADS, Features
from edge_agent.forecasting.days_ahead.model import KNOWN_AHEAD
from edge_agent.forecasting.features.past import from_model_scale, to_model_scale
from training.forecasting.examples import ahead

MIN_SEEN_H = 48
OUTLOOK_ERROR_K, SUN_ERROR = 1.5, 0.25  # standard deviations; that of the sun is a share
# The share of the origins at which each is shown, so that the model also learns to do without it.
SHOWN_SHARES = {"is_open": 1.0, "outdoor_temperature": 0.7, "irradiance": 0.7, "passengers": 0.25}


def random_leads(origins: int, count: int, random: np.random.Generator) -> Ints:
    """Shaped (origins, count), and spread evenly over the two days."""
    return 1 + ((np.arange(count) + random.random((origins, count))) * LEADS / count).astype(np.int64)


def known_ahead(hours: Window, origins: Ints, leads: Ints, random: np.random.Generator) -> Floats:
    """(KNOWN_AHEAD, origins, leads). A history has no outlooks, so measurements with errors stand in."""
    known = {name: ahead(hours[name], origins, leads) for name in KNOWN_AHEAD}
    errors = random.standard_normal((2, len(origins), 1))
    known["outdoor_temperature"] += OUTLOOK_ERROR_K * errors[0]
    known["irradiance"] *= np.exp(SUN_ERROR * errors[1])
    for name, values in known.items():
        values[random.random(len(origins)) >= SHOWN_SHARES[name]] = np.nan
    return np.array(list(known.values()))


def labels(
    names: Sequence[str], hours: Window, origins: Ints, leads: Ints, features: Features
) -> tuple[Floats, Floats]:
    """z at each lead, and the size of one unit of z in the series' own unit. Both are 0 if z is unknown."""
    future = np.array([to_model_scale(name, ahead(hours[name], origins, leads)) for name in names])
    z = (future - features.usual) / features.unit
    above, below = (
        np.array(list(map(from_model_scale, names, features.usual + side * features.unit)))
        for side in (0.5, -0.5)
    )
    return np.nan_to_num(z).clip(-1e3, 1e3), np.where(np.isnan(z), 0, above - below)


def balanced(z: Floats, sizes: Floats) -> Floats:
    """Weights with which the usual value costs the same in every series, along the first axis."""
    usual_loss = (sizes * (np.abs(z) + 0.05)).sum(axis=(1, 2))
    return np.asarray(sizes * ((sizes > 0).sum(axis=(1, 2)) / np.maximum(usual_loss, 1e-12))[:, None, None])
