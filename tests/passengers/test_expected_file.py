"""The gateway's reader of expected passengers."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import HistoryError
from edge_agent.forecasting.passengers.expected import MAX_BYTES, Crowds, read_expected

EIGHT = 1_790_812_800  # 2026-10-01 08:00 in Shanghai
HEADER = "time,zone,passengers\n"
NAN = np.nan


def read(folder, text, timezone="Asia/Shanghai"):
    (folder / "expected.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_expected(folder / "expected.csv", Calendar(timezone))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "2026-10-01T00:00:00Z,hall,300\n2026-10-01T00:15:00Z,hall,1.5\n2026-10-01T01:00:00Z,hall,0",
        HEADER + "2026-10-01 09:00,hall,0\n2026-10-01 08:15,hall,1.5\n" + "2026-10-01 08:00,hall,150\n" * 2,
        "\ufeffHoliday crowds\r\n\r\nZone;Passengers;Time;Note\r\nHall;300;2026/10/1 8:00;x\r\n;;;\r\n"
        'Hall;1,5;2026/10/1 8:15\r\n"Hall";0;2026-10-01T09:00+08:00\r\n'
        "gate;9;2026/10/1 8:01\r\nHall;;2026/10/1 8:30\r\n;310,5;Total",
    ],
)
def test_rows_last_for_the_shortest_gap_and_the_rest_is_silent(tmp_path, text):
    expected = read(tmp_path, text)
    np.testing.assert_allclose(
        expected.on_grid("hall", EIGHT - 600, 600, 9), [NAN, 200, 100.5, 1, NAN, NAN, NAN, 0, 0]
    )
    assert np.isnan(expected.on_grid("platform", EIGHT, 300, 3)).all()


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("time", "01/10/2026 08:00", "13/10/2026 08:00"),
        ("time", "10/1/26 8:00 AM", "10/13/26 8:00 AM"),
        ("time", "01/10/26 08:00", "13/10/26 08:00"),
        ("time", "01.10.2026 08:00", "02.10.2026 08:00"),
        ("time", "1-Oct-26 08:00:00", "2026年10月2日 8:00"),
        ("time", "46296.33333", "46297"),
        ("Time (dd/mm/yyyy)", "01/10/2026 08:00", "02/10/2026 08:00"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_file_that_a_spreadsheet_saved_again(tmp_path, heading, first, second, encoding):
    path = tmp_path / "expected.csv"
    path.write_text(f'{heading},zone,passengers\n{first},候车厅,"1,400"\n{second},候车厅,900\n', encoding)
    os.utime(path, (EIGHT, EIGHT))
    crowds = read_expected(path, Calendar("Asia/Shanghai")).of("候车厅")
    assert (crowds.starts[0], crowds.entries.tolist()) == (EIGHT, [1400, 900])


def test_a_lone_row_lasts_an_hour(tmp_path):
    grid = read(tmp_path, HEADER + "2026-10-01 08:00,hall,600").on_grid("hall", EIGHT, 1800, 3)
    np.testing.assert_array_equal(grid, [300, 300, NAN])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "start the file with time,zone,passengers"),
        (HEADER + "01/10/2026 08:00,hall,5", "line 2: cannot read the time '01/10/2026 08:00'"),
        (HEADER + "2026-10-01,hall,5", "line 2: cannot read the time"),
        (HEADER + "2026-02-30 08:00,hall,5", "line 2: cannot read the time"),
        (HEADER + "2026-10-25 02:30,hall,5", "line 2: the clocks change"),
        (HEADER + "\n2026-10-01 08:00,hall,-5", "line 3: cannot use passengers '-5'"),
        (HEADER + "2026-10-01 08:00,hall,2000000", "line 2: cannot use passengers"),
        ("time;zone;passengers\n2026-10-01 08:00;hall;1.200", "can be read two ways"),
        (HEADER + "2026-10-01 08:00,hall,1,200", "more cells than the header"),
        (HEADER + "2026-10-01 08:00,,5", "the zone is empty"),
        (b"\x81\x00\x8d\xff\xd8", "save it as 'CSV UTF-8'"),
        pytest.param(" " * (MAX_BYTES + 1), "is over 4 MB", id="too large"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(HistoryError, match=f"expected.csv.*{message}"):
        read(tmp_path, text, "Europe/Paris")


@given(st.text('0123456789-:,;." TZ+\n\r\0hal', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        expected = read(tmp_path_factory.getbasetemp(), f"{HEADER}2026-10-01 08:00,hall,1{text}")
    except HistoryError as error:
        assert "expected.csv" in str(error)
    else:
        assert np.nansum(expected.on_grid("hall", EIGHT, 3600, 1)) >= 1


@given(
    st.dictionaries(st.integers(0, 200), st.integers(0, 999), min_size=1), st.sampled_from([60, 420, 3600])
)
def test_no_passenger_is_lost_on_any_grid(rows, step_s):
    starts, entries = np.array(sorted(rows.items()), float).T
    grid = Crowds(starts * 300, entries).between(np.arange(-7, 70_000, step_s, dtype=float))
    assert np.nansum(grid) == pytest.approx(entries.sum())
