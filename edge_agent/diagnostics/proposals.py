"""A sensor entry that would read a payload. Only a person puts it in the config."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from edge_agent.core.channels import CHANNELS
from edge_agent.sensing.formats import device_json
from edge_agent.sensing.payloads import MAX_PAYLOAD_BYTES, Parser
from edge_agent.sensing.settings import SensorSettings, presets

_KEYS = {re.sub("_", "", name): name for name in CHANNELS} | {
    **dict.fromkeys(("temp", "tc", "温度"), "temperature"),
    **dict.fromkeys(("hum", "rh", "relativehumidity", "湿度"), "humidity"),
    **dict.fromkeys(("carbondioxide", "co2ppm", "二氧化碳"), "co2"),
}


def propose(zone: str, topic: str, payload: bytes, timezone: ZoneInfo) -> str | None:
    if len(payload) > MAX_PAYLOAD_BYTES:
        return None
    try:
        keys = _by_preset(topic, payload, timezone)
    except ValidationError:  # a topic that no entry could name
        return None
    keys = keys or _by_key_names(topic, payload)
    return (
        "\n".join([f"[[zones.{_quoted(zone)}.sensors]]", f"topic = {_quoted(topic)}", *keys])
        if keys
        else None
    )


def _by_preset(topic: str, payload: bytes, timezone: ZoneInfo) -> list[str]:
    """The presets that read the most, the plain format winning a tie."""
    found = {}
    for name in ("", *presets()):
        parser = Parser(SensorSettings(topic=topic, preset=name or ()), timezone)
        records = parser.parse(payload, time.time(), lambda _: None)
        channels = {channel for _, _, values in records for channel in values}
        found[name] = (channels, any(stamp for stamp, _, _ in records))
    chosen: list[str] = []
    covered: set[str] = set()
    for name in sorted(found, key=lambda name: (-len(found[name][0]), not found[name][1])):
        channels = found[name][0]
        same_make = not chosen or name.split("-")[0] == chosen[0].split("-")[0]
        if channels and same_make and not channels & covered:
            chosen.append(name)
            covered |= channels
    if chosen == [""]:
        return ["# flat JSON with canonical names needs nothing more"]
    return [f"preset = {json.dumps(chosen[0] if len(chosen) == 1 else chosen)}"] if chosen else []


def _by_key_names(topic: str, payload: bytes) -> list[str]:
    with suppress(ValueError):
        float(payload)
        named = [channel for level in reversed(topic.split("/")) if (channel := _channel(level))]
        return ['format = "number"', f"channels.{named[0]} = {{}}"] if named else []
    try:
        numbers = list(_numbers(device_json(payload), ""))
    except ValueError:
        return []
    lines = []
    for channel in CHANNELS:
        paths = [path for key, path in numbers if _channel(key) == channel]
        choice = "# choose one: " * (len(paths) > 1)
        lines += [f"{choice}channels.{channel} = {_quoted(path)}" for path in paths]
    return lines


def _numbers(node: Any, path: str, key: str = "") -> Iterator[tuple[str, str]]:
    """The key and the JMESPath of every number."""
    if isinstance(node, dict):
        for name, child in node.items():
            part = name if re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) else _quoted(name)
            yield from _numbers(child, f"{path}.{part}".removeprefix("."), name)
    elif isinstance(node, list) and node:
        # The daemon reads each item of an outermost list as a record.
        yield from _numbers(node[0], path and f"{path}[0]", key)
    elif type(node) in (int, float):
        yield key, path


def _channel(key: str) -> str | None:
    return _KEYS.get(re.sub(r"[\W_]", "", key.lower()))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
