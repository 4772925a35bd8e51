"""Serving the published cascade (Zhang et al., Qinghe station) and its comparator, the plain LSTM.

The paper's LSTM forecasts every target but temperature, which is the first, and LightGBM derives
temperature from those forecasts. The plain LSTM forecasts all of them. Neither has quantiles, so their
bands are the baseline's.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.core.window import Window
from edge_agent.forecasting.baseline import half_widths
from edge_agent.forecasting.forecast import horizon_steps, symmetric_bands
from edge_agent.forecasting.lookback import filled, last_steps
from edge_agent.forecasting.models.manifest import Series
from edge_agent.forecasting.models.runtime import Booster, Network

WINDOW_STEPS = 24


def scaled_rows(series: Sequence[Series], window: Window) -> Floats:
    """Min-max scaled: for these methods a series' centre is its minimum, and its spread its range."""
    return np.array([(window[each.name] - each.centre) / each.spread for each in series])


def sequences(rows: Floats, origins: Ints) -> Singles:
    """Shaped (origins, steps, series). A lost series is held at the middle of its range."""
    past = filled(last_steps(rows, origins, WINDOW_STEPS))
    return np.ascontiguousarray(np.nan_to_num(past, nan=0.5).transpose(1, 2, 0), np.float32)


def bands(
    targets: Sequence[Series], network: Network, booster: Booster | None, window: Window, origins: Ints
) -> Floats:
    """Shaped (targets, origins, leads, 3)."""
    rows = scaled_rows(targets, window)
    forecast = network.each(sequences(rows[1:] if booster else rows, origins)[:, None])
    forecast = forecast.reshape(len(origins), horizon_steps(window.step_s), -1)  # (origins, leads, series)
    if booster:
        forecast = np.concatenate([booster(forecast)[..., None], forecast], axis=-1)
    minimum, span = np.array([[each.centre, each.spread] for each in targets]).T
    widths = half_widths(np.array([window[each.name] for each in targets]), origins, window.step_s)
    return symmetric_bands((forecast * span + minimum).transpose(2, 0, 1), widths)
