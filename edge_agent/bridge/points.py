"""A point: one BACnet object, or one Modbus value, with the keys that the config gives it.

A raw value becomes a channel's value in two stages, and a command takes them backwards:

    scaled    = raw · scale + offset              in the point's own unit
    canonical = scaled · gain + shift             by the unit, or by `range` for a share

`Point.of` refuses keys that cannot fit the address. What only the device can tell is judged in values.py.
"""

import re
import struct
from dataclasses import dataclass
from enum import StrEnum

from edge_agent.bridge.point_settings import Order, PointSettings, RegisterType
from edge_agent.bridge.receiver import PLANT_RANGES, ZONE_RANGE_C
from edge_agent.core.channels import CHANNELS, METERS
from edge_agent.sensing.units import conversion

INHIBIT = "inhibit"
SETPOINT = "setpoint"  # of a thermostat that heats and cools about one value
COMMAND_RANGES = PLANT_RANGES | dict.fromkeys(
    ("heating_setpoint", "cooling_setpoint", SETPOINT), ZONE_RANGE_C
)
SHARES = ("ventilation", "supply_air", "outdoor_air")
SHARE_UNITS = ("%", "fraction", "Hz", "rpm", "V", "mA", "m3/s", "m3/h", "L/s", "cfm")  # that `range` may have
MIN_SHARE_STEPS = 10  # of a register, from no flow to full flow

BINARY_OBJECTS = ("binary-input", "binary-output", "binary-value")
STATE_OBJECTS = (
    *("multi-state-input", "multi-state-output", "multi-state-value"),
    *("life-safety-point", "life-safety-zone"),
)
NUMBER_OBJECTS = (
    *("analog-input", "analog-output", "analog-value", "large-analog-value"),
    *("integer-value", "positive-integer-value", "accumulator", "pulse-converter"),
)
BIT_TABLES = ("coil", "discrete-input")
REGISTER_TABLES = ("holding-register", "input-register")
MAX_INSTANCE = 4_194_302
MAX_REGISTER = 65_535

STRUCT_CODES: dict[RegisterType, str] = {
    "int16": ">h",
    "uint16": ">H",
    "int32": ">i",
    "uint32": ">I",
    "float32": ">f",
    "int64": ">q",
    "uint64": ">Q",
    "float64": ">d",
}


class Role(StrEnum):
    READ = "read"
    CONTACT = "contact"
    WRITE = "write"
    HEARTBEAT = "heartbeat"
    ENABLE = "enable"


_KINDS = {
    Role.READ: (*NUMBER_OBJECTS, *BINARY_OBJECTS, *REGISTER_TABLES, *BIT_TABLES),
    Role.CONTACT: (*BINARY_OBJECTS, *STATE_OBJECTS, *NUMBER_OBJECTS, *BIT_TABLES, *REGISTER_TABLES),
    Role.WRITE: ("analog-output", "analog-value", "holding-register"),
    Role.HEARTBEAT: (
        *("analog-value", "binary-value", "integer-value", "positive-integer-value"),
        *("holding-register", "coil"),
    ),
    Role.ENABLE: ("coil", "holding-register"),
}
_SCALING = {"unit", "ignore_device_unit", "scale", "offset", "range"}
_LAYOUT = {"type", "word_order", "byte_order"}
_KEYS = {
    Role.READ: _SCALING | _LAYOUT | {"bit", "sentinels", "total", "wraps_at"},
    Role.CONTACT: _LAYOUT | {"bit", "clear"},
    Role.WRITE: _SCALING | _LAYOUT | {"minimum", "release", "enable", "stored", "writes_a_day"},
    Role.HEARTBEAT: {"ignore_device_unit"},
    Role.ENABLE: set(),
}


