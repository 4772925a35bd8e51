"""The forecast-led rule: the planner of zones with no model, and the fallback of the others.

Set-points sit on the band's edges. Fresh air follows the highest CO2 of the next quarter hour.
"""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_agent.control.measurements import humidity_ratios
from edge_agent.control.outdoor_air import suits_free_cooling
from edge_agent.control.presets import OUTDOOR_CO2_PPM, PERSON_CO2_M3H, USUAL_DWELL_H
from edge_agent.control.schedule import Timetable
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.settings import ControlSettings
from edge_agent.core.arrays import Floats
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import Forecast

WATCHED = ("co2", "temperature", "pm25", "pm10", "outdoor_temperature", "outdoor_pm25")
CO2_RAMP_PPM = 200.0  # as in ASHRAE Guideline 36
LEAD_S = 900  # how far ahead fresh air answers the forecast
START_S = 3600  # how long before opening the plant starts
FREE_COOLING_LIFT_K = 4.0  # outdoor air must be this much below the band's top
FREE_COOLING_RAMP_K = 1.5
FREE_COOLING_MAX = 0.7  # beyond this the fan costs more than it saves
DUST_RAMP = 0.2  # flushing starts this share below a dust limit
FOR_CROWD = "ventilating for an expected crowd"
CROWD_RATIO = 1.5  # expected entries this far above the recent peak are a crowd


def follow_rule(
    timetable: Timetable,
    window: Window,
    fresh: Mapping[str, float],
    forecast: Forecast,
    expected_passengers: Floats | None,
    previous: Setpoint | None,
) -> list[Setpoint]:
    times = np.array(forecast.times, dtype=np.int64)
    settings, hours = timetable.settings, timetable.schedule(times, forecast.step_s)
    running = timetable.is_open(times, forecast.step_s + START_S)
    band = np.where(running[:, None], hours.open_band, hours.closed_band)
    ahead = {name: _ahead(name, fresh, forecast) for name in WATCHED}
    demands = {
        "minimum fresh air": np.full(times.size, settings.limits.min_ventilation),
        **_for_co2(settings, fresh, ahead["co2"]),
        **_for_dust_and_heat(settings, fresh, ahead, band[:, 1]),
        FOR_CROWD: _lingering(
            _for_crowd(settings, window, forecast, expected_passengers), previous, window.step_s
        ),
    }
    table = np.nan_to_num(np.array(list(demands.values()))).clip(0, 1)
    reasons = np.array(list(demands))[table.argmax(axis=0)]
    reasons = np.where(hours.is_open, reasons, np.where(running, "starting ahead of opening", "closed"))
    columns = (times, band[:, 0], band[:, 1], table.max(axis=0) * running, reasons)
    return [Setpoint(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _highest_soon(values: Floats, step_s: int, lead_s: int) -> Floats:
    lead = min(lead_s // step_s, values.size)
    padded = np.concatenate([values, np.full(lead, np.nan)])
    return np.asarray(np.fmax.reduce(sliding_window_view(padded, lead + 1), axis=1))


def _ahead(name: str, fresh: Mapping[str, float], forecast: Forecast) -> Floats:
    """The highest median forecast within the lead. The first step also answers the reading itself."""
    now = fresh.get(name, np.nan)
    if name not in forecast.bands:
        return np.full(len(forecast.times), now)
    values = _highest_soon(forecast.bands[name][:, 1], forecast.step_s, LEAD_S)
    values[0] = np.fmax(values[0], now)
    return values


def _for_co2(settings: ControlSettings, fresh: Mapping[str, float], co2: Floats) -> dict[str, Floats]:
    if "co2" not in fresh:
        return {"fixed fresh air: no CO2 reading": np.full(co2.size, settings.limits.ventilation_without_co2)}
    start = settings.limits.co2_ppm - CO2_RAMP_PPM
    return {
        "ventilating for CO2": (np.minimum(co2, fresh["co2"] + CO2_RAMP_PPM / 10) - start) / CO2_RAMP_PPM,
        "ventilating ahead of a crowd": (co2 - start) / CO2_RAMP_PPM,
    }


def _for_dust_and_heat(
    settings: ControlSettings, fresh: Mapping[str, float], ahead: Mapping[str, Floats], top: Floats
) -> dict[str, Floats]:
    """Outdoor air is used for these only where it helps. Comparisons with no reading are false."""
    limits = settings.limits
    dust = np.fmax(ahead["pm25"] / limits.pm25, ahead["pm10"] / limits.pm10)
    cleaner = ahead["outdoor_pm25"] < np.fmin(ahead["pm25"], limits.pm25)
    outdoor = ahead["outdoor_temperature"]
    outdoor_humidity_ratio, zone_humidity_ratio = humidity_ratios(fresh)
    cool = outdoor < top - FREE_COOLING_LIFT_K
    cool &= suits_free_cooling(
        outdoor, outdoor_humidity_ratio, ahead["temperature"], zone_humidity_ratio, limits.dew_point_c
    )
    smog = (ahead["outdoor_pm25"] > limits.pm25) & ~(dust < 1 - DUST_RAMP)
    warmth = np.minimum(1, 1 + (ahead["temperature"] - top) / FREE_COOLING_RAMP_K)
    return {
        "flushing dust with cleaner outdoor air": cleaner * (1 + (dust - 1) / DUST_RAMP),
        "free cooling": (cool & ~smog) * FREE_COOLING_MAX * warmth,
    }


def _for_crowd(
    settings: ControlSettings, window: Window, forecast: Forecast, expected: Floats | None
) -> Floats:
    """By the airflow's nameplate, or else by how the expected entries compare with a busy time's."""
    steps = len(forecast.times)
    if expected is None or not np.isfinite(expected).any():
        return np.zeros(steps)
    padded = np.concatenate([np.nan_to_num(expected), np.zeros(steps)])
    soon = _highest_soon(padded, forecast.step_s, 2 * LEAD_S)[:steps]
    if settings.plant.airflow_m3s:
        people = soon * USUAL_DWELL_H * 3600 / forecast.step_s
        needed_m3h = people * PERSON_CO2_M3H * 1e6 / (settings.limits.co2_ppm - OUTDOOR_CO2_PPM)
        return needed_m3h / 3600 / settings.plant.airflow_m3s
    busy = (
        np.nanquantile(window["passengers"], 0.95) if window.has("passengers") else np.quantile(padded, 0.75)
    )
    return np.where(soon >= CROWD_RATIO * max(float(busy), 1.0), settings.limits.ventilation_without_co2, 0.0)


def _lingering(demand: Floats, previous: Setpoint | None, step_s: int) -> Floats:
    """A crowd stays after its last entry, while the flush ahead of it still keeps CO2 low."""
    last = previous.ventilation if previous and previous.reason.startswith(FOR_CROWD) else 0.0
    staying = np.exp(-np.arange(demand.size + 1) * step_s / 3600 / (2 * USUAL_DWELL_H))
    held = np.maximum.accumulate(np.concatenate([[last], demand.clip(0, 1)]) / staying) * staying
    return np.asarray(np.maximum(held[1:].round(6), demand))
