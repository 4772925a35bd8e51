"""The published forecasts follow the set-points that will be in force."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.cycle import State, cycle
from edge_agent.forecasting.combination import Candidates, Combiner, Target
from edge_agent.forecasting.forecast import symmetric_bands
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.supervision.zone_watch import ZoneInputs
from tests.bundles import small_bundle
from tests.control.hall import STEP_S, TARIFF, WINTER, ZONE, commissioned, model_of, zone_with

CO2 = Target("hall", "co2", True)
WARMER = {"bands": {"open": (22, 25)}}  # than the 19 °C that the plant's own control holds


def with_bundle(**changes):
    return replace(zone_with(model_of(*WINTER), **changes), bundles={ZONE: load_bundle(small_bundle(3_600))})


def outcome_at(hour, served, hold=None):
    hall = commissioned(*WINTER).run(hour / 24)
    return cycle(served, State(), {ZONE: hall.window()}, hall.time, {ZONE: ZoneInputs(hold)})


@pytest.mark.parametrize("optimiser", [True, False])
def test_the_air_follows_the_plan_only_while_it_is_sent(optimiser):
    active, shadow = (with_bundle(**WARMER, optimiser=optimiser, mode=mode) for mode in ("active", "shadow"))
    sent, advised, released = outcome_at(11, active), outcome_at(11, shadow), outcome_at(11, active, "fire")
    assert sent.forecasts[ZONE].bands["temperature"][-1, 1] > 21.3
    assert set(sent.forecasts[ZONE].given.values()) == {"plan"}
    assert sent.forecasts[ZONE].given.keys() >= {"temperature", "humidity", "co2", "pm25", "power_kw"}
    for each in (advised, released):
        assert each.decision.zones[ZONE].plan[-1].heating_setpoint >= 22
        assert each.forecasts[ZONE].bands["temperature"][-1, 1] < 20.3
        assert set(each.forecasts[ZONE].given.values()) == {"plant"}
    assert (sent.power is not None) == optimiser


def test_in_shadow_mode_the_plant_starts_when_it_did_on_earlier_days():
    power_kw = outcome_at(4, with_bundle(mode="shadow")).forecasts[ZONE].bands["power_kw"][:, 1]
    assert power_kw[4:].mean() > power_kw[:4].mean() + 10  # its time clock switches at 05:00


def test_a_baseline_zone_keeps_its_air_forecast_and_gains_that_of_its_meter():
    modelled, plain = (outcome_at(11, zone_with(each, **WARMER)) for each in (model_of(*WINTER), None))
    assert modelled.forecasts[ZONE].given == {"power_kw": "plan"} and not plain.forecasts[ZONE].given
    for channel, band in plain.forecasts[ZONE].bands.items():
        np.testing.assert_allclose(modelled.forecasts[ZONE].bands[channel], band)


def test_the_forecasts_and_the_planned_cost_come_true_under_the_plan():
    hall, served, state, outcomes = commissioned(*WINTER), with_bundle(), State(), []
    for _ in range(96):
        outcomes.append(cycle(served, state, {ZONE: hall.window()}, hall.time))
        state, command = outcomes[-1].state, outcomes[-1].decision.zones[ZONE].command
        hall.step(*command.temperatures, command.ventilation)
    for channel in ("temperature", "co2", "power_kw"):
        truth = hall.truth(channel, 1)
        medians = np.array([each.forecasts[ZONE].bands[channel][3, 1] for each in outcomes[1:-3]])
        assert np.abs(medians - truth[4:]).mean() < 0.6 * np.abs(truth[:-4] - truth[4:]).mean(), channel
    hours = list(outcomes[0].power.by_hour(6).values())
    assert [each["cost_per_h"] / each["plant_kw"] for each in hours[:24]] == pytest.approx(TARIFF, rel=1e-3)
    assert outcomes[0].power.cost == pytest.approx(sum(each["cost_per_h"] for each in hours))
    paid = hall.cost(1) * STEP_S / 3_600
    assert sum(each["cost_per_h"] for each in hours[:24]) == pytest.approx(paid, rel=0.2)


def combined(steps, good, restart=False):
    """Of a random walk, one candidate knows the future but for noise. Gives the 12th lead, and the truth."""
    random, combiner, bands = np.random.default_rng(0), Combiner.resumed(None, 300, (CO2,)), []
    truth = 3_000 + np.cumsum(random.normal(0, 10, steps + 25))
    for step in range(steps):
        knows, guesses = (truth[step : step + 25] + random.normal(0, size, 25) for size in (3, 60))
        simulated, median = (knows, guesses) if good == "simulation" else (guesses, knows)
        offered = Candidates(simulated, symmetric_bands(median[1:], np.full(24, 200.0)), *truth[[step, step]])
        band, combiner = combiner.advance(step * 300, {CO2: offered})
        combiner = Combiner.from_bytes(combiner.to_bytes()) if restart else combiner
        bands.append(band[CO2][11])
    return np.array(bands), truth[12 : steps + 12], combiner


@pytest.mark.parametrize("good", ["simulation", "statistics"])
def test_it_learns_which_forecast_to_follow_and_how_wide_to_be(good):
    bands, truth, combiner = combined(1_000, good)
    (low, median, high), truth = bands[400:].T, truth[400:]
    assert np.abs(median - truth).mean() < 4
    assert 0.74 < ((low <= truth) & (truth <= high)).mean() < 0.88
    assert combiner.health("hall", ["co2"])["skill_co2"] > 0.6


def test_it_learns_that_the_plant_is_slower_than_the_model():
    combiner, errors, leads = Combiner.resumed(None, 300, (CO2,)), [], np.arange(25)
    for step in range(600):
        truth, hasty = (1_000 + 300 * np.sin((step + pace * leads) / 15) for pace in (1, 2))
        persistence = symmetric_bands(np.full(24, truth[0]), np.full(24, 200.0))
        band, combiner = combiner.advance(step * 300, {CO2: Candidates(hasty, persistence, *truth[[0, 0]])})
        errors.append(abs(band[CO2][11, 1] - truth[12]))
    assert np.mean(errors[300:]) < 5


def test_it_learns_an_error_that_the_model_makes_at_the_same_hour_each_day():
    combiner, errors, leads = Combiner.resumed(None, 1_800, (CO2,)), [], np.arange(5)
    for step in range(14 * 48):
        truth = 600.0 + 100 * ((step + leads) % 48 >= 24)  # a rise at noon that neither forecast knows of
        flat = np.full(5, truth[0])
        offered = Candidates(flat, symmetric_bands(flat[1:], np.full(4, 20.0)), *truth[[0, 0]])
        band, combiner = combiner.advance(step * 1_800, {CO2: offered})
        errors.append(abs(band[CO2][2, 1] - truth[3]))
    assert max(errors[:48]) > 95 and max(errors[-48:]) < 25


def test_a_restart_changes_no_forecast():
    np.testing.assert_array_equal(*(combined(40, "simulation", restart)[0] for restart in (False, True)))


def test_what_was_learnt_outlasts_a_new_sensor_but_not_a_change_of_mode():
    learnt, dust = combined(40, "simulation")[2], Target("hall", "pm25", True)
    assert Combiner.resumed(learnt, 300, (dust, CO2)).health("hall", ["co2"]) == learnt.health(
        "hall", ["co2"]
    )
    assert not Combiner.resumed(learnt, 300, (CO2._replace(commanded=False),)).health("hall", ["co2"])


@settings(max_examples=30)
@given(st.data())
def test_a_damaged_state_is_refused(data):
    whole = Combiner.resumed(None, 300, (CO2,)).to_bytes()
    place = data.draw(st.integers(7, len(whole) - 1))
    for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
        with pytest.raises(ValueError, match="damaged"):
            Combiner.from_bytes(damaged)
