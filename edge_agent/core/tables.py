"""The small CSV files that the gateway reads, as people and spreadsheets save them.

Titles above the header, blank lines and comments are passed over. The separator is the one with which the
header has the wanted columns. Whatever could be read in two ways is refused, with its line.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from zoneinfo import ZoneInfo

from edge_agent.core.dates import (
    DAY_S,
    ORDERS,
    SERIAL_OF_1970,
    SERIALS,
    AmbiguousDateError,
    BadDateError,
    date_order,
    date_readings,
    local_meanings,
    order_in,
    split_stamp,
    stamp_meanings,
)

GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1.200 may be 1200
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"]
MAX_DAYS_AWAY = 3 * 366
_WRITE_IT = "write it like 2026-10-01 08:30"


def as_utf8(data: bytes) -> bytes | None:
    """A text file in any of ENCODINGS, or None if it is no text."""
    import charset_normalizer  # a gateway that reads no file saves its memory

    readings = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0)
    # Accented UTF-8 also decodes as GBK, and may be ranked below it.
    text = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if text is None:
        return None
    return (data if text.encoding == "utf_8" else str(text).encode()).rstrip(b"\x1a\0")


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


def column_order(stamps: Iterable[str], heading: str = "", today: int | None = None) -> str | None:
    """The order of day, month and year that a column's heading states, or else that fits all its dates.

    None if no one order fits; `unix_seconds` then names the stamp at fault. The file is about the days
    around `today` (since 1970), so 13/10/26 is not in 2013.
    """
    dates, stated = sorted({split_stamp(stamp)[0] for stamp in stamps}), order_in(heading)
    with suppress(BadDateError):
        if dates and not stated:
            first = date_readings(dates[0])
            near = [order for order, day in first.items() if today and abs(day - today) <= MAX_DAYS_AWAY]
            return date_order(dates, near or ORDERS)
    return stated


def unix_seconds(
    text: str, timezone: ZoneInfo, after: float | None = None, order: str | None = None
) -> float:
    """A time without an offset is local. In the hour that comes twice, the first one `after` is meant."""
    serial = float(text.replace(",", ".")) if re.fullmatch(r"\d{5}([.,]\d+)?", text) else 0
    try:
        if SERIALS[0] < serial < SERIALS[1]:  # a spreadsheet's day number, which it rounds
            first, second = local_meanings(60 * round((serial - SERIAL_OF_1970) * DAY_S / 60), timezone)
        else:
            first, second, _ = stamp_meanings(text, timezone, order or date_order(split_stamp(text)[:1]))
    except AmbiguousDateError:
        raise ValueError(
            f"cannot read the time {text!r}, as its day or its month could be first; {_WRITE_IT}"
        ) from None
    except ValueError:
        raise ValueError(f"cannot read the time {text[:40]!r}; {_WRITE_IT}") from None
    if first == second:
        return first
    if first < second and after is not None and after < second:
        return first if after < first else second
    raise ValueError(f"the clocks change at {text!r} in {timezone.key}; add its offset from UTC")
