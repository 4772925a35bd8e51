"""Where the table lies in a file: its separator, and its header among titles and comments."""

import csv
import re
import statistics
from collections.abc import Sequence
from itertools import islice

from training.history.mapping.headings import TIME_NAMES, bare

SEPARATORS = (",", ";", "\t", "|")
SAMPLE_ROWS = 200
Row = Sequence[str]

_UNIT = re.compile(
    r"[\[(（]?\s*(-|[°º]\s?[cf]|℃|℉|deg ?[cf]|[cfk]|%\s?(rh)?|rh ?%|pp[mb]v?"
    r"|[uµμm]g/m\^?[3³]|[km]?wh?|min|km)\s*[\])）]?",
    re.IGNORECASE,
)
_STAMP = re.compile(r"\d[-/.]\w+[-/.]\d")
_VALUE = re.compile(r"^[-+<>−']?\s*[.,]?\d|\d:\d\d|\d, \d{4}")


def split_rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    return list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), SAMPLE_ROWS))


def find_separator(lines: Sequence[str]) -> str:
    """The mark that cuts most rows into the same number of cells, and the header too."""

    def merit(separator: str) -> tuple[bool, bool, bool, int]:
        rows = split_rows(lines, separator)
        header = find_header(rows)
        widths = [len(row) for row in rows[header + 1 :] if filled(row)] or [len(rows[header])]
        width = statistics.median_high(widths)
        names = len(rows[header])
        return min(width, names) > 1, not holds_values(rows[header][:1]), abs(names - width) <= 1, names

    return max(SEPARATORS, key=merit)


def filled(row: Row) -> int:
    return (
        0 if row and row[0].startswith("#") and not _names_columns(row) else sum(bool(c.strip()) for c in row)
    )


def _names_columns(row: Row) -> bool:
    """A header may start with `#`, as a row number's name or as a comment mark."""
    return len(row) > 1 and row[0].strip("# ").lower() in ("", "time", "date", "timestamp")


def holds_values(row: Row) -> bool:
    return any(_VALUE.search(cell.strip()) for cell in row)


def find_header(rows: Sequence[Row]) -> int:
    """The index of the widest row of words that has values under it."""
    used = [index for index, row in enumerate(rows) if filled(row)]
    if not used:
        return 0
    usual = statistics.median_high(filled(rows[index]) for index in used)
    wide = [index for index in used if filled(rows[index]) >= max(usual - 1, min(usual, 2))]
    worded = [index for index in wide if not holds_values(rows[index])]
    if not worded:
        return wide[0]  # columns named by numbers, such as station ids
    follows = dict(zip(worded, [*worded[1:], len(rows)], strict=True))
    best = max(worded, key=lambda index: (filled(rows[index]), follows[index] - index))
    above = best - 1
    if above in worded and is_units_row(rows[best]):
        best = above
    return next(index for index in worded if rows[index] == rows[best])


def is_units_row(row: Row) -> bool:
    """Whether this is a second header line, holding each column's unit."""
    units = sum(bool(_UNIT.fullmatch(cell.strip())) for cell in row)
    return units > 0 and 2 * units >= filled(row) and not holds_values(row)


def column_names(header: Row, units: Row, body: Sequence[Row]) -> list[str]:
    """One name for each cell of a usual row; empty where the header has none."""
    names = [" ".join(name.split()) for name in header]
    for index, unit in enumerate(units[: len(names)]):
        names[index] += f" ({unit.strip(' []()（）')})" if unit.strip(" -") else ""
    while names and not names[-1]:
        names.pop()
    rows = [row for row in body if filled(row)]
    width = statistics.mode(map(len, rows)) if rows else 0
    if width > len(names) and _has_row_labels(names, [row for row in rows if len(row) == width]):
        names.insert(0, "")
    overflows = any(cell.strip() for row in rows for cell in row[max(len(names), len(header)) :])
    return names + [""] * ((len(header) if overflows else max(width, len(header))) - len(names))


def _has_row_labels(names: Row, rows: Sequence[Row]) -> bool:
    """R writes a number before each row and no name above it, so every name stands one cell too early."""
    if not all(re.fullmatch(r"\d{1,8}(\.0)?", row[0].strip()) for row in rows):
        return False
    times = [index for index, name in enumerate(names) if bare(name) in TIME_NAMES]
    if times and any(_STAMP.search(row[times[0]]) for row in rows):
        return False
    dated = bool(times) and all(_STAMP.search(row[times[0] + 1]) for row in rows)
    return dated or all(row[len(names)].strip() and not any(row[len(names) + 1 :]) for row in rows)
