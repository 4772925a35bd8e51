"""The real program, between real Mosquitto and InfluxDB."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import psutil
import pytest

from tests.daemons import COMMAND, PLAN, STATUS, Agent, Peer, edge_agent, write_config
from tests.servers import wait_for

ROOT = Path(__file__).parents[2]
ACTIVE, AIR = 'mode = "active"', {"temperature": 21, "co2": 600}
FIRE = '[[zones.hall.inhibit]]\ntopic = "fire/hall"'


def take_control(peer):
    return peer.next(COMMAND, lambda command: command["setpoints"], lambda: peer.publish("sensors/hall", AIR))


def total(influxdb, field):
    rows = influxdb.query(f"SELECT sum({field}) FROM reading")
    return rows[0]["sum"] if rows else 0


def test_shadow_mode_plans_commands_nothing_and_stops_cleanly(tmp_path, mosquitto, influxdb, peer):
    with Agent(write_config(tmp_path, mosquitto, influxdb)) as agent:
        peer.publish("sensors/hall", b"\xff not a reading")
        plan = peer.next(PLAN, lambda plan: plan["forecasts"], lambda: peer.publish("sensors/hall", AIR))
        sockets = psutil.Process(agent.process.pid).net_connections()
        assert {each.raddr.port for each in sockets} <= {mosquitto.port, influxdb.port}
        assert agent.stop() == 0
        assert {"READY=1", "WATCHDOG=1", "STOPPING=1"} == set(agent.notices)
        assert "unreadable" in agent.log
    assert (plan["mode"], plan["source"], len(plan["setpoints"])) == ("shadow", "baseline:no-bundle", 24)
    assert not peer.seen[COMMAND]
    with Peer(mosquitto) as later:
        assert wait_for(lambda: later.seen[PLAN] and later.seen[STATUS])[0]["status"] == "offline"


def test_commands_are_recorded_unretained_and_released_on_shutdown(tmp_path, mosquitto, influxdb, peer):
    with Agent(write_config(tmp_path, mosquitto, influxdb, zone=ACTIVE)) as agent:
        take_control(peer)
        agent.stop()
    wait_for(lambda: peer.seen[STATUS][-1]["status"] == "offline")
    commands = peer.seen[COMMAND]
    assert (commands[-1]["setpoints"], commands[-1]["reason"]) == (None, "the agent is stopping")
    recorded = influxdb.query("SELECT sequence, reason FROM command")
    assert [(row["sequence"], row["reason"]) for row in recorded] == [
        (c["sequence"], c["reason"]) for c in commands
    ]
    assert {message.qos for message in peer.messages if message.topic == COMMAND} == {0}
    for topic in (PLAN, COMMAND, STATUS):
        schema = json.loads((ROOT / f"docs/schemas/{topic.split('/')[-1]}.json").read_text())
        for message in peer.seen[topic]:
            jsonschema.validate(message, schema)
    with Peer(mosquitto) as later:
        wait_for(lambda: later.seen[PLAN] and later.seen[STATUS])
        assert not later.seen[COMMAND]


def test_an_inhibit_releases_without_waiting_for_a_cycle(tmp_path, mosquitto, peer):
    peer.publish("fire/hall", "OFF", retain=True)
    peer.publish("sensors/hall", AIR | {"time": time.time() - 1_200}, retain=True)
    with Agent(write_config(tmp_path, mosquitto, step_s=1_200, zone=ACTIVE, extra=FIRE)):
        wait_for(lambda: any(command["setpoints"] for command in peer.seen[COMMAND]))
        release = peer.next(COMMAND, meanwhile=lambda: peer.publish("fire/hall", "ON"), timeout=20)
    assert (release["setpoints"], release["reason"]) == (None, "inhibited by fire/hall")


def test_an_unknown_inhibit_input_counts_as_inhibited(tmp_path, mosquitto, peer):
    with Agent(write_config(tmp_path, mosquitto, zone=ACTIVE, extra=f"{FIRE}\nmax_age_s = 3")):
        plan = peer.next(PLAN, lambda plan: plan["forecasts"], lambda: peer.publish("sensors/hall", AIR))
        assert plan["inhibited"]
        assert not any(command["setpoints"] for command in peer.seen[COMMAND])
        peer.publish("fire/hall", "0")
        take_control(peer)
        silent = peer.next(COMMAND, lambda c: not c["setpoints"], lambda: peer.publish("sensors/hall", AIR))
        assert silent["reason"] == "inhibit input fire/hall is unknown"


def test_the_receiver_returns_to_local_control_when_the_daemon_is_killed(tmp_path, mosquitto, peer):
    command = [sys.executable, ROOT / "deploy/receiver.py", COMMAND, "--port", str(mosquitto.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as receiver:
        try:
            assert receiver.stdout.readline().startswith("local control")
            with Agent(write_config(tmp_path, mosquitto, zone=ACTIVE)) as agent:
                take_control(peer)
                take_control(peer)
                assert receiver.stdout.readline().startswith("remote control")
                agent.kill()
            assert "expired" in next(line for line in receiver.stdout if line.startswith("local control"))
            wait_for(lambda: peer.seen[STATUS][-1]["status"] == "offline", "the last will")
        finally:
            receiver.kill()


def test_a_queued_backlog_is_used_only_where_it_is_stamped(tmp_path, mosquitto, influxdb, peer):
    with Agent(write_config(tmp_path, mosquitto, influxdb)) as agent:
        agent.kill()
        for index in range(60):
            peer.publish("sensors/hall", {"passengers": 1_000})
            peer.publish("sensors/hall", {"passengers": 1, "time": time.time() - index})
        agent.start()
        status = peer.next(STATUS, lambda status: status["zones"]["hall"]["drops"])
        peer.publish("sensors/hall", {"passengers": 7})
        wait_for(lambda: total(influxdb, "passengers") == 67)
    assert status["zones"]["hall"]["drops"] == {"unknown_age": 60}


def test_it_starts_with_every_peer_down_and_sends_no_old_command(tmp_path, mosquitto, influxdb):
    mosquitto.stop()
    influxdb.stop()
    with Agent(write_config(tmp_path, mosquitto, influxdb, zone=ACTIVE)) as agent:
        wait_for(lambda: "InfluxDB at" in agent.log)
        for _ in range(2):
            (mosquitto.folder / "mosquitto.db").unlink(missing_ok=True)  # it forgets the subscription
            started = int(time.time())
            with mosquitto, Peer(mosquitto) as peer:
                take_control(peer)
            earliest = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(started - 1))
            assert min(command["issued_at"] for command in peer.seen[COMMAND]) >= earliest
            time.sleep(2)
        influxdb.start()
        wait_for(lambda: total(influxdb, "temperature_count"))


def test_a_full_disk_is_reported_plans_go_on_and_nothing_is_lost(tmp_path, mosquitto, influxdb, peer):
    with Agent(write_config(tmp_path, mosquitto, influxdb, zone=ACTIVE)) as agent:
        take_control(peer)
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        peer.next(STATUS, lambda status: any("store.sqlite3" in alarm for alarm in status["alarms"]))
        for index in range(100):
            peer.publish("sensors/hall", {"passengers": 1, "time": time.time() - index})
        assert peer.next(PLAN)["setpoints"]
        assert peer.next(COMMAND)["setpoints"] is None
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_for(lambda: total(influxdb, "passengers") == 100)
        take_control(peer)


def test_a_second_daemon_is_refused_the_folder_and_reported_on_the_broker(tmp_path, mosquitto):
    config = write_config(tmp_path, mosquitto)
    with Agent(config) as first:
        second = edge_agent("run", "--config", config)
        assert (second.returncode, "in use by another edge-agent" in second.stderr) == (1, True)
        with Agent(write_config(tmp_path / "other", mosquitto)):
            wait_for(lambda: "used twice" in first.log)


@pytest.mark.parametrize("name", ['候车厅 "A", it\'s=1'])
def test_names_stay_text_in_topics_and_line_protocol(tmp_path, mosquitto, influxdb, peer, name):
    config = write_config(tmp_path, mosquitto, influxdb)
    config.write_text(config.read_text().replace("zones.hall", f"zones.{json.dumps(name)}"))
    with Agent(config):
        peer.next(f"stations/qinghe/{name}/plan", meanwhile=lambda: peer.publish("sensors/hall", AIR))
        for measurement in ("reading", "forecast", "forecast_lead", "setpoint", "health"):
            rows = wait_for(lambda m=measurement: influxdb.query(f"SELECT * FROM {m}"))
            assert {row["zone"] for row in rows} == {name}
