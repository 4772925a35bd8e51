"""Counts with a row a day and a column an hour, as operators publish them, turned into a row a count.

A heading such as H07, 07:00, 7 AM, 07-08 or 7时 gives the start of its column's interval. Headings that run
from 1 to 24 give the ends. Hours that go on past midnight belong to the next date.
"""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from edge_agent.core.arrays import Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.numbers import plain
from training.passengers.inputs import amounts
from training.tabular.headings import Choice
from training.tabular.tables import Table

MIN_COLUMNS = 6
MIN_LAST_HOUR = 20  # bare numbers that end sooner are more likely to be gates or stations
_HEADING = re.compile(
    r"(?i)(?:(?:h|hr|hour|he|std)[ _]?)?(?P<hour>\d\d?)(?::?(?P<minute>[0-5]\d)(?::00)?)?\s*"
    r"(?P<mark>[ap]\.?m\.?|hrs?|h|uhr|[时点時시])?\s*"
    r"(?P<end>(?:[-–~_至到]|to)\s*\d.*?(?P<end_half>[ap]m)?)?"
)


def stacked_hours(table: Table, timezone: str | None) -> Table:
    """With `time` and `passengers` in place of the date and the hours. Other tables stay as they are."""
    starts = _interval_starts(table.names)
    if not starts:
        return table
    date, *clock = table.time_columns()
    if clock or (table.stamps(date, role="date").seconds % DAY_S).any():
        return table  # its rows have times of day, so the headings are names
    wall = (table.dates(date)[:, None] * DAY_S + np.array(list(starts.values()))).ravel()
    counts = np.column_stack([amounts(table, name) for name in starts]).ravel()
    labels = {name: cells for name, cells in table.cells.items() if name not in (*starts, date)}
    long = replace(table, cells=labels).take(np.repeat(np.arange(len(table)), len(starts)))
    times = pa.chunked_array([np.datetime_as_string(wall.astype("datetime64[s]"))])
    cells = {name: cells for name, cells in long.cells.items() if not _is_total(name)}
    choices = [choice for choice in table.choices if choice.role not in ("time", "date", "passengers")]
    choices.append(Choice("passengers", "passengers"))
    long = replace(
        long, cells={**cells, "time": times, "passengers": pa.chunked_array([counts])}, choices=choices
    )
    # The hour that the clocks skip has its column like any other, with nothing in it.
    return long.where(np.isfinite(long.dated(timezone).in_utc()) | (counts > 0))


def _is_total(name: str) -> bool:
    return bool(re.search(r"(?i)total|sum|passengers|time|合计|总计|합계", name))


def _interval_starts(names: list[str]) -> dict[str, int]:
    """Seconds after the date's midnight, for each column of hours. Empty unless they are evenly spaced."""
    found = {name: match for name in names if (match := _HEADING.fullmatch(plain(name)))}
    if len(found) < MIN_COLUMNS:
        return {}
    seconds: Ints = np.array([_seconds(match) for match in found.values()])
    seconds += DAY_S * np.append(0, np.cumsum(np.diff(seconds) < 0))
    step_s = int(seconds[1] - seconds[0])
    is_bare = all(name.isdigit() for name in found)
    if (np.diff(seconds) != step_s).any() or not 0 < step_s * len(found) <= DAY_S:
        return {}
    if is_bare and seconds[-1] < MIN_LAST_HOUR * 3_600:
        return {}
    is_ranges = any(match["end"] for match in found.values())
    if (seconds[0], seconds[-1]) == (step_s, DAY_S) and not is_ranges:
        seconds -= step_s
    return dict(zip(found, seconds.tolist(), strict=True))


def _seconds(heading: re.Match[str]) -> int:
    hour, half = int(heading["hour"]), (heading["mark"] or "").lower()[:1]
    if half not in ("a", "p") and heading["end_half"]:
        # "7-8 AM" names only the end's half of the day, and "11-12 PM" starts in the other.
        half = heading["end_half"].lower()[0]
        if hour < 12 and re.search(r"\b12(:00)?\s*[ap]", heading["end"].lower()):
            half = "p" if half == "a" else "a"
    if half in ("a", "p"):
        hour = hour % 12 + (12 if half == "p" else 0)
    return hour * 3_600 + int(heading["minute"] or 0) * 60
