import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from edge_agent.config import load_config
from training.history.load_system import Request, load_system
from training.simulation import sample
from training.simulation.broker import embedded_broker


def test_the_demo_runs_a_day_and_ends_with_the_path_of_its_picture(tmp_path):
    program = Path(sys.executable).with_name("edge-train")
    command = [program, "demo", "--out", "out", "--days", "8", "--step", "15min", "--effort", "0"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr and "stale" not in done.stderr
    lines = done.stdout.splitlines()
    assert [line[:5] for line in lines[2:26]] == [f"{hour:02}:00" for hour in range(24)]
    page = tmp_path / "out" / "day.html"
    assert lines[-1].endswith(str(page))
    assert "simulated" in page.read_text(encoding="utf-8")
    figures = json.loads(page.with_suffix(".json").read_text())
    assert figures["commands"] == 96
    assert figures["planners"] == {"optimiser": 96}
    agent, rule = figures["agent"], figures["rule"]
    assert agent["total_cost"] < 0.95 * rule["total_cost"] and agent["peak_kw"] < rule["peak_kw"]
    assert rule["total_cost"] < figures["time_clock"]["total_cost"]
    assert agent["discomfort_kh"] < 0.5 and agent["co2_ppmh"] < 15
    config, history = (
        load_config(page.with_name("simulated-station.toml")),
        [page.with_name("simulated-history.csv")],
    )
    loaded = load_system(Request(history), config, config.systems[sample.METER])
    assert loaded.readings[sample.METER]["plant_kw"].size == 8 * 96


def test_the_broker_listens_on_loopback_only_and_goes_away():
    with embedded_broker() as port:
        sockets = psutil.Process().net_connections()
        assert [each.laddr.ip for each in sockets if each.laddr.port == port] == ["127.0.0.1"]
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0
