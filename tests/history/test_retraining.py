"""Retraining against a running daemon, and on a Dask cluster from InfluxDB."""

import math
import multiprocessing
import shutil
import threading
import time
from itertools import pairwise

from distributed import LocalCluster
from typer.testing import CliRunner

from edge_agent.config import load_config
from edge_agent.core.errors import UserError
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.links.influx import Influx, Refused
from tests.bundles import small_bundle
from tests.daemons import PLAN, Agent, edge_agent, write_config
from tests.history.samples import saved
from tests.servers import free_port, wait_for
from tests.synthetic import MONDAY
from training.history.load import load_history
from training.retraining import fleet
from training.retraining.commands import app


def retrain(*arguments):
    """Each zone's line, and the error that ended the command."""
    result = CliRunner().invoke(app, ["--effort", "0.05", *map(str, arguments)])
    assert result.exception is None or isinstance(result.exception, UserError), result.exc_info
    return dict(line.split(": ", 1) for line in result.stdout.splitlines()), result.exception


def cycling(step):
    """A plant that hunts: plain to a model, and beyond the baseline."""
    return round(22 + 2 * math.sin(2 * math.pi * step / 14) + 0.01 * (step * 7 % 5), 3)


def test_from_nothing_through_promotion_to_rollback_while_the_daemon_runs(tmp_path, mosquitto, peer):
    config = write_config(tmp_path / "gateway", mosquitto, zone='bundle = "models/hall"')
    sent = int(time.time()) - 1_500

    def report():
        nonlocal sent
        for step in range(sent, now := int(time.time()) + 1):
            peer.publish("sensors/hall", {"time": step, "temperature": cycling(step)}, wait=False)
        sent = now

    def next_plan(accept):
        return peer.next(PLAN, lambda plan: plan["forecasts"] and accept(plan), meanwhile=report)

    with Agent(config) as agent:
        assert retrain("--config", config)[0]["qinghe/hall"].startswith("waiting")
        assert next_plan(lambda plan: True)["source"].startswith("baseline")
        wait_for(lambda: load_history([], config=config).window.steps >= 1_500, "the stored history")

        lines, error = retrain("--config", config)
        assert error is None
        version = load_bundle(config.parent / "models/hall").version
        assert lines["qinghe/hall"].startswith(f"promoted: {version} against the baseline")
        next_plan(lambda plan: plan["model"] == version and plan["source"].startswith("cascade"))

        assert "now serves the baseline" in edge_agent("rollback", "--config", config).stdout
        next_plan(lambda plan: plan["model"] is None and plan["source"].startswith("baseline"))
        assert retrain("--config", config)[0]["qinghe/hall"].startswith("waiting: rolled back")
        assert not (config.parent / "models/hall").exists()
        assert agent.process.poll() is None
    switches = [(old["model"], new["model"]) for old, new in pairwise(peer.seen[PLAN])]
    assert [(old, new) for old, new in switches if old != new] == [(None, version), (version, None)]


def station(folder, influxdb, name, **zones):
    """A config, with each zone's readings in InfluxDB. They start after the small bundle's training ends."""
    tables = "".join(
        f'[zones.{zone}]\nbundle = "{name}/{zone}"\n[[zones.{zone}.sensors]]\ntopic = "t"\n' for zone in zones
    )
    config = saved(
        folder,
        f'[station]\nname = "{name}"\ntimezone = "UTC"\n[mqtt]\nurl = "mqtt://127.0.0.1"\n'
        f'[influxdb]\nurl = "{influxdb.url}"\nbucket = "station"\n{tables}',
        f"{name}.toml",
    )
    lines = [
        f"reading,station={name},zone={zone} temperature={level} {(MONDAY + 300 * (2_000 + step)) * 1000}"
        for zone, levels in zones.items()
        for step, level in enumerate(levels)
    ]
    Influx(load_config(config).influxdb).write("\n".join(lines).encode(), Refused())
    return config


def test_stations_train_on_a_cluster_and_one_failure_leaves_the_rest(tmp_path, influxdb):
    hunting = [cycling(step) for step in range(1_500)]
    north = station(tmp_path, influxdb, "north", hall=hunting, new=hunting[:50])
    south = station(tmp_path, influxdb, "south", steady=[21.5] * 1_500, dead=[-99.0] * 1_500)
    shutil.copytree(small_bundle(), tmp_path / "north/hall")
    old = load_bundle(tmp_path / "north/hall")
    broken = saved(tmp_path, "[station", "broken.toml")

    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as dask:
        lines, error = retrain("--config", north, south, broken, "--scheduler", dask.scheduler_address)
        assert any(event[2:3] == ("processing",) for event in dask.scheduler.transition_log)

    assert {label: line.partition(":")[0] for label, line in lines.items()} == {
        "north/hall": "promoted",
        "north/new": "waiting",
        "south/steady": "kept",
        "south/dead": "failed",
        "building model of north/hall": "waiting",
        "building model of north/new": "waiting",
        "building model of south/steady": "waiting",
        "building model of south/dead": "failed",
        str(broken): "failed",
    }
    assert "south/dead" in str(error)
    assert f"against {old.version}" in lines["north/hall"]
    assert load_bundle(tmp_path / "north/hall").manifest.trained_until <= MONDAY + 300 * (3_500 - 288)
    assert not (tmp_path / "south/steady").exists()
    edge_agent("rollback", "--config", north, "--zone", "hall")
    assert load_bundle(tmp_path / "north/hall").version == old.version


def test_a_killed_training_process_fails_only_its_zone(tmp_path, influxdb):
    config = station(tmp_path, influxdb, "north", hall=[20.0, 21.0] * 300, short=[20.0, 21.0] * 150)
    others = set(multiprocessing.active_children())
    killer = threading.Thread(
        target=lambda: wait_for(lambda: set(multiprocessing.active_children()) - others).pop().kill()
    )
    killer.start()
    lines, _ = retrain("--config", config, "--workers", 1, "--only", "forecasts")
    killer.join()
    assert lines["north/hall"].startswith("failed: its training process was killed")
    assert lines["north/short"].startswith("waiting: the history is too short")


def test_mistakes_are_named_before_any_training(tmp_path, influxdb, monkeypatch):
    config = station(tmp_path, influxdb, "north", hall=[20.0], platform=[20.0])
    assert "no zone 'attic'" in str(retrain("--config", config, "--zone", "attic")[1])
    monkeypatch.setattr(fleet, "CLUSTER_TIMEOUT_S", 0.2)
    unused = f"tcp://127.0.0.1:{free_port()}"
    assert "no Dask scheduler answers" in str(retrain("--config", config, "--scheduler", unused)[1])
    config.write_text(config.read_text().replace("north/platform", "north/hall"))
    assert "a bundle path of its own" in retrain("--config", config, "--zone", "hall")[0]["north/hall"]
