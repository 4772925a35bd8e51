"""A site's local time and working days, for arrays of Unix seconds."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Ints
from edge_agent.core.errors import ConfigError

if TYPE_CHECKING:
    from holidays import HolidayBase

DAY_S = 86_400
EPOCH = date(1970, 1, 1)
# Each year's breaks are decreed the autumn before, with weekend days that are worked to make up for them.
DECREED_YEARLY = {"CN", "CHN"}
CALENDAR_NOTICE_DAYS = 14  # before such a year begins, if it is not known
QUARTER_HOUR_S = 900  # every zone changes its clocks on a quarter of a UTC hour


@cache
def country_calendar(country: str) -> "HolidayBase":
    import holidays  # 1 MB that a station with no country never needs

    try:
        return holidays.country_holidays(country.upper(), language="en_US")
    except NotImplementedError:
        raise ConfigError(f"no holidays are known for country {country!r}; use a code such as CN") from None


@lru_cache(maxsize=4096)
def _day_kind(country: str, day: int) -> tuple[bool, bool, bool]:
    """Whether it is a holiday, a working day, and a holiday that the calendar names."""
    calendar, when = country_calendar(country), EPOCH + timedelta(days=day)
    named, working = when in calendar, calendar.is_working_day(when)
    if named or working or country.upper() not in DECREED_YEARLY:
        return named, working, named
    # The calendar leaves out the weekend days of a break. Such a day has a named one at most two days off.
    for side in (-1, 1):
        near, far = (when + timedelta(days=side * count) for count in (1, 2))
        if near in calendar or (far in calendar and not calendar.is_working_day(near)):
            return True, False, False
    return False, False, False


@lru_cache(maxsize=64)
def _day_kinds(country: str, first: int, last: int) -> NDArray[np.bool_]:
    """`_day_kind` of each day from `first` to `last`, shaped (days, 3)."""
    return np.array([_day_kind(country, day) for day in range(first, last + 1)])


def unknown_year(country: str | None, day: int) -> str | None:
    """What is wrong and what to do, if the breaks of this day's year are not known."""
    if not country or country.upper() not in DECREED_YEARLY:
        return None
    year = (EPOCH + timedelta(days=day)).year
    if year <= _last_decreed_year(country):
        return None
    return (
        f"the breaks and make-up working days of {year} in {country.upper()} are not known, only the "
        "statutory days; run the installer again, or upgrade the holidays package"
    )


@cache
def _last_decreed_year(country: str) -> int:
    import holidays

    calendar = holidays.country_holidays(country.upper(), years=range(2020, 2060))
    return max(day.year for day in calendar.weekend_workdays)


@lru_cache(maxsize=8192)
def _offset(timezone: str, seconds: int) -> int:
    return int(
        (datetime.fromtimestamp(seconds, ZoneInfo(timezone)).utcoffset() or timedelta()).total_seconds()
    )


@lru_cache(maxsize=64)
def _daily_offsets(timezone: str, first: int, last: int) -> Ints:
    """The UTC offset at the start of each day from `first` to `last`. Only one, if they are all the same."""
    offsets = [_offset(timezone, day * DAY_S) for day in range(first, last + 1)]
    return np.array(offsets[:1] if len(set(offsets)) == 1 else offsets)


@dataclass(frozen=True)
class Calendar:
    timezone: str = "UTC"
    country: str | None = None

    def local(self, times: Ints) -> Ints:
        """Wall-clock seconds since 1970: `// DAY_S` is the local day, `% DAY_S` the time of day."""
        if not times.size:
            return times
        first = int(times.min()) // DAY_S
        daily = _daily_offsets(self.timezone, first, int(times.max()) // DAY_S + 1)
        if daily.size == 1:
            return np.asarray(times + daily, dtype=np.int64)
        days = times // DAY_S
        offsets = daily[days - first]
        changing = offsets != daily[days - first + 1]
        quarters = times[changing] // QUARTER_HOUR_S * QUARTER_HOUR_S
        offsets[changing] = [_offset(self.timezone, quarter) for quarter in quarters.tolist()]
        return np.asarray(times + offsets, dtype=np.int64)

    @staticmethod
    def weekday(days: Ints) -> Ints:
        """Monday is 0. Days are local days since 1970."""
        return (days + 3) % 7

    def is_holiday(self, days: Ints) -> NDArray[np.bool_]:
        return self._kinds(self.country, days)[..., 0] if self.country else np.zeros(days.shape, bool)

    def is_named_holiday(self, days: Ints) -> NDArray[np.bool_]:
        """Without the weekend days that only belong to a break."""
        return self._kinds(self.country, days)[..., 2] if self.country else np.zeros(days.shape, bool)

    def is_workday(self, days: Ints) -> NDArray[np.bool_]:
        """Counts make-up working weekends, where the country has them."""
        return self._kinds(self.country, days)[..., 1] if self.country else self.weekday(days) < 5

    @staticmethod
    def _kinds(country: str, days: Ints) -> NDArray[np.bool_]:
        if not days.size:
            return np.zeros((*days.shape, 3), bool)
        first = int(days.min())
        return _day_kinds(country, first, int(days.max()))[days - first]
