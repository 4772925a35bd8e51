"""A CSV file or a workbook as named columns of text, with the line that each row came from."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from edge_agent.core.errors import HistoryError
from training.tabular import layout
from training.tabular.limits import MAX_BYTES, MAX_COLUMNS
from training.tabular.rows import Body
from training.tabular.workbooks import WORKBOOK_MARKS, workbook_text

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"]
SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    columns: list[pa.ChunkedArray]
    lines: NDArray[np.int32]
    separator: str  # empty for a workbook


def read_sheet(path: Path, measured: Callable[[str], object]) -> Sheet:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            data = b"" if too_large else file.read(path.stat().st_size + 1 if path.is_file() else MAX_BYTES)
    except OSError as error:
        raise HistoryError(f"{path}: {error.strerror}; name a CSV file or a workbook") from None
    if too_large or len(data) >= MAX_BYTES:
        raise HistoryError(f"{path}: over the limit of {MAX_BYTES >> 20} MB; export a shorter period")
    try:
        if data.startswith(WORKBOOK_MARKS):
            return _parse(path, workbook_text(path, data), measured, from_workbook=True)
        data = _unwrapped(_as_utf8(path, data))
        return _parse(path, data, measured, from_workbook=False)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise HistoryError(f"{path}: not a table ({error}); look for a quote that is never closed") from None


def _as_utf8(path: Path, data: bytes) -> bytes:
    readings = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0)
    # Accented UTF-8 also decodes as GBK, and may be ranked below it; the reverse does not happen.
    text = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if text is None:
        raise HistoryError(f"{path}: not text; save it as CSV (UTF-8) or as an .xlsx workbook")
    return (data if text.encoding == "utf_8" else str(text).encode()).rstrip(b"\x1a\0")


def _unwrapped(data: bytes) -> bytes:
    """A spreadsheet that took each line for one cell has put quotes round it."""
    if not re.match(rb'(?:\xef\xbb\xbf)?(?:"(?=.*[,;\t])(?:[^"\n]|"")*"\r?\n){2}', data[:SAMPLE_BYTES]):
        return data
    return re.sub(rb'(?m)^(?:\xef\xbb\xbf)?"(.*)"(?=\r?$)', lambda line: line[1].replace(b'""', b'"'), data)


def _parse(path: Path, data: bytes, measured: Callable[[str], object], from_workbook: bool) -> Sheet:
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
    if not names:
        raise HistoryError(f"{path}: there is no header; give each column a name in the first row")
    if len(names) > MAX_COLUMNS:
        raise HistoryError(f"{path}: over the limit of {MAX_COLUMNS} columns; export only those you need")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for _ in range(last + 1):
        next(reader)
    start = sum(map(len, raw_lines[: reader.line_num]))
    body = Body(path, data, start, reader.line_num + 1, separator, len(names))
    columns = body.columns([index for index, name in enumerate(names) if measured(name)])
    numbered = np.arange(body.first_line, body.first_line + len(columns[0]), dtype=np.int32)
    return Sheet(names, columns, numbered, "" if from_workbook else separator)
