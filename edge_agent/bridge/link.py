"""One interface over BACnet/IP and Modbus TCP, and the three ways in which a point can fail.

Each message is the evidence, a semicolon and the remedy.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from edge_agent.bridge.points import Point
from edge_agent.bridge.settings import ControllerSettings
from edge_agent.core.errors import UserError

RETRIES = 1  # of a request that gets no answer


class Unreachable(UserError):
    """The device does not answer."""


class PointFault(UserError):
    """The device answers, but one point cannot be used."""


class Missing(PointFault):
    """The point has no value for now, as when it is out of service."""


class Mistake(PointFault):
    """The config does not fit the device, so nothing that it says about this device is relied on."""


class Observation(NamedTuple):
    """What a device says about one point."""

    raw: float
    unit: str | None = None  # BACnet: the device's own, if it states one
    fault: str | None = None  # BACnet: why the value is not to be believed
    slots: tuple[float | None, ...] | None = None  # BACnet: the priority array, from priority 1
    relinquish_default: float | None = None
    words: tuple[int, ...] = ()  # Modbus: the registers as they came

    def __str__(self) -> str:
        return f"{self.raw:.7g} {self.unit or ''}".strip()


Result = Observation | PointFault


class Link(ABC):
    """To one device. It connects when it has to, and any call may raise Unreachable."""

    def __init__(self, settings: ControllerSettings) -> None:
        self.settings = settings
        self._lock = asyncio.Lock()

    @abstractmethod
    async def read(self, points: Sequence[Point]) -> dict[Point, Result]:
        """In as few requests as the device allows. One bad point costs no other."""

    @abstractmethod
    async def write(self, point: Point, raw: float | None) -> None:
        """None is BACnet's Null. Raises PointFault if the device refuses."""

    @abstractmethod
    def close(self) -> None:
        """Forget the connection, and all that was learnt about the device. It may be used again."""

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """One request at a time, in the order of asking. So a release waits for one batch of a long read."""
        async with self._lock:
            await asyncio.sleep(self.settings.pause_s)
            yield


def new_link(settings: ControllerSettings) -> Link:
    """Only the library of a protocol in use is loaded."""
    try:
        if settings.protocol == "bacnet":
            from edge_agent.bridge.bacnet import BacnetLink

            return BacnetLink(settings)
        from edge_agent.bridge.modbus import ModbusLink

        return ModbusLink(settings)
    except ModuleNotFoundError as error:
        raise UserError(
            f"controllers need {error.name}, which is in the [plant] extra; pip install '.[plant]' in a clone"
        ) from None
