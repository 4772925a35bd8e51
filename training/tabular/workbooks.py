"""A spreadsheet workbook as CSV text, so that both kinds of file take the same path."""

import io
import zipfile
from pathlib import Path

import pandas as pd

from edge_agent.core.errors import HistoryError
from training.tabular import layout
from training.tabular.limits import MAX_WORKBOOK_BYTES

WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls


def workbook_text(path: Path, data: bytes) -> bytes:
    try:
        if data.startswith(b"PK"):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
            if unpacked > MAX_WORKBOOK_BYTES:
                raise HistoryError(f"{path}: unpacks to over {MAX_WORKBOOK_BYTES >> 20} MB; save it as CSV")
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
            f"{path}: sheets {', '.join(map(repr, tables))} differ; save the one you mean as CSV"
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
