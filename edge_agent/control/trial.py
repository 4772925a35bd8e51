"""A trial's schedule: on which days the agent runs the plant, and on which the plant's own control does.

It is a randomised switchback. Time is cut into periods of a few days, and the periods into pairs. A coin
decides which period of a pair is the agent's, so the season favours neither side. The next seven pairs mirror
each seven that were drawn, so both sides get every weekday equally often.

A trial day runs from the switching hour to the next, and bears the date on which most of it falls. All
systems of a station that are on trial switch together. Nothing here imports numpy.
"""

import random
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from itertools import count, takewhile
from typing import Annotated, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from edge_agent.core.schema import Strict

AGENT, LOCAL = "A", "L"
PAIRS_DRAWN = 7  # after so many, the periods start on the same weekdays again
BLOCKS = 16  # of drawn and mirrored pairs: with 3-day periods, the order repeats after 3.7 years


class TrialSettings(Strict):
    period_days: int = Field(3, ge=1, le=14, strict=True, description="The shortest time between switches.")
    settling_days: int = Field(
        1,
        ge=0,
        strict=True,
        description="Days after a switch that are left out, as the building still holds the other "
        "side's heat.",
    )
    switch_hour: int = Field(
        22, ge=0, le=23, strict=True, description="In local time. Choose one before the night's pre-cooling."
    )
    seed: int | None = Field(None, strict=True, description="Makes the draw repeatable.")

    @model_validator(mode="after")
    def _leaves_a_day(self) -> Self:
        if self.settling_days >= self.period_days:
            raise ValueError("settling_days leaves no day of a period to measure; raise period_days")
        return self


class Conduct(StrEnum):
    """How a step of a trial went for a system. The values are stored."""

    FOLLOWED = "followed"
    HELD = "held"  # an interlock or stale sensors kept the agent from commanding, or would have
    EVENT = "event"
    OVERRIDDEN = "overridden"  # the plant did not obey


class TrialDay(NamedTuple):
    date: date
    start: int  # Unix seconds
    end: int
    period: int
    is_agents: bool
    is_settling: bool


class Trial(Strict):
    format: Literal[1] = 1
    settings: TrialSettings
    timezone: str
    drawn_at: int
    order: Annotated[str, Field(pattern=f"^[{AGENT}{LOCAL}]+$")]  # a letter for each period

    def day(self, number: int) -> TrialDay:
        """Day 0 is the one on which the trial was drawn."""
        period, days_in = divmod(number, self.settings.period_days)
        side, before = (self.order[each % len(self.order)] for each in (period, period - 1))
        # Day 0 is a part of a day, so it is never measured.
        is_settling = number <= 0 or (
            days_in < self.settings.settling_days and (side != before or period == 0)
        )
        day = self._date_at(self.drawn_at) + timedelta(days=number)
        start, end = self._start_of(day), self._start_of(day + timedelta(days=1))
        return TrialDay(day, start, end, period, side == AGENT, is_settling)

    def number_at(self, now: int) -> int:
        return (self._date_at(now) - self._date_at(self.drawn_at)).days

    def days(self, start: int, end: int) -> Iterator[TrialDay]:
        """Those that overlap the span."""
        numbers = count(max(self.number_at(start), 0))
        return takewhile(lambda day: day.start < end, map(self.day, numbers))

    def next_switch(self, now: int) -> int:
        today = self.number_at(now)
        side = self.day(today).is_agents
        return next(day.start for day in map(self.day, count(today)) if day.is_agents != side)

    def _date_at(self, now: int) -> date:
        day = datetime.fromtimestamp(now, ZoneInfo(self.timezone)).date() + timedelta(days=1)
        while self._start_of(day) > now:
            day -= timedelta(days=1)
        return day

    def _start_of(self, day: date) -> int:
        hour = self.settings.switch_hour
        begins_on = day - timedelta(days=hour > 12)
        return int(datetime.combine(begins_on, time(hour), ZoneInfo(self.timezone)).timestamp())


def draw(settings: TrialSettings, timezone: str, now: int) -> Trial:
    coin, order = random.Random(settings.seed), ""
    for _ in range(BLOCKS):
        pairs = [coin.choice((AGENT + LOCAL, LOCAL + AGENT)) for _ in range(PAIRS_DRAWN)]
        order += "".join(pairs) + "".join(pair[::-1] for pair in pairs)
    return Trial(settings=settings, timezone=timezone, drawn_at=now, order=order)
