"""`edge-agent bridge list`: what one configured device has, and entries that would read it.

As with `sniff`, the output is valid TOML, and only a person puts it in the config. A Modbus device cannot be
asked what it has, so the registers that the user names are shown in each common layout.
"""

import json
import re
from collections import defaultdict
from contextlib import closing
from typing import TYPE_CHECKING, Any, cast

from edge_agent.bridge.link import Observation, new_link
from edge_agent.bridge.point_settings import PointSettings
from edge_agent.bridge.points import (
    BINARY_OBJECTS,
    MAX_REGISTER,
    NUMBER_OBJECTS,
    STATE_OBJECTS,
    Layout,
    Point,
    Role,
    parse_address,
)
from edge_agent.bridge.settings import ControllerSettings
from edge_agent.config import Config
from edge_agent.core.channels import WEATHER
from edge_agent.core.errors import UserError

if TYPE_CHECKING:
    from edge_agent.bridge.bacnet import BacnetLink

MAX_OBJECTS = 20_000
_DEGREES, _DUST, _SPEED = ("C", "F", "K"), ("ug/m3", "mg/m3", None), ("%", "Hz")
_OUTDOORS = r"outdoor|outside|ambient|\boa[th]?\b|\bosa\b|室外"
_SUPPLY, _WATER = r"supply|discharge|\b[sd]at?\b|送风", r"chilled|\bchw\w*|冷冻|冷水"
_SETPOINT = r"set ?p(oin)?t|\bsp\b|\bstpt?\b|设定"
_OTHER_MEDIA = rf"{_SETPOINT}|{_SUPPLY}|{_WATER}|water|coil|mixed|exhaust|水|混风|排风"
# A channel, the units that it may have, and the patterns that its name must all have. The first fit counts.
_SIGNS: tuple[tuple[str | None, tuple[str | None, ...], tuple[str, ...]], ...] = (
    ("chilled_water_setpoint", _DEGREES, (_SETPOINT, _WATER)),
    ("supply_setpoint", _DEGREES, (_SETPOINT, _SUPPLY)),
    ("heating_setpoint", _DEGREES, (_SETPOINT, r"heat|\bhtg\b|制热|供暖")),
    ("cooling_setpoint", _DEGREES, (_SETPOINT, r"cool|\bclg\b|制冷")),
    (None, (*_DEGREES, "%", "%RH", "ppm"), (rf"{_SETPOINT}|{_WATER}|water|水",)),
    ("outdoor_temperature", _DEGREES, (_OUTDOORS,)),
    ("supply_temperature", _DEGREES, (_SUPPLY,)),
    ("outdoor_humidity", ("%RH",), (_OUTDOORS,)),
    ("outdoor_pm25", _DUST, (_OUTDOORS, r"pm ?2 ?5")),
    (None, (*_DEGREES, "%RH", "ppm"), (rf"{_OTHER_MEDIA}|{_OUTDOORS}",)),
    ("temperature", _DEGREES, (r"temp|\b[zr]n? ?t\b|温度",)),
    ("humidity", ("%RH",), ()),
    ("humidity", ("%",), (r"humid|\brh\b|湿度",)),
    ("co2", ("ppm", None), (r"co ?2|二氧化碳",)),
    ("pm25", _DUST, (r"pm ?2 ?5",)),
    ("pm10", _DUST, (r"pm ?10",)),
    ("ventilation", _SPEED, (r"fan|vfd|fresh|\boa\b|outdoor|outside|风机|新风",)),
    ("power_kw", ("kW", "W", "kWh", "Wh", "MWh"), ()),
    ("irradiance", ("W/m2",), ()),
)
_ALARM = r"fire|smoke|火灾|消防|排烟"


async def listing(config: Config, controller: ControllerSettings, start: str | None, count: int) -> list[str]:
    if controller.protocol == "bacnet":
        return await _objects(config, controller)
    if start is None:
        raise UserError(
            "a Modbus device cannot list its registers; give those of its manual, "
            "as in --from holding-register,100 --count 10"
        )
    try:
        kind, first = parse_address(start, "modbus")
    except ValueError as error:
        raise UserError(f"--from: {error}") from None
    return await _registers(controller, kind, range(first, min(first + count, MAX_REGISTER + 1)))


