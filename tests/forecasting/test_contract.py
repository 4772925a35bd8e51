"""What every forecaster promises, whatever its method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import AIR, CHANNELS
from edge_agent.core.window import Window
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.calibration import OnlineCalibrator
from edge_agent.forecasting.models.bundle import load_bundle
from tests.bundles import small_bundle
from tests.synthetic import MONDAY, synthetic_history
from training.evaluation.replay import forecasts

FORECASTERS = {
    "baseline": None,
    "cascade": (300, "cascade"),
    "hourly cascade": (3_600, "cascade"),
    "paper": (300, "paper"),
    "lstm": (300, "lstm"),
}
CALENDAR = Calendar()
HISTORY = synthetic_history(45, channels=(*AIR, "passengers", "outdoor_temperature"), seed=1, missing=0.02)


@pytest.fixture(scope="module", params=FORECASTERS)
def bundle(request):
    made_by = FORECASTERS[request.param]
    return made_by and load_bundle(small_bundle(*made_by))


def assert_sound(forecast):
    for name, band in forecast.bands.items():
        assert band.shape == (24, 3)
        assert (np.diff(band) >= 0).all()
        assert band.min() >= CHANNELS[name].low and band.max() <= CHANNELS[name].high


def test_a_restarted_cycle_with_a_sliding_window_equals_replay(bundle):
    live, steps = None, forecaster.window_steps(bundle, 300)
    assert steps < HISTORY.steps - 40
    for replayed in forecasts(bundle, HISTORY, HISTORY.end - 40 * 300):
        served, live = forecaster.forecast(bundle, HISTORY.slid_to(replayed.issued_at, steps), CALENDAR, live)
        live = OnlineCalibrator.from_bytes(live.to_bytes())
        assert (served.source, served.bands.keys()) == (replayed.source, set(HISTORY.series))
        for name, band in served.bands.items():
            np.testing.assert_allclose(band, replayed.bands[name], rtol=1e-9)


def test_later_readings_change_no_earlier_forecast(bundle):
    start = HISTORY.end - 60 * 300
    shorter = list(forecasts(bundle, HISTORY.between(HISTORY.start, start + 20 * 300), start))
    assert len(shorter) == 21
    for short, full in zip(shorter, forecasts(bundle, HISTORY, start), strict=False):
        for name, band in full.bands.items():
            np.testing.assert_allclose(band, short.bands[name], rtol=1e-9)


def test_forecasting_changes_neither_the_window_nor_the_scores(bundle):
    window = HISTORY.slid_to(HISTORY.end, 600)
    _, live = forecaster.forecast(bundle, window.between(window.start, window.end - 300), CALENDAR)
    before = live.to_bytes(), window["co2"].tobytes()
    first, second = (forecaster.forecast(bundle, window, CALENDAR, live)[0] for _ in range(2))
    assert (live.to_bytes(), window["co2"].tobytes()) == before
    np.testing.assert_array_equal(first.bands["co2"], second.bands["co2"])


@pytest.mark.parametrize("lost", AIR)
def test_a_lost_channel_has_no_band_and_the_others_go_on(bundle, lost):
    silent = np.append(HISTORY[lost][:-24], np.full(24, np.nan))
    forecast, _ = forecaster.forecast(bundle, HISTORY.with_series({lost: silent}), CALENDAR)
    assert forecast.bands.keys() == set(HISTORY.series) - {lost}
    assert f"no-{lost if bundle else 'bundle'}" in forecast.source
    assert_sound(forecast)


@pytest.mark.parametrize("steps", [0, 1, 50])
def test_an_empty_window_gives_a_labelled_forecast_of_nothing(bundle, steps):
    forecast, _ = forecaster.forecast(bundle, Window(MONDAY, 300, steps, {}), CALENDAR)
    assert not forecast.bands
    assert forecast.source.startswith("baseline:")


def test_a_first_reading_is_repeated_with_a_band(bundle):
    forecast, _ = forecaster.forecast(bundle, Window(MONDAY, 300, 1, {"co2": np.array([600.0])}), CALENDAR)
    low, centre, high = forecast.bands["co2"].T
    assert forecast.source.startswith("baseline:")
    assert (centre == 600).all() and (low < 600).all() and (high > 600).all()


@settings(max_examples=20)
@given(st.lists(st.sampled_from([0.0, 1.0, 0.5, 1e-9, np.nan]), min_size=1, max_size=8), st.integers(1, 60))
def test_bands_stay_ordered_and_in_range_on_extreme_readings(bundle, shares, repeats):
    shares = np.repeat(shares, repeats)
    series = {name: each.low + shares * (each.high - each.low) for name, each in CHANNELS.items()}
    forecast, _ = forecaster.forecast(bundle, Window(MONDAY, 300, len(shares), series), CALENDAR)
    assert set(AIR) <= forecast.bands.keys() or np.isnan(shares[-24:]).all()
    assert_sound(forecast)


def test_expected_passengers_are_served_as_given_and_not_scored(bundle):
    expected = np.full(288, 5_000.0)
    earlier = HISTORY.between(HISTORY.start, HISTORY.end - 300)
    forecast, live = forecaster.forecast(bundle, earlier, CALENDAR, None, expected)
    assert (forecast.bands["passengers"][:, 1] == 5_000).all()
    assert "skill_passengers" not in forecaster.forecast(bundle, HISTORY, CALENDAR, live)[1].health()
