"""Each way back to local control, with the real programs where one is killed."""

import signal
import subprocess
import time

import pytest

from edge_agent.storage.state_folder import CONFIG_IN_FORCE
from tests.bridge.bridges import (
    QUICK,
    BridgeProcess,
    ThreadBridge,
    beats,
    command,
    polls,
    unit_command,
    until,
    value_writes,
    write_station,
)
from tests.bridge.devices import BacnetHall, ModbusHall
from tests.daemons import COMMAND, STATUS, Agent

VALUES = (18, 24.3, 0.4)


def take_control(hall, peer):
    def obeys():
        peer.publish(COMMAND, command(VALUES))
        return hall.remote() == VALUES

    until(obeys, "remote control")


def test_the_agent_alone_drives_both_kinds_and_its_death_releases_them(tmp_path, mosquitto, peer):
    with BacnetHall() as one, ModbusHall(tmp_path) as other:
        tables = one.table + QUICK + other.table.replace('"plc"', '"other"') + QUICK
        config = write_station(tmp_path, mosquitto.url, tables, station="step_seconds = 1")
        with ThreadBridge(config) as bridge, Agent(config) as agent:

            def obeyed():
                sent = tuple(peer.next(COMMAND, lambda each: each["setpoints"])["setpoints"].values())
                return one.remote() == other.remote() == pytest.approx(sent, abs=0.005)

            until(obeyed, "both to hold the newest command")
            assert peer.next(STATUS)["plant"]["weather"]["data_age_s"].keys() == {"outdoor_temperature"}

            # The daemon hears the polled contact too.
            one.fire(True)
            assert "inhibit/plc" in peer.next(COMMAND, lambda each: not each["setpoints"])["reason"]
            one.fire(False)
            until(lambda: one.remote() and other.remote())

            agent.kill()
            until(lambda: one.remote() is None and other.remote() is None)
            assert bridge.bridge.orders.receivers["hall"].cause == "the agent is offline"


def test_a_killed_bridge_is_released_by_its_units_stop_command_and_a_stopped_one_by_itself(
    tmp_path, mosquitto, peer
):
    with BacnetHall() as one, ModbusHall(tmp_path) as other:
        tables = one.table + QUICK + other.table.replace('"plc"', '"other"') + QUICK
        config = write_station(tmp_path, mosquitto.url, tables)
        with BridgeProcess(config) as bridge:
            take_control(one, peer)
            take_control(other, peer)
            assert "numpy" not in open(f"/proc/{bridge.process.pid}/maps").read()  # noqa: PTH123, SIM115
        until(lambda: peer.seen["stations/qinghe/bridge"][-1]["status"] == "offline")
        last_beats = len(beats(one)), len(beats(other))
        assert one.remote() == other.remote() == VALUES

        active = config.read_text()
        (tmp_path / "state" / CONFIG_IN_FORCE).write_text(active)  # as the agent keeps it
        config.write_text(f"{active}[a typing mistake")
        subprocess.run(unit_command("ExecStopPost", config), check=True)
        assert one.remote() is None and other.remote() is None
        assert (len(beats(one)), len(beats(other))) == last_beats, "the watchdogs must stay free to act"

        config.write_text(active.replace("active", "shadow"))
        with BridgeProcess(config) as bridge:
            until(lambda: bridge.log.count("ready") == 2)
            config.write_text(active)
            bridge.process.send_signal(signal.SIGHUP)
            take_control(one, peer)
            take_control(other, peer)
            bridge.process.send_signal(signal.SIGTERM)
            assert bridge.process.wait(30) == 0
        assert one.remote() is None and other.remote() is None


def test_it_releases_on_null_on_expiry_and_when_the_broker_goes(hall, tmp_path, mosquitto, peer):
    with ThreadBridge(write_station(tmp_path, mosquitto.url, hall.table + QUICK), peer) as bridge:
        take_control(hall, peer)
        bridge.command(None)
        until(lambda: hall.remote() is None)

        take_control(hall, peer)
        bridge.command(VALUES, ttl_s=0.1)
        until(lambda: hall.remote() is None)

        take_control(hall, peer)
        mosquitto.process.kill()
        until(lambda: hall.remote() is None)
        assert bridge.alarms("broker-away")


def test_a_fire_contact_releases_within_one_poll_with_no_agent_and_a_frozen_broker(
    hall, tmp_path, mosquitto, peer
):
    config = write_station(tmp_path, mosquitto.url, hall.table + "poll_s = 0.2")
    with ThreadBridge(config, peer) as bridge:
        take_control(hall, peer)
        mosquitto.process.send_signal(signal.SIGSTOP)
        polls(hall, 1)
        time.sleep(0.05)
        hall.fire(True)
        before = len(hall.writes)
        until(lambda: hall.remote() is None)
        addresses = [write[0] for write in hall.writes[before:]]
        last_release = max(map(addresses.index, hall.OUTPUTS))
        assert addresses[:last_release].count(hall.HEARTBEAT) <= 1  # counted in polls, and not timed
        mosquitto.process.send_signal(signal.SIGCONT)

        # Neither the old command nor one that came during the fire counts afterwards.
        bridge.command(VALUES)
        polls(hall, 1)
        hall.fire(False)
        polls(hall, 2)
        assert hall.remote() is None


