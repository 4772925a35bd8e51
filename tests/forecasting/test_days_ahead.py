"""The two-day forecast: what it learns of a site, how it is served, and what the planner takes from it."""

import shutil
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.config import load_config
from edge_agent.control.mpc.peaks import peak_charges, peaks_so_far
from edge_agent.control.mpc.profiles import Hourly, Profiles
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.errors import BundleError
from edge_agent.core.outlook import OutlookSeries
from edge_agent.core.window import Window
from edge_agent.cycle import State, cycle
from edge_agent.forecasting.days_ahead.features import HOUR_S, LEADS, build_features
from edge_agent.forecasting.days_ahead.forecaster import due_hour, forecast_days
from edge_agent.forecasting.days_ahead.model import DaysModel
from edge_agent.forecasting.days_ahead.profile import guesses
from edge_agent.forecasting.forecast import P50, symmetric_bands
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.forecasting.models.runtime import Booster, Network
from tests.bundles import SOURCES, cached
from tests.control.hall import STEP_S, WINTER, ZONE, commissioned, history_of, model_of, zone_with
from tests.synthetic import MONDAY, synthetic_history
from training.forecasting.days_ahead.profile_fit import fitted_target
from training.forecasting.days_ahead.site_training import train_days_ahead
from training.forecasting.days_ahead.stretch import fitted_stretch
from training.forecasting.fit import Building, fit_zone
from training.simulation.rig import Rig

TRAINED_DAYS = 70


@cache
def site():
    """Hourly. Its shops' air conditioning follows the weather, which changes from day to day."""
    random = np.random.default_rng(0)
    hours = synthetic_history(100, HOUR_S, channels=["passengers"])
    outdoors = 25 + np.repeat(random.normal(0, 5, 100), 24)
    other_kw = 50 + hours["passengers"] / 100 + 2 * (outdoors - 25) + random.normal(0, 1, hours.steps)
    return hours.with_series({"outdoor_temperature": outdoors, "other_kw": other_kw})


@cache
def model(days=TRAINED_DAYS):
    seen = site().between(MONDAY, MONDAY + days * DAY_S)
    trained = train_days_ahead(seen, ["passengers", "other_kw"], Calendar(), effort=0.1)
    return DaysModel(trained.targets, Network(trained.network), trained.booster and Booster(trained.booster))


def forecast_at(hour, window=None, served=None, **known):
    seen = (window or site()).between(MONDAY, hour)
    return forecast_days(served or model(), "v", seen, Calendar(), hour, **known).bands


def later_forecasts(name, **known):
    """Bands and the truth, for days that were not trained on."""
    hours = range(MONDAY + TRAINED_DAYS * DAY_S, site().end - LEADS * HOUR_S, 31 * HOUR_S)
    truth = [site().between(hour, hour + LEADS * HOUR_S)[name] for hour in hours]
    return np.array([forecast_at(hour, **known)[name] for hour in hours]), np.array(truth)


def test_passengers_beat_last_week_and_their_band_holds():
    bands, truth = later_forecasts("passengers")
    recent = site()["passengers"][-30 * 24 :]
    assert np.abs(bands[..., P50] - truth).mean() < 0.9 * np.abs(recent[168:] - recent[:-168]).mean()
    assert 0.7 < ((bands[..., 0] <= truth) & (truth <= bands[..., 2])).mean() < 0.9


def test_lightgbm_turns_the_outlook_into_load_and_does_no_harm_without_one():
    outlook = {"outdoor_temperature": OutlookSeries(site().times, site()["outdoor_temperature"], "pushed")}
    told, untold, network = (
        np.abs(bands[..., P50] - truth).mean()
        for known in ({"outlook": outlook}, {}, {"served": replace(model(), booster=None)})
        for bands, truth in [later_forecasts("other_kw", **known)]
    )
    assert told < 0.6 * network and untold < 1.1 * network


def test_the_profile_learns_the_week_and_only_from_years_the_season():
    random, steps = np.random.default_rng(0), 520 * 24
    hours = Window(MONDAY, HOUR_S, steps, {})
    market = 30.0 * (np.arange(steps) % 168 == 2 * 24 + 9)  # on Wednesdays at 09:00
    season = 10 * np.sin(2 * np.pi * hours.times / (365.25 * DAY_S))
    hours = hours.with_series({"other_kw": 50 + market + season + random.normal(0, 1, steps)})
    target, origin = fitted_target(hours, "other_kw", Calendar()), 400 * 24
    guessed = guesses([target], hours, Calendar(), np.array([origin]), np.arange(1, LEADS + 1)[None])
    np.testing.assert_allclose(guessed[0, 0, :, 0], (50 + market + season)[origin : origin + LEADS], atol=1.5)
    assert market[origin : origin + LEADS].any()
    assert not any(fitted_target(hours.tail(300 * 24), "other_kw", Calendar()).season)


