"""The project as others get it: from the installer and its wheel folder, and from a git URL."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.bundles import small_bundle
from tests.daemons import PLAN, Agent, write_config
from tests.synthetic import synthetic_history

ROOT = Path(__file__).parents[2]
# Compiling every library would take most of the time.
ENVIRONMENT = os.environ | {"PYTHON": sys.executable, "PIP_COMPILE": "0", "PYTHONPATH": ""}


def run(*command, status=0, cwd="/", **environment):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=ENVIRONMENT | environment
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def package_files(folder):
    found = (path for name in ("edge_agent", "training") for path in (folder / name).rglob("*"))
    return {path.relative_to(folder) for path in found if path.is_file() and path.suffix != ".pyc"}


def check_layout(root):
    assert "station-edge:" in (root / "etc/passwd").read_text()
    units = {path.name for path in (root / "etc/systemd/system").iterdir()}
    assert units == {"edge-agent.service", "edge-bridge.service"}
    unit = (root / "etc/systemd/system/edge-agent.service").read_text()
    program, _, _, config = unit.split("ExecStart=")[1].splitlines()[0].split()
    assert (root / program[1:]).is_file() and (root / config[1:]).is_file()
    assert (root / "etc/station-edge/secrets").stat().st_mode & 0o777 == 0o700
    for name in ("state", "models"):
        assert (root / "etc/station-edge" / name).resolve() == root / "var/lib/station-edge" / name
    assert "Not running" in run(
        root / "usr/local/bin/edge-agent", "status", "--config", root / config[1:], status=2
    )
    assert "install.sh --train" in run(root / "usr/local/bin/edge-train", "--help", status=1)


def check_base_install_has_no_training_libraries(root):
    programs = root / "opt/station-edge/agent/bin"
    [packages] = programs.parent.glob("lib/*/site-packages")
    assert package_files(packages) == package_files(ROOT)
    assert not [name for name in ("pandas", "sklearn", "jax", "onnx") if (packages / name).exists()]
    assert "retrain" in run(programs / "edge-train", "--help")
    [message] = run(programs / "edge-train", "inspect", "history.csv", status=1).splitlines()
    assert "[train]" in message


def check_daemon_serves_a_bundle(root, config, peer):
    history, python = synthetic_history(0.001, step_s=1), root / "opt/station-edge/agent/bin/python"
    steps = iter(range(10**6))

    def sense():
        step = next(steps) % history.steps
        peer.publish("sensors/hall", {name: history[name][step] for name in history.series})

    with Agent(config, {"PYTHONPATH": ""}, python) as agent:
        peer.next(PLAN, lambda plan: plan["source"].startswith("cascade"), sense)
        mapped = [each.path for each in psutil.Process(agent.process.pid).memory_maps()]
        assert all(path.startswith(str(root)) for path in mapped if "site-packages" in path)
        assert agent.stop() == 0


def snapshot(root):
    kept = (path for name in ("etc/station-edge", "var/lib") for path in (root / name).rglob("*"))
    return {path: path.read_bytes() for path in kept if path.is_file()}


@pytest.mark.timeout(900)
def test_a_gateway_is_installed_offline_and_upgraded(tmp_path, mosquitto, peer):
    # One test, so that parallel workers do not each build an environment.
    kit, root = tmp_path / "wheel folder", tmp_path / "root"
    run(ROOT / "deploy/build-wheels.sh", kit)
    install = (kit / "deploy/install.sh", "--root", root)
    run(*install)
    check_layout(root)
    assert not (kit / "deploy/receiver.py").is_symlink()
    check_base_install_has_no_training_libraries(root)
    config = write_config(root / "etc/station-edge", mosquitto, zone='bundle = "models/hall"')
    config.write_text(config.read_text().replace("Asia/Shanghai", "UTC"))
    (config.parent / "models/hall").symlink_to(small_bundle(step_s=1))
    (config.parent / "secrets/mqtt-password").write_text("kept")
    check_daemon_serves_a_bundle(root, config, peer)

    before, programs = snapshot(root), root / "opt/station-edge"
    assert root / "var/lib/station-edge/state/store.sqlite3" in before
    run(*install)
    assert sorted(path.name for path in programs.iterdir()) == ["agent", "agent-b"]

    assert "--train" in run(*install, "--train", status=1)
    config.write_bytes(b"retired_key = 1\n" + before[config])
    refusal = run(*install, status=1)
    assert "retired_key" in refusal and "nothing was changed" in refusal
    config.write_bytes(before[config])
    (kit / "wheels/built-for").write_text("3.11 riscv64\n")
    assert "riscv64" in run(*install, status=1)
    assert sorted(path.name for path in programs.iterdir()) == ["agent", "agent-b"]
    assert "Not running" in run(root / "usr/local/bin/edge-agent", "status", "--config", config, status=2)
    assert snapshot(root) == before


def test_both_programs_work_from_a_git_url(tmp_path):
    repository, target = tmp_path / "station-edge.git", tmp_path / "installed"
    git = ("git", f"--git-dir={repository}", "-c", "user.name=test", "-c", "user.email=test@example.org")
    run("git", "init", "--quiet", "--bare", repository)
    sources = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "edge_agent", "training")
    run(*git, f"--work-tree={ROOT}", "add", *sources, cwd=ROOT)
    run(*git, f"--work-tree={ROOT}", "commit", "--quiet", "--no-gpg-sign", "-m", "Snapshot", cwd=ROOT)
    url = f"git+{repository.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, url)
    assert package_files(target) == package_files(ROOT)

    # The libraries are this environment's, and the project is the installed copy.
    installed = {"PYTHONPATH": str(target), "cwd": tmp_path}
    assert str(target) in run(sys.executable, "-c", "import training; print(training.__file__)", **installed)
    (tmp_path / "history.csv").write_text("time,temperature\n2026-01-05T00:00Z,20\n2026-01-05T00:05Z,21\n")
    assert "temperature" in run(target / "bin/edge-train", "inspect", "history.csv", **installed)
    (tmp_path / "station.toml").write_bytes((ROOT / "deploy/station.sample.toml").read_bytes())
    assert "Not running" in run(
        target / "bin/edge-agent", "status", "--config", "station.toml", status=2, **installed
    )
