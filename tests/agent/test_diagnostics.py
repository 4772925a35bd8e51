import json
from types import SimpleNamespace

import pytest

from edge_agent.config import load_config
from edge_agent.diagnostics.check import findings
from edge_agent.diagnostics.sniff import Sniffer, listen
from edge_agent.sensing.intake import Intake
from tests.daemons import STATUS, Agent, edge_agent, write_config
from tests.offline import NOWHERE
from tests.sensing.devices import CASES, T
from tests.servers import free_port, wait_for


def faults(path):
    return {
        finding.subject: finding.text for finding in findings(load_config(path)) if finding.level == "FAIL"
    }


def test_check_passes_and_then_names_each_fault(tmp_path, mosquitto, influxdb):
    assert edge_agent("check", "--config", write_config(tmp_path, mosquitto, influxdb)).returncode == 0
    influxdb.query("DROP DATABASE station")
    absent = SimpleNamespace(url=f"mqtt://127.0.0.1:{free_port()}")
    config = write_config(tmp_path, absent, influxdb, zone='bundle = "none"', station='country = "XX"')
    found = faults(config)
    assert "check mqtt.url" in found["broker"]
    assert "create it" in found["InfluxDB"]
    assert "edge-train fit" in found["zone hall: bundle"]
    assert "'XX'" in found["config"]
    assert edge_agent("check", "--config", config).returncode == 1


def test_check_tells_swapped_addresses(tmp_path, mosquitto, influxdb):
    broker = SimpleNamespace(url=f"mqtt://127.0.0.1:{influxdb.port}")
    found = faults(write_config(tmp_path, broker, SimpleNamespace(url=f"http://127.0.0.1:{mosquitto.port}")))
    assert "check the port" in found["broker"]
    assert "check influxdb.url" in found["InfluxDB"]


def test_status_has_an_exit_status_for_monitoring(tmp_path, mosquitto, peer):
    config = write_config(tmp_path, mosquitto, zone="limits.stale_steps = 100")
    assert edge_agent("status", "--config", config).returncode == 2
    with Agent(config) as agent:
        peer.next(STATUS, lambda status: status["zones"]["hall"]["alarms"])
        alarmed = edge_agent("status", "--config", config)
        assert (alarmed.returncode, "stale sensors: temperature" in alarmed.stdout) == (1, True)
        peer.publish("sensors/hall", {"temperature": 21})
        wait_for(lambda: edge_agent("status", "--config", config).returncode == 0)
        report = json.loads(edge_agent("status", "--config", config, "--json").stdout)
        assert report["working"]
        assert "temperature" in report["zones"]["hall"]["data_age_s"]
        agent.kill()
        assert edge_agent("status", "--config", config).returncode == 2


def test_sniff_shows_live_messages_and_its_output_is_valid_config(tmp_path, mosquitto, peer):
    path = write_config(tmp_path, mosquitto)
    lines = listen(load_config(path), "#", 1)
    first = next(lines)
    peer.publish("sensors/hall", {"temperature": 21, "co2": 5})
    peer.publish('node "一"/co2/state', "640")
    peer.publish("plant", {"a": {"temp": 20}, "b": {"temp": 30}, "x.y": {"PM2.5": 3}})
    output = "\n".join([first, *lines])
    assert "zone hall: temperature 21 (on arrival)" in output
    assert "set aside: impossible" in output
    path.write_text(path.read_text() + output)
    _, number, nested = load_config(path).zones["hall"].sensors
    assert (number.topic, list(number.channels)) == ('node "一"/co2/state', ["co2"])
    assert {name: source.path for name, source in nested.channels.items()} == {"pm25": '"x.y"."PM2.5"'}


@pytest.mark.parametrize(("payload", "values"), [case[1:3] for case in CASES if "preset" in case[0]])
def test_a_proposed_entry_reads_the_device(tmp_path, payload, values):
    path = write_config(tmp_path, NOWHERE)
    sniffer = Sniffer(load_config(path))
    path.write_text(
        path.read_text() + "\n".join([*sniffer.describe("new", payload, False), *sniffer.summary()])
    )
    intake = Intake({"hall": load_config(path).zones["hall"].sensors}, "Asia/Shanghai", 300)
    intake.accept("new", payload, T, fresh=True)
    assert {k: v for row in intake.batch.rows for k, v in json.loads(row[4]).items()} == pytest.approx(values)
