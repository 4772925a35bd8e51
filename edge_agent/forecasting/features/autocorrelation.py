"""How a series has behaved lately: whether its days repeat, and whether its moves carry on."""

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.forecasting.features.analogues import STRIDE

SPANS = (32, 96, 288)  # in strides


def autocorrelations(past: Floats, step_s: int) -> Floats:
    """Figures from -1 to 1, each over several spans. `past` is as `analogues` takes it."""
    past = past[..., -2 * SPANS[-1] :].astype(np.float32)
    moves, swings = np.diff(past), past[..., 4:] - past[..., :-4]
    day = int(np.clip(DAY_S // (STRIDE * step_s), 1, SPANS[-1] // 3))
    pairs = ((moves, 1), (swings, 4), (swings, day), (swings, 2 * day))
    figures = [agreement(each[..., lag:], each[..., :-lag], SPANS) for each, lag in pairs]
    return np.concatenate(figures, axis=-1, dtype=np.float64)


def agreement(now: Floats, then: Floats, spans: tuple[int, ...]) -> Floats:
    """Like a correlation of two rows of changes, over each of the last `spans`, but no leap sways it."""
    together, apart = sizes(now + then, spans), sizes(now - then, spans)
    return np.asarray((together - apart) / (together + apart + 1e-6))


def sizes(changes: Floats, spans: tuple[int, ...]) -> Floats:
    """The known changes' total size over each of the last `spans`."""
    known = np.fmax(np.abs(changes[..., -spans[-1] :]), 0)
    return np.stack([known[..., -span:].sum(axis=-1) for span in spans], axis=-1)
