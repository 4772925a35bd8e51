"""Short-term passenger flow: the usual day, corrected by how the last hours departed from it."""

import numpy as np

from edge_agent.forecasting.calendar import DAY_S, Calendar
from edge_agent.sensing.window import Floats, Ints, Window

DAYS = 28
MOST_HISTORY_STEPS = 12_000


def history_steps(step_s: int) -> int:
    """How far back a forecast reads."""
    return min((DAYS + 2) * DAY_S // step_s, MOST_HISTORY_STEPS)


def forecast_flow(window: Window, calendar: Calendar, origins: Ints, steps: int) -> Floats:
    """Entries in the `steps` steps after each origin (a count of steps seen). NaN where it cannot tell."""
    counts, day = window["passengers"], max(DAY_S // window.step_s, 1)
    targets = origins[:, None] + np.arange(steps)
    total, seen = np.zeros(targets.shape), np.zeros(targets.shape)
    for weeks in range(1, 5):
        back = targets - 7 * weeks * day
        known = (back >= 0) & (back < origins[:, None]) & (7 * weeks * day <= history_steps(window.step_s))
        values = np.where(known, np.append(counts, np.nan)[np.where(known, back, -1)], np.nan)
        total, seen = total + np.nan_to_num(values), seen + ~np.isnan(values)
    return total / np.where(seen, seen, np.nan)