async def _registers(controller: ControllerSettings, kind: str, numbers: range) -> list[str]:
    points = [controller.point(Role.CONTACT, "", PointSettings(address=f"{kind},{each}")) for each in numbers]
    with closing(new_link(controller)) as link:
        results = await link.read(points)
    lines = []
    for point, following in zip(points, [*(results[each] for each in points[1:]), None], strict=True):
        seen = results[point]
        text = str(seen)
        if isinstance(seen, Observation) and point.layout:
            text = f"int16 {seen.raw:g}, uint16 {seen.raw % 2**16:g}"
            if isinstance(following, Observation):
                words = seen.words + following.words
                for name in ("float32", "uint32"):
                    big, little = (
                        Layout(name, order, controller.byte_order).decode(words)
                        for order in ("big", "little")
                    )
                    text += f"; {name} {big:.7g}, or with word_order little {little:.7g}"
        lines.append(f"# {point.address}: {text}")
    return lines


async def _objects(config: Config, controller: ControllerSettings) -> list[str]:
    with closing(cast("BacnetLink", new_link(controller))) as link:
        name = await link.read_property((link.device, "object-name"))
        kinds = (*NUMBER_OBJECTS, *BINARY_OBJECTS, *STATE_OBJECTS)
        every = [str(each) for each in await link.read_object_list(MAX_OBJECTS)]
        addresses = [each for each in every if each.partition(",")[0] in kinds]
        # As points to write, so that their priority arrays are read.
        points = [
            Point(Role.WRITE, "", "", *parse_address(each, "bacnet"), PointSettings(address=each), None)
            for each in addresses
        ]
        names = await link.read_properties([(each, "object-name") for each in addresses])
        results = await link.read(points)
    lines = [
        f"# {controller.url}: {str(name)!r}, with {len(every)} objects, of which {len(points)} have a value"
    ]
    proposed: dict[str, dict[str, list[str]]] = {"read": defaultdict(list), "write": defaultdict(list)}
    for point in points:
        name, seen = str(names[point.address, "object-name"]), results[point]
        if not isinstance(seen, Observation):
            lines.append(f"# {point.address} {name!r}: {seen}")
            continue
        notes = [str(seen), seen.fault, seen.slots and "commandable"]
        lines.append(f"# {point.address} {name!r}: {', '.join(note for note in notes if note)}")
        if entry := _proposal(config, point, name, seen):
            is_written = seen.slots and entry[0].endswith(("setpoint", "ventilation"))
            proposed["write" if is_written else "read"][entry[0]].append(entry[1])
    return lines + _tables(proposed)


def _proposal(config: Config, point: Point, name: str, seen: Observation) -> tuple[str, str] | None:
    """A point's name and its entry."""
    words = re.sub(r"[\W_]+", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name)).lower()
    if point.kind in NUMBER_OBJECTS:
        fits = (
            channel
            for channel, units, patterns in _SIGNS
            if seen.unit in units and all(re.search(pattern, words) for pattern in patterns)
        )
        channel = next(fits, None)
    else:
        channel = "inhibit" if point.is_binary and re.search(_ALARM, words) else None
    if channel is None:
        return None
    more = {"Hz": ", range = [0, 50]"}.get(
        seen.unit or "", ", total = true" * (seen.unit or "").endswith("Wh")
    )
    entry = f'{{ address = "{point.address}"{more} }}' if more else f'"{point.address}"'
    return f"{_place(config, channel, words)}.{channel}", entry


def _place(config: Config, channel: str, words: str) -> str:
    """Of the places that can have this channel, the one that the name mentions, or else the first."""
    if channel.startswith("outdoor") or channel == "irradiance":
        return WEATHER
    tables: dict[str, Any] = {"chilled_water_setpoint": config.chillers, "power_kw": config.meters}
    tables |= dict.fromkeys(("ventilation", "supply_setpoint", "supply_temperature"), config.air_handlers)
    places: list[str] = list(tables.get(channel) or config.zones)
    letters = words.replace(" ", "")
    return next((place for place in places if re.sub(r"[\W_]", "", place.lower()) in letters), places[0])


def _tables(proposed: dict[str, dict[str, list[str]]]) -> list[str]:
    headings = {
        "read": [
            "",
            "# Proposed for this controller's entry. Check each place and channel.",
            "[controllers.read]",
        ],
        "write": [
            "",
            "# These need a heartbeat, and the watchdog of docs/how-to/contractor.md.",
            "# [controllers.write]",
        ],
    }
    lines = []
    for table, entries in proposed.items():
        lines += headings[table] if entries else []
        for name, found in entries.items():
            entry = found[0] if len(found) == 1 else f"[{', '.join(found)}]"
            lines.append(f"{'# ' * (table == 'write')}{json.dumps(name, ensure_ascii=False)} = {entry}")
    return lines
