"""What the planner expects in each stage ahead: weather, loads, and the margins they call for."""

from dataclasses import dataclass

import numpy as np

from edge_agent.building.estimator import Estimator
from edge_agent.building.parameters import Co2
from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.control.mpc.horizon import Horizon
from edge_agent.control.mpc.profiles import Profiles
from edge_agent.control.settings import ControlSettings
from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import Calendar
from edge_agent.core.smoothing import smooth
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import Forecast

P90_SIGMAS = 1.2816
CO2_SIGMAS = 2.0
CO2_CHECK_H = 0.3
WEATHER_FADE_H, HEAT_FADE_H, CROWD_FADE_H = 24.0, 6.0, 1.5
MIN_HEADROOM = 0.6  # of a capacity, whatever the interval


@dataclass(frozen=True)
class Disturbances:
    """One value a stage. What the zone does not measure is zero."""

    outdoor: Floats
    outdoor_humidity_ratio: Floats
    sensed_outdoor_humidity_ratio: Floats  # whatever the model covers; NaN with no sensor
    outdoor_dust: Floats
    heat_load: Floats
    co2_generation: Floats
    announced: Floats  # the part of the crowd that only the expected passengers foretell
    co2_max: Floats
    ventilation_min: Floats
    ventilation_max: Floats
    heating_max: Floats
    cooling_max: Floats


def outlook(
    settings: ControlSettings,
    calendar: Calendar,
    balances: Estimator,
    window: Window,
    forecast: Forecast,
    expected: Floats | None,
    horizon: Horizon,
) -> Disturbances:
    model, profiles = balances.model, Profiles(window, calendar, horizon.times)

    def weather(name: str) -> Floats:
        return profiles.extend(window[name], _median(forecast, name), WEATHER_FADE_H, profiles.by_age)

    crowd = announced = np.zeros(horizon.times.size)
    if model.co2:
        crowd = profiles.extend(
            window["co2_load"], _crowd_soon(model.co2, balances, forecast), CROWD_FADE_H, profiles.by_kind
        ).clip(0)
        announced = _announced(model.co2, crowd, expected, window.step_s)
    heat_load = _heat_load(model.heat.crowd_kw, window, forecast, profiles, crowd, announced)
    crowd, outdoor = horizon.mean(crowd + announced), weather("outdoor_temperature")
    outdoor_humidity_ratio = np.full(outdoor.size, np.nan)
    if np.isfinite(balances.inputs.outdoor_humidity_ratio[-1]):
        near = _median(forecast, "outdoor_humidity")
        near = None if near is None else humidity_ratio(outdoor[: near.size], near)
        past = humidity_ratio(window["outdoor_temperature"], window["outdoor_humidity"])
        outdoor_humidity_ratio = profiles.extend(past, near, WEATHER_FADE_H, profiles.by_age).clip(0)
    return Disturbances(
        horizon.mean(outdoor),
        horizon.mean(outdoor_humidity_ratio) if model.moisture else np.zeros(crowd.size),
        horizon.mean(outdoor_humidity_ratio),
        horizon.mean(np.nan_to_num(weather("outdoor_pm25")).clip(0)),
        horizon.mean(heat_load),
        crowd,
        horizon.mean(announced),
        *_air_limits(settings, balances, forecast, horizon, crowd),
        *_capacities(settings, model.heat.air_kwh_per_k, forecast, horizon),
    )


def _median(forecast: Forecast, name: str) -> Floats | None:
    return forecast.bands[name][:, 1] if name in forecast.bands else None


def _crowd_soon(co2: Co2, balances: Estimator, forecast: Forecast) -> Floats | None:
    """The mean of the load's own forecast and of the forecast entries, each staying the usual time."""
    load, entries = _median(forecast, "co2_load"), _median(forecast, "passengers")
    if entries is None or co2.counter != "passengers":
        return load
    step_h, counted = balances.inputs.step_h, float(np.nan_to_num(balances.counted(co2)[-1]))
    staying = (co2.dwell_h / (co2.dwell_h + step_h)) ** np.arange(entries.size + 1)
    arriving = np.convolve(entries, -np.diff(staying))[: entries.size] * co2.per_entry / step_h
    by_entries = arriving + counted * staying[1:] + balances.crowd[-1] - counted
    return np.asarray(by_entries if load is None else (by_entries + load) / 2)


