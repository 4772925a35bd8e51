"""The plant's physics, written once: air handlers, chillers and heat sources.

These have no memory, so each is a function of the moment. Flows are shares of full flow. Arguments are
floats, arrays or the optimiser's `Affine` values, as in equations.py.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from edge_agent.building.parameters import AirHandlerModel, ChillerModel, HeatSourceModel
from edge_agent.building.psychrometrics import LATENT_K_PER_G, enthalpy, humidity_ratio
from edge_agent.core.arrays import Quantity

COOLING_RATED_C, WATER_RATED_C, HEATING_RATED_C = 30.0, 7.0, 7.0  # where efficiencies are stated
EFFICIENCY_RANGE = (0.4, 1.8)  # of the rated one
CHANGEOVER_K = 1.0  # over which an economiser opens, given the errors of its sensors
RUNNING_VENTILATION = 0.05  # a mean below this is a fan that ran for part of the time
TRICKLE = 1e-3  # of full flow; keeps the mixed air defined while the fan rests


class SupplyAir(NamedTuple):
    flow: Quantity
    outdoor_share: Quantity  # of that flow
    temperature: Quantity
    cooled_k: Quantity  # by the coil
    heated_k: Quantity  # by the preheater


def weighted_mean(pairs: Iterable[tuple[Quantity, Quantity]]) -> Quantity:
    """Of (weight, value) pairs, as where air streams join."""
    (weights, first), *others = pairs
    if not others:
        return first
    total = weights * first
    for weight, value in others:
        total, weights = total + weight * value, weights + weight
    return total / weights


def min_flow(handler: AirHandlerModel, ventilation: Quantity) -> Quantity:
    """The least that each box passes: its own minimum while the fan runs, and the fresh air asked for."""
    return np.maximum(handler.min_flow * np.minimum(ventilation / RUNNING_VENTILATION, 1), ventilation)


def economiser_allowed(
    handler: AirHandlerModel,
    outdoor_c: Quantity,
    outdoor_ratio: Quantity,
    return_c: Quantity,
    return_ratio: Quantity,
) -> Quantity:
    """The share of the time, from 0 to 1, for which the plant's own sequence may cool with outdoor air.

    That air must be under the high limit and cooler than the return air. `return_ratio` may be None.
    """
    if handler.economiser == "none":
        return 0.0
    margin_k = np.minimum(handler.economiser_limit_c, return_c) - outdoor_c
    if handler.economiser == "enthalpy" and return_ratio is not None:
        # A kJ/kg is about a kelvin of dry air.
        margin_k = np.minimum(margin_k, enthalpy(return_c, return_ratio) - enthalpy(outdoor_c, outdoor_ratio))
    return np.minimum(np.maximum(margin_k / CHANGEOVER_K + 0.5, 0.0), 1.0)


def condition_air(
    handler: AirHandlerModel,
    flow: Quantity,
    ventilation: Quantity,
    return_c: Quantity,
    outdoor_c: Quantity,
    economising: Quantity,
    supply_setpoint: Quantity,
    water_c: Quantity,
) -> SupplyAir:
    """The mixing box, the cooling coil and the preheater of a variable-volume air handler, in that order.

    mixed  = Tr + s·(To − Tr) + fan heat, where the economiser raises s until this is the set-point
    cooled = the set-point, or Tw + β·√flow·(mixed − Tw) if the water is too warm to reach it
    """
    warmed_c, lift_k = return_c + handler.fan_heat_k, return_c - outdoor_c
    free_share = economising * np.minimum((warmed_c - supply_setpoint) / np.maximum(lift_k, 0.5), 1.0)
    share = np.maximum(free_share, ventilation / np.maximum(flow, TRICKLE))
    mixed_c = warmed_c - share * lift_k
    coldest_c = water_c + handler.coil_bypass * np.sqrt(np.maximum(flow, handler.min_flow + TRICKLE)) * (
        mixed_c - water_c
    )
    cooled_c = np.minimum(mixed_c, np.maximum(coldest_c, supply_setpoint))
    supply_c = np.maximum(cooled_c, np.minimum(handler.preheat_c, supply_setpoint))
    return SupplyAir(flow, share, supply_c, mixed_c - cooled_c, supply_c - cooled_c)


def dried_ratio(handler: AirHandlerModel, air: SupplyAir, mixed_ratio: Quantity) -> Quantity:
    """The supply air's humidity ratio. A coil that cools by less than 1 K is wet for part of the time."""
    if not handler.mixes:
        return mixed_ratio
    leaving = humidity_ratio(air.temperature - handler.fan_heat_k, handler.coil_humidity)
    return mixed_ratio - np.minimum(air.cooled_k, 1.0) * np.maximum(mixed_ratio - leaving, 0.0)


def coil_kw(full_flow_kw_per_k: Quantity, air: SupplyAir, condensed: Quantity) -> Quantity:
    """The air handler's load on the chiller, sensible and latent. `condensed` is in g/kg."""
    return full_flow_kw_per_k * air.flow * (air.cooled_k + LATENT_K_PER_G * condensed)


def fan_kw(handler: AirHandlerModel, flow: Quantity) -> Quantity:
    """P·f·(λ + (1 − λ)·f²). Under the boxes' minimum flow, the fan cycles on and off at that flow."""
    speed = np.maximum(flow, handler.min_flow)
    return handler.fan_kw * flow * (handler.fan_linear_share + (1 - handler.fan_linear_share) * speed * speed)


def chiller_cop(chiller: ChillerModel, outdoor_c: Quantity, water_c: Quantity) -> Quantity:
    gain = chiller.cop_per_water_k * (water_c - WATER_RATED_C) - chiller.cop_per_k * (
        outdoor_c - COOLING_RATED_C
    )
    return chiller.cop * _within_range(1 + gain)


def running_kw(chiller: ChillerModel, load_kw: Quantity) -> Quantity:
    """What the chiller and its pumps draw merely for running. Under a small load they cycle."""
    return chiller.running_kw * load_kw / (load_kw + chiller.cycling_kw)


def heating_efficiency(source: HeatSourceModel, outdoor_c: Quantity) -> Quantity:
    return source.efficiency * _within_range(1 + source.efficiency_per_k * (outdoor_c - HEATING_RATED_C))


def _within_range(factor: Quantity) -> Quantity:
    return np.minimum(np.maximum(factor, EFFICIENCY_RANGE[0]), EFFICIENCY_RANGE[1])