@settings(max_examples=15, deadline=None)
@given(st.integers(1, 2_300))
def test_the_profiles_guesses_read_neither_the_future_nor_past_four_weeks_and_a_day(origin):
    calendar, leads = Calendar("Europe/Paris", "FR"), np.array([[1, 24, 25, LEADS]])
    window = site().between(MONDAY + origin * HOUR_S - 29 * DAY_S, MONDAY + origin * HOUR_S)
    whole, served = (
        guesses(model().targets, each, calendar, np.array([at]), leads)
        for each, at in ((site(), origin), (window, window.steps))
    )
    np.testing.assert_allclose(whole, served, rtol=1e-12)


def test_the_band_widens_in_the_hours_that_vary_and_narrows_in_the_others():
    kinds = np.arange(9_600) % 24
    measured = np.random.default_rng(0).normal(0, np.where(kinds < 6, 0.5, 1.5))
    bands = symmetric_bands(np.zeros(kinds.size), np.full(kinds.size, 1.28))
    long, short = (fitted_stretch("other_kw", bands, measured, kinds, days) for days in (400, 3))
    assert (long[:6] < 0.8).all() and (long[6:24] > 1.25).all()
    np.testing.assert_allclose(short, 1, atol=0.07)


def test_expected_passengers_raise_the_forecast_and_never_lower_it():
    hour, expected = MONDAY + 80 * DAY_S, np.full(24, np.nan)
    expected[[3, 8]] = 9_000, 1
    usual, told = (forecast_at(hour, expected_passengers=each)["passengers"] for each in (None, expected))
    assert told[3, P50] == pytest.approx(9_000)
    np.testing.assert_array_equal(np.delete(told, 3, axis=0), np.delete(usual, 3, axis=0))


def test_a_short_history_gets_the_network_alone_and_a_silent_series_no_forecast():
    assert model(5).booster is None
    hour, other_kw = MONDAY + 5 * DAY_S, site()["other_kw"].copy()
    other_kw[4 * 24 :] = np.nan
    bands = forecast_at(hour, site().with_series({"other_kw": other_kw}), model(5))
    assert bands.keys() == {"passengers"} and (np.diff(bands["passengers"]) >= 0).all()


@settings(max_examples=15, deadline=None)
@given(st.integers(1, 2_300))
def test_features_read_neither_the_future_nor_past_four_weeks_and_a_day(origin):
    calendar, leads = Calendar("Europe/Paris", "FR"), np.array([[1, 24, 25, LEADS]])
    end = MONDAY + origin * HOUR_S
    window = site().between(end - 29 * DAY_S, end)
    whole, served = (
        build_features(["passengers"], each, calendar, np.array([at]), leads)
        for each, at in ((site(), origin), (window, window.steps))
    )
    for first, second in zip(vars(whole).values(), vars(served).values(), strict=True):
        np.testing.assert_array_equal(first, second)


@given(st.text(min_size=1), st.sampled_from([1, 60, 300, 900, 3_600]), st.integers(0, 10**6))
def test_a_forecast_that_is_not_yet_due_covers_two_days(zone, step_s, step):
    now = MONDAY + step * step_s
    hour = due_hour(zone, now, step_s)
    assert hour % HOUR_S == 0 and hour <= now <= hour + LEADS * HOUR_S - 2 * DAY_S


