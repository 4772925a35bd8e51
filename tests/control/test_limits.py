"""The hard limits hold for any planner output and any valid settings."""

import math
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.control.schedule import Timetable
from edge_agent.control.setpoint import Plan, Setpoint
from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import alone
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import Forecast
from edge_agent.supervision import decision
from edge_agent.supervision.decision import decide
from edge_agent.supervision.limits import allowed, enforce
from edge_agent.supervision.state import ControlState

MIDNIGHT, STEP_S, TINY = 1_783_900_800, 300, 1e-6  # 2026-07-13
proposals = st.tuples(
    st.floats() | st.floats(5, 40), st.floats() | st.floats(5, 40), st.floats() | st.floats(0, 1)
)
starts = st.integers(-20, 20).map(lambda steps: MIDNIGHT + steps * STEP_S)


@st.composite
def zones(draw):
    """Around midnight the zone closes and opens, and a season begins."""
    gap, rate = draw(st.floats(0.5, 3)), draw(st.floats(0.1, 3))
    low = draw(st.floats(16, 22))
    high = low + gap + draw(st.floats(0.01, 5))
    limits = {
        "gap_k": gap,
        "rate_k": rate,
        "deadband_k": draw(st.floats(0, rate)),
        "min_ventilation": draw(st.floats(0, 1)),
    }
    if draw(st.booleans()):
        limits["heating_range"] = (low - draw(st.floats(0, 5)), low + 1 + draw(st.floats(0, 9)))
        limits["cooling_range"] = (high - draw(st.floats(0, 9)), high + 1 + draw(st.floats(0, 5)))
    season = {"first": "07-13", "last": "08-31", "open": (low + 1, high + 1)}
    season |= {"heating": draw(st.booleans()), "cooling": draw(st.booleans())}
    hours = draw(st.sampled_from([["00:00-24:00"], ["00:30-23:30"], ["05:00-00:20"]]))
    bands = {"open": (low, high), "closed": (10, 34), "seasons": [season]}
    return ControlSettings(mode="active", hours={"daily": hours}, bands=bands, limits=limits)


def check(zone, plan):
    limits = zone.limits
    is_open = Timetable(zone, Calendar()).schedule(np.array([step.time for step in plan]), STEP_S).is_open
    for step, opened in zip(plan, is_open, strict=True):
        for value, span in zip(step.temperatures, (limits.heating_range, limits.cooling_range), strict=True):
            low, high = span or zone.bands.closed
            assert low - TINY <= value <= high + TINY
        assert step.cooling_setpoint - step.heating_setpoint >= limits.gap_k - TINY
        assert limits.min_ventilation * opened - TINY <= step.ventilation <= 1
        assert step.reason
    for (before, after), opened in zip(pairwise(plan), is_open[1:], strict=True):
        assert (
            not opened
            or np.abs(np.subtract(after.temperatures, before.temperatures)).max() <= limits.rate_k + TINY
        )


def limited(zone, start, wanted, previous=None):
    times = start + STEP_S * np.arange(len(wanted))
    steps = allowed(zone.limits, Timetable(zone, Calendar()).schedule(times, STEP_S), {})
    return enforce(
        zone.limits,
        steps,
        [Setpoint(t, *values, "why") for t, values in zip(times, wanted, strict=True)],
        previous,
    )


@settings(max_examples=200)
@given(zones(), starts, st.lists(proposals, min_size=1, max_size=24))
def test_any_plan_comes_out_within_the_limits(zone, start, wanted):
    check(zone, limited(zone, start, wanted))


@given(
    zones(), starts, st.lists(st.tuples(proposals, st.booleans(), st.integers(1, 3)), min_size=1, max_size=12)
)
def test_commands_keep_the_limits_across_releases_and_restarts(zone, now, cycles):
    state, commands = ControlState(), []
    for values, restart, steps in cycles:
        now += STEP_S * (steps if restart else 1)
        if restart:
            state = ControlState.model_validate_json(state.released("hall").model_dump_json())
        forecast = Forecast(now, STEP_S, {}, "baseline", None)
        window = Window(now - STEP_S, STEP_S, 1, {"temperature": np.array([21.0])})
        wanted = [Setpoint(time, *values, "why") for time in forecast.times]
        with patch.object(decision, "follow_rule", return_value=Plan({"hall": wanted}, {})):
            decided, state = decide(
                alone("hall", zone), Calendar(), {"hall": window}, {"hall": forecast}, state, {}
            )
        commands.append(decided.zones["hall"].command)
    check(zone, commands)


@given(
    st.lists(st.tuples(st.floats(19, 21), st.floats(23, 25), st.floats(0.3, 0.9)), min_size=2, max_size=24)
)
def test_values_change_only_past_the_deadband(wanted):
    plan = limited(ControlSettings(), MIDNIGHT, wanted)
    moves = np.abs(np.diff([(*step.temperatures, step.ventilation) for step in plan], axis=0))
    assert ((moves == 0) | (moves >= np.array([0.3, 0.3, 0.02]) - TINY)).all()


def test_a_plan_that_is_not_a_number_becomes_the_band_with_ample_air():
    [step] = limited(ControlSettings(), MIDNIGHT, [(math.nan, math.inf, math.nan)])
    assert (*step.temperatures, step.ventilation) == (18, 26, 0.7) and "not a number" in step.reason


def test_no_plan_can_give_up_the_band_while_open():
    assert limited(ControlSettings(), MIDNIGHT, [(12, 32, 0)])[0].temperatures == (18, 26)


def test_a_ramp_says_so_until_it_arrives():
    plan = limited(ControlSettings(), MIDNIGHT, [(18, 26, 0.5), (18, 24, 0.5), (18, 24, 0.5)])
    assert [step.reason for step in plan] == ["why", "why; moving at the rate limit", "why"]


def test_a_lockout_is_reached_at_the_permitted_rate():
    zone = ControlSettings(bands={"seasons": [{"first": "07-13", "last": "07-13", "heating": False}]})
    plan = limited(zone, MIDNIGHT - STEP_S, [(18, 26, 0.5)] * 9)
    assert [step.heating_setpoint for step in plan] == [18, 17, 16, 15, 14, 13, 12, 12, 12]
