"""Short versions of benchmarks/faults.py."""

from tests.faults import endurance, kills, mutations


def test_kills_outages_and_restarts_lose_nothing(tmp_path, mosquitto, influxdb):
    result = kills.run(tmp_path, mosquitto, influxdb, kills=5)
    assert result["readings"] > 100
    assert (result["wrong steps"], result["expired on arrival"], result["out of order"]) == (0, 0, 0)


def test_mutated_payloads_crash_nothing_and_yield_nothing_impossible():
    result = mutations.run(10_000)
    assert result["values accepted"] > 1_000
    assert result["impossible"] == 0


def test_cycles_go_on_through_a_clock_change_and_jumps(tmp_path, influxdb):
    result = endurance.in_service(tmp_path, influxdb, days=2)
    assert result["failed cycles"] == 0
    assert 0.98 < result["share in control"] < 1


def test_a_backlog_drains_whole_and_in_order(tmp_path, influxdb):
    result = endurance.influxdb_away(tmp_path, influxdb, days=0.3, zones=3)
    assert result["points waiting"] > 10_000
    assert (result["readings lost"], result["points dropped"], result["out of order"]) == (0, 0, 0)
