"""What the set-points will cause: the air and the meter's power for two hours, and the plan's power and cost.

The building simulator is run over the horizon's first stages, under the set-points that will be in force.
Those that are commanded are the plan's, after the hard limits. Any other is the plant's own:

    set-point(t) = the last read-back + the median, over like days, of its change from now to t
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.building.psychrometrics import relative_humidity
from edge_agent.building.simulator import Controls, Thermostat, ZoneState, advance
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.nominal import at_stage
from edge_agent.control.mpc.problem import Solution
from edge_agent.control.mpc.profiles import Profiles
from edge_agent.core.arrays import Floats, Ints, Quantity
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.lookback import interpolation

Point = tuple[str, str]  # a place and a channel
HOUR_S = 3_600
HOURLY = ("plant_kw", "fuel_kw", "power_kw", "cost_per_h")  # `power_kw` includes the meter's other load


@dataclass(frozen=True)
class PlannedPower:
    """Means over each hour of the optimiser's horizon. The first and the last are parts of hours."""

    times: Ints  # at which the hours start
    means: Floats  # (hours, HOURLY)
    cost: float  # of the plant's electricity and fuel over the whole horizon, without demand charges
    peak_kw: float  # the meter's highest in any step

    def by_hour(self, decimals: int) -> dict[int, dict[str, float]]:
        rows = zip(self.times.tolist(), self.means.round(decimals).tolist(), strict=True)
        return {time: dict(zip(HOURLY, row, strict=True)) for time, row in rows}


def planned_power(inputs: MpcInputs, solution: Solution) -> PlannedPower:
    horizon = inputs.horizon
    cost_per_h = solution.electric_kw * horizon.price
    cost_per_h = cost_per_h + solution.fuel_kw * (inputs.system.meter.tariff.fuel_per_kwh or 0)
    plant_kw = horizon.spread(solution.electric_kw)
    power_kw = plant_kw + inputs.disturbances.expected_other_kw
    hours, firsts, counts = np.unique(horizon.times // HOUR_S, return_index=True, return_counts=True)
    steps = np.array([plant_kw, horizon.spread(solution.fuel_kw), power_kw, horizon.spread(cost_per_h)])
    means = np.add.reduceat(steps, firsts, axis=1) / counts
    return PlannedPower(hours * HOUR_S, means.T, float(cost_per_h @ horizon.hours), float(power_kw.max()))


def simulate(inputs: MpcInputs, commanded: Mapping[Point, Sequence[float]]) -> dict[Point, Floats]:
    """What each sensor should read, shaped (1 + leads,) from the step that just ended. NaN where unknown."""
    model, step_s, meter = inputs.model, inputs.horizon.step_s, inputs.record.meter
    leads = horizon_steps(step_s)
    cuts = inputs.horizon.cuts[inputs.horizon.cuts < leads]
    lengths = np.diff(cuts, append=leads)
    controls = _in_force(inputs, commanded, cuts, lengths)
    # Dust that the optimiser leaves out is forecast all the same.
    states: list[Mapping[str, ZoneState]] = [
        {
            name: state._replace(levels={each: x for each, x in state.levels.items() if np.isfinite(x)})
            for name, state in inputs.estimates.states.items()
        }
    ]
    plant_kw = []
    for index, length in enumerate(lengths.tolist()):
        stage = at_stage(inputs.disturbances.stages, index)
        # The capacity that the planner keeps back is there to be used.
        loads = {
            name: stage.zones[name]._replace(heating_max_kw=zone.heating_kw, cooling_max_kw=zone.cooling_kw)
            for name, zone in model.zones.items()
        }
        stage = stage._replace(hours=length * step_s / HOUR_S, zones=loads)
        point = advance(model, states[-1], stage, at_stage(controls, index))
        states.append(point.states)
        plant_kw.append(point.electric_kw)

    to_steps, series = (
        interpolation((*cuts.tolist(), leads), tuple(range(leads + 1))),
        inputs.estimates.series,
    )
    readings = {
        (name, channel): to_steps @ values
        for name in model.zones
        for channel, values in _sensed([each[name] for each in states], series[name]["offset"][-1]).items()
    }
    now_kw = series[meter]["expected_kw"][-1] + np.nan_to_num(series[meter]["other_kw"][-1])
    ahead_kw = np.repeat(plant_kw, lengths) + inputs.disturbances.expected_other_kw[:leads]
    return readings | {(meter, "power_kw"): np.append(now_kw, ahead_kw)}


def _sensed(states: Sequence[ZoneState], offset_k: float) -> dict[str, Floats]:
    temperature = np.array([each.temperature for each in states])
    levels: dict[str, Floats] = {
        tracer: np.array([each.levels[tracer] for each in states]) for tracer in states[0].levels
    }
    if "humidity_ratio" in levels:
        levels["humidity"] = relative_humidity(temperature, levels.pop("humidity_ratio"))
    return {"temperature": temperature + offset_k, **levels}


def _in_force(
    inputs: MpcInputs, commanded: Mapping[Point, Sequence[float]], cuts: Ints, lengths: Ints
) -> Controls:
    """The mean of each set-point in each stage."""
    record, read_back, zeros = inputs.record, inputs.read_back, np.zeros(cuts.size)
    profiles = Profiles(record.grid, inputs.calendar, inputs.horizon.times[: lengths.sum()])

    def ahead(place: str, channel: str, last: Quantity) -> Floats:
        if not np.ndim(last):  # of plant that is not there
            return np.asarray(zeros + last)
        steps = commanded.get((place, channel)) or last[-1] + profiles.usual_change(
            record.places[place][channel]
        )
        return np.asarray(np.add.reduceat(steps, cuts) / lengths)

    zones = {
        name: Thermostat(
            ahead(name, "heating_setpoint", each.heating_setpoint),
            ahead(name, "cooling_setpoint", each.cooling_setpoint),
            zeros,
            zeros,
        )
        for name, each in read_back.zones.items()
    }
    return Controls(
        zones,
        {name: ahead(name, "ventilation", last).clip(0, 1) for name, last in read_back.ventilation.items()},
        {name: ahead(name, "supply_setpoint", last) for name, last in read_back.supply_setpoint.items()},
        {name: ahead(name, "chilled_water_setpoint", last) for name, last in read_back.water_c.items()},
    )
