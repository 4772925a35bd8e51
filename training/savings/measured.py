"""The saving that a trial has measured: energy and its cost from the meters, and demand charges by a model.

A demand charge is set by one quarter of an hour in a month, and both sides run in every month. So it cannot
be measured. Each day's peak is moved by the mean difference between the sides' daily peaks, which gives a
billing period under each side alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.building.parameters import BuildingModel
from edge_agent.building.record import Record
from edge_agent.control import tariff
from edge_agent.control.trial import TrialDay
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.errors import HistoryError
from edge_agent.core.outlook import OutlookSeries
from edge_agent.core.window import Window
from edge_agent.storage.trials import TrialRecord
from training.diagnosis.faults import FaultySpan
from training.history.system import SystemHistory
from training.savings.comparison import Comparison
from training.savings.indicators import Costs, costs, excesses
from training.savings.modelled import DailyEnergy, Modelled, modelled
from training.savings.switchback import MIN_PAIRS, SMALL_PERCENT, Range, Switchback, pairs_needed
from training.savings.trial_days import Daily, LeftOut, conditions, why_left_out
from training.savings.twin import Twin, bridged

TWIN_STEP_S = 3_600


@dataclass(frozen=True)
class Result:
    comparison: Comparison  # over all the trial's days
    adjusted_costs: Floats  # of each day, in the mean conditions
    stored_heat_points: float | None  # of the saving, which are that allowance; None with no building model


@dataclass(frozen=True)
class Measurement:
    """The lists have one entry a day."""

    days: Sequence[TrialDay]
    left_out: list[LeftOut | None]
    costs: Floats  # of energy, as metered
    outdoor_c: Floats
    has_plant_meter: bool
    is_of_plant: bool  # False where shares are of the whole meter, for want of a sub-meter and a model
    result: Result | None  # None while there are too few days
    more_days: int  # that the trial needs, or 0 if it can tell


def measure(
    history: SystemHistory,
    trials: TrialRecord,
    days: Sequence[TrialDay],
    model: BuildingModel | None,
    prices: OutlookSeries | None = None,
    faults: Sequence[FaultySpan] = (),
) -> Measurement:
    """The history covers the days, and at best the week before them."""
    system, record, daily = history.system, history.record(), Daily(history, days, prices)
    has_plant_meter = bool(np.isfinite(record.plant_kw).any())
    meter = _meter(history, record, has_plant_meter)
    needed = [meter, _only(record.grid, outdoor_c=record.grid["outdoor_temperature"])]
    left_out = [
        why_left_out(day, trials.seconds.get((system.name, day.start), {}), needed, faults) for day in days
    ]
    twin = Twin(history, model, TWIN_STEP_S) if model else None
    healthy = np.array([cause in (None, LeftOut.SETTLING) for cause in left_out])
    by_model = modelled(daily, twin, healthy) if twin else None
    trial = Switchback(
        daily.is_agents,
        np.array([cause is None for cause in left_out]),
        np.array([day.period // 2 for day in days]),
        conditions(daily, record, by_model.reference_costs if by_model else None),
    )
    metered = daily.costs(meter, meter["plant_kw"], meter["fuel_kw"])
    result, pairs = None, MIN_PAIRS
    if trial.whole_pairs >= MIN_PAIRS:
        result = _result(daily, trial, record, meter, twin, by_model, healthy)
        pairs = _pairs_to_tell(result.comparison.energy_cost_saving, trial.whole_pairs)
    more_days = (pairs - trial.whole_pairs) * 2 * trials.trials[-1].settings.period_days
    outdoor_c = daily.means(record.grid, record.grid["outdoor_temperature"])
    return Measurement(
        days, left_out, metered, outdoor_c, has_plant_meter, has_plant_meter or bool(twin), result, more_days
    )


def _only(grid: Window, **series: Floats) -> Window:
    return Window(grid.start, grid.step_s, grid.steps, series)


def _meter(history: SystemHistory, record: Record, has_plant_meter: bool) -> Window:
    """`plant_kw` is the closest reading of the plant that there is. The whole meter changes by as much."""
    system, meter = history.system, record.places[record.meter]
    series = {"plant_kw": record.plant_kw if has_plant_meter else meter["power_kw"]}
    if meter.has("fuel_kw") or any(source.burns_fuel for source in system.heat_sources.values()):
        series["fuel_kw"] = meter["fuel_kw"]
    for name, values in series.items():
        if np.isnan(values).all():
            channel = "power_kw" if name == "plant_kw" else name
            raise HistoryError(
                f"{system.name} has no readings of {channel}, so no saving can be measured; "
                "add that meter to its sensors"
            )
    return _only(meter, **series)


def _pairs_to_tell(saving: Range, pairs: int) -> int:
    is_clear = saving.low > 0 or saving.high < SMALL_PERCENT
    return pairs if is_clear else pairs_needed(saving, pairs)


def _result(
    daily: Daily,
    trial: Switchback,
    record: Record,
    meter: Window,
    twin: Twin | None,
    by_model: Modelled | None,
    healthy: Flags,
) -> Result:
    system, calendar, count = daily.history.system, daily.history.calendar, len(daily.days)
    whole = record.places[record.meter]
    whole_kw = bridged(whole["power_kw"] if whole.has("power_kw") else meter["plant_kw"])
    meter = _only(
        meter, power_kw=whole_kw, **{name: bridged(meter[name]) for name in ("plant_kw", "fuel_kw")}
    )
    each_day = [costs(system, calendar, part, daily.per_kwh(part)) for part in daily.parts(meter)]
    read = DailyEnergy(*(np.array([getattr(day, name) for day in each_day]) for name in DailyEnergy._fields))
    allowed = DailyEnergy(*np.add(read, by_model.stored_heat)) if by_model else read

    # With no sub-meter, the model tells the plant's part of the meter. The difference is still measured.
    other_kw, plant = whole_kw - meter["plant_kw"], allowed
    if twin and np.isnan(record.plant_kw).all():
        other_kw = np.interp(meter.times, twin.grid.times, bridged(twin.estimated[record.meter]["other_kw"]))
        plant = allowed._replace(
            electricity_kwh=allowed.electricity_kwh - 24 * daily.means(meter, other_kw),
            energy_cost=allowed.energy_cost - daily.costs(meter, other_kw),
        )
    if trial.sides(plant.energy_cost).local <= 0:
        raise HistoryError(
            f"the plant of {system.name} cost nothing under local control; check its meter and tariff"
        )
    points, error = None, 0.0
    if by_model:
        points, *errors = (
            trial.saving_percent(each, plant.energy_cost).estimate
            for each in (by_model.stored_heat.energy_cost, *by_model.stored_heat_errors)
        )
        error = math.hypot(*errors)
    saving = trial.saving_percent(allowed.energy_cost, plant.energy_cost, error)

    before = np.array([trial.sides(values).local for values in plant])
    after = before + [np.diff(trial.sides(values))[0] for values in allowed]
    peak_kw = _on_each_side(trial, np.array([day.peak_kw for day in each_day]))[:, healthy].max(axis=1)
    demand = _demand_costs(daily, trial, meter, other_kw, healthy)
    local, agent = (
        Costs(*row) for row in np.column_stack([count * np.array([before, after]), demand, peak_kw]).tolist()
    )
    local_comfort, agent_comfort = _comfort(daily, trial, record, twin)
    comparison = Comparison(count, local, agent, local_comfort, agent_comfort, saving)
    return Result(comparison, trial.adjusted(allowed.energy_cost), points)


def _on_each_side(trial: Switchback, peak_kw: Floats) -> Floats:
    """(2, days): each day's peak under local control, and under the agent. A day with no peak keeps none."""
    counted = trial.among(peak_kw > 0)
    change_kw = np.diff(counted.sides(peak_kw))[0] if counted.whole_pairs >= MIN_PAIRS else 0.0
    sides = np.array([[0], [1]])
    return np.asarray((peak_kw + (sides - trial.is_agents) * change_kw).clip(0) * (peak_kw > 0))


