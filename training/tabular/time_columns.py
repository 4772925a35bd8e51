"""A table whose columns can also be read as stamps, dates and times of day.

A stamp's time zone is the first of these that is stated: an offset or letters in the stamp itself, a zone
in the column's heading or above the table, and `--timezone`.
"""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.dates import ORDERS, AmbiguousDateError, BadDateError, order_in, parse_clock
from edge_agent.core.errors import HistoryError
from edge_agent.core.numbers import plain
from training.tabular.columns import SAMPLE_ROWS, Columns
from training.tabular.headings import DATE_NAMES, TIME_NAMES, bare
from training.tabular.stamps import Stamps, parse_clocks, parse_stamps
from training.tabular.timezones import in_stated_zone

DATE_PARTS = (("year", "年"), ("month", "月"), ("day", "日"), ("hour", "时"), ("minute", "分"))
ZONE_COLUMN_NAMES = ("timezone", "tz", "时区")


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
        named = named or [
            name
            for name in self.names
            if re.search(r"time|date|时间|日期", bare(name)) and bare(name) != "timezone"
        ]
        named = named or [
            name for name in self.names[:1] if re.match(r"\d{1,4}[-/.]\w+[-/.]\d\d", self._first(name))
        ]
        clocks = [name for name in dict.fromkeys([*chosen.values(), *named]) if self._is_clock(name)]
        dates = [name for name in chosen.values() if name not in clocks][:1]
        dates = dates or [name for name in named if name not in clocks]
        if not dates:
            raise HistoryError(f"{self.origin}: no date among {self.listed()}; say --column time=NAME")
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
        """As they are written, and not yet placed in a time zone."""
        given = [
            found[1].lower() for c in self.choices if (found := c.among(self.names)) and found[0] == name
        ]
        order = next((order for order in reversed(given) if order in ORDERS), order_in(name))
        try:
            stamps = parse_stamps(self.texts(name), order)
        except AmbiguousDateError as error:
            options = [shlex.quote(f"{role}={name}:{order}") for order in str(error).split(" or ")]
            why = f"could have the day or the month first; say --column {' or --column '.join(options)}"
            raise self.fault(error.index, name, why) from None
        except BadDateError as error:
            raise self.fault(error.index, name, str(error)) from None
        if not clock or (stamps.seconds % DAY_S).any():
            return stamps
        clocks = self._clocks(clock)
        if (empty := np.isnan(clocks.seconds)).any():
            raise self.fault(int(empty.argmax()), clock, "is empty; fill it or delete the row")
        return replace(clocks, seconds=stamps.seconds + clocks.seconds)

    def dated(self, timezone: str | None) -> Stamps:
        """Each row's stamp, once it is sure that they can be placed in time."""
        columns = self.time_columns()
        try:
            stamps = self.stamps(*columns).placed(timezone)
        except BadDateError as error:
            raise self.fault(error.index, columns[-1], str(error)) from None
        if not (unplaced := np.isnan(stamps.offsets)).any():
            return stamps
        for text in self._zone_statements(columns):
            try:
                if stated := in_stated_zone(stamps, text):
                    return stated
            except ValueError as error:
                raise HistoryError(f"{self.origin}: {text[:80]!r} {error}") from None
        if not timezone:
            why = "has no UTC offset; give --timezone, such as Asia/Shanghai or UTC"
            raise self.fault(int(unplaced.argmax()), columns[0], why)
        return stamps

    def _zone_statements(self, time_columns: list[str]) -> list[str]:
        """The texts that may state the stamps' time zone: their headings, a column of its own, and titles."""
        beside = [
            pc.unique(self.texts(name))[:3].to_pylist()
            for name in self.names
            if bare(name) in ZONE_COLUMN_NAMES
        ]
        titles = [title for title in self.titles if re.search(r"(?i)time ?zone|时区", title)]
        return [" ".join(time_columns), *(" ".join(texts) for texts in beside), *titles]

    def times(self, timezone: str | None, groups: Iterable[Ints] = ()) -> Ints:
        """Unix seconds, in the file's order. `groups` has the rows of each series, if there are several."""
        stamps, times = self.dated(timezone), np.empty(len(self))
        for rows in list(groups) or [np.arange(len(self))]:
            times[rows] = stamps.take(rows).in_utc()
        if np.isnan(times).any():
            why = f"is a time that clocks in {stamps.timezone} skipped; delete the row, or give "
            why += stamps.fixed_zone_advice()
            raise self.fault(int(np.isnan(times).argmax()), self.time_columns()[0], why)
        return times.astype(np.int64)

    def dates(self, name: str) -> Ints:
        """Days since 1970, as written."""
        written = pc.replace_substring_regex(self.texts(name), r"(:\d\d(?:\.\d+)?)(Z|[-+][\d:]+)$", r"\1")
        stamps = replace(self, cells=self.cells | {name: written}).stamps(name, role="date")
        return (stamps.seconds // DAY_S).astype(np.int64)

    def clock(self, name: str) -> Floats:
        """Seconds since midnight; NaN where empty."""
        return self._clocks(name).seconds

    def _clocks(self, name: str) -> Stamps:
        try:
            return parse_clocks(
                pc.replace_substring_regex(self.texts(name), r"^\d{4}-\d\d-\d\d[ T]", ""), np.nan
            )
        except BadDateError as error:
            raise self.fault(error.index, name, str(error)) from None
