"""The simulated station's plant: air handlers, chillers and heat sources. None of it has a memory.

As with the zones, the forms differ from the building model's. A coil has an apparatus dew point, and a
shared compressor reaches a fixed share of Carnot's efficiency.
"""

from typing import NamedTuple

from edge_agent.control.system import AirHandler, Chiller, HeatSource
from training.simulation.air import KWH_PER_M3_K, Air, saturated

FAN_EXPONENT, DUCT_PRESSURE_SHARE = 2.6, 0.2  # the second is the power that holds the boxes' duct pressure
FAN_HEAT_K, PREHEAT_C = 0.7, 9.0
FILTER_PASSES, RETURN_FILTER_PASSES = 0.7, 0.85
COIL_BYPASS, COIL_APPROACH_K = 0.12, 2.0
ECONOMISER_LIMIT_C = 23.0
EXCHANGER_K = 14.0  # what the evaporator and the condenser together add to a compressor's lift
HEATING_WATER_C, KELVIN = 42.0, 273.15
PUMPS_FULL_KW = 15.0  # of load; under it, the pumps run for part of the time


class Conditioned(NamedTuple):
    air: Air
    outdoor_flow: float  # as a share of full flow
    cooling_kw: float
    heating_kw: float


def filtered(outdoor: Air) -> Air:
    return outdoor._replace(pm25=FILTER_PASSES * outdoor.pm25)


def fan_kw(handler: AirHandler, flow: float) -> float:
    share = DUCT_PRESSURE_SHARE if handler.kind == "variable-volume" else 0.0
    return float((handler.fan_kw or 0) * (share * flow + (1 - share) * flow**FAN_EXPONENT))


def condition(
    handler: AirHandler,
    full_m3s: float,
    flow: float,
    ventilation: float,
    returned: Air,
    outdoor: Air,
    supply_setpoint: float,
    water_c: float,
) -> Conditioned:
    """A variable-volume air handler: the mixing box, the fan, the cooling coil and the preheater."""
    share = min(ventilation / flow, 1) if flow else 0.0
    if _economises(handler, returned, outdoor):
        excess_k = returned.temperature + FAN_HEAT_K - supply_setpoint
        share = max(share, min(excess_k / (returned.temperature - outdoor.temperature), 1))
    mixed = returned._replace(pm25=RETURN_FILTER_PASSES * returned.pm25).mixed_with(filtered(outdoor), share)
    mixed = mixed._replace(temperature=mixed.temperature + FAN_HEAT_K)

    # The air that touches the coil leaves at its surface's temperature, and at most saturated.
    needed_c = (supply_setpoint - COIL_BYPASS * mixed.temperature) / (1 - COIL_BYPASS)
    surface_c = min(max(needed_c, water_c + COIL_APPROACH_K), mixed.temperature)
    touched = mixed._replace(temperature=surface_c, water=min(mixed.water, saturated(surface_c)))
    cooled = touched.mixed_with(mixed, COIL_BYPASS)
    supplied = cooled._replace(temperature=max(cooled.temperature, PREHEAT_C))
    kw_per_k = KWH_PER_M3_K * 3600 * full_m3s * flow
    return Conditioned(
        supplied,
        flow * share,
        kw_per_k * (mixed.enthalpy_k - cooled.enthalpy_k),
        kw_per_k * (supplied.temperature - cooled.temperature),
    )


def _economises(handler: AirHandler, returned: Air, outdoor: Air) -> bool:
    if handler.economiser == "none" or outdoor.temperature >= min(ECONOMISER_LIMIT_C, returned.temperature):
        return False
    return handler.economiser == "temperature" or outdoor.enthalpy_k < returned.enthalpy_k


def chiller_kw(chiller: Chiller, load_kw: float, outdoor_c: float, water_c: float) -> float:
    """Its nameplate COP holds at 30 °C outdoors and 7 °C water."""

    def carnot(outdoor_c: float, water_c: float) -> float:
        return (KELVIN + water_c) / (max(outdoor_c - water_c, 6) + EXCHANGER_K)

    cop = chiller.cop * carnot(outdoor_c, water_c) / carnot(30, 7)
    return load_kw / cop + chiller.pump_kw * min(load_kw / PUMPS_FULL_KW, 1)


def heat_source_kw(source: HeatSource, load_kw: float, outdoor_c: float) -> float:
    """Fuel or electricity. A heat pump's nameplate COP holds at 7 °C outdoors."""
    if source.kind != "heat-pump":
        return load_kw / source.rated_efficiency
    lift_k, rated_lift_k = (HEATING_WATER_C - each + EXCHANGER_K for each in (outdoor_c, 7))
    return load_kw / source.rated_efficiency * lift_k / rated_lift_k
