"""The sample broker config and access list, on real Mosquitto."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from edge_agent.config import MqttConfig
from edge_agent.links.mqtt import BrokerError, Connection
from tests.bridge.bridges import QUICK, ThreadBridge, write_station
from tests.bridge.devices import ModbusHall
from tests.daemons import COMMAND, EVENTS, PLAN, STATUS, Agent, Peer, write_config
from tests.servers import Mosquitto, program, wait_for

SAMPLES = Path(__file__).parents[2] / "deploy" / "mosquitto"
CONTACT = "stations/qinghe/hall/inhibit/plc"
USERS = ("edge-agent", "edge-bridge", "sensors", "controller", "fire-panel", "operator", "viewer")


@pytest.fixture
def broker(tmp_path):
    server = Mosquitto(tmp_path)
    passwords = tmp_path / "station-edge.passwd"
    passwords.write_text("".join(f"{user}:{user}-secret\n" for user in USERS))
    subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True, capture_output=True)
    (tmp_path / "station-edge.acl").write_bytes((SAMPLES / "station-edge.acl").read_bytes())
    sample = (SAMPLES / "station-edge.conf").read_text().replace("/etc/mosquitto", str(tmp_path))
    assert sample.count("\nlistener 1883\n") == 1
    sample = sample.replace("\nlistener 1883\n", f"\nlistener {server.port} 127.0.0.1\n")
    (tmp_path / "conf").write_text(f"user root\npersistence_location {tmp_path}/\n{sample}")
    with server:
        yield server


def login(broker, user, topics=()):
    return Peer(broker, topics, lambda client: client.username_pw_set(user, f"{user}-secret"))


def test_each_account_publishes_only_its_own_topics(broker):
    topics = (COMMAND, PLAN, STATUS, EVENTS, CONTACT, "fire/hall", "plant/ahu1", "sensors/hall")
    with ExitStack() as stack:
        witness = stack.enter_context(login(broker, "edge-agent", ["#"]))
        for user in USERS:
            client = stack.enter_context(login(broker, user))
            for topic in topics:
                client.publish(topic, user)
        witness.publish("stations/last/status", "")
        wait_for(lambda: witness.messages and witness.messages[-1].topic == "stations/last/status")
    assert {(each.payload.decode(), each.topic) for each in witness.messages[:-1]} == {
        ("edge-agent", COMMAND),
        ("edge-agent", PLAN),
        ("edge-agent", STATUS),
        ("operator", EVENTS),
        ("edge-bridge", CONTACT),
        ("fire-panel", "fire/hall"),
        ("controller", "plant/ahu1"),
        ("sensors", "plant/ahu1"),
        ("sensors", "sensors/hall"),
    }


@pytest.mark.parametrize("username", [None, "edge-agent"])
def test_no_one_connects_without_a_password(broker, username):
    with pytest.raises(BrokerError, match="Not authorized"):
        Connection(MqttConfig(url=broker.url, username=username))


def test_the_agent_commands_through_it_and_hears_its_own_status(broker, tmp_path):
    config = write_config(tmp_path / "site", broker, mqtt='username = "edge-agent"', zone='mode = "active"')
    with (
        login(broker, "sensors") as sensor,
        login(broker, "controller", [COMMAND]) as controller,
        login(broker, "edge-agent", [STATUS]) as itself,
        Agent(config, {"EDGE_MQTT_PASSWORD": "edge-agent-secret"}),
    ):
        controller.next(
            COMMAND,
            lambda command: command["setpoints"],
            lambda: sensor.publish("sensors/hall", {"temperature": 24.0}),
        )
        assert itself.next(STATUS)["status"] == "online"


def test_the_bridge_reads_and_drives_with_its_own_account(broker, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_BRIDGE_PASSWORD", "edge-bridge-secret")
    with ModbusHall(tmp_path) as hall, login(broker, "edge-agent", ["#"]) as agent:
        config = write_station(tmp_path, broker.url, hall.table + QUICK)
        config.write_text(config.read_text().replace("[mqtt]", '[mqtt]\nusername = "edge-agent"'))
        with ThreadBridge(config, agent) as bridge:
            assert agent.next("stations/qinghe/hall/readings/plc")["co2"] == 800
            bridge.command((18, 26, 0.5))
            wait_for(lambda: hall.remote() == (18, 26, 0.5))
            assert agent.seen["stations/qinghe/bridge"][-1]["status"] == "online"


def test_a_long_queue_survives_a_restart_of_the_broker(broker, monkeypatch):
    monkeypatch.setenv("EDGE_MQTT_PASSWORD", "edge-agent-secret")
    config, count = MqttConfig(url=broker.url, username="edge-agent"), 3_000
    link = Connection(config, ["sensors/hall"], "agent")
    link.wait_until(lambda: link.subscribed)
    link.close()
    with login(broker, "sensors") as sensor:
        sent = [sensor.publish("sensors/hall", str(number), wait=False) for number in range(count)]
        wait_for(lambda: all(each.is_published() for each in sent))
    broker.stop()
    broker.start()

    link, received = Connection(config, ["sensors/hall"], "agent"), []

    def drained():
        messages = link.poll(0.1)
        link.acknowledge([message.mid for message in messages if message.qos])
        received.extend(int(payload) for _, payload, *_ in messages)
        return len(received) >= count

    wait_for(drained, "the queue")
    link.close()
    assert received == list(range(count))


def test_an_oversized_message_never_reaches_the_agent(broker):
    with login(broker, "edge-agent", ["sensors/#"]) as agent, login(broker, "sensors") as flooder:
        flooder.client.publish("sensors/large", "x" * 1_100_000)
        wait_for(lambda: "oversize" in (broker.folder / "log").read_text(), "the refusal")
        with login(broker, "sensors") as sensor:
            sensor.publish("sensors/hall", "x" * 65_536)
        wait_for(lambda: agent.messages)
    assert [message.topic for message in agent.messages] == ["sensors/hall"]
