"""Alarms on the air itself, at the thresholds of ASHRAE Guideline 36 where it has any.

An alarm starts when every step of the last 10 minutes, or of the last 2 steps if that is sooner, is past
its threshold. It ends when a reading is back inside a tighter one, so that one event makes one alarm.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from edge_agent.control.schedule import Timetable
from edge_agent.core.alarms import Alarm, AlarmKind, Severity
from edge_agent.core.arrays import Floats
from edge_agent.core.channels import CHANNELS
from edge_agent.core.window import Window

DELAY_S, DELAY_STEPS = 600, 2
TEMPERATURE_MARGIN_K = 2.0
RECOVERY_S, RECOVERY_MARGIN_K = (
    3600,
    5.0,
)  # after an opening or an event narrows the band, while the plant catches up
CO2_MARGIN = 0.1  # of the limit
# Dust limits are daily means, which a busy hour may pass. Smog that is worse outside is no fault of the
# plant, until the zone is unfit to stay in.
DUST_RATIO, SMOG_RATIO = 2.0, 5.0
CLEARS_AT = 0.5  # of the margin

_DUST_REMEDY = "check the filters, and look for a source"
# For each kind: its channel, what was seen, and the remedy.
KINDS = {
    AlarmKind.TOO_COLD: (
        "temperature",
        "too cold: the zone is under its band",
        "check the heating and the doors",
    ),
    AlarmKind.TOO_WARM: ("temperature", "too warm: the zone is over its band", "check the cooling"),
    AlarmKind.CO2_HIGH: ("co2", "CO2 is over its limit", "check the fan and the outdoor-air damper"),
    AlarmKind.PM25_HIGH: ("pm25", "PM2.5 dust is far over its limit", _DUST_REMEDY),
    AlarmKind.PM10_HIGH: ("pm10", "PM10 dust is far over its limit", _DUST_REMEDY),
}


def air_alarms(
    name: str,
    timetable: Timetable,
    window: Window,
    fresh: Mapping[str, float],
    standing: Collection[AlarmKind],
) -> Iterator[Alarm]:
    """`standing` are the zone's alarms of the last cycle."""
    recent = window.tail(max(1, min(DELAY_STEPS, DELAY_S // window.step_s)))
    for kind, excess in _excesses(timetable, recent, fresh).items():
        (channel, seen, remedy), known = KINDS[kind], excess[np.isfinite(excess)]
        if kind in standing:
            holds = not known.size or known[-1] > CLEARS_AT
        else:
            holds = known.size == excess.size and known.min() > 1
        if holds and channel in fresh:
            evidence = f"{seen}, at {fresh[channel]:.4g} {CHANNELS[channel].unit}"
            yield Alarm(kind, name, Severity.CRITICAL, window.end, evidence, remedy)


def _excesses(timetable: Timetable, recent: Window, fresh: Mapping[str, float]) -> dict[AlarmKind, Floats]:
    """How far each step is past its limit, in units of the alarm's margin."""
    limits, hours = timetable.settings.limits, timetable.schedule(recent.times, recent.step_s)
    before = timetable.schedule(recent.times - RECOVERY_S, recent.step_s).band
    narrowed = (hours.band[:, 0] > before[:, 0]) | (hours.band[:, 1] < before[:, 1])
    margin_k = np.where(narrowed, RECOVERY_MARGIN_K, TEMPERATURE_MARGIN_K)
    smog = fresh.get("outdoor_pm25", 0.0) / limits.pm25
    dust_margin = min(max(DUST_RATIO, 1 + smog), SMOG_RATIO) - 1
    return {
        AlarmKind.TOO_COLD: (hours.band[:, 0] - recent["temperature"]) / margin_k,
        AlarmKind.TOO_WARM: (recent["temperature"] - hours.band[:, 1]) / margin_k,
        AlarmKind.CO2_HIGH: (recent["co2"] / limits.co2_ppm - 1) / CO2_MARGIN,
        AlarmKind.PM25_HIGH: (recent["pm25"] / limits.pm25 - 1) / dust_margin * hours.is_open,
        AlarmKind.PM10_HIGH: (recent["pm10"] / limits.pm10 - 1) / dust_margin * hours.is_open,
    }
