"""Columns of time stamps as Unix seconds. Each distinct date and time of day is parsed once."""

import contextlib
import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from training.tabular.dates import SERIAL_OF_1970, BadDateError, parse_clock, parse_dates
from training.tabular.numbers import plain

_DATE_AND_CLOCK = (
    r"(?i)^(?P<date>.*?)(?:(?:[\s\x{a0}\x{3000},_t日]+|^)"
    r"(?P<clock>(?:上午|下午|凌晨|早上|晚上)?\s*\d\d?(?:[:：时点h]|\s?[ap]m).*?)(?P<year> (?:19|20)\d\d)?)?$"
)
LAST_DAY = 80_000  # in 2189; later stamps are strays, and need no exact offset
_GROUPED = r"\d{1,3}([,.\s]\d{3}){3,}"  # Unix time with thousands separators
_BARE_CLOCK = r"^(\d{4}-?\d\d-?\d\d)[T _](\d\d)[.-]?(\d\d)[.-]?(\d\d)?([Z+].*)?$"


@dataclass(frozen=True)
class Stamps:
    seconds: Floats  # since 1970 on the clock that was written
    offsets: Floats  # of that clock from UTC; NaN where the stamp does not say

    def take(self, rows: Ints) -> "Stamps":
        return Stamps(self.seconds[rows], self.offsets[rows])

    def in_utc(self, timezone: str | None) -> Floats:
        """NaN for a bare stamp that the zone's clocks skipped, or if there is no zone."""
        bare = np.isnan(self.offsets)
        if timezone and bare.all():
            times = _localised(self.seconds, timezone)
        else:
            times = self.seconds - self.offsets
            if timezone and bare.any():
                times[bare] = _localised(self.seconds[bare], timezone)
        times += 0.002  # spreadsheets store 08:05 as 08:04:59.999
        return np.floor(times, out=times)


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
    if 20_000 < usual < 80_000:
        return Stamps(np.round((numbers - SERIAL_OF_1970) * DAY_S), bare)
    if len(digits := f"{usual:.0f}") in (8, 10, 12, 14) and digits[:2] in ("19", "20"):
        form = "%Y%m%d%H%M%S"[: len(digits) - 2]
        moments = pd.to_datetime(cells.to_pandas(), format=form, errors="coerce")
        if moments.notna().all():
            return Stamps(moments.to_numpy("datetime64[s]").astype(np.float64), bare)
        if len(digits) != 10:
            raise BadDateError(int(moments.isna().argmax()), "is not a date; write it as 2026-07-13 08:05")
    for per_second in (1, 1e3, 1e6, 1e9):
        if 3e8 < usual / per_second < 5e9:
            return Stamps(np.minimum(numbers / per_second, 1e11), np.zeros(len(cells)))
    raise BadDateError(0, "is not a date or a Unix time; write it as 2026-07-13 08:05")


def _spelled(cells: pa.ChunkedArray, order: str | None) -> Stamps:
    if pc.any(pc.match_substring_regex(cells[:100], _BARE_CLOCK)).as_py():
        cells = pc.replace_substring_regex(cells, _BARE_CLOCK, r"\1 \2:\3:\4\5")
    parts = pc.extract_regex(cells, _DATE_AND_CLOCK)
    date, clock, year = (pc.struct_field(parts, name).fill_null("") for name in ("date", "clock", "year"))
    texts, index = distinct(pc.binary_join_element_wise(date, year, ""))
    try:
        days = np.array(parse_dates([plain(text) for text in texts], order), np.float64)[index]
    except BadDateError as error:
        raise type(error)(int(np.argmax(index == error.index)), str(error)) from None
    seconds, offsets = parse_clocks(clock, empty=0.0)
    return Stamps(days * DAY_S + seconds, offsets)


def parse_clocks(cells: pa.ChunkedArray, empty: float) -> tuple[Floats, Floats]:
    """Seconds since midnight, and offsets from UTC."""
    texts, index = distinct(cells)
    parsed = np.full((len(texts), 2), (empty, np.nan))
    for place, text in enumerate(map(plain, texts)):
        try:
            if text:
                parsed[place] = parse_clock(text)
        except ValueError:
            why = "has no time of day that can be read; write it as 08:05, or with an offset as 08:05+08:00"
            raise BadDateError(int(np.argmax(index == place)), why) from None
    return parsed[index, 0], parsed[index, 1]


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
        stamps = parse_stamps(pa.chunked_array([[text.strip()]]))
    except BadDateError:
        raise HistoryError(f"cannot read the time {text!r}; write it as 2026-07-13T08:05:00Z") from None
    (moment,) = stamps.in_utc(timezone)
    if np.isnan(moment):
        why = f"does not exist in {timezone}" if timezone else "has no offset"
        raise HistoryError(f"the time {text!r} {why}; add an offset such as Z or +08:00, or give --timezone")
    return int(moment)
