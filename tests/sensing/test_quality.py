import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.window import Window
from edge_agent.sensing.counters import RunningTotal, Total
from edge_agent.sensing.quality import QualityCheck
from edge_agent.sensing.steps import Share, combine


def screened(channel, values, every_s=60, stuck_after_s=None):
    check, causes = QualityCheck(stuck_after_s), []
    kept = [check.screen(i * every_s, {channel: value}, causes.append) for i, value in enumerate(values)]
    return [each[channel] for each in kept if each], causes


def test_a_spike_is_set_aside_and_a_new_level_is_believed():
    assert screened("temperature", [21, 21.1, 60, 21.2]) == ([21, 21.1, 21.2], ["spike"])
    assert screened("co2", [500, 4000, 4100, 4050]) == ([500, 4100, 4050], ["spike"])
    assert screened("co2", [500, 4000], every_s=3600) == ([500, 4000], [])


def test_a_redelivered_spike_does_not_confirm_itself():
    assert screened("temperature", [21, 60, 60], every_s=0) == ([21], ["spike", "spike"])


def test_a_stuck_sensor_is_set_aside_until_it_moves():
    assert screened("co2", [800] * 9 + [801], every_s=3600) == ([800] * 7 + [801], ["stuck"] * 2)
    assert screened("co2", [800] * 9, every_s=3600, stuck_after_s=0)[1] == []


@pytest.mark.parametrize(("channel", "value"), [("pm25", 0), ("co2", 400), ("ventilation", 0.4)])
def test_a_value_at_rest_is_not_stuck(channel, value):
    assert screened(channel, [value] * 100, every_s=3600)[1] == []


def entries_of(totals, wraps_at=None):
    counter = RunningTotal(wraps_at)
    rises = [counter.advance(Total(*total), lambda _: None) for total in totals]
    return [rise.entries if rise else 0 for rise in rises]


@given(st.integers(0, 65_535), st.lists(st.tuples(st.integers(0, 900), st.integers(0, 5)), min_size=1))
def test_totals_that_wrap_and_are_redelivered_count_each_entry_once(start, messages):
    sent, totals = [(0, start)], [(0, start)]
    for index, (entries, redelivered) in enumerate(messages, 1):
        sent.append((index * 60, (sent[-1][1] + entries) % 65_536))
        totals += [sent[-1], *sent[len(sent) - redelivered :]]
    assert sum(entries_of(totals, 65_536)) == sum(entries for entries, _ in messages)


def test_a_reset_counts_from_zero_and_a_leap_counts_nothing():
    assert entries_of([(0, 9_000), (60, 7), (120, 10)], 65_536) == [0, 7, 3]
    assert entries_of([(0, 10), (60, 900_000), (120, 900_004)]) == [0, 0, 4]
    assert entries_of([(0, 100), (60, 110), (61, 100), (62, 110), (120, 115)]) == [0, 10, 0, 0, 5]


@given(
    st.integers(20_000, 10**7),
    st.lists(st.tuples(st.integers(1, 600), st.lists(st.sampled_from([0, 2**32 - 1, 9_000]), max_size=3))),
)
def test_wrong_totals_between_good_ones_change_no_count(start, messages):
    totals = [start]
    for entries, wrong in messages:
        start += entries
        totals += [*wrong, start]
    counted = entries_of((300 * index, total) for index, total in enumerate(totals))
    assert sum(counted) == sum(entries for entries, _ in messages)


@given(st.lists(st.lists(st.integers(20, 400), min_size=30, max_size=60), min_size=2, max_size=4))
def test_a_counter_that_is_reset_every_night_loses_nothing(days):
    totals = np.concatenate([np.cumsum([0, 0, *day]) for day in days]).tolist()
    assert sum(entries_of((300 * index, total) for index, total in enumerate(totals))) == sum(map(sum, days))


def temperatures(means, previous=None):
    step = combine(0, [Share("temperature", mean, 1) for mean in means], {"temperature": previous})
    return step.values["temperature"], step.outvoted


def test_a_zone_survives_one_wrong_sensor():
    assert temperatures([21, 22, 45]) == (21.5, 1)
    assert temperatures([21, 45], previous=21.3) == (21, 1)
    assert temperatures([20, 26], previous=20) == (23, 0)


def test_gates_and_meters_add_up_and_air_is_averaged():
    shares = [Share(name, total, 2) for name in ("passengers", "power_kw", "co2") for total in (1_000, 1_200)]
    step = combine(0, shares, {})
    assert step.values == {"passengers": 2_200, "power_kw": 1_100, "co2": 550}
    assert step.counts["co2"] == 4


@given(st.integers(0, 20), st.integers(-30, 50), st.integers(1, 30))
def test_a_slid_window_keeps_each_value_at_its_time(length, end, steps):
    window = Window(0, 300, length, {"co2": np.arange(length) * 300.0})
    slid = window.slid_to(end * 300, steps)
    expected = np.where((slid.times >= 0) & (slid.times < window.end), slid.times, np.nan)
    assert (slid.end, slid.steps) == (end * 300, steps)
    np.testing.assert_array_equal(slid["co2"], expected)
