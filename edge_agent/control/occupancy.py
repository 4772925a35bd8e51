"""A zone with people in it is open, whatever its hours say.

People show in three ways: they are counted, they are expected, or their CO2 builds up. Counts and CO2
keep the zone open for a while after the last sign. Expected passengers open it for the time they are due.
"""

from collections.abc import Mapping

import numpy as np

from edge_agent.control.presets import OUTDOOR_CO2_PPM
from edge_agent.control.schedule import Span, Timetable
from edge_agent.core.arrays import Floats
from edge_agent.core.window import Window

STAY_S = 1800  # how long people are taken to stay after the last sign of them
MIN_ENTRIES_PER_H, MIN_OCCUPANTS = 60, 10  # fewer are staff and cleaners
CO2_TREND_S = 1800
CO2_RISE_PPM = 80.0  # within CO2_TREND_S; well above a sensor's noise
CO2_STALE_PPM = OUTDOOR_CO2_PPM + 300  # an empty zone that is being aired soon falls below this
CO2_DECAY = 0.1  # of the excess over outdoor air; an empty zone that is being aired loses more


def occupied_until(timetable: Timetable, window: Window, fresh: Mapping[str, float], until: int) -> int:
    """When the people who are in the zone outside its hours will have left. `until` is the last answer."""
    until = min(until, window.end + STAY_S)  # the clock may have been set back
    recent = window.tail(max(CO2_TREND_S // window.step_s, 1) + 1)
    closed = ~timetable.is_open(recent.times, window.step_s)
    if not closed[-1]:
        return until
    entries = np.nansum(recent["passengers"][closed])
    counted = (recent["passengers"][-1] > 0 and entries >= MIN_ENTRIES_PER_H * STAY_S / 3600) or fresh.get(
        "occupancy", 0
    ) >= MIN_OCCUPANTS
    limit = timetable.settings.limits.co2_ppm
    breathing = _co2_shows_people(recent["co2"], closed, limit, kept_open=until >= window.end)
    return window.end + max(STAY_S, window.step_s) if counted or breathing else until


def _co2_shows_people(co2: Floats, closed: np.ndarray, limit_ppm: float, kept_open: bool) -> bool:
    """CO2 rises, or it fails to fall while the zone is being aired."""
    known = co2[np.isfinite(co2)]
    if not known.size or not np.isfinite(co2[-1]):
        return False
    level, before = known[-1], known[0]
    lingering = level > CO2_STALE_PPM and before - level < CO2_DECAY * (before - OUTDOOR_CO2_PPM)
    rising = level - np.nanmin(co2[closed]) > CO2_RISE_PPM and level > CO2_STALE_PPM
    return bool(rising or (lingering and (kept_open or level > limit_ppm)))


def expected_spans(expected_passengers: Floats | None, now: int, step_s: int) -> list[Span]:
    """When the expected passengers will be in the zone."""
    if expected_passengers is None:
        return []
    due = np.nan_to_num(expected_passengers) >= MIN_ENTRIES_PER_H * step_s / 3600
    edges = np.flatnonzero(np.diff(due, prepend=False, append=False)).reshape(-1, 2)
    return [(now + first * step_s, now + last * step_s + STAY_S) for first, last in edges.tolist()]