@dataclass(frozen=True)
class Layout:
    """How a number lies in Modbus registers. `big` has the high word, or the high byte, first."""

    type: RegisterType
    word_order: Order
    byte_order: Order

    @property
    def width(self) -> int:
        return struct.calcsize(STRUCT_CODES[self.type]) // 2

    def decode(self, words: tuple[int, ...]) -> float:
        ordered = words if self.word_order == "big" else reversed(words)
        content = b"".join(word.to_bytes(2, self.byte_order) for word in ordered)
        return float(struct.unpack(STRUCT_CODES[self.type], content)[0])

    def encode(self, raw: float) -> tuple[int, ...]:
        """To the nearest value that the type has. Raises ValueError if it is past the type's ends."""
        try:
            content = struct.pack(STRUCT_CODES[self.type], raw if "float" in self.type else round(raw))
        except (struct.error, OverflowError):
            raise ValueError(f"{raw:g} does not fit the type {self.type}; check type and scale") from None
        words = [int.from_bytes(content[at : at + 2], self.byte_order) for at in range(0, len(content), 2)]
        return tuple(words if self.word_order == "big" else reversed(words))


def parse_address(text: str, protocol: str) -> tuple[str, int]:
    """The object type and instance, or the table and the number of a register or bit."""
    is_modbus = protocol == "modbus"
    kinds = (
        (*REGISTER_TABLES, *BIT_TABLES) if is_modbus else (*NUMBER_OBJECTS, *BINARY_OBJECTS, *STATE_OBJECTS)
    )
    if is_modbus and re.fullmatch("[0134][0-9]{4,5}", text) and int(text[1:]):
        table = {"0": "coil", "1": "discrete-input", "3": "input-register", "4": "holding-register"}[text[0]]
        raise ValueError(f'{text!r} counts from 1 and has no table; write "{table},{int(text[1:]) - 1}"')
    found = re.fullmatch(r"\s*([a-z-]+)\s*[,:，]\s*([0-9]{1,9}|0x[0-9a-f]{1,6})\s*", text.lower())
    if not found or found[1] not in kinds:
        raise ValueError(
            f'{text!r} is no {protocol} address; write one like "{kinds[0]},1", with {", ".join(kinds)}'
        )
    number, highest = (
        int(found[2], 16 if "x" in found[2] else 10),
        MAX_REGISTER if is_modbus else MAX_INSTANCE,
    )
    if number > highest:
        raise ValueError(f"{text!r} is past the last address, which is {highest}")
    return found[1], number


