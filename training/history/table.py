"""A table's columns as numbers, times or text. What cannot be read is named with its line."""

import contextlib
import re
import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from edge_agent.errors import HistoryError
from edge_agent.forecasting.calendar import DAY_S
from edge_agent.sensing.window import Floats, Ints
from training.history.dates import ORDERS, AmbiguousDateError, BadDateError, parse_clock
from training.history.headings import Choice, bare, bracketed, squashed
from training.history.numbers import MISSING, AmbiguousNumberError, decimal_marks, parse_number, plain
from training.history.stamps import Stamps, distinct, parse_clocks, parse_stamps

SAMPLE_ROWS = 500
STAMP_NAMES = (
    *("time", "timestamp", "datetime", "dateandtime", "dateheure", "ts", "lastchanged", "lastupdated"),
    *(
        "createdat",
        "recordedat",
        "localtime",
        "utctime",
        "timeutc",
        "utc",
        "epoch",
        "unixtime",
        "zeitstempel",
    ),
    *("时间", "采集时间", "日期时间", "时间戳", "记录时间", "监测时间", "上报时间", "数据时间", "采样时间"),
)
DATE_NAMES = ("date", "day", "datum", "fecha", "日期", "采集日期", "监测日期")
CLOCK_NAMES = ("hour", "heure", "timeofday", "uhrzeit", "zeit", "hora", "时刻", "小时")


@dataclass(frozen=True)
class Quantities:
    values: Floats
    units: dict[str, NDArray[np.bool_]]  # the rows that carry each unit
    words: Counter[str]  # what stood in place of a number


