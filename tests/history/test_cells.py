"""Numbers, stamps and text in any table."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.errors import HistoryError
from edge_agent.core.numbers import parse_number
from tests.history.samples import START, saved
from training.tabular.stamps import parse_moment, parse_stamps
from training.tabular.tables import read_table, write_table


@pytest.mark.parametrize(
    "text",
    [
        *("2026-07-13T07:00:00Z", "2026-07-13 15:00 +08:00", "2026-07-13T03:00:00-0400", "2026-07-13 15:00"),
        *("2026-07-13T07:00:00.123456789Z", "2026-07-13 07:00:00 UTC", "2026-07-13 15:00:00 +0800 CST"),
        *(
            "2026/7/13 15:00",
            "2026.07.13 15:00:00",
            "13.07.2026 15:00",
            "13/07/2026 15h00",
            "7/13/26 3:00 PM",
        ),
        *("2026年7月13日 下午3:00", "2026年7月13日15时00分", "２０２６-07-13 15：00", "13-Jul-26 15:00"),
        *(
            "13-juil-26 15:00",
            "Jul 13, 2026 3:00:00 p.m.",
            "Monday, July 13th, 2026 at 3 PM",
            "7/13/26 3:00\u202fPM",
        ),
        *("Mon Jul 13 15:00:00 2026", "Mon, 13 Jul 2026 07:00:00 GMT", "20260713T070000Z", "202607131500"),
        *("1783926000", "1783926000000", "1783926000000000000", "1,783,926,000", "46216.625", "46216,625"),
        "2026-07-13 14:59:59.999",
    ],
)
def test_spellings_of_a_stamp(text):
    assert parse_moment(text, "Asia/Shanghai") == START + 7 * 3600


@pytest.mark.parametrize(
    "text", ["yesterday", "", "01/02/2026", "2026-02-30", "2026-07-13 08:00 CST", "2026-03-29 02:30", "42"]
)
def test_a_doubtful_moment_is_refused(text):
    with pytest.raises(HistoryError):
        parse_moment(text, "Europe/Paris")


@given(
    st.integers(10**9, 2 * 10**9),
    st.sampled_from(["Asia/Shanghai", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"]),
    st.sampled_from(["%Y/%m/%d %H:%M:%S%z", "%d %b %Y %I:%M:%S %p %z", "%d.%m.%Y %H:%M:%S %z"]),
)
def test_any_stamp_survives_its_spelling(seconds, zone, form):
    assert parse_moment(datetime.fromtimestamp(seconds, ZoneInfo(zone)).strftime(form), None) == seconds


@pytest.mark.parametrize("step_s", [300, 3600])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("zone", "day"), [("Europe/Paris", "10-24"), ("Europe/Paris", "03-28"), ("America/Santiago", "04-04")]
)
def test_local_stamps_through_a_clock_change(zone, day, direction, step_s):
    start = int(datetime.fromisoformat(f"2026-{day}").replace(tzinfo=UTC).timestamp())
    times = list(range(start, start + 3 * 86_400, step_s))[::direction]
    texts = [datetime.fromtimestamp(time, ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M") for time in times]
    assert parse_stamps(pa.chunked_array([texts])).placed(zone).in_utc().tolist() == times


@given(st.integers(-(10**9), 10**9), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from(["", "ppm"]))
def test_any_number_survives_its_spelling(hundredths, marks, unit):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(f"{text} {unit}".strip(), None) == (hundredths / 100, unit)


def test_one_date_settles_the_order_of_all(tmp_path):
    table = read_table(saved(tmp_path, "date,n\n01/02/2026,1\n13/02/2026,2\n"))
    assert np.diff(table.dates("date")).tolist() == [12]
    table = read_table(saved(tmp_path, "date,n\n01/02/2026,1\n02/02/2026,2\n"), ["date=date:mdy"])
    assert np.diff(table.dates("date")).tolist() == [31]
    with pytest.raises(HistoryError, match=r"line 3.*does not fit"):
        read_table(saved(tmp_path, "date,n\n13/02/2026,1\n02/14/2026,2\n")).dates("date")


def test_stamps_that_a_spreadsheet_rounded_are_refused(tmp_path):
    table = read_table(saved(tmp_path, "time,n\n1.7839E+18,1\n1.7839E+18,2\n1.78391E+18,3\n"))
    with pytest.raises(HistoryError, match="rounded by a spreadsheet"):
        table.times(None)


def test_a_heading_may_give_the_offset(tmp_path):
    table = read_table(saved(tmp_path, '"Date Time, GMT+08:00",n\n2026-07-13 08:00,1\n'))
    assert table.times("Europe/Paris").tolist() == [START]


def test_a_table_of_trains(tmp_path):
    text = "Train ;DEPARTURE;Load factor;Day\n007;4:45 pm;85%;2026-07-13T00:30+08:00\nG1;25:10;n/a;20260714\n"
    table = read_table(saved(tmp_path, text))
    assert table.text(table.require("train")) == ["007", "G1"]
    assert table.clock(table.require("departure")).tolist() == [60_300, 90_600]
    np.testing.assert_array_equal(table.numbers(table.require("load_factor")), [0.85, np.nan])
    assert table.dates("Day").tolist() == [START // 86_400, START // 86_400 + 1]
    with pytest.raises(HistoryError, match=r"no stops column.*--column stops=NAME"):
        table.require("stops")


def test_written_text_cannot_become_a_formula(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-3.5", None], "n": [-1.0, 0.1, np.nan, 2.0]})
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "'=name,n\n'=1+1,-1\n'@x,0.1\n-3.5,\n,2\n"
