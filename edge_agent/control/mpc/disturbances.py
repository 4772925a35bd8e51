"""What the planner expects in each stage ahead: weather, crowds, loads, and the margins that they call for.

Each series comes from the best source that it has: an outlook that was pushed or fetched, the two-hour
forecast, the two-day forecast, or the last week's daily profile.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edge_agent.building import equations
from edge_agent.building.estimator import Estimates
from edge_agent.building.observer import counted_crowd
from edge_agent.building.parameters import BuildingModel, Crowd, TracerName
from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.building.record import Record
from edge_agent.building.simulator import Stage, ZoneLoads
from edge_agent.control.mpc.horizon import Horizon
from edge_agent.control.mpc.profiles import Hourly, Profiles
from edge_agent.control.setpoint import ZoneContext
from edge_agent.core.arrays import Floats, or_zero
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import WEATHER
from edge_agent.core.outlook import Outlook
from edge_agent.core.smoothing import smooth, trailing_mean
from edge_agent.forecasting.forecast import P10, P50, P90, Forecast
from edge_agent.forecasting.lookback import median

P90_SIGMAS = 1.2816
CO2_SIGMAS = 2.3
CO2_CHECK_H = 0.3
PEAK_SIGMAS, PEAK_INTERVAL_H = 2.0, 0.25
# How long today's departure from the usual lasts, in hours.
WEATHER_FADE_H, OUTLOOK_FADE_H, HEAT_FADE_H, CROWD_FADE_H, SOURCE_FADE_H, OTHER_FADE_H = (
    24.0,
    8.0,
    4.0,
    1.5,
    2.0,
    1.5,
)
PROFILE_SHARE = 0.4  # beside an outlook; the errors of the two are independent
MIN_HEADROOM = 0.6  # of a capacity, whatever the interval


@dataclass(frozen=True)
class AirLimits:
    """Of one zone, in each stage."""

    co2_max: Floats
    ventilation_min: Floats
    ventilation_max: Floats
    announced: Floats  # the part of the crowd that only the expected passengers foretell


@dataclass(frozen=True)
class Disturbances:
    stages: Stage  # with one value a stage in each field
    air: Mapping[str, AirLimits]
    other_kw: Floats  # the most that the meter's other load is expected to be in each stage
    expected_other_kw: Floats  # its median, in each step
    other_sigma_kw: Floats | None  # its standard deviation in each stage, if a two-day forecast tells
    sources: Mapping[str, str]  # for each weather series: "pushed", "fetched", "forecast" or "profile"


class DisturbanceBuilder:
    def __init__(
        self,
        model: BuildingModel,
        record: Record,
        estimates: Estimates,
        calendar: Calendar,
        horizon: Horizon,
        outlook: Outlook,
        days_ahead: Mapping[str, Forecast],
    ) -> None:
        self._model, self._record, self._series = model, record, estimates.series
        self._horizon, self._outlook, self._days_ahead = horizon, outlook, days_ahead
        self._profiles = Profiles(record.grid, calendar, horizon.times)
        self._last_steps = record.tail(64)
        self._sources: dict[str, str] = {}

    def build(self, zones: Mapping[str, ZoneContext]) -> Disturbances:
        mean, forecast = self._horizon.mean, next(iter(zones.values())).forecast
        outdoor_c = self._weather("outdoor_temperature", forecast)
        dust = mean(or_zero(self._weather("outdoor_pm25", forecast)).clip(0))
        outdoor: dict[TracerName, Floats] = {
            "humidity_ratio": mean(self._outdoor_ratio(outdoor_c)),
            "co2": np.full(dust.size, self._model.outdoor_co2_ppm),
            "pm25": dust,
            "pm10": dust,
        }
        loads, air = {}, {}
        for name, zone in zones.items():
            crowd, announced = self._crowd(name, zone)
            loads[name] = self._loads(name, zone, crowd, announced)
            air[name] = self._air_limits(name, zone, loads[name].crowd, mean(announced))
        return Disturbances(
            Stage(self._horizon.hours, mean(outdoor_c), outdoor, loads),
            air,
            *self._other_load(),
            self._sources,
        )

    def _hourly(self, series: str, *zones: str) -> Hourly | None:
        """The two-day forecast of a series, from the first of these zones that has one."""
        made = (self._days_ahead[zone] for zone in zones if zone in self._days_ahead)
        return next(
            (Hourly(each.issued_at, each.bands[series]) for each in made if series in each.bands), None
        )

    def _weather(self, channel: str, forecast: Forecast) -> Floats:
        near, past = _median(forecast, channel), self._record.grid[channel]
        self._sources[channel] = "profile" if near is None else "forecast"
        usual = self._profiles.extend(past, near, WEATHER_FADE_H, self._profiles.by_age)
        if channel not in self._outlook:
            return usual
        self._sources[channel] = self._outlook[channel].source
        return self._with_outlook(usual, self._outlook[channel].at(self._horizon.times))

    def _with_outlook(self, usual: Floats, told: Floats) -> Floats:
        """The outlook, plus a fading share of how far it is from the site's own sensor now."""
        known = np.flatnonzero(np.isfinite(told))
        if not known.size:
            return usual
        lead_h = self._profiles.lead_h[1:]
        corrected = told + or_zero(usual[known[0]] - told[known[0]]) * np.exp(-lead_h / OUTLOOK_FADE_H)
        blended = corrected + PROFILE_SHARE * or_zero(usual - corrected) * np.exp(-lead_h / OUTLOOK_FADE_H)
        return np.where(np.isnan(told), usual, blended)

    def _outdoor_ratio(self, outdoor_c: Floats) -> Floats:
        """Water changes slowly, unlike relative humidity, so it is what is extended. NaN with no sensor."""
        weather, times = self._record.places[WEATHER], self._horizon.times
        past = humidity_ratio(weather["outdoor_temperature"], weather["outdoor_humidity"])
        usual = self._profiles.extend(
            smooth(past, 0.2 / self._record.step_h), None, WEATHER_FADE_H, self._profiles.by_age
        )
        if {"outdoor_temperature", "outdoor_humidity"} <= self._outlook.keys():
            told = humidity_ratio(
                *(self._outlook[name].at(times) for name in ("outdoor_temperature", "outdoor_humidity"))
            )
            usual = self._with_outlook(usual, told)
        return np.asarray(np.minimum(usual.clip(0), humidity_ratio(outdoor_c)))

    def _crowd(self, name: str, zone: ZoneContext) -> tuple[Floats, Floats]:
        """The CO2 generation in each step, and what the expected passengers add to it."""
        crowd, steps = self._model.zones[name].crowd, self._horizon.times.size
        if not crowd:
            return np.zeros(steps), np.zeros(steps)
        past = self._series[name]["co2_load"]
        near = self._crowd_soon(name, crowd, zone.forecast, float(or_zero(past[-1])))
        usual = self._profiles.extend(
            past, near, CROWD_FADE_H, self._profiles.by_kind, self._hourly("co2_load", name)
        ).clip(0)
        return usual, _announced(crowd, usual, zone.expected_passengers, self._horizon.step_s)

    def _crowd_soon(self, name: str, crowd: Crowd, forecast: Forecast, now: float) -> Floats | None:
        """The mean of the load's own forecast and of the forecast entries, each staying the usual time."""
        load, entries = _median(forecast, "co2_load"), _median(forecast, "passengers")
        if entries is None or crowd.counter != "passengers":
            return load
        step_h = self._record.step_h
        counted = float(or_zero(counted_crowd(crowd, self._last_steps, name)[-1]))
        staying = (crowd.dwell_h / (crowd.dwell_h + step_h)) ** np.arange(entries.size + 1)
        arriving = np.convolve(entries, -np.diff(staying))[: entries.size] * crowd.per_entry / step_h
        by_entries = arriving + counted * staying[1:] + now - counted
        return np.asarray(by_entries if load is None else (by_entries + load) / 2)

    def _loads(self, name: str, zone: ZoneContext, crowd: Floats, announced: Floats) -> ZoneLoads:
        """Each is the model's usual load, plus what the estimator has been finding beyond it at that hour."""
        model, horizon, profiles, series = (
            self._model.zones[name],
            self._horizon,
            self._profiles,
            self._series[name],
        )
        is_open = zone.timetable.is_open(horizon.times, horizon.step_s)
        utc_hour = (horizon.times + horizon.step_s / 2) % DAY_S / 3600
        sun = np.zeros(utc_hour.size)
        if "irradiance" in self._outlook:
            usual_sun = np.take(self._model.usual_irradiance, utc_hour.astype(int))
            sun = or_zero(self._outlook["irradiance"].at(horizon.times) - usual_sun) / 1000
        heat_kw = equations.usual_heat_load(model, utc_hour, is_open, crowd + announced, sun)
        hourly = self._hourly("heat_residual", name)
        heat_kw = heat_kw + or_zero(
            profiles.extend(series["heat_residual"], None, HEAT_FADE_H, profiles.by_age, hourly)
        )
        sources: dict[TracerName, Floats] = {}
        for each, tracer in model.tracers.items():
            source = equations.tracer_source(tracer, is_open, crowd + announced)
            if each != "co2":
                source = source + or_zero(
                    profiles.extend(series[f"{each}_residual"], None, SOURCE_FADE_H, profiles.by_age)
                )
            sources[each] = horizon.mean(source)
        plant, schedule = zone.settings.plant, horizon.schedules[name]

        def kept_back(fitted_kw: float, rated_kw: float | None, quantile: int) -> Floats:
            """The capacity, less what a load at its forecast's p10 or p90 would take."""
            capacity = fitted_kw if rated_kw is None else min(fitted_kw, rated_kw)
            upside_kw = _upside(zone.forecast, "heat_load", hourly, horizon, quantile)
            return np.maximum(capacity - upside_kw, MIN_HEADROOM * capacity)

        return ZoneLoads(
            horizon.mean(heat_kw),
            horizon.mean(crowd + announced),
            sources,
            kept_back(model.heating_kw, plant.heating_kw, P10) * schedule.may_heat,
            kept_back(model.cooling_kw, plant.cooling_kw, P90) * schedule.may_cool,
        )

    def _air_limits(self, name: str, zone: ZoneContext, crowd: Floats, announced: Floats) -> AirLimits:
        """The CO2 margin covers one step's innovation, since the next cycle corrects it.

        Later ones need fan capacity to correct them with, so that is what later stages keep back.
        """
        limits, horizon, filters = zone.settings.limits, self._horizon, self._model.zones[name].crowd
        is_open = horizon.schedules[name].is_open
        if not filters:
            fixed = np.where(is_open, max(limits.min_ventilation, limits.ventilation_without_co2), 0.0)
            return AirLimits(np.full(crowd.size, np.inf), fixed, np.ones(crowd.size), announced)
        upside = _upside(zone.forecast, "co2_load", self._hourly("co2_load", name), horizon)
        usual_error = filters.load_error * crowd / 2
        error = usual_error.copy()
        error[0] = np.clip(upside[0] / P90_SIGMAS, usual_error[0], max(4 * usual_error[0], upside[0] / 4))
        margin = CO2_SIGMAS * np.hypot(filters.level_error_ppm, error * horizon.step_s / 3600)
        # Readings that lie above the aim for a while show a bias, and the aim gives way by as much.
        lately = smooth(self._last_steps.measured(name, "co2"), CO2_CHECK_H / self._record.step_h)[-1]
        margin += np.clip(or_zero(lately + margin[0] - limits.co2_ppm), 0, 2 * margin[0])
        aim = np.maximum(limits.co2_ppm - margin, (limits.co2_ppm + self._model.outdoor_co2_ppm) / 2)
        headroom = ((crowd + 1e-9) / (crowd + upside + 1e-9)).clip(
            max(MIN_HEADROOM, limits.min_ventilation), 1
        )
        headroom[0] = 1
        return AirLimits(
            np.where(is_open, aim, np.inf),
            np.where(is_open, limits.min_ventilation, 0.0),
            headroom,
            announced,
        )

    def _other_load(self) -> tuple[Floats, Floats, Floats | None]:
        """A demand charge goes by the worst interval, so a stage has its highest value plus a margin.

        The margin is PEAK_SIGMAS · σ. With a two-day forecast, σ² = (that of its hour)² + (that of an
        interval within an hour)². Without one, σ is how much an interval has differed from the day before.
        """
        profiles, horizon = self._profiles, self._horizon
        past, day = self._series[self._record.meter]["other_kw"], DAY_S // horizon.step_s
        if not np.isfinite(past).any():
            return np.zeros(horizon.cuts.size), np.zeros(horizon.times.size), None
        calm = smooth(past[-8 * day :], PEAK_INTERVAL_H / 3 / self._record.step_h)
        past = np.concatenate([np.full(past.size - calm.size, np.nan), calm])
        hourly = self._hourly("other_kw", *self._days_ahead)
        ahead = profiles.extend(past, None, OTHER_FADE_H, profiles.by_kind, hourly)
        if not hourly:
            return horizon.highest(ahead) + PEAK_SIGMAS * _scatter(calm, day), or_zero(ahead), None
        within_kw = _scatter(calm - trailing_mean(calm, day // 24), day)
        sigma_kw = np.hypot(hourly.distance(P90, horizon.times) / P90_SIGMAS, within_kw)
        return horizon.highest(ahead + PEAK_SIGMAS * sigma_kw), or_zero(ahead), horizon.mean(sigma_kw)


def _scatter(values: Floats, day_steps: int) -> float:
    """The median change from the day before, which is about one standard deviation about the usual."""
    return (
        float(or_zero(median(np.abs(values[day_steps:] - values[:-day_steps]))))
        if values.size > day_steps
        else 0.0
    )


def _median(forecast: Forecast, name: str) -> Floats | None:
    return forecast.bands[name][:, P50] if name in forecast.bands else None


def _announced(crowd: Crowd, usual: Floats, expected: Floats | None, step_s: int) -> Floats:
    """Expected passengers may list only some trains, so they never lower the forecast."""
    extra = np.zeros(usual.size)
    if expected is None:
        return extra
    entries = expected[: usual.size]
    extra[: entries.size] = or_zero(entries * crowd.per_entry * 3600 / step_s - usual[: entries.size]).clip(0)
    return smooth(np.concatenate([np.zeros(usual.size), extra]), crowd.dwell_h * 3600 / step_s)[usual.size :]


def _upside(
    forecast: Forecast, name: str, hourly: Hourly | None, horizon: Horizon, quantile: int = P90
) -> Floats:
    """How far a quantile lies from the median in each stage.

    Past the two-hour forecast the two-day one tells, or else the last lead serves.
    """
    band = forecast.bands.get(name, np.zeros((1, 3)))
    near = np.take(np.abs(band[:, quantile] - band[:, P50]), horizon.cuts, mode="clip")
    if not hourly:
        return near
    return np.where(horizon.cuts < len(band), near, horizon.mean(hourly.distance(quantile, horizon.times)))
