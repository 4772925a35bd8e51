"""Times as an operator types them: a time of day, a date, or both, in the station's time zone."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from edge_agent.core.dates import DAY_S, local_meanings, parse_clock, split_stamp
from edge_agent.core.errors import UserError
from edge_agent.core.tables import unix_seconds

_LENGTH = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*(days?|d|hours?|h|minutes?|mins?|m)\s*")
_UNIT_S = {"d": DAY_S, "h": 3_600, "m": 60}
_DAY_WORDS = {"yesterday": -1, "today": 0, "tomorrow": 1}


def span(start: str | None, end: str | None, length: str | None, timezone: str, now: int) -> tuple[int, int]:
    """With times of day alone, it is the first such span that has not ended.

    So 22:00 to 01:30 is tonight's, and is still so at half past midnight. A date alone is the whole day.
    """
    if (end is None) == (length is None):
        raise UserError("an event ends by itself; give either --until or --for")
    zone = ZoneInfo(timezone)
    for first in _meanings("--from", start or "now", zone, now):
        if end is None:
            last = first + _seconds(length or "")
        else:
            ends = _meanings("--until", end, zone, now, day_of=first, whole_day=True)
            last = next((each for each in ends if each > first), ends[-1])
        if last > now:
            break
    return first, last


def past_time(text: str, timezone: str, now: int) -> int:
    """A time of day alone is the last time that it was."""
    meanings = _meanings("--at", text, ZoneInfo(timezone), now)
    if meanings[0] > now:
        raise UserError(f"--at: {text} is still to come; the plan topic and Grafana show what is planned")
    return max(each for each in meanings if each <= now)


def _meanings(
    option: str, text: str, zone: ZoneInfo, now: int, day_of: int | None = None, whole_day: bool = False
) -> list[int]:
    """In order. A time of day alone has three: on the day of `day_of`, and on the days either side."""
    word, _, rest = (text := text.strip()).lower().partition(" ")
    if word == "now" and not rest:
        return [now]
    if word in _DAY_WORDS:
        text = f"{datetime.fromtimestamp(now, zone).date() + timedelta(days=_DAY_WORDS[word])} {rest}".strip()
    date, clock = split_stamp(text)
    with suppress(ValueError):
        if not date and (time := parse_clock(clock)).offset_s is None and not time.letters:
            moment = datetime.fromtimestamp(day_of or now, zone)
            day = int(moment.timestamp() + (moment.utcoffset() or timedelta()).total_seconds()) // DAY_S
            return [
                int(local_meanings(each * DAY_S + time.seconds, zone)[0]) for each in range(day - 1, day + 2)
            ]
    try:
        return [int(unix_seconds(text if clock else f"{text} {24 * whole_day:02}:00", zone))]
    except ValueError as error:
        raise UserError(f"{option}: {str(error).replace(f'{text} {24 * whole_day:02}:00', text)}") from None


def _seconds(length: str) -> int:
    text = length.strip().lower()
    if not text or _LENGTH.sub("", text):
        raise UserError(f"--for: cannot read {length[:40]!r}; write it like 90min, 2h30m or 3d")
    return round(sum(float(count) * _UNIT_S[unit[0]] for count, unit in _LENGTH.findall(text)))
