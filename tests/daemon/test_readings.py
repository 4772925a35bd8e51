"""What becomes of readings between the broker and the window."""

import json

import pytest

from edge_agent.core.errors import HistoryError
from edge_agent.sensing import intake
from edge_agent.storage.store import read_history
from tests.offline import START, Rig

GATE = (
    '[[zones.hall.sensors]]\ntopic = "gate"\ntime = "t"\nchannels.passengers = { path = "n", total = true }'
)


def test_a_stamped_reading_counts_once_and_an_unstamped_one_each_time(tmp_path):
    rig = Rig(tmp_path)
    for _ in range(2):
        rig.send({"passengers": 10, "time": START + 5})
        rig.restart()
    rig.send({"passengers": 1})
    rig.send({"passengers": 1})
    rig.step()
    assert rig.stored("passengers") == [12]


def test_a_running_total_survives_a_restart_and_a_redelivery(tmp_path):
    rig = Rig(tmp_path, extra=GATE)
    for seconds, total in [(1, 500), (2, 520), (2, 520), (1, 500), (3, 527)]:
        rig.send({"t": START + seconds, "n": total}, "gate")
        rig.restart()
    rig.step()
    assert rig.stored("passengers") == [27]


def test_a_late_reading_corrects_its_step_and_reissues_no_forecast(tmp_path, influxdb):
    rig = Rig(tmp_path, influxdb)
    rig.step({"temperature": 20})
    rig.step({"temperature": 20.5})
    rig.send({"temperature": 22, "time": START + 100})
    assert not rig.tick()
    rig.step()
    rig.drain()
    rows = influxdb.query("SELECT temperature, temperature_count FROM reading")
    assert [tuple(row.values()) for row in rows] == [(START, 21, 2), (START + 300, 20.5, 1)]


@pytest.mark.parametrize("stamp", [0, "1970-01-01T00:07:41", "2099-01-01T00:00:00Z"])
def test_a_device_with_a_wrong_clock_gets_the_arrival_time(tmp_path, stamp):
    rig = Rig(tmp_path)
    rig.step({"temperature": 20, "time": stamp})
    assert (rig.stored(), rig.drops) == ([20], {"device_clock": 1})


def test_a_retained_reading_is_used_only_with_a_stamp(tmp_path):
    rig = Rig(tmp_path)
    rig.send({"temperature": 30}, retain=True)
    rig.send({"temperature": 30, "time": 0}, retain=True)
    rig.send({"temperature": 20, "time": START}, retain=True)
    rig.step()
    assert (rig.stored(), rig.drops["unknown_age"]) == ([20], 2)


def test_an_ancient_stamp_evicts_nothing_and_drops_survive_a_restart(tmp_path):
    rig = Rig(tmp_path)
    rig.step({"temperature": 20, "time": START})
    rig.step({"temperature": 25, "time": "2012-01-01T00:00:00Z"})
    rig.restart()
    assert read_history(tmp_path / "state", "hall", 300)["temperature"].tolist() == [20]
    assert rig.drops == {"too_old": 1}
    with rig.gateway.store.transaction() as sql:
        assert sql.execute("SELECT cause, origin FROM set_aside").fetchall() == [("too_old", "sensors/hall")]


def test_a_report_on_change_sensor_is_held_until_its_maximum_age(tmp_path):
    rig = Rig(tmp_path, zone='mode = "active"', extra="max_age_s = 1800")
    rig.step({"temperature": 20, "passengers": 4})
    rig.restart()
    modes = [rig.step().status.mode for _ in range(10)]
    assert (rig.stored(), rig.stored("passengers")) == ([20] * 7, [4])
    assert modes == ["active"] * 5 + ["released"] * 5


def test_zero_is_data_and_a_gap_does_not_stop_forecasts(tmp_path):
    rig = Rig(tmp_path)
    rig.step({"temperature": 0, "pm25": 0})
    forecasts = json.loads(rig.step().plan)["forecasts"]
    assert (forecasts["temperature"][0]["p50"], forecasts["pm25"][0]["p10"]) == (0, 0)


