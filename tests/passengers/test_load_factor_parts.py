"""The parts of the published load-factor method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import check_grad
from sklearn.datasets import load_iris

from training.passengers.load_factor import cuts, process
from training.passengers.load_factor.cacc import cacc_cuts, cacc_steps
from training.passengers.load_factor.class_values import densest_overlap
from training.passengers.load_factor.forest import Forest, gains

CUTTERS = [cacc_cuts, cuts.entropy_cuts, cuts.chimerge_cuts, cuts.hellinger_cuts]


def digits(*rows):
    return np.array([list(map(int, row)) for row in rows])


def test_cacc_on_the_ages_example():
    ages = np.array([3, 5, 6, 15, 17, 21, 35, 45, 46, 51, 56, 57, 66, 70, 71.0])
    steps = [(cut, round(score, 4)) for cut, score in cacc_steps(ages, np.repeat([0, 1, 2, 1, 0], 3))]
    assert steps == [(10.5, 0.5045), (61.5, 0.6473), (28, 0.6612), (48.5, 0.7263)]


def test_cacc_does_not_cut_noise_without_end():
    rng = np.random.default_rng(0)
    assert len(cacc_cuts(rng.random(2_000), rng.integers(7, size=2_000))) + 1 == 32


def test_cacc_on_iris():
    flowers, species = load_iris(return_X_y=True)
    found = [cacc_cuts(column, species) for column in flowers.T]
    np.testing.assert_allclose(found, [[5.45, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]])


@pytest.mark.parametrize("cut", CUTTERS)
def test_every_cutter_finds_plain_borders(cut):
    assert cut(np.arange(60.0), np.repeat([0, 1, 2], [10, 20, 30])).tolist() == [9.5, 29.5]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), min_size=1, max_size=20))
def test_cuts_rise_and_leave_no_interval_empty(pairs):
    values, labels = np.array(pairs).T
    for cut in CUTTERS:
        points = cut(values.astype(float), labels)
        assert np.bincount(np.searchsorted(points, values), minlength=len(points) + 1).all()


def test_classes_of_load_factor():
    rng = np.random.default_rng(0)
    loads = np.concatenate(
        [rng.uniform(low, low + 0.1, size) for low, size in ((0, 90), (0.4, 40), (0.8, 30))]
    )
    for classes in (cuts.spectral_cacc_classes, cuts.spectral_classes):
        assert classes(loads, 3) == pytest.approx([0.25, 0.65], abs=0.02)
    assert np.bincount(np.searchsorted(cuts.equal_frequency_classes(loads, 4), loads)).tolist() == [40] * 4
    assert len(cuts.proportional_classes(np.arange(400.0), 0)) == 9  # 10 intervals of 40


def test_gain_ratios_of_quinlans_weather_table():
    outlook_temperature_humidity_wind = digits(
        "00122210020112", "00012221211101", "00001110111010", "01000110001101"
    ).T
    (play,) = digits("00111010111110")
    gain, split = gains(outlook_temperature_humidity_wind, play, np.zeros(14, int), 1)
    assert gain[0] / 14 / np.log(2) == pytest.approx([0.247, 0.029, 0.152, 0.048], abs=1e-3)
    assert gain[0] / split[0] == pytest.approx([0.156, 0.019, 0.152, 0.049], abs=1e-3)


def test_a_tree_prefers_gain_ratio_to_gain_and_answers_an_unseen_value_from_its_node():
    codes, (labels,) = digits("01234567", "00000111", "01010101").T, digits("00000111")
    tree = Forest.grow(codes, labels, single=True)
    assert tree.attribute[0] == 1  # the row number gains as much, but splits eight ways
    assert tree.votes(digits("010", "090"), 2).tolist() == [[0, 1], [1, 0]]


@settings(max_examples=25)
@given(st.dictionaries(st.tuples(*[st.integers(0, 2)] * 4), st.integers(0, 3), min_size=1))
def test_an_unpruned_tree_reproduces_any_consistent_table(table):
    codes, labels = np.array(list(table)), np.array(list(table.values()))
    assert (Forest.grow(codes, labels, single=True).votes(codes, 4).argmax(axis=1) == labels).all()


def test_the_forest_learns_an_interaction_through_noise():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(700, 4))
    truth = (codes[:, 0] + codes[:, 1]) % 3
    noisy = np.where(rng.random(700) < 0.1, 0, truth)
    assert (
        Forest.grow(codes[:500], noisy[:500]).votes(codes[500:], 3).argmax(axis=1) == truth[500:]
    ).mean() > 0.95


@pytest.mark.parametrize(
    ("loads", "value"),
    [
        ([0.50, 0.55, 0.62, 0.95], 0.56),  # the first three overlap from 0.52 to 0.60
        ([0.1, 0.4, 1.0], 0.5),  # none overlap, so the mean
        ([0.2, 0.4, 0.9], 0.3),  # an overlap of no length
        ([0.7], 0.7),
    ],
)
def test_densest_overlap(loads, value):
    assert densest_overlap(np.array(loads)) == pytest.approx(value)


def test_densest_overlap_of_relative_intervals():
    assert densest_overlap(np.array([0.1, 0.15, 0.8, 0.9]), relative=True) == pytest.approx((0.81 + 0.88) / 2)


def test_the_gaussian_process_has_the_right_gradient():
    rng = np.random.default_rng(0)
    data = process._squared_gaps(rng.integers(3, size=(12, 3)) * 1.0), rng.normal(size=12), np.zeros(9)
    loss, gradient = (lambda at, part=part: process._loss(at, *data)[part] for part in (0, 1))
    assert check_grad(loss, gradient, rng.normal(size=9)) < 1e-4
