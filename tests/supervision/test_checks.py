"""Each fault is found in a history under its own name, once, and ends after its repair."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.alarms import AlarmKind
from edge_agent.core.smoothing import highest, trailing_mean
from edge_agent.core.window import Window
from edge_agent.supervision.faults.latch import Sign, Symptom, follow
from tests.control import hall
from tests.control.hall import HUMID, MILD, WINTER
from tests.supervision import faulty_hall as defects
from tests.supervision.faulty_hall import ONSET, Defect, FaultyHall
from training.diagnosis.faults import evidence_of, find_faults

HOUR_S, FAULTY_DAYS = 3600, 3


def faults_with(defect, climate, healthy_days=3):
    window = FaultyHall(climate).run(defect, FAULTY_DAYS).run(defects.HEALTHY, healthy_days).window()
    recent = window.between(ONSET - 72 * HOUR_S, window.end)
    return find_faults(evidence_of(hall.history_of(recent, mode="shadow"), hall.model_of(*climate)))


def co2_off_by(ppm):
    return Defect(sensed=lambda row, days: {"co2": row["co2"] + ppm})


@pytest.mark.parametrize("climate", [WINTER, HUMID, MILD])
def test_a_healthy_hall_has_no_fault_even_in_its_step_test(climate):
    history = hall.history_of(FaultyHall(climate).run(defects.HEALTHY, 2).window())
    assert find_faults(evidence_of(history, hall.model_of(*climate))) == []


@pytest.mark.parametrize(
    ("kind", "defect", "climate", "within_h"),
    [
        ("co2-sensor-dead", defects.DEAD_CO2, WINTER, 9),
        ("co2-sensor-dead", Defect(sensed=lambda *_: {"co2": 700}), HUMID, 12),
        ("co2-sensor-drift", co2_off_by(-150), WINTER, 48),
        ("co2-sensor-drift", co2_off_by(300), HUMID, 72),
        ("temperature-sensor-drift", defects.DRIFT, WINTER, 24),
        ("temperature-sensor-drift", defects.DRIFT, HUMID, 24),
        ("override", defects.OVERRIDE, HUMID, 24),
        ("fan-failed", defects.DEAD_FAN, WINTER, 12),
        ("heating-weak", defects.WEAK_PLANT, WINTER, 15),
        ("cooling-weak", defects.WEAK_PLANT, HUMID, 15),
        ("running-while-closed", Defect(held=lambda: {"ventilation": 0.6}), WINTER, 6),
        ("running-while-closed", Defect(obeyed=lambda: {"ventilation": 0.9}), HUMID, 30),
        ("model-mismatch", defects.WASTEFUL, WINTER, 36),
        ("worse-than-predicted", defects.WASTEFUL, MILD, 72),
    ],
)
def test_one_fault_makes_one_alarm_which_ends_after_the_repair(kind, defect, climate, within_h):
    [fault] = faults_with(defect, climate)
    assert (fault.kind, fault.place) == (kind, "hall")
    assert ONSET - HOUR_S <= fault.since < fault.raised <= ONSET + within_h * HOUR_S
    assert fault.ended > ONSET + FAULTY_DAYS * 24 * HOUR_S


def test_a_sunlit_sensor_is_found_without_a_forecast_and_dated_from_the_morning():
    [fault] = faults_with(defects.SUNLIT, HUMID, healthy_days=0)
    assert (fault.kind, fault.place) == ("outdoor-sensor-in-sun", "weather")
    assert ONSET < fault.since < ONSET + 8 * HOUR_S < fault.raised < ONSET + 24 * HOUR_S


def test_overlapping_set_points_are_not_blamed_on_the_sensor():
    crossed = Defect(held=lambda: {"heating_setpoint": 24, "cooling_setpoint": 22})
    kinds = {fault.kind for fault in faults_with(crossed, WINTER, 0) if fault.stands}
    assert kinds == {"heating-against-cooling", "override"}


@pytest.mark.parametrize(
    ("defect", "climate"), [(defects.OVERRIDE, HUMID), (Defect(held=lambda: {"ventilation": 0.6}), WINTER)]
)
def test_the_estimate_of_a_faults_waste_is_within_a_factor_of_three(defect, climate):
    spoilt, sound = (
        FaultyHall(climate).run(each, FAULTY_DAYS).true.truth("power_kw", FAULTY_DAYS).mean() * 24
        for each in (defect, defects.HEALTHY)
    )
    [fault] = faults_with(defect, climate, healthy_days=0)
    assert 1 / 3 < fault.kwh_a_day / (spoilt - sound) < 3
    assert 0.99 * min(hall.TARIFF) <= fault.cost_a_day / fault.kwh_a_day <= max(hall.TARIFF)


def followed(excess, first=0, current=None):
    sign = Sign(np.array(excess, float), 3, "seen")
    symptom = Symptom(AlarmKind.DAMPER_STUCK, "main", [sign], clear_h=4)
    return follow(symptom, Window(ONSET, HOUR_S, len(excess), {}), first, current)


def test_a_sign_that_hovers_about_its_threshold_or_cannot_tell_keeps_one_alarm():
    [fault] = followed([1.1, 0.9] * 10 + [np.nan] * 30 + [0.1, 0.1, 1.1] * 5 + [0.1] * 4)
    assert (fault.since, fault.ended) == (ONSET, ONSET + 69 * HOUR_S)
    assert followed([2, 2, 0, 0] * 10) == []


@given(st.lists(st.sampled_from([np.nan, 0.1, 0.7, 2.0, 2.0]), min_size=1, max_size=40))
def test_votes_counted_step_by_step_give_the_faults_of_the_whole_history(excess):
    ended, current = [], None
    for step in range(len(excess)):
        faults = followed(excess[: step + 1], step, current)
        ended += [fault for fault in faults if fault.ended]
        current = next((fault for fault in faults if not fault.ended), None)

    def times(faults):
        return [(each.since, each.raised, each.last_seen, each.ended) for each in faults if each]

    assert times([*ended, current]) == times(followed(excess))


@given(st.lists(st.floats(-50, 50) | st.just(np.nan), min_size=1, max_size=30), st.integers(1, 40))
def test_the_trailing_filters_agree_with_their_definitions(values, steps):
    windows = [np.array(values[max(end - steps, 0) : end]) for end in range(1, len(values) + 1)]
    known = [window[np.isfinite(window)] for window in windows]
    means = [each.mean() if 2 * each.size >= steps else np.nan for each in known]
    np.testing.assert_allclose(trailing_mean(np.array(values), steps), means, atol=1e-9)
    np.testing.assert_equal(highest(np.array(values), steps), [max(each, default=np.nan) for each in known])
