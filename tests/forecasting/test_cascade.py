"""The default method, on days that it was not trained on."""

from dataclasses import replace

import numpy as np
import pytest

from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.lookback import quantiles
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.forecasting.models.coarse import coarsened, refined
from tests.bundles import small_bundle
from tests.synthetic import synthetic_history
from training.evaluation.backtest import mean_ratio, scored_rows, scores
from training.evaluation.replay import forecasts

HISTORY = synthetic_history(10, seed=2)


def ratio_to_persistence(bundle, seen):
    return mean_ratio(scores(scored_rows(forecasts(bundle, seen, seen.end - 86_400), HISTORY), ["channel"]))


@pytest.mark.parametrize("step_s", [300, 3_600])
def test_it_beats_the_last_reading_every_five_minutes(step_s):
    assert ratio_to_persistence(load_bundle(small_bundle(step_s)), HISTORY) < 0.55


def test_it_still_does_with_a_fifth_of_the_readings_dropped():
    assert ratio_to_persistence(load_bundle(small_bundle()), synthetic_history(10, seed=2, missing=0.2)) < 0.6


def test_the_baseline_learns_the_daily_pattern_in_service():
    assert ratio_to_persistence(None, HISTORY) < 0.8


@pytest.mark.parametrize(
    ("kept", "blanked", "source"),
    [
        (2_000, slice(0), "cascade"),
        (2_000, slice(-1, None), "cascade:gaps"),
        (2_000, slice(-12, -6), "cascade:gaps"),
        (2_000, slice(-24, None), "cascade:no-co2"),
        (20, slice(0), "cascade:cold-start"),
        (2, slice(0), "baseline:too-little-data"),
    ],
)
def test_the_source_says_what_degrades_a_forecast(kept, blanked, source):
    window = HISTORY.slid_to(HISTORY.end, kept)
    window["co2"][blanked] = np.nan
    assert forecaster.forecast(load_bundle(small_bundle()), window, Calendar())[0].source == source


def test_a_model_keeps_the_clock_that_it_was_trained_with():
    bundle = load_bundle(small_bundle())
    utc, local = (
        forecaster.forecast(bundle, HISTORY, Calendar(zone))[0] for zone in ("UTC", "Asia/Shanghai")
    )
    np.testing.assert_array_equal(utc.bands["co2"], local.bands["co2"])


def test_scores_of_another_model_are_dropped():
    bundle = load_bundle(small_bundle())
    _, own = forecaster.forecast(bundle, HISTORY, Calendar())
    _, live = forecaster.forecast(
        bundle, HISTORY, Calendar(), replace(own, model="older", tallies=own.tallies * 0)
    )
    assert live.health() == own.health()


def test_coarse_steps_trail_the_latest_reading():
    window = Window(0, 300, 5, {"co2": np.array([1.0, 2, 4, np.nan, 9]), "passengers": np.ones(5)})
    means = coarsened(window, window.series, 2, window.end)
    assert (means.end, means["co2"].tolist(), means["passengers"].tolist()) == (1_500, [1, 3, 9], [2, 2, 2])


def test_an_hourly_forecast_of_a_ramp_is_the_same_ramp_every_five_minutes():
    hourly_means = np.array([[6.5], [18.5]]) + np.array([-1, 0, 1])
    bands = refined(hourly_means, np.array(0.0), 300, 12)
    np.testing.assert_allclose(bands[:18, 1], np.arange(1, 19))
    assert 0 < bands[0, 2] - bands[0, 1] < bands[5, 2] - bands[5, 1]


def test_quantiles_of_gappy_rows_agree_with_numpy():
    random = np.random.default_rng(0)
    values = np.where(random.random((30, 17)) < 0.4, np.nan, random.normal(size=(30, 17)))
    np.testing.assert_allclose(quantiles(values, (0.1, 0.5)), np.nanquantile(values, (0.1, 0.5), axis=1).T)
