"""The forecast that needs no training: the last reading, moved as it moved on earlier days."""

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.lookback import fresh_steps, latest, mean, median, reach_steps, take

DAYS = 7
VOLATILITY_STEPS = 144
SIDES = np.array([-1.0, 0.0, 1.0])


def last_readings(rows: Floats, origins: Ints, step_s: int) -> Floats:
    """Shaped (series, origins); NaN where a series is lost."""
    fresh = fresh_steps(step_s)
    return latest(take(rows, origins, np.arange(-fresh, 0), fresh))


def half_widths(rows: Floats, origins: Ints, step_s: int) -> Floats:
    """A band that widens with the lead, shaped (series, origins, leads). Live scores calibrate it."""
    recent = take(rows, origins, np.arange(-VOLATILITY_STEPS, 0), VOLATILITY_STEPS)
    # A lone reading, or a flat series, still deserves a band.
    least = 0.001 * np.abs(last_readings(rows, origins, step_s)) + 0.01
    volatility = np.fmax(1.5 * mean(np.abs(np.diff(recent))), least)
    return np.asarray(volatility[..., None] * np.arange(1, horizon_steps(step_s) + 1) ** 0.65)


def seasonal_bands(rows: Floats, origins: Ints, step_s: int) -> Floats:
    """p10, p50 and p90, shaped (series, origins, leads, 3)."""
    offsets = np.arange(-1, horizon_steps(step_s))[:, None] - np.arange(1, DAYS + 1) * (DAY_S // step_s)
    earlier = take(rows, origins, offsets[None], reach_steps(step_s))
    change = np.nan_to_num(median(earlier[:, :, 1:] - earlier[:, :, :1]))
    centre = last_readings(rows, origins, step_s)[..., None] + change
    return np.asarray(centre[..., None] + half_widths(rows, origins, step_s)[..., None] * SIDES)
