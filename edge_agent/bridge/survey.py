"""The bridge's part of `edge-agent check`. It reads and judges every point, and writes none."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from typing import Literal

from edge_agent.bridge import values
from edge_agent.bridge.broker import login
from edge_agent.bridge.link import Observation, PointFault, Result, new_link
from edge_agent.bridge.outputs import inspect
from edge_agent.bridge.points import Point, Role
from edge_agent.bridge.settings import ControllerSettings
from edge_agent.bridge.wiring import channels_of
from edge_agent.config import Config
from edge_agent.core.errors import UserError
from edge_agent.links.mqtt import Connection

Finding = tuple[Literal["ok", "note", "FAIL"], str, str]  # with its subject and its text


def try_login(config: Config) -> str:
    account = login(config)
    Connection(account).close()
    return f"{account.url}, as {account.username}" if account.username else account.url


def try_points(config: Config) -> Iterator[Finding]:
    async def try_all() -> list[list[Finding]]:
        return await asyncio.gather(*map(_try_controller, config.controllers))

    for findings in asyncio.run(try_all()):
        yield from findings
    yield from _notes(config)


async def _try_controller(settings: ControllerSettings) -> list[Finding]:
    subject, interpreter = f"controller {settings.label}", values.Interpreter()
    if not settings.points:
        return [("note", subject, "it has no points; `edge-agent bridge list` proposes some")]
    try:
        with closing(new_link(settings)) as link:
            points = [*settings.having(Role.READ), *settings.having(Role.CONTACT)]
            results = await link.read(points)
            findings = [_of_input(point, results[point], interpreter) for point in points]
            results, faults = await inspect(link, interpreter)
    except UserError as error:
        return [("FAIL", subject, str(error))]
    for point, result in results.items():
        if isinstance(result, Observation) and point not in faults:
            findings.append(_of_output(point, result, settings.priority))
        else:
            findings.append(("FAIL", str(point), str(faults[point])))
    return [(level, f"{subject}: {point}", text) for level, point, text in findings]


def _of_input(point: Point, result: Result, interpreter: values.Interpreter) -> Finding:
    try:
        if point.role == Role.READ:
            return "ok", str(point), point.worded(interpreter.value(point, result))
        if values.is_clear(point, result):
            return "ok", str(point), "clear"
    except PointFault as fault:
        return "FAIL", str(point), str(fault)
    return "note", str(point), "set, so its zone is released; if it is wired to open on alarm, set clear = 1"


def _of_output(point: Point, seen: Observation, priority: int) -> Finding:
    text = f"holds {seen}"
    fallback = point.keys.release if point.layout else values.fallback_of(seen, priority)
    if point.role == Role.WRITE and fallback is not None:
        text += f", and {fallback:g} after a release"
    override = values.override_of(seen, priority)
    return ("note", str(point), override) if override else ("ok", str(point), text)


def _notes(config: Config) -> Iterator[Finding]:
    for point in (point for controller in config.controllers for point in controller.having(Role.WRITE)):
        entries = config.sensors.get(point.place, ())
        if not any(not entry.channels or channels_of(point)[0] in entry.channels for entry in entries):
            yield "note", str(point), "nothing reads it back; read the value that the controller has in force"
        handler, chiller = config.air_handlers.get(point.place), config.chillers.get(point.place)
        if point.channel == "supply_setpoint" and handler and not handler.supply_range:
            yield "note", str(point), "it gets no commands, because its air handler has no supply_range"
        if chiller and not chiller.water_range:
            yield "note", str(point), "it gets no commands, because its chiller has no water_range"
