"""From a device's points to stamped readings, and on into the daemon."""

import asyncio
import json
import time
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.bridge.link import Mistake, Observation, PointFault, new_link
from edge_agent.bridge.points import Layout, Role
from edge_agent.bridge.settings import ControllerSettings
from edge_agent.bridge.values import Interpreter, canonical
from edge_agent.config import load_config
from edge_agent.sensing.payloads import Parser
from tests.bridge.bridges import QUICK, ThreadBridge, until, write_station
from tests.bridge.devices import CELSIUS, KWH, READ_MULTIPLE, BacnetDevice, ModbusDevice, put_number
from tests.daemons import Peer

HALL = "stations/qinghe/hall/readings/plc"
PRESENT_VALUE, STATUS_FLAGS = 85, 111


def read(url, addresses, times=1, **keys):
    """The last of so many reads, as a list."""
    settings = ControllerSettings(url=url, read={"hall.temperature": addresses}, **keys)

    async def results():
        with closing(new_link(settings)) as link:
            return [await link.read(settings.points) for _ in range(times)][-1]

    found = asyncio.run(results())
    return [found[point] for point in settings.points]


def hundred_sensors(server):
    for number in range(100):
        server.add_analog_input(number, f"Sensor {number}", CELSIUS, number / 4)


def test_a_point_out_of_service_or_in_fault_is_missing(bacnet, tmp_path, mosquitto, peer):
    with ThreadBridge(write_station(tmp_path, mosquitto.url, bacnet.table + QUICK, zone=""), peer) as bridge:
        reading = peer.next(HALL)
        assert abs(datetime.fromisoformat(reading.pop("time")).timestamp() - time.time()) < 60
        own = {"heating_setpoint": 15, "cooling_setpoint": 27, "ventilation": 0.8}
        assert reading == {"schema": 1, "temperature": 24.3, "co2": 800} | own
        assert peer.next("stations/qinghe/weather/readings/plc")["outdoor_temperature"] == 30

        bacnet.put("analog-input,1", True, name="out-of-service")
        assert peer.next(HALL, lambda each: "temperature" not in each)["co2"] == 800
        assert "it is out of service" in bridge.alarms("point-missing")[0]
        bacnet.put("binary-input,1", True, name="out-of-service")
        until(lambda: [each for each in peer.messages if "inhibit" in each.topic][-1].payload == b"unknown")

    bacnet.answer = lambda apdu: _own_value(apdu, STATUS_FLAGS, [0x82, 4, 0x40])
    assert read(bacnet.url, ["analog-input,2"], max_per_request=1)[0].fault == "in fault"


def _own_value(apdu, name, encoded):
    """An answer to ReadProperty, for a value that rusty-bacnet cannot be given."""
    return apdu[3] == 12 and apdu[-1] == name and bytes([0x30, *apdu[2:], 0x3E, *encoded, 0x3F])


def _abort_long(apdu):
    return apdu[3] == READ_MULTIPLE and len(apdu) > 100 and bytes([0x71, apdu[2], 4])


def _reject_multiple(apdu):
    return apdu[3] == READ_MULTIPLE and bytes([0x60, apdu[2], 9])


def _refuse_for_one_bad_object(apdu):
    return (
        apdu[3] == READ_MULTIPLE
        and b"\x0c\x00\x00\x01\xf4" in apdu
        and bytes([0x50, apdu[2], 14, 0x91, 1, 0x91, 31])
    )


@pytest.mark.parametrize(
    ("answer", "count", "max_requests"),
    [
        (lambda _: None, 100, 9),
        (_abort_long, 40, 25),
        (_reject_multiple, 10, 45),
        (_refuse_for_one_bad_object, 20, 20),
    ],
)
def test_bacnet_reads_are_batched_within_the_devices_limits(answer, count, max_requests):
    with BacnetDevice(hundred_sensors) as device:
        device.answer = answer
        *found, wrong = read(device.url, [f"analog-input,{each}" for each in [*range(count), 500]])
    assert [(each.raw, each.unit) for each in found] == [(number / 4, "C") for number in range(count)]
    assert isinstance(wrong, Mistake) and len(device.requests) <= max_requests


def test_a_device_behind_a_router_is_reached_without_a_broadcast():
    with BacnetDevice(hundred_sensors) as device:
        device.routes = True
        found = read(device.url, [f"analog-input,{each}" for each in range(30)], network=5, mac=12)
    assert [each.raw for each in found] == [number / 4 for number in range(30)]


def test_modbus_reads_only_what_is_configured_and_learns_the_devices_limit(tmp_path):
    numbers = [*range(100), 300, 999, 1_000]
    with ModbusDevice(tmp_path, max_read=32) as device:
        for number in numbers[:-1]:
            device.holding[number] = number
        *found, wrong = read(device.url, [f"holding-register,{each}" for each in numbers], times=2)
    assert [each.raw for each in found] == numbers[:-1] and isinstance(wrong, Mistake)
    spans = [(int.from_bytes(each[1:3]), int.from_bytes(each[3:5])) for each in device.requests]
    assert spans[-7:] == [(0, 25), (25, 25), (50, 25), (75, 25), (300, 1), (999, 1), (1_000, 1)]


