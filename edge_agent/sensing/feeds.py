"""A weather forecast or a list of prices, as JSON or CSV, parsed into an outlook's series.

Both forms become one table: times, and a named column of values for each series. A table with any fault is
refused whole, since a wrong unit or time would spoil the rest of it as well.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import ConfigDict, Field, StrictFloat, TypeAdapter, ValidationError

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.channels import CHANNELS, OUTDOOR
from edge_agent.core.errors import UserError
from edge_agent.core.outlook import Outlook, OutlookSeries, Source
from edge_agent.core.schema import Strict, explain
from edge_agent.core.tables import GROUPED, CsvTable, column_order, find_table, unix_seconds
from edge_agent.core.times import iso
from edge_agent.sensing.stamps import EARLIEST
from edge_agent.sensing.units import conversion

WEATHER = (*OUTDOOR, "irradiance")
PRICES = ("per_kwh",)
MAX_BYTES = 2_000_000
MAX_ROWS = 50_000  # a year of quarter-hours fits
MIN_STEP_S = 60
MAX_WEATHER_GAP_S = 6 * 3_600  # is interpolated over
# A weather model can pass a physical limit a little. This share of the range is cut off, and more is refused.
OVERSHOOT = {"outdoor_humidity": 0.1, "irradiance": 0.2}
MAX_PRICE = 1e7
LATEST = 4_102_444_800  # 2100
HOUR_S = 3_600
_SERIES = {name: name for name in (*WEATHER, *PRICES)} | {"per_mwh": "per_kwh"}
_SERIES |= {name.removeprefix("outdoor_"): name for name in OUTDOOR}
_HEADING = re.compile(r"([^(\[]*)(?:[(\[](.*)[)\]])?")  # a name, and perhaps its unit in brackets
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_BLANK = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null"})
_VALUES = TypeAdapter(list[StrictFloat | None], config=ConfigDict(defer_build=True))


class FeedError(UserError):
    """A feed's message, file or reply cannot be used."""


class _Times(Strict):
    model_config = ConfigDict(extra="ignore")

    start: str | StrictFloat | None = None
    times: Annotated[list[str | StrictFloat], Field(max_length=MAX_ROWS)] | None = None
    step_s: int | None = Field(None, ge=MIN_STEP_S, le=86_400)


