"""The last word on fresh air. It needs no model, no forecast and no clock.

Measured CO2 over the limit raises the planned ventilation v towards full:

    v' = v + (1 − v) · min((CO2 − limit) / 200 ppm, 1)

Only a release of the plant outranks it.
"""

import math
from dataclasses import replace

from edge_agent.control.setpoint import Setpoint

FULL_AIR_OVER_PPM = 200.0
REASON = "air guard: CO2 is over its limit"


def guard_air(step: Setpoint, co2_ppm: float | None, limit_ppm: float) -> Setpoint:
    if co2_ppm is None or co2_ppm <= limit_ppm or step.ventilation >= 1:
        return step
    share = min((co2_ppm - limit_ppm) / FULL_AIR_OVER_PPM, 1.0)
    raised = step.ventilation + (1 - step.ventilation) * share
    return replace(step, ventilation=min(math.ceil(raised * 100) / 100, 1.0), reason=REASON)
