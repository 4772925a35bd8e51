"""The small CSV files that the gateway reads, as people and spreadsheets save them.

Titles above the header, blank lines and comments are passed over. The separator is the one with which the
header has the wanted columns. Whatever could be read in two ways is refused, with its line.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1.200 may be 1200
_STAMP = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[T ]+(\d\d?)(:\d\d[\d:.]*) ?(Z|UTC|[-+][\d:]+)?", re.I)


class CsvTable:
    """Iterating gives each row's line number and cells. Faults are ValueErrors, which start with the line."""

    def __init__(self, lines: Iterator[str], header_line: int, names: list[str], separator: str) -> None:
        self._lines, self._header_line = lines, header_line
        self.names, self.separator = names, separator

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        reader, width = (
            csv.reader(self._lines, delimiter=self.separator, skipinitialspace=True),
            len(self.names),
        )
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            line = self._header_line + reader.line_num
            if any(cells[width:]):
                raise ValueError(f"line {line}: has more cells than the header; remove the extra ones")
            if any(cells) and not cells[0].startswith("#"):
                yield line, cells[:width]


def find_table(lines: Iterable[str], is_header: Callable[[list[str]], bool]) -> CsvTable | None:
    """The table under the first line that `is_header` accepts. It is given the names in lower case."""
    rest = iter(lines)
    for number, line in enumerate(rest, 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if is_header(names := [cell.strip().lower() for cell in cells]):
                return CsvTable(rest, number, names, separator)
    return None


def unix_seconds(text: str, timezone: ZoneInfo, after: float | None = None) -> float:
    """A time without an offset is local. In the hour that comes twice, the first one `after` is meant."""
    unreadable = ValueError(f"cannot read the time {text[:40]!r}; write it like 2026-10-01 08:30")
    if not (match := _STAMP.fullmatch(text)):
        raise unreadable
    year, month, day, hour, rest, offset = match.groups("")
    offset = offset.upper().replace("UTC", "Z")
    try:
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}{offset}")
    except ValueError:
        raise unreadable from None
    if offset:
        return moment.timestamp()
    first, second = (moment.replace(tzinfo=timezone, fold=fold).timestamp() for fold in (0, 1))
    if first == second:
        return first
    if first < second and after is not None and after < second:
        return first if after < first else second
    raise ValueError(f"the clocks change at {text!r} in {timezone.key}; add its offset from UTC")
