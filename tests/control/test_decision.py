"""Modes, stale sensors, alarms and the rule."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import alone
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import Forecast
from edge_agent.supervision.decision import decide
from edge_agent.supervision.modes import TRANSITIONS, Event, Mode
from edge_agent.supervision.state import ControlState
from edge_agent.supervision.zone_watch import ZoneInputs

NOON = 1_783_944_000  # 2026-07-13
ACTIVE = ControlSettings(mode="active")
LOST = [np.nan] * 3


def run(
    settings=ACTIVE, state=None, *, now=NOON, step_s=300, hold=None, ahead=None, expected=None, **readings
):
    """Each reading is a value or the last few values. `ahead` has the median forecasts."""
    series = {
        name: np.pad(np.atleast_1d(values).astype(float), (12 - np.size(values), 0), "edge")
        for name, values in ({"temperature": 22} | readings).items()
    }
    bands = {
        name: np.repeat(np.array(values, float)[:, None], 3, 1) for name, values in (ahead or {}).items()
    }
    window, forecast = (
        Window(now - 12 * step_s, step_s, 12, series),
        Forecast(now, step_s, bands, "cascade", None),
    )
    given = (
        {"hall": window},
        {"hall": forecast},
        state or ControlState(),
        {"hall": ZoneInputs(hold, expected)},
    )
    decision, state = decide(alone("hall", settings), Calendar(), *given)
    return SimpleNamespace(**vars(decision.zones["hall"]), alarms=decision.alarms), state


def test_every_mode_answers_every_event_and_only_readiness_gives_control():
    for mode in Mode:
        assert {event for event in Event if TRANSITIONS[mode][event] is Mode.ACTIVE} == {Event.READY}


@pytest.mark.parametrize(("step_s", "steps"), [(1, 24), (300, 24), (3600, 2)])
def test_by_default_it_only_advises(step_s, steps):
    decision, _ = run(ControlSettings(), step_s=step_s)
    assert decision.command is None and decision.mode == "shadow"
    assert [step.time for step in decision.plan] == [NOON + index * step_s for index in range(steps)]
    assert {(*step.temperatures, step.ventilation) for step in decision.plan} == {(18, 26, 0.7)}


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"hold": "inhibited: fire"}, "inhibited: fire"),
        ({"temperature": [22, *LOST]}, "stale sensors: temperature"),
        ({"temperature": [22, np.nan], "step_s": 3600}, "stale sensors: temperature"),
        ({"co2": [700, *LOST]}, "stale sensors: co2"),
        ({"co2": 280}, "stale sensors: co2"),
    ],
)
def test_it_releases_the_plant_and_takes_it_back(given, reason):
    released, state = run(state=run()[1], **given)
    assert (released.command, released.reason, released.mode) == (None, reason, "released")
    assert run(state=state)[0].command


def test_a_lost_reading_or_two_is_no_reason_to_release():
    assert run(temperature=[22, np.nan, np.nan], co2=[700, np.nan])[0].command


def test_taking_over_starts_from_the_plant_and_not_from_advice_or_an_old_command():
    read_back = {"heating_setpoint": 22, "cooling_setpoint": 23}
    for state in run(ControlSettings())[1], run(now=NOON - 86_400)[1].released("hall"):
        assert run(state=state, **read_back)[0].command.temperatures == (21, 24)


def test_a_read_back_that_keeps_differing_raises_an_alarm_until_it_agrees():
    state, alarms = run()[1], []
    for index, ventilation in enumerate([0.7, 0.2, 0.2, np.nan, 0.2, 0.2, 0.7], 1):
        decision, state = run(state=state, now=NOON + 300 * index, ventilation=ventilation)
        alarms.append(bool(decision.alarms))
    assert alarms == [False, False, False, False, True, True, False]


def test_the_rule_ventilates_a_quarter_hour_ahead_of_the_forecast():
    plan = run(co2=600, ahead={"co2": [600] * 10 + [960] * 14})[0].plan
    assert [step.ventilation for step in plan[5:9]] == [0.2, 0.2, 0.3, 0.3]
    assert (plan[0].reason, plan[7].reason) == ("minimum fresh air", "ventilating ahead of a crowd")


def test_the_rule_answers_the_reading_whatever_the_forecast_says():
    command = run(co2=1100, ahead={"co2": [600] * 24})[0].command
    assert (command.ventilation, command.reason) == (1, "ventilating for CO2")


@pytest.mark.parametrize(
    ("readings", "reason"),
    [
        ({"temperature": 26, "outdoor_temperature": 14}, "free cooling"),
        ({"temperature": 26, "outdoor_temperature": 24}, "minimum fresh air"),
        ({"temperature": 26, "outdoor_temperature": 14, "outdoor_pm25": 150}, "minimum fresh air"),
        ({"pm25": 70, "outdoor_pm25": 10}, "flushing dust with cleaner outdoor air"),
        ({"pm25": 70, "outdoor_pm25": 150}, "minimum fresh air"),
    ],
)
def test_the_rule_takes_outdoor_air_only_where_it_helps(readings, reason):
    assert run(co2=600, **readings)[0].reason == reason


def test_the_rule_starts_an_hour_before_opening():
    plan = run(ControlSettings(hours={"daily": ["13:30-23:00"]}), co2=600)[0].plan
    assert (*plan[5].temperatures, plan[5].ventilation, plan[5].reason) == (12, 32, 0, "closed")
    assert (*plan[6].temperatures, plan[6].reason) == (18, 26, "starting ahead of opening")


@pytest.mark.parametrize("counts", [{}, {"passengers": 40}])
def test_with_no_nameplate_the_rule_still_prepares_for_an_unusual_crowd(counts):
    expected = np.full(288, 40.0)
    expected[12:15] = 400
    plan = run(co2=600, expected=expected, **counts)[0].plan
    assert [step.ventilation for step in plan[5:7]] == [0.2, 0.7]
    assert 0.7 > plan[15].ventilation > plan[17].ventilation > 0.4  # they are still in the hall


def test_the_solver_is_not_loaded_without_a_model_nor_numpy_by_the_settings():
    code = (
        "import sys, edge_agent.control.settings; assert 'numpy' not in sys.modules;"
        "import edge_agent.supervision.decision; assert 'highspy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
