"""A tariff as a bill states it: prices by period, demand charges, billing dates and the price of fuel.

Prices and demand charges say when they apply in one way, `When`. `tariff.py` computes with them. Nothing
here imports numpy, because `edge-agent status` loads it.
"""

from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from edge_agent.control.outlook_settings import DayAheadSettings
from edge_agent.control.spans import MonthDay, Spans, in_season
from edge_agent.control.urdb import with_urdb
from edge_agent.core.schema import Strict, beside_file

MAX_PERIODS = 1_000
MAX_DEMAND_CHARGES = 100
MAX_BILLING_DAYS = 100  # a longer gap between two meter readings is a mistyped date


def _hourly(prices: object) -> object:
    if isinstance(prices, list | tuple) and len(prices) != 24:
        raise ValueError("give one price, or 24 for the local hours from midnight")
    return prices if isinstance(prices, list | tuple) else (prices,) * 24


Price = Annotated[float, Field(ge=-1e7, le=1e7)]
Prices = Annotated[tuple[Price, ...], BeforeValidator(_hourly)]
Month = Annotated[int, Field(ge=1, le=12)]
Date = Annotated[date, Field(ge=date(1971, 1, 1), le=date(2999, 12, 31))]
DayKind = Literal[
    "working", "rest", "holiday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
]


class When(Strict):
    """Local times that meet every key given. A span past midnight covers both ends of the same day."""

    hours: Spans = Field(
        ("00:00-24:00",),
        min_length=1,
        description='The local times at which it applies, as in `["07:30-10:00"]`. A span past midnight '
        "covers both ends of the same day.",
    )
    days: tuple[DayKind, ...] | None = Field(
        None,
        min_length=1,
        description="The days on which it applies. A named weekday counts even on a holiday.",
    )
    months: tuple[Month, ...] | None = Field(
        None, min_length=1, description="A season of whole months, as in `[7, 8]`."
    )
    first: MonthDay | None = Field(
        None, description='The first day of a season given by dates, as in `"11-15"`.'
    )
    last: MonthDay | None = Field(None, description="The last day of that season, which is included.")

    @model_validator(mode="after")
    def _one_whole_season(self) -> Self:
        if (self.first is None) != (self.last is None):
            raise ValueError('a season needs both ends, as in first = "06-01" and last = "09-30"')
        if self.months and self.first:
            raise ValueError("give the season as months, or as first and last, but not both")
        return self

    def in_season(self, day: date) -> bool:
        if self.first and self.last:
            return in_season(day, self.first, self.last)
        return self.months is None or day.month in self.months


class Period(When):
    per_kwh: Price = Field(description="The price in this period. It may be negative.")


class DemandCharge(When):
    """A price on the billing period's highest mean power over an interval of the clock.

    `windows` serves a charge that has one peak over different hours on different days.
    """

    per_kw: float = Field(
        ge=0, le=1e7, description="The price of one kW of peak demand for one billing period."
    )
    interval_minutes: int = Field(
        15,
        ge=1,
        le=60,
        description="The interval over which the meter averages the power. It must divide an hour.",
    )
    windows: tuple[When, ...] = Field(
        (),
        max_length=24,
        description="Several sets of times that share one peak. With it, give the times only inside the "
        "windows.",
    )

    @field_validator("interval_minutes")
    @classmethod
    def _divides_an_hour(cls, minutes: int) -> int:
        if 60 % minutes:
            raise ValueError("must divide an hour evenly, as 15, 30 and 60 do")
        return minutes

    @model_validator(mode="after")
    def _windows_stand_alone(self) -> Self:
        limited = any(getattr(self, key) != field.default for key, field in When.model_fields.items())
        if self.windows and limited:
            raise ValueError("with windows, write the hours, days and season inside each window")
        return self

    @property
    def interval_s(self) -> int:
        return self.interval_minutes * 60

    @property
    def measured(self) -> tuple[When, ...]:
        return self.windows or (self,)


class Tariff(Strict):
    """The first of `periods` that covers a time gives its price, and `per_kwh` prices all other times.

    `demand` is None if the tariff says nothing of demand charges, and () if it says that there are none.
    The key `urdb` names a file that fills in the prices and the demand charges.
    """

    per_kwh: Prices = Field(
        (1.0,) * 24,
        description="The price where no period applies: one number, or 24 for the hours from midnight. It "
        "is required as soon as any other price is given.",
    )
    rest_day_per_kwh: Prices | None = Field(
        None, description="The same for weekends and holidays. The default is `per_kwh`."
    )
    periods: tuple[Period, ...] = Field(
        (),
        max_length=MAX_PERIODS,
        description="Time-of-use prices. The first entry that covers a time gives its price.",
    )
    demand: tuple[DemandCharge, ...] | None = Field(
        None,
        max_length=MAX_DEMAND_CHARGES,
        description="The demand charges. Write `[]` if the bill has none. Without this key, the plan stays "
        "under the peak that the rule would make.",
    )
    billing_day: int = Field(
        1,
        ge=1,
        le=31,
        description="The day of the month on which a billing period begins. In a shorter month it is the "
        "last day.",
    )
    billing_dates: tuple[Date, ...] = Field(
        (),
        description="The dates of the meter readings, in place of `billing_day`. Outside the list, the "
        "periods continue monthly.",
    )
    holidays: frozenset[Date] | None = Field(
        None,
        description="The supplier's own holidays. With them, working days are Monday to Friday except "
        "these dates.",
    )
    fuel_per_kwh: float | None = Field(
        None, ge=0, le=1e7, description="The price of one kWh of gas or district heat."
    )
    day_ahead: DayAheadSettings | None = Field(
        None,
        description="A feed of day-ahead prices. Where they are known, they replace the other energy prices.",
    )
    left_out: tuple[str, ...] = Field(
        (), description="Do not set this. The URDB import lists here the charges that it left out."
    )

    @model_validator(mode="before")
    @classmethod
    def _import(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict) or "urdb" not in given:
            return given
        keys = dict(given)
        if not isinstance(name := keys.pop("urdb"), str | Path):
            raise ValueError('urdb is the name of a file, as in urdb = "rate.json"')
        return with_urdb(keys, beside_file(Path(name), info))

    @field_validator("billing_dates")
    @classmethod
    def _follow_each_other(cls, dates: tuple[date, ...]) -> tuple[date, ...]:
        for earlier, later in pairwise(dates):
            if not 0 < (later - earlier).days <= MAX_BILLING_DAYS:
                raise ValueError(f"{later} follows {earlier}; list every meter reading, in order")
        return dates

    @model_validator(mode="after")
    def _complete(self) -> Self:
        # The default price is in no currency, so it cannot be weighed against real ones.
        priced = self.periods or self.demand or self.day_ahead or self.fuel_per_kwh is not None
        if priced and "per_kwh" not in self.model_fields_set:
            raise ValueError("per_kwh is missing; give the price at the times that nothing else covers")
        if self.billing_dates and self.billing_day != 1:
            raise ValueError("give billing_day or billing_dates, but not both")
        return self

    @property
    def needs_a_country(self) -> bool:
        """Whether it names holidays without listing them."""
        times = (*self.periods, *(when for charge in self.demand or () for when in charge.measured))
        return self.holidays is None and any("holiday" in (when.days or ()) for when in times)
