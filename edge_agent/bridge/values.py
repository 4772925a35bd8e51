"""From what a device says to a channel's value, and whether a point is safe to write.

A BACnet object states its unit, its health and whether it can be released. A Modbus register states nothing,
so its value is the only evidence. One that the channel cannot have is a mistake in the config, unless the
point has been right before, or the value is one that sensors send when they fail.

A value of two or more registers *proves* its word order if it is possible in that order and impossible in the
other. Under a wrong order no true value can do so. Such a value is written only after a proof.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from edge_agent.bridge.link import Missing, Mistake, Observation, PointFault, Result
from edge_agent.bridge.point_settings import Order
from edge_agent.bridge.points import COMMAND_RANGES, SHARES, STRUCT_CODES, Layout, Point
from edge_agent.core.channels import CHANNELS, METERS, SENTINELS

MAX_HEARTBEAT = 100  # it counts from 1 to this, which also fits an object in per cent
MAX_TOTAL = 1e12
MIN_FLOAT = 1e-6  # a float that is smaller, and not 0, is two other registers or the wrong word order
SHARE_SLACK = 0.05  # a drive reads a little over its full speed
_ENDS = {
    "int16": (-(2**15), 2**15 - 1),
    "uint16": (2**16 - 1,),
    "int32": (-(2**31), 2**31 - 1),
    "uint32": (2**32 - 1,),
}
_FAILED_SENSOR = SENTINELS | {0, -999, -9999}
_OTHER: dict[Order, Order] = {"big": "little", "little": "big"}


def observed(result: Result) -> Observation:
    """Raises the point's fault, if it has one."""
    if isinstance(result, PointFault):
        raise result.with_traceback(None)
    if result.fault:
        raise Missing(f"it is {result.fault}; check it at the device")
    return result


def is_clear(point: Point, result: Result) -> bool:
    """Of a contact."""
    clear = point.keys.clear or 0
    return observed(result).raw in (clear if isinstance(clear, tuple) else (clear,))


def unit_in_force(point: Point, seen: Observation) -> str | None:
    """The config's unit and the device's must agree, and one of them must leave no doubt."""
    stated, own = point.keys.unit, None if point.keys.ignore_device_unit else seen.unit
    override = "check its address, or if the device is wrong, set unit and ignore_device_unit = true"
    try:
        factors = point.gain_and_shift(own)
    except ValueError as error:
        raise Mistake(f"the device gives it in {own}: {error}; otherwise {override}") from None
    if stated and own:
        by_range = point.channel in SHARES and point.keys.range
        if stated.lower() != own.lower() if by_range else point.gain_and_shift(stated) != factors:
            raise Mistake(f"the config says {stated}, but the device says {own}; {override}")
    is_ambiguous = CHANNELS[point.quantity].unit == "°C" or point.channel in METERS
    is_ambiguous |= point.channel in SHARES and not point.keys.range
    if is_ambiguous and not (stated or own or point.layout or point.is_binary):
        raise Mistake("the device states no unit; give it as unit")
    return stated or own


def canonical(point: Point, raw: float, unit: str | None) -> float | None:
    """None for a value that the channel cannot have."""
    keys, channel = point.keys, CHANNELS[point.quantity]
    if not math.isfinite(raw) or (point.layout and 0 < abs(raw) < MIN_FLOAT):
        return None
    scaled, (gain, shift) = raw * keys.scale + keys.offset, point.gain_and_shift(unit)
    value = scaled * gain + shift
    if point.channel in SHARES:
        if (scaled >= 0 and value < 0) or -SHARE_SLACK <= value < 0:  # a fan that is off lies under its range
            return 0.0
        if channel.high < value <= channel.high + SHARE_SLACK:
            return channel.high
    elif keys.range and not keys.range[0] <= round(scaled, 4) <= keys.range[1]:
        return None
    low, high = (0, MAX_TOTAL) if point.is_total else (channel.low, channel.high)
    return round(value, 4) if low <= value <= high else None


