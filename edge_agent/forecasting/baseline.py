"""The forecast that needs no training: the last reading, moved as it moved on earlier days.

With x the series, t the last step seen, k the lead and D the steps in a day:

    p50(k) = x(t) + median over d = 1..7 of [x(t + k − dD) − x(t − dD)]
    p90(k) − p50(k) = p50(k) − p10(k) = 1.5 · mean |Δx| · k^0.65

Δx is the change in one step. The width is only a start, which the online calibrator corrects.
"""

import numpy as np

from edge_agent.core.arrays import Floats, Ints, or_zero
from edge_agent.core.calendar import DAY_S
from edge_agent.forecasting.forecast import horizon_steps, symmetric_bands
from edge_agent.forecasting.lookback import Rows, last_readings, last_steps, mean, median, reach_steps, take

DAYS = 7
VOLATILITY_STEPS = 144  # over which mean |Δx| is taken
WIDTH_PER_CHANGE = 1.5
WIDTH_EXPONENT = 0.65  # between a random walk's 0.5 and a trend's 1


def half_widths(rows: Rows, origins: Ints, step_s: int) -> Floats:
    """In each series' own unit, shaped (series, origins, leads)."""
    mean_change = mean(np.abs(np.diff(last_steps(rows, origins, VOLATILITY_STEPS))))
    # A lone reading, or a flat series, still deserves a band.
    min_width = 0.001 * np.abs(last_readings(rows, origins, step_s)) + 0.01
    first_width = np.fmax(WIDTH_PER_CHANGE * mean_change, min_width)
    leads = np.arange(1, horizon_steps(step_s) + 1)
    return np.asarray(first_width[..., None] * leads**WIDTH_EXPONENT)


def seasonal_bands(rows: Rows, origins: Ints, step_s: int) -> Floats:
    """Shaped (series, origins, leads, 3)."""
    days_back = np.arange(1, DAYS + 1) * (DAY_S // step_s)
    offsets = np.arange(-1, horizon_steps(step_s))[:, None] - days_back
    earlier = take(rows, origins, offsets[None], reach_steps(step_s))  # (series, origins, 1 + leads, days)
    at_origin, ahead = earlier[:, :, :1], earlier[:, :, 1:]
    usual_change = or_zero(median(ahead - at_origin))
    centre = last_readings(rows, origins, step_s)[..., None] + usual_change
    return symmetric_bands(centre, half_widths(rows, origins, step_s))
