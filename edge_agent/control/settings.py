"""What an engineer states about a zone: hours, bands, limits, nameplates and tariff.

Nothing here imports numpy, because `edge-agent status` loads it.
"""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from edge_agent.control.presets import with_presets
from edge_agent.core.schema import Strict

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


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("write the lower temperature first")
    return pair


def _hourly(prices: object) -> object:
    if isinstance(prices, list | tuple) and len(prices) != 24:
        raise ValueError("give one price, or 24 for the local hours from midnight")
    return prices if isinstance(prices, list | tuple) else (prices,) * 24


Spans = tuple[Annotated[str, AfterValidator(_span)], ...]
MonthDay = Annotated[str, AfterValidator(_month_day)]
Celsius = Annotated[float, Field(ge=5, le=40)]
Band = Annotated[tuple[Celsius, Celsius], AfterValidator(_rising)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1e7)]
Rating = Annotated[float, Field(ge=0, le=1e7)]
Prices = Annotated[tuple[Rating, ...], BeforeValidator(_hourly)]


class Hours(Strict):
    """When the zone is open, in local time. A day with no entry follows `daily`; `[]` closes it."""

    daily: Spans = ("00:00-24:00",)
    monday: Spans | None = None
    tuesday: Spans | None = None
    wednesday: Spans | None = None
    thursday: Spans | None = None
    friday: Spans | None = None
    saturday: Spans | None = None
    sunday: Spans | None = None
    holiday: Spans | None = None

    def spans(self, weekday: int, holiday: bool) -> list[tuple[int, int]]:
        choices = (self.holiday if holiday else None, getattr(self, WEEKDAYS[weekday]), self.daily)
        return [span_minutes(text) for text in next(spans for spans in choices if spans is not None)]


class Season(Strict):
    """Other bands or a lockout from `first` to `last`, both included. It may span the new year."""

    first: MonthDay
    last: MonthDay
    open: Band | None = None
    closed: Band | None = None
    heating: bool = True
    cooling: bool = True

    def covers(self, day: date) -> bool:
        text = day.strftime("%m-%d")
        if self.first <= self.last:
            return self.first <= text <= self.last
        return text >= self.first or text <= self.last


class Bands(Strict):
    """The temperatures to stay between. Of seasons that overlap, the first listed applies."""

    open: Band = (18.0, 26.0)
    closed: Band = (12.0, 32.0)
    seasons: tuple[Season, ...] = ()

    def pairs(self) -> list[tuple[Band, Band]]:
        """The open and closed band of each part of the year."""
        seasonal = [(season.open or self.open, season.closed or self.closed) for season in self.seasons]
        return [(self.open, self.closed), *seasonal]


class Limits(Strict):
    """Air quality to plan for, and the hard limits on every command."""

    co2_ppm: float = Field(1000.0, ge=650, le=5000)
    pm25: Positive = 50.0
    pm10: Positive = 150.0
    dew_point_c: float = Field(19.0, ge=5, le=40)
    min_ventilation: Share = 0.2
    ventilation_without_co2: Share = 0.7
    heating_range: Band | None = None  # both default to the closed band
    cooling_range: Band | None = None
    gap_k: float = Field(1.0, ge=0.5, le=10)
    rate_k: float = Field(1.0, ge=0.05, le=35)
    deadband_k: float = Field(0.3, ge=0, le=5)
    deadband_ventilation: float = Field(0.02, ge=0, le=0.5)
    storing_k: float = Field(4.0, ge=0, le=35)  # while open, from the band's edge
    changes_a_day: int = Field(48, ge=12, le=10_000)
    stale_steps: int = Field(3, ge=1, le=144)

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        if self.deadband_k > self.rate_k:
            raise ValueError("deadband_k is above rate_k, so no set-point could move; lower deadband_k")
        return self


class Plant(Strict):
    """Nameplates. Identification starts from those given and estimates the rest."""

    volume_m3: Positive | None = None
    airflow_m3s: Positive | None = None  # outdoor air at ventilation 1
    fan_kw: Rating | None = None
    cooling_kw: Rating | None = None  # heat moved, not electricity
    heating_kw: Rating | None = None
    cop: float = Field(3.0, ge=0.5, le=10)
    heating_cop: float | None = Field(None, ge=0.5, le=10)  # defaults to `cop`


class Tariff(Strict):
    """The price of a kWh: one number, or one for each local hour."""

    per_kwh: Prices = (1.0,) * 24
    rest_day_per_kwh: Prices | None = None


class ControlSettings(Strict):
    mode: Literal["shadow", "active"] = "shadow"
    presets: tuple[str, ...] = ()
    hours: Hours = Field(default_factory=Hours)
    bands: Bands = Field(default_factory=Bands)
    limits: Limits = Field(default_factory=Limits)
    plant: Plant = Field(default_factory=Plant)
    tariff: Tariff = Field(default_factory=Tariff)

    @model_validator(mode="before")
    @classmethod
    def _fill_from_presets(cls, given: Any) -> Any:
        return with_presets(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _bands_fit_limits(self) -> Self:
        for opened, closed in self.bands.pairs():
            heating, cooling = self.limits.heating_range or closed, self.limits.cooling_range or closed
            if opened[1] - opened[0] < self.limits.gap_k:
                raise ValueError(f"the open band {list(opened)} is narrower than limits.gap_k; widen it")
            if closed[0] > opened[0] or closed[1] < opened[1]:
                raise ValueError(f"the closed band {list(closed)} must contain the open band {list(opened)}")
            if not (heating[0] <= opened[0] <= heating[1] and cooling[0] <= opened[1] <= cooling[1]):
                raise ValueError(
                    f"limits.heating_range and cooling_range must contain the edges of {list(opened)}"
                )
        return self
