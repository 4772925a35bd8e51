"""One cycle's control of a system: plan, then let supervision have the last word.

1. Each zone is watched: stale or doubted sensors, people outside the hours, and who runs its plant.
2. The optimiser plans, around any zone that an operator holds. If it fails, or a fault forbids it,
   the rule plans.
3. The hard limits apply, and then the air guard.
4. Shared plant is commanded only while every zone that it serves is.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from edge_agent.control.mpc.planner import Optimised, PlannerState
from edge_agent.control.mpc.programme import Unsolved
from edge_agent.control.rule import follow_rule
from edge_agent.control.setpoint import Plan, Setpoint, ZoneContext
from edge_agent.control.system import System
from edge_agent.core.alarms import Alarm, AlarmKind, Severity
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import Forecast
from edge_agent.supervision import limits
from edge_agent.supervision.air_guard import guard_air
from edge_agent.supervision.faults.alarms import alarm_of
from edge_agent.supervision.faults.response import Findings
from edge_agent.supervision.modes import Mode
from edge_agent.supervision.resets import (
    count_disobeyed,
    in_force,
    limited_resets,
    must_pause,
    read_back_alarms,
)
from edge_agent.supervision.state import ControlState, PlantControl, ZoneControl
from edge_agent.supervision.zone_watch import ZoneInputs, ZoneWatch

FALLBACK_ALARM_S, FALLBACK_ALARM_STEPS = 1800, 6  # whichever is sooner
RESETS_PAUSE_S = 3600
# Takes the zones, its own state, and whether the plant has been following it. Raises Unsolved.
Optimiser: TypeAlias = Callable[[Mapping[str, ZoneContext], PlannerState, bool], Optimised]


@dataclass(frozen=True)
class ZoneDecision:
    plan: list[Setpoint]
    command: Setpoint | None
    reason: str
    mode: Mode
    context: ZoneContext  # what the planner was told


@dataclass(frozen=True)
class PlantDecision:
    """Of a shared air handler or chiller. A set-point that is absent is left to the plant's own sequence."""

    plan: list[
        dict[str, float]
    ]  # `ventilation`, `supply_setpoint` or `chilled_water_setpoint`, for each step
    command: dict[str, float] | None
    reason: str
    mode: Mode


@dataclass(frozen=True)
class Decision:
    zones: Mapping[str, ZoneDecision]
    plant: Mapping[str, PlantDecision]
    planner: str  # "optimiser", "rule", or "rule: " and why the optimiser stood down
    alarms: tuple[Alarm, ...]
    optimised: Optimised | None


def decide(
    system: System,
    calendar: Calendar,
    windows: Mapping[str, Window],
    forecasts: Mapping[str, Forecast],
    state: ControlState,
    inputs: Mapping[str, ZoneInputs],
    optimiser: Optimiser | None = None,
    findings: Findings | None = None,
) -> tuple[Decision, ControlState]:
    """`windows` has every place's readings."""
    given = {name: inputs.get(name, ZoneInputs()) for name in system.zones}
    findings = findings or Findings()
    watches = {
        name: ZoneWatch(
            name,
            settings,
            calendar,
            windows[name],
            state.zones.get(name, ZoneControl()),
            given[name],
            findings,
        )
        for name, settings in system.zones.items()
    }
    contexts = _contexts(watches, forecasts, given)
    optimised, planner = None, "rule"
    if optimiser and findings.against_optimiser:
        planner = f"rule: {findings.against_optimiser}"
    elif optimiser:
        try:
            in_control = any(watch.before.mode is not Mode.SHADOW for watch in watches.values())
            optimised, planner = optimiser(contexts, state.plant.planner, in_control), "optimiser"
        except Unsolved as failure:
            planner = f"rule: {failure}"
    wanted = optimised.plan if optimised else follow_rule(system, contexts)
    plans = _zone_plans(system, watches, wanted)

    grid = next(iter(watches.values())).window
    zones = {
        name: watch.after(plans[name][0], _all_active(system, watches, system.links[name].air_handler))
        for name, watch in watches.items()
    }
    failed = planner.startswith("rule: ") and not findings.against_optimiser  # a fault has its own alarm
    fallback_steps = (state.plant.fallback_steps + 1) * failed
    last_resets = in_force(state.plant, grid)
    disobeyed = count_disobeyed(system, last_resets, state.plant.disobeyed_steps, windows)
    of_plant = _fallback_alarms(system, planner, fallback_steps, grid) + read_back_alarms(
        system, disobeyed, grid.end
    )
    of_plant += _fault_alarms(findings, watches)
    alarms = _alarms(watches, zones, state.plant.alarms, of_plant)
    paused_until = min(state.plant.resets_paused_until, grid.end + RESETS_PAUSE_S)
    if wanted.resets and must_pause(watches, alarms):
        paused_until = grid.end + RESETS_PAUSE_S
    resets = limited_resets(system, wanted.resets, last_resets, windows) if paused_until <= grid.end else {}
    sent = {place: values[0] for place, values in resets.items() if _all_active(system, watches, place)}
    plant = PlantControl(
        planner=optimised.state if optimised else state.plant.planner,
        resets=sent,
        resets_sent_at=grid.end if sent else 0,
        disobeyed_steps=disobeyed,
        resets_paused_until=paused_until,
        fallback_steps=fallback_steps,
        alarms=alarms,
        faults=findings.faults,
        faults_checked_until=findings.checked_until,
    )
    decisions = {
        name: ZoneDecision(
            plans[name],
            plans[name][0] if watch.is_active else None,
            watch.hold or plans[name][0].reason,
            watch.mode,
            contexts[name],
        )
        for name, watch in watches.items()
    }
    decision = Decision(
        decisions, _plant_decisions(system, watches, plans, resets), planner, alarms, optimised
    )
    return decision, ControlState(zones=zones, plant=plant)