def read_feed(path: Path, wanted: Collection[str], timezone: ZoneInfo) -> Outlook:
    """A file whose name ends in .json holds a message. Any other is CSV."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FeedError(f"{error.strerror}; check the path") from None
    return (parse_json if path.suffix.lower() == ".json" else parse_csv)(content, wanted, timezone)


def parse_json(content: bytes, wanted: Collection[str], timezone: ZoneInfo) -> Outlook:
    _check_size(content)
    try:
        message = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise FeedError(f"not valid JSON: {error}") from None
    if not isinstance(message, dict):
        raise FeedError("not a JSON object; send start and step_s, or times, and a list for each series")
    try:
        given = _Times.model_validate(message)
    except ValidationError as error:
        raise FeedError(explain(error)[:300]) from None
    columns = {key: numbers(key, values) for key, values in message.items() if _series_of(key) in wanted}
    if not columns:
        raise FeedError(f"has no list named {' or '.join(wanted)}")
    if given.times is not None and given.start is None:
        times = _unix_times({f"times.{row}": time for row, time in enumerate(given.times)}, timezone)
    elif given.times is None and given.start is not None and given.step_s:
        # Lists may differ in length, as prices are known for less long than the weather.
        rows = max(values.size for values in columns.values())
        times = _unix_times({"start": given.start}, timezone) + given.step_s * np.arange(rows)
        columns = {key: np.append(part, np.full(rows - part.size, np.nan)) for key, part in columns.items()}
    else:
        raise FeedError("give either start and step_s, or a list of times")
    return outlook_of(times, columns, "pushed", given.step_s)


def parse_csv(content: bytes, wanted: Collection[str], timezone: ZoneInfo) -> Outlook:
    def is_header(names: list[str]) -> bool:
        return names.count("time") == 1 and any(_series_of(name) in wanted for name in names)

    _check_size(content)
    try:
        if (table := find_table(io.StringIO(content.decode("utf-8-sig"), newline=""), is_header)) is None:
            raise FeedError(f"no line names the column time, and one of {', '.join(wanted)}")
        rows = list(table)
    except (UnicodeDecodeError, csv.Error):
        raise FeedError("not CSV text in UTF-8; save it as 'CSV UTF-8'") from None
    except ValueError as error:
        raise FeedError(str(error)) from None
    names = [name for name in table.names if _series_of(name) in wanted]
    if len(set(names)) < len(names):
        raise FeedError("two columns have the same name; remove one")
    cells = {
        name: {f"line {line}": row[table.names.index(name)] for line, row in rows}
        for name in ("time", *names)
    }
    times = _unix_times(cells["time"], timezone)
    return outlook_of(times, {name: _cell_numbers(table, name, cells[name]) for name in names}, "pushed")


def numbers(name: str, values: object) -> Floats:
    """A JSON list as an array, with NaN for null."""
    try:
        return np.array(_VALUES.validate_python(values), float)
    except ValidationError:
        raise FeedError(f"{name[:40]} is not a list of numbers and nulls") from None


def outlook_of(
    times: Ints, columns: Mapping[str, Floats], source: Source, step_s: int | None = None
) -> Outlook:
    """Series from columns under their headings, such as `temperature (°F)` or `per_mwh`."""
    if times.size > MAX_ROWS:
        raise FeedError(f"has over {MAX_ROWS:,} rows; send only the coming days")
    if ((times < EARLIEST) | (times > LATEST)).any():
        raise FeedError("has a time before 2010 or after 2100; check the sender's clock")
    order = np.argsort(times)
    times = times[order]
    if (close := np.diff(times) < MIN_STEP_S).any():
        raise FeedError(f"has two rows for {iso(times[close.argmax()])}; remove one")
    outlook = {}
    for heading, column in columns.items():
        if column.size != times.size:
            raise FeedError(f"{heading[:40]} has {column.size} values for {times.size} times")
        name, values = _canonical(heading, column[order], times)
        if name in outlook:
            raise FeedError(f"gives {name} twice; remove one")
        if not np.isnan(values).all():
            held = name in PRICES
            points = _price_points(times, values, step_s) if held else _weather_points(name, times, values)
            outlook[name] = OutlookSeries(*points, source, held)
    if not outlook:
        raise FeedError("has no values")
    return outlook


def _check_size(content: bytes) -> None:
    if len(content) > MAX_BYTES:
        raise FeedError(f"is over {MAX_BYTES // 10**6} MB; send only the coming days")


def _name_and_unit(heading: str) -> tuple[str, str]:
    found = _HEADING.fullmatch(unicodedata.normalize("NFKC", heading).lower().strip())
    return ("_".join(found[1].replace(".", "").split()), found[2] or "") if found else ("", "")


def _series_of(heading: str) -> str | None:
    return _SERIES.get(_name_and_unit(heading)[0])


def _canonical(heading: str, values: Floats, times: Ints) -> tuple[str, Floats]:
    """The series' name, and its values in the canonical unit."""
    given, unit = _name_and_unit(heading)
    name = _SERIES[given]
    if name in PRICES:
        if "wh" in unit and not unit.endswith(given.removeprefix("per_")):
            raise FeedError(f"{heading[:40]} names two units; call it per_kwh or per_mwh")
        if re.match(r"(c|ct|cents?|¢|p|pence|öre|øre|分) ?(/|$)", unit):
            raise FeedError(f"{heading[:40]}: give prices in whole currency units, as the tariff does")
        values, low, high = values / (1_000 if given == "per_mwh" else 1), -MAX_PRICE, MAX_PRICE
    else:
        try:
            scale, offset = conversion(name, unit[:20]) if unit else (1.0, 0.0)
        except ValueError as error:
            raise FeedError(str(error)) from None
        values, low, high = values * scale + offset, CHANNELS[name].low, CHANNELS[name].high
        near = np.abs(values - values.clip(low, high)) <= OVERSHOOT.get(name, 0) * (high - low)
        values = np.where(near, values.clip(low, high), values)
    if (wrong := (values < low) | (values > high)).any():
        row = wrong.argmax()
        raise FeedError(f"{name} cannot be {values[row]:g}, as at {iso(times[row])}; check its unit")
    return name, values


