import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from edge_agent.control.settings import Plant
from edge_agent.messages import Setpoints
from training.history.load import load_history
from training.simulation.broker import embedded_broker
from training.simulation.hall import Hall
from training.simulation.surroundings import simulate_surroundings

PLANT = Plant(volume_m3=24_000, airflow_m3s=16, fan_kw=36, cooling_kw=800, heating_kw=400)


def test_the_demo_runs_a_day_and_ends_with_the_path_of_its_picture(tmp_path):
    program = Path(sys.executable).with_name("edge-train")
    command = [program, "demo", "--out", "out", "--days", "4", "--effort", "0.02"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr and "stale" not in done.stderr
    lines = done.stdout.splitlines()
    assert [line[:5] for line in lines[2:26]] == [f"{hour:02}:00" for hour in range(24)]
    page = tmp_path / "out" / "day.html"
    assert lines[-1].endswith(str(page))
    assert "simulated" in page.read_text(encoding="utf-8")
    figures = json.loads(page.with_suffix(".json").read_text())
    assert figures["commands"] == 288
    assert any(source.startswith("cascade") for source in figures["sources"])
    assert figures["agent"]["peak_temperature"] < 26.5 and figures["agent"]["peak_co2"] < 1_150
    assert load_history([page.with_name("simulated-history.csv")]).window.steps == 4 * 288


def test_the_broker_listens_on_loopback_only_and_goes_away():
    with embedded_broker() as port:
        sockets = psutil.Process().net_connections()
        assert [each.laddr.ip for each in sockets if each.laddr.port == port] == ["127.0.0.1"]
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


def morning(cooling_setpoint, ventilation):
    hall = Hall(PLANT, simulate_surroundings(1, seed=1), seed=1)
    told = Setpoints(heating_setpoint=18, cooling_setpoint=cooling_setpoint, ventilation=ventilation)
    return [hall.step(told) for _ in range(9 * 12)][-1]


def test_the_plant_obeys_and_its_work_costs_power():
    usual, cooler, fresher = morning(26, 0.4), morning(23, 0.4), morning(26, 1)
    assert usual["temperature"] == pytest.approx(26, abs=0.2)
    assert cooler["temperature"] == pytest.approx(23, abs=0.2)
    assert fresher["co2"] < usual["co2"] - 100
    assert min(cooler["power_kw"], fresher["power_kw"]) > usual["power_kw"]
