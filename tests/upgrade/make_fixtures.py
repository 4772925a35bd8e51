"""Makes the two archives beside this file. It runs on release 0.1.0, and on no later code:

    git worktree add /tmp/0.1.0 840a5e3
    PYTHONPATH=/tmp/0.1.0 python tests/upgrade/make_fixtures.py

`gateway.tar.xz` is a simulated station's folder after a power cut, with InfluxDB away. `passengers.tar.xz`
has a model of each kind. In both, `expected/` holds what that release read or computed from the rest.
The release is changed only to keep the files small: its network is narrower, and it grows fewer trees.
"""

# These modules are those of the release, so they cannot be sorted by the present layout.
# ruff: noqa: I001
import json
import os
import re
import shutil
import sqlite3
import tarfile
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from typer.testing import CliRunner

from edge_agent.forecasting.calendar import Calendar
from edge_agent.links import bundles, store
from tests.control import hall
from tests.offline import Rig
from tests.passengers import made
from training.cli import app
from training.environment import cascade_training, export, fit, network
from training.environment.prior import pretraining
from training.passengers.load_factor import default as load_factor
from training.passengers.load_factor import forest
from training.passengers.ridership import default as ridership
from training.passengers.ridership import paper as published_ridership

HERE = Path(__file__).resolve().parent
STORED_STEPS, RAW_STEPS, CYCLES = 400, 24, 8
HALL = f"""mode = "active"
bundle = "models/hall"
hours.daily = ["06:00-22:00"]
bands.open = [19, 25]
limits.min_ventilation = 0.1
plant = {{ volume_m3 = 5000, airflow_m3s = 5.5, fan_kw = 9, cooling_kw = 160, heating_kw = 160 }}
tariff.per_kwh = {hall.TARIFF}"""
DECK = """[[zones.deck.sensors]]
topic = "gate"
channels.passengers = { path = "total", total = true }"""


def edge_train(command):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def use_a_narrow_network(folder):
    network.LSTM_UNITS = network.DAY_UNITS = network.HIDDEN = export.HIDDEN = 4
    pretraining.MEMBERS = cascade_training.MEMBERS = 1
    pretraining.pretrain(folder, 0, 0.005, lambda *_: None)
    cascade_training.load_prior = partial(pretraining.load_prior, folder=folder)


def make_bundles(history, scratch):
    """One fitted by hand, and its successor as retraining promotes it."""
    train = partial(fit.fit_bundle, calendar=Calendar(), settings=hall.settings(), effort=0.05)
    first = train(history.between(0, history.end - 86_400), Path("models/hall"))
    second = train(history, scratch)
    assert first.manifest.zone_model and second.manifest.zone_model
    files = {path.name: path.read_bytes() for path in scratch.iterdir()}
    bundles.promote(Path("models/hall"), files, second.version)
    return [first.version, second.version]


def reading(window):
    return {name: round(values[-1], 2) for name, values in window.series.items()} | {"time": window.end - 900}


def run_the_daemon(building):
    """A backlog of four days, and then two hours in control."""
    history, away = building.window(), SimpleNamespace(url="http://127.0.0.1:1")
    rig = Rig(Path(), away, history.end - 890, 900, timezone="UTC", zone=HALL, extra=DECK)
    for end in history.times[-STORED_STEPS:] + 900:
        rig.send(reading(history.between(0, int(end))))
    rig.send({"temperature": 900})
    for cycle in range(CYCLES):
        rig.send({"total": 1_000 + 10 * cycle}, "gate")
        assert rig.step().status.planner == "optimiser"
        building.step(*rig.commands[-1]["setpoints"].values())
        rig.send(reading(building.window()))  # the last one's step stays open
    rig.station.store.prune_readings("hall", RAW_STEPS)
    return rig


def make_gateway(scratch):
    use_a_narrow_network(scratch / "prior")
    building = hall.commissioned(*hall.HUMID).run(7 / 24)
    versions = make_bundles(building.window(), scratch / "candidate")
    rig = run_the_daemon(building)
    rig.station.database.close()
    with closing(sqlite3.connect("state/store.sqlite3")) as sql:
        sql.execute("VACUUM")  # of the pruned readings
    rig.restart()
    rig.send({"total": 1_000 + 10 * CYCLES}, "gate")  # this commit is only in the write-ahead log

    Path("expected").mkdir()
    window = store.read_history(Path("state"), "hall", 900)
    window = replace(window, series={name: values.tolist() for name, values in window.series.items()})
    edge_train(
        "replay --config station.toml --zone hall --bundle models/hall --out expected/replay.csv "
        f"--from {rig.commands[-3]['issued_at']}"
    )
    with rig.station.store.transaction() as sql:
        readings = sql.execute("SELECT zone, time_us, CAST(content AS TEXT) FROM readings").fetchall()
    expected = {
        "now": rig.clock.now(),
        "versions": versions,
        "steps": vars(window),
        "readings": readings,
        "commands": list(rig.commands),
        "drops": rig.drops,
        "outbox": Counter(re.findall(r"(?m)^\w+", rig.station.outbox.oldest(10**9)[1].decode())),
        "control": json.loads(rig.station.store.state("hall")[1]),
    }
    shutil.copytree("state", scratch / "state", ignore=shutil.ignore_patterns("*-shm"))
    expected["next_plan"] = json.loads(rig.step().plan)
    rig.station.database.close()
    shutil.rmtree("state")
    shutil.move(scratch / "state", "state")
    Path("expected/gateway.json").write_text(json.dumps(expected))


def make_passengers(_scratch):
    ridership.ROUNDS = published_ridership.ROUNDS = load_factor.ROUNDS = forest.TREES = 5
    made.counts(5, ["north"]).to_csv("counts.csv", index=False)
    made.ridership("2024-09-01").to_csv("daily.csv", index=False)
    made.trains(40).to_csv("trains.csv", index=False)
    Path("expected").mkdir()
    kinds = {
        "flow": ("counts.csv", "--steps 6", ("default", "paper", "arima")),
        "ridership": ("daily.csv --country CN", "--days 3", ("default", "paper")),
        "load-factor": ("trains.csv", "trains.csv", ("default", "paper")),
    }
    commands = {}
    for kind, (data, options, methods) in kinds.items():
        for method in methods:
            edge_train(f"{kind} fit {data} --method {method} --out {kind}-{method}.json")
            command = f"{kind} predict {options} --model {kind}-{method}.json"
            commands[command] = edge_train(command)
    Path("expected/predictions.json").write_text(json.dumps(commands))
    Path("counts.csv").unlink()
    Path("daily.csv").unlink()


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    for name, make in (("gateway", make_gateway), ("passengers", make_passengers)):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
            os.chdir(folder)
            make(Path(scratch))
            with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
                for path in sorted(Path().iterdir()):
                    archive.add(path, filter=anonymous)
            os.chdir(HERE)
