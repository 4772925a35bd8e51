"""What control reads from the end of the window: fresh values, stale sensors, the read-back."""

import math
from collections.abc import Mapping

import numpy as np

from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.control.presets import OUTDOOR_CO2_PPM
from edge_agent.control.setpoint import Setpoint
from edge_agent.core.arrays import Floats
from edge_agent.core.channels import FAULTY_CO2_PPM, READ_BACK
from edge_agent.core.window import Window

LONGEST_SILENCE_S = 1800  # however long the steps are
GONE_AFTER_S = 86_400  # a CO2 sensor that is silent for this long is no longer waited for
FLAT_S = 3600  # CO2 must answer a crowd within this time
EMPTY_PPM, ALIVE_PPM = OUTDOOR_CO2_PPM + 40, OUTDOOR_CO2_PPM + 100
CROWD_SHARE = 0.55  # of a busy time's
CROWD_ENTRIES_PER_H, CROWD_OCCUPANTS = 200, 50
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


def co2_ignores_crowd(window: Window, doubted: bool) -> bool:
    """Whether the CO2 sensor has stayed at an empty zone's level, or at one value, through a counted crowd.

    Once it is `doubted`, it stays so until it shows life: the crowd's leaving proves nothing.
    """
    hour = window.tail(max(FLAT_S // window.step_s, 2))
    co2, longer = hour["co2"][hour["co2"] >= FAULTY_CO2_PPM], window.tail(2 * hour.steps)["co2"]
    if co2.size < max(hour.steps // 2, 2):
        return doubted and co2.size > 0
    frozen = np.isfinite(longer).sum() > 1.5 * hour.steps and np.nanmin(longer) == np.nanmax(longer)
    if doubted:
        return bool(frozen or np.median(co2[-3:]) < ALIVE_PPM)
    if not frozen and max(np.mean(co2), np.mean(co2[co2.size // 2 :])) > EMPTY_PPM:
        return False
    day, crowded = window.tail(86_400 // window.step_s), np.zeros(hour.steps, bool)
    for name, least in (
        ("passengers", CROWD_ENTRIES_PER_H * window.step_s / 3600),
        ("occupancy", CROWD_OCCUPANTS),
    ):
        if day.has(name):  # a thin crowd hardly shows while an economiser floods the zone with air
            crowded |= hour[name] >= max(least, CROWD_SHARE * np.nanquantile(day[name], 0.9))
    return bool(crowded.mean() >= 0.75)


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


def readback_mismatch(window: Window, command: Setpoint, with_ventilation: bool) -> bool | None:
    """Whether the last step's read-back differs from its command. None if nothing was read back."""
    last = window.tail(1)
    sent = (*command.temperatures, command.ventilation if with_ventilation else math.nan)
    errors = np.abs(np.array([last[name][0] for name in READ_BACK]) - sent)
    return None if np.isnan(errors).all() else bool((errors > READ_BACK_TOLERANCE).any())
