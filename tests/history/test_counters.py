"""People counters in a history: running totals, and counts that come less often than the rows."""

import pytest

from tests.history.samples import read, rows, saved, values
from training.history.load import load_history

TOTAL = ["passengers=gate:total"]


def entries(folder, cells, columns=TOTAL, step_s=300):
    text = rows("temperature,gate", [20 + index / 100 for index in range(len(cells))], cells, step_s=step_s)
    return values(read(folder, text, columns=columns))["passengers"]


@pytest.mark.parametrize("wrong", [[0], [0, 0], [7, 9], [12_000], [4_294_967_295], [""], [-1]])
def test_a_total_that_is_wrong_for_a_while_books_no_crowd(tmp_path, wrong):
    back = 28_240 + 120 * len(wrong)
    found = entries(tmp_path, [28_000, 28_120, *wrong, back, back + 120])
    assert found == pytest.approx([120] * (3 + len(wrong)) + [None])


def test_a_wrong_total_is_counted_in_the_account(tmp_path):
    file = saved(tmp_path, rows("temperature,gate", [20] * 4, [28_000, 28_120, 0, 28_360]))
    assert "passengers: dropped 1 counter jumps" in load_history([file], columns=TOTAL).notes


@pytest.mark.parametrize("every", [2, 4, 12])
def test_a_slow_counter_beside_a_fast_sensor_is_shared_over_its_steps(tmp_path, every):
    indices = range(5 * every)
    totals = entries(tmp_path, ["" if index % every else 100 * index for index in indices])
    assert totals == pytest.approx([100] * 4 * every + [None] * every)
    counts = entries(
        tmp_path, ["" if index % every else 100 * every for index in indices], ["passengers=gate"]
    )
    assert counts == pytest.approx([100] * 5 * every)


@pytest.mark.parametrize(("step_s", "found"), [(60, [50] * 4 + [None]), (900, [10] * 20 + [None])])
def test_totals_finer_or_coarser_than_five_minutes_add_up(tmp_path, step_s, found):
    assert entries(tmp_path, range(500, 710, 10), step_s=step_s) == found


def test_a_gap_in_counts_that_come_every_step_stays_a_gap(tmp_path):
    cells = [5, 6, "", "", 7, 8, 9, "", 4]
    assert entries(tmp_path, cells, ["passengers=gate"]) == [cell or None for cell in cells]
