import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.forecasting.calibration import COLUMNS, OnlineCalibrator
from edge_agent.forecasting.raw_forecast import RawForecast

STEP_S = 300


def fresh(targets=("co2",)):
    return OnlineCalibrator.fresh("model", STEP_S, {name: np.zeros((5, COLUMNS)) for name in targets})


def serve(live, values, centres, half_width, first=1):
    """Issue a forecast after each value. `centres(step)` gives its 24 medians."""
    served, yes = [], np.array([True])
    for step in range(first, len(values) - 24):
        last = values[step - 1 : step]
        bands = centres(step)[None, :, None] + np.array([-half_width, 0, half_width])
        corrected, live = live.advance(RawForecast(step * STEP_S, "cascade", last, last, bands, yes, yes))
        served.append((corrected[0], values[step : step + 24]))
    bands, measured = map(np.array, zip(*served, strict=True))
    return bands, measured, live


def walk(steps):
    return np.random.default_rng(0).normal(size=steps).cumsum()


def test_a_good_model_is_served_unblended():
    values = walk(300)
    bands, measured, live = serve(fresh(), values, lambda step: values[step : step + 24], 1)
    np.testing.assert_allclose(bands[-1, :, 1], measured[-1], atol=1e-4)
    assert live.health()["skill"] == pytest.approx(1) and not live.demoted


def test_a_model_that_overshoots_is_halved():
    values = walk(300)
    bands, measured, _ = serve(
        fresh(), values, lambda step: 1.9 * values[step : step + 24] - 0.9 * values[step - 1], 1
    )
    assert np.abs(bands[-50:, :, 1] - measured[-50:]).mean() < 0.2


def test_a_stale_model_is_demoted_to_the_last_reading_and_restored_when_it_recovers():
    values = walk(900)
    bands, _, live = serve(fresh(), values[:200], lambda step: np.full(24, values[step - 1] + 5), 1)
    assert live.health()["demoted"] == 1
    assert (bands[-1, :, 1] == values[174]).all()
    _, _, live = serve(live, values, lambda step: values[step : step + 24], 1, first=176)
    assert live.health()["demoted"] == 0


@pytest.mark.parametrize("half_width", [0.4, 4.0])
def test_bands_of_the_wrong_width_come_to_hold_four_fifths(half_width):
    values = np.random.default_rng(0).normal(size=5_000)
    bands, measured, _ = serve(fresh(), values, lambda step: np.zeros(24), half_width)
    held = (bands[..., 0] <= measured) & (measured <= bands[..., 2])
    assert 0.76 < held[-1_000:].mean() < 0.84


def test_a_forecast_from_before_an_outage_is_not_scored_against_a_later_step():
    values = walk(200)
    _, _, live = serve(fresh(), values[:100], lambda step: values[step : step + 24], 1)
    _, _, later = serve(live, values[:149], lambda step: values[step : step + 24], 1, first=124)
    np.testing.assert_array_equal(later.tallies, live.tallies)


def test_the_largest_state_is_small_enough_to_write_every_cycle():
    live = fresh([f"target{n}" for n in range(12)])
    for array in (live.pending, live.tallies):
        array[:] = np.random.default_rng(0).normal(size=array.shape)
    assert len(live.to_bytes()) < 12_000


@given(st.integers(0, 10_000), st.integers(1, 255), st.booleans())
def test_damaged_bytes_are_refused_or_harmless(place, flip, cut):
    sound = fresh().to_bytes()
    damaged, place = bytearray(sound), place % len(sound)
    damaged[place] ^= flip
    try:
        read = OnlineCalibrator.from_bytes(sound[:place] if cut else bytes(damaged))
    except ValueError:
        return
    assert not cut and read.to_bytes() == sound  # a padding bit
