"""Keeping one controller's written points at what is wanted.

Each pass reads every written point back, and writes only those that differ. That one rule takes control,
follows a change, repairs a controller's restart and releases. The order within a pass keeps each moment safe:

1. Enables go off, and then values are released.
2. The heartbeat changes, but only if every release has been read back. Otherwise the watchdog must act.
3. Values are written, the band's widening edge first, so that heating never passes cooling.
4. An enable goes on once its values have been read back.

While any point of the controller has a mistake, nothing is written, except to release what the bridge holds.
"""

import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from edge_agent.bridge import values
from edge_agent.bridge.alarms import Alarms
from edge_agent.bridge.ledger import Ledger
from edge_agent.bridge.link import Link, Mistake, Observation, PointFault, Result
from edge_agent.bridge.points import Point, Role
from edge_agent.core.alarms import AlarmKind

MAX_TRIES = 3  # of one value that does not stay; after that, one in RETRY_S
RETRY_S = 60
MAX_MISSED_BEATS = 2  # in a row, before everything is released
WRITES_TO_TAKE_CONTROL = 2  # of a stored register's budget: the value, and its release


async def inspect(
    link: Link, interpreter: values.Interpreter, is_held: Callable[[Point], bool] = lambda _: False
) -> tuple[dict[Point, Result], dict[Point, PointFault]]:
    """Read all that may be written, and find the faults. Nothing is written."""
    settings, faults = link.settings, {}
    points = [*settings.having(Role.WRITE), *settings.enables, *settings.having(Role.HEARTBEAT)]
    results = await link.read(points)
    for point in points:
        try:
            _check(point, results[point], settings.priority, interpreter, is_held(point))
        except PointFault as fault:
            faults[point] = fault
    for point in points:  # afterwards, since one point may prove another's
        try:
            interpreter.check_word_order(point)
        except Mistake as mistake:
            faults.setdefault(point, mistake)
    return results, faults


def _check(
    point: Point, result: Result, priority: int, interpreter: values.Interpreter, is_held: bool
) -> None:
    if isinstance(result, Observation):
        if point.role == Role.HEARTBEAT:
            values.check_heartbeat(point, result, priority)
        elif point.role == Role.ENABLE:
            if result.raw not in (0, 1):
                raise Mistake(f"it holds {result.raw:g}, but an enable is 0 or 1; check its address")
        elif point.layout:
            interpreter.check_register(point, result)
        else:
            values.unit_in_force(point, result)
            if not is_held:  # or a bad fallback would itself cause the release
                values.check_releasable(point, result, priority)
    values.observed(result)


@dataclass
class _Attempt:
    """The last value written to a point, while it has not been found there."""

    raw: float | None
    tries: int = 0
    at: float = 0.0  # monotonic


