"""What a bundle says about itself, in `manifest.json`."""

import hashlib
import json
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from edge_agent.core.schema import Strict
from edge_agent.core.times import iso

MANIFEST = "manifest.json"
NETWORK = "network.onnx"
BOOSTER = "booster.txt"
BUILDING = "building.json"
DAYS_NETWORK = "days-network.onnx"
DAYS_BOOSTER = "days-booster.txt"
FILES = (MANIFEST, NETWORK, BOOSTER, BUILDING, DAYS_NETWORK, DAYS_BOOSTER)
MAX_SERIES = 16
WEEK_H, SEASON_TERMS, KINDS_OF_HOUR = 168, 12, 48

Method = Literal["cascade", "paper", "lstm"]
File = Literal["network.onnx", "booster.txt", "building.json", "days-network.onnx", "days-booster.txt"]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Moment = Annotated[int, Field(ge=-(2**32), le=2**36)]  # Unix seconds


class Series(Strict):
    """A series that the model reads, and how it is scaled."""

    name: Name
    centre: float
    spread: float = Field(gt=0)
    volatility: float = Field(gt=0)  # the usual change in one step


class DaysTarget(Strict):
    """A series that is forecast for two days, with its profile as in days_ahead/profile.py."""

    name: Name
    centre: float
    spread: float = Field(gt=0)
    week: tuple[float, ...] = Field(min_length=WEEK_H, max_length=WEEK_H)
    season: tuple[float, ...] = Field(min_length=SEASON_TERMS, max_length=SEASON_TERMS)
    # Of the band's lower and upper side, for each hour of a working day and then of a day off.
    stretch: tuple[tuple[PositiveFloat, PositiveFloat], ...] = Field(
        default=((1.0, 1.0),) * KINDS_OF_HOUR, min_length=KINDS_OF_HOUR, max_length=KINDS_OF_HOUR
    )


class LeadScore(Strict):
    """How a target fared at one lead, on data that was not trained on. Live scores start here."""

    lead_s: int = Field(gt=0)
    errors: tuple[NonNegativeFloat, ...] = Field(min_length=5, max_length=5)  # for each of live.BLENDS
    log_widths: tuple[float, float]


class Manifest(Strict):
    format: Literal[1, 2] = 1
    version: str = Field(pattern=r"^[\w.-]{1,64}$")
    method: Method
    step_s: int = Field(ge=1, le=86_400)
    timezone: str
    country: str | None
    trained_from: Moment
    trained_until: Moment
    seed: int
    targets: tuple[Series, ...] = Field(min_length=1, max_length=MAX_SERIES)
    inputs: tuple[Series, ...] = Field(max_length=MAX_SERIES)  # read but not forecast
    scores: dict[Name, Annotated[tuple[LeadScore, ...], Field(min_length=1)]]
    hashes: dict[File, str]  # SHA-256
    zone_model: dict[str, Any] | None = None  # only in format 1; format 2 has a file for its building model
    made_for: str | None = None  # "station/zone", if it was trained with a config
    days_ahead: tuple[DaysTarget, ...] = Field(default=(), max_length=MAX_SERIES)

    @model_validator(mode="after")
    def _keeps_its_format(self) -> Self:
        if self.format == 1 and (self.made_for or self.days_ahead or BUILDING in self.hashes):
            raise ValueError(f"format 1 has no made_for, no days_ahead and no {BUILDING}")
        if self.format == 2 and self.zone_model:
            raise ValueError("format 2 has no zone_model")
        return self

    @property
    def absent_fields(self) -> set[str]:
        """Left out of the file and of the digest, so that a manifest of format 1 keeps its version."""
        return {name for name in ("made_for", "days_ahead") if not getattr(self, name)}

    @property
    def target_names(self) -> tuple[str, ...]:
        return tuple(series.name for series in self.targets)

    @property
    def own_version(self) -> str:
        """The last day trained on, and a digest of everything else here, which shows any damage."""
        fields = self.model_dump(mode="json", exclude={"version", *self.absent_fields})
        content = json.dumps(fields, sort_keys=True)
        return f"{iso(self.trained_until)[:10]}-{hashlib.sha256(content.encode()).hexdigest()[:6]}"
