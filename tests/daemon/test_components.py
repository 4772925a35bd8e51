"""Where devices, the holiday calendar and the time service differ from the obvious."""

from datetime import date

import numpy as np
import pytest

from edge_agent.core.calendar import DAY_S, EPOCH, Calendar
from edge_agent.core.times import iso
from edge_agent.daemon.clock import Clock
from edge_agent.links import kernel_clock
from tests.offline import START, Rig


def counter(folder, model):
    entry = f'[[zones.hall.sensors]]\ntopic = "gate"\npreset = "milesight-{model}-chirpstack"'
    return Rig(folder, extra=entry)


def uplink(rig, frame):
    rig.send({"time": iso(rig.clock.now()), "object": frame}, "gate")


def test_every_line_of_a_vs133_counts_once_live_and_from_its_history(tmp_path):
    rig, lines = counter(tmp_path, "vs133"), {f"line_{line}_period_in": 10 for line in (1, 2, 3, 4)}
    for step in range(5):
        if step != 3:
            uplink(rig, lines | {"line_1_total_in": 9_000})
        rig.step()
    history = [{"timestamp": START + 910, name: count} for name, count in lines.items()]
    for _ in range(2):
        uplink(rig, {"history": [*history, {"timestamp": START + 910, "line_1_total_in": 9_000}]})
    uplink(rig, {"firmware_version": "v1.0.9"})
    rig.step()
    assert (rig.stored("passengers"), rig.drops) == ([40] * 5, {"no_reading": 1})


def test_an_alarm_frame_of_a_vs350_is_not_counted_again(tmp_path):
    rig = counter(tmp_path, "vs350")
    uplink(rig, {"period_in": 50, "period_count_alarm": "threshold alarm"})
    rig.clock.advance(60)
    uplink(rig, {"period_in": 80, "history": [{"timestamp": START - 230, "period_in": 7}]})
    rig.step()
    assert rig.stored("passengers") == [7, 80]


@pytest.mark.parametrize(
    ("country", "first", "days"),
    [
        ("CN", date(2025, 1, 26), "..HHHHHHHH......"),  # the 26th and 8 February were worked
        ("CN", date(2026, 2, 14), ".HHHHHHHHH."),
        ("CN", date(2026, 6, 18), ".HHH......."),
        ("DE", date(2026, 4, 2), ".H..H."),
    ],
)
def test_the_weekend_of_a_chinese_break_is_a_holiday(country, first, days):
    holiday = Calendar(country=country).is_holiday((first - EPOCH).days + np.arange(len(days)))
    assert "".join(".H"[each] for each in holiday.tolist()) == days


@pytest.mark.parametrize(("country", "year", "alarms"), [("CN", 2026, 0), ("CN", 2050, 1), ("DE", 2050, 0)])
def test_a_calendar_that_runs_out_raises_a_notice(tmp_path, country, year, alarms):
    rig = Rig(tmp_path, now=(date(year, 6, 1) - EPOCH).days * DAY_S + 10, station=f'country = "{country}"')
    rig.step()
    assert [f"of {year} in CN are not known" in each for each in rig.station_alarms] == [True] * alarms


def test_the_kernel_tells_of_any_time_services_sync(monkeypatch):
    assert 0 <= kernel_clock.max_error_s() <= 16
    for error_s, synchronised in ((0.02, True), (16, False), (None, False)):
        monkeypatch.setattr(kernel_clock, "max_error_s", lambda error_s=error_s: error_s)
        assert Clock().is_synchronised() == synchronised


def test_expected_passengers_for_no_configured_zone_raise_an_alarm(tmp_path):
    file, deck = tmp_path / "expected.csv", '[[zones."站台".sensors]]\ntopic = "deck"'
    rig, alarms = Rig(tmp_path, zone='expected_passengers = "expected.csv"', extra=deck), []
    for rows in (f"{iso(START)},Õ¾Ì¨,900", f"{iso(START)},站台,900", ""):
        file.write_text(f"time,zone,passengers\n{rows}\n", encoding="utf-8")
        alarms.append([each for each in rig.step().status.alarms if "has no row for any zone" in each])
    assert [len(each) for each in alarms] == [1, 0, 0] and "CSV UTF-8" in alarms[0][0]
