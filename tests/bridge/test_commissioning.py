"""`list`, `points`, `test`, and the bridge's parts of `check` and `status`."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from edge_agent.bridge.status import bridge_problems
from edge_agent.cli import app
from edge_agent.config import load_config
from tests.bridge.bridges import QUICK, ThreadBridge, until, value_writes, write_station

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def _logging_stays(monkeypatch):
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)


def run(*arguments, config, answer=None):
    """The exit status, and all that is shown."""
    result = CliRunner().invoke(app, [*arguments, "--config", str(config)], input=answer)
    return result.exit_code, result.output + str(result.exception or "")


def _abort_whole_list(apdu):
    return apdu[3] == 12 and apdu[-2:] == bytes([0x19, 76]) and bytes([0x71, apdu[2], 4])


@pytest.mark.parametrize("answer", [lambda _: None, _abort_whole_list])
def test_what_list_proposes_can_be_pasted_and_passes_check(bacnet, answer, tmp_path, mosquitto):
    bacnet.answer = answer
    entry = f'[[controllers]]\nurl = "{bacnet.url}"\nheartbeat = "analog-value,9"\n'
    config = write_station(tmp_path, mosquitto.url, entry)
    status, listed = run("bridge", "list", config=config)
    assert status == 0 and "# analog-output,2 'CoolingSetpoint': 27 C, commandable" in listed, listed

    write_station(tmp_path, mosquitto.url, entry + re.sub(r'(?m)^# (?=["\[])', "", listed))
    expected = load_config(write_station(tmp_path.parent, mosquitto.url, bacnet.table)).controllers[0]
    proposed = load_config(config).controllers[0]
    assert (proposed.read, proposed.write) == (expected.read, expected.write)
    status, checked = run("check", config=config)
    assert status == 0 and "hall.temperature (analog-input,1): 24.3 °C" in checked, checked
    assert "holds 27 C, and 27 after a release" in checked
    assert bacnet.writes == []


def test_list_shows_the_named_registers_of_a_configured_device_only(modbus, tmp_path, mosquitto):
    config = write_station(tmp_path, mosquitto.url, modbus.table)
    status, listed = run("bridge", "list", "plc", "--from", "input-register,0", "--count", "3", config=config)
    assert (
        status == 0 and "with word_order little 24.3;" in listed and "input-register,2: int16 800" in listed
    )
    assert "--from holding-register,100" in run("bridge", "list", config=config)[1]
    assert "name one of its controllers: plc" in run("bridge", "list", "other", config=config)[1]
    assert len(modbus.requests) == 1
    assert "hall.ventilation (holding-register,102): nothing reads it back" in run("check", config=config)[1]
    assert modbus.writes == []


def test_the_guided_test_moves_one_point_and_gives_it_back(hall, tmp_path, mosquitto):
    config = write_station(tmp_path, mosquitto.url, hall.table + QUICK, zone="")
    move = ("bridge", "test", "hall.cooling_setpoint=25", "--seconds", "0.1")
    assert run(*move, config=config, answer="n\n")[0] == 1
    assert "from 5 °C to 40 °C" in run("bridge", "test", "hall.cooling_setpoint=77", config=config)[1]
    assert hall.writes == []

    hall.fire(True)
    assert "is set" in run(*move, "--yes", config=config)[1]
    assert value_writes(hall) == []
    hall.fire(False)

    status, shown = run(*move, config=config, answer="y\n")
    assert status == 0 and re.search("During: .* holds 25", shown) and "back under local" in shown, shown
    assert [address for address, _ in value_writes(hall) if address != "coil,0"] == [hall.OUTPUTS[1]] * 2
    assert hall.remote() is None


def test_status_shows_the_bridge_and_no_second_one_starts(modbus, tmp_path, mosquitto):
    config = write_station(tmp_path, mosquitto.url, modbus.table + QUICK)
    settings = load_config(config)
    assert "the bridge is not running" in bridge_problems(settings)[0]
    with ThreadBridge(config):
        until(lambda: bridge_problems(settings) == [])
        assert "stop it first" in run("bridge", "release", config=config)[1]
        modbus.inputs[2] = 0
        until(lambda: any("bridge: hall.co2" in each for each in bridge_problems(settings)))


def test_the_docs_examples_load_and_the_contractors_list_is_theirs(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / "how-to/bridge.md").read_text(), re.DOTALL)
    config = write_station(tmp_path, "mqtt://127.0.0.1:1", "".join(examples))
    status, listed = run("bridge", "points", config=config)
    assert status == 0 and len(examples) > 1, listed
    example = re.findall(
        r"(?m)^\| (?:hall|ahu1|main|heartbeat|enable).*$", (DOCS / "how-to/contractor.md").read_text()
    )
    assert len(example) > 3 and set(example) <= set(listed.splitlines()), listed
