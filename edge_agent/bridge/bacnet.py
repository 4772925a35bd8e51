"""BACnet/IP, through bacpypes3.

Each device has a UDP socket of its own, which is connected to it. So the kernel lets nothing go to another
address, or come from one, and no broadcast is possible.

Properties are read with ReadPropertyMultiple, in batches whose answer fits the device's largest APDU. A batch
that the device still finds too long is halved. A device without that service is read a property at a time.
"""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from bacpypes3.apdu import AbortPDU, ErrorRejectAbortNack
from bacpypes3.app import Application
from bacpypes3.basetypes import ErrorType
from bacpypes3.ipv4.link import NormalLinkLayer
from bacpypes3.local.device import DeviceObject
from bacpypes3.pdu import IPv4Address, RemoteStation
from bacpypes3.primitivedata import Null

from edge_agent.bridge.link import (
    RETRIES,
    Link,
    Missing,
    Mistake,
    Observation,
    PointFault,
    Result,
    Unreachable,
)
from edge_agent.bridge.points import MAX_INSTANCE, NUMBER_OBJECTS, Point, Role
from edge_agent.bridge.settings import ControllerSettings

Reference = tuple[str, str]  # an object's address, and a property

ANY_DEVICE = 4_194_303  # the instance to which every device answers
MAX_APDU, MSTP_APDU = 1_476, 480  # bytes
# Bytes of an answer, at most: its heading, each object's, and each property's.
HEADING_BYTES, OBJECT_BYTES, PROPERTY_BYTES = 5, 7, 13
LONG_PROPERTY_BYTES = {"priority-array": 85, "object-name": 80}
MAX_PROPERTIES = 40  # in one request, by default; decoding more holds up the other devices, and costs memory
UNITS_FRESH_S = 600  # an engineer may change a unit while the device runs
_TOO_LONG = ("segmentation-not-supported", "buffer-overflow", "apdu-too-long", "too-many-arguments")
_MISTAKES = {
    "unknown-object": "the device has no such object; `edge-agent bridge list` shows those that it has",
    "unknown-property": "the object lacks a property that it needs; check its type",
}
UNITS = {
    "degrees-celsius": "C",
    "degrees-fahrenheit": "F",
    "degrees-kelvin": "K",
    "percent": "%",
    "percent-relative-humidity": "%RH",
    "parts-per-million": "ppm",
    "parts-per-billion": "ppb",
    "micrograms-per-cubic-meter": "ug/m3",
    "milligrams-per-cubic-meter": "mg/m3",
    "kilograms-per-cubic-meter": "kg/m3",
    "watts-per-square-meter": "W/m2",
    "watts": "W",
    "kilowatts": "kW",
    "watt-hours": "Wh",
    "kilowatt-hours": "kWh",
    "megawatt-hours": "MWh",
    "therms": "therm",
    "joules": "J",
    "kilojoules": "kJ",
    "megajoules": "MJ",
    "hertz": "Hz",
    "revolutions-per-minute": "rpm",
    "volts": "V",
    "milliamperes": "mA",
    "cubic-meters-per-second": "m3/s",
    "cubic-meters-per-hour": "m3/h",
    "liters-per-second": "L/s",
    "cubic-feet-per-minute": "cfm",
}


class Refusal(Exception):
    """A device's error, reject or abort, by its name in the standard."""

    def as_fault(self) -> PointFault:
        if str(self) in _MISTAKES:
            return Mistake(_MISTAKES[str(self)])
        return Missing(f"the device answers {self}; check the object at the device")


