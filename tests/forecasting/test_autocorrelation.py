import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.forecasting.features.last_week import OFFSETS, SPANS, autocorrelations


def figures(past, step_s=300):
    """Rows for the next move, the next swing, a day later and two days later."""
    return autocorrelations(past, step_s).reshape(4, len(SPANS))


def test_days_that_repeat_are_told_from_days_that_alternate():
    day = np.random.default_rng(0).normal(size=96)
    same, mirrored = (np.resize(days, len(OFFSETS)) for days in (day, np.append(day, -day)))
    assert figures(same)[2:] == pytest.approx(1, abs=1e-4)
    assert figures(mirrored)[2:, 0] == pytest.approx([-1, 1], abs=1e-4)


def test_a_trend_is_told_from_a_zigzag_and_an_empty_past_says_nothing():
    steps = np.arange(len(OFFSETS), dtype=float)
    assert figures(steps)[0] == pytest.approx(1) and figures(steps % 2)[0] == pytest.approx(-1)
    assert not figures(steps * np.nan).any()


@given(st.integers(0, 1_000), st.floats(0, 1), st.sampled_from([1, 60, 300, 3_600, 86_400]))
def test_figures_stay_in_range_at_any_step_and_with_any_gaps(seed, lost, step_s):
    random = np.random.default_rng(seed)
    past = np.where(random.random(len(OFFSETS)) < lost, np.nan, random.standard_cauchy(len(OFFSETS)))
    assert (np.abs(figures(past, step_s)) <= 1).all()
