"""`edge-agent init` writes a config that works, from flags or from answers."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from edge_agent.cli import app
from edge_agent.config import load_config, parse_config
from edge_agent.diagnostics.check import findings
from edge_agent.operating.first_config import Answers, config_text

STATION = "--name qinghe --timezone Asia/Shanghai"
SHARED = "--zone 站台 --zone hall --air-handler ahu1 --chiller cold --heat-source gas --meter main"
PRICES = "--price 0.14 --fuel-price 0.06 --demand-charge 18"


def init(path, flags="", answers=None):
    return CliRunner().invoke(app, ["init", "--config", str(path), *flags.split()], input=answers)


@pytest.mark.parametrize(
    ("flags", "places"), [("", ["hall"]), (f"{SHARED} {PRICES}", ["站台", "hall", "ahu1", "cold", "main"])]
)
def test_the_result_passes_check_and_each_comment_is_a_valid_key(
    tmp_path, mosquitto, influxdb, flags, places
):
    path = tmp_path / "etc/station.toml"
    assert init(path, f"{STATION} --broker {mosquitto.url} --influxdb {influxdb.url} {flags}").exit_code == 0
    config = load_config(path)
    assert [each.places for each in config.systems.values()] == [places]
    assert [each for each in findings(config) if each.level == "FAIL"] == []
    uncommented = re.sub(r"^# (?=\[|[\w.]+ = )", "", path.read_text(), flags=re.MULTILINE)
    assert parse_config(uncommented, path).zones["hall"].inhibit


def test_a_wrong_answer_is_asked_again(tmp_path):
    answers = [
        "qinghe",
        "Beijing",
        "Asia/Shanghai",
        "XX",
        "CN",
        "",
        "",
        "",
        "hall，站台",
        "5-24",
        "05:30-23:00",
    ]
    answers += ["26, 18", "19 to 25", "hall", "ahu1", "", "", "0,14", "0.14", "", "", "gas", "heat-pump"]
    done = init(tmp_path / "station.toml", answers="\n".join(answers) + "\n")
    assert done.exit_code == 0 and "unknown time zone 'Beijing'" in done.output
    config = load_config(tmp_path / "station.toml")
    zone = config.zones["站台"]
    assert (zone.hours.daily, zone.bands.open, zone.air_handler) == (("05:30-23:00",), (19, 25), "ahu1")
    assert (config.tariffs[0].per_kwh[0], config.heat_sources["heating"].kind) == (0.14, "heat-pump")


def test_a_config_is_replaced_only_by_force_and_only_by_a_valid_one(tmp_path):
    (path := tmp_path / "station.toml").write_text("mine")
    assert "--force" in str(init(path, STATION).exception)
    assert "--fuel-price" in str(init(path, f"{STATION} --force --heat-source gas").exception)
    assert path.read_text() == "mine"
    assert init(path, f"{STATION} --force").exit_code == 0
    assert (tmp_path / "station.toml.old").read_text() == "mine"


@given(st.text("ab 站\"'=[].,-", min_size=1, max_size=8).map(lambda text: f"z{text}z"))
def test_a_name_stays_a_name(tmp_path_factory, name):
    text = config_text(Answers(name, "UTC", zones=[name], meter=f"{name}m"))
    config = parse_config(text, tmp_path_factory.getbasetemp() / "station.toml")
    assert (config.station.name, config.systems[f"{name}m"].places) == (name, [name, f"{name}m"])
