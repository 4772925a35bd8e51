"""What control reads from the end of the window: fresh values, stale sensors, the read-back."""

import math
from collections.abc import Mapping

import numpy as np

from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.control.setpoint import Setpoint
from edge_agent.core.arrays import Floats
from edge_agent.core.channels import FAULTY_CO2_PPM, READ_BACK
from edge_agent.core.window import Window

LONGEST_SILENCE_S = 1800  # however long the steps are
GONE_AFTER_S = 86_400  # a CO2 sensor that is silent for this long is no longer waited for
READ_BACK_TOLERANCE = (0.6, 0.6, 0.1)  # controllers commonly round to half a kelvin


def fresh_values(window: Window, stale_steps: int) -> dict[str, float]:
    """The newest value of each series that is not stale."""
    recent = window.tail(max(1, min(stale_steps, LONGEST_SILENCE_S // window.step_s)))
    fresh = {}
    for name, values in recent.series.items():
        usable = values[values >= FAULTY_CO2_PPM] if name == "co2" else values[np.isfinite(values)]
        if usable.size:
            fresh[name] = float(usable[-1])
    return fresh


def humidity_ratios(fresh: Mapping[str, float]) -> tuple[Floats, Floats]:
    """Of outdoor air and of the zone's, NaN where a sensor is missing."""
    outdoor, zone = (
        humidity_ratio(fresh.get(f"{place}temperature", math.nan), fresh.get(f"{place}humidity", math.nan))
        for place in ("outdoor_", "")
    )
    return outdoor, zone


def stale_cause(window: Window, fresh: Mapping[str, float], configured_at: int) -> str | None:
    """Control needs the temperature, and CO2 if it has lately been measured under the present config."""
    lately = window.between(max(configured_at, window.end - GONE_AFTER_S), window.end)
    needed = ("temperature", "co2") if lately.has("co2") else ("temperature",)
    stale = [name for name in needed if name not in fresh]
    return f"stale sensors: {', '.join(stale)}" if stale else None


def read_back(window: Window, fresh: dict[str, float]) -> Setpoint | None:
    """The set-points that the plant says it is using."""
    heating, cooling, ventilation = (round(fresh.get(name, math.nan), 2) for name in READ_BACK)
    if math.isnan(heating + cooling):
        return None
    return Setpoint(window.end, heating, cooling, ventilation, "read back")


def readback_errors(window: Window, command: Setpoint, with_ventilation: bool) -> Floats:
    """How far the last step's read-back is from its command, in tolerances. NaN where there is none."""
    last = window.tail(1)
    sent = (*command.temperatures, command.ventilation if with_ventilation else math.nan)
    return np.asarray(np.abs(np.array([last[name][0] for name in READ_BACK]) - sent) / READ_BACK_TOLERANCE)
