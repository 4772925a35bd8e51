"""Controllers on loopback, by other implementations than the bridge's: rusty-bacnet and libmodbus.

Each keeps a list of the writes that reached it. `BacnetHall` and `ModbusHall` are one hall's controller as
docs/how-to/contractor.md asks for it, behind one interface.
"""

import asyncio
import atexit
import itertools
import mmap
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

from rusty_bacnet import BACnetServer, ObjectIdentifier, ObjectType, PropertyIdentifier, PropertyValue

from tests.servers import Server, program

CELSIUS, FAHRENHEIT, PERCENT, HERTZ, PPM, KWH, NO_UNITS = 62, 64, 98, 27, 96, 19, 95
READ_MULTIPLE, WRITE_PROPERTY = 14, 15
_OBJECT_TYPES = {1: "analog-output", 2: "analog-value", 5: "binary-value"}
TABLE_SIZE = 1_000


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _call(function, *arguments, **keywords):
    async def awaited():
        return await function(*arguments, **keywords)

    return asyncio.run_coroutine_threadsafe(awaited(), _loop()).result(30)


def _identifier(address):
    kind, number = address.split(",")
    return ObjectIdentifier(getattr(ObjectType, kind.upper().replace("-", "_")), int(number))


def _property(name):
    return getattr(PropertyIdentifier, name.upper().replace("-", "_"))


class BacnetDevice(asyncio.DatagramProtocol):
    """rusty-bacnet cannot list requests or be a poor device, so a relay stands before it.

    The relay can fall `silent`, `answer` a request itself, or play the router of MS/TP network 5.
    """

    def __init__(self, build):
        self._build, self._clients, self._relay = build, {}, None
        self.requests, self.writes = [], []  # each APDU; and (address, value, priority)
        self.silent, self.answer, self.routes = False, lambda apdu: None, False

    def __enter__(self):
        self._start()
        self._relay, _ = _call(_loop().create_datagram_endpoint, lambda: self, local_addr=("127.0.0.1", 0))
        self.url = f"bacnet://127.0.0.1:{self._relay.get_extra_info('sockname')[1]}"
        return self

    def __exit__(self, *_):
        _loop().call_soon_threadsafe(self._relay.close)
        _call(self.server.stop)

    def _start(self):
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            self._address = probe.getsockname()
        self.server = BACnetServer(
            1234,
            "ahu",
            interface="127.0.0.1",
            port=self._address[1],
            broadcast_address="127.0.0.1",
            share_port_by_address=True,
        )
        self._build(self.server)
        _call(self.server.start)

    def restart(self):
        self.silent = True
        _call(self.server.stop)
        self._start()
        self.silent = False

    def datagram_received(self, data, sender):
        if sender == self._address:
            return self._reply(data[6:], self._clients[data[7]])
        assert data[:2] == b"\x81\x0a", "only unicast is expected"
        is_routed = bool(data[5] & 0x20)
        if self.silent or is_routed != self.routes or (is_routed and data[6:10] != bytes([0, 5, 1, 12])):
            return None
        apdu = data[11:] if is_routed else data[6:]
        self.requests.append(apdu)
        if own := self.answer(apdu):
            return self._reply(own, sender)
        if apdu[3] == WRITE_PROPERTY:
            self.writes.append(_written(apdu))
        self._clients[apdu[2]] = sender
        return self._send(b"\x01\x04" + apdu, self._address)

    def _reply(self, apdu, client):
        self._send((bytes([1, 8, 0, 5, 1, 12]) if self.routes else b"\x01\x00") + apdu, client)

    def _send(self, npdu, address):
        self._relay.sendto(struct.pack(">BBH", 0x81, 0x0A, 4 + len(npdu)) + npdu, address)

    def get(self, address, name="present-value", index=None):
        return _call(self.server.read_property, _identifier(address), _property(name), index).value

    def sense(self, address, value):
        """Of an input."""
        kind = PropertyValue.enumerated if address.startswith("binary") else PropertyValue.real
        _call(self.server.set_present_value_local, _identifier(address), kind(value))

    def put(self, address, value, priority=None, name="present-value"):
        """As the controller's own program or an operator does."""
        kind = PropertyValue.boolean if isinstance(value, bool) else PropertyValue.real
        typed = PropertyValue.null() if value is None else kind(value)
        write = self.server.write_property_local
        _call(write, _identifier(address), _property(name), typed, priority, source_object=None)


