"""What an engineer states about a zone: hours, bands, limits, nameplates and tariff.

Nothing here imports numpy, because `edge-agent status` loads it.
"""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from edge_agent.control.presets import with_presets
from edge_agent.control.spans import WEEKDAYS, MonthDay, Spans, in_season, span_minutes
from edge_agent.control.tariff_settings import Tariff
from edge_agent.core.schema import Strict


def rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("write the lower temperature first")
    return pair


Celsius = Annotated[float, Field(ge=5, le=40)]
Band = Annotated[tuple[Celsius, Celsius], AfterValidator(rising)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1e7)]
Rating = Annotated[float, Field(ge=0, le=1e7)]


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
        return in_season(day, self.first, self.last)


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
    # Of an hour at twice the limit, in kelvin of the zone's air.
    dust_price: float = Field(2.0, ge=0, le=1000)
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
    airflow_m3s: Rating | None = None  # at full flow; 0 in a zone with no fan
    fan_kw: Rating | None = None
    cooling_kw: Rating | None = None  # heat moved, not electricity
    heating_kw: Rating | None = None
    cop: float = Field(3.0, ge=0.5, le=10)
    heating_cop: float | None = Field(None, ge=0.5, le=10)  # defaults to `cop`
    emitter: Literal["air", "radiators", "floor"] = "air"
    fan_needed: bool = False  # the coil cools only as far as the fan runs
    single_setpoint: bool = False  # the thermostat heats and cools about one value


class ControlSettings(Strict):
    mode: Literal["shadow", "active"] = "shadow"
    optimiser: bool = True  # false leaves the whole system to the rule
    probes: bool = True
    air_handler: str | None = None
    chiller: str | None = None
    heat_source: str | None = None
    meter: str | None = None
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