def _contexts(
    watches: Mapping[str, ZoneWatch], forecasts: Mapping[str, Forecast], given: Mapping[str, ZoneInputs]
) -> dict[str, ZoneContext]:
    all_advice = not any(watch.is_active for watch in watches.values())
    return {
        name: ZoneContext(
            watch.timetable,
            watch.window,
            watch.trusted,
            forecasts[name],
            given[name].expected_passengers,
            watch.previous,
            watch.before.spent_changes,
            follows_plan=watch.is_active or all_advice,
            held=watch.held,
        )
        for name, watch in watches.items()
    }


def _zone_plans(system: System, watches: Mapping[str, ZoneWatch], wanted: Plan) -> dict[str, list[Setpoint]]:
    """The hard limits and the air guard for each zone. An air handler gives what its neediest zone asks."""
    plans = {}
    for name, watch in watches.items():
        proposal, settings = wanted.zones[name], watch.settings
        hours = watch.timetable.schedule(np.array([step.time for step in proposal]), watch.window.step_s)
        if watch.held:  # the band's edges go on being sent, so that the end of the override shows
            proposal = [
                Setpoint(
                    step.time, low, high, step.ventilation, f"{step.reason}; an operator holds the set-points"
                )
                for step, (low, high) in zip(proposal, hours.band.tolist(), strict=True)
            ]
        if settings.plant.single_setpoint:
            proposal = [
                limits.about_one_value(step, watch.measured.get("temperature"), settings.limits.gap_k)
                for step in proposal
            ]
        allowed = limits.allowed(
            settings.limits, hours, watch.trusted, crowd_due="expected crowd" in proposal[0].reason
        )
        plans[name] = limits.enforce(settings.limits, allowed, proposal, watch.previous)
        plans[name][0] = guard_air(plans[name][0], watch.measured.get("co2"), settings.limits.co2_ppm)
    for handler in system.air_handlers:
        served = system.on_handler(handler)
        for index, steps in enumerate(zip(*(plans[name] for name in served), strict=True)):
            neediest = max(steps, key=lambda step: step.ventilation)
            for name, step in zip(served, steps, strict=True):
                if step.ventilation < neediest.ventilation:
                    reason = f"{step.reason}; more fresh air for {served[steps.index(neediest)]}"
                    plans[name][index] = replace(step, ventilation=neediest.ventilation, reason=reason)
    return plans


def _all_active(system: System, watches: Mapping[str, ZoneWatch], place: str) -> bool:
    return all(watches[name].is_active for name in system.served_by(place))


def _plant_decisions(
    system: System,
    watches: Mapping[str, ZoneWatch],
    plans: Mapping[str, list[Setpoint]],
    resets: Mapping[str, list[float]],
) -> dict[str, PlantDecision]:
    decisions = {}
    for place in system.commanded_plant:
        served = [watches[name] for name in system.served_by(place)]
        columns, first = {}, plans[served[0].name]
        if place in system.air_handlers:
            columns["ventilation"] = [step.ventilation for step in first]
        if place in resets:
            columns[system.reset_channel(place)] = resets[place]
        plan = [{key: values[index] for key, values in columns.items()} for index in range(len(first))]
        idle = next((watch for watch in served if not watch.is_active), None)
        if idle:
            mode = Mode.SHADOW if any(watch.mode is Mode.SHADOW for watch in served) else Mode.RELEASED
            decisions[place] = PlantDecision(
                plan, None, f"{idle.name}: {idle.hold or 'in shadow mode'}", mode
            )
        else:
            reason = (
                first[0].reason
                if "ventilation" in columns
                else "the cheapest water that cools and dries enough"
            )
            decisions[place] = PlantDecision(
                plan, plan[0] or None, reason if plan[0] else "left to its own reset", Mode.ACTIVE
            )
    return decisions


def _fallback_alarms(system: System, planner: str, steps: int, grid: Window) -> list[Alarm]:
    if steps < min(FALLBACK_ALARM_STEPS, max(FALLBACK_ALARM_S // grid.step_s, 2)):
        return []
    seen = f"the rule plans in place of the optimiser: {planner.removeprefix('rule: ')}"
    return [Alarm(AlarmKind.FALLBACK, system.name, Severity.NOTICE, grid.end, seen, "")]


def _fault_alarms(findings: Findings, watches: Mapping[str, ZoneWatch]) -> list[Alarm]:
    """A commanded zone raises its own override, which it notices sooner."""
    own = {(AlarmKind.OVERRIDE, name) for name, watch in watches.items() if watch.is_active}
    return [alarm_of(each) for each in findings.faults if each.stands and (each.kind, each.place) not in own]


def _alarms(
    watches: Mapping[str, ZoneWatch],
    zones: Mapping[str, ZoneControl],
    standing: tuple[Alarm, ...],
    others: list[Alarm],
) -> tuple[Alarm, ...]:
    """An alarm that stood in the last cycle keeps the time at which it began."""
    since = {(alarm.kind, alarm.place): alarm.since for alarm in standing}
    found = [
        alarm
        for name, watch in watches.items()
        for alarm in watch.alarms(zones[name], [kind for kind, place in since if place == name])
    ]
    return tuple(
        replace(alarm, since=since.get((alarm.kind, alarm.place), alarm.since)) for alarm in found + others
    )
