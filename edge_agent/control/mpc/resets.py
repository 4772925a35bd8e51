"""Choosing the supply-air and chilled-water set-points.

Warmer air and water are cheaper to make, but need more fan and dry less, and past some point the chiller
can stop. That cost has several minima, so a linear programme cannot find the best. But it stores nothing,
so each stage can be searched alone: the simulator tries steps up and down from the nominal set-points,
one at a time and all together, and the cheapest is kept.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edge_agent.building.parameters import DUSTS
from edge_agent.building.psychrometrics import dew_point
from edge_agent.building.simulator import Levels, TrajectoryPoint, ZoneState, advance
from edge_agent.control.mpc.comfort import DEW_POINT_MARGIN_K, ComfortPrices
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.nominal import NominalInputs
from edge_agent.core.arrays import Floats, Quantity

TRIED_K = np.array([-6, -2.5, -1, -0.3, 0.3, 1, 2.5, 6])
SETTLING_H = 0.75  # a short stage would not show where the humidity is heading
MAX_FLOW = 0.85  # of a box, which keeps some for a load that was not foreseen
CLOSED_COOLING_K = 3.0  # in a closed zone, set-points are chosen as for this much cooling of the full flow
# In units of `kelvin_cost`, an hour.
TOO_WARM_PRICE, FULL_FLOW_PRICE, DAMP_PRICE = 40.0, 40.0, 8.0
MOVE_PRICE = 0.03  # a kelvin; keeps noise from moving a set-point
WARMTH_PRICE = (
    0.002  # settles ties for warmer set-points, which keep an economiser shut while zones are heated
)


def choose_resets(
    inputs: MpcInputs, nominal: NominalInputs, starts: Mapping[str, ZoneState], prices: ComfortPrices
) -> NominalInputs:
    ranges = {
        name: each.supply_range for name, each in inputs.system.air_handlers.items() if each.supply_range
    }
    ranges |= {name: each.water_range for name, each in inputs.system.chillers.items() if each.water_range}
    if not ranges:
        return nominal
    # Rows of candidates: no move, then each step for all places together, then for each place alone.
    groups = np.vstack([np.ones(len(ranges)), np.eye(len(ranges))])
    moves = np.vstack([np.zeros(len(ranges)), (groups[:, None] * TRIED_K[:, None]).reshape(-1, len(ranges))])
    now = {**nominal.supply_c, **nominal.water_c}
    tried = {
        name: (now[name] + moves[:, index, None]).clip(*limits)
        for index, (name, limits) in enumerate(ranges.items())
    }
    cost = _cost(inputs, _with(nominal, tried), starts, prices)
    cost -= WARMTH_PRICE * inputs.kelvin_cost(next(iter(inputs.zones))) * sum(tried.values())
    cost += (
        MOVE_PRICE
        * inputs.kelvin_cost(next(iter(inputs.zones)))
        * sum(np.abs(tried[name] - now[name]) for name in tried)
    )
    stages = np.arange(cost.shape[1])
    by_group = cost[1:].reshape(len(groups), TRIED_K.size, -1)
    best = 1 + by_group.argmin(axis=1) + TRIED_K.size * np.arange(len(groups))[:, None]  # (groups, stages)
    gains = (cost[0] - by_group.min(axis=1)).clip(0)
    together = gains[0] > gains[1:].sum(axis=0)
    chosen = {
        name: values[np.where(together, best[0], best[index] * (gains[index] > 0)), stages]
        for index, (name, values) in enumerate(tried.items(), 1)
    }
    return _with(nominal, chosen)


def _with(nominal: NominalInputs, setpoints: Mapping[str, Floats]) -> NominalInputs:
    def updated(old: Mapping[str, Floats]) -> dict[str, Floats]:
        return {name: setpoints.get(name, values) for name, values in old.items()}

    return replace(nominal, supply_c=updated(nominal.supply_c), water_c=updated(nominal.water_c))


def _cost(
    inputs: MpcInputs, candidates: NominalInputs, starts: Mapping[str, ZoneState], prices: ComfortPrices
) -> Floats:
    """Of an hour, shaped (candidates, stages)."""
    stages, controls = inputs.disturbances.stages, candidates.controls(inputs)
    thermostats, states = {}, {}
    for name, thermostat in controls.zones.items():
        trial_kw = (
            CLOSED_COOLING_K
            * inputs.model.zones[name].supply_kw_per_k
            * ~inputs.horizon.schedules[name].is_open
        )
        thermostats[name] = thermostat._replace(
            cooling_min_kw=np.maximum(thermostat.cooling_min_kw, trial_kw)
        )
        levels: Levels = {tracer: level for tracer, level in starts[name].levels.items() if tracer != "co2"}
        states[name] = starts[name]._replace(levels=levels)
    settled = stages._replace(hours=np.maximum(stages.hours, SETTLING_H))
    point = advance(inputs.model, states, settled, controls._replace(zones=thermostats))
    cost = point.electric_kw * inputs.electricity_price + point.fuel_kw * inputs.fuel_price
    return np.asarray(cost + sum(_discomfort(inputs, name, point, prices) for name in inputs.zones))


def _discomfort(inputs: MpcInputs, name: str, point: TrajectoryPoint, prices: ComfortPrices) -> Quantity:
    zone, limits, is_open = (
        point.zones[name],
        inputs.zones[name].settings.limits,
        inputs.horizon.schedules[name].is_open,
    )
    levels, unit = zone.state.levels, inputs.kelvin_cost(name)
    cost = TOO_WARM_PRICE * unit * np.maximum(zone.state.temperature - inputs.bands[name][:, 1], 0)
    if inputs.model.air_handlers[inputs.model.zones[name].air_handler].mixes:
        cost = cost + FULL_FLOW_PRICE * unit * np.maximum(zone.flow - MAX_FLOW, 0)
    if "humidity_ratio" in levels:
        over_k = dew_point(levels["humidity_ratio"]) - limits.dew_point_c + DEW_POINT_MARGIN_K
        cost = cost + DAMP_PRICE * prices[name, "humidity_ratio"] * np.maximum(over_k, 0) * is_open
    for dust in (each for each in DUSTS if each in levels):
        cost = cost + prices[name, dust] * np.maximum(levels[dust] - getattr(limits, dust), 0) ** 2 * is_open
    return cost