def test_the_planner_keeps_the_shape_within_an_hour_and_takes_the_forecasts_level():
    lamps = np.tile(np.where(np.arange(288) % 12 < 3, 14.0, 10.0), 8)[:-5]
    window = Window(MONDAY, 300, lamps.size, {})
    profiles = Profiles(window, Calendar(), window.end + 300 * np.arange(576))
    hourly = Hourly(window.end // HOUR_S * HOUR_S, np.full((LEADS, 3), 31.0))
    usual, forecast = (profiles.extend(lamps, None, 0.1, profiles.by_kind, each) for each in (None, hourly))
    np.testing.assert_allclose(forecast[24:], usual[24:] + 20, atol=0.01)


def hall_bundle():
    def write(folder):
        building = Building(model_of(*WINTER), may_identify=False)
        fit_zone(history_of(commissioned(*WINTER).window()), ZONE, folder, building, effort=0.02)

    return cached("days-ahead", (*SOURCES, "tests/control/hall.py"), write)


def test_a_cycle_makes_it_once_an_hour_and_a_restart_makes_the_same():
    hall, state, made = commissioned(*WINTER), State(), []
    served = replace(zone_with(model_of(*WINTER)), bundles={ZONE: load_bundle(hall_bundle())})
    for _ in range(8):
        state = cycle(served, state, {ZONE: hall.run(STEP_S / DAY_S).window()}, hall.time).state
        made.append(state.days_ahead[ZONE])
    assert len({id(each) for each in made}) == len({each.issued_at for each in made}) in (2, 3)
    assert made[-1].bands.keys() == {"passengers", "co2_load", "heat_residual"}
    again = cycle(served, State(), {ZONE: hall.window()}, hall.time).state.days_ahead[ZONE]
    for name, band in made[-1].bands.items():
        np.testing.assert_allclose(again.bands[name], band, rtol=1e-3, atol=1e-2)


def test_the_daemon_writes_each_new_forecast_to_influxdb(tmp_path, influxdb):
    (tmp_path / "station.toml").write_text(
        f"""station = {{ name = "s", timezone = "UTC", step_seconds = {STEP_S} }}
        mqtt.url = "mqtt://127.0.0.1"
        influxdb = {{ url = "{influxdb.url}", bucket = "station" }}
        zones.{ZONE} = {{ bundle = "{hall_bundle()}", sensors = [{{ topic = "a" }}] }}"""
    )
    seen = commissioned(*WINTER).window().tail(3 * 96)
    with closing(Rig(load_config(tmp_path / "station.toml"), seen.start)) as rig:
        for time, entries in zip(seen.times.tolist(), seen["passengers"].tolist(), strict=True):
            rig.clock.advance_to(time + 1)
            rig.deliver("a", {"temperature": 20 + entries / 100, "passengers": entries})
        rig.clock.advance_to(seen.end + STEP_S - 1)
        assert rig.tick() and rig.drain()
    rows = influxdb.query("SELECT passengers_p50 FROM forecast_days")
    daily = sum(row["passengers_p50"] for row in rows[:24])
    assert len(rows) == LEADS and daily == pytest.approx(seen["passengers"].sum() / 3, rel=0.3)


def test_a_wider_band_keeps_more_back_and_makes_a_peak_less_certain():
    hall, tariff = commissioned(*WINTER), {"per_kwh": 0.2, "demand": [{"per_kw": 20}]}
    served = replace(zone_with(model_of(*WINTER), tariff=tariff), bundles={ZONE: load_bundle(hall_bundle())})
    readings = {ZONE: hall.window()}
    state = cycle(served, State(), readings, hall.time).state

    def planned(half_width):
        made = state.days_ahead[ZONE]
        medians = {name: band[:, P50] for name, band in made.bands.items()} | {"other_kw": np.zeros(LEADS)}
        bands = {name: symmetric_bands(each, np.full(LEADS, half_width)) for name, each in medians.items()}
        given = replace(state, days_ahead={ZONE: replace(made, bands=bands)})
        inputs = cycle(served, given, readings, hall.time).decision.optimised.inputs
        [charge] = peak_charges(inputs, peaks_so_far(inputs, None), None)
        return inputs.disturbances, [piece[2] for piece in charge.pieces[1:-1]]

    (sure, sure_prices), (unsure, unsure_prices) = planned(0.1), planned(12.8)
    np.testing.assert_allclose(unsure.other_kw - sure.other_kw, 2 * 10, atol=0.3)
    assert unsure.stages.zones[ZONE].heating_max_kw[-1] < sure.stages.zones[ZONE].heating_max_kw[-1] - 12
    assert unsure.air[ZONE].ventilation_max.mean() < sure.air[ZONE].ventilation_max.mean()
    assert np.diff(unsure_prices).max() < np.diff(sure_prices).max()


def test_zones_share_one_network_and_a_damaged_one_is_refused(tmp_path):
    folder = shutil.copytree(hall_bundle(), tmp_path / "bundle")
    first, second = load_bundle(hall_bundle()), load_bundle(folder)
    assert first.days.network is second.days.network
    (folder / "days-network.onnx").write_bytes(b"x")
    with pytest.raises(BundleError, match=r"days-network\.onnx is damaged"):
        load_bundle(folder)
