"""Leaves out of training the spans in which a sensor was stuck.

A flat line is forecast perfectly and tells a building model that people breathe out nothing, so it must
reach neither. The checks on raw readings let some through: they spare a sensor at rest, such as CO2 at
400 ppm, and they keep the first hours of each span. Here the whole history is known, so whole spans go.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import AIR, OUTDOOR, READ_BACK, RESETS
from edge_agent.core.window import Window
from edge_agent.sensing.quality import MAX_FLAT_S
from training.identification.fitting import block_means

MAX_FLAT_READINGS = 24  # where steps are long, a day has too few readings to tell
ROUNDING = 1e-5  # the means of equal readings may differ by this
# Set-points, the flows of a constant-volume fan, and a boiler in summer may rightly stay put.
MAY_REST = (*READ_BACK, *RESETS, "supply_air", "outdoor_air", "supply_temperature", "fuel_kw", "is_open")
MIN_CO2_RANGE_PPM = 10  # of a day's hourly means; a dead sensor may still send noise


def without_stuck(history: Window) -> tuple[Window, list[str]]:
    """The history with NaN where a channel was stuck, and a note for each such channel."""
    series, notes = {}, []
    for name, values in history.series.items():
        stuck = _stuck(name, values, history.step_s) & np.isfinite(values)
        if stuck.any():
            series[name] = np.where(stuck, np.nan, values)
            days = stuck.sum() * history.step_s / DAY_S
            notes.append(
                f"{name} is stuck near {np.median(values[stuck]):g} for {days:.1f} days, which are left out"
            )
    return history.with_series(series), notes


def is_flat(values: Floats) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size > 1 and np.ptp(known) <= ROUNDING)


def _stuck(name: str, values: Floats, step_s: int) -> NDArray[np.bool_]:
    # Every bundle needs a temperature, so that must be flat for a day.
    if name not in (*MAY_REST, "temperature") and is_flat(values):
        return np.ones(values.size, bool)
    if name not in (*AIR, *OUTDOOR):
        return np.zeros(values.size, bool)  # counts and meters rest for as long as the zone is closed
    stuck = _flat_spans(values, step_s, ROUNDING)
    if name == "co2":
        steps = max(3_600 // step_s, 1)
        hours = _flat_spans(block_means(values, steps), steps * step_s, MIN_CO2_RANGE_PPM)
        if hours.any():  # the steps after the last whole hour go with it
            stuck |= hours.take(np.arange(values.size) // steps, mode="clip")
    return stuck


def _flat_spans(values: Floats, step_s: int, tolerance: float) -> NDArray[np.bool_]:
    """Which values lie in a run of over a day's readings with max − min ≤ tolerance. Gaps do not count."""
    flat, known = np.zeros(values.size, bool), np.flatnonzero(np.isfinite(values))
    if known.size <= MAX_FLAT_READINGS:
        return flat
    interval_s = step_s * np.median(np.diff(known))
    half = int(max(MAX_FLAT_S / interval_s, MAX_FLAT_READINGS) + 1) // 2
    run = 2 * half + 1
    # The infinite edges keep a run from reaching past either end of the history.
    highest = maximum_filter1d(values[known], run, mode="constant", cval=np.inf)
    is_middle = highest - minimum_filter1d(values[known], run) <= tolerance
    flat[known] = maximum_filter1d(is_middle, run, mode="constant")
    return flat
