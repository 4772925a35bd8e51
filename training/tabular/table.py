"""A table whose columns can also be read as stamps, dates and times of day."""

import contextlib
import re
import shlex
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from training.history.mapping.headings import DATE_NAMES, TIME_NAMES, bare
from training.tabular.columns import SAMPLE_ROWS, Columns
from training.tabular.dates import ORDERS, AmbiguousDateError, BadDateError, parse_clock
from training.tabular.numbers import plain
from training.tabular.stamps import Stamps, parse_clocks, parse_stamps

DATE_PARTS = (("year", "年"), ("month", "月"), ("day", "日"), ("hour", "时"), ("minute", "分"))


class Table(Columns):
    def with_joined_date(self) -> "Table":
        """Where year, month, day, hour and minute have a column each, they become one of stamps."""
        parts = [[name for name in self.names if bare(name) in spellings] for spellings in DATE_PARTS]
        found = [names[0] for names in takewhile(bool, parts)]
        others = {name: cells for name, cells in self.cells.items() if name not in found}
        if len(found) < 3 or any(bare(name) in TIME_NAMES and not self._is_clock(name) for name in others):
            return self
        pieces = [self.texts(found[0])]
        for mark, name in zip("-- :", found[1:], strict=False):
            pieces += [mark, self.texts(name)]
        stamps = pc.binary_join_element_wise(*pieces, ":00" if len(found) == 4 else "", "")
        return replace(self, cells={"date" if len(found) == 3 else "time": stamps} | others)

    def time_columns(self) -> list[str]:
        """The column of stamps, or those of the date and the time of day."""
        chosen = {role: found[0] for role in ("time", "date") if (found := self.chosen(role))}
        named = [name for name in self.names if bare(name) in TIME_NAMES]
        named = named or [name for name in self.names if re.search(r"time|date|时间|日期", bare(name))]
        named = named or [name for name in self.names[:1] if re.match(r"\d{4}-\d\d-\d\d", self._first(name))]
        clocks = [name for name in dict.fromkeys([*chosen.values(), *named]) if self._is_clock(name)]
        dates = [name for name in chosen.values() if name not in clocks][:1]
        dates = dates or [name for name in named if name not in clocks]
        if not dates:
            raise HistoryError(f"{self.path}: no date among {self.listed()}; say --column time=NAME")
        date = self._only("time", [name for name in dates if bare(name) not in DATE_NAMES] or dates)
        clocks = [name for name in clocks if name in chosen.values()] or clocks
        whole = re.search(r":\d\d|\d{10}", self._first(date)) and bare(date) not in DATE_NAMES
        return [date] if whole or not clocks else [date, self._only("time", clocks)]

    def _first(self, name: str) -> str:
        cells = self.texts(name)[:SAMPLE_ROWS].to_pylist()
        return next((plain(cell) for cell in cells if re.search(r"\d", cell)), "")

    def _is_clock(self, name: str) -> bool:
        try:
            parse_clock(self._first(name))
        except ValueError:
            return False
        return not re.fullmatch(r"[3-7]\d{4}", self._first(name))  # a spreadsheet's day number

    def stamps(self, name: str, clock: str | None = None, role: str = "time") -> Stamps:
        given = [
            found[1].lower() for c in self.choices if (found := c.among(self.names)) and found[0] == name
        ]
        spelled = re.sub(r"(.)\1+", r"\1", "".join(re.findall("dd|mm|yy", name.lower())))[:3]
        order = next((order for order in [*given, spelled] if order in ORDERS), None)
        try:
            stamps = parse_stamps(self.texts(name), order)
        except AmbiguousDateError as error:
            options = [shlex.quote(f"{role}={name}:{order}") for order in str(error).split(" or ")]
            why = f"could have the day or the month first; say --column {' or --column '.join(options)}"
            raise self.fault(error.index, name, why) from None
        except BadDateError as error:
            raise self.fault(error.index, name, str(error)) from None
        if clock and not (stamps.seconds % DAY_S).any():
            seconds, offsets = self._clocks(clock)
            if np.isnan(seconds).any():
                raise self.fault(
                    int(np.isnan(seconds).argmax()), clock, "is empty; fill it or delete the row"
                )
            stamps = Stamps(stamps.seconds + seconds, offsets)
        if stated := re.search(r"(?:utc|gmt)\s*([-+][\d:]+)?", f"{name} {clock}".lower()):
            with contextlib.suppress(ValueError):
                offset = parse_clock(f"0:00 utc{stated[1] or ''}")[1]
                return Stamps(stamps.seconds, np.where(np.isnan(stamps.offsets), offset, stamps.offsets))
        return stamps

    def dated(self, timezone: str | None) -> Stamps:
        """Each row's stamp, once it is sure that they can be placed in time."""
        columns = self.time_columns()
        stamps = self.stamps(*columns)
        if not timezone and (unplaced := np.isnan(stamps.offsets)).any():
            why = "has no UTC offset; give --timezone, such as Asia/Shanghai or UTC"
            raise self.fault(int(unplaced.argmax()), columns[0], why)
        return stamps

    def times(self, timezone: str | None, by: str | None = None) -> Ints:
        """Unix seconds, in the file's order. `by` names the column that tells series apart."""
        stamps, times = self.dated(timezone), np.empty(len(self))
        for rows in self.groups(by).values() if by else [np.arange(len(self))]:
            times[rows] = stamps.take(rows).in_utc(timezone)
        if np.isnan(times).any():
            why = f"is a time that clocks in {timezone} skipped; check --timezone, or delete the row"
            raise self.fault(int(np.isnan(times).argmax()), self.time_columns()[0], why)
        return times.astype(np.int64)

    def dates(self, name: str) -> Ints:
        """Days since 1970, as written."""
        written = pc.replace_substring_regex(self.texts(name), r"(:\d\d(?:\.\d+)?)(Z|[-+][\d:]+)$", r"\1")
        stamps = replace(self, cells=self.cells | {name: written}).stamps(name, role="date")
        return (stamps.seconds // DAY_S).astype(np.int64)

    def clock(self, name: str) -> Floats:
        """Seconds since midnight; NaN where empty."""
        return self._clocks(name)[0]

    def _clocks(self, name: str) -> tuple[Floats, Floats]:
        try:
            return parse_clocks(
                pc.replace_substring_regex(self.texts(name), r"^\d{4}-\d\d-\d\d[ T]", ""), np.nan
            )
        except BadDateError as error:
            raise self.fault(error.index, name, str(error)) from None
