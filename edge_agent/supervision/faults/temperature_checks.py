"""Temperature sensors: the outdoor one against the weather, and each zone's against its thermostat."""

from collections.abc import Iterator

import numpy as np

from edge_agent.building.psychrometrics import dew_point, humidity_ratio
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Floats
from edge_agent.core.channels import WEATHER
from edge_agent.supervision.faults.evidence import Evidence, only
from edge_agent.supervision.faults.latch import Sign, Symptom
from edge_agent.supervision.faults.thermal_checks import Mode, is_slow, shortfall_k

DAYLIGHT_W_M2, SUNSHINE_W_M2 = 100.0, 400.0  # to blame the sun, and to clear it
# A forecast for the same hour is usually within 2 K, but now and then it misses by 4 K for a few hours.
OVER_FORECAST_K, FAR_OVER_FORECAST_K = 4.0, 5.5
HUMP_H = 7.0  # a hump's top is this long after its start, and before its end
# Airports' records show the first of these on single days, and hardly ever the other two.
DEW_POINT_HUMP_K, CLEAR_DEW_POINT_HUMP_K, MAX_HUMP_K = 4.5, 7.5, 17.0
HUMP_OVER_DEW_POINT = 1.5  # the sun's hump comes on top of the air's own
DRIFT_K, DRIFT_H = 1.25, 6.0
IDLE_SHARE, MASS_SETTLES_H = 0.3, 48.0
MAX_OFFSET_K = 4.0  # in all, since retraining would take up a slow drift bit by bit
# With these the plant may fail to hold a set-point.
PLANT_FAULTS = (
    AlarmKind.COOLING_WEAK,
    AlarmKind.HEATING_WEAK,
    AlarmKind.FAN_FAILED,
    AlarmKind.HEATING_AGAINST_COOLING,
)


def sunlit_outdoor_sensor(evidence: Evidence) -> Iterator[Symptom]:
    """Sunshine on the sensor adds a hump to each day that the air does not have.

    The forecast shows it at once. Without one it shows after sunset: as a hump that is too high for air, or
    as a hump in the dew point, where the humidity is measured in the shade.
    """
    outdoor_c = evidence.mean(evidence.record.grid["outdoor_temperature"], 1)
    ratio = humidity_ratio(outdoor_c, evidence.mean(evidence.record.grid["outdoor_humidity"], 1))
    hump_k = _hump(evidence, outdoor_c)
    dew_hump_k = np.minimum(_hump(evidence, dew_point(ratio)), hump_k / HUMP_OVER_DEW_POINT)
    hump_k, dew_hump_k = (evidence.highest(evidence.lowest(each, 1), 24) for each in (hump_k, dew_hump_k))
    over_k = evidence.mean(forecast_error_k(evidence), 0.5)
    sun = np.fmax((evidence.forecast or evidence.grid)["irradiance"], evidence.grid["irradiance"])
    telling = ~(sun < np.where(over_k > OVER_FORECAST_K, DAYLIGHT_W_M2, SUNSHINE_W_M2))
    # A hump that was forecast is the air's own.
    foreseen = evidence.highest(over_k, 24) + 0 * evidence.ago(over_k, 24) < OVER_FORECAST_K
    hump_k = only(~foreseen, hump_k)
    clear_day = hump_k > DEW_POINT_HUMP_K
    by_forecast = "in sunshine the outdoor sensor reads {:.1f} K over the forecast"
    by_dew_point = "the outdoor sensor rises by {:.0f} K by day, and takes the dew point {:.0f} K up with it"
    by_height = "the outdoor sensor rises by {:.0f} K by day and falls again, which is more than air does"
    humps = [
        Sign(only(clear_day, dew_hump_k / DEW_POINT_HUMP_K), 30, by_dew_point, (hump_k, dew_hump_k)),
        Sign(only(clear_day, dew_hump_k / CLEAR_DEW_POINT_HUMP_K), 1, by_dew_point, (hump_k, dew_hump_k)),
        Sign(only(hump_k > MAX_HUMP_K, hump_k / MAX_HUMP_K), 1, by_height, (hump_k,)),
    ]
    signs = [
        Sign(only(telling, over_k / FAR_OVER_FORECAST_K), 2, by_forecast, (over_k,)),
        Sign(only(telling, over_k / OVER_FORECAST_K), 5, by_forecast, (over_k,)),
        *(sign._replace(late_h=2 * HUMP_H) for sign in humps),
    ]
    yield Symptom(AlarmKind.OUTDOOR_SENSOR_IN_SUN, WEATHER, signs, clear_h=72)


def forecast_error_k(evidence: Evidence) -> Floats:
    """The sensor less the forecast, and less the warmth that the site has over the forecast all day long."""
    if not evidence.forecast:
        return np.full(evidence.grid.steps, np.nan)
    error_k = evidence.grid["outdoor_temperature"] - evidence.forecast["outdoor_temperature"]
    usual_k = evidence.lowest(evidence.mean(error_k, 8), 24)
    reaches_a_night = np.isfinite(evidence.ago(usual_k, 10))
    return only(reaches_a_night, error_k - usual_k.clip(0))


def _hump(evidence: Evidence, values: Floats) -> Floats:
    """How far the value HUMP_H ago stands above both its neighbours. A front moves it only one way."""
    top = evidence.ago(values, HUMP_H)
    return np.asarray(top - np.maximum(values, evidence.ago(top, HUMP_H)))


def drifting_air_sensors(evidence: Evidence) -> Iterator[Symptom]:
    """While the plant holds a set-point, the air is at that set-point, whatever the sensor says."""
    if not evidence.model:
        return
    # The model may expect plant to be at work in a zone that floats. The meters then disagree.
    measured_kw, expected_kw = (evidence.mean(each, 1) for each in evidence.bought_kw)
    at_work = ~(measured_kw < IDLE_SHARE * expected_kw)
    for name, zone in evidence.model.zones.items():
        mass_known = np.isfinite(evidence.ago(evidence.highest(evidence.zone_c(name), 48), MASS_SETTLES_H))
        drift_k = only(at_work & mass_known, evidence.estimated(name, "shown_drift"))
        if is_slow(evidence, name):  # a floor shows only air that is far too cold
            short_k = shortfall_k(evidence, name, Mode.HEATING)
            drift_k = np.where(np.isnan(drift_k), only(short_k > DRIFT_K, -short_k), drift_k)
        its_plant = [name, *vars(evidence.system.links[name]).values()]
        drift_k = only(~evidence.at_fault(PLANT_FAULTS, its_plant), drift_k)
        offset_k = drift_k + zone.sensor_offset_k
        seen = "the air sensor reads {:+.1f} K from the thermostat, where it used to read "
        sign = Sign(
            np.maximum(np.abs(drift_k) / DRIFT_K, np.where(np.abs(offset_k) > MAX_OFFSET_K, 2, 0)),
            DRIFT_H,
            f"{seen}{zone.sensor_offset_k:+.1f} K",
            (offset_k,),
        )
        yield Symptom(AlarmKind.TEMPERATURE_SENSOR_DRIFT, name, [sign], clear_h=12, error=drift_k)