def _demand_costs(
    daily: Daily, trial: Switchback, meter: Window, other_kw: Floats, healthy: Flags
) -> list[float]:
    """What the plant adds to the demand charges under each side, prorated to the trial's days."""
    terms, calendar = daily.history.system.meter.tariff, daily.history.calendar
    span = meter.with_series({"other_kw": other_kw}).between(daily.days[0].start, daily.days[-1].end)
    day_of = np.searchsorted([day.start for day in daily.days], span.times, side="right") - 1
    kept = np.where(healthy[day_of], 1.0, np.nan)
    peaks_kw = np.array(
        [
            tariff.peaks(terms, calendar, part.start, part.step_s, part["power_kw"])
            for part in daily.parts(span)
        ]
    )

    def charged(power_kw: Floats) -> Floats:
        periods = tariff.bill(terms, calendar, span.start, span.step_s, kept * power_kw, prorate=True).periods
        return np.asarray(sum(period.cost for period in periods))

    totals = [-float(charged(span["other_kw"]).sum())] * 2
    for charge, peak_kw in enumerate(peaks_kw.T):
        for side, moved_kw in enumerate(_on_each_side(trial, peak_kw)):
            totals[side] += float(charged(span["power_kw"] * (moved_kw / peak_kw.clip(1e-9))[day_of])[charge])
    return totals


def _comfort(daily: Daily, trial: Switchback, record: Record, twin: Twin | None) -> list[dict[str, float]]:
    """For each side: its mean measured day in the worst zone, times the trial's days."""
    places = dict(record.places)
    for name, zone in twin.model.zones.items() if twin else ():  # the bands are the thermostats'
        places[name] = places[name].with_series(
            {"temperature": places[name]["temperature"] - zone.sensor_offset_k}
        )
    at_thermostats = Record(places, record.meter, record.other_loads)
    sides: list[dict[str, float]] = [{}, {}]
    for key, zones in excesses(daily.history.system, daily.history.calendar, at_thermostats).items():
        read = [
            daily.means(record.grid, steps) * 24 / record.step_h
            for steps in zones
            if np.isfinite(steps).any()
        ]
        for side, figures in enumerate(sides):
            days = trial.is_measured & (trial.is_agents == side)
            figures[key] = len(daily.days) * max(
                (float(each[days].mean()) for each in read), default=math.nan
            )
    return sides