@dataclass(frozen=True, eq=False, slots=True)
class Point:
    role: Role
    place: str  # empty for a heartbeat or an enable, as is `channel`
    channel: str
    kind: str  # the BACnet object type, or the Modbus table
    number: int
    keys: PointSettings
    layout: Layout | None  # of Modbus registers only

    @classmethod
    def of(
        cls, role: Role, name: str, keys: PointSettings, protocol: str, orders: tuple[Order, Order]
    ) -> "Point":
        """`name` is `place.channel`, and `orders` are the controller's word and byte order."""
        place, _, channel = name.rpartition(".")
        kind, number = parse_address(keys.address, protocol)
        layout = Layout(keys.type, keys.word_order or orders[0], keys.byte_order or orders[1])
        point = cls(role, place, channel, kind, number, keys, layout if kind in REGISTER_TABLES else None)
        point._check_keys(protocol)
        if role in (Role.READ, Role.WRITE):
            point._check_quantity(protocol)
        return point

    def __str__(self) -> str:
        return f"{self.name} ({self.address})"

    @property
    def name(self) -> str:
        return f"{self.place}.{self.channel}" if self.place else self.role.value

    @property
    def address(self) -> str:
        return f"{self.kind},{self.number}"

    @property
    def width(self) -> int:
        return self.layout.width if self.layout else 1

    @property
    def is_binary(self) -> bool:
        return self.kind in (*BINARY_OBJECTS, *BIT_TABLES) or self.keys.bit is not None

    @property
    def is_total(self) -> bool:
        """A polled count of passengers can only be a running total."""
        return self.keys.total or self.channel == "passengers"

    @property
    def quantity(self) -> str:
        """The channel whose unit and possible values it has."""
        return "cooling_setpoint" if self.channel == SETPOINT else self.channel

    def worded(self, canonical: float) -> str:
        unit = "kWh" if self.is_total and self.channel in METERS else CHANNELS[self.quantity].unit
        return f"{canonical:.10g} {unit}".strip()

    def gain_and_shift(self, unit: str | None) -> tuple[float, float]:
        """From the scaled value to the canonical one. Raises ValueError for a unit that does not fit."""
        if self.channel in SHARES and self.keys.range:
            if unit and unit.lower() not in map(str.lower, SHARE_UNITS):
                raise ValueError(
                    f"{unit!r} is no unit of {self.channel}; use one of {', '.join(SHARE_UNITS)}"
                )
            low, high = self.keys.range
            return 1 / (high - low), -low / (high - low)
        if self.channel in SHARES and unit and unit.lower() in map(str.lower, SHARE_UNITS[2:]):
            raise ValueError(f"in {unit} it needs range, from no flow to full flow, as in range = [0, 50]")
        return conversion(self.quantity, unit, self.is_total) if unit else (1.0, 0.0)

    def raw(self, canonical: float, unit: str | None) -> float:
        """What to write for a command."""
        keys, (gain, shift) = self.keys, self.gain_and_shift(unit)
        scaled = (canonical - shift) / gain
        if keys.minimum is not None and canonical > 0:
            scaled = max(scaled, keys.minimum)
        if keys.range:
            scaled = min(max(scaled, keys.range[0]), keys.range[1])
        raw = round((scaled - keys.offset) / keys.scale, 6)
        return self.layout.decode(self.layout.encode(raw)) if self.layout else raw

    def could_be_a_command(self, raw: float) -> bool:
        """Of a Modbus point. Any other value in its register tells the controller to use its own."""
        low, high = sorted(self.raw(end, self.keys.unit) for end in COMMAND_RANGES[self.channel])
        return low <= raw <= high

    @property
    def releases_alone(self) -> bool:
        """Whether it can be given back while its enable stays on."""
        return self.keys.release is None or not self.could_be_a_command(self.keys.release)

    def _check_keys(self, protocol: str) -> None:
        keys, is_modbus = self.keys, protocol == "modbus"
        if self.kind not in _KINDS[self.role]:
            fitting = [
                kind for kind in _KINDS[self.role] if (kind in REGISTER_TABLES + BIT_TABLES) == is_modbus
            ]
            raise ValueError(
                f"{self.kind} is the wrong type for a {self.role} point; use {', '.join(fitting)}"
            )
        useless = {"ignore_device_unit"} if is_modbus else {"release", "enable"}
        useless |= set() if self.layout else _LAYOUT | {"bit"}
        if extra := (keys.model_fields_set - {"address"}) - (_KEYS[self.role] - useless):
            raise ValueError(
                f"{', '.join(sorted(extra))} has no meaning for this {self.role} point; remove it"
            )
        if is_modbus and self.number + self.width > MAX_REGISTER + 1:
            raise ValueError(f"a {keys.type} there would pass the last register")
        if keys.bit is not None and self.width > 1:
            raise ValueError("bit is for a single register; remove type")
        if self.role == Role.CONTACT and keys.clear is None and self.kind.startswith("multi-state"):
            raise ValueError("states count from 1, so say which is clear, as in clear = 1")

    def _check_quantity(self, protocol: str) -> None:
        keys = self.keys
        if self.is_binary and self.channel not in (*SHARES, *METERS):
            raise ValueError(f"it is only on or off, which is the wrong type for {self.channel}")
        if keys.total and not (self.channel in METERS or CHANNELS[self.quantity].summed):
            raise ValueError(f"only passengers, {', '.join(METERS)} can be a total")
        if keys.wraps_at and not (self.is_total and (keys.unit or self.channel == "passengers")):
            raise ValueError("wraps_at needs total = true, and for a meter its unit")
        self.gain_and_shift(keys.unit)
        if self.role != Role.WRITE or self.layout is None:
            return
        if keys.release is None:
            raise ValueError(f"{protocol} has no Null, so give the raw value that releases it as release")
        if abs(self.layout.decode(self.layout.encode(keys.release)) - keys.release) > 1e-6 * abs(
            keys.release
        ):
            raise ValueError(f"release is a raw value, and the type {keys.type} cannot hold {keys.release:g}")
        low, high = (self.raw(end, keys.unit) for end in COMMAND_RANGES[self.channel])
        if self.channel in SHARES and "int" in keys.type and abs(high - low) < MIN_SHARE_STEPS:
            raise ValueError('a whole number cannot hold a share; give unit = "%", or scale and range')
