"""The rule: the planner of systems with no model, and the fallback of the others.

It is good practice and no more, so that it costs no more than the plant's own sequences would. Set-points
sit on the band's edges, fresh air follows CO2, and supply air and chilled water are left to the plant.
"""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_agent.control.measurements import humidity_ratios
from edge_agent.control.outdoor_air import suits_free_cooling
from edge_agent.control.presets import OUTDOOR_CO2_PPM, PERSON_CO2_M3H, USUAL_DWELL_H
from edge_agent.control.setpoint import Plan, Setpoint, ZoneContext
from edge_agent.control.system import System
from edge_agent.core.arrays import Floats, Quantity

WATCHED = ("co2", "temperature", "pm25", "pm10", "outdoor_temperature", "outdoor_pm25")
CO2_RAMP_PPM, CO2_RAMP_BELOW_PPM = 200.0, 180.0  # ASHRAE Guideline 36's width, and where the ramp starts
CO2_FORECAST_BELOW_PPM = 100.0  # a forecast is less sure than a reading, so its ramp starts later
CO2_SETTLING_S = 600  # a fan that chased every reading would waste power
LEAD_S = 900  # how far ahead fresh air answers the forecast
START_S = 3600  # how long before opening the plant starts
FREE_COOLING_LIFT_K = 4.0  # outdoor air must be this much below the band's top
FREE_COOLING_RAMP_K = 1.5
FREE_COOLING_MAX = 0.7  # beyond this the fan costs more than it saves
USUAL_CHANGES, FAN_K = 3.0, 1.7  # at full flow: air changes an hour, and the fan's work as kelvin of that air
FOR_CO2, FOR_CROWD = "ventilating for CO2", "ventilating for an expected crowd"
CROWD_RATIO = 1.5  # expected entries this far above the recent peak are a crowd


def co2_demand(co2_ppm: Quantity, limit_ppm: float) -> Quantity:
    """Proportional demand control. It is not clipped to 0..1."""
    return (co2_ppm - limit_ppm + CO2_RAMP_BELOW_PPM) / CO2_RAMP_PPM


def settled(demand: float, last: float, step_s: int) -> float:
    """The ventilation after one step of a first-order lag."""
    return last + (demand - last) * step_s / (step_s + CO2_SETTLING_S)


def follow_rule(system: System, zones: Mapping[str, ZoneContext]) -> Plan:
    return Plan({name: _plan(system, name, zone) for name, zone in zones.items()}, {})


