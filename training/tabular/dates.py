"""The spellings of a date and of a time of day."""

import re
from collections.abc import Sequence
from datetime import date

from edge_agent.core.calendar import EPOCH

ORDERS = ("dmy", "mdy", "ymd")
SERIAL_OF_1970 = 25_569  # spreadsheets count days from the end of 1899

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
    r"\s*(?P<suffix>[ap]\.?\s?m\.?|上午|下午)?\s*"
    r"(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[-+])(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?(?: [a-z]{3,5})?)?"
)


class BadDateError(ValueError):
    def __init__(self, index: int, why: str) -> None:
        super().__init__(why)
        self.index = index


class AmbiguousDateError(BadDateError):
    """More than one order of day, month and year fits every date."""


def _day(year: str, month: str, day: str) -> int | None:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return (date(century + int(year), int(month), int(day)) - EPOCH).days
    except ValueError:
        return None


def _readings(text: str) -> dict[str, int]:
    """The day that the text means under each order that fits it."""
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


def parse_dates(texts: Sequence[str], order: str | None = None) -> list[int]:
    """Days since 1970. One order of day and month must fit them all, and only one."""
    readings = [_readings(text) for text in texts]
    orders = [order] if order else list(ORDERS)
    for index, reading in enumerate(readings):
        if not reading:
            raise BadDateError(index, "is not a date; write it as 2026-07-13 08:05")
        if not (fitting := [order for order in orders if order in reading]):
            raise BadDateError(index, f"does not fit the order {orders[0]}; write all dates as 2026-07-13")
        orders = fitting
    if "dmy" in orders and any(re.match(r"\d\d?\.\d\d?\.\d{4}", text) for text in texts):
        orders = ["dmy"]  # nobody writes the month first with dots
    days = {order: [reading[order] for reading in readings] for order in orders}
    spans = {order: max(found, default=0) - min(found, default=0) for order, found in days.items()}
    if spans.get("ymd", 0) > 300 + min(spans.values()):
        del days["ymd"]  # it would turn each day into a year
    for index, meanings in enumerate(zip(*days.values(), strict=True)):
        if len(set(meanings)) > 1:
            raise AmbiguousDateError(index, " or ".join(days))
    return next(iter(days.values()))


def parse_clock(text: str) -> tuple[float, float]:
    """Seconds since midnight, and the offset from UTC in seconds or NaN. Timetables run past 24:00."""
    if re.fullmatch(r"0?[.,]\d+", text):
        return round(float(text.replace(",", ".")) * 86_400), float("nan")  # a spreadsheet's part of a day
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
    offset = 0.0 if found["utc"] else float("nan")
    if found["sign"]:
        offset = int(found["sign"] + "1") * (int(found["hours"]) * 3600 + int(found["minutes"] or 0) * 60)
    return hour * 3600 + minute * 60 + second, offset
