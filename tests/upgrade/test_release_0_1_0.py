"""What release 0.1.0 stored opens whole. make_fixtures.py says how the archives were made."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

from edge_agent import cli
from edge_agent.storage.store import read_history
from edge_agent.supervision.decision import ControlState
from tests.offline import Rig
from training.cli import app

STEP_S = 900


def unpack(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.tar.xz"), folder)


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """What the release itself read from its folder, which is now the working directory."""
    unpack("gateway", tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected/gateway.json").read_bytes())


def upgraded(expected, influxdb=None):
    hall, _, deck = (
        Path("station.toml").read_text().partition("[zones.hall]")[2].partition("[[zones.hall.sensors]]")
    )
    extra = deck.replace('topic = "sensors/hall"', "")
    return Rig(Path.cwd(), influxdb, expected["now"], STEP_S, timezone="UTC", zone=hall, extra=extra)


def run(program, command):
    with threadpool_limits(1):
        result = CliRunner().invoke(program, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def check_steps(expected):
    window, steps = read_history(Path("state"), "hall", STEP_S), expected["steps"]
    assert (window.start, window.series.keys()) == (steps["start"], steps["series"].keys())
    for name, values in steps["series"].items():
        np.testing.assert_array_equal(window[name], values)


def check_store(expected):
    rig = upgraded(expected)
    check_steps(expected)
    with rig.station.store.transaction() as sql:
        readings = sql.execute("SELECT zone, time_us, CAST(content AS TEXT) FROM readings").fetchall()
        commands = sql.execute("SELECT content FROM commands ORDER BY sequence").fetchall()
    assert readings == list(map(tuple, expected["readings"]))
    assert [json.loads(content) for (content,) in commands] == expected["commands"]
    assert rig.station.store.fact("epoch") == expected["commands"][-1]["epoch"]
    assert rig.drops == expected["drops"]


def test_the_store_keeps_its_steps_readings_commands_and_counts(expected):
    check_store(expected)


def test_the_optimiser_keeps_its_memory(expected):
    saved = expected["control"]
    control = ControlState.model_validate_json(upgraded(expected).station.store.state("hall")[1])
    assert list(control.memory.ventilation) == saved["memory"]["ventilation"]
    assert control.memory.account.debt_kh == saved["memory"]["account"]["debt_kh"]
    assert (control.command.time, control.spent_changes) == (saved["command"]["time"], saved["spent_changes"])


def test_the_daemon_goes_on_with_the_optimiser_and_the_same_forecasts(expected, caplog):
    rig = upgraded(expected)
    assert not caplog.records
    rig.send({"total": 1_085}, "gate")
    report = rig.step()
    plan, before = json.loads(report.plan), expected["next_plan"]
    assert (plan["planner"], plan["model"], report.status.alarms) == ("optimiser", before["model"], [])
    assert plan["forecasts"].keys() == before["forecasts"].keys()
    for name, steps in before["forecasts"].items():  # equal only if the live scores were resumed
        assert_frame_equal(pd.DataFrame(plan["forecasts"][name]), pd.DataFrame(steps), rtol=1e-4, atol=1e-3)
    [command] = rig.commands
    assert command["setpoints"]
    assert command["sequence"] == expected["commands"][-1]["sequence"] + 1
    assert sum(rig.stored("passengers", zone="deck")) == pytest.approx(85)  # the running total went on


def test_the_waiting_points_reach_influxdb(expected, influxdb):
    assert upgraded(expected, influxdb).drain()
    for measurement, field in (("command", "sequence"), ("health", "cycle_ms")):
        [row] = influxdb.query(f"SELECT count({field}) FROM {measurement}")
        assert row["count"] == expected["outbox"][measurement]
    readings = influxdb.query("SELECT co2 FROM reading WHERE zone = 'hall'")
    assert [row["co2"] for row in readings] == expected["steps"]["series"]["co2"]
    newest = influxdb.query("SELECT last(issued_at) FROM forecast WHERE zone = 'hall'")
    assert newest[0]["last"] == expected["commands"][-1]["issued_at"]


def test_a_rollback_serves_the_earlier_bundle_and_its_zone_model(expected):
    rig = upgraded(expected)
    assert "by-hand" in run(cli.app, "rollback --config station.toml")
    status = rig.step().status
    assert (status.model, status.planner) == (expected["versions"][0], "optimiser")
    assert "the baseline" in run(cli.app, "rollback --config station.toml")
    assert rig.step().status.model is None


def test_training_reads_the_store_untouched_and_replays_the_same_forecasts(expected):
    before, replay = Path("state/store.sqlite3").read_bytes(), pd.read_csv("expected/replay.csv")
    check_steps(expected)
    options = f"--zone hall --bundle models/hall --from {replay['issued_at'][0]} --out replay.csv"
    run(app, f"replay --config station.toml {options}")
    assert_frame_equal(pd.read_csv("replay.csv"), replay, rtol=1e-4, atol=1e-3)
    assert Path("state/store.sqlite3").read_bytes() == before


def test_passenger_models_predict_the_same(tmp_path, monkeypatch):
    unpack("passengers", tmp_path)
    monkeypatch.chdir(tmp_path)
    predictions = json.loads(Path("expected/predictions.json").read_bytes())
    assert len(predictions) == 7
    for command, printed in predictions.items():
        before, now = (pd.read_csv(io.StringIO(text)) for text in (printed, run(app, command)))
        assert_frame_equal(now[before.columns], before, rtol=1e-4)
