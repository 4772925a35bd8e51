"""`edge-agent bridge points`: the list that goes to the contractor with docs/how-to/contractor.md."""

import math
import re
from collections.abc import Iterator

from edge_agent.bridge.link import RETRIES
from edge_agent.bridge.points import COMMAND_RANGES, SHARES, Point, Role
from edge_agent.bridge.values import MAX_HEARTBEAT
from edge_agent.bridge.wiring import Wiring
from edge_agent.config import Config
from edge_agent.core.channels import CHANNELS

MIN_WATCHDOG_S = 60
WATCHDOG_POLLS = 4
_HEADINGS = ("Point", "Address", "The gateway", "Format", "Values", "When released")
_ONE_BASED = {"coil": 0, "discrete-input": 1, "input-register": 3, "holding-register": 4}


def points_list(config: Config) -> Iterator[str]:
    yield f"# Points list: {_text(config.station.name)}"
    for wiring in config.wirings:
        yield from ("", f"## {_text(wiring.settings.label)}", "", _summary(wiring), "")
        yield from (_row(_HEADINGS), "|---" * len(_HEADINGS) + "|")
        settings = wiring.settings
        enable_of = {point: enable for enable, behind in settings.enables.items() for point in behind}
        written = [*settings.having(Role.HEARTBEAT), *settings.enables, *settings.having(Role.WRITE)]
        for point in [*written, *settings.having(Role.CONTACT), *settings.having(Role.READ)]:
            action = "writes" if point in written else "reads"
            action += f", if {enable_of[point].address} is 1" if point in enable_of else ""
            action += f", at most {point.keys.writes_a_day} times a day" if point.keys.stored else ""
            yield _row(
                (point.name, _address(point), action, _format(point), _values(point), _released(point))
            )


def _summary(wiring: Wiring) -> str:
    settings = wiring.settings
    text = f"`{settings.url}`"
    if settings.protocol == "modbus":
        text += f", unit {settings.unit_id}. Addresses count from 0, and the numbers in brackets from 1."
    else:
        text += f", network {settings.network}, MAC {settings.mac}." if settings.network else "."
        text += f" The gateway writes at priority {settings.priority}." * bool(settings.write)
    if not settings.write:
        return text
    watchdog_s = max(MIN_WATCHDOG_S, WATCHDOG_POLLS * (wiring.poll_s + (RETRIES + 1) * settings.timeout_s))
    text += f" The heartbeat changes every {wiring.poll_s:g} s."
    return f"{text} Set the watchdog to {math.ceil(watchdog_s)} s."


def _address(point: Point) -> str:
    if point.kind not in _ONE_BASED:
        return point.address
    return f"{point.address} ({_ONE_BASED[point.kind]}{point.number + 1:04})"


def _format(point: Point) -> str:
    keys, layout, parts = point.keys, point.layout, []
    if layout:
        parts.append(layout.type if keys.bit is None else f"bit {keys.bit}")
        parts += [f"{'high' if layout.word_order == 'big' else 'low'} word first"] * (layout.width > 1)
        parts += ["low byte first"] * (layout.byte_order == "little")
    if point.role in (Role.READ, Role.WRITE):
        usual = "kWh" if keys.total and point.channel != "passengers" else CHANNELS[point.quantity].unit
        unit = keys.unit or (usual if layout else "the object's unit")
        scaled = f"raw × {keys.scale:g}" * (keys.scale != 1) + f" {keys.offset:+g}" * bool(keys.offset)
        parts.append(" ".join(filter(None, (scaled.strip(), unit and f"in {unit}"))))
    return ", ".join(filter(None, parts))


def _values(point: Point) -> str:
    keys = point.keys
    if point.role == Role.HEARTBEAT:
        return "0 and 1 in turn" if point.is_binary else f"1 to {MAX_HEARTBEAT}, and round again"
    if point.role == Role.ENABLE:
        return "1 while the gateway commands"
    if point.role == Role.CONTACT:
        clear = keys.clear if isinstance(keys.clear, tuple) else (keys.clear or 0,)
        return f"{' or '.join(f'{each:g}' for each in clear)} is clear"
    if point.role == Role.READ:
        return "a running total" * point.is_total
    low, high = COMMAND_RANGES[point.channel]
    if not (point.layout or keys.unit or keys.range):  # only the device knows the unit
        return "no flow to full flow" if point.channel in SHARES else f"{low:g} to {high:g} °C"
    ends = " to ".join(f"{point.raw(end, keys.unit):g}" for end in (low, high))
    lowest = point.raw(1e-9, keys.unit)
    return f"raw {ends}" + (f", and not under {lowest:g} unless it is off" if keys.minimum else "")


def _released(point: Point) -> str:
    if point.role == Role.WRITE:
        return "Null" if point.keys.release is None else f"raw {point.keys.release:g}"
    return "0" if point.role == Role.ENABLE else ""


def _row(cells: tuple[str, ...]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    """A name stays text in Markdown."""
    return re.sub(r"[|*`<>\[\]&]|\b_|_\b", r"\\\g<0>", text)
