"""A CSV file or a workbook as named columns of text, with the line that each row came from."""

import csv
import io
import re
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from edge_agent.errors import HistoryError
from edge_agent.sensing.window import Ints
from training.history import layout
from training.history.limits import MOST_BYTES, MOST_COLUMNS, MOST_ROWS, MOST_WORKBOOK_BYTES

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"]
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    cells: pa.Table
    lines: Ints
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
            return _parse(path, _workbook_text(path, data), from_workbook=True)
        data = _as_utf8(path, data)
        return _parse(path, data, from_workbook=False)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise HistoryError(f"{path}: not a table ({error}); look for a quote that is never closed") from None


def _as_utf8(path: Path, data: bytes) -> bytes:
    text = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0).best()
    if text is None:
        raise HistoryError(f"{path}: not text; save it as CSV (UTF-8) or as an .xlsx workbook")
    return str(text).lstrip("\ufeff").rstrip("\x1a\0").encode()


def _workbook_text(path: Path, data: bytes) -> bytes:
    """The workbook's one table, as CSV, so that both kinds of file take the same path."""
    try:
        if data.startswith(b"PK"):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
            if unpacked > MOST_WORKBOOK_BYTES:
                raise HistoryError(f"{path}: unpacks to over {MOST_WORKBOOK_BYTES >> 20} MB; save it as CSV")
        sheets = pd.read_excel(
            io.BytesIO(data), engine="calamine", sheet_name=None, header=None, dtype=object, na_filter=False
        )
    except HistoryError:
        raise
    except Exception as error:  # calamine and zipfile each have a family of their own
        raise HistoryError(f"{path}: not a readable workbook ({error}); save it again, or as CSV") from None
    tables = {name: sheet for name, sheet in sheets.items() if _is_table(sheet)} or sheets
    headers = {tuple(_header(sheet)) for sheet in tables.values()}
    if len(headers) > 1:
        raise HistoryError(
            f"{path}: sheets {', '.join(map(repr, tables))} hold different tables; save the one you mean as CSV"
        )
    return _stacked(tables).encode()


def _top(sheet: pd.DataFrame) -> list[list[str]]:
    return [[str(cell) for cell in row] for row in sheet.head(layout.SAMPLE_ROWS).to_numpy()]


def _is_table(sheet: pd.DataFrame) -> bool:
    return sum(layout.filled(row) > 1 and layout.holds_values(row) for row in _top(sheet)) > 2


def _header(sheet: pd.DataFrame) -> list[str]:
    rows = _top(sheet)
    return rows[layout.find_header(rows)] if rows else []


def _stacked(sheets: dict[str, pd.DataFrame]) -> str:
    """Sheets of one shape, one under the other. They may be months or zones, so each row names its sheet."""
    if len(sheets) == 1:
        return next(iter(sheets.values())).to_csv(header=False, index=False)
    parts = []
    for name, sheet in sheets.items():
        table = sheet.iloc[layout.find_header(_top(sheet)) :]
        parts.append(table.assign(sheet=["sheet", *[name] * (len(table) - 1)]))
    return pd.concat(parts).to_csv(header=False, index=False)


def _parse(path: Path, data: bytes, from_workbook: bool) -> Sheet:
    raw_lines = data[:SAMPLE_BYTES].splitlines(keepends=True)[: 2 * layout.SAMPLE_ROWS]
    lines = [line.decode(errors="ignore") for line in raw_lines]
    if not any(line.strip(" \t\r\n,;") for line in lines):
        raise HistoryError(f"{path}: the file is empty; export it again")
    declared = re.fullmatch(r'"?sep=([,;\t|])"?\W*', lines[0])
    if declared:
        lines[0] = "\n"
    separator = "," if from_workbook else declared[1] if declared else layout.find_separator(lines)
    rows = layout.split_rows(lines, separator)
    header = layout.find_header(rows)
    last = header + (header + 1 < len(rows) and layout.is_units_row(rows[header + 1]))
    names = _names(rows[header], rows[last] if last > header else [], rows[last + 1 :])
    if len(names) > MOST_COLUMNS:
        raise HistoryError(f"{path}: over the limit of {MOST_COLUMNS} columns; export only those you need")
    if data.count(b"\n") > MOST_ROWS + len(lines):
        raise HistoryError(f"{path}: over the limit of {MOST_ROWS:,} rows; export a shorter period")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for _ in range(last + 1):
        next(reader)
    body = memoryview(data)[sum(map(len, raw_lines[: reader.line_num])) :]
    cells = _body(path, body, separator, len(names), reader.line_num)
    numbered = np.arange(cells.num_rows, dtype=np.int64) + reader.line_num + 1
    return Sheet(names, cells, numbered, "" if from_workbook else separator)


def _names(header: list[str], units: list[str], body: list[list[str]]) -> list[str]:
    names = [" ".join(name.split()) for name in header]
    for index, unit in enumerate(units[: len(names)]):
        names[index] += f" ({unit.strip(' []()（）')})" if unit.strip() else ""
    rows = [row for row in body if layout.filled(row)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    if width == len(names) + 1 and _has_row_labels([row for row in rows if len(row) == width]):
        return ["", *names]  # as R writes tables: the row labels have no name
    if width > len(names) and not any(cell.strip() for row in rows for cell in row[len(names) :]):
        return names + [""] * (width - len(names))
    return names


def _has_row_labels(rows: list[list[str]]) -> bool:
    labels = [row[0].strip() for row in rows]
    counted = all(label.isdigit() and len(label) < 8 for label in labels) and len(set(labels)) == len(labels)
    return counted and any(row[-1].strip() for row in rows)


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
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(body)),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
    )
    if not ragged:
        return cells
    mended = [_fitted(path, text, separator, width, above + 1 + index) for index, text in ragged.items()]
    extra = pa.table([list(column) for column in zip(*mended, strict=True)], schema=schema)
    places = np.concatenate([np.delete(np.arange(cells.num_rows + len(ragged)), list(ragged)), list(ragged)])
    return pa.concat_tables([cells, extra]).take(np.argsort(places))


def _fitted(path: Path, text: str, separator: str, width: int, line: int) -> list[str]:
    """A row with its trailing empty cells made up or cut off."""
    if text.count('"') % 2 and "\n" in text.strip():
        raise HistoryError(f"{path}, line {line}: a quote is never closed; mend or delete that line")
    row = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    if not layout.filled(row):
        return [""] * width
    if any(cell.strip() for cell in row[width:]):
        raise HistoryError(
            f"{path}, line {line}: {len(row)} cells under a header of {width}; "
            f"name every column, and put quotes round values that contain {separator!r}"
        )
    return (row + [""] * width)[:width]
