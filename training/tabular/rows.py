"""The rows under a header, as columns. Empty rows are kept, so that a row's place gives its line."""

import contextlib
import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import HistoryError
from training.tabular import layout

MAX_ROWS = 20_000_000
BLOCK_BYTES = 1 << 18  # small enough to stay in the processor's cache; also the longest row
UNCLOSED = "a quote is never closed; mend or delete that line"


@dataclass(frozen=True)
class Body:
    origin: str
    data: bytes  # the whole file, in UTF-8
    start: int
    first_line: int
    separator: str
    width: int

    def columns(self, measured: Collection[int]) -> list[pa.ChunkedArray]:
        """Text, null where empty. Those of `measured` come as numbers if the file leaves no doubt."""
        quoted = self.data.find(b'"', self.start) >= 0
        if measured and self.separator == "," and not quoted:
            with contextlib.suppress(pa.ArrowInvalid):
                if columns := self._with_numbers(measured):
                    return columns
        columns = self._as_text()
        if quoted:
            self._check_quotes(columns[-1])
        return columns

    def _schema(self, numbers: Collection[int] = ()) -> pa.Schema:
        return pa.schema([(str(n), pa.float64() if n in numbers else pa.string()) for n in range(self.width)])

    def _batches(self, schema: pa.Schema, ragged: dict[int, str]) -> Iterator[pa.RecordBatch]:
        """The rows of the right width. The others go into `ragged`, by their place."""

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged[row.number - 1] = row.text
            return "skip"

        if self.start == len(self.data):
            return
        rows = 0
        for batch in pyarrow.csv.open_csv(
            pa.BufferReader(pa.py_buffer(self.data).slice(self.start)),
            pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=schema, check_utf8=False, null_values=[""], strings_can_be_null=True
            ),
            pa.system_memory_pool(),
        ):
            if (rows := rows + len(batch)) + len(ragged) > MAX_ROWS:
                raise HistoryError(
                    f"{self.origin}: over the limit of {MAX_ROWS:,} rows; export a shorter period"
                )
            yield batch

    def _with_numbers(self, measured: Collection[int]) -> list[pa.ChunkedArray] | None:
        """Never holding the numbers' text saves a third of a large file's time and memory."""
        # Pages that are never written cost nothing, so these can be as long as the file might be.
        numbers = {index: np.empty(min(len(self.data), MAX_ROWS)) for index in measured}
        texts: dict[int, list[pa.Array]] = {index: [] for index in range(self.width) if index not in numbers}
        ragged: dict[int, str] = {}
        rows = 0
        for batch in self._batches(self._schema(measured), ragged):
            if ragged:
                return None
            for index, values in numbers.items():
                copy_into(batch[index], values[rows:])
            for index, chunks in texts.items():
                chunks.append(batch[index])
            rows += len(batch)
        columns = {index: pa.chunked_array(chunks, pa.string()) for index, chunks in texts.items()}
        columns |= {index: pa.chunked_array([values[:rows]]) for index, values in numbers.items()}
        return None if ragged else [columns[index] for index in range(self.width)]

    def _as_text(self) -> list[pa.ChunkedArray]:
        ragged: dict[int, str] = {}
        cells = pa.Table.from_batches(list(self._batches(self._schema(), ragged)), self._schema())
        if ragged:
            self._check_short_rows(ragged, cells)
            mended = zip(
                *(self._fitted(text, self.first_line + row) for row, text in ragged.items()), strict=True
            )
            extra = pa.table([[cell or None for cell in column] for column in mended], schema=cells.schema)
            places = np.delete(np.arange(len(cells) + len(ragged)), list(ragged))
            cells = pa.concat_tables([cells, extra]).take(np.argsort(np.concatenate([places, list(ragged)])))
        return list(cells.columns)

    def _fitted(self, text: str, line: int) -> list[str]:
        """A row with its trailing empty cells made up or cut off."""
        if text.count('"') % 2 and "\n" in text.strip():
            raise HistoryError(f"{self.origin}, line {line}: {UNCLOSED}")
        row = next(csv.reader([text], delimiter=self.separator, skipinitialspace=True), [])
        if not layout.filled(row):
            return [""] * self.width
        if any(cell.strip() for cell in row[self.width :]):
            raise HistoryError(
                f"{self.origin}, line {line}: {len(row)} cells under a header of {self.width}; "
                f"name every column, and put quotes round values that contain {self.separator!r}"
            )
        return (row + [""] * self.width)[: self.width]

    def _check_short_rows(self, ragged: dict[int, str], whole: pa.Table) -> None:
        """Some writers leave off empty last cells. In other files a short row's values have shifted."""
        short = {
            row: text
            for row, text in ragged.items()
            if text.count(self.separator) < self.width - 1 and re.match(r'"?\d[\d/.-]{5}', text)
        }
        if len(short) > 1 and not pc.any(pc.and_(pc.is_valid(whole[0]), pc.is_null(whole[-1]))).as_py():
            return
        for row, text in short.items():
            place = f"{self.origin}, line {self.first_line + row}"
            # A logger that lost power leaves part of a last line, in which 58.5 may have become 5.
            if len(short) == 1 and self.data.endswith(b"\n" + text.encode()):
                raise HistoryError(f"{place}: it is cut off; delete that line")
            # Excel leaves them off for a run of rows at a time.
            if self.separator in text.rstrip(self.separator) and not {row - 1, row + 1} & short.keys():
                raise HistoryError(
                    f"{place}: a cell is missing; add {self.separator!r} where the empty one is"
                )

    def _check_quotes(self, last: pa.ChunkedArray) -> None:
        """An open quote in the last cell swallows the rows below, yet leaves a table of the right width."""
        swallowed = pc.match_substring_regex(last, rf"\n(.*[{self.separator}]){{{min(self.width - 1, 50)}}}")
        if (row := pc.index(swallowed, True).as_py()) >= 0:
            raise HistoryError(f"{self.origin}, line {self.first_line + row}: {UNCLOSED}")


def copy_into(numbers: pa.Array, values: Floats) -> None:
    """Fill the start of `values`, with NaN for what is empty or infinite."""
    part = values[: len(numbers)]
    part[:] = numbers.to_numpy(zero_copy_only=False)
    part[np.isinf(part)] = np.nan
