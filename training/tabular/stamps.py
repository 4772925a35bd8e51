"""Columns of time stamps as Unix seconds.

ISO 8601 is cast by Arrow. Otherwise each distinct date and time of day is parsed once, by the spellings
of edge_agent/core/dates.py. Local times become UTC a day at a time, and singly only where clocks change.
"""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.dates import (
    DATE_AND_CLOCK,
    ORDERS,
    SERIAL_OF_1970,
    SERIALS,
    BadDateError,
    date_order,
    date_readings,
    offset_of_letters,
    parse_clock,
    ticks_per_second,
)
from edge_agent.core.errors import HistoryError
from edge_agent.core.numbers import plain

LAST_DAY = 80_000  # in 2189; later stamps are strays, and need no exact offset
_GROUPED = r"\d{1,3}([,.\s]\d{3}){3,}"  # Unix time with thousands separators
_BARE_CLOCK = r"^(\d{4}-?\d\d-?\d\d)[T _](\d\d)[.-]?(\d\d)[.-]?(\d\d)?([Z+].*)?$"


@dataclass(frozen=True)
class Stamps:
    seconds: Floats  # since 1970 on the clock that was written
    offsets: Floats  # of that clock from UTC; NaN where the stamp does not say
    timezone: str | None = None  # of the stamps that do not say
    letters: Mapping[str, Flags] = field(
        default_factory=dict
    )  # the rows with each abbreviation, until placed
    stated_offset_s: float | None = None  # by a heading

    def take(self, rows: Ints) -> "Stamps":
        return Stamps(self.seconds[rows], self.offsets[rows], self.timezone)

    def placed(self, timezone: str | None) -> "Stamps":
        """With the site's time zone, which also tells what CST means. Raises BadDateError."""
        offsets = self.offsets.copy() if self.letters else self.offsets
        for letters, rows in self.letters.items():
            days, index = np.unique((self.seconds[rows] // DAY_S).astype(np.int64), return_inverse=True)
            try:
                daily = [offset_of_letters(letters, day, timezone) for day in days.tolist()]
            except ValueError as error:
                raise BadDateError(int(rows.argmax()), str(error)) from None
            offsets[rows] = np.array(daily, float)[index]
        return Stamps(self.seconds, offsets, timezone)

    def at_offset(self, offset_s: float | None) -> "Stamps":
        offsets = np.where(np.isnan(self.offsets), offset_s or 0, self.offsets)
        return replace(self, offsets=offsets, stated_offset_s=offset_s)

    def in_utc(self) -> Floats:
        """NaN for a bare stamp that the zone's clocks skipped, or if there is no zone."""
        bare = np.isnan(self.offsets)
        if self.timezone and bare.all():
            times = _localised(self.seconds, self.timezone)
        else:
            times = self.seconds - self.offsets
            if self.timezone and bare.any():
                times[bare] = _localised(self.seconds[bare], self.timezone)
        times += 0.002  # spreadsheets store 08:05 as 08:04:59.999
        return np.floor(times, out=times)

    def described(self) -> str:
        """How they were placed in time, as the end of a sentence. Empty if each stamp says."""
        if self.stated_offset_s is not None:
            return f", at UTC{self.stated_offset_s / 3_600:+g} as the file says"
        return f", local time in {self.timezone}" if np.isnan(self.offsets).any() else ""

    def fixed_zone_advice(self) -> str:
        """The option for a logger that keeps the zone's standard time all year."""
        usual = float(np.clip(np.median(self.seconds), 0, LAST_DAY * DAY_S))
        moment = datetime.fromtimestamp(usual, ZoneInfo(self.timezone or "UTC"))
        hours = ((moment.utcoffset() or timedelta()) - (moment.dst() or timedelta())) / timedelta(hours=1)
        # These names have their signs reversed, and exist only for whole hours.
        return f"--timezone Etc/GMT{-round(hours):+}" if hours.is_integer() else "a --timezone without"


def check_timezone(timezone: str) -> str:
    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise HistoryError(
            f"unknown time zone {timezone!r}; use a name such as Asia/Shanghai or UTC"
        ) from None
    return timezone


def distinct(cells: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct texts, in order of first appearance, and each cell's index among them."""
    encoded = cells.dictionary_encode().combine_chunks()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def parse_stamps(cells: pa.ChunkedArray, order: str | None = None) -> Stamps:
    """Raises BadDateError with the index of the first cell at fault."""
    for zone, offset in (("UTC", 0.0), (None, np.nan)):
        with contextlib.suppress(pa.ArrowInvalid):
            kind = pa.timestamp("us", zone)
            seconds, start = np.empty(len(cells)), 0
            for chunk in cells.chunks:
                seconds[start : start + len(chunk)] = chunk.cast(kind).view(pa.int64()).to_numpy() / 1e6
                start += len(chunk)
            return Stamps(seconds, np.broadcast_to(offset, len(cells)))
    if re.fullmatch(_GROUPED, cells[0].as_py()):
        cells = pc.replace_substring_regex(cells, r"[,.\s\x{a0}\x{202f}]", "")
    if pc.all(pc.match_substring_regex(cells, r"^\d+([.,]\d+)?([eE]\+?\d+)?$")).as_py():
        return _counted(cells)
    return _spelled(cells, order)


def _counted(cells: pa.ChunkedArray) -> Stamps:
    """Unix time in any unit, a spreadsheet's day number, or digits such as 202607130805."""
    numbers = pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy()
    usual, bare = float(np.median(numbers)), np.full(len(cells), np.nan)
    if pc.mean(pc.match_substring_regex(cells, r"^\d([.,]\d{1,5})?[eE]").cast(pa.int8())).as_py() > 0.5:
        raise BadDateError(0, "was rounded by a spreadsheet; use the file as it was exported")
    if SERIALS[0] < usual < SERIALS[1]:
        return Stamps(np.round((numbers - SERIAL_OF_1970) * DAY_S), bare)
    if len(digits := f"{usual:.0f}") in (8, 10, 12, 14) and digits[:2] in ("19", "20"):
        form = "%Y%m%d%H%M%S"[: len(digits) - 2]
        moments = pd.to_datetime(cells.to_pandas(), format=form, errors="coerce")
        if moments.notna().all():
            return Stamps(moments.to_numpy("datetime64[s]").astype(np.float64), bare)
        if len(digits) != 10:
            raise BadDateError(int(moments.isna().argmax()), "is not a date; write it as 2026-07-13 08:05")
    if 3e8 < usual / ticks_per_second(usual) < 5e9:
        return Stamps(np.minimum(numbers / ticks_per_second(usual), 1e11), np.zeros(len(cells)))
    raise BadDateError(0, "is not a date or a Unix time; write it as 2026-07-13 08:05")


def _spelled(cells: pa.ChunkedArray, order: str | None) -> Stamps:
    if pc.any(pc.match_substring_regex(cells[:100], _BARE_CLOCK)).as_py():
        cells = pc.replace_substring_regex(cells, _BARE_CLOCK, r"\1 \2:\3:\4\5")
    parts = pc.extract_regex(cells, DATE_AND_CLOCK)
    date, clock, year = (pc.struct_field(parts, name).fill_null("") for name in ("date", "clock", "year"))
    texts, index = distinct(pc.binary_join_element_wise(date, year, ""))
    texts = [plain(text) for text in texts]
    try:
        order = date_order(texts, [order] if order else ORDERS)
    except BadDateError as error:
        raise type(error)(int(np.argmax(index == error.index)), str(error)) from None
    days = np.array([date_readings(text)[order] for text in texts], np.float64)[index]
    clocks = parse_clocks(clock, empty=0.0)
    return replace(clocks, seconds=days * DAY_S + clocks.seconds)


def parse_clocks(cells: pa.ChunkedArray, empty: float) -> Stamps:
    """As stamps of the first day of 1970. An empty cell gives `empty` seconds."""
    texts, index = distinct(cells)
    parsed = np.full((len(texts), 2), (empty, np.nan))
    letters = np.full(len(texts), "", object)
    for place, text in enumerate(map(plain, texts)):
        try:
            if text:
                parsed[place, 0], parsed[place, 1], letters[place] = parse_clock(text)
        except ValueError:
            why = "has no time of day that can be read; write it as 08:05, or with an offset as 08:05+08:00"
            raise BadDateError(int(np.argmax(index == place)), why) from None
    lettered = {each: (letters == each)[index] for each in dict.fromkeys(letters) if each}
    return Stamps(parsed[index, 0], parsed[index, 1], letters=lettered)


def _localised(wall: Floats, timezone: str) -> Floats:
    """Most days have one offset, so only the rows of days on which clocks change are looked at singly."""
    zone = ZoneInfo(check_timezone(timezone))
    days = (wall / DAY_S).astype(np.int32).clip(0, LAST_DAY)
    first = int(days.min())
    noons = pd.DatetimeIndex(((np.arange(first - 1, days.max() + 2) + 0.5) * DAY_S).astype("datetime64[s]"))
    daily = (noons.tz_localize("UTC").tz_convert(zone).tz_localize(None) - noons).total_seconds().to_numpy()
    if (daily == daily[0]).all():
        return np.asarray(wall - daily[0])
    days -= first
    times: Floats = np.where(daily[:-2] == daily[2:], -daily[1:-1], np.nan)[days]
    times += wall
    if (changing := np.isnan(times)).any():
        newest_first = np.count_nonzero(wall[1:] < wall[:-1]) > np.count_nonzero(wall[1:] > wall[:-1])
        times[changing] = _across_change(wall[changing], zone, bool(newest_first))
    return times


def _across_change(wall: Floats, zone: ZoneInfo, newest_first: bool) -> Floats:
    """Where clocks go back, the order of the rows tells the first pass from the second."""
    minutes, index = np.unique(wall.clip(0, LAST_DAY * DAY_S) // 60 * 60, return_inverse=True)
    clock = pd.DatetimeIndex(minutes.astype("datetime64[s]"))

    def offsets(first_pass: bool) -> Floats:
        local = clock.tz_localize(zone, ambiguous=np.full(len(clock), first_pass), nonexistent="NaT")
        return np.asarray((clock - local.tz_convert(None)).total_seconds(), np.float64)[index]

    first, second = offsets(True), offsets(False)
    twice = np.flatnonzero(np.abs(first - second) > 0)
    if newest_first:
        twice = twice[::-1]
    for day in np.unique(wall[twice] // DAY_S):
        rows = twice[wall[twice] // DAY_S == day]
        steps = np.diff(wall[rows])
        back = np.flatnonzero(steps < 0 if steps.any() else steps == 0)
        later = rows[back[0] + 1 :] if len(back) == 1 else rows[pd.Series(wall[rows]).duplicated().to_numpy()]
        first[later] = second[later]
    return wall - first


def parse_moment(text: str, timezone: str | None) -> int:
    """A time typed on the command line. Without an offset it is the site's local time."""
    try:
        stamps = parse_stamps(pa.chunked_array([[text.strip()]])).placed(timezone)
    except BadDateError:
        raise HistoryError(f"cannot read the time {text!r}; write it as 2026-07-13T08:05:00Z") from None
    (moment,) = stamps.in_utc()
    if np.isnan(moment):
        why = f"does not exist in {timezone}" if timezone else "has no offset"
        raise HistoryError(f"the time {text!r} {why}; add an offset such as Z or +08:00, or give --timezone")
    return int(moment)