def _written(apdu):
    (identifier,) = struct.unpack_from(">I", apdu, 5)
    tag, content = apdu[12], apdu[13:-3]
    value = None if tag == 0 else round(struct.unpack(">f", content)[0], 4) if tag == 0x44 else content[0]
    return f"{_OBJECT_TYPES[identifier >> 22]},{identifier & 0x3FFFFF}", value, apdu[-1]


@cache
def _modbus_program():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    source, built = Path(__file__).with_name("modbus_server.c"), f"{folder}/modbus_server"
    done = subprocess.run([program("cc"), source, "-o", built, "-lmodbus"], capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stderr}`make test` installs libmodbus-dev"
    return built


class ModbusDevice(Server):
    """`holding`, `inputs`, `coils` and `discrete` are its memory."""

    def __init__(self, folder, max_read=125):
        super().__init__(folder)
        (folder / "memory").write_bytes(bytes(6 * TABLE_SIZE))
        with (folder / "memory").open("r+b") as file:
            self._memory = memoryview(mmap.mmap(file.fileno(), 0))
        ends = [TABLE_SIZE * each for each in (0, 2, 4, 5, 6)]
        parts = [self._memory[start:end] for start, end in itertools.pairwise(ends)]
        self.holding, self.inputs, (self.coils, self.discrete) = (
            parts[0].cast("H"),
            parts[1].cast("H"),
            parts[2:],
        )
        self.command = [_modbus_program(), str(self.port), str(folder / "memory"), str(max_read)]
        self.url = f"modbus://127.0.0.1:{self.port}"

    def restart(self):
        """It comes back with zeros in all that can be written."""
        self.stop()
        for number in range(TABLE_SIZE):
            self.holding[number] = self.coils[number] = 0
        self.start()

    @property
    def requests(self):
        return [bytes.fromhex(line) for line in (self.folder / "log").read_text().split("\n")[:-1]]

    @property
    def writes(self):
        """Each as (address, first value, function)."""
        found = []
        for request in (request for request in self.requests if request[0] in (5, 6, 15, 16)):
            function, number, word = struct.unpack_from(">BHH", request)
            value = {5: word >> 15, 6: word, 15: request[-1], 16: int.from_bytes(request[6:8])}[function]
            found.append(
                (f"{'coil' if function in (5, 15) else 'holding-register'},{number}", value, function)
            )
        return found


def put_number(table, first, code, value, word_order="big"):
    """`code` is that of `struct`, such as "f"."""
    content = struct.pack(f">{code}", value)
    words = struct.unpack(f">{len(content) // 2}H", content)
    for offset, word in enumerate(words if word_order == "big" else words[::-1]):
        table[first + offset] = word