class BacnetLink(Link):
    def __init__(self, settings: ControllerSettings) -> None:
        super().__init__(settings)
        self.device = f"device,{ANY_DEVICE if settings.device is None else settings.device}"
        self._app: Any = None
        self._layer: Any = None
        self._peer: Any = None
        self._max_apdu, self._max_batch = MSTP_APDU, 1
        self._fixed: dict[Reference, Any] = {}  # units and scales, which are not read at every poll
        self._fixed_at = 0.0

    async def read(self, points: Sequence[Point]) -> dict[Point, Result]:
        if time.monotonic() - self._fixed_at > UNITS_FRESH_S:
            self._fixed, self._fixed_at = {}, time.monotonic()
        wanted = dict.fromkeys((point.address, name) for point in points for name in _properties(point))
        found = {reference: self._fixed[reference] for reference in wanted if reference in self._fixed}
        found |= await self.read_properties([reference for reference in wanted if reference not in found])
        self._fixed |= {
            reference: value
            for reference, value in found.items()
            if reference[1] in ("units", "scale") and not isinstance(value, Refusal)
        }
        return {point: _observed(point, found) for point in points}

    async def write(self, point: Point, raw: float | None) -> None:
        value = Null(()) if raw is None else raw if point.kind.startswith("analog") else int(raw)
        priority = self.settings.priority
        try:
            await self._request(
                lambda app: app.write_property(
                    self._peer, point.address, "present-value", value, None, priority
                )
            )
        except Refusal as refusal:
            raise refusal.as_fault() from None

    def close(self) -> None:
        if self._layer:
            self._layer.close()
        self._app = self._layer = None
        self._fixed = {}

    async def read_properties(self, references: Sequence[Reference]) -> dict[Reference, Any]:
        """Each one's value, or the Refusal of it."""
        found: dict[Reference, Any] = {}
        if not self._app:
            async with self.turn():
                await self._connect()  # which tells how long a batch may be
        for batch in self._batches(references):
            found |= await self._read_batch(batch)
        return found

    async def read_property(self, reference: Reference, index: int | None = None) -> Any:
        try:
            return await self._request(lambda app: app.read_property(self._peer, *reference, index))
        except Refusal as refusal:
            return refusal

    async def read_object_list(self, max_objects: int) -> list[Any]:
        """One at a time, if the whole list does not fit in an answer."""
        reference = (self.device, "object-list")
        objects = await self.read_property(reference)
        if isinstance(objects, Refusal):
            count = await self.read_property(reference, 0)
            if isinstance(count, Refusal):
                raise Missing(f"{self.settings.url} answers {count} for its list; set device to its instance")
            objects = [await self.read_property(reference, at + 1) for at in range(min(count, max_objects))]
        return [each for each in objects[:max_objects] if not isinstance(each, Refusal)]

    def _batches(self, references: Sequence[Reference]) -> Iterator[list[Reference]]:
        batch: list[Reference] = []
        size = HEADING_BYTES
        for address, name in references:
            own_size = LONG_PROPERTY_BYTES.get(name, PROPERTY_BYTES)
            if batch and (len(batch) >= self._max_batch or size + OBJECT_BYTES + own_size > self._max_apdu):
                yield batch
                batch, size = [], HEADING_BYTES
            size += own_size + OBJECT_BYTES * (not batch or batch[-1][0] != address)
            batch.append((address, name))
        if batch:
            yield batch

    async def _read_batch(self, batch: list[Reference]) -> dict[Reference, Any]:
        if len(batch) == 1 or self._max_batch == 1:
            return {reference: await self.read_property(reference) for reference in batch}
        request: list[Any] = []
        for address, references in groupby(batch, lambda reference: reference[0]):
            request += [address, [name for _, name in references]]
        half = len(batch) // 2
        try:
            answer = await self._request(lambda app: app.read_property_multiple(self._peer, request))
            values = {(str(address), str(name)): value for address, name, _, value in answer}
            if values.keys() >= set(batch):
                return {
                    reference: Refusal(str(value.errorCode)) if isinstance(value, ErrorType) else value
                    for reference, value in values.items()
                }
        except Refusal as refusal:  # some devices refuse a whole batch for one bad object
            if str(refusal) == "unrecognized-service":
                self._max_batch = 1
            elif str(refusal) in _TOO_LONG:
                self._max_batch = min(self._max_batch, half)
        return await self._read_batch(batch[:half]) | await self._read_batch(batch[half:])

    async def _request(self, send: Callable[[Any], Awaitable[Any]]) -> Any:
        async with self.turn():
            await self._connect()
            return await self._answer(send(self._app))

    async def _answer(self, request: Awaitable[Any]) -> Any:
        try:
            # The stack gives up first, unless it loses an answer that it cannot decode.
            async with asyncio.timeout((RETRIES + 2) * self.settings.timeout_s):
                return await request
        except ErrorRejectAbortNack as error:  # not an Exception
            if not (isinstance(error, AbortPDU) and str(error) == "no-response"):
                raise Refusal(str(error).rpartition(": ")[2]) from None  # without an error's class
        except TimeoutError:
            pass
        except Exception as error:  # bacpypes3 has no one type for a value that it cannot decode
            raise Refusal(f"with a value of the wrong type ({error})") from None
        self.close()
        raise Unreachable(f"{self.settings.url} does not answer; check url, timeout_s and the network")

    async def _connect(self) -> None:
        if self._app:
            return
        settings, connection = self.settings, socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, settings.host_and_port)
        except OSError as error:
            connection.close()
            raise Unreachable(
                f"{settings.url}: {error.strerror}; give url the address of one device"
            ) from None
        self._app = Application.from_object_list([_own_device(settings.timeout_s)])
        own = IPv4Address("{}/32:{}".format(*connection.getsockname()))
        self._layer, self._peer = NormalLinkLayer(own, connection), IPv4Address(connection.getpeername())
        self._app.nsap.bind(self._layer, address=own)
        if settings.network:  # naming the router spares a broadcast to find it
            await self._app.nsap.update_router_references(None, self._peer, [settings.network])
            self._peer = RemoteStation(settings.network, settings.mac)
        await self._learn_limits()

    async def _learn_limits(self) -> None:
        self._max_apdu, self._max_batch = MSTP_APDU, self.settings.max_per_request or MAX_PROPERTIES
        try:
            accepted = await self._answer(
                self._app.read_property(self._peer, self.device, "max-apdu-length-accepted")
            )
        except Refusal as refusal:
            if self.settings.device is not None and str(refusal) == "unknown-object":
                self.close()
                raise Unreachable(
                    f"{self.settings.url} is not device {self.settings.device}; check url and device"
                ) from None
        else:
            self._max_apdu = min(accepted or MSTP_APDU, MSTP_APDU if self.settings.network else MAX_APDU)


