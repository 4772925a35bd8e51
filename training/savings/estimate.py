"""The estimate before control: what the agent would have saved over a history of local control.

The planner is replayed on the building model. A long history is sampled, in runs of a few days spread evenly
over it. A planner always does better on its own model than in the building, because it seeks out the places
where the model is too kind. So only a share of the replay's saving is counted on:

    estimate = r − SHORTFALL · |r|       low = r − LOW_SHORTFALL · |r| − e       high = r + e

r is the replay's saving in per cent. e is MODEL_POINTS, and the sampling error if there is one.
"""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np

from edge_agent.building.parameters import BuildingModel
from edge_agent.building.record import Record
from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from edge_agent.core.outlook import OutlookSeries
from training.history.system import SystemHistory
from training.identification.data_checks import complete_steps
from training.savings.comparison import Comparison
from training.savings.indicators import COMFORT, Costs, costs, excesses
from training.savings.replay import Replay
from training.savings.switchback import Range, margin
from training.savings.twin import Twin

STEP_S = 3_600
MIN_DAYS, MAX_REPLAYED_DAYS = 3, 28
RUN_DAYS = (
    4  # in a sample; the first is not counted, since the agent finds the building as local control left it
)
MIN_COMPLETE_SHARE = 0.9  # of a day's steps
MAX_UNPLANNED_SHARE = 0.2
SHORTFALL, LOW_SHORTFALL, MODEL_POINTS = 0.25, 0.6, 2.0


@dataclass(frozen=True)
class Estimate:
    comparison: Comparison  # over all the complete days
    total_cost_saving: Range  # with demand charges, in per cent
    replayed_percent: dict[str, float]  # r, of `energy_cost` and of `total_cost`
    replayed_days: int
    local_kw: Floats  # the plant's electricity and fuel in each local hour of the mean replayed day
    agent_kw: Floats


def estimate(
    history: SystemHistory,
    model: BuildingModel,
    start: int,
    service_step_s: int,
    prices: OutlookSeries | None = None,
) -> Estimate:
    """Of the days from `start` to the history's end. Earlier ones give the daily profiles."""
    twin = Twin(history, model, STEP_S)
    day = DAY_S // twin.grid.step_s
    complete = _complete_days(twin, start)
    runs, warm_up = _runs(complete, day)
    replay = Replay(twin, service_step_s, prices)
    for first, days in runs:
        replay.run(first, days * day)
    if replay.unplanned_steps > MAX_UNPLANNED_SHARE * day * sum(days for _, days in runs):
        raise HistoryError(f"the planner cannot be replayed on this history: {replay.failure}")

    spans = [
        (twin.grid.start + first * twin.grid.step_s + warm_up * DAY_S, days - warm_up) for first, days in runs
    ]
    local, agent = (
        [each.between(time, time + days * DAY_S) for time, days in spans]
        for each in (replay.local, replay.agent)
    )
    replayed_days = sum(days for _, days in spans)
    scale = len(complete) / replayed_days
    local_costs, agent_costs = ([_costs(twin, each, prices) for each in side] for side in (local, agent))
    if sum(each.energy_cost for each in local_costs) <= 0:
        raise HistoryError(
            "the plant cost nothing on these days, so there is nothing to save; give --from and --to a "
            "season in which it runs"
        )
    found = {
        name: _saving(local_costs, agent_costs, name, bool(warm_up)) for name in ("energy_cost", "total_cost")
    }
    before = _summed(local_costs, scale)
    comparison = Comparison(
        len(complete),
        before,
        _counted_on(before, _summed(agent_costs, scale), found["total_cost"][1]),
        _comfort(twin, local, scale),
        _comfort(twin, agent, scale),
        found["energy_cost"][1],
    )
    replayed = {name: percent for name, (percent, _) in found.items()}
    return Estimate(
        comparison,
        found["total_cost"][1],
        replayed,
        replayed_days,
        _mean_day(twin, local),
        _mean_day(twin, agent),
    )


