"""What followed the moments of the last week that were most like the present one.

This lets a forecast use how fast a room settles, and to what, as it is now and not as it was in training.
"""

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.forecasting.lookback import filled, interpolation

STRIDE = 3
OFFSETS = np.arange(-1 - STRIDE * 671, 0, STRIDE)
NEIGHBOURS = 12
AHEAD = (1, 2, 4, 8)  # in strides
BEHIND = 4
UNKNOWN = np.float32(1e4)


def analogues(past: Floats, leads: Ints) -> tuple[Floats, Floats]:
    """The neighbours' middle change to each lead, and figures for how near and how scattered they are.

    `past` has the values at OFFSETS along its last axis, less the last reading.
    """
    path = np.nan_to_num(filled(past)).astype(np.float32)
    level = path[..., BEHIND:]
    step, swing = level - path[..., BEHIND - 1 : -1], level - path[..., :-BEHIND]
    known = slice(0, -AHEAD[-1])  # the moments whose sequel has been seen
    distance = np.abs(step[..., known] - step[..., -1:]) + 0.5 * np.abs(swing[..., known] - swing[..., -1:])
    distance += 0.4 * np.abs(level[..., known]) + np.linspace(0.3, 0, distance.shape[-1], dtype=np.float32)
    missing = np.isnan(past[..., BEHIND:])
    distance += UNKNOWN * (missing[..., known] | missing[..., AHEAD[-1] :])

    nearest = np.sort(np.argpartition(distance, NEIGHBOURS, axis=-1)[..., :NEIGHBOURS], axis=-1)
    distance, then = np.take_along_axis(distance, nearest, -1), np.take_along_axis(level, nearest, -1)
    sequels = np.sort(np.stack([np.take_along_axis(level, nearest + n, -1) - then for n in AHEAD], axis=-2))
    middle = sequels[..., NEIGHBOURS // 3 : -NEIGHBOURS // 3].mean(axis=-1)
    scatter = [(sequels[..., rank] - middle)[..., [0, -1]] for rank in (1, -2)]
    doubt = np.concatenate([distance.mean(axis=-1, keepdims=True), *scatter], axis=-1)
    enough = distance.max(axis=-1, keepdims=True) < UNKNOWN
    spread = interpolation((0, *(STRIDE * n for n in AHEAD)), tuple(leads))[:, 1:]
    return (np.where(enough, middle, 0)[..., None, :] * spread).sum(axis=-1), np.where(enough, doubt, 0.0)