class BacnetHall(BacnetDevice):
    """Its heating is in °F, and its fan in hertz."""

    HEARTBEAT, OUTPUTS = "analog-value,9", ("analog-output,1", "analog-output,2", "analog-output,3")

    def __init__(self, _folder=None):
        super().__init__(self._objects)

    @staticmethod
    def _objects(server):
        server.add_analog_input(1, "Hall Temp", CELSIUS, 24.3)
        server.add_analog_input(2, "Hall_CO2", PPM, 800)
        server.add_analog_input(3, "OA-T", FAHRENHEIT, 86)
        server.add_binary_input(1, "Fire alarm")
        server.add_analog_output(1, "Heating SP", FAHRENHEIT)
        server.add_analog_output(2, "CoolingSetpoint", CELSIUS)
        server.add_analog_output(3, "Fresh air fan", HERTZ)
        server.add_analog_value(9, "Heartbeat", NO_UNITS)
        server.add_analog_value(20, "Plain value", CELSIUS, present_value_access="writable")

    def _start(self):
        super()._start()
        for address, own in zip(self.OUTPUTS, (59, 27, 40), strict=True):
            self.put(address, own, 16)

    @property
    def table(self):
        return f"""
            [[controllers]]
            url = "{self.url}"
            name = "plc"
            heartbeat = "analog-value,9"
            read."hall.temperature" = "analog-input,1"
            read."hall.co2" = "analog-input,2"
            read."weather.outdoor_temperature" = "analog-input,3"
            read."hall.inhibit" = "binary-input,1"
            write."hall.heating_setpoint" = "analog-output,1"
            write."hall.cooling_setpoint" = "analog-output,2"
            write."hall.ventilation" = {{ address = "analog-output,3", range = [0, 50] }}
            """

    def remote(self):
        """What the gateway commands, in canonical units, or None under local control."""
        slots = [self.get(address, "priority-array", 10) for address in self.OUTPUTS]
        return None if slots == [None] * 3 else self.canonical(slots)

    @staticmethod
    def canonical(raw):
        conversions = (lambda value: (value - 32) / 1.8, float, lambda value: value / 50)
        return tuple(
            None if each is None else round(to(each), 4) for to, each in zip(conversions, raw, strict=True)
        )

    def beat(self):
        return self.get(self.HEARTBEAT)

    def fire(self, is_set):
        self.sense("binary-input,1", int(is_set))

    def measure(self, temperature, co2, outdoors):
        for number, value in enumerate((temperature, co2, outdoors * 1.8 + 32), 1):
            self.sense(f"analog-input,{number}", value)


class ModbusHall(ModbusDevice):
    """Its temperature is a float with the low word first, and its set-points are in hundredths."""

    HEARTBEAT, OUTPUTS = "holding-register,99", tuple(f"holding-register,{each}" for each in (100, 101, 102))
    RELEASED = 65_535

    def __init__(self, folder):
        super().__init__(folder / "plc")
        self.measure(24.3, 800, 30)
        for number in (100, 101, 102):
            self.holding[number] = self.RELEASED

    @property
    def table(self):
        return f"""
            [[controllers]]
            url = "{self.url}"
            name = "plc"
            word_order = "little"
            heartbeat = "holding-register,99"
            enable = "coil,0"
            read."hall.temperature" = {{ address = "input-register,0", type = "float32" }}
            read."hall.co2" = "input-register,2"
            read."weather.outdoor_temperature" = {{ address = "input-register,3", scale = 0.1 }}
            read."hall.inhibit" = "discrete-input,1"
            write."hall.heating_setpoint" = {{ address = "holding-register,100", scale = 0.01, release = -1 }}
            write."hall.cooling_setpoint" = {{ address = "holding-register,101", scale = 0.01, release = -1 }}
            write."hall.ventilation" = {{ address = "holding-register,102", scale = 0.0001, release = -1 }}
            """

    def remote(self):
        is_enabled, values = self.coils[0], list(self.holding[100:103])
        if is_enabled:
            return self.canonical(values)
        return None if values == [self.RELEASED] * 3 else "not enabled"

    @classmethod
    def canonical(cls, raw):
        return tuple(
            None if each == cls.RELEASED else each / steps
            for each, steps in zip(raw, (100, 100, 10_000), strict=True)
        )

    def beat(self):
        return self.holding[99]

    def fire(self, is_set):
        self.discrete[1] = is_set

    def measure(self, temperature, co2, outdoors):
        put_number(self.inputs, 0, "f", temperature, "little")
        self.inputs[2] = round(co2)
        put_number(self.inputs, 3, "h", round(outdoors * 10))
