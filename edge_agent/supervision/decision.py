"""One cycle's control: plan, apply the hard limits, and decide whether to command the plant."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edge_agent.building.estimator import mass_reach
from edge_agent.building.parameters import SHORTEST_STEP_S, ZoneModel
from edge_agent.control import measurements as sensors
from edge_agent.control import occupancy
from edge_agent.control.mpc.inputs import situation
from edge_agent.control.mpc.planner import WarmStart, optimise
from edge_agent.control.mpc.programme import Unsolved
from edge_agent.control.mpc.steering import spend_changes, steer
from edge_agent.control.rule import follow_rule
from edge_agent.control.schedule import Timetable
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.settings import ControlSettings
from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import Calendar
from edge_agent.core.schema import Strict
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import Forecast
from edge_agent.supervision import air_alarms, limits
from edge_agent.supervision.air_guard import guard_air
from edge_agent.supervision.modes import TRANSITIONS, Event, Mode

__all__ = ["ControlState", "Decision", "Setpoint", "decide", "release", "window_steps"]

RULE_STEPS = 288
BINDING_S = 3600  # for this long, the last command is where the next one moves from
ALARM_STEPS = 3
FALLBACK_ALARM_S, FALLBACK_ALARM_STEPS = 1800, 6  # whichever is sooner
DOUBTED_CO2 = "the CO2 sensor does not answer the counted crowd, so fresh air is fixed; check the sensor"


class ControlState(Strict):
    """What must survive a restart."""

    version: Literal[1] = 1
    mode: Mode = Mode.SHADOW
    command: Setpoint | None = None  # the last one sent, kept through a release
    advice: Setpoint | None = None  # the first step of the last plan, if it was not sent
    disobeyed_steps: int = 0
    spent_changes: float = 0  # of temperature set-points, less those earned back with time
    memory: WarmStart | None = None
    occupied_until: int = 0  # people are in the zone outside its hours
    co2_doubted: bool = False
    air_alarms: tuple[str, ...] = ()
    fallback_steps: int = 0  # for which the rule has stood in for the optimiser
    sensors: str = ""  # a digest of the sensor entries, and when they took effect
    sensors_since: int = 0


@dataclass(frozen=True)
class Decision:
    plan: list[Setpoint]
    command: Setpoint | None
    reason: str
    planner: str  # "optimiser", "rule", or "rule: " and why the optimiser stood down
    alarms: tuple[str, ...]
    mode: Mode


def window_steps(model: ZoneModel | None, step_s: int) -> int:
    """With a model, this is the warm-up that the loads need."""
    return RULE_STEPS + (mass_reach(step_s) if model and step_s >= SHORTEST_STEP_S else 0)


def release(state: ControlState) -> ControlState:
    return state.model_copy(update={"mode": TRANSITIONS[state.mode][Event.RELEASE], "disobeyed_steps": 0})


def decide(
    settings: ControlSettings,
    calendar: Calendar,
    model: ZoneModel | None,
    window: Window,
    forecast: Forecast,
    state: ControlState,
    hold: str | None = None,
    expected_passengers: Floats | None = None,
) -> tuple[Decision, ControlState]:
    measured = sensors.fresh_values(window, settings.limits.stale_steps)
    stale = sensors.stale_cause(window, measured, min(state.sensors_since, window.end))
    cause = hold or stale
    event = Event.ADVISE if settings.mode == "shadow" else Event.HELD if cause else Event.READY
    mode = TRANSITIONS[state.mode][event]
    previous = _starting_point(state, mode, window, measured)
    doubted = sensors.co2_ignores_crowd(window, state.co2_doubted)
    fresh = {name: value for name, value in measured.items() if not (doubted and name == "co2")}

    timetable = Timetable(settings, calendar)
    until = occupancy.occupied_until(timetable, window, fresh, state.occupied_until)
    spans = occupancy.expected_spans(expected_passengers, window.end, window.step_s)
    spans += [(window.end - window.step_s, until)] if until > window.end else []
    timetable = replace(timetable, occupied=tuple(spans))

    wanted, planner, memory = None, "rule", state.memory
    if model and window.step_s >= SHORTEST_STEP_S:
        try:
            if doubted:
                raise Unsolved("the CO2 sensor is doubted")
            now = situation(timetable, model, window, forecast, expected_passengers)
            solution, memory = optimise(now, memory, in_control=state.mode is not Mode.SHADOW)
            wanted = steer(now, solution, forecast.times, previous, state.spent_changes)
            planner = "optimiser"
        except Unsolved as failure:
            planner = f"rule: {failure}"
    wanted = wanted or follow_rule(timetable, window, fresh, forecast, expected_passengers, previous)
    hours = timetable.schedule(np.array(forecast.times, dtype=np.int64), forecast.step_s)
    allowed = limits.allowed(settings.limits, hours, fresh, crowd_due="expected crowd" in wanted[0].reason)
    plan = limits.enforce(settings.limits, allowed, wanted, previous)
    plan[0] = guard_air(plan[0], measured.get("co2"), settings.limits.co2_ppm)

    command = plan[0] if mode is Mode.ACTIVE else None
    after = state.model_copy(
        update={
            "mode": mode,
            "command": command or state.command,
            "advice": None if command else plan[0],
            "disobeyed_steps": _disobeyed_steps(state, window) if command else 0,
            "spent_changes": spend_changes(
                settings.limits, state.spent_changes, previous, plan[0], window.step_s
            ),
            "memory": memory,
            "occupied_until": until,
            "co2_doubted": doubted,
            "air_alarms": tuple(air_alarms.air_alarms(timetable, window, measured, state.air_alarms)),
            "fallback_steps": (state.fallback_steps + 1) * planner.startswith("rule: "),
        }
    )
    alarms = _alarms(after, stale, planner, window.step_s)
    return Decision(plan, command, cause or plan[0].reason, planner, alarms, mode), after


def _alarms(state: ControlState, stale: str | None, planner: str, step_s: int) -> tuple[str, ...]:
    lasting = state.fallback_steps >= min(FALLBACK_ALARM_STEPS, max(FALLBACK_ALARM_S // step_s, 2))
    alarms = (
        stale,
        *(air_alarms.TEXTS[kind] for kind in state.air_alarms),
        state.co2_doubted and DOUBTED_CO2,
        state.disobeyed_steps >= ALARM_STEPS and "the read-back differs from the command",
        lasting and f"the rule plans in place of the optimiser: {planner.removeprefix('rule: ')}",
    )
    return tuple(alarm for alarm in alarms if isinstance(alarm, str))


def _starting_point(
    state: ControlState, mode: Mode, window: Window, fresh: dict[str, float]
) -> Setpoint | None:
    """Commands move from the last command or else from the plant's own values, never from advice."""
    last = state.command if mode is Mode.ACTIVE else state.advice or state.command
    if last and abs(window.end - last.time) <= max(BINDING_S, 3 * window.step_s):
        return last
    return sensors.read_back(window, fresh) if mode is Mode.ACTIVE else None


def _disobeyed_steps(state: ControlState, window: Window) -> int:
    if state.mode is not Mode.ACTIVE or state.command is None:
        return 0
    differs = sensors.readback_mismatch(window, state.command)
    return state.disobeyed_steps if differs is None else (state.disobeyed_steps + 1) * differs
