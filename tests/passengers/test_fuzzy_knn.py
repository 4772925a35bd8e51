import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.forecasting.passengers.fuzzy_knn import class_midpoints, next_counts, rate_classes
from training.passengers.flow.neighbours import Neighbours, plain_next_counts, search

COUNTS = np.array([21, 22, 42, 30, 33, 21, 50, 53, 13, 24, 28, 29, 25, 28.0])


def test_the_papers_rates_fall_in_its_classes():
    assert rate_classes(np.array([0.132, -0.103, 0.42])).tolist() == [5, 4, 6]


def test_borders_go_up_and_rates_beyond_one_go_to_the_ends():
    assert rate_classes(np.array([-3, -1, -0.25, 0, 0.25, 1, 3])).tolist() == [1, 1, 4, 5, 6, 8, 8]
    assert class_midpoints(np.array([1, 4, 5, 8])).tolist() == [-0.875, -0.125, 0.125, 0.875]


def test_a_case_worked_out_step_by_step():
    """With d = 1 and k = 2. The largest change is 53 → 13, so p_max = 40.

    The present state is (25, 28): rate 0.075, class 5. Five past states are of class 5:

        state     squared distance   rate    then to   its rate   class   midpoint
        (24, 28)         1           0.100      29       0.025      5       0.125
        (28, 29)        10           0.025      25      -0.100      4      -0.125
        (30, 33)        50           0.075      21      -0.300      3      -0.375
        (21, 22)        52           0.025      42       0.500      7       0.625
        (50, 53)      1250           0.075      13      -1.000      1      -0.875

    The nearest 2k = 4 leave out (50, 53), though its rate is exact. Of those, the k = 2 nearest by
    rate are (30, 33) and (24, 28). So v = (-0.375 + 0.125) / 2 and the forecast is 28 + 40 v = 23.
    With k = 1 the nearest two remain, (24, 28) has the nearer rate, and 28 + 40 · 0.125 = 33.
    """
    assert next_counts(COUNTS, 1, np.array([2, 1])).tolist() == [23, 33]


def test_with_fewer_matches_than_k_all_of_them_count():
    assert next_counts(COUNTS, 1, np.array([9])) == pytest.approx(28 + 40 * -0.625 / 5)


def test_with_no_match_the_oldest_class_is_let_go():
    """No state went (5, 4, 5), nor (4, 5), so those ending in class 5 serve: all but the first above."""
    assert next_counts(COUNTS, 3, np.array([9])) == pytest.approx(28 + 40 * -1.25 / 4)


def test_further_steps_feed_on_earlier_ones():
    path = Neighbours(fuzzy=True, k=2, d=1).paths(COUNTS, np.array([len(COUNTS)]), 2)[0]
    assert path.tolist() == [23, next_counts(np.append(COUNTS, 23), 1, np.array([2]))[0]]


def test_a_flat_series_stays_flat():
    assert next_counts(np.full(20, 7.0), 2, np.array([3])).tolist() == [7]


def test_plain_neighbours_average_what_followed():
    """The states nearest (25, 28) are (24, 28), then (28, 29); 29 and 25 followed."""
    assert plain_next_counts(COUNTS, 1, np.array([1, 2])).tolist() == [29, 27]


def test_the_search_finds_the_depth_that_tells_a_pattern_apart():
    found = search(np.tile([5, 5, 5, 40, 5, 5, 5, 5, 90.0], 8), fuzzy=False)
    assert found.d == 3
    assert np.shape(found.searched) == (10, 20)


@given(st.lists(st.integers(0, 500), min_size=1, max_size=40), st.integers(1, 10), st.integers(1, 20))
def test_forecasts_are_counts_and_do_not_depend_on_the_other_ks(counts, d, k):
    counts = np.array(counts, float)
    for rule in (next_counts, plain_next_counts):
        (alone,) = rule(counts, d, np.array([k]))
        assert alone >= 0
        assert alone == pytest.approx(rule(counts, d, np.arange(1, 21))[k - 1])
