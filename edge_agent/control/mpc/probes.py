"""Small probes that show how a building stores heat, where its history has not.

On every other day, for the last two open hours before 23:00, the set-point that is nearer to the air moves
1 K into the band. It never leaves the band, and the next fit learns from it. The hard limits apply after.
"""

from dataclasses import replace

import numpy as np

from edge_agent.control.setpoint import Setpoint, ZoneContext
from edge_agent.core.calendar import DAY_S

PROBE_K, PROBE_S, LATEST_S = 1.0, 7200, 23 * 3600


def with_probes(zone: ZoneContext, plan: list[Setpoint], temperature: float) -> list[Setpoint]:
    times, timetable, step_s = np.array([step.time for step in plan]), zone.timetable, zone.window.step_s
    local = timetable.calendar.local(times)
    ending = ~timetable.is_open(times + PROBE_S, step_s) | (local % DAY_S >= LATEST_S - PROBE_S)
    due = timetable.is_open(times, step_s) & ending & (local % DAY_S < LATEST_S) & (local // DAY_S % 2 == 0)
    bands = timetable.schedule(times, step_s).open_band.tolist()
    probed = []
    for step, (low, high), probing in zip(plan, bands, due, strict=True):
        if (
            not probing
            or high - low < PROBE_K + zone.settings.limits.gap_k
            or step.temperatures != (low, high)
        ):
            probed.append(step)
            continue
        heating, cooling = (low + PROBE_K, high) if temperature < (low + high) / 2 else (low, high - PROBE_K)
        probed.append(
            replace(
                step,
                heating_setpoint=heating,
                cooling_setpoint=cooling,
                reason="probing how the building stores heat",
            )
        )
    return probed
