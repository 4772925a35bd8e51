"""Serving the published cascade (Zhang et al., Qinghe station) and its comparator, the plain LSTM."""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.core.window import Window
from edge_agent.forecasting.baseline import SIDES, half_widths
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.lookback import filled, take
from edge_agent.forecasting.models.manifest import Series
from edge_agent.forecasting.models.runtime import Booster, Network

WINDOW_STEPS = 24


def scaled_rows(series: Sequence[Series], window: Window) -> Floats:
    """Min-max scaled: for these methods a series' centre is its minimum, and its spread its range."""
    return np.array([(window[each.name] - each.centre) / each.spread for each in series])


def sequences(rows: Floats, origins: Ints) -> Singles:
    """Shaped (origins, steps, series). A lost series is held at the middle of its range."""
    past = filled(take(rows, origins, np.arange(-WINDOW_STEPS, 0), WINDOW_STEPS))
    return np.ascontiguousarray(np.nan_to_num(past, nan=0.5).transpose(1, 2, 0), np.float32)


def bands(
    targets: Sequence[Series], network: Network, booster: Booster | None, window: Window, origins: Ints
) -> Floats:
    """Shaped (targets, origins, leads, 3). With a booster, temperature comes from the others' forecasts."""
    rows = scaled_rows(targets, window)
    forecast = network.each(sequences(rows[1:] if booster else rows, origins)[:, None])
    forecast = forecast.reshape(len(origins), horizon_steps(window.step_s), -1)
    if booster:
        forecast = np.concatenate([booster(forecast)[..., None], forecast], axis=-1)
    centre, spread = np.array([[each.centre, each.spread] for each in targets]).T
    widths = half_widths(np.array([window[each.name] for each in targets]), origins, window.step_s)
    return np.asarray((forecast * spread + centre).transpose(2, 0, 1)[..., None] + widths[..., None] * SIDES)