def _complete_days(twin: Twin, start: int) -> list[int]:
    """The first step of each day that has the readings that the model needs."""
    day, complete = DAY_S // twin.grid.step_s, complete_steps(twin.system, twin.record)
    firsts = range(int(np.searchsorted(twin.grid.times, start)), twin.grid.steps - day + 1, day)
    found = [first for first in firsts if complete[first : first + day].sum() >= MIN_COMPLETE_SHARE * day]
    if len(found) < MIN_DAYS:
        raise HistoryError(
            f"only {len(found)} days have the temperatures and the read-back, and an estimate needs "
            f"{MIN_DAYS}; let the agent collect more, or widen --from and --to"
        )
    return found


def _runs(complete: list[int], day: int) -> tuple[list[tuple[int, int]], int]:
    """Each run's first step and its days, and how many days at its start are not counted."""
    known = set(complete)
    whole = [first for first in complete if all(first + later * day in known for later in range(RUN_DAYS))]
    count = MAX_REPLAYED_DAYS // RUN_DAYS
    if len(complete) > MAX_REPLAYED_DAYS + RUN_DAYS and len(whole) >= count * RUN_DAYS:
        return [(whole[int((each + 0.5) * len(whole) / count)], RUN_DAYS) for each in range(count)], 1
    stretches = np.split(complete, np.flatnonzero(np.diff(complete) > day) + 1)
    if len(complete) > MAX_REPLAYED_DAYS + RUN_DAYS:  # many short stretches
        stretches = stretches[:: math.ceil(len(complete) / MAX_REPLAYED_DAYS)]
    return [(int(each[0]), each.size) for each in stretches], 0


def _costs(twin: Twin, record: Record, prices: OutlookSeries | None) -> Costs:
    meter = record.places[record.meter]
    return costs(twin.system, twin.calendar, meter, prices.at(meter.times) if prices else None)


def _saving(
    local_runs: list[Costs], agent_runs: list[Costs], cost: str, is_sample: bool
) -> tuple[float, Range]:
    """r, and the estimate with its range."""
    local, agent = (np.array([getattr(each, cost) for each in runs]) for runs in (local_runs, agent_runs))
    saved, error = local - agent, MODEL_POINTS
    replayed = float(100 * saved.sum() / local.sum())
    if is_sample:
        error = math.hypot(
            error, margin(100 * (saved.sum() - saved) / (local.sum() - local).clip(1e-9), local.size)
        )
    low = replayed - LOW_SHORTFALL * abs(replayed) - error
    return replayed, Range(replayed - SHORTFALL * abs(replayed), low, replayed + error)


def _summed(runs: list[Costs], scale: float) -> Costs:
    sums = scale * np.sum([astuple(each) for each in runs], axis=0)
    return replace(Costs(*sums.tolist()), peak_kw=max(each.peak_kw for each in runs))


def _counted_on(local: Costs, replayed: Costs, total_saving: Range) -> Costs:
    """The agent's figures less the shortfall. The demand charges are the rest of the total."""
    before, after = np.array([astuple(local), astuple(replayed)])
    counted = Costs(*(after + SHORTFALL * np.abs(before - after)).tolist())
    return replace(
        counted, demand_cost=local.total_cost * (1 - total_saving.estimate / 100) - counted.energy_cost
    )


def _comfort(twin: Twin, runs: list[Record], scale: float) -> dict[str, float]:
    found = [excesses(twin.system, twin.calendar, each) for each in runs]
    joined = {key: np.hstack([each[key] for each in found]) for key in COMFORT}
    return {
        key: scale * float(np.nansum(steps, axis=1).max()) if np.isfinite(steps).any() else math.nan
        for key, steps in joined.items()
    }


def _mean_day(twin: Twin, runs: list[Record]) -> Floats:
    meters = [each.places[each.meter] for each in runs]
    hours = twin.calendar.local(np.concatenate([meter.times for meter in meters])) % DAY_S // 3_600
    bought_kw = np.concatenate([meter["plant_kw"] + meter["fuel_kw"] for meter in meters])
    return np.asarray(np.bincount(hours, bought_kw, 24) / np.bincount(hours, minlength=24).clip(1))
