"""The product as one pure function of a system. The daemon, the demo and the benchmarks all call it.

readings → repair of faulty ones → estimation → forecasting → planning → supervision
         → forecasts, given the plan
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from edge_agent.building.estimator import LOADS, Estimates, estimate
from edge_agent.building.observer import mass_reach
from edge_agent.building.parameters import MIN_STEP_S, BuildingModel
from edge_agent.building.record import Record
from edge_agent.control.mpc.consequences import PlannedPower, planned_power
from edge_agent.control.mpc.inputs import MpcInputs, mpc_inputs
from edge_agent.control.mpc.planner import Optimised, PlannerState, optimise
from edge_agent.control.mpc.programme import Unsolved
from edge_agent.control.readings import gather
from edge_agent.control.schedule import Timetable
from edge_agent.control.setpoint import ZoneContext
from edge_agent.control.system import System
from edge_agent.core.calendar import Calendar
from edge_agent.core.outlook import Outlook
from edge_agent.core.window import Window
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.calibration import OnlineCalibrator
from edge_agent.forecasting.combination import Combiner
from edge_agent.forecasting.days_ahead.forecaster import due_hour, forecast_days, steps_ahead
from edge_agent.forecasting.forecast import Forecast
from edge_agent.forecasting.models.bundle import Bundle
from edge_agent.given_plan import Conditioned, given_plan
from edge_agent.supervision.decision import Decision, decide
from edge_agent.supervision.faults.response import FaultWatch, WatchMemory
from edge_agent.supervision.state import ControlState
from edge_agent.supervision.zone_watch import ZoneInputs

LOOK_AHEAD_STEPS = 288  # of expected passengers
RULE_STEPS = 288


@dataclass(frozen=True)
class ServedSystem:
    """What stays the same from one cycle to the next."""

    system: System
    calendar: Calendar
    step_s: int
    bundles: Mapping[str, Bundle] = field(default_factory=dict)  # by zone
    model: BuildingModel | None = None

    @property
    def usable_model(self) -> BuildingModel | None:
        return self.model if self.step_s >= MIN_STEP_S else None

    @property
    def window_steps(self) -> int:
        """How much history a cycle reads. Loads need a warm-up before the steps that the forecasts read."""
        forecast = max(
            forecaster.window_steps(self.bundles.get(name), self.step_s) for name in self.system.zones
        )
        return (
            forecast + RULE_STEPS + mass_reach(self.step_s)
            if self.usable_model
            else max(forecast, RULE_STEPS)
        )


@dataclass(frozen=True)
class State:
    control: ControlState = field(default_factory=ControlState)
    calibrators: Mapping[str, OnlineCalibrator] = field(default_factory=dict)  # absent: the bundle's scores
    estimates: Estimates | None = None  # only saves work, so it need not be stored
    combiner: Combiner | None = None
    watch: WatchMemory = field(default_factory=WatchMemory)
    days_ahead: Mapping[str, Forecast] = field(default_factory=dict)  # by zone; like `estimates`, not stored


@dataclass(frozen=True)
class Outcome:
    forecasts: Mapping[str, Forecast]  # by zone, and for a shared meter that has one
    decision: Decision
    state: State
    power: PlannedPower | None = None  # if the optimiser planned


def cycle(
    served: ServedSystem,
    state: State,
    readings: Mapping[str, Window],
    now: float,
    inputs: Mapping[str, ZoneInputs] | None = None,
    outlook: Outlook | None = None,
    local_spans: Sequence[tuple[int, int]] = (),
) -> Outcome:
    """Forecast and plan from the steps that ended by `now`. `readings` are by place, and `inputs` by zone.

    In `local_spans`, a trial leaves the plant to its own control. Nothing is optimised then.
    """
    system, calendar, model, inputs = served.system, served.calendar, served.usable_model, inputs or {}
    raw = gather(system, calendar, readings, int(now // served.step_s) * served.step_s, served.window_steps)
    watch = FaultWatch(system, calendar, model, raw, state.control, state.watch, outlook or {})
    record, same_past = watch.record, watch.memory.repairs == state.watch.repairs
    earlier = state.estimates if same_past else None
    estimates = estimate(model, record, earlier) if model else None
    same_loads = not estimates or (earlier and earlier.version == estimates.version)
    forecasts, calibrators, days = {}, {}, {}
    for name in system.zones:
        window, told = with_loads(record, estimates, name), inputs.get(name, ZoneInputs())
        forecasts[name], calibrators[name] = forecaster.forecast(
            served.bundles.get(name), window, calendar, state.calibrators.get(name), told.expected_passengers
        )
        last = state.days_ahead.get(name) if same_loads else None
        if made := _days_ahead(served, name, window, told, outlook, last):
            days[name] = made

    def ahead(zones: Mapping[str, ZoneContext]) -> MpcInputs:
        assert model and estimates
        return mpc_inputs(system, calendar, model, zones, record, estimates, outlook or {}, days)

    def optimiser(zones: Mapping[str, ZoneContext], memory: PlannerState, in_control: bool) -> Optimised:
        return optimise(ahead(zones), memory, in_control, local_spans)

    is_local = any(start <= now < end for start, end in local_spans)
    wanted = model and not is_local and all(zone.optimiser for zone in system.zones.values())
    decision, control = decide(
        system,
        calendar,
        record.places,
        forecasts,
        state.control,
        inputs,
        optimiser if wanted else None,
        watch.findings(estimates),
    )
    optimised, published = decision.optimised, Conditioned(forecasts, state.combiner)
    if optimised:
        published = given_plan(optimised.inputs, decision, forecasts, state.combiner)
    elif model and not wanted:  # where the optimiser stood down, the model cannot be relied on
        with suppress(Unsolved):
            contexts = {name: zone.context for name, zone in decision.zones.items()}
            published = given_plan(ahead(contexts), decision, forecasts, state.combiner)
    after = State(
        control, calibrators, estimates, combiner=published.combiner, watch=watch.memory, days_ahead=days
    )
    power = planned_power(optimised.inputs, optimised.solution) if optimised else None
    return Outcome(published.forecasts, decision, after, power)


def _days_ahead(
    served: ServedSystem,
    zone: str,
    window: Window,
    told: ZoneInputs,
    outlook: Outlook | None,
    last: Forecast | None,
) -> Forecast | None:
    """The zone's two-day forecast: `last`, until a new one is due."""
    bundle, step_s = served.bundles.get(zone), served.step_s
    if not (bundle and bundle.days):
        return None
    hour = due_hour(zone, window.end, step_s)
    if last and (last.issued_at, last.model) == (hour, bundle.version):
        return last
    timetable = Timetable(served.system.zones[zone], served.calendar, events=told.events)
    is_open = timetable.is_open(steps_ahead(hour, step_s), step_s).astype(float)
    return forecast_days(
        bundle.days, bundle.version, window, bundle.calendar, hour, is_open, outlook, told.expected_passengers
    )


def with_loads(record: Record, estimates: Estimates | None, zone: str) -> Window:
    """What the zone's forecaster sees: its readings, and any loads that caused them or share its meter."""
    series = estimates.series[zone].series if estimates else {}
    measured = np.isfinite(record.held(zone, "temperature"))
    loads = {
        name: np.where(measured, series[name], np.nan) for name in (*LOADS, "heat_residual") if name in series
    }
    if estimates:
        loads["other_kw"] = estimates.series[record.meter]["other_kw"]
    return record.places[zone].with_series(loads)
