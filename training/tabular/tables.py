"""The one reader under every kind of table, and the one writer.

Each part of a file is searched for its separator and its header. The rows under the header become
columns, less empty rows, comments, repeated headers and a footer.
"""

import csv
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from edge_agent.core.arrays import Flags
from edge_agent.core.errors import HistoryError
from training.tabular import layout
from training.tabular.files import SAMPLE_BYTES, Part, choose_sheet, read_parts
from training.tabular.headings import Choice, parse_choices
from training.tabular.rows import Body
from training.tabular.time_columns import Table

__all__ = ["Table", "read_table", "read_tables", "write_table"]

MAX_COLUMNS = 2_000
FOOTER_ROWS = 20
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|average|avg|mean|min|max|minimum|maximum|count|moyenne|summe)\b[^0-9]*$"
    r"|合计|总计|小计|平均|最大|最小|最高|最低|备注|制表",
    re.IGNORECASE,
)
_FORMULA = r"^(?=\s*[-=+@]|[\t\r])(?![-+]?[0-9.]+([eE][-+]?[0-9]+)?$)"


def read_tables(
    path: Path, columns: Sequence[str] | None = (), measured: Callable[[str], object] = lambda name: False
) -> Iterator[Table]:
    """Each table of a CSV file, a workbook or an archive. `columns` holds the user's `--column` choices.

    `measured` tells, by name, the columns that are wanted only as numbers; they are read faster.
    """
    choices = parse_choices(columns)
    for part in read_parts(path, [choice.text for choice in choices if choice.role == "sheet"]):
        try:
            table, header = _parse(part, choices, measured)
        except (csv.Error, pa.ArrowInvalid) as error:
            why = f"not a table ({error}); look for a quote that is never closed"
            raise HistoryError(f"{part.origin}: {why}") from None
        del part  # a large file's text would otherwise stay in memory beside its columns
        yield _only_readings(table, header).with_joined_date()


def read_table(path: Path, columns: Sequence[str] | None = ()) -> Table:
    """The one table of a file. Where it has several, the user must choose."""
    first, *others = islice(read_tables(path, columns), 8)
    if others:
        advice = choose_sheet(table.called[0] for table in (first, *others))
        raise HistoryError(f"{path}: holds several tables; {advice}")
    return first


def _parse(part: Part, choices: list[Choice], measured: Callable[[str], object]) -> tuple[Table, list[str]]:
    """The table with all its rows, and its header as it is written."""
    raw_lines = part.text[:SAMPLE_BYTES].splitlines(keepends=True)[
        : layout.MAX_LINES_ABOVE + 2 * layout.SAMPLE_ROWS
    ]
    lines = [line.decode(errors="ignore").lstrip("\ufeff") for line in raw_lines]
    if not any(line.strip(" \t\r\n,;") for line in lines):
        raise HistoryError(f"{part.origin}: the file is empty; export it again")
    found = layout.find_layout(lines, "," if part.from_workbook else None)
    if not found.names:
        raise HistoryError(f"{part.origin}: there is no header; give each column a name in the first row")
    if len(found.names) > MAX_COLUMNS:
        raise HistoryError(
            f"{part.origin}: over the limit of {MAX_COLUMNS} columns; export only those you need"
        )

    names = _unique([found.key.get(name, name) or f"column {n + 1}" for n, name in enumerate(found.names)])
    start = sum(map(len, raw_lines[: found.header_lines]))
    body = Body(part.origin, part.text, start, found.header_lines + 1, found.separator, len(names))
    states_comma = any(choice.role == "decimal" and choice.text == "," for choice in choices)
    columns = body.columns([n for n, name in enumerate(found.names) if measured(name) and not states_comma])
    cells = {
        name: column
        for name, heading, column in zip(names, found.names, columns, strict=True)
        if heading or column.null_count < len(column)
    }
    numbered = np.arange(body.first_line, body.first_line + len(columns[0]), dtype=np.int32)
    separator = "" if part.from_workbook else found.separator
    table = Table(part.origin, part.names, found.titles, cells, numbered, separator, choices)
    return table, [name for name in found.names if name]


def _only_readings(table: Table, header: list[str]) -> Table:
    keep = (
        _filled(table) & ~_interruptions(table, header) if table.cells and len(table) else np.zeros(0, bool)
    )
    for row in np.flatnonzero(keep)[::-1][:FOOTER_ROWS]:
        if not _is_footer(table.row(row)):
            break
        keep[row] = False
        table.notes.append(f"{table.origin}, line {table.lines[row]}: skipped a footer")
    if not keep.any():
        raise HistoryError(f"{table.origin}: there are no rows under the header; export it again")
    return table.where(keep)


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return unique


def _filled(table: Table) -> Flags:
    filled = np.zeros(len(table), bool)
    for name in table.names:
        cells = table.cells[name]
        filled |= (
            pc.is_finite(cells) if cells.type == pa.float64() else pc.not_equal(table.texts(name), "")
        ).to_numpy()
        if filled.all():
            break
    return filled


def _interruptions(table: Table, header: list[str]) -> Flags:
    """Comments, and the header again where pages or files were joined."""
    if table.cells[table.names[0]].type == pa.float64():
        return np.zeros(len(table), bool)  # it would not have been read as numbers
    header = header or [""]
    first = table.texts(table.names[0])
    named = table.texts(header[0]) if header[0] in table.cells else first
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
                f"{table.origin}, line {table.lines[row]}: a second table starts, with other columns; "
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
