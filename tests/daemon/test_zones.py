"""Clocks, models, files and stores that misbehave under a running zone."""

import json
import logging
import shutil
import sqlite3
import threading

import pytest

from edge_agent.core.errors import ConfigError
from edge_agent.core.times import iso
from edge_agent.daemon import system as system_module
from edge_agent.daemon.alarms import MAX_A_KIND, RateLimit
from tests.bundles import small_bundle
from tests.offline import START, Rig

ACTIVE, AIR = 'mode = "active"', {"temperature": 21, "co2": 600}
SECOND_ZONE = '[zones.deck]\nmode = "active"\n[[zones.deck.sensors]]\ntopic = "sensors/hall"'


def in_control(rig, steps):
    return [bool(rig.step(AIR) and rig.commands[-1]["setpoints"]) for _ in range(steps)]


@pytest.mark.parametrize("jump_s", [-3_600, 3_600, 70 * 365 * 86_400])
def test_commands_pause_after_a_jump_until_the_clock_runs_steadily(tmp_path, jump_s):
    rig = Rig(tmp_path, zone=ACTIVE, station="clock_settle_s = 900")
    assert in_control(rig, 2) == [True, True]
    for direction in (1, -1):
        rig.clock.origin += direction * jump_s
        assert in_control(rig, 4) == [False, False, True, True]
    assert rig.stored(steps=10)[:2] == [21, 21]


def test_a_synchronised_clock_is_trusted_at_once(tmp_path):
    rig = Rig(tmp_path, zone=ACTIVE)
    rig.clock.origin += 3_600
    rig.clock.synced = True
    assert in_control(rig, 1) == [True]


def test_a_start_behind_the_stored_time_pauses_and_never_locks_out(tmp_path):
    rig = Rig(tmp_path, zone=ACTIVE, now=START + 10**9)
    rig.step(AIR)
    rig.clock.origin = START + 10
    rig.restart()
    assert in_control(rig, 3) == [False, True, True]


def test_a_restart_keeps_the_sequence_and_repeats_no_cycle(tmp_path):
    rig = Rig(tmp_path, zone=ACTIVE)
    rig.step(AIR)
    rig.restart()
    assert not rig.tick()
    rig.step(AIR)
    first, second = rig.commands
    assert (second["epoch"], second["sequence"]) == (first["epoch"], first["sequence"] + 1)
    assert (second["issued_at"], second["valid_until"], second["ttl_s"]) == (
        iso(START + 600),
        iso(START + 1500),
        900,
    )


def test_a_restarted_zone_gives_the_plan_of_one_that_ran_on(tmp_path):
    rigs = [
        Rig(tmp_path / name, zone=f'{ACTIVE}\nbundle = "{small_bundle()}"') for name in ("on", "restarted")
    ]
    for index in range(40):
        if index % 13 == 12:
            rigs[1].restart()
        plans = [rig.step({"temperature": 21 + index % 7 / 3, "co2": 600 + 9 * index}).plan for rig in rigs]
        assert plans[0] == plans[1]


def test_a_damaged_bundle_is_refused_and_a_good_one_is_swapped_in(tmp_path):
    rig, bundle = Rig(tmp_path, zone='bundle = "model"'), tmp_path / "model"
    assert rig.step(AIR).status.source.startswith("baseline")
    shutil.copytree(small_bundle(), bundle)
    version = rig.step(AIR).status.model
    next(bundle.glob("*.onnx")).write_bytes(b"cut short")
    status = rig.step(AIR).status
    assert version
    assert (status.model, "is damaged" in status.alarms[0]) == (version, True)
    rig.restart()
    status = rig.step(AIR).status
    assert (status.model, "is damaged" in status.alarms[0]) == (None, True)


def test_expected_passengers_are_read_again_when_the_file_changes(tmp_path):
    rig, file = Rig(tmp_path, zone='expected_passengers = "expected.csv"'), tmp_path / "expected.csv"
    usual = AIR | {"passengers": 10}
    file.write_text("time,zone,passengers\nsoon,hall,5\n")
    assert "line 2" in rig.step(usual).status.alarms[0]
    file.write_text(f"time,zone,passengers\n{iso(START + 3_600)},hall,12000\n")
    report = rig.step(usual)
    assert not report.status.alarms
    assert max(step["p50"] for step in json.loads(report.plan)["forecasts"]["passengers"]) == 1_000


def test_one_zone_failing_releases_it_and_leaves_the_others_alone(tmp_path, monkeypatch):
    rig, cycle = Rig(tmp_path, zone=ACTIVE, extra=SECOND_ZONE), system_module.cycle
    monkeypatch.setattr(
        system_module,
        "cycle",
        lambda served, *rest: 1 / 0 if served.system.name == "hall" else cycle(served, *rest),
    )
    assert "ZeroDivisionError" in rig.step(AIR).status.alarms[0]
    assert [bool(command["setpoints"]) for command in rig.commands] == [False, True]


def test_a_hung_cycle_is_unhealthy_and_its_command_is_not_sent(tmp_path, monkeypatch):
    rig, cycle = Rig(tmp_path, zone=ACTIVE), system_module.cycle
    hanging, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(
        system_module, "cycle", lambda *inputs: (hanging.set(), freed.wait(), cycle(*inputs))[-1]
    )
    thread = threading.Thread(target=rig.step, args=[AIR])
    thread.start()
    hanging.wait()
    assert rig.gateway.cycles.healthy()
    rig.clock.advance(700)
    assert not rig.gateway.cycles.healthy()
    freed.set()
    thread.join()
    assert (rig.commands[-1]["setpoints"], rig.commands[-1]["reason"]) == (None, "the cycle came too late")


@pytest.mark.parametrize("intact_bytes", [0, 4_096])
def test_a_damaged_store_is_kept_and_plans_go_on_in_a_new_epoch(tmp_path, intact_bytes):
    rig, file = Rig(tmp_path, zone=ACTIVE), tmp_path / "state/store.sqlite3"
    rig.step(AIR)
    rig.close()
    damaged = file.read_bytes()[:intact_bytes].ljust(file.stat().st_size, b"\xa5")
    file.write_bytes(damaged)
    rig.restart()
    assert in_control(rig, 1) == [True]
    assert rig.commands[-1]["epoch"] != rig.commands[0]["epoch"]
    assert [kept.read_bytes() for kept in file.parent.glob("*damaged*.sqlite3")] == [damaged]
    assert "is kept as" in rig.station_alarms[0]


def test_a_store_from_a_later_release_is_refused_and_untouched(tmp_path):
    rig = Rig(tmp_path)
    sqlite3.connect(rig.gateway.store.database.path).execute("PRAGMA user_version = 3").connection.close()
    with pytest.raises(ConfigError, match="format 3, from a later release"):
        rig.restart()


def test_at_the_limit_forecasts_go_before_readings(tmp_path, influxdb):
    rig = Rig(tmp_path, influxdb, station="store_limit_mb = 1")
    for index in range(600):
        rig.step({"temperature": 20 + index % 17 / 7, "co2": 500 + index % 101})
    assert rig.gateway.store.database.megabytes() <= 1
    assert rig.gateway.drops["shed_curve_points"] > 0
    assert "store_limit_mb" in rig.station_alarms[0]
    rig.drain()
    assert influxdb.query("SELECT count(co2) FROM reading")[0]["count"] == 600


def test_a_repeated_message_is_logged_only_a_few_times():
    limit, record = RateLimit(), logging.makeLogRecord({"msg": "again"})
    assert sum(limit.filter(record) for _ in range(1_000)) == MAX_A_KIND
    assert limit.filter(logging.makeLogRecord({"msg": "another"}))