class Interpreter:
    """Of one device's points. It remembers what their values have shown."""

    def __init__(self) -> None:
        self._right: set[Point] = set()  # have had a value that leaves no doubt
        self._refuted: dict[Point, str] = {}  # have had one that only another layout explains
        self._proven: set[tuple[Order, Order]] = set()

    def value(self, point: Point, result: Result) -> float:
        """Of a point that is read. Raises PointFault."""
        if isinstance(result, Observation):
            unit_in_force(point, result)  # a wrong unit is a mistake, also while it is out of service
        seen = observed(result)
        ends = _ENDS.get(point.layout.type, ()) if point.layout and not point.is_total else ()
        if (
            math.isnan(seen.raw)
            or any(math.isclose(seen.raw, each, rel_tol=1e-7) for each in point.keys.sentinels)
            or seen.raw in ends
        ):
            raise Missing(f"it reads {seen.raw:g}, which means no reading; check its sensor")
        value = canonical(point, seen.raw, unit_in_force(point, seen))
        if value is None:
            raise self._impossible(point, seen)
        if point.width == 1 or self._proves(point, seen):
            self._right.add(point)
            self._refuted.pop(point, None)
        elif point in self._refuted:  # in the wrong order, one value in ten still looks possible
            raise Mistake(self._refuted[point])
        return value

    def check_register(self, point: Point, seen: Observation) -> None:
        """A Modbus point to write holds a set-point, its release value, or the zeros of a restart."""
        if not _could_hold(point, seen.raw):
            hint = next(_hints(point, seen), "check its address, type, scale and unit")
            raise Mistake(
                f"it holds {seen.raw:g}, which is neither a set-point nor its release value; {hint}"
            )
        if point.width > 1:
            self._proves(point, seen)

    def check_word_order(self, point: Point) -> None:
        layout = point.layout
        if layout and layout.width > 1 and (layout.word_order, layout.byte_order) not in self._proven:
            raise Mistake(
                "no value has yet shown that word_order is right; read a 32-bit point of this device too, "
                "or have the controller start this one at a set-point, or at a release value other than 0"
            )

    def _proves(self, point: Point, seen: Observation) -> bool:
        """The value is known to be possible as it is configured."""
        assert point.layout
        swapped = replace(point.layout, word_order=_OTHER[point.layout.word_order])
        if _could_hold(point, swapped.decode(seen.words)):
            return False
        self._proven.add((point.layout.word_order, point.layout.byte_order))
        return True

    def _impossible(self, point: Point, seen: Observation) -> PointFault:
        scaled = round(seen.raw * point.keys.scale + point.keys.offset, 6)
        evidence = f"it reads {scaled:g}, which {point.channel} cannot be"
        if not point.layout or point in self._right or not _FAILED_SENSOR.isdisjoint((seen.raw, scaled)):
            return Missing(f"{evidence}; check its sensor, scale and unit")
        if hint := next(_hints(point, seen), None):
            self._refuted[point] = f"{evidence}; {hint}"
        general = f"check its address, type, scale and unit, or add {seen.raw:g} to its sentinels"
        return Mistake(f"{evidence}; {hint or general}")


def _could_hold(point: Point, raw: float) -> bool:
    release = point.keys.release
    if release is not None and (raw == 0 or math.isclose(raw, release, rel_tol=1e-6)):
        return True
    return canonical(point, raw, point.keys.unit) is not None


def _hints(point: Point, seen: Observation) -> Iterator[str]:
    """Each change of one key that would make the value possible."""
    layout = point.layout
    assert layout
    same_width = [name for name in STRUCT_CODES if Layout(name, "big", "big").width == layout.width]
    changes = [("word_order", _OTHER[layout.word_order]), *(("type", name) for name in same_width)]
    for key, setting in [*changes, ("byte_order", _OTHER[layout.byte_order])]:
        raw = replace(layout, **{key: setting}).decode(seen.words)  # type: ignore[arg-type]
        if _could_hold(point, raw):
            scaled = raw * point.keys.scale + point.keys.offset
            yield f'with {key} = "{setting}" it would be {scaled:g}, so check that, and its address and scale'


def check_releasable(point: Point, seen: Observation, priority: int) -> None:
    """Of a BACnet point to write. What it falls back on must be a set-point that the plant can run with."""
    if seen.slots is None:
        raise Mistake("it has no priority array, so Null would not release it; use a commandable object")
    fallback = fallback_of(seen, priority)
    if fallback is None or point.channel == "ventilation":
        return
    gain, shift = point.gain_and_shift(unit_in_force(point, seen))
    celsius = (fallback * point.keys.scale + point.keys.offset) * gain + shift
    # A heating set-point under its range is how a plant has its heating off.
    low = -math.inf if point.channel == "heating_setpoint" else COMMAND_RANGES[point.channel][0]
    if not low <= celsius <= CHANNELS[point.quantity].high:
        raise Mistake(
            f"a release would leave it at {fallback:g}, which is no usable set-point; have its "
            "relinquish-default set, or the controller's own set-point written at a lower priority"
        )


def fallback_of(seen: Observation, priority: int) -> float | None:
    """What a BACnet point becomes when it is released and no operator holds it."""
    lower = (seen.slots or ())[priority:]
    return next((value for value in lower if value is not None), seen.relinquish_default)


def check_heartbeat(point: Point, seen: Observation, priority: int) -> None:
    """Under a wrong address, the count would go into somebody's set-point."""
    is_ours = seen.slots is not None and seen.slots[priority - 1] is not None
    is_a_count = seen.raw in range(MAX_HEARTBEAT + 1) if seen.slots is None else is_ours or seen.raw == 0
    has_a_unit = seen.unit is not None and not point.keys.ignore_device_unit
    if not is_a_count and (point.layout or has_a_unit):
        raise Mistake(
            f"it holds {seen}, so it seems to serve something else; check its address, or have it set to 0"
        )


def override_of(result: Result, priority: int) -> str | None:
    higher = (result.slots or ())[: priority - 1] if isinstance(result, Observation) else ()
    for level, value in enumerate(higher, 1):
        if value is not None:
            who = "an operator" if level == 8 else "something else"
            return f"{who} holds it at {value:g} with priority {level}; release it there when that is done"
    return None
