"""A config that does not fit the device gives a clear message, and never a write."""

import re

import pytest

from edge_agent.bridge.survey import try_points
from edge_agent.config import load_config
from edge_agent.core.errors import ConfigError
from tests.bridge.bridges import QUICK, ThreadBridge, polls, until, write_station
from tests.bridge.devices import put_number

NO_BROKER = "mqtt://127.0.0.1:1"  # for configs that are only loaded


def changed(table, old, new):
    assert table.count(old) == 1
    return table.replace(old, new)


def check_refused(device, table, message, tmp_path, mosquitto, peer):
    config = write_station(tmp_path, mosquitto.url, table + QUICK)
    failures = [text for level, _, text in try_points(load_config(config)) if level == "FAIL"]
    assert any(message in text for text in failures), failures
    with ThreadBridge(config, peer) as bridge:
        bridge.command((18, 26, 0.5))
        until(lambda: any(message in alarm for alarm in bridge.alarms()), message)
        asked = len(device.requests)
        until(lambda: len(device.requests) > asked + 6)
    assert device.writes == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("analog-output,2", "analog-output,7", "no such object"),
        ("analog-input,2", "analog-input,7", "no such object"),
        ("analog-input,2", "analog-value,20", "'C' is no unit of co2"),
        ('"analog-output,1"', '{ address = "analog-output,1", unit = "C" }', "but the device says F"),
        (", range = [0, 50]", "", "in Hz it needs range"),
        ("analog-output,2", "analog-value,20", "no priority array"),
        ('name = "plc"', "device = 99", "is not device 99"),
    ],
)
def test_bacnet(bacnet, old, new, message, tmp_path, mosquitto, peer):
    check_refused(bacnet, changed(bacnet.table, old, new), message, tmp_path, mosquitto, peer)


def test_a_release_that_would_leave_0_degrees(bacnet, tmp_path, mosquitto, peer):
    bacnet.put("analog-output,2", None, 16)
    check_refused(bacnet, bacnet.table, "a release would leave it at 0", tmp_path, mosquitto, peer)


def test_a_heartbeat_that_is_somebodys_set_point(bacnet, tmp_path, mosquitto, peer):
    bacnet.put("analog-value,20", 21.5)
    table = changed(bacnet.table, "analog-value,9", "analog-value,20")
    check_refused(bacnet, table, "holds 21.5 C, so it seems to serve", tmp_path, mosquitto, peer)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("holding-register,101", "holding-register,40102", "count from 0"),
        ("holding-register,101", "holding-register,200", "holds 12345, which is neither"),
        ("holding-register,99", "holding-register,200", "seems to serve something else"),
        ("coil,0", "holding-register,200", "an enable is 0 or 1"),
        ('word_order = "little"', "", 'with word_order = "little" it would be 24.3'),
        ('"float32"', '"int32"', 'with type = "float32" it would be 24.3'),
        ('3", scale = 0.1', '3"', "reads 300, which outdoor_temperature cannot be"),
        ('name = "plc"', "unit_id = 7", "cannot reach unit 7; check unit_id"),
    ],
)
def test_modbus(modbus, old, new, message, tmp_path, mosquitto, peer):
    modbus.holding[200] = 12_345
    check_refused(modbus, changed(modbus.table, old, new), message, tmp_path, mosquitto, peer)


def test_a_float_is_written_only_once_a_value_has_shown_its_word_order(modbus, tmp_path, mosquitto, peer):
    table = (
        f'[[controllers]]\nurl = "{modbus.url}"\nheartbeat = "holding-register,99"\nenable = "coil,0"\n'
        'read."hall.co2" = "input-register,2"\n'
        'write."hall.cooling_setpoint" = { address = "holding-register,0", type = "float32", release = 0 }\n'
    )
    check_refused(modbus, table, "no value has yet shown that word_order", tmp_path, mosquitto, peer)
    put_number(modbus.holding, 0, "f", 24.0, "little")
    check_refused(modbus, table, 'with word_order = "little" it would be 24', tmp_path, mosquitto, peer)

    config = write_station(tmp_path, mosquitto.url, table + QUICK + 'word_order = "little"')
    with ThreadBridge(config, peer) as bridge:
        bridge.command((18, 24.3, 0.5))
        until(lambda: modbus.coils[0])
        assert list(modbus.holding[:2]) == [0x6666, 0x41C2]


