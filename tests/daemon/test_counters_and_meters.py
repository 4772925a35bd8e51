"""Channels that are added up: over time, and over the sources that each see a part of the zone."""

import json
import random

import pytest

from tests.offline import Rig

TOTAL = 'channels.passengers = { path = "n", total = true }'
PARTS = '[[zones.hall.sensors]]\ntopic = "part/+"'
NAMED_METER = '[[zones.hall.sensors]]\ntopic = "part/{}"\nchannels.power_kw = "power_kw"\n'


def forecast_entries(report):
    return json.loads(report.plan)["forecasts"]["passengers"][0]["p50"]


def step_with(rig, channel, **values):
    for name, value in values.items():
        rig.send({channel: value}, f"part/{name}")
    return rig.step({"temperature": 21 + rig.clock.now() % 7 / 10})


@pytest.mark.parametrize("wrong", [[0], [0, 0, 0], [7], [12_000], [4_294_967_295], [65_535, 0]])
def test_a_total_that_is_wrong_for_a_while_books_no_crowd(tmp_path, wrong):
    rig = Rig(tmp_path, extra=TOTAL)
    back = 28_240 + 120 * len(wrong)
    for total in [28_000, 28_120, *wrong, back, back + 120]:
        rig.step({"n": total})
        rig.restart()
    assert rig.stored("passengers") == pytest.approx([120] * (3 + len(wrong)), abs=4)
    assert sum(rig.stored("passengers")) == pytest.approx(back + 120 - 28_000)


def test_a_total_that_is_really_reset_counts_from_zero(tmp_path):
    rig = Rig(tmp_path, extra=TOTAL)
    for total in (28_000, 28_120, 0, 90, 200):
        rig.step({"n": total})
    assert rig.stored("passengers") == [120, 90, 110]


@pytest.mark.parametrize("every", [2, 4, 12])
@pytest.mark.parametrize("entry", ["", "max_age_s = 3600", TOTAL])
def test_a_slow_counter_gives_the_flow_of_one_that_reports_every_step(tmp_path, every, entry):
    rig, forecasts = Rig(tmp_path, extra=entry), []
    for index in range(3 * every + 1):
        report = rig.step(None if index % every else {"passengers": 100 * every, "n": 100 * index})
        forecasts += [forecast_entries(report)] if index >= every else []
        if index == every + 1:
            rig.restart()
    assert forecasts == pytest.approx([100] * len(forecasts), rel=0.05)
    assert rig.stored("passengers", 100) == pytest.approx([100] * every * (3 if entry == TOTAL else 4))


def test_a_slow_count_is_shared_once_however_often_it_is_delivered(tmp_path):
    rig, sent = Rig(tmp_path), []
    for index in range(9):
        if index % 4 == 0:
            sent.append({"passengers": 400, "temperature": 21, "time": rig.clock.now()})
            for reading in sent:
                rig.send(reading)
        rig.step()
    assert rig.stored("passengers", 100) == [100] * 12


def test_a_lost_report_leaves_a_gap_and_does_not_thin_the_next(tmp_path):
    rig = Rig(tmp_path)
    for index in range(11):
        rig.step(None if index % 2 or index == 8 else {"passengers": 200})
    assert rig.stored("passengers", 100) == [100] * 10


def test_slow_gates_that_report_in_turn_add_up(tmp_path):
    rig = Rig(tmp_path, extra=PARTS)
    for index in range(20):
        report = step_with(rig, "passengers", **{0: {"a": 400}, 2: {"b": 800}}.get(index % 4, {}))
        assert not report.status.alarms
        assert index < 6 or forecast_entries(report) == pytest.approx(300, rel=0.1)
    assert rig.stored("passengers", 20) == pytest.approx([300] * 19)


def test_a_silent_meter_leaves_a_gap_and_an_alarm_until_it_returns(tmp_path):
    rig = Rig(tmp_path, extra=PARTS)
    for _ in range(4):
        step_with(rig, "power_kw", a=100, b=120)
    for _ in range(6):
        rig.restart()
        report = step_with(rig, "power_kw", a=100)
    assert (set(rig.stored("power_kw")), rig.stored("power_kw", 4)) == ({220}, [])
    assert "part/b (power_kw)" in report.status.alarms[0]
    assert rig.drops["incomplete"] >= 4
    assert not step_with(rig, "power_kw", a=100, b=130).status.alarms
    assert rig.stored("power_kw", 1) == [230]


def test_meters_with_different_intervals_add_up(tmp_path):
    rig = Rig(tmp_path, extra=PARTS)
    for index in range(12):
        assert not step_with(rig, "power_kw", a=100, **({} if index % 3 else {"b": 120})).status.alarms
    assert rig.stored("power_kw") == [220] * 12


def test_a_meter_in_the_config_is_waited_for_until_its_entry_is_removed(tmp_path):
    rig = Rig(tmp_path, extra=NAMED_METER.format("a") + NAMED_METER.format("b"))
    for _ in range(8):
        report = step_with(rig, "power_kw", a=100)
    assert (rig.stored("power_kw"), "part/b" in report.status.alarms[0]) == ([], True)
    rig.close()
    rig = Rig(tmp_path, now=rig.clock.now(), extra=NAMED_METER.format("a"))
    assert not step_with(rig, "power_kw", a=100).status.alarms
    assert rig.stored("power_kw") == [100]


@pytest.mark.parametrize("channel", ["passengers", "occupancy"])
def test_the_people_of_a_silent_counter_are_estimated_from_its_usual_share(tmp_path, channel):
    rig = Rig(tmp_path, extra=PARTS)
    for _ in range(30):
        step_with(rig, channel, a=100, b=50)
    for _ in range(4):
        report = step_with(rig, channel, a=110)
    assert rig.stored(channel, 2) == pytest.approx([165, 165], rel=0.02)
    assert f"part/b ({channel})" in report.status.alarms[0]


def test_gates_that_report_only_when_people_pass_are_never_missed(tmp_path):
    rig, chance, passed = Rig(tmp_path, extra=PARTS), random.Random(0), 0
    for index in range(40):
        began = rig.clock.elapsed
        for second in sorted(chance.uniform(0, 280) for _ in range(12)):
            rig.clock.elapsed = began + second
            passed += rig.send({"passengers": 1}, f"part/{chance.choice('ab' if index % 10 < 5 else 'a')}")
        rig.send({"temperature": 21})
        rig.clock.elapsed = began
        assert not rig.step().status.alarms
    assert sum(rig.stored("passengers", 100)) == pytest.approx(passed)
