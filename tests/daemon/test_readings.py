"""What becomes of readings between the broker and the window."""

import json

import pytest

from edge_agent.errors import HistoryError
from edge_agent.links.store import read_history
from edge_agent.sensing import intake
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
    assert not rig.cycles.tick(pytest.fail)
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
    with rig.station.store.transaction() as sql:
        assert sql.execute("SELECT cause, origin FROM set_aside").fetchall() == [("too_old", "sensors/hall")]


def test_a_report_on_change_sensor_is_held_until_its_maximum_age(tmp_path):
    rig = Rig(tmp_path, zone='mode = "active"', extra="max_age_s = 1800")
    rig.step({"temperature": 20, "passengers": 4})
    rig.restart()
    modes = [rig.step().status.mode for _ in range(10)]
    assert (rig.stored(), rig.stored("passengers")) == ([20] * 7, [4])
    assert modes == ["active"] * 8 + ["released"] * 2


def test_zero_is_data_and_a_gap_does_not_stop_forecasts(tmp_path):
    rig = Rig(tmp_path)
    rig.step({"temperature": 0, "pm25": 0})
    forecasts = json.loads(rig.step().plan)["forecasts"]
    assert (forecasts["temperature"][0]["p50"], forecasts["pm25"][0]["p10"]) == (0, 0)


def test_a_flood_of_topics_or_messages_leaves_a_named_sensor_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "BURST", 3)
    rig = Rig(tmp_path, extra='[[zones.hall.sensors]]\ntopic = "many/+"')
    accept = rig.station.intake.accept
    for index in [*range(intake.MOST_SOURCES + 7), *[0] * 6]:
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