def test_a_failed_sensor_is_no_mistake(modbus, tmp_path, mosquitto, peer):
    modbus.inputs[2], modbus.inputs[3] = 0, 0x8000
    with ThreadBridge(write_station(tmp_path, mosquitto.url, modbus.table + QUICK), peer) as bridge:
        polls(modbus, 1)
        assert len(bridge.alarms("point-missing")) == len(bridge.alarms()) == 2


BACNET = '[[controllers]]\nurl = "bacnet://127.0.0.1"\nread."hall.co2" = "analog-input,1"\n'
BEATING = BACNET + 'heartbeat = "analog-value,9"\n'
MODBUS = '[[controllers]]\nurl = "modbus://127.0.0.1"\nread."hall.co2" = "input-register,1"\n'
ENABLED = MODBUS + 'heartbeat = "holding-register,9"\nenable = "coil,0"\n'
COOLING = 'write."hall.cooling_setpoint" = '


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("", "zones.hall.sensors: is missing"),
        (BACNET + COOLING + '"analog-output,1"', "needs a heartbeat"),
        (BEATING + "priority = 8", "must be from 9 to 16"),
        (BEATING + COOLING + '"analog-input,2"', "wrong type for a write point"),
        (BEATING + COOLING + '"analog-value,9"', "overlap"),
        (BEATING + COOLING + '{ address = "analog-value,1", unit = "%" }', "no unit of cooling_setpoint"),
        (BEATING + COOLING + '{ address = "analog-value,1", release = 0 }', "release has no meaning"),
        (BEATING + 'write."hall.setpoint" = "analog-value,1"', "plant.single_setpoint = true"),
        (BEATING + 'write."hall.supply_setpoint" = "analog-value,1"', "this zone takes heating_setpoint"),
        (BACNET + 'heartbeat = "analog-output,9"', "wrong type for a heartbeat"),
        (BACNET + 'read."hal.co2" = "analog-input,2"', "there is no place 'hal'"),
        (BACNET + 'read."hall.temp" = "analog-input,2"', "write PLACE.CHANNEL"),
        (BACNET + 'read."hall.temperature" = "binary-input,2"', "only on or off"),
        (BACNET + 'read."hall.inhibit" = "multi-state-value,2"', "say which is clear"),
        (BACNET + 'read."weather.temperature" = "analog-input,2"', "the weather has outdoor_temperature"),
        (BACNET + "unit_id = 2", "only for a modbus controller"),
        (BACNET + BACNET, "merge them"),
        (BACNET.replace("127.0.0.1", "255.255.255.255"), "never broadcasts"),
        (BACNET.replace("127.0.0.1", "127.0.0.0/8"), "must look like"),
        (MODBUS + 'read."hall.humidity" = 40101', 'write "holding-register,100"'),
        (
            MODBUS + 'read."hall.power_kw" = { address = "input-register,2", unit = "kWh" }',
            "set total = true",
        ),
        (ENABLED + COOLING + '"holding-register,1"', "give the raw value that releases it"),
        (ENABLED + COOLING + '{ address = "holding-register,1", release = 65535 }', "does not fit the type"),
        (
            ENABLED + COOLING + '{ address = "holding-register,1", release = 0, scale = 0.001 }',
            "does not fit",
        ),
        (ENABLED + COOLING + '{ address = "holding-register,8", release = 0, type = "float32" }', "overlap"),
        (ENABLED + 'write."hall.ventilation" = { address = "holding-register,1", release = -1 }', "a share"),
        (
            ENABLED.replace("enable", "#") + COOLING + '{ address = "holding-register,1", release = 0 }',
            "an enable",
        ),
        (
            ENABLED + COOLING + '{ address = "holding-register,1", release = 0 }\n'
            'write."side.cooling_setpoint" = { address = "holding-register,2", release = 26 }',
            "side.cooling_setpoint could not be released alone",
        ),
    ],
)
def test_the_config_alone_shows_these(tmp_path, tables, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_config(write_station(tmp_path, NO_BROKER, tables))
