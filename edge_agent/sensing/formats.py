"""Wire formats, each decoded to plain JSON-like data. Each raises ValueError on a bad payload."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import from_json

SENML_RELATIVE_BELOW = 2**28  # RFC 8428: smaller times count from now


# A string, which is left alone, or what C's printf and Arduino write for a float that is no number.
_NOT_A_NUMBER = re.compile(rb'("(?:[^\\"]|\\.)*+"?)|[-+]?\b(?:nan|inf|infinity|ovf)\b', re.IGNORECASE)


def device_json(payload: bytes) -> Any:
    """JSON in which a bare `nan` is one bad value, and does not spoil the others."""
    try:
        return from_json(payload)
    except ValueError:
        return from_json(_NOT_A_NUMBER.sub(lambda found: found[1] or b"NaN", payload))


class _SenmlRecord(BaseModel):
    bn: str | None = None
    bt: float | None = None
    bu: str | None = None
    bv: float | None = None
    n: str = ""
    t: float = 0
    u: str | None = None
    v: float | None = None


_SENML_PACK = TypeAdapter(list[_SenmlRecord])


def senml(payload: bytes) -> list[dict[str, Any]]:
    """One record a value, with the base fields resolved: `name`, `values`, `unit`, `time`."""
    base: dict[str, Any] = {"bn": "", "bt": 0.0, "bu": None, "bv": 0.0}
    records = []
    for entry in _SENML_PACK.validate_python(device_json(payload)):
        base |= {key: value for key in base if (value := getattr(entry, key)) is not None}
        if entry.v is None:
            continue
        name, time = base["bn"] + entry.n, base["bt"] + entry.t
        records.append(
            {
                "name": name,
                "values": {re.split("[:/]", name)[-1]: base["bv"] + entry.v},
                "unit": entry.u or base["bu"],
                "time": time if time >= SENML_RELATIVE_BELOW else {"seconds_ago": -time},
            }
        )
    return records


# Possessive quantifiers keep matching linear on any input.
_NAME = r"(?:[^\\ ,=]|\\.)++"
_VALUE = r'"(?:[^\\"]|\\.)*+"|[^ ,"]++'
_PAIR = re.compile(rf"({_NAME})=({_VALUE})")
_TAG = re.compile(rf",({_NAME})=({_NAME})")
_LINE = re.compile(
    rf"(?P<measurement>(?:[^\\ ,]|\\.)++)(?P<tags>(?:,{_NAME}={_NAME})*+)"
    rf" (?P<fields>{_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)(?: (?P<time>-?\d{{1,19}}))?"
)


def line_protocol(payload: bytes) -> list[dict[str, Any]]:
    """One record a line: `measurement`, `tags`, `fields`, `time`."""
    lines = (line.strip() for line in payload.decode().splitlines())
    return [_line(line) for line in lines if line and not line.startswith("#")]


def _line(line: str) -> dict[str, Any]:
    if not (parts := _LINE.fullmatch(line)):
        raise ValueError("not line protocol")
    return {
        "measurement": _unescaped(parts["measurement"]),
        "tags": {_unescaped(key): _unescaped(value) for key, value in _TAG.findall(parts["tags"])},
        "fields": {_unescaped(key): _field(value) for key, value in _PAIR.findall(parts["fields"])},
        "time": int(parts["time"]) if parts["time"] else None,
    }


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def _field(text: str) -> float | str | bool:
    if text.startswith('"'):
        return _unescaped(text[1:-1])
    if text.lower() in ("t", "true", "f", "false"):
        return text[0] in "tT"
    return float(text.rstrip("iu"))


DECODERS: dict[str, Callable[[bytes], Any]] = {
    "json": device_json,
    "number": float,
    "senml": senml,
    "line": line_protocol,
}
