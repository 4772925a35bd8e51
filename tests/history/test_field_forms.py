"""The forms that building systems and loggers export."""

import gzip
import zipfile
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.sensing.quality import QualityCheck
from tests.history.samples import START, read, refusal, rows, saved, values, workbook
from training.history.cleaning import cleaned
from training.history.load import load_history
from training.history.readings import Account, Block
from training.tabular.tables import read_table

HOUR = 3_600


@pytest.mark.parametrize(
    ("stamp", "timezone", "hours"),
    [
        ("13-Jul-26 12:00:00 PM CDT", "America/Chicago", -5),
        ("13-Jul-26 12:00:00 PM CST", "America/Chicago", -6),
        ("13-Jul-26 12:00:00 PM CST", "Asia/Shanghai", 8),
        ("13-Jul-26 12:00 PM EDT", None, -4),
        ("13-Jul-26 12:00 PM PST", "Asia/Manila", 8),
        ("13-Jul-26 12:00:00.000 PM IST", "Asia/Kolkata", 5.5),
        ("13-Jul-26 12:00 IST", "Europe/Dublin", 1),
        ("13-Jul-26 12:00 BST", "Europe/London", 1),
        ("13-Jul-26 12:00 SGT", "Asia/Singapore", 8),
        ("13.07.2026 12:00 MESZ", "UTC", 2),
        ("Mon Jul 13 12:00:00 AEST 2026", "Australia/Brisbane", 10),
        ("2026-07-13T12:00:00-05:00 Chicago", None, -5),
        ("2026-07-13T12:00+02:00[Europe/Paris]", None, 2),
    ],
)
def test_zone_letters_after_a_stamp(tmp_path, stamp, timezone, hours):
    table = read_table(saved(tmp_path, f"time (dd-mm-yy),temp\n{stamp},20\n"))
    assert table.times(timezone).tolist() == [START + (12 - hours) * HOUR]


@given(
    st.integers(10**9, 2 * 10**9), st.sampled_from(["America/Chicago", "Europe/London", "Australia/Sydney"])
)
def test_any_stamp_survives_its_zone_letters(tmp_path_factory, seconds, zone):
    stamp = datetime.fromtimestamp(seconds, ZoneInfo(zone)).strftime("%d-%b-%y,%I:%M:%S %p %Z")
    table = read_table(saved(tmp_path_factory.getbasetemp(), f"Date,Time,temp\n{stamp},20\n"))
    assert table.times(zone).tolist() == [seconds]


@pytest.mark.parametrize(
    ("above", "hours"),
    [
        ("timestamp(America/Los_Angeles)", -7),
        ("Time [Etc/GMT+3]", -3),
        ("Date-Time (EDT)", -4),
        ("Date-Time (EST)", -5),
        ("Date-Time (EST/EDT)", -4),
        ("Date-Time (CST/CDT)", -5),
        ("Date-Time (Pacific Daylight Time)", -7),
        ("Time (Eastern Time)", -4),
        ("Date Time - GMT -04:00", -4),
        ("Time (UTC+5:30)", 5.5),
        ("time_utc", 0),
        ("Time (GMT/BST)", 1),
        ("时间（北京时间）", 8),
        ("Time zone: Asia/Tokyo\n\ntime", 9),
        ("LAST TIME", 2),
    ],
)
def test_a_zone_in_the_heading_outranks_the_option(tmp_path, above, hours):
    window = read(tmp_path, f"{above},temp\n2026-07-13 12:00,20\n", timezone="Europe/Paris")
    assert window.start == START + (12 - hours) * HOUR


@pytest.mark.parametrize("day", ["03-07", "10-31"])
@pytest.mark.parametrize("clock", ["America/New_York", "Etc/GMT+5"])
def test_the_stamps_show_whether_est_follows_the_clocks(tmp_path, day, clock):
    start = int(datetime.fromisoformat(f"2026-{day}").replace(tzinfo=UTC).timestamp())
    times = list(range(start, start + 3 * 86_400, 1_800))
    lines = [f"{datetime.fromtimestamp(time, ZoneInfo(clock)):%Y-%m-%d %H:%M},20\n" for time in times]
    assert read_table(saved(tmp_path, "Time (EST),temp\n" + "".join(lines))).times("UTC").tolist() == times


