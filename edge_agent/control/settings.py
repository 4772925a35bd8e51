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

    daily: Spans = Field(
        ("00:00-24:00",),
        description="The opening hours of a day that has no key of its own. A span may run past midnight, "
        'as in `"05:00-01:30"`, and `[]` closes the day.',
    )
    monday: Spans | None = Field(None, description="The hours on Mondays.")
    tuesday: Spans | None = Field(None, description="The hours on Tuesdays.")
    wednesday: Spans | None = Field(None, description="The hours on Wednesdays.")
    thursday: Spans | None = Field(None, description="The hours on Thursdays.")
    friday: Spans | None = Field(None, description="The hours on Fridays.")
    saturday: Spans | None = Field(None, description="The hours on Saturdays.")
    sunday: Spans | None = Field(None, description="The hours on Sundays.")
    holiday: Spans | None = Field(
        None, description="The hours on public holidays, whatever the weekday. It needs `station.country`."
    )

    def spans(self, weekday: int, holiday: bool) -> list[tuple[int, int]]:
        choices = (self.holiday if holiday else None, getattr(self, WEEKDAYS[weekday]), self.daily)
        return [span_minutes(text) for text in next(spans for spans in choices if spans is not None)]


class Season(Strict):
    """Other bands or a lockout from `first` to `last`, both included. It may span the new year."""

    first: MonthDay = Field(description='The first day, as month and day: `"06-01"`.')
    last: MonthDay = Field(description="The last day, which is included. A season may span the new year.")
    open: Band | None = Field(None, description="The open band in this season, if it differs.")
    closed: Band | None = Field(None, description="The closed band in this season, if it differs.")
    heating: bool = Field(True, description="`false` locks out heating in this season.")
    cooling: bool = Field(True, description="`false` locks out cooling in this season.")

    def covers(self, day: date) -> bool:
        return in_season(day, self.first, self.last)


class Bands(Strict):
    """The temperatures to stay between. Of seasons that overlap, the first listed applies."""

    open: Band = Field(
        (18.0, 26.0), description="The lowest and the highest temperature while the zone is open, in °C."
    )
    closed: Band = Field(
        (12.0, 32.0), description="The same while the zone is closed. It must contain the open band."
    )
    seasons: tuple[Season, ...] = Field(
        (),
        description="Other bands or lockouts for parts of the year. The first entry that covers a day "
        "applies.",
    )

    def pairs(self) -> list[tuple[Band, Band]]:
        """The open and closed band of each part of the year."""
        seasonal = [(season.open or self.open, season.closed or self.closed) for season in self.seasons]
        return [(self.open, self.closed), *seasonal]


class Limits(Strict):
    """Air quality to plan for, and the hard limits on every command."""

    co2_ppm: float = Field(1000.0, ge=650, le=5000, description="The CO2 limit.")
    pm25: Positive = Field(50.0, description="The PM2.5 limit, in µg/m³.")
    pm10: Positive = Field(150.0, description="The PM10 limit, in µg/m³.")
    dust_price: float = Field(
        2.0,
        ge=0,
        le=1000,
        description="The cost of an hour at twice a dust limit, in units of the electricity that warms the "
        "zone's air by 1 K. A higher value buys cleaner air.",
    )
    dew_point_c: float = Field(19.0, ge=5, le=40, description="The highest dew point to plan for.")
    min_ventilation: Share = Field(
        0.2, description="The minimum fresh air while the zone is open, as a share of full flow."
    )
    ventilation_without_co2: Share = Field(
        0.7,
        description="The ventilation of an open zone that has no working CO2 sensor, as a share of full "
        "flow.",
    )
    heating_range: Band | None = Field(
        None,
        description="The lowest and the highest heating set-point that may be sent, in °C. The default is "
        "the closed band.",
    )
    cooling_range: Band | None = Field(None, description="The same for the cooling set-point.")
    gap_k: float = Field(
        1.0,
        ge=0.5,
        le=10,
        description="The least distance from the heating set-point up to the cooling set-point.",
    )
    rate_k: float = Field(
        1.0, ge=0.05, le=35, description="The largest move of a set-point in one step while the zone is open."
    )
    deadband_k: float = Field(
        0.3, ge=0, le=5, description="A smaller move of a temperature set-point is not sent."
    )
    deadband_ventilation: float = Field(
        0.02, ge=0, le=0.5, description="A smaller change of ventilation is not sent."
    )
    storing_k: float = Field(
        4.0,
        ge=0,
        le=35,
        description="How far from the band's edge the optimiser may pre-cool or pre-heat an open zone.",
    )
    changes_a_day: int = Field(
        48,
        ge=12,
        le=10_000,
        description="How often the optimiser may change the temperature set-points, on average.",
    )
    stale_steps: int = Field(
        3,
        ge=1,
        le=144,
        description="The zone is released after this many steps without a temperature, or after 30 minutes "
        "if that is sooner.",
    )

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        if self.deadband_k > self.rate_k:
            raise ValueError("deadband_k is above rate_k, so no set-point could move; lower deadband_k")
        return self


