"""What the config says about the bridge and each controller.

A controller's `read` and `write` tables become points here, and each point is checked by itself. wiring.py
checks them against the station's places. The config imports both, so neither imports a protocol's library.
"""

import ipaddress
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from edge_agent.bridge.point_settings import Order, PointSettings
from edge_agent.bridge.points import (
    COMMAND_RANGES,
    INHIBIT,
    MAX_INSTANCE,
    SETPOINT,
    Point,
    Role,
    parse_address,
)
from edge_agent.core.channels import CHANNELS
from edge_agent.core.schema import LocalPath, Strict, written_as

PORTS = {"bacnet": 47808, "modbus": 502}
MAX_CONTROLLERS = 200
MAX_POINTS = 2_000  # of one controller, in each of its tables
READ_CHANNELS = (*CHANNELS, SETPOINT, INHIBIT)
_ONLY_FOR = {
    "bacnet": {"priority", "device", "network", "mac"},
    "modbus": {"unit_id", "enable", "word_order", "byte_order", "write_multiple"},
}


def _by_full_name(given: object) -> object:
    """Without quotes, TOML makes a table of the place in `hall.co2`. Several points may stand in a list."""
    if not isinstance(given, dict):
        return given
    named: dict[str, object] = {}
    for key, entry in given.items():
        is_place = isinstance(entry, dict) and entry and "address" not in entry
        is_place = is_place and ("." not in key or key.rpartition(".")[2] not in READ_CHANNELS)
        named |= {f"{key}.{channel}": each for channel, each in entry.items()} if is_place else {key: entry}
    return {name: entry if isinstance(entry, list) else [entry] for name, entry in named.items()}


Points = Annotated[
    dict[str, Annotated[tuple[PointSettings, ...], Field(min_length=1, max_length=MAX_POINTS)]],
    Field(max_length=MAX_POINTS),
    BeforeValidator(_by_full_name),
]


class BridgeSettings(Strict):
    """The bridge's own account on the broker."""

    username: str | None = Field(None, description="The default is `edge-bridge` if `mqtt.username` is set.")
    cert_file: LocalPath | None = Field(
        None, description="The bridge's client certificate. The default is that of `[mqtt]`."
    )
    key_file: LocalPath | None = Field(
        None, description="The key of `cert_file`, if that file does not hold it."
    )


