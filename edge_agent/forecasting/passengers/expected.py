"""The expected-passengers file: `time,zone,passengers`, for crowds that no sensor has seen yet."""

import csv
import io
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import CHANNELS
from edge_agent.core.dates import order_in
from edge_agent.core.errors import HistoryError
from edge_agent.core.numbers import (
    AmbiguousNumberError,
    decimal_marks,
    grouping_decimal,
    parse_number,
    plain,
)
from edge_agent.core.tables import CsvTable, as_utf8, column_order, find_table, unix_seconds

COLUMNS = ("time", "zone", "passengers")
MAX_ROW_S = 3_600
MAX_BYTES = 4_000_000
_ESCAPE = re.compile(r"^'(?=[-=+@])")  # keeps a spreadsheet from running the name


@lru_cache(maxsize=256)
def name_key(name: str) -> str:
    """The same for every way of typing a name: letter case, width, spaces and a final full stop."""
    plain = unicodedata.normalize("NFKC", _ESCAPE.sub("", name.strip("\0"))).casefold()
    return " ".join(plain.split()).rstrip(".")


@dataclass(frozen=True)
class Crowds:
    """One zone's rows, in order. Each lasts as long as the shortest gap between them, at most an hour."""

    starts: Floats
    entries: Floats

    def between(self, edges: Floats) -> Floats:
        """The entries between each edge and the next, or NaN where no row covers any of that time."""
        length = np.diff(self.starts).min(initial=MAX_ROW_S)
        row = np.maximum(np.searchsorted(self.starts, edges, side="right") - 1, 0)
        elapsed = np.clip((edges - self.starts[row]) / length, 0, 1)
        so_far = np.cumsum(self.entries)[row] - (1 - elapsed) * self.entries[row]
        return np.where(np.diff(row + elapsed) > 0, np.maximum(np.diff(so_far), 0), np.nan)


@dataclass(frozen=True)
class Expected:
    zones: Mapping[str, Crowds]  # by name_key

    def of(self, zone: str) -> Crowds | None:
        return self.zones.get(name_key(zone))

    def on_grid(self, zone: str, start: int, step_s: int, steps: int) -> Floats:
        """The entries of each step from `start`, NaN where the file is silent."""
        if not (crowds := self.of(zone)):
            return np.full(steps, np.nan)
        return crowds.between(start + step_s * np.arange(steps + 1.0))


def read_expected(path: Path, calendar: Calendar) -> Expected:
    """Times without an offset are the station's. Rows of one zone and time add up."""
    try:
        status = path.stat()
        if status.st_size > MAX_BYTES:
            raise HistoryError(f"{path}: is over {MAX_BYTES // 10**6} MB; keep only the coming weeks in it")
        if (text := as_utf8(path.read_bytes())) is None:
            raise csv.Error
        return _parse(path, text, ZoneInfo(calendar.timezone), saved_on=int(status.st_mtime // DAY_S))
    except OSError as error:
        raise HistoryError(f"{path}: {error.strerror}; check the expected_passengers setting") from None
    except (UnicodeDecodeError, csv.Error):
        raise HistoryError(f"{path}: is not CSV text; save it as 'CSV UTF-8'") from None
    except ValueError as error:
        raise HistoryError(f"{path}, {error}") from None


def _parse(path: Path, text: bytes, timezone: ZoneInfo, saved_on: int) -> Expected:
    """The rows are read again for each thing that the whole column must settle, so that none is held."""

    def table() -> CsvTable:
        lines = io.TextIOWrapper(io.BytesIO(text), "utf-8-sig")
        found = find_table(
            lines, lambda names: all([*map(_role, names)].count(name) == 1 for name in COLUMNS)
        )
        if found is None:
            raise HistoryError(
                f"{path}: no line names each column once; start the file with {','.join(COLUMNS)}"
            )
        return found

    header = table()
    time_at, zone_at, count_at = ([*map(_role, header.names)].index(name) for name in COLUMNS)
    order = column_order((cells[time_at] for _, cells in table()), header.names[time_at], saved_on)
    decimal = _decimal_mark([*{cells[count_at] for _, cells in table()}], header.separator)
    pairs: dict[str, array[float]] = defaultdict(lambda: array("d"))
    for line, cells in table():
        zone, count = cells[zone_at], cells[count_at]
        if not zone and not re.search(r"\d", cells[time_at]):
            continue  # a row of units, or a total
        try:
            if not zone:
                raise ValueError("the zone is empty; name one of the configuration's zones")
            if count:
                start = unix_seconds(cells[time_at], timezone, order=order)
                pairs[name_key(zone)].extend((start, _entries(count, decimal)))
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    return Expected({zone: _crowds(np.array(values)) for zone, values in pairs.items()})


def _role(heading: str) -> str:
    """A heading may add the order of its dates, as in "time (dd/mm/yyyy)"."""
    return heading.partition("(")[0].strip() if order_in(heading) else heading


def _crowds(pairs: Floats) -> Crowds:
    starts, row = np.unique(pairs[::2], return_inverse=True)
    return Crowds(starts, np.bincount(row, pairs[1::2]).astype(float))


def _decimal_mark(counts: list[str], separator: str) -> str | None:
    """What 1,200 and 1.200 mean, if the other counts or the separator tell."""
    if marks := decimal_marks(counts):
        return marks.pop() if len(marks) == 1 else None
    return grouping_decimal(counts) or ("." if separator == "," else None)


@lru_cache(maxsize=1_024)
def _entries(text: str, decimal: str | None) -> float:
    limit = CHANNELS["passengers"].high
    try:
        count, unit = parse_number(plain(text), decimal)
    except AmbiguousNumberError:
        raise ValueError(
            f"passengers {text!r} can be read two ways; write it without a thousands separator"
        ) from None
    except ValueError:
        count, unit = np.nan, ""
    if unit or not 0 <= count <= limit:
        raise ValueError(f"cannot use passengers {text[:40]!r}; write a plain number from 0 to {limit:.0f}")
    return count
