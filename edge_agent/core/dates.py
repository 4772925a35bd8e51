"""The spellings of a date, a time of day and a time zone. Every reader of stamps gets them from here.

A stamp is split into its date and its clock, and each is parsed alone, so that a long table needs only
its distinct dates and clocks parsed. 01/02/2026 has two readings. One order of day and month must fit
all the dates of a column, and if two orders do, the column is refused.
"""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from edge_agent.core.numbers import plain

DAY_S = 86_400
ORDERS = ("dmy", "mdy", "ymd")
SERIAL_OF_1970 = 25_569  # spreadsheets count days from the end of 1899
SERIALS = (20_000, 80_000)  # a number in this range is such a count, from 1954 to 2119
MAX_CHARACTERS = 80  # of one stamp

# Both Python and Arrow run this pattern. `year` is there for "Mon Jul 13 15:00:00 2026".
DATE_AND_CLOCK = (
    "(?i)^(?P<date>.*?)(?:(?:[\\s\u00a0\u3000,_t日]+|^)"
    r"(?P<clock>(?:上午|下午|凌晨|早上|晚上)?\s*\d\d?(?:[:：时点h]|\s?[ap]m).*?)(?P<year> (?:19|20)\d\d)?)?$"
)
_ISO_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:[\d:.Z+-]{2,24})", re.ASCII)
# English, French, German and Spanish, by their shortest distinct beginnings.
_MONTHS = (
    "jan|ene", "feb|f[eé]v", "mar|m[aä]r|mrz", "apr|avr|abr", "ma[yi]", "jun|juin",
    "jul|juil", "aug|ao[uû]|ago", "sep", "o[ck]t", "nov", "d[eé][cz]|dic",
)  # fmt: skip
_WEEKDAY = re.compile(r"(星期|周)[一二三四五六日天]|\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(at?|of)\b")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|t$)|[年月日号]")
_CLOCK = re.compile(
    r"(?P<half>上午|下午|凌晨|早上|晚上)?\s*(?P<hour>\d{1,2})"
    r"(?:[:时点h](?:(?P<minute>\d{1,2})(?:[:分](?:(?P<second>\d{1,2}(?:[.,]\d+)?)秒?)?)?)?)?"
    r"\s*(?P<suffix>[ap]\.?\s?m\.?|上午|下午)?\s*(?P<utc>z|utc|gmt)?\s*"
    # After an offset, the zone's name adds nothing.
    r"(?:(?P<sign>[-+])(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?(?:[ \[][a-z/_()]{3,40}\]?)?"
    r"|(?<=\s)\(?(?P<letters>[a-z]{2,4}t|msk|me[s]?z|wib|wita)\)?)?"
)
# Where the site's own time zone does not use a stamp's letters, they are looked up in these.
_ZONES_WITH_LETTERS = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"),
    *("Pacific/Honolulu", "Europe/Lisbon", "Europe/Paris", "Europe/Athens", "Europe/Moscow"),
    *("Africa/Johannesburg", "Asia/Shanghai", "Asia/Hong_Kong", "Asia/Seoul", "Asia/Tokyo", "Asia/Jakarta"),
    *("Australia/Perth", "Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland"),
)
_SAME_LETTERS = {"MEZ": "CET", "MESZ": "CEST"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class BadDateError(ValueError):
    """The message is a clause that follows the text at fault. `index` says which text that is."""

    def __init__(self, index: int, why: str) -> None:
        super().__init__(why)
        self.index = index


class AmbiguousDateError(BadDateError):
    """More than one order of day, month and year fits every date. The message lists them."""


class Clock(NamedTuple):
    seconds: float  # since midnight; timetables run past 24:00
    offset_s: float | None = None  # from UTC, if it is written in figures
    letters: str = ""  # a time zone's abbreviation, such as CDT


def split_stamp(text: str) -> tuple[str, str]:
    """The date and the clock. Either is empty if the text lacks it."""
    if usual := _ISO_STAMP.fullmatch(text):  # far quicker than the general pattern
        return usual[1], usual[2]
    found = re.match(DATE_AND_CLOCK, plain(text)) if len(text) <= MAX_CHARACTERS else None
    return (found["date"] + (found["year"] or ""), found["clock"] or "") if found else ("", "")


@lru_cache(maxsize=512)
def date_readings(text: str) -> dict[str, int]:
    """The day since 1970 that the text means, under each of ORDERS that fits it."""
    text = _FILLER.sub(" ", _WEEKDAY.sub(" ", text.lower()))
    numbers, words = re.findall(r"[0-9]+", text), re.findall(r"[^\W\d_]+", text)
    day = None
    if words:
        months = [str(index + 1) for index, name in enumerate(_MONTHS) if re.match(name, words[-1])]
        if months and len(numbers) == 2 and len(words) <= 2:
            first, last = numbers
            day = _day(first, months[0], last) if len(first) == 4 else _day(last, months[0], first)
    elif len(numbers) == 1 and len(numbers[0]) == 8:
        day = _day(numbers[0][:4], numbers[0][4:6], numbers[0][6:])
    elif len(numbers) == 1 and len(numbers[0]) == 5:
        day = int(numbers[0]) - SERIAL_OF_1970
    elif len(numbers) == 3 and len(numbers[0]) == 4:
        day = _day(*numbers)
    elif len(numbers) == 3:
        days = {order: _day(*(numbers[order.index(part)] for part in "ymd")) for order in ORDERS}
        return {order: day for order, day in days.items() if day is not None}
    return {} if day is None else dict.fromkeys(ORDERS, day)


def _day(year: str, month: str, day: str) -> int | None:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return (date(century + int(year), int(month), int(day)) - _EPOCH.date()).days
    except ValueError:
        return None


def order_in(heading: str) -> str | None:
    """The order that a heading such as "Date (dd/mm/yyyy)" states."""
    order = re.sub(r"(.)\1+", r"\1", "".join(re.findall("dd|mm|yy", heading.lower())))[:3]
    return order if order in ORDERS else None


def date_order(texts: Sequence[str], allowed: Sequence[str] = ORDERS) -> str:
    """The order that fits all these dates. Raises BadDateError if none does, or two that differ."""
    readings, orders = [date_readings(text) for text in texts], list(allowed)
    for index, reading in enumerate(readings):
        if not reading:
            raise BadDateError(index, "is not a date; write it as 2026-07-13 08:05")
        if not (fitting := [order for order in orders if order in reading]):
            raise BadDateError(index, f"does not fit the order {orders[0]}; write all dates as 2026-07-13")
        orders = fitting
    if "dmy" in orders and any(re.match(r"\d\d?\.\d\d?\.\d{4}", text) for text in texts):
        return "dmy"  # nobody writes the month first with dots
    days = {order: [reading[order] for reading in readings] for order in orders}
    spans = {order: max(found, default=0) - min(found, default=0) for order, found in days.items()}
    if spans.get("ymd", 0) > 300 + min(spans.values()):
        del days["ymd"]  # it would turn each day into a year
    for index, meanings in enumerate(zip(*days.values(), strict=True)):
        if len(set(meanings)) > 1:
            raise AmbiguousDateError(index, " or ".join(days))
    return next(iter(days))


@lru_cache(maxsize=512)
def parse_clock(text: str) -> Clock:
    """Raises ValueError for a text that is no time of day."""
    if re.fullmatch(r"0?[.,]\d+", text):
        return Clock(round(float(text.replace(",", ".")) * DAY_S))  # a spreadsheet's part of a day
    text = re.sub(r"^(\d\d?)\.?(\d\d)(?:\.?(\d\d))?(?=$|[z+])", r"\1:\2:\3", text.lower())
    found = _CLOCK.fullmatch(text)
    if not found:
        raise ValueError(text)
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    second = float((found["second"] or "0").replace(",", "."))
    if (half := found["half"] or found["suffix"]) and hour <= 12:
        hour = hour % 12 + (12 if half[0] in "p下晚" else 0)
    if hour > 47 or minute > 59 or second >= 61 or int(found["hours"] or 0) > 14:
        raise ValueError(text)
    offset_s = 0 if found["utc"] else None
    if found["sign"]:
        offset_s = int(found["sign"] + "1") * (int(found["hours"]) * 3600 + int(found["minutes"] or 0) * 60)
    return Clock(hour * 3600 + minute * 60 + second, offset_s, (found["letters"] or "").upper())


def ticks_per_second(unix_time: float) -> float:
    """Whether a Unix time counts seconds, milliseconds, microseconds or nanoseconds."""
    return 1.0 if unix_time < 1e11 else 1e3 if unix_time < 1e14 else 1e6 if unix_time < 1e17 else 1e9


def local_meanings(wall_s: float, timezone: ZoneInfo) -> tuple[float, float]:
    """A wall-clock time in Unix seconds, by the offsets before and after a change of the clocks.

    They are equal on most days, ascend in the hour that comes twice, and descend in the hour that is skipped.
    """
    moment = (_EPOCH + timedelta(seconds=wall_s)).replace(tzinfo=timezone)
    return moment.timestamp(), moment.replace(fold=1).timestamp()


def zone_of_letters(letters: Sequence[str], day: int, timezone: str | None) -> str:
    """The time zone that uses all these abbreviations around that day: the site's own, if it does.

    So CST is Chicago's in Chicago and Shanghai's in Shanghai. Raises ValueError, with a clause that can
    follow the stamp, if the letters belong to no zone or to several.
    """
    wanted = {_SAME_LETTERS.get(each, each) for each in letters}
    own = _abbreviations(timezone, day) if timezone else {}
    users = [zone for zone in _ZONES_WITH_LETTERS if wanted <= _abbreviations(zone, day).keys()]
    # The time zone database has only figures for Singapore or Dubai, where devices write SGT and GST.
    has_no_letters = all(name[0] in "+-" for name in own)
    if timezone and (wanted <= own.keys() or (has_no_letters and not users)):
        return timezone
    if len(users) == 1:
        return users[0]
    options = " or ".join(f"--timezone {zone}" for zone in users) or "the --timezone that uses these letters"
    doubt = f"which {timezone} does not use" if timezone else "which could be of several places"
    raise ValueError(f"is in {'/'.join(letters)}, {doubt}; give {options}")


def offset_of_letters(letters: str, day: int, timezone: str | None) -> float | None:
    """Seconds ahead of UTC. EST is −5 h in July too. None if the letters just mean the site's local time."""
    zone = zone_of_letters([letters], day, timezone)
    return _abbreviations(zone, day).get(_SAME_LETTERS.get(letters, letters))


@lru_cache(maxsize=512)
def _abbreviations(timezone: str, day: int) -> dict[str, float]:
    """Those in use within half a year of the day, with their offsets. The day's own come last, and so win."""
    days = (min(max(day + shift, 0), SERIALS[1]) for shift in (-182, 182, -91, 91, 0))
    moments = (datetime.fromtimestamp(each * DAY_S, ZoneInfo(timezone)) for each in days)
    return {
        (each.tzname() or "+").upper(): (each.utcoffset() or timedelta()).total_seconds() for each in moments
    }


def stamp_meanings(text: str, timezone: ZoneInfo, order: str) -> tuple[float, float, bool]:
    """One stamp as `local_meanings` gives it, and whether it named no time zone. Raises ValueError."""
    date_text, clock_text = split_stamp(text)
    day, clock = date_readings(date_text).get(order), parse_clock(clock_text)
    if day is None or clock.seconds > DAY_S or not 0 <= day < SERIALS[1]:
        raise ValueError(text)
    wall_s = day * DAY_S + clock.seconds
    offset_s = offset_of_letters(clock.letters, day, timezone.key) if clock.letters else clock.offset_s
    if offset_s is None:
        return *local_meanings(wall_s, timezone), True
    return wall_s - offset_s, wall_s - offset_s, False