class ControllerSettings(Strict):
    """One BACnet or Modbus device, with its points."""

    url: str = Field(description="`bacnet://HOST:47808` or `modbus://HOST:502`.")
    name: (
        Annotated[str, written_as(r"\w[\w .:-]{0,63}", "up to 64 letters, digits, spaces or . : -")] | None
    ) = Field(None, description="Its name in topics and messages. The default is made from `url`.")
    read: Points = Field(
        default_factory=dict,
        description='The points to read, named `"PLACE.CHANNEL"`. Each is an address, a table of point '
        "keys, or a list of these.",
    )
    write: Points = Field(
        default_factory=dict, description="The points that receive commands, in the same form."
    )
    heartbeat: PointSettings | None = Field(
        None,
        description="A point that the bridge changes at every poll, for the controller's watchdog. `write` "
        "requires it.",
    )
    poll_s: float | None = Field(
        None,
        ge=0.02,
        le=30,
        description="How often the contacts are read, the written points are checked and the heartbeat "
        "changes. The default is 5, or a quarter of a step if that is less.",
    )
    sample_s: float | None = Field(
        None,
        ge=0.02,
        le=3_600,
        description="How often the other points are read. The default is a tenth of a step.",
    )
    timeout_s: float = Field(
        2, ge=0.02, le=10, description="How long to wait for an answer. Each request is tried twice."
    )
    pause_s: float = Field(0, ge=0, le=2, description="A pause before each request, for a slow device.")
    max_per_request: int | None = Field(
        None,
        ge=1,
        le=125,
        description="The most BACnet properties or Modbus registers in one request. The default is 40 or "
        "125, and a device's lower limit is found automatically.",
    )

    priority: int = Field(
        10, description="BACnet: the command priority, from 9 to 16. The operator's priority 8 outranks it."
    )
    device: int | None = Field(
        None,
        ge=0,
        le=MAX_INSTANCE,
        description="BACnet: the device instance. Another device at this address is then refused.",
    )
    network: int | None = Field(
        None,
        ge=1,
        le=65_534,
        description="BACnet: the network number of an MS/TP device behind the router at `url`.",
    )
    mac: int | None = Field(None, ge=0, le=254, description="BACnet: the MS/TP address of that device.")

    unit_id: int = Field(1, ge=0, le=255, description="Modbus: the unit identifier.")
    enable: str | None = Field(
        None,
        description="Modbus: a coil or register that the bridge sets to 1 while the written values are "
        "commands. Each written point needs one.",
    )
    word_order: Order = Field(
        "big", description="Modbus: `big` has the high word first, and `little` the low word."
    )
    byte_order: Order = Field("big", description="Modbus: `big` has the high byte of a register first.")
    write_multiple: bool = Field(
        False, description="Modbus: write even one value with functions 15 and 16, in place of 5 and 6."
    )

    @field_validator("url")
    @classmethod
    def _one_device(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            host, extra = parts.hostname or "", parts.path.strip("/") or parts.query or parts.fragment
            valid = parts.scheme in PORTS and host.encode("idna") and parts.port != 0 and "@" not in url
        except ValueError:
            valid = False
        if not valid or extra or set(host) & set("+ "):
            raise ValueError("must look like bacnet://10.0.0.5:47808 or modbus://10.0.0.6:502")
        address = None
        with suppress(ValueError):
            address = ipaddress.ip_address(host)
        if address and (address.is_multicast or address.is_unspecified or host == "255.255.255.255"):
            raise ValueError("must name one device; the bridge never broadcasts")
        return url.rstrip("/")

    @field_validator("priority")
    @classmethod
    def _below_the_operator(cls, priority: int) -> int:
        if not 9 <= priority <= 16:
            raise ValueError("must be from 9 to 16, so that life safety and the operator, at 8, outrank it")
        return priority

    @model_validator(mode="after")
    def _can_let_go(self) -> Self:
        (other,) = PORTS.keys() - {self.protocol}
        if foreign := self.model_fields_set & _ONLY_FOR[other]:
            raise ValueError(f"{', '.join(sorted(foreign))} is only for a {other} controller; remove it")
        if (self.network is None) != (self.mac is None):
            raise ValueError("a device behind a router needs both network and mac")
        if self.write and not self.heartbeat:
            raise ValueError(
                "a write would outlive a dead gateway, so write needs a heartbeat point that the controller "
                "watches; see docs/how-to/contractor.md"
            )
        for enable, behind in self.enables.items():
            _check_shared(enable, behind)
        return self

    @cached_property
    def protocol(self) -> str:
        return urlsplit(self.url).scheme

    @property
    def host_and_port(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or PORTS[parts.scheme]

    @property
    def device_label(self) -> str:
        """The same for every entry of one device."""
        host, port = self.host_and_port
        behind = [self.network, self.mac] if self.network else [self.unit_id] * (self.unit_id != 1)
        return "-".join(map(str, [f"{host}:{port}", *behind]))

    @property
    def label(self) -> str:
        """In topics and messages."""
        return self.name or self.device_label

    @cached_property
    def points(self) -> list[Point]:
        """All but the enables."""
        points = [*self._named(self.read, Role.READ), *self._named(self.write, Role.WRITE)]
        return points + ([self.point(Role.HEARTBEAT, "", self.heartbeat)] if self.heartbeat else [])

    def having(self, role: Role) -> list[Point]:
        return [point for point in self.points if point.role == role]

    @cached_property
    def enables(self) -> dict[Point, list[Point]]:
        """Each Modbus enable, with the written points that it switches."""
        behind: dict[tuple[str, int], list[Point]] = {}
        for point in self.having(Role.WRITE):
            if address := point.keys.enable or self.enable:
                behind.setdefault(parse_address(address, self.protocol), []).append(point)
            elif self.protocol == "modbus":
                raise ValueError(f'{point.name} needs an enable, as in enable = "coil,0"')
        return {
            self.point(Role.ENABLE, "", PointSettings(address=f"{kind},{number}")): points
            for (kind, number), points in behind.items()
        }

    def point(self, role: Role, name: str, keys: PointSettings) -> Point:
        try:
            return Point.of(role, name, keys, self.protocol, (self.word_order, self.byte_order))
        except ValueError as error:
            raise ValueError(f"{name or role}: {error}") from None

    def _named(self, table: dict[str, tuple[PointSettings, ...]], role: Role) -> Iterator[Point]:
        channels = READ_CHANNELS if role == Role.READ else COMMAND_RANGES
        for name, entries in table.items():
            place, _, channel = name.rpartition(".")
            if not place or channel not in channels:
                raise ValueError(
                    f"{role} has {name!r}; write PLACE.CHANNEL, with one of {', '.join(channels)}"
                )
            yield from (
                self.point(Role.CONTACT if channel == INHIBIT else role, name, keys) for keys in entries
            )


def _check_shared(enable: Point, behind: list[Point]) -> None:
    """An enable stays on while any of its points is commanded, so the others must not look like commands."""
    for point in behind:
        parts_company = any(
            other.place != point.place or (point.channel, other.channel) == ("supply_setpoint", "ventilation")
            for other in behind
        )
        if parts_company and not point.releases_alone:
            raise ValueError(
                f"{point.name} could not be released alone, because it shares {enable.address} and its "
                "release value could be a command; give it its own enable, or a release value such as -1"
            )