def test_a_contact_on_another_device_releases_when_it_is_set_or_silent(
    bacnet, modbus, tmp_path, mosquitto, peer
):
    panel = (
        f'[[controllers]]\nurl = "{bacnet.url}"\nread."hall.inhibit" = "binary-input,1"\ntimeout_s = 0.2\n'
    )
    # The writer's own poll is far too slow to explain a release.
    config = write_station(tmp_path, mosquitto.url, modbus.table + "poll_s = 30\n" + panel + QUICK)
    with ThreadBridge(config, peer):
        take_control(modbus, peer)
        bacnet.fire(True)
        until(lambda: modbus.remote() is None)
        bacnet.fire(False)
        take_control(modbus, peer)
        bacnet.silent = True
        until(lambda: modbus.remote() is None)


def test_a_contact_on_the_broker_releases_with_no_agent(modbus, tmp_path, mosquitto, peer):
    zone = 'mode = "active"\ninhibit = [{ topic = "fire/hall" }]'
    with ThreadBridge(write_station(tmp_path, mosquitto.url, modbus.table + QUICK, zone), peer):
        take_control(modbus, peer)
        peer.publish("fire/hall", "1")
        until(lambda: modbus.remote() is None)


def test_it_releases_at_its_start_and_ignores_a_retained_command(bacnet, modbus, tmp_path, mosquitto, peer):
    bacnet.put("analog-output,2", 21, 10)
    modbus.coils[0], modbus.holding[101] = 1, 2100
    peer.publish(COMMAND, command(VALUES), retain=True)
    tables = bacnet.table + QUICK + modbus.table.replace('"plc"', '"other"') + QUICK
    with ThreadBridge(write_station(tmp_path, mosquitto.url, tables)):
        polls(bacnet)
        polls(modbus)
    assert bacnet.writes[0] == ("analog-output,2", None, 10) and len(value_writes(bacnet)) == 1
    assert [write[:2] for write in modbus.writes[:2]] == value_writes(modbus)
    assert value_writes(modbus) == [("coil,0", 0), ("holding-register,101", 65_535)]


def test_what_could_not_be_released_is_after_the_config_has_changed(bacnet, tmp_path, mosquitto, peer):
    config = write_station(tmp_path, mosquitto.url, bacnet.table + QUICK + "timeout_s = 0.1")
    with ThreadBridge(config, peer) as bridge:
        take_control(bacnet, peer)
        bacnet.silent = True
    assert "controller plc could not be released" in bridge.error

    bacnet.silent, last_beat = False, bacnet.beat()
    with ThreadBridge(
        write_station(tmp_path, mosquitto.url, "", 'sensors = [{ topic = "sensors/hall" }]')
    ) as bridge:
        until(lambda: bacnet.remote() is None)
    assert bridge.error is None and bacnet.beat() == last_beat


def test_the_heartbeat_stops_while_a_release_is_refused(bacnet, tmp_path, mosquitto, peer):
    def deny_null(apdu):
        is_null = apdu[3] == 15 and apdu[12] == 0
        return is_null and bytes([0x50, apdu[2], 15, 0x91, 2, 0x91, 40])

    with ThreadBridge(write_station(tmp_path, mosquitto.url, bacnet.table + QUICK), peer) as bridge:
        take_control(bacnet, peer)
        bacnet.answer = deny_null
        bridge.command(None)
        assert "write-access-denied" in until(lambda: bridge.alarms("write-failed"))[0]
        last_beat, asked = bacnet.beat(), len(bacnet.requests)
        until(lambda: len(bacnet.requests) > asked + 10)
        assert bacnet.beat() == last_beat

        for address in bacnet.OUTPUTS:  # the watchdog
            bacnet.put(address, None, 10)
        polls(bacnet, 1)
        assert bridge.alarms() == []


def test_a_changed_config_releases_only_if_it_concerns_the_bridge(modbus, tmp_path, mosquitto, peer):
    config = write_station(tmp_path, mosquitto.url, modbus.table + QUICK)
    first = config.read_text()

    def save(old, new):
        config.write_text(first.replace(old, new))
        bridge.reload.watch.request()

    with ThreadBridge(config, peer) as bridge:
        take_control(modbus, peer)
        save("coil,0", "coil")
        assert "no modbus address" in until(lambda: bridge.alarms("config-refused"))[0]
        save("[zones.hall]", "[zones.hall]\nbands.open = [19, 25]")
        until(lambda: not bridge.alarms())
        assert modbus.remote() == VALUES and not bridge.reload.is_needed
        save("active", "shadow")
        until(lambda: modbus.remote() is None)
        assert bridge.reload.is_needed


def test_shadow_mode_writes_nothing(hall, tmp_path, mosquitto, peer):
    with ThreadBridge(write_station(tmp_path, mosquitto.url, hall.table + QUICK, zone=""), peer) as bridge:
        bridge.command(VALUES)
        for _ in range(2):
            assert peer.next("stations/qinghe/hall/readings/plc")["temperature"] == 24.3
    assert hall.writes == []
