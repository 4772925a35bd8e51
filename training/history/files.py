"""A CSV file or a workbook as named columns of text, with the line that each row came from."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from edge_agent.errors import HistoryError
from training.history import layout
from training.history.limits import MOST_BYTES, MOST_COLUMNS, MOST_ROWS
from training.history.workbooks import WORKBOOK_MARKS, workbook_text

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"]
UNCLOSED = "a quote is never closed; mend or delete that line"
SAMPLE_BYTES = 1 << 20
BLOCK_BYTES = 1 << 18  # small enough to stay in the processor's cache; also the longest row


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    cells: pa.Table  # null where empty
    lines: NDArray[np.int32]
    separator: str  # empty for a workbook


def read_sheet(path: Path) -> Sheet:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MOST_BYTES
            data = b"" if too_large else file.read(path.stat().st_size + 1 if path.is_file() else MOST_BYTES)
    except OSError as error:
        raise HistoryError(f"{path}: {error.strerror}; name a CSV file or a workbook") from None
    if too_large or len(data) >= MOST_BYTES:
        raise HistoryError(f"{path}: over the limit of {MOST_BYTES >> 20} MB; export a shorter period")
    try:
        if data.startswith(WORKBOOK_MARKS):
            return _parse(path, workbook_text(path, data), from_workbook=True)
        data = _as_utf8(path, data)
        return _parse(path, data, from_workbook=False)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise HistoryError(f"{path}: not a table ({error}); look for a quote that is never closed") from None


def _as_utf8(path: Path, data: bytes) -> bytes:
    text = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0).best()
    if text is None:
        raise HistoryError(f"{path}: not text; save it as CSV (UTF-8) or as an .xlsx workbook")
    return (data if text.encoding == "utf_8" else str(text).encode()).rstrip(b"\x1a\0")


def _parse(path: Path, data: bytes, from_workbook: bool) -> Sheet:
    raw_lines = data[:SAMPLE_BYTES].splitlines(keepends=True)[: 2 * layout.SAMPLE_ROWS]
    lines = [line.decode(errors="ignore").lstrip("\ufeff") for line in raw_lines]
    if not any(line.strip(" \t\r\n,;") for line in lines):
        raise HistoryError(f"{path}: the file is empty; export it again")
    declared = re.fullmatch(r'"?sep=([,;\t|])"?\W*', lines[0])
    if declared:
        lines[0] = "\n"
    separator = "," if from_workbook else declared[1] if declared else layout.find_separator(lines)
    rows = layout.split_rows(lines, separator)
    header = layout.find_header(rows)
    last = header + (header + 1 < len(rows) and layout.is_units_row(rows[header + 1]))
    names = layout.column_names(rows[header], rows[last] if last > header else [], rows[last + 1 :])
    if len(names) > MOST_COLUMNS:
        raise HistoryError(f"{path}: over the limit of {MOST_COLUMNS} columns; export only those you need")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for _ in range(last + 1):
        next(reader)
    start = sum(map(len, raw_lines[: reader.line_num]))
    cells = _body(path, memoryview(data)[start:], separator, len(names), reader.line_num)
    if data.find(b'"', start) >= 0:
        _check_quotes(path, cells.columns[-1], separator, len(names), reader.line_num)
    numbered = np.arange(reader.line_num + 1, reader.line_num + 1 + cells.num_rows, dtype=np.int32)
    return Sheet(names, cells, numbered, "" if from_workbook else separator)


def _body(path: Path, body: memoryview, separator: str, width: int, above: int) -> pa.Table:
    """Every row under the header, empty ones too, so that a row's place gives its line."""
    names = [str(index) for index in range(width)]
    schema = pa.schema([(name, pa.string()) for name in names])
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    if not body:
        return schema.empty_table()
    reader = pyarrow.csv.open_csv(
        pa.BufferReader(pa.py_buffer(body)),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=schema, check_utf8=False, null_values=[""], strings_can_be_null=True
        ),
    )
    batches, rows = [], 0
    for batch in reader:
        batches.append(batch)
        if (rows := rows + len(batch)) + len(ragged) > MOST_ROWS:
            raise HistoryError(f"{path}: over the limit of {MOST_ROWS:,} rows; export a shorter period")
    cells = pa.Table.from_batches(batches, schema)
    if not ragged:
        return cells
    mended = [_fitted(path, text, separator, width, above + 1 + index) for index, text in ragged.items()]
    extra = pa.table(
        [[cell or None for cell in column] for column in zip(*mended, strict=True)], schema=schema
    )
    places = np.concatenate([np.delete(np.arange(cells.num_rows + len(ragged)), list(ragged)), list(ragged)])
    return pa.concat_tables([cells, extra]).take(np.argsort(places))


def _check_quotes(path: Path, last: pa.ChunkedArray, separator: str, width: int, above: int) -> None:
    """An open quote in the last cell swallows the rows below, yet leaves a table of the right width."""
    swallowed = pc.match_substring_regex(last, rf"\n(.*[{separator}]){{{min(width - 1, 50)}}}")
    if (row := pc.index(swallowed, True).as_py()) >= 0:
        raise HistoryError(f"{path}, line {above + row + 1}: {UNCLOSED}")


def _fitted(path: Path, text: str, separator: str, width: int, line: int) -> list[str]:
    """A row with its trailing empty cells made up or cut off."""
    if text.count('"') % 2 and "\n" in text.strip():
        raise HistoryError(f"{path}, line {line}: {UNCLOSED}")
    row = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    if not layout.filled(row):
        return [""] * width
    if any(cell.strip() for cell in row[width:]):
        raise HistoryError(
            f"{path}, line {line}: {len(row)} cells under a header of {width}; "
            f"name every column, and put quotes round values that contain {separator!r}"
        )
    return (row + [""] * width)[:width]
