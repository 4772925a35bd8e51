"""One table, as systems export it and as people re-save it."""

import contextlib
import io
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from edge_agent.core.errors import HistoryError
from tests.history.samples import START, read, refusal, saved, values, workbook
from training.history.commands import app
from training.history.load import load_history

CLEAN = """time,temperature,humidity,co2
2026-07-13T00:00:00Z,26.1,58.5,988
2026-07-13T00:05:00Z,26.2,58.0,1000
2026-07-13T00:10:00Z,27.0,57.9,1012
"""
EXPECTED = {"temperature": [26.1, 26.2, 27.0], "humidity": [58.5, 58.0, 57.9], "co2": [988, 1000, 1012]}
HEADER, *LINES = CLEAN.splitlines()
CHINESE = """候车厅环境监测记录

采集时间,温度（℃）,湿度（%RH）,二氧化碳（ppm）
2026/7/13 8:10,27,57.9,1012
2026/7/13 8:05,26.2,58,1000
2026/7/13 8:00,26.1,58.5,988
"""
AMERICAN = """Date,Time,Temp (°F),RH (%),CO2 (ppm)
07/13/2026,8:00 AM,78.98,58.5,988
07/13/2026,8:05 AM,79.16,58,"1,000"
07/13/2026,8:10 AM,80.6,57.9,"1,012"
"""
LONG = [(line[:20], *cell) for line in LINES for cell in zip(EXPECTED, line.split(",")[1:], strict=True)]
FORMS = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n") + "\x1a",
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "declared separator": "sep=|\n" + CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": "\n".join('"' + line.replace(",", '", "') + '"' for line in CLEAN.splitlines()),
    "whole rows quoted": "\n".join(f'"{line}"' for line in CLEAN.replace(",", ";").splitlines()),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace(";10", ";1.0"),
    "mixed marks": CLEAN.replace(",", ";").replace(".", ",").replace(";10", ";1,0"),
    "quoted header": '"time";"temperature";"humidity";"co2"\n'
    + "\n".join(LINES).replace(",", ";").replace(".", ","),
    "trailing separators": HEADER + "\n" + ",\n".join(LINES) + ",\n",
    "titles and totals": f"Site,Qinghe\nExported,2026-07-14\n,,,\n{CLEAN},,,\n"
    "Average,26.4,58.1,1000\nMade by BMS 4\n",
    "comments": f"# logger 7, hall\n{HEADER}\n{LINES[0]}\n# restarted\n\n{LINES[1]}\n{LINES[2]}\n",
    "joined files": f"{HEADER}\n{LINES[0]}\n{LINES[1]}\n\ufeff{HEADER}\n{LINES[1]}\n{LINES[2]}\n",
    "units row": AMERICAN.replace("Temp (°F),RH (%),CO2 (ppm)", "Temp,RH,CO2\n,,°F,%,ppm"),
    "row labels": HEADER + "\n" + "\n".join(f'"{n}",{line}' for n, line in enumerate(LINES)),
    "row labels re-saved": HEADER + ",\n" + "\n".join(f"{n},{line}" for n, line in enumerate(LINES)),
    "unnamed index": CLEAN.replace("time", ""),
    "date in parts": "year,month,day,hour,minute,TEMP,HUMI,CO2\n"
    + "".join(f"2026,7,13,8,{5 * n}{line[20:]}\n" for n, line in enumerate(LINES)),
    "chinese": CHINESE,
    "american": AMERICAN,
    "wrong code page": AMERICAN.encode().decode("cp1252"),
    "grafana": "Time,Temperature,Humidity,CO2\n2026-07-13 08:00:00,26.1 °C,58.5%,988 ppm\n"
    "2026-07-13 08:05:00,26.2 °C,58%,1000 ppm\n2026-07-13 08:10:00,27 °C,57.9%,1012 ppm\n",
    "influxdb 1": "name,tags,time,co2,humidity,temperature,temperature_count\n"
    + "".join(
        f'reading,"station=qinghe,zone=hall",{(START + 300 * n) * 10**9},{co2},{humidity},{temperature},5\n'
        for n, (temperature, humidity, co2) in enumerate(zip(*EXPECTED.values(), strict=True))
    ),
    "influxdb 2": "#group,false,false,false,true\n#datatype,long,dateTime:RFC3339,double,string\n"
    ",table,_time,_value,_field\n" + "".join(f",0,{time},{value},{name}\n" for time, name, value in LONG),
    "home assistant": "entity_id,state,last_changed\nsensor.hall_co2,unavailable,2026-07-12T23:58:10.120Z\n"
    + "".join(f"sensor.co2_meter_{name},{value},{time}\n" for time, name, value in LONG).replace(
        "co2_meter_co2", "hall_co2"
    ),
    "long with units": "时间,指标,数值,单位\n"
    + "".join(
        f"{time},{name},{float(value) * 1000},ppb\n" if name == "co2" else f"{time},{name},{value},\n"
        for time, name, value in LONG
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(tmp_path, form):
    window = read(tmp_path, FORMS[form])
    assert (window.start, window.step_s, values(window)) == (START, 300, EXPECTED)


@pytest.mark.parametrize(
    ("text", "encoding"), [(CHINESE, "gbk"), (CHINESE, "utf-16"), (AMERICAN, "cp1252"), (AMERICAN, "gbk")]
)
def test_encodings(tmp_path, text, encoding):
    path = saved(tmp_path, text, encoding=encoding)
    assert values(load_history([path], timezone="Asia/Shanghai").window) == EXPECTED


def test_accented_utf8_is_not_taken_for_gbk(tmp_path):
    text = "time,zone,Temp (°F)\n" + "2026-07-13 08:00,Gaë Süvü-Feçrâdé,68\n" * 30
    assert values(read(tmp_path, text, zone="Gaë Süvü-Feçrâdé")) == {"temperature": [20]}


def sheet_rows(day=13):
    cells = zip(EXPECTED["temperature"], (0.585, 0.58, 0.579), EXPECTED["co2"], strict=True)
    stamps = (datetime.fromisoformat(f"2026-07-{day} 08:{minute:02}") for minute in (0, 5, 10))
    return [
        ["Hall"],
        [],
        ["Time", "Temp", "RH", "CO2"],
        *([s, *c] for s, c in zip(stamps, cells, strict=True)),
    ]


def test_a_workbook_with_notes_and_percent_cells(tmp_path):
    path = workbook(tmp_path / "a.xlsx", notes=[["Exported by the BMS"]], data=sheet_rows())
    window = load_history([path], timezone="Asia/Shanghai").window
    assert (window.start, values(window)) == (START, EXPECTED)


def test_sheets_are_joined_if_they_follow_one_another_and_chosen_if_they_overlap(tmp_path):
    days = workbook(tmp_path / "days.xlsx", monday=sheet_rows(13), tuesday=sheet_rows(14))
    assert load_history([days], timezone="UTC").window.steps == 288 + 3
    zones = workbook(tmp_path / "zones.xlsx", hall=sheet_rows(), platform=sheet_rows())
    with pytest.raises(HistoryError, match=r"'hall', 'platform'.*--zone hall"):
        load_history([zones], timezone="UTC")
    assert values(load_history([zones], timezone="UTC", zone="platform").window) == EXPECTED


def test_inspect_prints_the_canonical_table_and_its_account(tmp_path):
    arguments = [str(saved(tmp_path, AMERICAN)), "--timezone", "Asia/Shanghai"]
    assert CliRunner().invoke(app, [*arguments, "--csv"]).stdout == CLEAN
    account = CliRunner().invoke(app, arguments).stdout
    assert "temperature: from 'Temp (°F)', read as °F" in account
    assert "3 steps of 5 min" in account


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows under the header"),
        (CLEAN.replace("26.2", "about 26"), "line 3, column 'temperature': 'about 26' is not a number"),
        (CLEAN.replace("26.2", "26,2"), "line 3: 5 cells under a header of 4"),
        (CLEAN.replace("988", '"988'), "line 2: a quote is never closed"),
        (CLEAN.replace("58.5", '"58.5'), "line 2: a quote is never closed"),
        (CLEAN.replace("26.2,", ""), "line 3: a cell is missing"),
        (CLEAN[:-9], "line 4: it is cut off"),
        (CLEAN + "time,co2,humidity,temperature\n" + LINES[0], "line 5: a second table starts"),
        ("time;temperature;pm10\n2026-07-13 08:00;26;1.012", "decimals or thousands"),
        (AMERICAN.replace("07/13", "07/12"), "--column time=Date:dmy or --column time=Date:mdy"),
        ("date,temperature\n" + "2026-07-13,26\n" * 5, "no time of day"),
        (CLEAN.replace("temperature", "AI-7"), "no temperature was found"),
        (AMERICAN.replace("RH (%)", "Outdoor temp"), "has no unit, beside °F"),
        (
            "time,temp\n" + "".join(f"2026-07-13 {hour % 12}:00,{hour}\n" for hour in range(24)),
            "line 14, column 'time': '2026-07-13 0:00' repeats line 2",
        ),
        ("PK\x03\x04 and no more", "not a readable workbook"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    assert message in refusal(tmp_path, text)


def test_a_bare_stamp_needs_a_time_zone(tmp_path):
    assert "--timezone" in refusal(tmp_path, CHINESE, timezone=None)
    assert "unknown time zone" in refusal(tmp_path, CHINESE, timezone="Beijing")


EDITS = st.tuples(st.floats(0, 1), st.integers(0, 30), st.text(',;"\n\r\t#.-:0159eTZ<%温\0 ', max_size=4))


@settings(max_examples=150)
@given(st.sampled_from(sorted(FORMS)), st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_file_ends_in_a_table_or_a_message(tmp_path_factory, form, edits):
    text = FORMS[form]
    for share, length, insert in edits:
        place = int(share * len(text))
        text = text[:place] + insert + text[place + length :]
    with contextlib.redirect_stderr(io.StringIO()):
        try:
            assert read(tmp_path_factory.getbasetemp(), text).has("temperature")
        except HistoryError as error:
            assert "export.csv" in str(error)
