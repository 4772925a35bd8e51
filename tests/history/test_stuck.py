"""Which spans training leaves out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.channels import AIR
from tests.control.hall import WINTER, commissioned, identified, model_of
from tests.synthetic import synthetic_history
from training.history.stuck import without_stuck

DAYS = 6


@given(
    st.sampled_from(AIR), st.sampled_from([60, 300, 3_600]), st.integers(0, 24 * DAYS - 1), st.integers(1, 80)
)
def test_a_span_of_over_a_day_goes_whole_and_nothing_else_does(name, step_s, first_h, hours):
    history = synthetic_history(DAYS, step_s)
    hour = (history.times - history.start) // 3_600
    span = (first_h <= hour) & (hour < first_h + hours)
    history[name][span] = 260 if name == "co2" else 0
    cleaned, notes = without_stuck(history)
    too_long = span.sum() * step_s > 86_400
    assert len(notes) == too_long
    for each in AIR:
        np.testing.assert_array_equal(np.isnan(cleaned[each]), span & too_long & (each == name))


def test_steady_set_points_and_closed_days_stay_but_a_dead_counter_goes():
    history = synthetic_history(DAYS, channels=["passengers"])
    history["passengers"][:1_000] = 0
    flat = {"ventilation": np.ones(history.steps), "occupancy": np.zeros(history.steps)}
    cleaned, notes = without_stuck(history.with_series(flat))
    assert [note.split()[0] for note in notes] == ["occupancy"]
    assert not cleaned.has("occupancy")


@pytest.mark.parametrize(("stuck_days", "has_co2"), [(6, True), (13, False)])
def test_the_co2_balance_comes_from_the_good_days_or_not_at_all(stuck_days, has_co2):
    history = commissioned(*WINTER).window()
    history["co2"][-96 * stuck_days :] = np.random.default_rng(0).normal(400, 2, 96 * stuck_days)
    co2 = identified(history).model.zones["hall"].crowd
    assert bool(co2) == has_co2
    assert not co2 or co2.per_entry == pytest.approx(
        model_of(*WINTER).zones["hall"].crowd.per_entry, rel=0.05
    )