@pytest.mark.parametrize(
    "heading",
    [
        '"Temp, °F (LGR S/N: 2041, SEN S/N: 2041)"',
        '"Temp, °F (LGR S/N: 2041, SEN S/N: 2041, LBL: hall/east)"',
        '"Temperature (S-THB 2041:2042-1), *F, Hall"',
        '"Temp (°F, S/N 2041)"',
        "Ch: 1 - Temperature (°F)",
        "Temp °F #2041",
        "Temp_F (Device ID 2041)",
        "T [degF]",
        "T_in [°F]",
    ],
)
def test_a_unit_is_found_beside_a_serial_number(tmp_path, heading):
    assert values(read(tmp_path, rows(heading, [68, 77]))) == {"temperature": [20, 25]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_plain_t_beside_rh(tmp_path, encoding):
    text = rows("T [°C],rH [%],Td [°C],PM2.5 [µg/m³]", [21], [40], [7], [9])
    window = load_history([saved(tmp_path, text, encoding=encoding)]).window
    assert values(window) == {"temperature": [21], "humidity": [40], "pm25": [9]}


def test_a_header_with_an_offset_is_found_under_titles_as_wide(tmp_path):
    text = (
        'Plot Title,Hall,East\n#,"Date Time, GMT+08:00","Temp, °C (S/N: 20)"\n1,07/13/26 08:00:00 AM,21.105\n'
    )
    window = read(tmp_path, text, timezone="UTC")
    assert (window.start, values(window)) == (START, {"temperature": [21.105]})


def test_the_canonical_name_outranks_look_alikes(tmp_path):
    text = rows("temp_2,Temperature (°C),co2_raw,co2,Supply Air", [30], [21], [900], [600], [14])
    assert values(read(tmp_path, text)) == {"temperature": [21], "co2": [600]}


def test_only_one_decimal_mark_is_possible(tmp_path):
    text = rows("temp,pm10", ["21.105", "21.118"], ["1.250", "2.125"]).replace(",", ";")
    assert values(read(tmp_path, text)) == {"temperature": [21.105, 21.118], "pm10": [1.25, 2.125]}
    text = rows("temp,co2", [21, 22], ["1.012", "1.020"]).replace(",", ";")
    assert values(read(tmp_path, text))["co2"] == [1012, 1020]
    assert values(read(tmp_path, rows("temp", ['"21,105"'])))["temperature"] == [21.105]


@pytest.mark.parametrize(
    ("hall_s", "other_s", "late_s"), [(900, 600, 0), (900, 300, 0), (600, 900, 0), (900, 900, 420)]
)
def test_each_point_keeps_its_own_interval(tmp_path, hall_s, other_s, late_s):
    hall, other = range(0, 6 * HOUR, hall_s), range(late_s, 6 * HOUR, other_s)
    lines = [
        f"{iso(START + t)},{20 + t / 1e5 if t in hall else ''},{500 + t / 100 if t in other else ''}\n"
        for t in sorted({*hall, *other})
    ]
    window = read(tmp_path, "time,temp,co2\n" + "".join(lines))
    assert (window.step_s, window["temperature"].tolist()) == (hall_s, [20 + t / 1e5 for t in hall])
    assert np.isfinite(window["co2"]).all()


@pytest.mark.parametrize("header", ["Date / Time,Object Name,Object Value", "Stamp time,Was,Wieviel"])
def test_a_long_table_of_points(tmp_path, header):
    points = {"1F ZN-T.Present Value (Trend1)": "68 deg F", "OA-T": "50 deg F", "SF-S": "On"}
    text = "".join(
        f"7/13/2026 8:0{m}:00 AM,{name},{value}\n" for m in (5, 0) for name, value in points.items()
    )
    columns = ["temperature=1F ZN-T.Present Value (Trend1)", "outdoor_temperature=OA-T", "ventilation=SF-S"]
    window = read(tmp_path, f"{header}\n{text}", columns=columns)
    assert values(window) == {"temperature": [20, 20], "outdoor_temperature": [10, 10], "ventilation": [1, 1]}


@pytest.mark.parametrize("points", [1, 3, 300])
@pytest.mark.parametrize("name", ["HALL.RMT:F", "Point_1:F"])
def test_a_key_of_point_names_above_the_table(tmp_path, points, name):
    names = ["HALL.RMT", *(f"AHU{n}.SAT" for n in range(1, points))]
    key = "".join(f'"Point_{n}:","{each}","","COV"\n' for n, each in enumerate(names, 1))
    header = ",".join(['"<>Date","Time"', *(f'"Point_{n + 1}"' for n in range(points))])
    body = "".join(f'"7/13/2026","08:0{m}:00","68"' + ',"No Data"' * (points - 1) + "\n" for m in (0, 5))
    titles = f'"Key  Name:Suffix"\n{key}"Time Interval:","5 Minutes"\n""\n'
    text = f'{titles}{header}\n{body}" **** End of Report ****"\n'
    window = read(tmp_path, text, columns=[f"temperature={name}"])
    assert (window.start, values(window)) == (START, {"temperature": [20, 20]})


POINT_FILES = {
    "Hall_ZoneTemp.csv": rows("Value (°F)", [68, 77]),
    "trend7.csv": "history:/Station/Hall_CO2\n\n" + rows("Value (ppm)", [500, 600]),
    "AI-3.csv": rows("Value (°F)", [50, 59]),
    "SupplyAirTemp.csv": rows("Value (°F)", [55, 56]),
}


@pytest.mark.parametrize("zipped", [False, True])
def test_one_file_for_each_point(tmp_path, zipped):
    paths = [saved(tmp_path, text, name) for name, text in POINT_FILES.items()]
    if zipped:
        with zipfile.ZipFile(tmp_path / "trends.zip", "w") as archive:
            for path in paths:
                archive.write(path, f"trends/{path.name}")
            archive.writestr("readme.txt", "Exported on Monday")
            archive.writestr("__MACOSX/._AI-3.csv", "\0\5")
        paths = [tmp_path / "trends.zip"]
    window = load_history(paths, columns=["outdoor_temperature=AI-3"]).window
    assert values(window) == {"temperature": [20, 25], "co2": [500, 600], "outdoor_temperature": [10, 15]}


def test_two_loggers_with_one_heading_are_told_apart_by_their_files(tmp_path):
    paths = [
        saved(tmp_path, rows("Temp,RH", [t] * 4, [3 * t] * 4), f"{n}.csv") for n, t in (("a", 20), ("b", 5))
    ]
    window = load_history(paths, columns=["outdoor_temperature=b.csv/Temp", "outdoor_humidity=b/RH"]).window
    assert [each[0] for each in values(window).values()] == [20, 60, 5, 15]


def test_archives_are_unpacked_within_the_limit(tmp_path, monkeypatch):
    text = rows("temp", [20] * 500).encode()
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", text)
    paths = [tmp_path / "a.csv.gz", tmp_path / "a.zip"]
    assert [load_history([path]).window.steps for path in paths] == [500, 500]
    monkeypatch.setattr("training.tabular.files.MAX_BYTES", len(text) // 2)
    for path in paths:
        with pytest.raises(HistoryError, match="over the limit"):
            load_history([path])


def sheet(heading, *cells):
    return [["Time", heading], *([iso(START + 300 * n), cell] for n, cell in enumerate(cells))]


def test_a_workbook_gives_the_readings_of_every_sheet(tmp_path):
    path = workbook(
        tmp_path / "logger.xlsx",
        Details=[["Setting", "Chosen"], ["Interval", "5 min"], ["Launched", "2026-07-13"], ["Max temp", 31]],
        Events=sheet("Host Connected", "Logged", "Logged", "Logged"),
        Data=sheet("Temperature , °C", 20, 21, 22),
        Air=sheet("CO2", 500, 600, 700),
    )
    assert values(load_history([path]).window) == {"temperature": [20, 21, 22], "co2": [500, 600, 700]}
    assert values(load_history([path], columns=["sheet=data"]).window) == {"temperature": [20, 21, 22]}


def test_a_workbook_with_a_sheet_for_each_point_or_zone(tmp_path):
    points = workbook(tmp_path / "a.xlsx", AI1=sheet("Value", 20, 21, 22), CO2=sheet("Value", 500, 600, 700))
    window = load_history([points], columns=["temperature=AI1"]).window
    assert values(window) == {"temperature": [20, 21, 22], "co2": [500, 600, 700]}
    zones = workbook(tmp_path / "b.xlsx", hall=sheet("Temp", 20, 21, 22), platform=sheet("T", 5, 6, 7))
    assert values(load_history([zones], zone="platform").window) == {"temperature": [5, 6, 7]}


RUNS = st.tuples(
    st.sampled_from([400, 800, 801, 4_000, 4_100, 9_000, np.nan]), st.sampled_from([1, 1, 2, 20, 40])
)


@given(st.lists(RUNS, min_size=3, max_size=12), st.integers(0, 100))
def test_a_history_loses_the_same_readings_as_the_daemon(runs, seed):
    levels = np.repeat(*map(np.array, zip(*runs, strict=True))).astype(float)
    times = np.cumsum(
        np.random.default_rng(seed).choice([600, 1_000, 8_000], len(levels), p=[0.9, 0.07, 0.03])
    )
    check = QualityCheck(None)
    live = [
        value if np.isfinite(value) and check.screen(time, {"co2": value}, lambda cause: None) else np.nan
        for time, value in zip(times.tolist(), levels.tolist(), strict=True)
    ]
    np.testing.assert_array_equal(
        cleaned(Block("", times, {"co2": levels}), 86_400, Account()).series["co2"], live
    )


def test_an_unknown_zone_in_a_heading_is_refused(tmp_path):
    assert "unknown time zone 'Asia/Beijing'" in refusal(
        tmp_path, "time (Asia/Beijing),temp\n2026-07-13 8:00,20\n"
    )


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Temperature (°C)", '"{value} {status}"'),
        ("Temperature", '"{value} °C {status} @ def"'),
        ("Trend Flags,Status,Temperature (°C)", '{{ }},"{status}",{value}'),
        ("Temperature (°C),Temperature status", '{value},"{status}"'),
    ],
)
def test_a_value_that_niagara_distrusts_is_missing(tmp_path, header, form):
    statuses = ("{ok}", "{fault}", "{overridden}", "{down,stale}", "{alarm,unackedAlarm}", "{ok}")
    cells = [form.format(value=20.5 + index / 10, status=status) for index, status in enumerate(statuses)]
    assert values(read(tmp_path, rows(header, cells))) == {"temperature": [20.5, None, 20.7, None, 20.9, 21]}
