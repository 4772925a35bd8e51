"""What release 0.1.0 stored opens whole. make_fixtures.py says how the archives were made."""

import io
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

from edge_agent import cli, cycle
from edge_agent.building.equations import usual_heat_load
from edge_agent.config import load_config
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.given_plan import Conditioned
from edge_agent.serving import model_in_service
from edge_agent.storage.database import Database
from edge_agent.storage.store import Store, read_history
from edge_agent.supervision.state import ZoneControl
from training.cli import app
from training.simulation.rig import Rig

STEP_S, BAND = 900, ["p10", "p50", "p90"]
KILLED_AT_A_STATEMENT = """
import itertools, os, signal, sqlite3
connect, seen = sqlite3.connect, itertools.count()
def watched(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(lambda _: next(seen) == {} and os.kill(os.getpid(), signal.SIGKILL))
    return connection
sqlite3.connect = watched
"""
# The kernel refuses a write past the limit. Unless the signal for that is ignored, it also kills.
FILE_SIZE_LIMITED = """
import resource, signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))
signal.signal(signal.SIGXFSZ, signal.{1})
"""
OPEN_THE_STORE = """
from pathlib import Path
from edge_agent.storage.database import Database
Database(Path("state")).megabytes()
"""


def unpack(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.tar.xz"), folder)


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """What the release itself read from its folder, which is now the working directory."""
    unpack("gateway", tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected/gateway.json").read_bytes())


def upgraded(expected, influxdb=None):
    config = Path("station.toml")
    if influxdb:
        config.write_text(config.read_text().replace("http://127.0.0.1:1", influxdb.url))
    return Rig(load_config(config), expected["now"])


def next_report(rig):
    rig.clock.advance(STEP_S)
    assert rig.tick()
    return rig.reports["hall"]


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
    with rig.gateway.store.transaction() as sql:
        readings = sql.execute("SELECT place, time_us, CAST(content AS TEXT) FROM readings").fetchall()
        commands = sql.execute("SELECT content FROM commands ORDER BY sequence").fetchall()
    assert readings == list(map(tuple, expected["readings"]))
    assert [json.loads(content) for (content,) in commands] == expected["commands"]
    assert rig.gateway.store.fact("epoch") == expected["commands"][-1]["epoch"]
    assert rig.gateway.intake.drops["hall"] == expected["drops"]
    assert rig.gateway.outbox.backlog() == sum(expected["outbox"].values())
    assert rig.gateway.store.state("hall").issued_at == expected["control"]["command"]["time"]
    rig.close()


def test_the_store_keeps_its_steps_readings_commands_and_counts(expected):
    check_store(expected)


def migrate_in_a_child(preparation):
    return subprocess.run(
        [sys.executable, "-Bc", preparation + OPEN_THE_STORE], capture_output=True, text=True
    )


def stored_format():
    with closing(sqlite3.connect("file:state/store.sqlite3?mode=ro", uri=True)) as sql:
        return sql.execute("PRAGMA user_version").fetchone()[0]


def test_a_migration_that_is_killed_again_and_again_loses_nothing(expected):
    for statement in count(4, 3):
        child = migrate_in_a_child(KILLED_AT_A_STATEMENT.format(statement))
        check_steps(expected)
        if stored_format() != 1:
            break
        assert child.returncode == -signal.SIGKILL, child.stderr
    assert statement > 20
    check_store(expected)


@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["the disk fills", "killed while it commits"])
def test_a_migration_that_cannot_be_written_changes_nothing(expected, action):
    with closing(sqlite3.connect("file:state/store.sqlite3?mode=ro", uri=True)) as reader:
        reader.execute("SELECT * FROM facts").fetchall()  # the log's index is now made, and stays
        child = migrate_in_a_child(FILE_SIZE_LIMITED.format(16_000, action))
    if action == "SIG_IGN":
        assert "is unchanged; free some space" in child.stderr
    else:
        assert child.returncode == -signal.SIGXFSZ
    assert stored_format() == 1
    check_store(expected)


def test_a_migrated_store_has_the_tables_of_a_new_one(expected, tmp_path):
    query = """SELECT tables.name, columns.name, columns.type, columns.pk
        FROM sqlite_schema AS tables LEFT JOIN pragma_table_info(tables.name) AS columns"""

    def columns(folder):
        with closing(Database(folder)) as database, database.transaction() as sql:
            return sorted(sql.execute(query), key=lambda row: row[0])

    assert columns(Path("state")) == columns(tmp_path)


def test_a_reader_that_stays_open_follows_the_migration(expected):
    with closing(Database(Path("state"), read_only=True)) as reader:
        steps = Store(reader).steps
        before = steps.times("hall")
        next_report(upgraded(expected))
        assert steps.times("hall").tolist() == [*before, before[-1] + STEP_S]
        assert steps.get("hall", int(before[-1]) + STEP_S).keys() == steps.get("hall", int(before[0])).keys()


@pytest.mark.parametrize(("ahead_s", "too_old"), [(0, 1), (10**8, 0)])
def test_pruned_steps_stay_closed_unless_they_were_pruned_under_a_future_date(expected, ahead_s, too_old):
    with closing(sqlite3.connect("state/store.sqlite3")) as sql, sql:
        sql.execute("UPDATE facts SET value = value + ? WHERE name = 'pruned:hall'", [ahead_s])
    rig = upgraded(expected)
    rig.deliver("sensors/hall", {"temperature": 24, "time": expected["now"] - 86_400})
    status = next_report(rig).status
    assert (status.drops.get("too_old", 0), status.data_age_s["temperature"]) == (too_old, 0)


def test_the_zone_keeps_its_last_command_and_its_budget_of_changes(expected):
    saved = expected["control"]
    control = ZoneControl.model_validate_json(upgraded(expected).gateway.store.state("hall")[1])
    assert (vars(control.command), control.spent_changes) == (saved["command"], saved["spent_changes"])


def check_forecast(name, now, before):
    """The loads come from today's estimator, which weighs the meter and the sensors otherwise than the
    release's did. So they move, and with them the cascade's other forecasts, which read them. Each stays
    within a stated share of its own p10 to p90 band. Passengers are forecast without loads, and are the same.
    """
    assert_frame_equal(now.drop(columns=BAND), before.drop(columns=BAND))
    share = {"passengers": 1e-5, "heat_load": 1.0, "co2_load": 0.1}.get(name, 0.03)
    assert ((now[BAND] - before[BAND]).abs().max(axis=1) <= share * (before.p90 - before.p10) + 1e-3).all(), (
        name
    )


def test_the_zone_model_keeps_its_physics(expected):
    config, stored = load_config(Path("station.toml")), load_bundle(Path("models/hall")).manifest.zone_model
    model = model_in_service(config, config.systems["hall"])
    zone, heat = model.zones["hall"], stored["heat"]
    daily_kw = usual_heat_load(zone, np.arange(24.0), is_open=1.0, crowd=0.0, sun=0.0)
    np.testing.assert_allclose(daily_kw, heat["daily_kw"], atol=1e-4)
    assert (zone.supply_changes, zone.mass_lag_h) == (stored["air"]["changes"], heat["mass_lag_h"])
    assert (zone.crowd.per_count, model.outdoor_co2_ppm) == (
        stored["co2"]["per_count"],
        stored["co2"]["outdoor_ppm"],
    )
    assert zone.tracers.keys() == {"co2", "humidity_ratio", "pm25"}
    assert (zone.heating_kw, model.chillers["hall"].cop) == (
        config.zones["hall"].plant.heating_kw,
        stored["machines"]["cooling_cop"],
    )


def test_the_daemon_goes_on_with_the_optimiser_and_the_same_forecasts(expected, caplog, monkeypatch):
    # The release published the bundle's forecasts as they were. Today they are then adjusted to the plan.
    monkeypatch.setattr(cycle, "given_plan", lambda _, __, forecasts, state: Conditioned(forecasts, state))
    rig = upgraded(expected)
    assert not caplog.records
    rig.deliver("gate", {"total": 1_085})
    report = next_report(rig)
    plan, before = json.loads(report.plan), expected["next_plan"]
    assert (plan["planner"], plan["model"], report.status.alarms) == ("optimiser", before["model"], [])
    assert plan["forecasts"].keys() == before["forecasts"].keys()
    for name, steps in before[
        "forecasts"
    ].items():  # passengers are equal only if the live scores were resumed
        check_forecast(name, pd.DataFrame(plan["forecasts"][name]), pd.DataFrame(steps))
    [command] = rig.commands
    assert command["setpoints"]
    assert command["sequence"] == expected["commands"][-1]["sequence"] + 1
    entries = read_history(Path("state"), "deck", STEP_S)["passengers"]
    assert np.nansum(entries) == pytest.approx(85)  # the running total went on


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
    status = next_report(rig).status
    assert (status.model, status.planner) == (expected["versions"][0], "optimiser")
    assert "the baseline" in run(cli.app, "rollback --config station.toml")
    assert next_report(rig).status.model is None


def test_training_reads_the_store_untouched_and_replays_the_same_forecasts(expected):
    before, replay = Path("state/store.sqlite3").read_bytes(), pd.read_csv("expected/replay.csv")
    check_steps(expected)
    options = f"--zone hall --bundle models/hall --from {replay['issued_at'][0]} --out replay.csv"
    run(app, f"replay --config station.toml {options}")
    again = pd.read_csv("replay.csv")
    assert len(again) == len(replay)
    for name, rows in replay.groupby("channel"):
        check_forecast(name, again[again.channel == name], rows)
    assert Path("state/store.sqlite3").read_bytes() == before


def test_passenger_models_predict_the_same(tmp_path, monkeypatch):
    unpack("passengers", tmp_path)
    monkeypatch.chdir(tmp_path)
    predictions = json.loads(Path("expected/predictions.json").read_bytes())
    assert len(predictions) == 7
    for command, printed in predictions.items():
        before, now = (pd.read_csv(io.StringIO(text)) for text in (printed, run(app, command)))
        assert_frame_equal(now[before.columns], before, rtol=1e-4)
