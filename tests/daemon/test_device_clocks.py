"""Stamps from a clock that is wrong, and stamps that are old for a good reason."""

import time
from datetime import UTC, datetime

import pytest

from edge_agent.config import load_config
from edge_agent.diagnostics.sniff import Sniffer
from tests.daemons import write_config
from tests.offline import NOWHERE, START, Rig

HOUR_S = 3_600
TASMOTA = 'preset = "tasmota-scd40"'
TOTAL = 'time = "time"\nchannels.passengers = { path = "n", total = true }'


def wall_clock(seconds, utc_offset_h):
    return f"{datetime.fromtimestamp(seconds + utc_offset_h * HOUR_S, UTC):%Y-%m-%dT%H:%M:%S}"


def test_a_device_in_its_factory_time_zone_is_put_right_from_its_first_message(tmp_path):
    rig = Rig(tmp_path, extra=TASMOTA)
    for co2 in (1420, 1430):
        rig.step({"Time": wall_clock(rig.clock.now(), 1), "SCD40": {"CarbonDioxide": co2}})
        assert rig.stored("co2", 1) == [co2]
    assert (rig.stored("co2", 300), rig.drops) == ([1420, 1430], {"device_clock": 2})


@pytest.mark.parametrize("behind_s", [700, 2_831, 7 * HOUR_S, 400 * 24 * HOUR_S])
def test_a_steady_offset_is_found_and_the_first_readings_are_moved(tmp_path, behind_s):
    rig = Rig(tmp_path, zone='mode = "active"')
    for index in range(5):
        report = rig.step({"temperature": 20 + index, "time": rig.clock.now() - behind_s - index % 2})
    assert rig.stored(steps=5) == rig.stored(steps=(behind_s + HOUR_S) // 300) == [20, 21, 22, 23, 24]
    assert (report.status.mode, rig.drops) == ("active", {"device_clock": 5})


@pytest.mark.parametrize("behind_s", [7 * HOUR_S, -6 * HOUR_S])
def test_the_offset_outlives_a_restart_and_dates_the_queue_of_an_outage(tmp_path, behind_s):
    rig = Rig(tmp_path)
    for _ in range(3):
        rig.step({"temperature": 20, "time": rig.clock.now() - behind_s})
    queued = {"temperature": 21, "passengers": 7, "time": rig.clock.now() - behind_s}
    rig.clock.advance(600)
    rig.restart()
    for _ in range(2):
        rig.send(queued, retain=True)
    rig.step()
    assert (rig.stored(steps=3), rig.stored(steps=2), rig.stored("passengers")) == ([21], [], [7])


def test_a_clock_that_is_set_right_is_believed_at_once(tmp_path):
    rig = Rig(tmp_path)
    for index, behind_s in enumerate([HOUR_S] * 4 + [0] * 2):
        rig.step({"temperature": 20 + index, "time": rig.clock.now() - behind_s})
    assert (rig.stored(steps=100), rig.drops) == ([20, 21, 22, 23, 24, 25], {"device_clock": 4})


@pytest.mark.parametrize("count", ["total", "interval"])
def test_a_slow_counter_with_a_wrong_clock_counts_each_entry_once(tmp_path, count):
    rig = Rig(tmp_path, extra=TOTAL * (count == "total"))
    for index in range(1, 14):
        reading = {"n": 100 * index, "passengers": 400, "time": rig.clock.now() - 5 * HOUR_S}
        rig.step(reading if index % 4 == 1 else None)
    steps = 12 if count == "total" else 16
    assert rig.stored("passengers", steps) == rig.stored("passengers", 300) == [100] * steps


@pytest.mark.parametrize("pause_s", [0, 30, 120])
@pytest.mark.parametrize("spelled", [float, lambda seconds: wall_clock(seconds, 8)])
def test_a_backlog_keeps_its_stamps(tmp_path, pause_s, spelled):
    rig = Rig(tmp_path)
    for index in range(12):
        rig.send({"temperature": 10 + index, "time": spelled(START + 10 - 3 * HOUR_S + 300 * index)})
        rig.clock.advance(pause_s)
    rig.step()
    window = rig.gateway.store.steps.window("hall", START - 2 * HOUR_S, 12, 300)
    assert window["temperature"].tolist() == rig.stored(steps=100) == list(range(10, 22))


def test_history_that_is_sent_again_between_live_readings_keeps_its_stamps(tmp_path):
    rig = Rig(tmp_path)
    for _ in range(5):
        rig.send({"temperature": 15, "time": rig.clock.now() - 2 * HOUR_S})
        rig.step({"temperature": 20, "time": rig.clock.now()})
    assert (rig.stored(steps=100), rig.drops) == ([15] * 5 + [20] * 5, {})


def test_sniff_names_a_wrong_clock(tmp_path):
    sniffer = Sniffer(load_config(write_config(tmp_path, NOWHERE)))

    def said(utc_offset_h, retained=False):
        payload = f'{{"co2": 500, "time": "{wall_clock(time.time(), utc_offset_h)}"}}'.encode()
        return "\n".join([*sniffer.describe("sensors/hall", payload, retained), *sniffer.summary()])

    assert "clock" not in said(8) + said(1, retained=True)
    assert "The clock of 'sensors/hall' seems to be 7 h 0 min behind" in said(1)
    assert "1 h 0 min ahead" in said(9)
