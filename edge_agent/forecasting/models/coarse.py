"""Serving short steps from a bundle that was trained on steps `factor` times as long.

The model is fed trailing means that end at the origin, and its forecast is interpolated back.
"""

from collections.abc import Iterable

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.channels import CHANNELS
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import P50, horizon_steps
from edge_agent.forecasting.lookback import interpolation, mean


def merged(name: str, values: Floats, factor: int) -> Floats:
    """Every `factor` steps of the last axis as one: their mean, or for counts the total it implies."""
    means = mean(values.reshape(*values.shape[:-1], values.shape[-1] // factor, factor))
    return means * factor if name in CHANNELS and CHANNELS[name].summed else means


def coarsened(window: Window, names: Iterable[str], factor: int, end: int) -> Window:
    """Trailing means of `factor` steps, the last of which ends at `end`."""
    step_s = window.step_s * factor
    steps = -((window.start - end) // step_s)
    padded = window.slid_to(end, steps * factor)
    return Window(padded.start, step_s, steps, {name: merged(name, padded[name], factor) for name in names})


def refined(bands: Floats, last: Floats, step_s: int, factor: int) -> Floats:
    """Coarse bands (..., coarse leads, 3) on the short steps, (..., leads, 3).

    A mean belongs to the middle of its step. The median runs straight from the latest reading to each
    middle, and the band opens from nothing with the root of the lead.
    """
    middles = np.append(0, np.arange(horizon_steps(step_s * factor)) * factor + (factor + 1) / 2)
    leads = np.arange(1, horizon_steps(step_s) + 1)
    # At lead 0 the change and the width are 0, so that column is left out.
    median_weights = interpolation(tuple(middles), tuple(leads))[:, 1:]
    width_weights = interpolation(tuple(np.sqrt(middles)), tuple(np.sqrt(leads)))[:, 1:]
    median = last[..., None] + (bands[..., P50] - last[..., None]) @ median_weights.T
    return np.asarray(median[..., None] + width_weights @ (bands - bands[..., P50, None]))