def _price_points(times: Ints, values: Floats, step_s: int | None) -> tuple[Ints, Floats]:
    """Without a stated step, a price holds until the next, unless a long gap shows missing rows."""
    gaps = np.diff(times)
    if step_s:
        lengths = np.minimum(np.append(gaps, step_s), step_s)
    else:
        usual_s = int(np.quantile(gaps, 0.5, method="lower")) if gaps.size else HOUR_S
        lengths = np.where(gaps <= max(usual_s, HOUR_S), gaps, usual_s)
        lengths = np.append(lengths, lengths[-1] if gaps.size else usual_s)
    ends = times + lengths
    before_gap = np.flatnonzero(ends < np.append(times[1:], np.inf))
    return np.insert(times, before_gap + 1, ends[before_gap]), np.insert(values, before_gap + 1, np.nan)


def _weather_points(name: str, times: Ints, values: Floats) -> tuple[Ints, Floats]:
    if name == "irradiance":
        # Forecasts give the mean since the row before, which stands best for the middle of that time.
        gaps = np.diff(times) if times.size > 1 else np.array([HOUR_S])
        gaps = np.append(gaps[0], gaps)[: times.size]
        times = times - np.where(gaps <= MAX_WEATHER_GAP_S, gaps, min(gaps.min(), HOUR_S)) // 2
    known = ~np.isnan(values)
    times, values = times[known], values[known]
    before_gap = np.flatnonzero(np.diff(times) > MAX_WEATHER_GAP_S)
    return np.insert(times, before_gap + 1, times[before_gap] + 1), np.insert(values, before_gap + 1, np.nan)


def _unix_times(stamps: Mapping[str, str | float], timezone: ZoneInfo) -> Ints:
    """`stamps` are by their place, for the message. A number is Unix seconds or milliseconds."""
    times: list[float] = []
    order = column_order(stamp for stamp in stamps.values() if isinstance(stamp, str))
    for place, stamp in stamps.items():
        try:
            if isinstance(stamp, str) and not re.fullmatch(r"[0-9]{10,13}(\.[0-9]*)?", stamp):
                times.append(unix_seconds(stamp.strip(), timezone, times[-1] if times else None, order))
            else:
                times.append(float(stamp) / (1_000 if float(stamp) > 1e11 else 1))
        except (ValueError, OverflowError) as error:
            raise FeedError(f"{place}: {error}") from None
    return np.clip(times, 0, LATEST + 1).round().astype(np.int64)


def _cell_numbers(table: CsvTable, name: str, cells: Mapping[str, str]) -> Floats:
    """A mark that is plainly decimal in one cell, as in 0,436, is decimal in the column's 1,058 too."""
    texts = {place: unicodedata.normalize("NFKC", cell).replace("−", "-") for place, cell in cells.items()}
    decimal = {
        mark for text in texts.values() if not GROUPED.fullmatch(text) for mark in ".," if mark in text
    }
    if not decimal and table.separator != ";":
        decimal = {"."}
    values = np.full(len(texts), np.nan)
    for row, (place, text) in enumerate(texts.items()):
        if text.lower() in _BLANK:
            continue
        if not _NUMBER.fullmatch(text):
            raise FeedError(f"{place}: cannot use {name[:40]} {text[:40]!r}; write a plain number")
        if GROUPED.fullmatch(text) and decimal != {text[-4]}:
            raise FeedError(f"{place}: {text!r} can be read two ways; leave out thousands separators")
        values[row] = float(text.replace(",", "."))
    return values