def _own_device(timeout_s: float) -> Any:
    """bacpypes3 takes its timing from a device object. It is never announced, so any number will do."""
    return DeviceObject(
        objectIdentifier=("device", MAX_INSTANCE),
        objectName="station-edge",
        maxApduLengthAccepted=MAX_APDU,
        apduTimeout=round(timeout_s * 1000),
        numberOfApduRetries=RETRIES,
    )


def _properties(point: Point) -> list[str]:
    names = ["present-value", "status-flags"]
    names += ["units"] * (point.kind in NUMBER_OBJECTS) + ["scale"] * (point.kind == "accumulator")
    names += ["priority-array"] * (point.role in (Role.WRITE, Role.HEARTBEAT))
    return names + ["relinquish-default"] * (point.role == Role.WRITE)


def unit_of(units: Any) -> str | None:
    """In the spelling of the config's `unit`, where it has one."""
    if units is None or isinstance(units, Refusal) or str(units) == "no-units":
        return None
    return UNITS.get(str(units), str(units))


def _observed(point: Point, found: dict[Reference, Any]) -> Result:
    has = {}
    for name in _properties(point):
        value = found[point.address, name]
        if not isinstance(value, Refusal):
            has[name] = value
        elif name == "present-value" or str(value) != "unknown-property":
            return value.as_fault()
    if not isinstance(has["present-value"], int | float):
        return Missing("its value is not a number; check the object at the device")
    raw = float(has["present-value"])
    if (scale := has.get("scale")) is not None:  # an accumulator counts pulses
        raw *= scale.floatScale if scale.floatScale is not None else 10.0**scale.integerScale
    _in_alarm, in_fault, _overridden, out_of_service = [*has.get("status-flags", ()), 0, 0, 0, 0][:4]
    slots, default = has.get("priority-array"), has.get("relinquish-default")
    return Observation(
        raw,
        unit_of(has.get("units")),
        "out of service" if out_of_service else "in fault" if in_fault else None,
        None if slots is None else tuple(map(_slot_value, slots)),
        float(default) if isinstance(default, float) else None,
    )


def _slot_value(slot: Any) -> float | None:
    values = (slot.real, slot.enumerated, slot.unsigned, slot.integer, slot.double)
    return next((float(value) for value in values if value is not None), None)