def _plan(system: System, name: str, zone: ZoneContext) -> list[Setpoint]:
    settings, step_s = zone.settings, zone.window.step_s
    times = np.array(zone.forecast.times, dtype=np.int64)
    hours, running = zone.timetable.schedule(times, step_s), zone.timetable.is_open(times, step_s + START_S)
    low, high = np.where(running[:, None], hours.open_band, hours.closed_band).T
    if settings.plant.emitter == "floor":  # too slow to recover from a setback
        low = hours.open_band[:, 0]
    ahead = {channel: _ahead(channel, zone) for channel in WATCHED}
    needs_air = hours.is_open | (running & settings.plant.fan_needed)
    demands = {
        "minimum fresh air": settings.limits.min_ventilation * needs_air,
        **_for_co2(zone, ahead["co2"], needs_air),
        "ventilating for the counted crowd": _for_counts(zone, system.airflow_m3s(name)) * needs_air,
        "flushing dust with cleaner outdoor air": _for_dust(zone, ahead) * hours.is_open,
        FOR_CROWD: _lingering(_for_crowd(zone, system.airflow_m3s(name)), zone.previous, step_s),
    }
    if settings.plant.fan_needed:
        warmth = 1 + (ahead["temperature"] - high) / FREE_COOLING_RAMP_K
        demands["running the fan to cool"] = FREE_COOLING_MAX * np.minimum(warmth, 1 / FREE_COOLING_MAX)
    handler = system.air_handlers[system.links[name].air_handler]
    if handler.kind == "fresh-air" or handler.economiser == "none":  # an economiser does this itself
        demands["free cooling"] = _for_free_cooling(zone, ahead, high)
    table = np.nan_to_num(np.array(list(demands.values()))).clip(0, 1)
    reasons = np.array(list(demands))[table.argmax(axis=0)]
    reasons = np.where(hours.is_open, reasons, np.where(running, "starting ahead of opening", "closed"))
    columns = (times, low, high, table.max(axis=0) * running, reasons)
    return [Setpoint(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _highest_soon(values: Floats, step_s: int, lead_s: int) -> Floats:
    lead = min(lead_s // step_s, values.size)
    padded = np.concatenate([values, np.full(lead, np.nan)])
    return np.asarray(np.fmax.reduce(sliding_window_view(padded, lead + 1), axis=1))


def _ahead(channel: str, zone: ZoneContext) -> Floats:
    """The highest median forecast within the lead. The first step also answers the reading itself."""
    now, forecast = zone.fresh.get(channel, np.nan), zone.forecast
    if channel not in forecast.bands:
        return np.full(len(forecast.times), now)
    values = _highest_soon(forecast.bands[channel][:, 1], forecast.step_s, LEAD_S)
    values[0] = np.fmax(values[0], now)
    return values


def _for_co2(zone: ZoneContext, forecast_ppm: Floats, needs_air: Quantity) -> dict[str, Floats]:
    limits = zone.settings.limits
    if "co2" not in zone.fresh:
        return {"fixed fresh air: no CO2 reading": limits.ventilation_without_co2 * needs_air}
    demand = co2_demand(np.minimum(forecast_ppm, zone.fresh["co2"]), limits.co2_ppm)
    if (
        zone.previous
        and zone.fresh["co2"] < limits.co2_ppm
        and zone.previous.reason.startswith((FOR_CO2, "minimum"))
    ):
        demand[0] = settled(float(demand[0]), zone.previous.ventilation, zone.window.step_s)
    foreseen = (forecast_ppm - limits.co2_ppm + CO2_FORECAST_BELOW_PPM) / CO2_RAMP_PPM
    rising = forecast_ppm > zone.fresh["co2"] + CO2_RAMP_PPM / 4
    return {FOR_CO2: demand, "ventilating ahead of a crowd": foreseen * rising}


def _for_dust(zone: ZoneContext, ahead: Mapping[str, Floats]) -> Floats:
    """The most ventilation v whose last bit is worth its price. In kelvin of the air brought in:

        2 · dust_price · (r − 1) · (P − Po) / limit / (1 + a·v)  ≥  ΔT / COP + 3·fan·v²

    r is the dust as a share of its limit, and ΔT how far outdoor air is outside the band.
    """
    limits, plant = zone.settings.limits, zone.settings.plant
    ratio = np.fmax(ahead["pm25"] / limits.pm25, ahead["pm10"] / limits.pm10)
    relief = np.where(
        ahead["outdoor_pm25"] < limits.pm25, 1 - ahead["outdoor_pm25"] / ahead["pm25"].clip(1), 0
    )
    outdoor_c = ahead["outdoor_temperature"]
    outside_k = np.nan_to_num(np.abs(outdoor_c - outdoor_c.clip(*zone.settings.bands.open)))
    shares = np.linspace(0, 1, 51)[:, None]
    worth = 2 * limits.dust_price * (ratio - 1).clip(0) * ratio * relief / (1 + USUAL_CHANGES * shares)
    return np.asarray(np.max(shares * (worth > outside_k / plant.cop + 3 * FAN_K * shares**2), axis=0))


def _for_free_cooling(zone: ZoneContext, ahead: Mapping[str, Floats], top: Floats) -> Floats:
    """Comparisons with no reading are false."""
    limits, outdoor_c = zone.settings.limits, ahead["outdoor_temperature"]
    outdoor_ratio, zone_ratio = humidity_ratios(zone.fresh)
    cool = outdoor_c < top - FREE_COOLING_LIFT_K
    cool &= suits_free_cooling(outdoor_c, outdoor_ratio, ahead["temperature"], zone_ratio, limits.dew_point_c)
    clean = np.fmax(ahead["pm25"] / limits.pm25, ahead["pm10"] / limits.pm10) < 0.8
    smog = (ahead["outdoor_pm25"] > limits.pm25) & ~clean
    warmth = np.minimum(1, 1 + (ahead["temperature"] - top) / FREE_COOLING_RAMP_K)
    return np.asarray((cool & ~smog) * FREE_COOLING_MAX * warmth)


def _air_for(people: Floats, limit_ppm: float, airflow_m3s: float) -> Floats:
    """The ventilation that holds CO2 at its limit."""
    needed_m3h = people * PERSON_CO2_M3H * 1e6 / (limit_ppm - OUTDOOR_CO2_PPM)
    return needed_m3h / 3600 / airflow_m3s


def _for_counts(zone: ZoneContext, airflow_m3s: float | None) -> Quantity:
    """In place of a CO2 sensor that reports, but cannot be trusted."""
    if "co2" in zone.fresh or not airflow_m3s:
        return 0.0
    recent = zone.window.tail(max(2 * LEAD_S // zone.window.step_s, 1))
    entries_an_hour = np.nansum(recent["passengers"]) * 3600 / (recent.steps * recent.step_s)
    people = np.fmax(entries_an_hour * USUAL_DWELL_H, recent["occupancy"][-1:]) * recent.has("co2")
    return _air_for(people, zone.settings.limits.co2_ppm, airflow_m3s)


def _for_crowd(zone: ZoneContext, airflow_m3s: float | None) -> Floats:
    """By the airflow's nameplate, or else by how the expected entries compare with a busy time's."""
    steps, expected, window = len(zone.forecast.times), zone.expected_passengers, zone.window
    if expected is None or not np.isfinite(expected).any():
        return np.zeros(steps)
    padded = np.concatenate([np.nan_to_num(expected), np.zeros(steps)])
    soon, limits = _highest_soon(padded, window.step_s, 2 * LEAD_S)[:steps], zone.settings.limits
    if airflow_m3s:
        return _air_for(soon * USUAL_DWELL_H * 3600 / window.step_s, limits.co2_ppm, airflow_m3s)
    busy = (
        np.nanquantile(window["passengers"], 0.95) if window.has("passengers") else np.quantile(padded, 0.75)
    )
    return np.where(soon >= CROWD_RATIO * max(float(busy), 1.0), limits.ventilation_without_co2, 0.0)


def _lingering(demand: Floats, previous: Setpoint | None, step_s: int) -> Floats:
    """A crowd stays after its last entry, while the flush ahead of it still keeps CO2 low."""
    last = previous.ventilation if previous and previous.reason.startswith(FOR_CROWD) else 0.0
    staying = np.exp(-np.arange(demand.size + 1) * step_s / 3600 / (2 * USUAL_DWELL_H))
    held = np.maximum.accumulate(np.concatenate([[last], demand.clip(0, 1)]) / staying) * staying
    return np.asarray(np.maximum(held[1:].round(6), demand))
