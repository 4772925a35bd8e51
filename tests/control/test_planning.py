"""The planner in closed loop on a simulated hall, through the cycle."""

from dataclasses import replace

import numpy as np
import pytest

from edge_agent.building.psychrometrics import dew_point, humidity_ratio
from edge_agent.control.mpc import programme as linear
from edge_agent.cycle import State
from edge_agent.daemon.saved_state import as_rows
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.forecast import Forecast
from edge_agent.supervision.state import ControlState
from tests.control.hall import (
    BAND,
    CLOSES,
    HUMID,
    MILD,
    OPENS,
    STEP_S,
    WINTER,
    ZONE,
    commissioned,
    decided,
    history_of,
    model_of,
    zone_with,
)

HOUR = 3600 // STEP_S


def while_open(hall, name, days):
    return hall.truth(name, days).reshape(days, -1)[:, OPENS * HOUR : CLOSES * HOUR]


def muggy_kh(hall, days):
    grams = humidity_ratio(while_open(hall, "temperature", days), while_open(hall, "humidity", days))
    return sum(max(dew_point(value) - 19, 0) for value in grams.ravel()) / HOUR


def one_cycle(zone, hall, window=None):
    return decided(zone, State(), window or hall.window(), hall.time)[0]


@pytest.mark.parametrize(
    ("climate", "because"),
    [
        (WINTER, "storing heat while power is cheap"),
        (HUMID, "storing cold while power is cheap"),
        (MILD, "free cooling"),
    ],
)
def test_it_costs_less_than_local_control_and_is_as_comfortable(climate, because):
    planned, local = commissioned(*climate), commissioned(*climate).run(3)
    decisions = planned.follow(zone_with(model_of(*climate)), 3)

    assert {decision.planner for decision in decisions} == {"optimiser"}
    assert any(because in decision.reason for decision in decisions)
    assert planned.cost(3) < 0.9 * local.cost(3)
    temperature = while_open(planned, "temperature", 3)
    assert np.abs(temperature - temperature.clip(*BAND)).sum() / HOUR < 0.5
    assert (while_open(planned, "co2", 3) - 1000).clip(0).sum() / HOUR < 15
    assert muggy_kh(planned, 3) <= 1.2 * muggy_kh(local, 3) + 0.5
    assert while_open(planned, "heating_setpoint", 3).max() <= BAND[0] + 4
    assert while_open(planned, "cooling_setpoint", 3).min() >= BAND[1] - 4
    moved = np.diff([decision.command.temperatures for decision in decisions], axis=0).any(axis=1)
    assert moved.sum() <= 3 * 48


def test_on_a_flat_tariff_it_starts_just_in_time_for_opening():
    hall = commissioned(*WINTER)
    decisions = hall.follow(zone_with(model_of(*WINTER), tariff={}), (OPENS + 0.25) / 24)
    heating = [decision.command.heating_setpoint for decision in decisions]
    assert max(heating[: (OPENS - 2) * HOUR]) == 12
    assert hall.rows[-1]["temperature"] == pytest.approx(BAND[0], abs=0.1)


def test_in_smog_it_takes_in_less_air_as_far_as_co2_allows():
    clean, smoggy = commissioned(*MILD), commissioned(*MILD)
    smoggy.outdoor_pm25 = 200
    clean.follow(zone_with(model_of(*MILD)), 0.75)
    decisions = smoggy.follow(zone_with(model_of(*MILD)), 0.75)
    assert smoggy.truth("ventilation", 0.5).mean() < clean.truth("ventilation", 0.5).mean()
    assert smoggy.truth("co2", 0.4).mean() > 920
    assert smoggy.truth("co2", 0.5).max() < 1030
    assert any("dirty outside" in decision.reason for decision in decisions)


@pytest.mark.parametrize("has_model", [True, False])
def test_it_prepares_for_a_crowd_that_only_the_expected_passengers_foretell(has_model):
    zone, peaks = zone_with(model_of(*WINTER) if has_model else None), {}
    for told in (False, True):
        hall = commissioned(*WINTER).run(11 / 24)
        hall.extra_entries = {hall.time + 2 * 3600 + step * STEP_S: 900 for step in range(2)}
        expected = {time: entries + 50 for time, entries in hall.extra_entries.items()}
        decisions = hall.follow(zone, 3.5 / 24, expected if told else None)
        assert any("expected crowd" in decision.reason for decision in decisions[: 2 * HOUR]) == told
        peaks[told] = hall.truth("co2", 3.5 / 24).max()
    assert peaks[True] < min(1200, peaks[False] - 50)  # the air guard answers the untold crowd too


