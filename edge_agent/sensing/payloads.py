"""One sensor's payloads, parsed once into validated canonical values."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import jmespath
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from edge_agent.core.channels import CHANNELS, METERS, SENTINELS, sentinels_of
from edge_agent.sensing.formats import DECODERS, device_json
from edge_agent.sensing.settings import ChannelSource, InhibitSettings, SensorSettings
from edge_agent.sensing.stamps import parse_stamp
from edge_agent.sensing.units import conversion

MAX_PAYLOAD_BYTES = 65_536
MAX_RECORDS = 1_000
TOTAL = "passengers_total"  # a running total, until the counter makes entries of it
REGISTERS = {f"{meter}_total": meter for meter in METERS}  # in kWh, until a `Register` makes kW of them

Values = dict[str, float]
# The device's stamp if it gave one, how old it says an unstamped record is, and the values.
Record = tuple[float | None, float, Values]
Report = Callable[[str], None]

_RANGES = {name: (channel.low, channel.high) for name, channel in CHANNELS.items()}
_COUNTS = ("passengers", "occupancy", TOTAL, *REGISTERS)  # 9999 is an ordinary count
_CAUSES = {"greater_than_equal": "impossible", "less_than_equal": "impossible"}


def _schema(ranges: dict[str, tuple[float, float]]) -> Any:
    fields: dict[str, Any] = {
        name: Annotated[float, Field(ge=low, le=high, strict=True, allow_inf_nan=False)]
        for name, (low, high) in ranges.items()
    }
    return TypeAdapter(TypedDict("Reading", fields | {"time": Any}, total=False)).validator  # type: ignore[operator]


_CANONICAL = _schema(_RANGES)
_WITH_TOTAL = _schema(_RANGES | dict.fromkeys((TOTAL, *REGISTERS), (0, 2**53)))


class Parser:
    """Never raises on a payload: whatever is left out is reported by its cause."""

    def __init__(self, settings: SensorSettings, timezone: ZoneInfo) -> None:
        self._settings, self._timezone = settings, timezone
        self._decode = DECODERS[settings.format]
        self._records = jmespath.compile(settings.records) if settings.records else None
        self._time = jmespath.compile(settings.time or "time")
        self._channels = [_Extractor(name, source) for name, source in settings.channels.items()]
        self._schema = _WITH_TOTAL if settings.channels else _CANONICAL
        self._flat = settings.format == "json" and not (settings.records or settings.time or self._channels)

    def parse(self, payload: bytes, now: float, report: Report) -> list[Record]:
        if len(payload) > MAX_PAYLOAD_BYTES:
            report("too_large")
            return []
        if self._flat:
            # A clean flat payload is decoded and validated in one pass.
            try:
                record = self._finished(_CANONICAL.validate_json(payload), now, report)
            except ValidationError:
                pass
            else:
                return [record] if record else self._nothing(report)
        try:
            found = self._split(self._decode(payload))
            if len(found) > MAX_RECORDS:
                report("too_large")
                return []
            fields = [self._validated(self._fields(entry, report), report) for entry in found]
        except (ValueError, TypeError, OverflowError):  # a path may meet data of any shape
            report("unreadable")
            return []
        records = [record for each in fields if (record := self._finished(each, now, report))]
        return records or self._nothing(report)

    @staticmethod
    def _nothing(report: Report) -> list[Record]:
        report("no_reading")
        return []

    def _split(self, document: Any) -> list[Any]:
        found = self._records.search(document) if self._records else document
        return found if isinstance(found, list) else [found]

    def _fields(self, entry: Any, report: Report) -> dict[str, Any]:
        if self._channels:
            fields = {channel.key: channel.read(entry, report) for channel in self._channels}
        else:
            flat = entry if isinstance(entry, dict) else {}
            fields = {name: _number(flat.get(name)) for name in CHANNELS}
        # With explicit channels the daemon guesses no key, the time's included.
        if self._settings.time or not self._channels:
            fields["time"] = self._time.search(entry)
        return {name: value for name, value in fields.items() if value is not None}

    def _validated(self, fields: dict[str, Any], report: Report) -> dict[str, Any]:
        """One bad value does not cost the others."""
        try:
            valid: dict[str, Any] = self._schema.validate_python(fields)
        except ValidationError as error:
            for fault in error.errors(include_url=False):
                value = fields.pop(str(fault["loc"][0]))
                sentinel = isinstance(value, int | float) and value in SENTINELS
                report("sentinel" if sentinel else _CAUSES.get(fault["type"], "not_a_number"))
            valid = self._schema.validate_python(fields)
        return valid

    def _finished(self, values: dict[str, Any], now: float, report: Report) -> Record | None:
        stamp = values.pop("time", None)
        if not SENTINELS.isdisjoint(values.values()):
            for name in [name for name, value in values.items() if value in sentinels_of(name)]:
                if name not in _COUNTS or (values[name] == 65_535 and name in CHANNELS):
                    del values[name]
                    report("sentinel")
        if not values:
            return None
        if stamp is None:
            return None, 0.0, values
        try:
            if isinstance(stamp, dict):
                return None, max(0.0, float(stamp["seconds_ago"])), values
            return parse_stamp(stamp, self._timezone, now), 0.0, values
        except (ValueError, TypeError, KeyError, OverflowError):
            report("bad_time")
            return None


def _number(value: Any) -> Any:
    """Many devices quote their numbers. Other text stays as it is, for validation to refuse."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
    return value


class _Extractor:
    def __init__(self, channel: str, source: ChannelSource) -> None:
        self.key = f"{channel}_total" if source.total else channel
        self._channel, self._source = channel, source
        self._path = jmespath.compile(source.path)
        self._unit_path = jmespath.compile(source.unit_path) if source.unit_path else None

    def read(self, entry: Any, report: Report) -> Any:
        source, value = self._source, _number(self._path.search(entry))
        if type(value) not in (int, float):
            return value
        if value in source.sentinels:
            report("sentinel")
            return None
        if source.signed_bits and 2 ** (source.signed_bits - 1) <= value < 2**source.signed_bits:
            value -= 2**source.signed_bits
        unit = (self._unit_path.search(entry) if self._unit_path else None) or source.unit
        try:
            scale, offset = conversion(self._channel, str(unit), source.total) if unit else (1.0, 0.0)
        except ValueError:
            report("unknown_unit")
            return None
        return round((value * source.scale + source.offset) * scale + offset, 9)


def says_clear(contact: InhibitSettings, payload: bytes) -> bool:
    if len(payload) > MAX_PAYLOAD_BYTES:
        return False
    try:
        value = jmespath.search(contact.path, device_json(payload)) if contact.path else payload.decode()
    except (ValueError, TypeError):
        return False
    return value is not None and str(value).strip().lower() in {word.lower() for word in contact.clear}
