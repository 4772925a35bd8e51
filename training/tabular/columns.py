"""A table's columns as numbers or text. What cannot be read is named with its line.

What 1,012 means is settled by the first of these that tells: the user's `--column decimal=`, the column's
other cells, the values that the quantity can have, and the rest of the table.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.errors import HistoryError
from edge_agent.core.numbers import (
    MISSING,
    AmbiguousNumberError,
    decimal_marks,
    grouping_decimal,
    is_ambiguous,
    parse_number,
    plain,
)
from training.tabular.headings import TIME_NAMES, Choice, bare, bracketed, squashed
from training.tabular.rows import copy_into
from training.tabular.stamps import distinct

SAMPLE_ROWS = 300
SAMPLE_TEXTS = 5_000
UNIT_NAMES = ("units", "unitofmeasurement", "单位")
_NUMBER_AND_UNIT = r"[-+<>]?[\d.,]+ ?([^\d\s]\S{0,5}(?: [A-Z]{1,2})?)?"
# As in "{ok}", "{down,stale}" and "71.6 °F {overridden} @ 8".
_STATUS = re.compile(r"\{[A-Za-z, ]*\}(?: ?@ ?\w+)?")
_STATUS_AFTER = re.compile(rf"(?<=\S)\s*{_STATUS.pattern}\s*$")
_UNRELIABLE = re.compile(r"\b(fault|down|stale|disabled|null)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Quantities:
    values: Floats
    units: dict[str, Flags]  # the rows that carry each unit
    words: Counter[str]  # what stood in place of a number


@dataclass(frozen=True)
class Columns:
    origin: str  # for messages: the path, and the sheet or member if it has several
    called: tuple[str, ...]  # the names of its file or sheet, the shortest first
    titles: tuple[str, ...]  # the rows above the header
    cells: dict[str, pa.ChunkedArray]  # untrimmed text, null where empty; or numbers that are already read
    lines: NDArray[np.int32]
    separator: str  # empty for a workbook
    choices: list[Choice]
    notes: list[str] = field(default_factory=list)
    proven_marks: set[str] = field(default_factory=set)  # decimal marks, by some column's possible values
    _trimmed: dict[str, pa.ChunkedArray] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return list(self.cells)

    def texts(self, name: str) -> pa.ChunkedArray:
        """Trimmed only when asked for, since a column of numbers need not be."""
        if name not in self._trimmed:
            self._trimmed[name] = trimmed(self.cells[name])
        return self._trimmed[name]

    def row(self, index: SupportsInt) -> list[str]:
        cells = (column[int(index)].as_py() for column in self.cells.values())
        return ["" if cell is None or cell != cell else str(cell).strip() for cell in cells]

    def where(self, keep: Flags) -> Self:
        if keep.all():
            return self
        return replace(self, cells={n: c.filter(keep) for n, c in self.cells.items()}, lines=self.lines[keep])

    def take(self, rows: Ints) -> Self:
        return replace(self, cells={n: c.take(rows) for n, c in self.cells.items()}, lines=self.lines[rows])

    def _sample(self, name: str) -> list[str]:
        cells = trimmed(self.cells[name].drop_null()[:SAMPLE_ROWS]).to_pylist()
        return [plain(_STATUS_AFTER.sub("", cell)) for cell in cells if cell.lower() not in MISSING]

    def holds_numbers(self, name: str) -> bool:
        """Whether most of its first cells are numbers, with or without a unit."""
        cells = self._sample(name)
        return 2 * sum(bool(re.fullmatch(_NUMBER_AND_UNIT, cell)) for cell in cells) > len(cells)

    def has_units(self, name: str) -> bool:
        """Whether its cells, or a column beside it, state units."""
        found = (re.fullmatch(_NUMBER_AND_UNIT, cell) for cell in self._sample(name))
        return any(each and each[1] for each in found) or bool(self.find("unit", *UNIT_NAMES))

    def fault(self, row: int, name: str, why: str) -> HistoryError:
        value = self.row(row)[self.names.index(name)][:60]
        return HistoryError(f"{self.origin}, line {self.lines[row]}, column {name!r}: {value!r} {why}")

    def chosen(self, role: str) -> tuple[str, str] | None:
        """The column and unit that `--column` last gives this role, if this table has the column."""
        found = (choice.among(self.names) for choice in reversed(self.choices) if choice.role == role)
        return next(filter(None, found), None)

    def leaves_out(self, role: str) -> bool:
        return Choice(role, "") in self.choices

    def find(self, role: str, *aliases: str) -> str | None:
        """The column chosen for this role, or else the one with its name or one of these."""
        if chosen := self.chosen(role):
            return chosen[0]
        if texts := [choice.text for choice in self.choices if choice.role == role]:
            if not any(texts):
                return None
            raise HistoryError(f"{self.origin}: --column {role}={texts[0]} names none of {self.listed()}")
        for wanted in ({squashed(role)}, {squashed(alias) for alias in aliases}):
            if found := [name for name in self.names if bare(name) in wanted]:
                return self._only(role, found)
        return None

    def require(self, role: str, *aliases: str) -> str:
        if name := self.find(role, *aliases):
            return name
        raise HistoryError(f"{self.origin}: no {role} column among {self.listed()}; say --column {role}=NAME")

    def listed(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.names[:40])

    def _only(self, role: str, found: list[str]) -> str:
        if len(found) > 1:
            raise ambiguous(self.origin, role, found)
        return found[0]

    def text(self, name: str) -> list[str]:
        return list(self.texts(name).to_pylist())

    def numbers(self, name: str) -> Floats:
        """NaN where a cell is empty or says so. A percentage becomes a fraction."""
        read = self.quantities(name, tolerate=lambda _: False)
        for unit, rows in read.units.items():
            if unit != "%" and unit not in ("人", "人次", *bracketed(name)):
                raise self.fault(int(rows.argmax()), name, "is not a plain number; remove the text after it")
        return np.where(read.units["%"], read.values / 100, read.values) if "%" in read.units else read.values

    def quantities(
        self,
        name: str,
        tolerate: Callable[[str], bool],
        possible: Callable[[Floats], Flags] | None = None,
        states: Mapping[str, float] | None = None,
    ) -> Quantities:
        """Numbers with their units. Text that is tolerated counts as missing.

        `possible` tells the values that the quantity can have, and `states` gives words such as "on" a value.
        A value that Niagara's status marks as unreliable is missing too.
        """
        read = self._as_written(name, tolerate, possible, states)
        if status := self._status_of(name):
            texts, index = distinct(self.texts(status))
            marked = np.array([bool(_UNRELIABLE.search(text)) for text in texts])[index]
            if (marked := marked & np.isfinite(read.values)).any():
                words = read.words + Counter(texts[each] for each in index[marked])
                return Quantities(np.where(marked, np.nan, read.values), read.units, words)
        return read

    @cached_property
    def _statuses(self) -> list[int]:
        """The places of the columns that hold Niagara's status of a value."""
        named = [(place, name) for place, name in enumerate(self.names) if "status" in name.lower()]
        return [
            place
            for place, name in named
            if (cells := self._sample(name)) and all(map(_STATUS.fullmatch, cells))
        ]

    def _status_of(self, name: str) -> str | None:
        """Niagara writes it before the value. Other tools put it after, so that a value comes first."""
        if not self._statuses:
            return None
        before = self.names[max(self._statuses[0] - 1, 0)]
        follows = bare(before) not in TIME_NAMES and self.holds_numbers(before)
        place = self.names.index(name) + (1 if follows else -1)
        return self.names[place] if place in self._statuses else None

    def _as_written(
        self,
        name: str,
        tolerate: Callable[[str], bool],
        possible: Callable[[Floats], Flags] | None,
        states: Mapping[str, float] | None,
    ) -> Quantities:
        if self.cells[name].type == pa.float64():
            return Quantities(self.cells[name].to_numpy(), {}, Counter())
        plain_values = _plain_numbers(self.cells[name]) if self._decimal == "." else None
        if plain_values is not None:
            return Quantities(plain_values, {}, Counter())
        texts, index = distinct(self.cells[name].fill_null(""))
        texts = [_without_status(text) for text in texts]
        decimal = self._column_decimal(texts[:SAMPLE_TEXTS], possible)
        values, units = _simple_numbers(texts, decimal), np.full(len(texts), "", object)
        counts, words = np.bincount(index), Counter[str]()
        for place in np.flatnonzero(np.isnan(values)):
            text = plain(texts[place])
            if states and text.lower() in states:
                values[place] = states[text.lower()]
                continue
            try:
                values[place], units[place] = parse_number(text, decimal)
            except ValueError as error:
                if text.lower() not in MISSING and not tolerate(text) and not _STATUS.fullmatch(text):
                    raise self.fault(int(np.argmax(index == place)), name, _why_no_number(error)) from None
                words[text] += int(counts[place]) if text else 0
        values[np.isinf(values)] = np.nan
        carried = [unit for unit in dict.fromkeys(units) if unit][:20]  # more than that are not units
        return Quantities(values[index], {unit: (units == unit)[index] for unit in carried}, +words)

    def _column_decimal(self, texts: list[str], possible: Callable[[Floats], Flags] | None) -> str | None:
        if self._stated_decimal:
            return self._stated_decimal
        if marks := decimal_marks(texts):
            return marks.pop() if len(marks) == 1 else None
        if possible and (mark := _only_possible_mark(texts, possible)):
            self.proven_marks.add(mark)
            return mark
        proven = next(iter(self.proven_marks)) if len(self.proven_marks) == 1 else None
        return grouping_decimal(texts) or proven or self._decimal

    @property
    def _stated_decimal(self) -> str | None:
        return next((choice.text for choice in reversed(self.choices) if choice.role == "decimal"), None)

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark of the table as a whole, for a column that does not show its own."""
        if self._stated_decimal and self.separator:
            return self._stated_decimal
        if not self.separator:
            return "."
        columns = [cells for name, cells in self.cells.items() if bare(name) not in TIME_NAMES]
        marks = decimal_marks(
            cell for cells in columns for cell in pc.unique(trimmed(cells[:SAMPLE_ROWS])).to_pylist()
        )
        if not marks and self.separator == ",":
            return "."
        return marks.pop() if len(marks) == 1 else None

    def groups(self, name: str) -> dict[str, Ints]:
        """The rows of each distinct text in a column."""
        texts, index = distinct(self.texts(name))
        rows = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
        return dict(zip(texts, rows, strict=True))


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if cells.type == pa.float64():
        return pc.if_else(pc.is_nan(cells), "", cells.cast(pa.string()))
    return pa.chunked_array(map(_trimmed_chunk, cells.chunks), pa.string())


def _trimmed_chunk(chunk: pa.StringArray) -> pa.StringArray:
    """The chunk itself where nothing changes, so that a large file is not held twice."""
    tidy = pc.ascii_trim_whitespace(chunk.fill_null("") if chunk.null_count else chunk)
    if tidy.nbytes and not pc.all(pc.string_is_ascii(tidy)).as_py():
        tidy = pc.utf8_trim_whitespace(tidy)
    return chunk if tidy.equals(chunk) else tidy


def _without_status(text: str) -> str:
    """The value alone, or the status alone if that says that the value cannot be trusted."""
    if "{" not in text or not (status := _STATUS_AFTER.search(text)):
        return text
    return status[0].strip() if _UNRELIABLE.search(status[0]) else text[: status.start()]


def _plain_numbers(cells: pa.ChunkedArray) -> Floats | None:
    """The usual case, at the speed of the parser: every cell is empty or a number with a decimal point."""
    values, start = np.empty(len(cells)), 0
    for chunk in cells.chunks:
        try:
            copy_into(chunk.cast(pa.float64()), values[start:])
        except pa.ArrowInvalid:
            return None
        start += len(chunk)
    return values


def _only_possible_mark(texts: list[str], possible: Callable[[Floats], Flags]) -> str | None:
    """21.105 is a temperature only with a decimal point, and 1.012 is CO2 only with a decimal comma."""
    doubtful = [text for text in map(plain, texts) if is_ambiguous(text)]
    if not doubtful:
        return None
    shares = {
        mark: possible(np.array([parse_number(text, mark)[0] for text in doubtful])).mean() for mark in ".,"
    }
    worse, better = sorted(shares, key=shares.__getitem__)
    return better if shares[better] > 0.5 and shares[worse] < 0.1 else None


def _simple_numbers(texts: list[str], decimal: str | None) -> Floats:
    """Texts that are only digits and the decimal mark, all at once. The rest are NaN."""
    cells = pa.array(texts, pa.string())
    simple = pc.match_substring_regex(cells, rf"^-?\d+([{decimal}]\d+)?$" if decimal else r"^-?\d+$")
    numbers = pc.replace_substring(pc.if_else(simple, cells, None), ",", ".").cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))


def ambiguous(origin: str, role: str, names: list[str]) -> HistoryError:
    listed = " and ".join(map(repr, names[:8]))
    option = shlex.quote(f"{role}={names[0]}")
    return HistoryError(f"{origin}: {listed} could each be {role}; choose one, as in --column {option}")


def _why_no_number(error: ValueError) -> str:
    if isinstance(error, AmbiguousNumberError):
        return "could have decimals or thousands; say --column decimal=point or --column decimal=comma"
    return "is not a number; correct it or leave the cell empty"
