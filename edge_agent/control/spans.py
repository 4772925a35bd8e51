"""How the config writes spans of the day and of the year. Opening hours, bands and tariffs share them."""

import re
from datetime import date
from typing import Annotated

from pydantic import AfterValidator

DAY_MINUTES = 1440
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def span_minutes(text: str) -> tuple[int, int]:
    """Minutes after local midnight. A span that runs past midnight ends beyond 1440."""
    found = re.fullmatch(r"\s*(\d{1,2}):([0-5]\d)\s*[-–]\s*(\d{1,2}):([0-5]\d)\s*", text)
    start, end = (int(found[at]) * 60 + int(found[at + 1]) for at in (1, 3)) if found else (0, 0)
    if start == end or start >= DAY_MINUTES or end > DAY_MINUTES:
        raise ValueError('write a span as "05:00-24:00" or "05:30-01:00"; all day is "00:00-24:00"')
    return start, end if end > start else end + DAY_MINUTES


def _span(text: str) -> str:
    span_minutes(text)
    return text


def _month_day(text: str) -> str:
    try:
        return date.fromisoformat(f"2000-{text}").strftime("%m-%d")
    except ValueError:
        raise ValueError('write a month and a day, as in "06-15"') from None


def in_season(day: date, first: str, last: str) -> bool:
    """Both ends are included, and a season may span the new year."""
    text = f"{day.month:02}-{day.day:02}"
    return first <= text <= last if first <= last else text >= first or text <= last


Spans = tuple[Annotated[str, AfterValidator(_span)], ...]
MonthDay = Annotated[str, AfterValidator(_month_day)]