def test_a_flood_of_topics_or_messages_leaves_a_named_sensor_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "BURST", 3)
    rig = Rig(tmp_path, extra='[[zones.hall.sensors]]\ntopic = "many/+"')
    accept = rig.gateway.intake.accept
    for index in [*range(intake.MAX_SOURCES + 7), *[0] * 6]:
        accept(f"many/{index}", b'{"co2": 500}', START + 10, True)
    rig.step({"temperature": 20})
    assert (rig.stored(), rig.drops) == ([20], {"too_many_sources": 7, "rate_limit": 4})


def test_history_outlives_a_change_of_step(tmp_path):
    rig = Rig(tmp_path)
    for value in (20, 21, 25):
        rig.step({"temperature": value, "passengers": value})
    history = read_history(tmp_path / "state", "hall", 900)
    assert (history["temperature"].tolist(), history["passengers"].tolist()) == ([22], [66])
    with pytest.raises(HistoryError, match="no readings of zone 'other'"):
        read_history(tmp_path / "state", "other", 300)


@pytest.mark.parametrize("entry", ['preset = "zigbee2mqtt"', "max_age_s = 1500", "max_age_s = 86400"])
@pytest.mark.parametrize("restarts", [False, True])
def test_commands_end_half_an_hour_after_the_last_real_reading(tmp_path, entry, restarts):
    rig = Rig(tmp_path, zone='mode = "active"', extra=entry)
    statuses = [rig.step({"temperature": 20}).status]
    for _ in range(15):
        if restarts:
            rig.restart()
        statuses.append(rig.step().status)
    assert [bool(command["setpoints"]) for command in rig.commands] == [True] * 6 + [False] * 10
    assert [status.data_age_s["temperature"] for status in statuses] == list(range(0, 4_800, 300))
    assert all("stale sensors: temperature" in status.alarms for status in statuses[6:])


@pytest.mark.parametrize("zone", ['mode = "shadow"', 'mode = "active"\nmax_silence_s = 3900'])
def test_an_hourly_sensor_is_healthy_for_advice_and_for_a_zone_that_allows_it(tmp_path, zone):
    rig = Rig(tmp_path, zone=zone, extra='preset = "zigbee2mqtt"')
    for index in range(26):
        report = rig.step(None if index % 12 else {"temperature": 21})
        assert (report.status.alarms, report.status.mode != "released") == ([], True)
        assert "temperature" in json.loads(report.plan)["forecasts"]


def test_a_bare_nan_costs_no_other_value(tmp_path):
    rig = Rig(tmp_path)
    rig.send(b'{"name": "\\"nan", "temperature":nan,"humidity": -NAN, "pm25": inf, "co2": 910}')
    rig.step()
    assert (rig.stored("co2"), rig.drops) == ([910], {"not_a_number": 3})


@pytest.mark.parametrize("jump_s", [0, -(10**8)])
def test_a_sensor_is_found_stuck_across_restarts(tmp_path, jump_s):
    rig = Rig(tmp_path, step_s=1_800)
    for index in range(15):
        rig.step({"co2": 800})
        rig.clock.origin += jump_s * (index == 3)
        rig.restart()
    assert rig.drops["stuck"] in (1, 2)


@pytest.mark.parametrize(
    ("levels", "believed"),
    [
        ((400, 1866), 1866),
        ((400, 1100), 1100),
        ((400, 400, 1866), 1866),
        ((400, 1800, 1900), 1850),
        ((500, 900, 1400), 1400),
        ((600, 640, 2900), 620),
        ((800, 900), 850),
    ],
)
def test_co2_sensors_that_disagree_give_the_higher_unless_it_is_clearly_wrong(tmp_path, levels, believed):
    rig = Rig(tmp_path, extra='[[zones.hall.sensors]]\ntopic = "co2/+"')
    for readings in ([420] * len(levels), levels, levels):
        for index, co2 in enumerate(readings):
            rig.send({"co2": co2}, f"co2/{index}")
        rig.step()
    assert rig.stored("co2", 2) == [believed] * 2
