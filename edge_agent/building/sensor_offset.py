"""How far a zone's air sensor reads from the thermostat that the plant obeys.

The fit gives a first value. A sensor that is later moved or replaced shows its new offset whenever the
plant must be holding a set-point. That is when, for half an hour, the air and the set-point have been steady,
and the zone either has a clear load or reads beyond the set-point. A slow emitter never holds a set-point
closely, so it tells nothing.
"""

import numpy as np

from edge_agent.building import equations, plant
from edge_agent.building.parameters import SLOW_EMITTER_H, BuildingModel, ZoneModel
from edge_agent.building.simulator import Controls
from edge_agent.core.arrays import Floats, or_zero
from edge_agent.core.smoothing import highest, smooth

AT_SETPOINT_K = 0.3  # this near its set-point, a thermostat may be at work
STEADY_K, MAX_OFFSET_K, MAX_OFFSET_AT_SETPOINT_K = 0.15, 6.0, 1.0
# A load is clear if it would hold the air this far from the mass, and is this share of the gains besides.
CLEAR_LOAD_K, CLEAR_LOAD_SHARE = 1.0, 0.3
LASTING_H = 0.5  # air that merely turns round also looks steady, but not for this long
MEMORY_H = 5.0
PRIOR_SHARE = 0.03  # the fitted offset counts as this share of the time


def shown_drift(
    model: BuildingModel,
    name: str,
    controls: Controls,
    balance: equations.Balance,
    temperature: Floats,
    outdoor_c: Floats,
    step_h: float,
) -> Floats:
    """How far the offset is from the fitted one, in the steps that show it, and NaN in the others.

    `temperature` is the reading less the fitted offset, and `balance` is the zone's with the plant off.
    """
    zone, thermostat = model.zones[name], controls.zones[name]

    def lagged(values: Floats, memory_h: float) -> Floats:
        return smooth(values, memory_h / step_h)

    surplus_kw = balance.flow(temperature) + _idle_supply_kw(model, zone, controls, temperature, outdoor_c)
    cooling_kw, heating_kw = surplus_kw.min(axis=0), -surplus_kw.max(axis=0)  # the loads that are certain
    clear_kw = CLEAR_LOAD_K * zone.mass_kw_per_k + CLEAR_LOAD_SHARE * np.abs(balance.gain)
    steady = np.abs(lagged(temperature, 0.2) - lagged(temperature, 0.6)) < STEADY_K
    # For cooling and for heating: the sign, the load, the set-point, and the one that the reading implies.
    implied = equations.cooling_setpoint(zone, temperature, cooling_kw)
    modes = [(1, cooling_kw, thermostat.cooling_setpoint, implied)]
    if zone.heating_lag_h < SLOW_EMITTER_H:
        implied = equations.heating_setpoint(zone, temperature, heating_kw)
        modes.append((-1, heating_kw, thermostat.heating_setpoint, implied))
    # Air that sits on one set-point says nothing of the other, unless the load clearly pushes it off.
    explained = np.any(
        [
            (np.abs(temperature - setpoint) < AT_SETPOINT_K) & (load_kw > -2 * clear_kw)
            for _, load_kw, setpoint, _ in modes
        ],
        axis=0,
    )
    errors = np.full(temperature.size, np.nan)
    for sign, load_kw, setpoint, implied in modes:
        error = implied - setpoint
        working = (load_kw > clear_kw) | (sign * error > AT_SETPOINT_K)
        held = np.abs(setpoint - lagged(setpoint + np.zeros(errors.size), 0.4)) < STEADY_K
        likely = np.abs(error) < np.where(explained, MAX_OFFSET_AT_SETPOINT_K, MAX_OFFSET_K)
        errors = np.where(working & steady & held & likely, error, errors)
    interrupted = highest(np.isnan(errors).astype(float), max(round(LASTING_H / step_h), 1))
    return np.where(interrupted, np.nan, errors)


def tracked_offset(zone: ZoneModel, shown: Floats, step_h: float) -> Floats:
    """The fitted offset, plus the drift that has been shown lately."""
    seen = smooth(np.isfinite(shown).astype(float), MEMORY_H / step_h)
    drift = or_zero(smooth(shown, MEMORY_H / step_h)) * seen / (seen + PRIOR_SHARE)
    return np.asarray(zone.sensor_offset_k + drift**3 / (drift**2 + AT_SETPOINT_K**2))  # small ones are noise


def _idle_supply_kw(
    model: BuildingModel, zone: ZoneModel, controls: Controls, temperature: Floats, outdoor_c: Floats
) -> Floats:
    """The heat that the least supply air brings, if the return air is like this zone's: (cases, steps).

    With no ventilation asked for, another zone may still run the fan. This one then gets its box's minimum,
    which can hold it steady far below its set-point. That is a second case.
    """
    handler, ventilation = model.air_handlers[zone.air_handler], controls.ventilation[zone.air_handler]
    flow, supply_c = plant.min_flow(handler, ventilation) + np.zeros((1, temperature.size)), outdoor_c
    if handler.mixes:
        if len(model.served_by(zone.air_handler)) > 1:
            flow = np.maximum(flow, [[0.0], [handler.min_flow]])
        setpoints = controls.supply_setpoint[zone.air_handler], controls.water_c[handler.chiller]
        air = plant.condition_air(handler, flow, ventilation, temperature, outdoor_c, 1.0, *setpoints)
        supply_c = air.temperature
    return np.asarray(equations.supplied_heat(zone, flow, supply_c, temperature))
