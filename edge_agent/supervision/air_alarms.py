"""Alarms on the air itself, at the thresholds of ASHRAE Guideline 36 where it has any.

An alarm starts when every step of the last 10 minutes, or of the last 2 steps if that is sooner, is past
its threshold. It ends when a reading is back inside a tighter one, so that one event makes one alarm.
"""

from collections.abc import Collection, Mapping

import numpy as np

from edge_agent.control.schedule import Timetable
from edge_agent.core.arrays import Floats
from edge_agent.core.window import Window

DELAY_S, DELAY_STEPS = 600, 2
TEMPERATURE_MARGIN_K = 2.0
RECOVERY_S, RECOVERY_MARGIN_K = 3600, 5.0  # just after opening, while the plant catches up
CO2_MARGIN = 0.1  # of the limit
# Dust limits are daily means, which a busy hour may pass. Smog that is worse outside is no fault of the
# plant, until the zone is unfit to stay in.
DUST_RATIO, SMOG_RATIO = 2.0, 5.0
CLEARS_AT = 0.5  # of the margin

TEXTS = {
    "too cold": "too cold: the zone is under its band; check the heating and the doors",
    "too warm": "too warm: the zone is over its band; check the cooling",
    "co2": "CO2 is over its limit; check the fan and the outdoor-air damper",
    "pm25": "PM2.5 dust is far over its limit; check the filters, and look for a source",
    "pm10": "PM10 dust is far over its limit; check the filters, and look for a source",
}


def air_alarms(
    timetable: Timetable, window: Window, fresh: Mapping[str, float], standing: Collection[str]
) -> list[str]:
    """The kinds of alarm that hold now. `standing` are those of the last cycle."""
    recent = window.tail(max(1, min(DELAY_STEPS, DELAY_S // window.step_s)))
    found = []
    for kind, excess in _excesses(timetable, recent, fresh).items():
        known = excess[np.isfinite(excess)]
        if kind in standing:
            holds = not known.size or known[-1] > CLEARS_AT
        else:
            holds = known.size == excess.size and known.min() > 1
        if holds and (known.size or _channel(kind) in fresh):
            found.append(kind)
    return found


def _channel(kind: str) -> str:
    return "temperature" if kind.startswith("too") else kind


def _excesses(timetable: Timetable, recent: Window, fresh: Mapping[str, float]) -> dict[str, Floats]:
    """How far each step is past its limit, in units of the alarm's margin."""
    limits, hours = timetable.settings.limits, timetable.schedule(recent.times, recent.step_s)
    just_opened = hours.is_open & ~timetable.is_open(recent.times - RECOVERY_S, recent.step_s)
    margin_k = np.where(just_opened, RECOVERY_MARGIN_K, TEMPERATURE_MARGIN_K)
    excesses = {
        "too cold": (hours.band[:, 0] - recent["temperature"]) / margin_k,
        "too warm": (recent["temperature"] - hours.band[:, 1]) / margin_k,
        "co2": (recent["co2"] - limits.co2_ppm) / (CO2_MARGIN * limits.co2_ppm),
    }
    smog = fresh.get("outdoor_pm25", 0.0) / limits.pm25
    ratio = min(max(DUST_RATIO, 1 + smog), SMOG_RATIO)
    for name, limit in (("pm25", limits.pm25), ("pm10", limits.pm10)):
        excesses[name] = (recent[name] / limit - 1) / (ratio - 1) * hours.is_open
    return excesses
