"""`edge-agent bridge test`: move a point, show what the controller makes of it, and give it back.

It runs the bridge itself, with the test's values in place of the agent's commands. So the checks, the
heartbeat, the contacts and the release are those of normal service, and readings are still published.
"""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence

from edge_agent.bridge.link import Observation
from edge_agent.bridge.orders import Trial
from edge_agent.bridge.points import COMMAND_RANGES, Point, Role
from edge_agent.bridge.service import Bridge, stop_event
from edge_agent.bridge.settings import ControllerSettings
from edge_agent.bridge.wiring import channels_of
from edge_agent.config import Config
from edge_agent.core.errors import UserError

LOOK_S = 0.05
PATIENCE_S = 30  # for the first reading of every point, and again for the write
RETAINED_S = 0.5  # for the retained contacts to arrive


def parse_moves(config: Config, moves: Sequence[str]) -> Trial:
    written = {point.name: point for each in config.controllers for point in each.having(Role.WRITE)}
    trial: dict[str, dict[str, float]] = {}
    for move in moves:
        name, _, text = move.rpartition("=")
        if name not in written:
            raise UserError(
                f"{move}: write NAME=VALUE, with one of: {', '.join(written) or 'the config has none'}"
            )
        point, (low, high) = written[name], COMMAND_RANGES[written[name].channel]
        try:
            value = float(text)
        except ValueError:
            value = float("nan")
        if not low <= value <= high:
            raise UserError(f"{move}: give a number from {point.worded(low)} to {point.worded(high)}")
        trial.setdefault(point.place, {})[point.channel] = value
    for values in trial.values():
        if values.get("heating_setpoint", 0) >= values.get("cooling_setpoint", float("inf")):
            raise UserError("the heating set-point must be under the cooling set-point")
    for controller in config.controllers:
        moved = _moved(controller, trial)
        for enable, behind in controller.enables.items():
            others = [point.name for point in behind if point not in moved and not point.releases_alone]
            if others and any(point in moved for point in behind):
                raise UserError(f"{enable.address} also switches {', '.join(others)}; give each a value too")
    return trial


def describe(config: Config, trial: Trial) -> Iterator[str]:
    for controller in config.controllers:
        for point in _moved(controller, trial):
            value = point.worded(trial[point.place][point.channel])
            yield f"{point} at {controller.label} will go to {value}."


class GuidedTest:
    def __init__(self, config: Config, trial: Trial) -> None:
        self._bridge, self._trial, self._stop = Bridge(config, trial), trial, asyncio.Event()
        self._moved = {
            point: controller
            for controller in self._bridge.controllers
            for point in _moved(controller.wiring.settings, trial)
        }

    async def run(self, seconds: float) -> None:
        """Raises UserError if the controller did not take the values, or did not keep them."""
        self._stop = stop_event()
        async with self._bridge.running():
            await self._prepare()
            await self._show("Before")
            self._bridge.orders.impose(self._trial, PATIENCE_S + seconds + 1)
            alarms = self._bridge.alarms
            await self._wait(
                lambda: self._is_obeyed() or self._why_ended() or alarms.stop_writes(), PATIENCE_S
            )
            if not self._is_obeyed():
                raise UserError(f"the test has ended: {self._why_ended() or 'the value was not taken'}")
            print("Written. Look at the controller's display and at the plant. Ctrl-C ends it.", flush=True)
            await self._wait(self._why_ended, seconds)
            if cause := self._why_ended():
                raise UserError(f"the test has ended early: {cause}")
            await self._show("During")
        self._bridge.check_released()
        await self._show("After")
        for controller in self._moved.values():
            controller.link.close()
        print("It is back under local control.")

    async def _prepare(self) -> None:
        bridge, writers = self._bridge, set(self._moved.values())
        involved = [each for each in bridge.controllers if each.wiring.contacts or each in writers]
        await self._wait(lambda: all(each.has_been_tried for each in involved), PATIENCE_S)
        if any(bridge.orders.published_contacts.values()):
            await self._wait(lambda: bridge.is_connected, PATIENCE_S)
            await self._wait(lambda: False, RETAINED_S)
            if not bridge.is_connected:
                raise UserError("nothing was moved, because the broker, with the inhibit inputs, is away")
        if self._stop.is_set() or not all(each.outputs and each.outputs.is_sound for each in writers):
            raise UserError("nothing was moved, for the reason above; `edge-agent check` tries every point")

    async def _wait(self, done: Callable[[], object], limit_s: float) -> None:
        deadline = time.monotonic() + limit_s
        while not (done() or self._stop.is_set()) and time.monotonic() < deadline:
            self._bridge.tick()
            await asyncio.sleep(LOOK_S)

    def _why_ended(self) -> str | None:
        return next(
            (each.cause for each in self._bridge.orders.receivers.values() if not each.setpoints), None
        )

    def _is_obeyed(self) -> bool:
        return all(each.outputs and each.outputs.obeys(point) for point, each in self._moved.items())

    async def _show(self, when: str) -> None:
        for point, controller in self._moved.items():
            read_backs = [
                each
                for points in controller.wiring.readings.values()
                for each in points
                if each.place == point.place and {*channels_of(each)} & {*channels_of(point)}
            ]
            results = await controller.link.read([point, *read_backs])
            seen = results[point]
            text = f"holds {seen}" if isinstance(seen, Observation) else str(seen)
            text += "".join(f"; in force: {controller.worded(each, results[each])}" for each in read_backs)
            print(f"{when}: {point} {text}", flush=True)


def _moved(controller: ControllerSettings, trial: Trial) -> list[Point]:
    return [point for point in controller.having(Role.WRITE) if point.channel in trial.get(point.place, ())]
