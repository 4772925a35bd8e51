import json
import re
from pathlib import Path

import pytest

from edge_agent.config import load_config
from edge_agent.core.errors import ConfigError
from edge_agent.core.secrets import secret
from edge_agent.messages import (
    CommandMessage,
    EventMessage,
    MeterPlanMessage,
    PlanMessage,
    PlantCommandMessage,
    PlantPlanMessage,
    StatusMessage,
)
from tests.daemons import edge_agent

ROOT = Path(__file__).parents[2]
SAMPLE = (ROOT / "deploy/station.sample.toml").read_text()


def loaded(tmp_path, text, encoding="utf-8"):
    (tmp_path / "station.toml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "station.toml")


def test_the_sample_is_in_shadow_mode_with_paths_beside_it(tmp_path):
    config = loaded(tmp_path, SAMPLE)
    assert (config.zones["hall"].mode, config.station.state_dir) == ("shadow", tmp_path / "state")


def test_every_commented_line_of_the_sample_is_valid(tmp_path):
    zone = loaded(tmp_path, re.sub(r"^# (?=\[|[\w.]+ = )", "", SAMPLE, flags=re.M)).zones["hall"]
    assert (len(zone.sensors), len(zone.inhibit), zone.bundle) == (3, 1, tmp_path / "models/hall")


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    assert loaded(tmp_path, SAMPLE.replace("\n", "\r\n"), "utf-8-sig") == loaded(tmp_path, SAMPLE)
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        loaded(tmp_path, SAMPLE, "utf-16")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("state_dir =", "statedir =", "station.statedir: unknown key"),
        ("Asia/Shanghai", "Beijing", "unknown time zone 'Beijing'"),
        ("# step_seconds = 300", "step_seconds = 7", "divide an hour"),
        ('"qinghe"', '"a/b"', "station.name: a name cannot hold"),
        ("[zones.hall]", '[zones."#"]', "a name cannot hold"),
        ("mqtt://127", "127", "mqtt.url: must look like mqtt://"),
        ("# client_id", 'ca_file = "ca.pem"\n#', "use mqtts://"),
        ('"sensors/hall"', '"sensors/#/x"', "not an MQTT topic"),
        ('"sensors/hall"', '"s"\npreset = "acme"', "unknown preset 'acme'"),
        ('"sensors/hall"', '"s"\nchannels.temp = "t"', "unknown channel 'temp'"),
        ('"sensors/hall"', '"s"\nchannels.pm25 = "PM2.5"', "double quotes"),
        ('"sensors/hall"', '"s"\nchannels.co2 = { unit = "F" }', "no unit of co2"),
        ('"sensors/hall"', '"s"\nformat = "number"', "exactly one channel"),
        ('mode = "shadow"', "mode = shadow", r"not valid TOML.*line \d+"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message):
    with pytest.raises(ConfigError, match=rf"station\.toml: .*{message}"):
        loaded(tmp_path, SAMPLE.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"), [("mqtt://127", "mqtt://me:hunter2@127"), ("# client_id", 'password = "hunter2"\n#')]
)
def test_a_secret_in_the_file_is_refused_in_one_line_without_being_shown(tmp_path, old, new):
    (tmp_path / "station.toml").write_text(SAMPLE.replace(old, new))
    result = edge_agent("run", "--config", tmp_path / "station.toml")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "hunter2" not in result.stderr


def test_secrets_come_from_systemd_credentials_or_the_environment(tmp_path, monkeypatch):
    (tmp_path / "mqtt-password").write_text("from a file\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert (secret("mqtt-password"), secret("influxdb-token")) == ("from a file", None)
    monkeypatch.setenv("EDGE_MQTT_PASSWORD", "from the environment")
    assert secret("mqtt-password") == "from the environment"


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("plan", PlanMessage),
        ("command", CommandMessage),
        ("plant-plan", PlantPlanMessage),
        ("meter-plan", MeterPlanMessage),
        ("plant-command", PlantCommandMessage),
        ("status", StatusMessage),
        ("event", EventMessage),
    ],
)
def test_the_published_schemas_are_those_of_the_messages(name, model):
    published = json.loads((ROOT / f"docs/schemas/{name}.json").read_text())
    assert published == model.model_json_schema(mode="serialization")
