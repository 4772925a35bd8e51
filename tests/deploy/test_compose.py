"""What can be told about the Compose stack without a container engine."""

import re
import shutil
import subprocess
from pathlib import Path

import yaml

from edge_agent.config import load_config

FOLDER = Path(__file__).parents[2] / "deploy" / "compose"
SERVICES = yaml.safe_load((FOLDER / "compose.yaml").read_bytes())["services"]


def test_no_password_has_a_default():
    secrets = [
        value
        for service in SERVICES.values()
        for name, value in service["environment"].items()
        if name.endswith(("PASSWORD", "TOKEN"))
    ]
    assert len(secrets) > 8
    assert all(re.fullmatch(r"\$\{\w+(:\?[^}]+|:-)\}", value) for value in secrets)
    assert SERVICES["influxdb"]["environment"]["INFLUXDB_HTTP_AUTH_ENABLED"] == "true"


def test_make_env_gives_each_account_its_own_password_once(tmp_path):
    for name in ("compose.yaml", "make-env.sh"):
        shutil.copy(FOLDER / name, tmp_path)
    subprocess.run([tmp_path / "make-env.sh"], check=True, capture_output=True)
    text = (tmp_path / ".env").read_text()
    passwords = dict(line.split("=") for line in text.splitlines())

    assert passwords.keys() == set(re.findall(r"\$\{(\w+_PASSWORD)", (FOLDER / "compose.yaml").read_text()))
    assert len(set(passwords.values())) == len(passwords)
    assert all(re.fullmatch("[0-9a-f]{32}", password) for password in passwords.values())
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert subprocess.run([tmp_path / "make-env.sh"], capture_output=True).returncode == 1
    assert (tmp_path / ".env").read_text() == text


def test_every_mounted_or_copied_path_exists():
    mounts = [volume.split(":")[0] for service in SERVICES.values() for volume in service["volumes"]]
    build = SERVICES["agent"]["build"]
    dockerfile = (FOLDER / build["context"] / build["dockerfile"]).read_text()
    copied = [name for line in re.findall(r"^COPY (.*) \S+$", dockerfile, re.M) for name in line.split()]
    paths = [FOLDER / mount for mount in mounts if mount.startswith(".")]
    paths += [FOLDER / build["context"] / name for name in copied]
    assert len(paths) > 8 and [path for path in paths if not path.exists()] == []
    assert {f"!{name}" for name in copied} <= set((FOLDER / "Dockerfile.dockerignore").read_text().split())


def test_the_services_agree_on_names_and_passwords():
    config = load_config(FOLDER / "station.toml")
    agent, mosquitto, influxdb, grafana = (
        SERVICES[name]["environment"] for name in ("agent", "mosquitto", "influxdb", "grafana")
    )
    assert (config.mqtt.address[0], config.influxdb.address[0]) == ("mosquitto", "influxdb")
    assert agent["EDGE_MQTT_PASSWORD"] == mosquitto["MQTT_AGENT_PASSWORD"]
    assert SERVICES["bridge"]["environment"] == {"EDGE_BRIDGE_PASSWORD": mosquitto["MQTT_BRIDGE_PASSWORD"]}
    assert agent["EDGE_INFLUXDB_TOKEN"] == influxdb["INFLUXDB_USER_PASSWORD"]
    assert config.influxdb.username == influxdb["INFLUXDB_USER"]
    assert config.influxdb.bucket == influxdb["INFLUXDB_DB"] == grafana["INFLUXDB_DATABASE"]
    assert grafana["INFLUXDB_GRAFANA_PASSWORD"] == influxdb["INFLUXDB_READ_USER_PASSWORD"]
    source = (FOLDER.parent / "grafana/provisioning/datasources/station-edge.yaml").read_text()
    assert set(re.findall(r"\$(\w+)", source)) <= grafana.keys()
    assert f"user: {influxdb['INFLUXDB_READ_USER']}\n" in source
