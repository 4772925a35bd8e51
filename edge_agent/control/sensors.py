"""What control reads from the end of the window: fresh values, stale sensors, the read-back."""

import math

import numpy as np

from edge_agent.control.setpoint import Setpoint
from edge_agent.sensing.channels import READ_BACK
from edge_agent.sensing.window import Window

LONGEST_SILENCE_S = 1800  # however long the steps are
FAULTY_CO2_PPM = 300  # less than any outdoor air holds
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


def stale_cause(window: Window, fresh: dict[str, float]) -> str | None:
    """Control needs the temperature, and CO2 where the zone has been measuring it."""
    needed = ("temperature", "co2") if window.has("co2") else ("temperature",)
    stale = [name for name in needed if name not in fresh]
    return f"stale sensors: {', '.join(stale)}" if stale else None


def read_back(window: Window, fresh: dict[str, float]) -> Setpoint | None:
    """The set-points that the plant says it is using."""
    heating, cooling, ventilation = (round(fresh.get(name, math.nan), 2) for name in READ_BACK)
    if math.isnan(heating + cooling):
        return None
    return Setpoint(window.end, heating, cooling, ventilation, "read back")


def disobeys(window: Window, command: Setpoint) -> bool | None:
    """Whether the last step's read-back differs from its command. None if nothing was read back."""
    last = window.tail(1)
    sent = (*command.temperatures, command.ventilation)
    errors = np.abs(np.array([last[name][0] for name in READ_BACK]) - sent)
    return None if np.isnan(errors).all() else bool((errors > READ_BACK_TOLERANCE).any())
