import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.calendar import Calendar
from edge_agent.forecasting.features.earlier_days import BEFORE, SPANS, EarlierDays
from edge_agent.forecasting.features.past import KNOTS
from tests.synthetic import MONDAY

LEVEL = len(KNOTS)
MATCH = slice(LEVEL + len(BEFORE), LEVEL + len(BEFORE) + len(SPANS))
UNIT = np.ones((1, 1))


def earlier(values, step_s=300, origin=None, start=MONDAY, timezone="UTC"):
    origins = np.array([len(values) if origin is None else origin])
    return EarlierDays(values[None], origins, start + origins * step_s, step_s, KNOTS, Calendar(timezone))


def test_earlier_days_follow_the_wall_clock_across_its_change():
    start = MONDAY + 78 * 86_400  # clocks go forward five days later
    times = start + 3_600 * np.arange(6 * 24 + 5)
    rush = (Calendar("Europe/Paris").local(times) % 86_400 == 7 * 3_600) * 100.0
    days = earlier(rush, 3_600, start=start, timezone="Europe/Paris")
    assert days.usual()[0].last_week[0, 0, :2].tolist() == [100, 0]
    assert days.each(UNIT)[0, 0, :6, :2].tolist() == [[100, 0]] * 6


def test_a_day_that_today_repeats_is_marked_and_shows_what_followed():
    two_days = np.random.default_rng(0).normal(size=2 * 288).cumsum()
    values, origin = np.resize(two_days, 9 * 288), 8 * 288 + 100
    yesterday, twin = earlier(values, origin=origin).each(UNIT)[0, 0, :2]
    assert twin[:LEVEL] * np.sqrt(KNOTS) == pytest.approx(values[origin + KNOTS - 1] - values[origin - 1])
    assert twin[LEVEL] == 0 and twin[MATCH] == pytest.approx(2, abs=1e-4)
    assert yesterday[MATCH][-1] < 1


def test_days_before_the_history_count_as_unmeasured():
    measured = earlier(np.arange(2.5 * 288)).each(UNIT)[0, 0, :, -1]
    assert measured.tolist() == [1, 1] + [0] * 26


@given(st.integers(0, 1_000), st.floats(0, 1), st.sampled_from([60, 300, 3_600, 86_400]), st.integers(1, 900))
def test_no_later_reading_is_seen_at_any_step_or_with_any_gaps(seed, lost, step_s, origin):
    random = np.random.default_rng(seed)
    values = np.where(random.random(1_000) < lost, np.nan, random.normal(size=1_000))
    whole, cut = earlier(values, step_s, origin), earlier(values[:origin], step_s)
    np.testing.assert_equal([*whole.usual(), whole.each(UNIT)], [*cut.usual(), cut.each(UNIT)])
