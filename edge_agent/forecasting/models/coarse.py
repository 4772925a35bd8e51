"""Serving short steps from a bundle that was trained on longer ones."""

from collections.abc import Iterable

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.channels import CHANNELS
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import horizon_steps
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
    """Coarse bands (..., leads, 3) on the short steps, starting from the latest reading."""
    centre_weights, width_weights = _weights(step_s, factor)
    centre = last[..., None] + (bands[..., 1] - last[..., None]) @ centre_weights.T
    return np.asarray(centre[..., None] + width_weights @ (bands - bands[..., 1:2]))


def _weights(step_s: int, factor: int) -> tuple[Floats, Floats]:
    """A mean belongs to the middle of its step. A band opens with the root of the lead."""
    count = horizon_steps(step_s * factor)
    middles = np.append(0, np.arange(count) * factor + (factor + 1) / 2)
    leads = np.arange(1, horizon_steps(step_s) + 1)
    centre = interpolation(tuple(middles), tuple(leads))
    return centre[:, 1:], interpolation(tuple(np.sqrt(middles)), tuple(np.sqrt(leads)))[:, 1:]
