"""The expected-passengers file: `time,zone,passengers`, for crowds that no sensor has seen yet."""

import csv
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import HistoryError
from edge_agent.core.tables import GROUPED, find_table, unix_seconds

COLUMNS = ("time", "zone", "passengers")
LONGEST_ROW_S = 3_600
MAX_BYTES = 4_000_000
_ESCAPE = re.compile(r"^'(?=[-=+@])")  # keeps a spreadsheet from running the name
_COUNT = re.compile(r"\d+([.,]\d*)?([eE][-+]?\d+)?")


def name_key(name: str) -> str:
    """The same for every way of typing a name: letter case, width, spaces and a final full stop."""
    plain = unicodedata.normalize("NFKC", _ESCAPE.sub("", name)).casefold()
    return " ".join(plain.split()).rstrip(".")


@dataclass(frozen=True)
class Crowds:
    """One zone's rows, in order. Each lasts as long as the shortest gap between them, at most an hour."""

    starts: Floats
    entries: Floats

    def between(self, edges: Floats) -> Floats:
        length = np.diff(self.starts).min(initial=LONGEST_ROW_S)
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
        if path.stat().st_size > MAX_BYTES:
            raise HistoryError(f"{path}: is over {MAX_BYTES // 10**6} MB; keep only the coming weeks in it")
        with path.open(encoding="utf-8-sig") as lines:
            return _parse(path, lines, ZoneInfo(calendar.timezone))
    except OSError as error:
        raise HistoryError(f"{path}: {error.strerror}; check the expected_passengers setting") from None
    except (UnicodeDecodeError, csv.Error):
        raise HistoryError(f"{path}: is not CSV text in UTF-8; save it as 'CSV UTF-8'") from None
    except ValueError as error:
        raise HistoryError(f"{path}, {error}") from None


def _parse(path: Path, lines: Iterable[str], timezone: ZoneInfo) -> Expected:
    pairs: dict[str, array[float]] = defaultdict(lambda: array("d"))
    table = find_table(lines, lambda names: all(names.count(name) == 1 for name in COLUMNS))
    if table is None:
        raise HistoryError(f"{path}: no line names each column once; start the file with {','.join(COLUMNS)}")
    columns = [table.names.index(name) for name in COLUMNS]
    for line, cells in table:
        time, zone, count = (cells[column] for column in columns)
        try:
            if not zone:
                raise ValueError("the zone is empty; name one of the configuration's zones")
            if count:
                pairs[name_key(zone)].extend((unix_seconds(time, timezone), _entries(count, table.separator)))
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    return Expected({zone: _crowds(np.array(values)) for zone, values in pairs.items()})


def _crowds(pairs: Floats) -> Crowds:
    starts, row = np.unique(pairs[::2], return_inverse=True)
    return Crowds(starts, np.bincount(row, pairs[1::2]).astype(float))


def _entries(text: str, separator: str) -> float:
    # Where commas part the cells, a point is a decimal point. Elsewhere 1.200 may be 1200.
    if GROUPED.fullmatch(text) and ("," in text or separator == ";"):
        raise ValueError(f"passengers {text!r} can be read two ways; write it without a thousands separator")
    most = CHANNELS["passengers"].high
    if not _COUNT.fullmatch(text) or (count := float(text.replace(",", "."))) > most:
        raise ValueError(f"cannot use passengers {text[:40]!r}; write a plain number from 0 to {most:.0f}")
    return count
