"""How a series has behaved lately: whether its days repeat, and whether its moves carry on."""

import numpy as np

from edge_agent.forecasting.analogues import STRIDE
from edge_agent.forecasting.calendar import DAY_S
from edge_agent.sensing.window import Floats

SPANS = (32, 96, 288)  # in strides


def habits(past: Floats, step_s: int) -> Floats:
    """Figures from -1 to 1, each over several spans. `past` is as `analogues` takes it."""
    past = past[..., -2 * SPANS[-1] :].astype(np.float32)
    moves, swings = np.diff(past), past[..., 4:] - past[..., :-4]
    day = int(np.clip(DAY_S // (STRIDE * step_s), 1, SPANS[-1] // 3))
    pairs = ((moves, 1), (swings, 4), (swings, day), (swings, 2 * day))
    return np.concatenate([_agreement(each, lag) for each, lag in pairs], axis=-1, dtype=np.float64)


def _agreement(changes: Floats, lag: int) -> Floats:
    """Like a correlation with the changes `lag` earlier, but one leap does not sway it."""
    now, then = changes[..., -SPANS[-1] :], changes[..., -SPANS[-1] - lag : -lag]
    with_it, against_it = (np.fmax(np.abs(each), 0) for each in (now + then, now - then))
    sums = [[each[..., -span:].sum(axis=-1) for span in SPANS] for each in (with_it, against_it)]
    together, apart = np.moveaxis(np.array(sums), 1, -1)
    return np.asarray((together - apart) / (together + apart + 1e-6))
