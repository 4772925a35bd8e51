"""What is known of a day without its count: its place in the calendar, and its weather."""

import re
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Ints
from edge_agent.core.calendar import EPOCH, Calendar, country_calendar
from training.passengers.ridership.weather import CLOUDY

MARGIN_DAYS = 60  # of calendar on each side, so that no fact depends on where the table ends
FAR_DAYS = 15
_STAND_IN = re.compile(r"substituted|observed|\bEve\b")


@dataclass(frozen=True)
class Facts:
    table: pd.DataFrame
    offsets: dict[str, Ints]  # for each holiday, every day's distance from its nearest first day


def day_facts(daily: pd.DataFrame, country: str | None) -> Facts:
    days = np.arange(daily.index[0] - MARGIN_DAYS, daily.index[-1] + 1 + MARGIN_DAYS)
    inner = slice(MARGIN_DAYS, -MARGIN_DAYS)
    table = _calendar_facts(days, Calendar(country=country))[inner].set_axis(daily.index)
    offsets = {
        name: _from_nearest(days[inner], firsts) for name, firsts in _first_days(days, country).items()
    }
    return Facts(table.join(_weather_facts(daily)).astype(float), offsets)


def _calendar_facts(days: Ints, calendar: Calendar) -> pd.DataFrame:
    """A spell is a run of working days or of days off. A break is a spell off that holds a holiday."""
    working, holiday = calendar.is_workday(days), pd.Series(calendar.is_named_holiday(days))
    spells = holiday.groupby(np.append(0, np.cumsum(working[1:] != working[:-1])))
    in_break = spells.transform("any") & ~working
    length = spells.transform("size")
    break_day, break_length = pd.Series(days).where(in_break), length.where(in_break)
    since = (days - break_day.ffill()).fillna(FAR_DAYS).clip(upper=FAR_DAYS)
    until = (break_day.bfill() - days).fillna(FAR_DAYS).clip(upper=FAR_DAYS)
    return pd.DataFrame(
        {
            "working": working,
            "weekday": calendar.weekday(days),
            "day_of_year": pd.to_datetime(days, unit="D").day_of_year,
            "holiday": holiday,
            "in_break": in_break,
            "spell_length": length,
            "spell_done": spells.cumcount(),
            "spell_left": spells.cumcount(ascending=False),
            "since_break": since,
            "until_break": until,
            "last_break_length": break_length.ffill().where(since < FAR_DAYS, 0),
            "next_break_length": break_length.bfill().where(until < FAR_DAYS, 0),
        }
    )


def _weather_facts(daily: pd.DataFrame) -> pd.DataFrame:
    """A day without weather is taken as cloudy, and as warm as the week before."""
    lately = daily[["high", "low"]].shift().rolling(7, min_periods=1).mean().ffill()
    high, low = (daily[name].fillna(lately[name]) for name in ("high", "low"))
    night = daily["night"].fillna(daily["day"]).fillna(CLOUDY)
    return pd.DataFrame(
        {
            "day": daily["day"].fillna(night),
            "night": night,
            "last_night": night.shift(fill_value=CLOUDY),
            "high": high.fillna(20),
            "temperature": ((high + low) / 2).fillna(15),
            "range": (high - low).fillna(10),
            "warming": (high - lately["high"]).fillna(0),
        }
    )


def _first_days(days: Ints, country: str | None) -> dict[str, list[int]]:
    """Holidays that follow the moon or a weekday are lined up by name, not by date."""
    firsts: dict[str, list[int]] = {}
    for day in days.tolist():
        for name in country_calendar(country).get_list(EPOCH + timedelta(day)) if country else ():
            if not _STAND_IN.search(name) and day - firsts.get(name, [day - 365])[-1] > 20:
                firsts.setdefault(name, []).append(day)
    return firsts


def _from_nearest(days: Ints, firsts: list[int]) -> Ints:
    distances = days[:, None] - np.array(firsts)
    return np.asarray(distances[np.arange(len(days)), np.abs(distances).argmin(axis=1)], np.int64)