def test_the_passenger_forecast_and_the_intervals_set_the_fresh_air(monkeypatch):
    model = model_of(*WINTER)
    hall = commissioned(*WINTER).run(16 / 24)
    hall.follow(zone_with(model), 1.5 / 24)
    window = history_of(hall.window()).of_forecaster(ZONE, model)
    load = window["co2_load"][-1]

    def fresh_air(entries, spread):
        bands = {
            "passengers": np.full((8, 3), entries),
            "co2_load": np.tile([load - spread, load, load + spread], (8, 1)),
        }
        forecast = Forecast(window.end, STEP_S, bands, "cascade", None)
        monkeypatch.setattr(forecaster, "forecast", lambda *_: (forecast, None))
        return one_cycle(zone_with(model), hall).command.ventilation

    assert fresh_air(500.0, 10) > fresh_air(200.0, 10) + 0.1
    assert fresh_air(200.0, 300) > fresh_air(200.0, 10) + 0.03


def test_a_gate_that_stops_counting_does_not_starve_the_crowd_of_air():
    hall, zone, state = commissioned(*WINTER).run(0.25), zone_with(model_of(*WINTER)), State()
    for step in range(5 * HOUR):
        window = hall.window()
        window["passengers"][-step - 1 :] = 0
        decision, state = decided(zone, state, window, hall.time)
        hall.step(*decision.command.temperatures, decision.command.ventilation)
    assert hall.truth("co2", 5 / 24).max() < 1150


def test_a_lockout_and_a_range_bound_what_is_stored():
    hall, model = commissioned(*HUMID), model_of(*HUMID)
    season = {"first": "07-01", "last": "07-31", "cooling": False}
    locked = one_cycle(zone_with(model, bands={"open": BAND, "seasons": [season]}), hall)
    assert {step.cooling_setpoint for step in locked.plan} == {32}
    decisions = hall.follow(zone_with(model, limits={"cooling_range": [22, 32]}), 0.3)
    assert 22 <= min(decision.command.cooling_setpoint for decision in decisions) < BAND[1]


def test_few_changes_a_day_are_kept_to():
    decisions = commissioned(*WINTER).follow(zone_with(model_of(*WINTER), limits={"changes_a_day": 12}), 2)
    moved = np.diff([decision.command.temperatures for decision in decisions], axis=0).any(axis=1)
    assert moved.sum() <= 2.5 * 12


def test_a_slow_solve_falls_back_to_the_rule(monkeypatch):
    hall = commissioned(*WINTER).run(0.5)
    monkeypatch.setattr(linear, "MAX_ITERATIONS_PER_ROW", 0)
    decision = one_cycle(zone_with(model_of(*WINTER)), hall)
    assert decision.planner.startswith("rule: ") and "limit reached" in decision.planner
    assert decision.plan == one_cycle(zone_with(None), hall).plan


@pytest.mark.parametrize(
    ("silent", "planner"),
    [
        ("outdoor_temperature", "rule: no recent outdoor_temperature"),
        ("power_kw", "optimiser"),
        ("passengers", "optimiser"),
        ("outdoor_pm25", "optimiser"),
    ],
)
def test_a_silent_input_leaves_the_plant_under_control(silent, planner):
    hall = commissioned(*WINTER).run(0.5)
    window = hall.window()
    window[silent][-20:] = np.nan
    decision = one_cycle(zone_with(model_of(*WINTER)), hall, window)
    assert decision.planner == planner and decision.command.heating_setpoint >= BAND[0]


def test_it_plans_from_an_hour_of_readings_and_falls_back_on_none():
    hall, zone = commissioned(*WINTER).run(0.5), zone_with(model_of(*WINTER))
    assert one_cycle(zone, hall, hall.window().tail(HOUR)).planner == "optimiser"
    empty = one_cycle(zone, hall, replace(hall.window(), series={}))
    assert empty.command is None and empty.planner.startswith("rule: no recent temperature")


def test_a_restart_from_the_stored_state_plans_the_same():
    hall, zone = commissioned(*HUMID).run(0.3), zone_with(model_of(*HUMID))
    first, state = decided(zone, State(), hall.window(), hall.time)
    hall.step(*first.command.temperatures, first.command.ventilation)
    restored = replace(state, control=ControlState.model_validate_json(state.control.model_dump_json()))
    plans = [decided(zone, each, hall.window(), hall.time)[0].plan for each in (state, restored)]
    assert plans[0] == plans[1]
    assert sum(len(row.control) for row in as_rows(zone.system, state, hall.time).values()) < 1500


def test_a_model_that_knows_too_little_is_probed_within_the_band():
    vague = model_of(*WINTER).model_copy(update={"wants_probes": True})
    hall = commissioned(*WINTER).run(19 / 24)
    decisions = hall.follow(zone_with(vague, tariff={}), 1 + 4 / 24)
    probed = [decision.command for decision in decisions if "probing" in decision.reason]
    assert 0 < len(probed) <= 2 * HOUR + 1
    assert {command.temperatures for command in probed} == {(BAND[0] + 1, BAND[1])}
