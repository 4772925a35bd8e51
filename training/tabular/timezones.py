"""The time zone that a heading or a title states, as in "time (America/Chicago)" or "Date-Time (EST)"."""

import re
from contextlib import suppress
from dataclasses import replace
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.core.dates import offset_of_letters, parse_clock, zone_of_letters
from edge_agent.core.numbers import plain
from training.tabular.stamps import Stamps

_REGION = r"\b(?:Africa|America|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US)/[\w/+-]+"
_OFFSET = r"(?i)(?:utc|gmt)\s*([-+]\s?\d[\d:]*)?"
_LETTERS = r"\b(?:[A-Z]{1,2}[SD]T|[CEW]ET|MES?Z|MSK|HKT|WIB)\b"
_NOT_LETTERS = {"DST", "LST", "LAST", "TEST", "POST", "HOST", "LIST", "HIST", "BEST", "WET"}
_SPELLED = r"(?i)\b(eastern|central|mountain|pacific) (standard|daylight) time"
_NAMED = {
    r"(?i:eastern time)|\(ET\)": "America/New_York",
    r"(?i:central time)|\(CT\)": "America/Chicago",
    r"(?i:mountain time)|\(MT\)": "America/Denver",
    r"(?i:pacific time)|\(PT\)": "America/Los_Angeles",
    r"(?i)beijing|china standard|北京时间|中国标准时间": "Asia/Shanghai",
}


def in_stated_zone(stamps: Stamps, text: str) -> Stamps | None:
    """The stamps in the zone that the text states, or None if it states none.

    Raises ValueError, with a clause that can follow the text, for a zone that cannot be told.
    """
    text = plain(text)
    if found := re.search(_REGION, text):
        try:
            ZoneInfo(found[0])
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"names the unknown time zone {found[0]!r}; correct it") from None
        return replace(stamps, timezone=found[0])
    if zone := next((zone for pattern, zone in _NAMED.items() if re.search(pattern, text)), None):
        return replace(stamps, timezone=zone)
    letters = [each for each in re.findall(_LETTERS, text) if each not in _NOT_LETTERS]
    letters += [f"{region[0]}{season[0]}T".upper() for region, season in re.findall(_SPELLED, text)]
    offset = re.search(_OFFSET, text)
    if offset and (offset[1] or not letters):
        with suppress(ValueError):
            return stamps.at_offset(parse_clock(f"0:00 utc{(offset[1] or '').replace(' ', '')}").offset_s)
    if offset and letters == ["BST"]:
        return replace(stamps, timezone="Europe/London")  # "GMT/BST"
    return _by_letters(stamps, list(dict.fromkeys(letters))) if letters else None


def _by_letters(stamps: Stamps, letters: list[str]) -> Stamps:
    """EST/EDT follows the clocks. EST alone is −5 h all year, unless the stamps show a clock change."""
    day = int(np.median(stamps.seconds[:: max(1, len(stamps.seconds) // 1_000)]) // DAY_S)
    local = replace(stamps, timezone=zone_of_letters(letters, day, stamps.timezone))
    offset_s = offset_of_letters(letters[0], day, local.timezone) if len(letters) == 1 else None
    if offset_s is None:
        return local
    fixed = stamps.at_offset(offset_s)
    return local if _regularity(local.in_utc()) > _regularity(fixed.in_utc()) else fixed


def _regularity(times: Floats) -> tuple[int, int]:
    """Higher for fewer stamps lost or doubled, and then for fewer gaps."""
    distinct = np.unique(times[np.isfinite(times)])
    gaps = np.diff(distinct)
    return len(distinct), -int(np.count_nonzero(gaps > 1.5 * np.median(gaps))) if gaps.size else 0
