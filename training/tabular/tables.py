"""The one reader under every kind of table, and the one writer."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from edge_agent.core.errors import HistoryError
from training.history.mapping.headings import parse_choices
from training.tabular import layout
from training.tabular.files import Sheet, read_sheet
from training.tabular.table import Table

__all__ = ["Table", "read_table", "write_table"]

FOOTER_ROWS = 20
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|average|avg|mean|min|max|minimum|maximum|count|moyenne|summe)\b[^0-9]*$"
    r"|合计|总计|小计|平均|最大|最小|最高|最低|备注|制表",
    re.IGNORECASE,
)
_FORMULA = r"^(?=\s*[-=+@]|[\t\r])(?![-+]?[0-9.]+([eE][-+]?[0-9]+)?$)"


def read_table(
    path: Path, columns: Sequence[str] | None = (), measured: Callable[[str], object] = lambda name: False
) -> Table:
    """A CSV file or a workbook. `columns` holds the user's `--column` choices.

    `measured` tells, by name, the columns that are wanted only as numbers; they are read faster.
    """
    sheet = read_sheet(path, measured)
    names = _unique([name or f"column {index + 1}" for index, name in enumerate(sheet.names)])
    raw = {
        name: column
        for name, heading, column in zip(names, sheet.names, sheet.columns, strict=True)
        if heading or column.null_count < len(column)
    }
    table = Table(path, raw, sheet.lines, sheet.separator, parse_choices(columns))
    keep = _filled(table) & ~_interruptions(table, sheet) if raw and len(table) else np.zeros(0, bool)
    for row in np.flatnonzero(keep)[::-1][:FOOTER_ROWS]:
        if not _is_footer(table.row(row)):
            break
        keep[row] = False
        table.notes.append(f"{path}, line {sheet.lines[row]}: skipped a footer")
    if not keep.any():
        raise HistoryError(f"{path}: there are no rows under the header; export it again")
    return table.where(keep).with_joined_date()


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return unique


def _filled(table: Table) -> NDArray[np.bool_]:
    filled = np.zeros(len(table), bool)
    for name in table.names:
        cells = table.cells[name]
        filled |= (
            pc.is_finite(cells) if cells.type == pa.float64() else pc.not_equal(table.texts(name), "")
        ).to_numpy()
        if filled.all():
            break
    return filled


def _interruptions(table: Table, sheet: Sheet) -> NDArray[np.bool_]:
    """Comments, and the header again where pages or files were joined."""
    if table.cells[table.names[0]].type == pa.float64():
        return np.zeros(len(table), bool)  # it would not have been read as numbers
    header = [name for name in sheet.names if name] or [""]
    first, named = table.texts(table.names[0]), table.texts(header[0] or table.names[0])
    marked = pc.or_(
        pc.or_(pc.starts_with(first, "#"), pc.starts_with(first, "\ufeff")), pc.equal(named, header[0])
    )
    skipped = np.zeros(len(table), bool)
    for row in np.flatnonzero(marked.to_numpy()):
        cells = table.row(row)
        words = [" ".join(cell.strip('\ufeff"').split()) for cell in cells if cell]
        comment = cells[0].startswith("#") and not layout.holds_values(cells[1:])
        skipped[row] = comment or words == header
        if not skipped[row] and len(words) > 1 and not layout.holds_values(cells):
            raise HistoryError(
                f"{table.path}, line {table.lines[row]}: a second table starts, with other columns; "
                "save each table as a file of its own"
            )
    return skipped


def _is_footer(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    if not cells:
        return True
    sentence = re.match(r"[^\W\d]{2,}[ :：].|\(?\d+ (rows|records)|[-=*_`]{3}", cells[0])
    alone = len(cells) == 1 < len(row) and not re.match(r"\w+\.? \d\d?, \d{4}", cells[0])
    return bool(_SUMMARY.match(cells[0]) or (alone and sentence))


def write_table(frame: pd.DataFrame, path: Path | None, append: bool = False) -> None:
    """CSV to `path` or standard output. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for index, (_, column) in enumerate(frame.items()):
        if pd.api.types.is_datetime64_any_dtype(column):
            moments = np.datetime_as_string(column.to_numpy("datetime64[s]"), timezone="UTC")
            safe.isetitem(index, np.where(column.isna(), "", moments))
        elif pd.api.types.is_float_dtype(column):  # several times as fast as to_csv's float_format
            safe.isetitem(index, column.map("{:.15g}".format, na_action="ignore").array)
        elif not pd.api.types.is_numeric_dtype(column):
            codes, cells = pd.factorize(column)
            safe.isetitem(index, np.array([*map(_as_text, cells), ""], object)[codes])
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    safe.to_csv(
        path or sys.stdout,
        mode="a" if append else "w",
        header=False if append else [_as_text(name) for name in frame.columns],
        index=False,
        lineterminator="\n",
    )


def _as_text(cell: object) -> str:
    return re.sub(_FORMULA, "'", str(cell))