class Outputs:
    def __init__(
        self,
        link: Link,
        interpreter: values.Interpreter,
        ledger: Ledger,
        alarms: Alarms,
        places: Collection[str],
    ) -> None:
        """Only the points of these `places` are written."""
        self._link, self._interpreter, self._ledger, self._alarms = link, interpreter, ledger, alarms
        settings = link.settings
        self._priority, self._enables = settings.priority, settings.enables
        self._values = settings.having(Role.WRITE)
        (self._heartbeat,) = settings.having(Role.HEARTBEAT)
        self._active = {point for point in self._values if point.place in places}
        self._active |= {
            enable for enable, behind in self._enables.items() if self._active.intersection(behind)
        }
        self.results: dict[Point, Result] = {}
        self._faults: dict[Point, PointFault] = {}
        self._attempts: dict[Point, _Attempt] = {}
        self._wanted: Callable[[Point], float | None] = lambda _: None
        self.is_sound = False  # every point has been read, and none has a mistake
        self._wrote = False
        self._missed_beats = self.writes = 0

    @property
    def is_idle(self) -> bool:
        """As in shadow mode."""
        return not self._active and not self._ledger.holds_any

    def obeys(self, point: Point) -> bool:
        """Whether the point was last seen with its command, and enabled."""
        raw, enables = self._target(point), [each for each in self._enables if point in self._enables[each]]
        return raw is not None and self._has(point, raw) and all(self._has(each, 1) for each in enables)

    async def run_pass(
        self, wanted: Callable[[Point], float | None], readings_fit: bool, beat: bool = True
    ) -> None:
        """`wanted` is asked before each write, since a contact may be set meanwhile."""
        self._wanted = wanted
        await self._read_back()
        self.is_sound = readings_fit and not any(isinstance(each, Mistake) for each in self._faults.values())
        self._forget_what_stayed()
        released = await self._let_go()
        if beat and self.is_sound and self._active:
            has_beaten = released and await self._beat()
            self._missed_beats = 0 if has_beaten else self._missed_beats + 1
            if has_beaten:
                await self._take_control()
        with suppress(OSError):  # a point that is wrongly noted as held is only released once more
            await self._ledger.save()

    def forget_attempts(self) -> None:
        """After a silence, the device may have restarted."""
        self._attempts.clear()

    async def _read_back(self) -> None:
        self.results, self._faults = await inspect(self._link, self._interpreter, self._ledger.holds)
        self._wrote = False
        for point, result in self.results.items():
            self._alarms.set_fault(point, self._faults.get(point))
            is_wanted = point in self._active or (point is self._heartbeat and self._active)
            self._alarms.set(
                point,
                AlarmKind.POINT_OVERRIDDEN,
                values.override_of(result, self._priority) if is_wanted else None,
            )

    def _forget_what_stayed(self) -> None:
        for point, attempt in list(self._attempts.items()):
            if self._has(point, attempt.raw):
                del self._attempts[point]
                self._alarms.set(point, AlarmKind.WRITE_FAILED, None)

    async def _let_go(self) -> bool:
        """Returns whether the plant is known to have everything back that it should."""
        for point, result in self.results.items():
            if isinstance(result, Mistake):  # the device no longer has it
                self._ledger.note_held(point, False)
        unwanted = [enable for enable in self._enables if not self._may_be_on(enable)]
        unwanted += [point for point in self._values if self._target(point) is None]
        ours = [
            point
            for point in unwanted
            if self._ledger.holds(point) or (self.is_sound and point in self._active)
        ]
        for point in ours:
            await self._put(point, _release_value(point), is_release=True)
        if self._wrote:
            await self._read_back()
        for point in ours:
            if self._has(point, _release_value(point)):
                self._ledger.note_held(point, False)
        # A register's value counts only while its enable is on, and `_may_be_on` watches that.
        return all(self._has(point, _release_value(point)) for point in ours if point.keys.release is None)

    async def _beat(self) -> bool:
        point, seen = self._heartbeat, self.results[self._heartbeat]
        if (
            point in self._faults
            or not isinstance(seen, Observation)
            or values.override_of(seen, self._priority)
        ):
            return False
        count = int(seen.raw) if math.isfinite(seen.raw) else 0
        try:
            await self._link.write(point, 1 - count if point.is_binary else count % values.MAX_HEARTBEAT + 1)
        except PointFault as fault:
            self._alarms.set(
                point, AlarmKind.WRITE_FAILED, f"it cannot be written, so nothing else is: {fault}"
            )
            return False
        self._alarms.set(point, AlarmKind.WRITE_FAILED, None)
        return True

    async def _take_control(self) -> None:
        for point in sorted(self._values, key=self._narrows_the_band):
            if (raw := self._target(point)) is not None:
                await self._put(point, raw)
        if self._wrote:
            await self._read_back()
        for enable, behind in self._enables.items():
            obstacle = self._obstacle(enable)
            if self._may_be_on(enable):
                await self._put(enable, 1)
            is_lasting = (
                obstacle
                and obstacle not in self._attempts
                and any(self._target(each) is not None for each in behind)
            )
            message = f"it stays off, because it would also switch {obstacle}; give that its own enable"
            self._alarms.set(enable, AlarmKind.ENABLE_BLOCKED, message if is_lasting else None)

    def _narrows_the_band(self, point: Point) -> bool:
        raw, seen = self._target(point), self.results[point]
        if raw is None or not isinstance(seen, Observation):
            return False
        return ((raw - seen.raw) * point.keys.scale > 0) == (point.channel == "heating_setpoint")

    def _target(self, point: Point) -> float | None:
        """The raw value that is commanded, or None if the point is to be released."""
        seen = self.results.get(point)
        if not self.is_sound or self._missed_beats >= MAX_MISSED_BEATS or point not in self._active:
            return None
        wanted = self._wanted(point)
        if wanted is None or point in self._faults or not isinstance(seen, Observation):
            return None
        raw = point.raw(wanted, values.unit_in_force(point, seen))
        if not point.keys.stored:
            return raw
        # To keep an outdated value would be worse than to let the controller choose.
        is_spent = not self._has(point, raw) and self._ledger.writes_left(point) < WRITES_TO_TAKE_CONTROL
        message = (
            f"its {point.keys.writes_a_day} writes a day are spent, so it is released; use a register in RAM"
        )
        self._alarms.set(point, AlarmKind.WRITE_BUDGET_SPENT, message if is_spent else None)
        return None if is_spent else raw

    def _may_be_on(self, enable: Point) -> bool:
        commanded = any(self._target(point) is not None for point in self._enables[enable])
        return commanded and self._obstacle(enable) is None

    def _obstacle(self, enable: Point) -> Point | None:
        """A point behind the enable that the controller would take for a command, and that is none."""
        is_on = self._has(enable, 1) and self._ledger.holds(enable)
        for point in self._enables[enable]:
            raw, seen = self._target(point), self.results[point]
            if not isinstance(seen, Observation) or (raw is None and not point.releases_alone):
                return point
            is_right = not point.could_be_a_command(seen.raw) if raw is None else self._has(point, raw)
            tries = self._attempts[point].tries if point in self._attempts else 0
            is_on_its_way = is_on and point in self._active and tries < MAX_TRIES
            if not (is_right or is_on_its_way):
                return point
        return None

    def _has(self, point: Point, raw: float | None) -> bool:
        seen = self.results[point]
        if not isinstance(seen, Observation):
            return False
        own = seen.raw if seen.slots is None else seen.slots[self._priority - 1]
        return own is raw if own is None or raw is None else math.isclose(own, raw, rel_tol=1e-6)

    async def _put(self, point: Point, raw: float | None, is_release: bool = False) -> None:
        if not (is_release or await self._note_before_writing(point)) or self._has(point, raw):
            return
        attempt = self._attempts.get(point)
        if attempt is None or attempt.raw != raw:
            attempt = self._attempts[point] = _Attempt(raw)
        if attempt.tries >= MAX_TRIES and time.monotonic() - attempt.at < RETRY_S:
            return
        is_spent = point.keys.stored and self._ledger.writes_left(point) < 1
        if is_spent and (attempt.tries or not self._ledger.holds(point)):
            return
        attempt.tries, attempt.at = attempt.tries + 1, time.monotonic()
        self._ledger.note_write(point)
        self._wrote, self.writes = True, self.writes + 1
        shown = "Null" if raw is None else f"{raw:g}"
        try:
            await self._link.write(point, raw)
        except PointFault as fault:
            attempt.tries = MAX_TRIES
            self._alarms.set(point, AlarmKind.WRITE_FAILED, f"{shown} was refused: {fault}")
        else:
            if attempt.tries == MAX_TRIES:
                message = f"{shown} does not stay in it; check its range and scale, and who else writes to it"
                self._alarms.set(point, AlarmKind.WRITE_FAILED, message)

    async def _note_before_writing(self, point: Point) -> bool:
        """What the ledger does not know could not be released after a kill."""
        if self._ledger.holds(point):
            return True
        self._ledger.note_held(point, True)
        try:
            await self._ledger.save()
        except OSError as error:
            self._ledger.note_held(point, False)
            message = (
                f"{self._ledger.path} cannot be written ({error.strerror}), so it is not; check the disk"
            )
            self._alarms.set(point, AlarmKind.WRITE_FAILED, message)
            return False
        return True


def _release_value(point: Point) -> float | None:
    return 0 if point.role == Role.ENABLE else point.keys.release