class Plant(Strict):
    """Nameplates. Identification starts from those given and estimates the rest."""

    volume_m3: Positive | None = Field(None, description="The zone's air volume.")
    airflow_m3s: Rating | None = Field(
        None, description="The zone's airflow at full flow. Write 0 for a zone with no fan."
    )
    fan_kw: Rating | None = Field(None, description="The electric power of the zone's own fan at full flow.")
    cooling_kw: Rating | None = Field(
        None, description="The cooling capacity, as heat removed. Write 0 for a zone with no cooling."
    )
    heating_kw: Rating | None = Field(
        None, description="The heating capacity, as heat delivered. Write 0 for a zone with no heating."
    )
    cop: float = Field(
        3.0, ge=0.5, le=10, description="The coefficient of performance (COP) of the zone's own cooling."
    )
    heating_cop: float | None = Field(
        None, ge=0.5, le=10, description="The COP of the zone's own heating. The default is `cop`."
    )
    emitter: Literal["air", "radiators", "floor"] = Field(
        "air", description="What delivers the heat. A heated floor is never set back."
    )
    fan_needed: bool = Field(
        False, description="`true` if the coil's cooling capacity is proportional to the ventilation."
    )
    single_setpoint: bool = Field(
        False, description="`true` if the thermostat has one set-point for both heating and cooling."
    )


class ControlSettings(Strict):
    mode: Literal["shadow", "trial", "active"] = Field(
        "shadow",
        description="`shadow` plans and records but sends no commands. `active` also sends them. "
        "`trial` alternates between `active` and the plant's own control, to measure the saving.",
    )
    optimiser: bool = Field(True, description="`false` makes the rule plan the zone's whole system.")
    probes: bool = Field(
        True,
        description="Whether an active zone may move a set-point 1 K into the band on some evenings, to "
        "learn how the building stores heat.",
    )
    air_handler: str | None = Field(
        None, description="The name of the shared air handler that serves the zone."
    )
    chiller: str | None = Field(
        None, description="The name of the shared chiller that feeds the zone's own coil."
    )
    heat_source: str | None = Field(
        None, description="The name of the shared heat source that serves the zone."
    )
    meter: str | None = Field(
        None, description="The name of the billing meter. Without it, the zone is a system of its own."
    )
    presets: tuple[str, ...] = Field(
        (),
        description="Starting values from standards: `GB 50226`, `GB 37488`, `GB/T 18883`, `EN 16798-1 I`, "
        "`EN 16798-1 II`, `EN 16798-1 III` or `ASHRAE Guideline 36`.",
    )
    hours: Hours = Field(default_factory=Hours, description="The opening hours, in local time.")
    bands: Bands = Field(default_factory=Bands, description="The temperatures to stay between.")
    limits: Limits = Field(
        default_factory=Limits,
        description="The air quality to plan for, and the hard limits on every command.",
    )
    plant: Plant = Field(
        default_factory=Plant,
        description="Nameplate data. Identification starts from the values that are given, and estimates "
        "the others.",
    )
    tariff: Tariff = Field(
        default_factory=Tariff,
        description="What the bill charges. A zone with a `meter` uses that meter's tariff. Besides the "
        "listed keys, `urdb` names a URDB rate file to import.",
    )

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
