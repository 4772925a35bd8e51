"""Where the table lies in a file: its separator, and its header among titles and comments."""

import csv
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from training.tabular.headings import TIME_NAMES, bare

SEPARATORS = (",", ";", "\t", "|")
SAMPLE_ROWS = 200
MAX_LINES_ABOVE = 2_000  # the header may lie this far down, under a key with a line for each point
Row = Sequence[str]

_UNIT = re.compile(
    r"[\[(（]?\s*(-|[°º]\s?[cf]|℃|℉|deg ?[cf]|[cfk]|%\s?(rh)?|rh ?%|pp[mb]v?"
    r"|[uµμm]g/m\^?[3³]|[km]?wh?|min|km)\s*[\])）]?",
    re.IGNORECASE,
)
_KEY = r"[^\W\d]+ ?\d+:"
_STAMP = re.compile(r"\d[-/.]\w+[-/.]\d")
# A number, a time of day or a date. "GMT+02:00" and a serial number such as 2041:2042 are parts of headings.
_VALUE = re.compile(r"^[-+<>−']?\s*[.,]?\d|(?<![-+\d])\d\d?:\d\d(?!\d)|\d, \d{4}")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # one for each cell of a usual row; empty where the header has none
    header_lines: int  # up to the header's last
    titles: tuple[str, ...]  # the rows above the header
    key: dict[str, str]  # fuller names for columns, where those rows give them


def find_layout(lines: Sequence[str], separator: str | None) -> Layout:
    """From a file's first lines."""
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?\W*', lines[0]):
        lines, separator = ["\n", *lines[1:]], separator or declared[1]
    separator = separator or find_separator(lines)
    rows = split_rows(lines, separator)
    header = find_header(rows)
    last = header + (header + 1 < len(rows) and is_units_row(rows[header + 1]))
    names = column_names(rows[header], rows[last] if last > header else [], rows[last + 1 :])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for _ in range(last + 1):
        next(reader)
    above = [cells for row in rows[:header] if (cells := [cell.strip() for cell in row if cell.strip()])]
    # Siemens Apogee heads its columns Point_1 and Point_2, and has rows such as "Point_1:", "HALL.RMT" above.
    key = {
        row[0][:-1]: f"{row[1]} ({row[0][:-1]})" for row in above if _is_key_row(row) and row[0][:-1] in names
    }
    titles = tuple(" ".join(row) for row in above if not _is_key_row(row))
    return Layout(separator, names, reader.line_num, titles, key)


def split_rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    """SAMPLE_ROWS rows, beside those of a key."""
    key_lines = sum(bool(re.match(rf'"?{_KEY}', line)) for line in lines)
    return list(
        islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), SAMPLE_ROWS + key_lines)
    )


def _is_key_row(row: Row) -> bool:
    return len(row) > 1 and bool(re.fullmatch(_KEY, row[0].strip()))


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
    used = [index for index, row in enumerate(rows) if filled(row) and not _is_key_row(row)]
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


def is_table(rows: Sequence[Row]) -> bool:
    return sum(filled(row) > 1 and holds_values(row) for row in rows) > 2


def has_stamps(rows: Sequence[Row]) -> bool:
    """Whether nearly every row under the header has a date, as a sheet of settings or statistics has not."""
    body = [row for row in rows[find_header(rows) + 1 :] if filled(row)]
    return sum(any(_STAMP.search(cell) for cell in row) for row in body) > 0.7 * len(body)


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