def test_meters_counters_and_several_sensors_reach_the_daemons_parser(modbus, tmp_path, mosquitto, peer):
    put_number(modbus.inputs, 10, "I", 4_000_000_123)
    put_number(modbus.inputs, 12, "d", 12.5, "little")
    modbus.inputs[16], modbus.inputs[17], modbus.inputs[18] = 40_000, 0xEB00, 0b100
    with BacnetDevice(lambda server: server.add_accumulator(1, "Main", KWH, scale=0.5)) as meter:
        tables = f"""
            [[controllers]]
            url = "{modbus.url}"
            [controllers.read.hall]
            power_kw = {{ address = "input-register,10", type = "uint32", total = true, unit = "kWh", scale = 0.1, wraps_at = 4294967296 }}
            plant_kw = {{ address = "input-register,12", type = "float64", word_order = "little" }}
            passengers = {{ address = "input-register,16", type = "uint16" }}
            temperature = [{{ address = "input-register,17", scale = 0.1, byte_order = "little" }}, {{ address = "input-register,0", type = "float32", word_order = "little" }}]
            inhibit = {{ address = "input-register,18", bit = 2, clear = 1 }}
            [[controllers]]
            url = "{meter.url}"
            max_per_request = 1
            read."hall.fuel_kw" = {{ address = "accumulator,1", total = true }}
            """  # noqa: E501
        meter.answer = lambda apdu: _own_value(apdu, PRESENT_VALUE, [0x21, 50])
        path = write_station(tmp_path, mosquitto.url, tables)
        entries = load_config(path).sensors["hall"]
        with ThreadBridge(path):
            until(lambda: all(peer.seen[entry.topic] for entry in entries))
            assert next(each.payload for each in peer.messages if "inhibit" in each.topic) == b"clear"
    parsed = [
        Parser(entry, ZoneInfo("UTC")).parse(json.dumps(peer.seen[entry.topic][0]).encode(), 0, pytest.fail)[
            0
        ]
        for entry in entries
    ]
    assert all(stamp for stamp, _, _ in parsed)
    assert [values for _, _, values in parsed] == [
        {
            "power_kw_total": pytest.approx(400_000_012.3, abs=1e-3),
            "plant_kw": 12.5,
            "passengers_total": 40_000,
        }
        | {"temperature": 23.5},
        {"temperature": 24.3},
        {"fuel_kw_total": 25},
    ]
    assert entries[0].wraps_at_kwh("power_kw") == pytest.approx(429_496_729.6, abs=1e-3)


def test_a_dead_device_delays_no_other_and_is_taken_up_again(bacnet, modbus, tmp_path, mosquitto, peer):
    tables = modbus.table + QUICK + bacnet.table.replace('"plc"', '"slow"') + QUICK + "timeout_s = 0.5"
    with ThreadBridge(write_station(tmp_path, mosquitto.url, tables, zone="")) as bridge:
        bacnet.silent, before = True, len(peer.seen[HALL])
        assert "does not answer" in until(lambda: bridge.alarms("controller-away"))[0]
        assert len(peer.seen[HALL]) > before + 3  # in the time of one request to the other
        bacnet.silent = False
        assert peer.next("stations/qinghe/hall/readings/slow")["co2"] == 800


def test_readings_wait_while_the_broker_is_away(modbus, tmp_path, mosquitto):
    with ThreadBridge(write_station(tmp_path, mosquitto.url, modbus.table + QUICK, zone="")) as bridge:
        with Peer(mosquitto, prepare=_lasting):
            mosquitto.stop()
        until(lambda: bridge.alarms("broker-away"))
        modbus.inputs[2] = 1_234
        until(lambda: 1_234 in bridge.bridge.controllers[0].latest.values())
        modbus.inputs[2] = 800
        until(lambda: 1_234 not in bridge.bridge.controllers[0].latest.values())
        mosquitto.start()
        with Peer(mosquitto, prepare=_lasting) as peer:
            until(lambda: any(each["co2"] == 1_234 for each in peer.seen[HALL]))


def _lasting(client):
    client._client_id, client._clean_session = b"lasting", False


def _point(role, channel, **keys):
    table = {f"hall.{channel}": {"address": "holding-register,0", **keys}}
    more = {"heartbeat": "coil,1", "enable": "coil,0"} if role == Role.WRITE else {}
    return ControllerSettings(url="modbus://127.0.0.1", **{role: table}, **more).having(role)[0]


@given(
    st.lists(st.integers(50, 400), min_size=1, max_size=20), st.sampled_from(["float32", "int32", "float64"])
)
def test_the_wrong_word_order_is_never_proven_and_the_right_one_never_refused(tenths, kind):
    wrong, right = (
        _point(Role.READ, "temperature", type=kind, scale=0.1, word_order=each) for each in ("big", "little")
    )
    doubter, believer = Interpreter(), Interpreter()
    for value in tenths:
        words = Layout(kind, "little", "big").encode(value)
        assert believer.value(right, Observation(right.layout.decode(words), words=words)) == value / 10
        with pytest.raises(PointFault):
            doubter.value(wrong, Observation(wrong.layout.decode(words), words=words))
            doubter.check_word_order(wrong)


@given(
    st.floats(0, 1), st.sampled_from([(0, 50), (25, 50), (2, 10), (0, 100)]), st.sampled_from([0.01, -0.01])
)
def test_a_share_stays_in_its_range_and_reads_back_as_written(share, ends, scale):
    point = _point(Role.WRITE, "ventilation", range=ends, scale=scale, release=32_767)
    raw = point.raw(share, None)
    assert ends[0] <= round(raw * scale, 6) <= ends[1] and point.could_be_a_command(raw)
    assert canonical(point, raw, None) == pytest.approx(share, abs=0.001)
