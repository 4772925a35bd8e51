"""One controller at work: three loops that share its link, and nothing with any other controller.

- `watch` polls its contacts.
- `drive` runs a pass over its written points at every poll, and at once when an order changes.
- `sample` reads its other points, and publishes them with a time stamp.

They take turns a request at a time, so a long read holds up neither a contact nor a release.
"""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from edge_agent.bridge.alarms import Alarms
from edge_agent.bridge.broker import Broker
from edge_agent.bridge.ledger import Ledger
from edge_agent.bridge.link import Mistake, PointFault, Result, Unreachable, new_link
from edge_agent.bridge.orders import Contact, Orders
from edge_agent.bridge.outputs import Outputs
from edge_agent.bridge.points import SETPOINT, Point
from edge_agent.bridge.values import Interpreter, is_clear
from edge_agent.bridge.wiring import WH_A_KWH, Wiring, total_key
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.channels import METERS

RELEASE_TRIES = 3  # at a stop
RELEASE_PAUSE_S = 0.2  # some gateways show a write only after their next scan
log = logging.getLogger(__name__)


class Controller:
    def __init__(
        self,
        wiring: Wiring,
        gaps_k: Mapping[str, float],
        folder: Path,
        orders: Orders,
        broker: Broker,
        alarms: Alarms,
    ) -> None:
        """`gaps_k` is each zone's gap between heating and cooling."""
        self.wiring, self._gaps_k, self._orders, self._broker, self._alarms = (
            wiring,
            gaps_k,
            orders,
            broker,
            alarms,
        )
        settings = wiring.settings
        self.link, self._interpreter, self.ledger = (
            new_link(settings),
            Interpreter(),
            Ledger(folder, settings),
        )
        self.outputs = (
            Outputs(self.link, self._interpreter, self.ledger, alarms, orders.receivers)
            if settings.write
            else None
        )
        self.is_reachable = False
        self.sample_took_s: float | None = None
        self.latest: dict[Point, float] = {}
        self._unread = {point for points in wiring.readings.values() for point in points}
        self._unread |= set(wiring.contacts.values())
        self._to_read = frozenset(self._unread)
        self._mistaken: set[Point] = set()
        self._has_read_all = not self._unread  # once, in this run
        self._drive_now, self._sample_now = asyncio.Event(), asyncio.Event()
        self._stopping = self._has_failed = self._has_checked_all = False

    def __str__(self) -> str:
        return f"controller {self.wiring.settings.label}"

    async def run(self) -> None:
        """Until `stop`. It then releases what it holds."""
        wiring, outputs = self.wiring, self.outputs

        drive_s = wiring.poll_s if outputs and not outputs.is_idle else max(wiring.poll_s, wiring.sample_s)
        readers = [
            asyncio.create_task(self._repeat(self._watch, wiring.poll_s, asyncio.Event())),
            asyncio.create_task(self._repeat(self._sample, wiring.sample_s, self._sample_now)),
        ]
        try:
            # A pass is never cancelled, or its write could arrive after the release.
            await self._repeat(self._drive, drive_s, self._drive_now)
        finally:
            for reader in readers:
                reader.cancel()
            self._set_contacts_unknown()
            await self._give_back()

    @property
    def has_been_tried(self) -> bool:
        """Whether every point has been judged, or the device has failed to answer."""
        return self._has_failed or (self._has_read_all and (self._has_checked_all or not self.outputs))

    def worded(self, point: Point, result: Result) -> str:
        try:
            return point.worded(self._interpreter.value(point, result))
        except PointFault as fault:
            return str(fault)

    def wake(self) -> None:
        self._drive_now.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    async def release_only(self) -> None:
        """In place of `run`. With a ledger that holds nothing, it still releases as a start does."""
        if self.outputs and not self.outputs.is_idle and not self.ledger.holds_any:
            for work in (self._watch, self._sample, lambda: self._drive(beat=False)):
                if not await self._attempt(work):
                    break
        await self._give_back()

    async def _give_back(self) -> None:
        self._stopping = True
        for tries in range(RELEASE_TRIES):
            if self.outputs and self.ledger.holds_any:
                self.outputs.forget_attempts()
                await asyncio.sleep(RELEASE_PAUSE_S * tries)
                await self._attempt(lambda: self._drive(beat=False))
        self.link.close()

    async def _repeat(
        self, work: Callable[[], Awaitable[None]], period_s: float, wake: asyncio.Event
    ) -> None:
        while not self._stopping:
            wake.clear()
            began = time.monotonic()
            pause_s = period_s if await self._attempt(work) else self.wiring.poll_s
            with suppress(TimeoutError):
                async with asyncio.timeout(began + pause_s - time.monotonic()):
                    await wake.wait()

    async def _attempt(self, work: Callable[[], Awaitable[None]]) -> bool:
        try:
            await work()
        except Unreachable as error:
            self._lose(str(error))
        except Exception as error:  # an answer that nobody foresaw must not stop the other controllers
            if self.is_reachable:
                log.exception("%s failed", self)
            self.link.close()
            self._lose(f"its answer could not be used ({error!r}); check url")
        else:
            return True
        return False

    def _lose(self, message: str) -> None:
        """It may come back as another device, or with another program, so every point is checked again."""
        if self.is_reachable:
            self._sample_now.set()
        self.is_reachable, self._has_failed = False, True
        self._unread, self.latest = set(self._to_read), {}
        self._alarms.set(self, AlarmKind.CONTROLLER_AWAY, message)
        self._set_contacts_unknown()
        if self.outputs:
            self.outputs.forget_attempts()

    def _hear(self, points: Sequence[Point] = ()) -> None:
        self.is_reachable = True
        self._alarms.set(self, AlarmKind.CONTROLLER_AWAY, None)
        if self._unread:
            self._unread.difference_update(points)
            if not self._unread:
                self._has_read_all = True
                self.wake()

    def _note(self, point: Point, fault: PointFault | None) -> None:
        (self._mistaken.add if isinstance(fault, Mistake) else self._mistaken.discard)(point)
        self._alarms.set_fault(point, fault)

    async def _watch(self) -> None:
        if not (points := list(self.wiring.contacts.values())):
            return
        results = await self.link.read(points)
        for topic, point in self.wiring.contacts.items():
            try:
                state = Contact.CLEAR if is_clear(point, results[point]) else Contact.SET
                self._note(point, None)
            except PointFault as fault:
                state = Contact.UNKNOWN
                self._note(point, fault)
            self._orders.note_contact(point, state)
            self._broker.publish_state(topic, state.encode())
        self._hear(points)

    def _set_contacts_unknown(self) -> None:
        for topic, point in self.wiring.contacts.items():
            self._orders.note_contact(point, Contact.UNKNOWN)
            self._broker.publish_state(topic, Contact.UNKNOWN.encode())

    async def _drive(self, beat: bool = True) -> None:
        if self.outputs:
            # Control is taken only when every point has been read, but a short silence does not end it.
            is_checked = not self._unread or (self._has_read_all and self.ledger.holds_any)
            await self.outputs.run_pass(self._wanted, is_checked and not self._mistaken, beat)
            self._has_checked_all |= is_checked
            self._hear()

    def _wanted(self, point: Point) -> float | None:
        return None if self._stopping else self._orders.wanted(point)

    async def _sample(self) -> None:
        if not (every_point := [point for points in self.wiring.readings.values() for point in points]):
            return
        began, stamp = time.monotonic(), datetime.now(UTC).isoformat(timespec="milliseconds")
        results, self.latest = await self.link.read(every_point), {}
        for topic, points in self.wiring.readings.items():
            fields: dict[str, float] = {}
            for point in points:
                try:
                    self.latest[point] = self._interpreter.value(point, results[point])
                except PointFault as fault:
                    self._note(point, fault)
                else:
                    self._note(point, None)
                    fields |= self._fields(point, self.latest[point])
            if fields:
                payload = {"schema": 1, "time": stamp.replace("+00:00", "Z"), **fields}
                self._broker.publish_reading(topic, json.dumps(payload).encode())
        self.sample_took_s = time.monotonic() - began
        self._hear(every_point)

    def _fields(self, point: Point, value: float) -> dict[str, float]:
        if point.is_total:
            return {total_key(point.channel): round(value * (WH_A_KWH if point.channel in METERS else 1), 1)}
        if point.channel == SETPOINT:
            half_gap_k = self._gaps_k[point.place] / 2
            return {"heating_setpoint": value - half_gap_k, "cooling_setpoint": value + half_gap_k}
        return {point.channel: value}
