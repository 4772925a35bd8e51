"""The flow forecast that the daemon runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.passengers.flow import MAX_HISTORY_STEPS, forecast_flow, history_steps
from tests.passengers.made import daily_shape

START = 1_785_542_400  # 2026-08-01, so that long windows cross Europe's change of clocks on October 25
PARIS = Calendar("Europe/Paris", "FR")


def station(days, step_s=3600, calendar=PARIS):
    """The counts, and their true means."""
    local = calendar.local(START + step_s * np.arange(days * DAY_S // step_s))
    means = daily_shape(local % DAY_S / 3600) * np.where(calendar.is_workday(local // DAY_S), 1, 0.4)
    counts = np.random.default_rng(0).poisson(means).astype(float)
    return Window(START, step_s, len(counts), {"passengers": counts}), means


def miss(window, means, calendar, first_day, last_day):
    origins = np.arange(first_day * 24, last_day * 24)
    return (
        np.abs(forecast_flow(window, calendar, origins, 1)[:, 0] - means[origins]).sum()
        / means[origins].sum()
    )


def test_it_follows_local_time_through_a_change_of_clocks():
    assert miss(*station(92), PARIS, 85, 91) < 0.03


def test_it_knows_holidays_and_make_up_working_days():
    china = Calendar("Asia/Shanghai", "CN")
    assert miss(*station(75, calendar=china), china, 60, 72) < 0.03


@pytest.mark.parametrize(("step_s", "days"), [(3600, 90), (300, 31), (420, 31), (60, 9), (10, 1)])
def test_a_sliding_window_gives_what_the_whole_history_gives(step_s, days):
    window, _ = station(days, step_s)
    window["passengers"][np.random.default_rng(1).random(window.steps) < 0.1] = np.nan
    origins = window.steps - np.array([100, 99, 1, 0])
    assert history_steps(step_s) <= MAX_HISTORY_STEPS
    for origin, whole in zip(origins, forecast_flow(window, PARIS, origins, 6), strict=True):
        seen = window.slid_to(START + origin * step_s, history_steps(step_s))
        assert forecast_flow(seen, PARIS, np.array([seen.steps]), 6)[0] == pytest.approx(whole)


def test_a_busy_morning_raises_the_next_hours():
    window, means = station(24)
    busy = np.random.default_rng(2).lognormal(0, 0.15, 24).repeat(24)
    busy[-24:] = 1.4
    window["passengers"][:] *= busy
    origin = window.steps - 7
    forecast = forecast_flow(window, PARIS, np.array([origin]), 2)[0]
    assert forecast / means[origin:][:2] == pytest.approx(1.4, abs=0.15)


def test_on_the_first_day_it_repeats_the_latest_counts_and_before_that_it_cannot_tell():
    window = Window(START, 900, 4, {"passengers": np.array([np.nan, 10, 20, 40])})
    forecast = forecast_flow(window, PARIS, np.array([0, 1, 4]), 2)
    np.testing.assert_array_equal(forecast, [[np.nan] * 2, [np.nan] * 2, [30, 30]])


def test_it_makes_no_claim_for_hours_that_are_never_counted():
    window, _ = station(10, calendar=Calendar())
    window["passengers"][np.arange(window.steps) % 24 >= 22] = np.nan
    forecast = forecast_flow(window, Calendar(), np.array([9 * 24 + 21]), 4)[0]
    assert np.isnan(forecast).tolist() == [False, True, True, False]


@settings(max_examples=30)
@given(st.lists(st.sampled_from([np.nan, 0, 0, 3, 1e6]), min_size=1, max_size=60), st.data())
def test_any_counts_give_forecasts_that_are_counts_and_ignore_what_comes_later(counts, data):
    window = Window(START, 14_400, len(counts), {"passengers": np.array(counts, float)})
    origin = np.array([data.draw(st.integers(0, len(counts)))])
    forecast = forecast_flow(window, PARIS, origin, 3)
    assert not (np.isinf(forecast) | (forecast < 0)).any()
    earlier = window.between(START, START + origin[0] * window.step_s)
    np.testing.assert_allclose(forecast_flow(earlier, PARIS, origin, 3), forecast)
