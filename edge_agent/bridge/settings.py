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

from edge_agent.bridge.points import (
    COMMAND_RANGES,
    INHIBIT,
    MAX_INSTANCE,
    SETPOINT,
    Order,
    Point,
    PointSettings,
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

    username: str | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None


class ControllerSettings(Strict):
    """docs/how-to/bridge.md explains each key."""

    url: str
    name: (
        Annotated[str, written_as(r"\w[\w .:-]{0,63}", "up to 64 letters, digits, spaces or . : -")] | None
    ) = None
    read: Points = Field(default_factory=dict)
    write: Points = Field(default_factory=dict)
    heartbeat: PointSettings | None = None
    poll_s: Annotated[float, Field(ge=0.02, le=30)] | None = None
    sample_s: Annotated[float, Field(ge=0.02, le=3_600)] | None = None
    timeout_s: Annotated[float, Field(ge=0.02, le=10)] = 2
    pause_s: Annotated[float, Field(ge=0, le=2)] = 0
    max_per_request: Annotated[int, Field(ge=1, le=125)] | None = None

    priority: int = 10
    device: Annotated[int, Field(ge=0, le=MAX_INSTANCE)] | None = None
    network: Annotated[int, Field(ge=1, le=65_534)] | None = None
    mac: Annotated[int, Field(ge=0, le=254)] | None = None

    unit_id: Annotated[int, Field(ge=0, le=255)] = 1
    enable: str | None = None
    word_order: Order = "big"
    byte_order: Order = "big"
    write_multiple: bool = False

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
