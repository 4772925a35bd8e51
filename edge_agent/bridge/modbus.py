"""Modbus TCP, through pymodbus.

Neighbouring points are read in one request, and no register is read that the config does not name. If a
device refuses a request for several points, the request is halved, and that cut is kept. This finds both a
device's own limit and the one address that does not exist.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from pymodbus.client import AsyncModbusTcpClient
from pymodbus.exceptions import ModbusException
from pymodbus.pdu import ModbusPdu, PDUexception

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
from edge_agent.bridge.points import Point
from edge_agent.bridge.settings import ControllerSettings

MAX_REGISTERS = 125  # in one read, by the standard
_READS = {
    "coil": "read_coils",
    "discrete-input": "read_discrete_inputs",
    "holding-register": "read_holding_registers",
    "input-register": "read_input_registers",
}
_MISTAKES = {
    1: "the device has no such function (exception 1); check the table, or write_multiple",
    2: "the device has no such address (exception 2); count from 0, so that 40101 is holding-register,100",
    3: "the device refuses this value or length (exception 3); check its address, type and range",
}
_BUSY, _NOT_BEHIND_THE_GATEWAY = (5, 6), (10, 11)

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # each of its errors is reported from here


class ModbusLink(Link):
    def __init__(self, settings: ControllerSettings) -> None:
        super().__init__(settings)
        self._client: AsyncModbusTcpClient | None = None
        self._cuts: set[Point] = set()  # each begins a request

    async def read(self, points: Sequence[Point]) -> dict[Point, Result]:
        results: dict[Point, Result] = {}
        for batch in list(self._batches(points)):
            results |= await self._read_batch(batch)
        return results

    async def write(self, point: Point, raw: float | None) -> None:
        assert raw is not None, "a Modbus point has a release value"
        multiple = self.settings.write_multiple or point.width > 1
        function = f"write_{'register' if point.layout else 'coil'}{'s' * multiple}"
        values = list(point.layout.encode(raw)) if point.layout else [bool(raw)]
        await self._request(function, point.number, values if multiple else values[0])

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None
        self._cuts.clear()

    def _batches(self, points: Sequence[Point]) -> Iterator[list[Point]]:
        batch: list[Point] = []
        end = 0
        for point in sorted(points, key=lambda point: (point.kind, point.number)):
            if batch and (
                point.kind != batch[0].kind
                or point.number > end
                or point.number + point.width - batch[0].number
                > (self.settings.max_per_request or MAX_REGISTERS)
                or point in self._cuts
            ):
                yield batch
                batch = []
            end = max(end if batch else 0, point.number + point.width)
            batch.append(point)
        if batch:
            yield batch

    async def _read_batch(self, batch: list[Point]) -> dict[Point, Result]:
        first = batch[0].number
        count = max(point.number + point.width for point in batch) - first
        try:
            answer = await self._request(_READS[batch[0].kind], first, count=count)
            values = answer.registers if batch[0].layout else answer.bits
            if len(values) < count:
                raise Mistake("the device answers with too few values; check its address and type")
        except PointFault as fault:
            if len(batch) == 1 or isinstance(fault, Missing):
                return dict.fromkeys(batch, fault)
            half = len(batch) // 2
            self._cuts.add(batch[half])
            return await self._read_batch(batch[:half]) | await self._read_batch(batch[half:])
        return {point: _observed(point, values[point.number - first :]) for point in batch}

    async def _request(self, function: str, *arguments: Any, **keywords: Any) -> ModbusPdu:
        settings = self.settings
        async with self.turn():
            try:
                call = getattr(await self._connected(), function)
                answer: ModbusPdu = await call(*arguments, **keywords, device_id=settings.unit_id)
            except (ModbusException, OSError):
                self.close()
                raise Unreachable(
                    f"unit {settings.unit_id} at {settings.url} does not answer; check unit_id and timeout_s"
                ) from None
        if not isinstance(answer, PDUexception):
            return answer
        code = answer.exception_code
        if code in _NOT_BEHIND_THE_GATEWAY:
            raise Unreachable(
                f"{settings.url} cannot reach unit {settings.unit_id}; check unit_id and its line"
            )
        if code in _BUSY:
            raise Unreachable(f"{settings.url} is busy (exception {code}); raise poll_s or pause_s")
        if code in _MISTAKES:
            raise Mistake(_MISTAKES[code])
        raise Missing(f"the device has failed (exception {code}); check it")

    async def _connected(self) -> AsyncModbusTcpClient:
        if self._client and self._client.connected:
            return self._client
        host, port = self.settings.host_and_port
        client = AsyncModbusTcpClient(
            host, port=port, timeout=self.settings.timeout_s, retries=RETRIES, reconnect_delay=0
        )
        if not await client.connect():
            raise Unreachable(f"{self.settings.url} accepts no connection; check url and the network")
        self._client = client
        return client


def _observed(point: Point, values: Sequence[int]) -> Observation:
    if point.layout is None:
        return Observation(float(values[0]))
    words = tuple(values[: point.width])
    raw = point.layout.decode(words)
    return Observation(raw if point.keys.bit is None else float(int(raw) >> point.keys.bit & 1), words=words)