def _announced(co2: Co2, crowd: Floats, expected: Floats | None, step_s: int) -> Floats:
    """Expected passengers may list only some trains, so they never lower the forecast."""
    extra = np.zeros(crowd.size)
    if expected is None:
        return extra
    entries = expected[: crowd.size]
    extra[: entries.size] = np.nan_to_num(
        entries * co2.per_entry * 3600 / step_s - crowd[: entries.size]
    ).clip(0)
    memory = co2.dwell_h * 3600 / step_s
    return smooth(np.concatenate([np.zeros(crowd.size), extra]), memory)[crowd.size :]


def _heat_load(
    crowd_kw: float, window: Window, forecast: Forecast, profiles: Profiles, crowd: Floats, announced: Floats
) -> Floats:
    """The crowd's heat is taken out before the profile is made, since it follows the kind of day."""
    near = _median(forecast, "heat_load")
    near = None if near is None else near - crowd_kw * crowd[: near.size]
    rest = window["heat_load"] - crowd_kw * np.nan_to_num(window["co2_load"])
    return profiles.extend(rest, near, HEAT_FADE_H, profiles.by_age) + crowd_kw * (crowd + announced)


def _upside(forecast: Forecast, name: str, horizon: Horizon, column: int = 2) -> Floats:
    """How far a quantile lies from the median in each stage. The last lead serves for later ones."""
    if name not in forecast.bands:
        return np.zeros(horizon.cuts.size)
    band = forecast.bands[name]
    return np.take(np.abs(band[:, column] - band[:, 1]), horizon.cuts, mode="clip")


def _air_limits(
    settings: ControlSettings, balances: Estimator, forecast: Forecast, horizon: Horizon, crowd: Floats
) -> tuple[Floats, Floats, Floats]:
    """The CO2 margin covers one step's surprise, since the next cycle corrects it.

    Later surprises need fan capacity to correct them with, so that is what later stages keep back.
    """
    limits, is_open = settings.limits, horizon.schedule.is_open
    if not (co2 := balances.model.co2):
        least = np.where(is_open, max(limits.min_ventilation, limits.ventilation_without_co2), 0.0)
        return np.full(crowd.size, np.inf), least, np.ones(crowd.size)
    upside = _upside(forecast, "co2_load", horizon)
    surprise = co2.load_error * crowd
    surprise[0] = np.clip(upside[0] / P90_SIGMAS, surprise[0] / 2, max(surprise[0] * 2, upside[0] / 4))
    margin = CO2_SIGMAS * np.hypot(co2.level_error_ppm, surprise * horizon.step_s / 3600)
    # Readings that lie above the aim for a while show a bias, and the aim gives way by as much.
    lately = balances.inputs.smooth(balances.inputs.co2, CO2_CHECK_H)[-1]
    margin += np.clip(np.nan_to_num(lately + margin[0] - limits.co2_ppm), 0, 2 * margin[0])
    most = np.maximum(limits.co2_ppm - margin, (limits.co2_ppm + co2.outdoor_ppm) / 2)
    headroom = (crowd / np.maximum(crowd + upside, 1e-9)).clip(max(MIN_HEADROOM, limits.min_ventilation), 1)
    headroom[0] = 1
    return np.where(is_open, most, np.inf), np.where(is_open, limits.min_ventilation, 0.0), headroom


def _capacities(
    settings: ControlSettings, air_kwh_per_k: float, forecast: Forecast, horizon: Horizon
) -> tuple[Floats, Floats]:
    """With no nameplate, the plant is trusted to move its air by 30 K an hour."""

    def kept_back(rated: float | None, column: int) -> Floats:
        rated = 30 * air_kwh_per_k if rated is None else rated
        return np.maximum(rated - _upside(forecast, "heat_load", horizon, column), MIN_HEADROOM * rated)

    return (
        kept_back(settings.plant.heating_kw, 0) * horizon.schedule.may_heat,
        kept_back(settings.plant.cooling_kw, 2) * horizon.schedule.may_cool,
    )