@dataclass(frozen=True)
class Table:
    path: Path
    cells: dict[str, pa.ChunkedArray]
    lines: Ints
    separator: str  # empty for a workbook
    choices: list[Choice]
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return list(self.cells)

    def where(self, keep: NDArray[np.bool_]) -> "Table":
        if keep.all():
            return self
        return replace(self, cells={n: c.filter(keep) for n, c in self.cells.items()}, lines=self.lines[keep])

    def fault(self, row: int, name: str, why: str) -> HistoryError:
        value = self.cells[name][row].as_py()[:60]
        return HistoryError(f"{self.path}, line {self.lines[row]}, column {name!r}: {value!r} {why}")

    def chosen(self, role: str) -> tuple[str, str] | None:
        """The column and unit that `--column` gives this role, if this table has the column."""
        found = (choice.among(self.names) for choice in self.choices if choice.role == role)
        return next(filter(None, found), None)

    def find(self, role: str, *aliases: str) -> str | None:
        """The column chosen for this role, or else the one with its name or one of these."""
        if chosen := self.chosen(role):
            return chosen[0]
        if texts := [choice.text for choice in self.choices if choice.role == role]:
            if not any(texts):
                return None
            raise HistoryError(f"{self.path}: --column {role}={texts[0]} names none of {self.listed()}")
        for wanted in ({squashed(role)}, {squashed(alias) for alias in aliases}):
            if found := [name for name in self.names if bare(re.sub(r" #\d+$", "", name)) in wanted]:
                return self._only(role, found)
        return None

    def require(self, role: str, *aliases: str) -> str:
        if name := self.find(role, *aliases):
            return name
        raise HistoryError(f"{self.path}: no {role} column among {self.listed()}; say --column {role}=NAME")

    def listed(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.names[:40])

    def _only(self, role: str, found: list[str]) -> str:
        if len(found) > 1:
            raise ambiguous(self.path, role, found)
        return found[0]

    def text(self, name: str) -> list[str]:
        return list(self.cells[name].to_pylist())

    def numbers(self, name: str) -> Floats:
        """NaN where a cell is empty or says so. A percentage becomes a fraction."""
        read = self.quantities(name, tolerate=lambda _: False)
        for unit, rows in read.units.items():
            if unit != "%" and unit not in ("人", "人次", *bracketed(name)):
                raise self.fault(int(rows.argmax()), name, "is not a plain number; remove the text after it")
        return np.where(read.units["%"], read.values / 100, read.values) if "%" in read.units else read.values

    def quantities(self, name: str, tolerate: Callable[[str], bool]) -> Quantities:
        """Numbers with their units. Text that is tolerated counts as missing."""
        cells = self.cells[name]
        if self._decimal == ".":
            with contextlib.suppress(pa.ArrowInvalid):
                filled = pc.if_else(pc.equal(cells, ""), None, cells)
                filled[:SAMPLE_ROWS].cast(pa.float64())  # a cast that fails is slow to say so
                values = filled.cast(pa.float64()).to_numpy()
                return Quantities(np.where(np.isfinite(values), values, np.nan), {}, Counter())
        texts, index = distinct(cells)
        marks = decimal_marks(texts[:100_000])
        decimal = None if len(marks) > 1 else marks.pop() if marks else self._decimal
        values, units = np.full(len(texts), np.nan), np.full(len(texts), "", object)
        counts, words = np.bincount(index), Counter[str]()
        for place, text in enumerate(map(plain, texts)):
            try:
                values[place], units[place] = parse_number(text, decimal)
            except ValueError as error:
                if text.lower() not in MISSING and not tolerate(text):
                    raise self.fault(int(np.argmax(index == place)), name, _why_no_number(error)) from None
                words[text] += int(counts[place]) if text else 0
        values[np.isinf(values)] = np.nan
        carried = [unit for unit in dict.fromkeys(units) if unit][:20]  # more than that are not units
        return Quantities(values[index], {unit: (units == unit)[index] for unit in carried}, +words)

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark of the table as a whole, for a column that does not show its own."""
        if not self.separator:
            return "."
        times = (*STAMP_NAMES, *DATE_NAMES, *CLOCK_NAMES)
        columns = [cells for name, cells in self.cells.items() if bare(name) not in times]
        marks = decimal_marks(
            cell for cells in columns for cell in pc.unique(cells[:SAMPLE_ROWS]).to_pylist()
        )
        if not marks and self.separator == ",":
            return "."
        return marks.pop() if len(marks) == 1 else None

    def time_columns(self) -> list[str]:
        """The column of stamps, or those of the date and the time of day."""
        chosen = {role: found[0] for role in ("time", "date") if (found := self.chosen(role))}
        named = [
            n for n in self.names if bare(re.sub(r" #\d+$", "", n)) in STAMP_NAMES + DATE_NAMES + CLOCK_NAMES
        ]
        named = named or [name for name in self.names if re.search(r"time|date|时间|日期", bare(name))]
        named = named or [name for name in self.names[:1] if re.match(r"\d{4}-\d\d-\d\d", self._first(name))]
        clocks = [name for name in dict.fromkeys([*chosen.values(), *named]) if self._is_clock(name)]
        dates = [name for name in chosen.values() if name not in clocks][:1]
        dates = dates or [name for name in named if name not in clocks]
        if not dates:
            raise HistoryError(f"{self.path}: no date among {self.listed()}; say --column time=NAME")
        date = self._only("time", [name for name in dates if bare(name) not in DATE_NAMES] or dates)
        clocks = [name for name in clocks if name in chosen.values()] or clocks
        whole = re.search(r"(?<!00):\d\d(?!:00)|\d{10}", self._first(date)) and bare(date) not in DATE_NAMES
        return [date] if whole or not clocks else [date, self._only("time", clocks)]

    def _first(self, name: str) -> str:
        return next((plain(cell) for cell in self.cells[name][:SAMPLE_ROWS].to_pylist() if cell), "")

    def _is_clock(self, name: str) -> bool:
        try:
            parse_clock(self._first(name))
        except ValueError:
            return False
        return not re.fullmatch(r"[3-7]\d{4}", self._first(name))  # a spreadsheet's day number

    def stamps(self, name: str, clock: str | None = None, role: str = "time") -> Stamps:
        given = [
            found[1].lower() for c in self.choices if (found := c.among(self.names)) and found[0] == name
        ]
        spelled = re.sub(r"(.)\1+", r"\1", "".join(re.findall("dd|mm|yy", name.lower())))[:3]
        order = next((order for order in [*given, spelled] if order in ORDERS), None)
        try:
            stamps = parse_stamps(self.cells[name], order)
        except AmbiguousDateError as error:
            options = [shlex.quote(f"{role}={name}:{order}") for order in str(error).split(" or ")]
            why = f"could have the day or the month first; say --column {' or --column '.join(options)}"
            raise self.fault(error.index, name, why) from None
        except BadDateError as error:
            raise self.fault(error.index, name, str(error)) from None
        if clock and not (stamps.seconds % DAY_S).any():
            seconds, offsets = self._clocks(clock)
            if np.isnan(seconds).any():
                raise self.fault(
                    int(np.isnan(seconds).argmax()), clock, "is empty; fill it or delete the row"
                )
            stamps = Stamps(stamps.seconds + seconds, offsets)
        if stated := re.search(r"(?:utc|gmt)\s*([-+][\d:]+)?", f"{name} {clock}".lower()):
            with contextlib.suppress(ValueError):
                offset = parse_clock(f"0:00 utc{stated[1] or ''}")[1]
                return Stamps(stamps.seconds, np.where(np.isnan(stamps.offsets), offset, stamps.offsets))
        return stamps

    def dated(self, timezone: str | None) -> Stamps:
        """Each row's stamp, once it is sure that they can be placed in time."""
        columns = self.time_columns()
        stamps = self.stamps(*columns)
        if not timezone and (unplaced := np.isnan(stamps.offsets)).any():
            why = "has no UTC offset; give --timezone, such as Asia/Shanghai or UTC"
            raise self.fault(int(unplaced.argmax()), columns[0], why)
        return stamps

    def times(self, timezone: str | None, by: str | None = None) -> Ints:
        """Unix seconds, in the file's order. `by` names the column that tells series apart."""
        stamps, times = self.dated(timezone), np.empty(len(self))
        for rows in self.groups(by).values() if by else [np.arange(len(self))]:
            times[rows] = stamps.take(rows).in_utc(timezone)
        if np.isnan(times).any():
            why = f"is a time that clocks in {timezone} skipped; check --timezone, or delete the row"
            raise self.fault(int(np.isnan(times).argmax()), self.time_columns()[0], why)
        return times.astype(np.int64)

    def groups(self, name: str) -> dict[str, Ints]:
        """The rows of each distinct text in a column."""
        texts, index = distinct(self.cells[name])
        rows = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
        return dict(zip(texts, rows, strict=True))

    def dates(self, name: str) -> Ints:
        """Days since 1970, as written."""
        return (self.stamps(name, role="date").seconds // DAY_S).astype(np.int64)

    def clock(self, name: str) -> Floats:
        """Seconds since midnight; NaN where empty."""
        return self._clocks(name)[0]

    def _clocks(self, name: str) -> tuple[Floats, Floats]:
        try:
            return parse_clocks(
                pc.replace_substring_regex(self.cells[name], r"^\d{4}-\d\d-\d\d[ T]", ""), np.nan
            )
        except BadDateError as error:
            raise self.fault(error.index, name, str(error)) from None


def ambiguous(path: Path, role: str, names: list[str]) -> HistoryError:
    listed = " and ".join(map(repr, names[:8]))
    return HistoryError(
        f"{path}: {listed} could each be {role}; choose one, as in --column {shlex.quote(f'{role}={names[0]}')}"
    )


def _why_no_number(error: ValueError) -> str:
    if isinstance(error, AmbiguousNumberError):
        return "could have decimals or thousands; save the file without thousands separators"
    return "is not a number; correct it or leave the cell empty"
