"""The published forecasts: the air and the meter's power, given the set-points that will be in force.

The planner reads forecasts that know nothing of its plan. Once it has decided, the building model simulates
the decision, and a `Combiner` joins the two. A zone that a baseline or a published method serves keeps its
forecast, and so does any channel that the model does not cover.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edge_agent.control.mpc.consequences import Point, simulate
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.core.channels import AIR, READ_BACK
from edge_agent.forecasting.baseline import seasonal_bands
from edge_agent.forecasting.combination import Candidates, Combiner, Target
from edge_agent.forecasting.forecast import Forecast, Given
from edge_agent.forecasting.lookback import fresh_steps, latest
from edge_agent.supervision.decision import Decision

BUILDING_MODEL = "building-model"  # the source of a meter's forecast


@dataclass(frozen=True)
class Conditioned:
    forecasts: Mapping[str, Forecast]  # by zone, and for the meter if its power is measured
    combiner: Combiner | None


def given_plan(
    inputs: MpcInputs, decision: Decision, forecasts: Mapping[str, Forecast], earlier: Combiner | None
) -> Conditioned:
    system, grid, places = inputs.system, inputs.record.grid, inputs.record.places
    origin, meter = np.array([grid.steps]), system.name
    bands = {
        (name, channel): band
        for name, forecast in forecasts.items()
        if forecast.source.startswith("cascade")
        for channel, band in forecast.bands.items()
        if channel in AIR
    }
    if np.isfinite(usual := seasonal_bands(places[meter]["power_kw"][None], origin, grid.step_s)[0, 0]).all():
        bands[meter, "power_kw"] = usual
    if not bands:
        return Conditioned(forecasts, earlier)

    targets = [Target(name, channel, system.takes_commands(name)) for name in system.zones for channel in AIR]
    targets.append(Target(meter, "power_kw", any(map(system.takes_commands, system.zones))))
    targets = [target for target in targets if target.channel in places[target.place].series]
    simulated = simulate(inputs, _commanded(decision))
    recent = np.array([places[place][channel][-fresh_steps(grid.step_s) :] for place, channel, _ in targets])
    candidates = {
        target: Candidates(simulated[point], bands[point], measured, last)
        for target, measured, last in zip(targets, recent[:, -1], latest(recent), strict=True)
        if (point := target[:2]) in bands and np.isfinite(simulated.get(point, np.nan) + last).all()
    }
    combined, combiner = Combiner.resumed(earlier, grid.step_s, tuple(targets)).advance(grid.end, candidates)

    published = dict(forecasts)
    for (place, channel, _), band in combined.items():
        forecast = published.get(place) or Forecast(grid.end, grid.step_s, {}, BUILDING_MODEL, None)
        given = {**forecast.given, channel: _whose_setpoints(decision, place)}
        published[place] = replace(forecast, bands={**forecast.bands, channel: band}, given=given)
    return Conditioned(published, combiner)


def _commanded(decision: Decision) -> dict[Point, list[float]]:
    """Each set-point that is sent, for each step ahead."""
    of_zones = {
        (name, channel): [getattr(step, channel) for step in zone.plan]
        for name, zone in decision.zones.items()
        if zone.command
        for channel in (READ_BACK if not zone.context.held else ["ventilation"])
    }
    return of_zones | {
        (name, channel): [step[channel] for step in plant.plan]
        for name, plant in decision.plant.items()
        for channel in plant.command or ()
    }


def _whose_setpoints(decision: Decision, place: str) -> Given:
    zones = [decision.zones[place]] if place in decision.zones else decision.zones.values()
    return "plan" if any(zone.command for zone in zones) else "plant"
