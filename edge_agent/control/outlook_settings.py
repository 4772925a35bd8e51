"""What the config says about the weather forecast and day-ahead prices. Nothing here imports numpy."""

import os
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from edge_agent.core.schema import LocalPath, Strict


def _one_topic(topic: str) -> str:
    if {"+", "#"} & set(topic) or not topic.isprintable():
        raise ValueError("name one MQTT topic, with no wildcard")
    return topic


def _endpoint(url: str) -> str:
    if {"@", "?", "#"} & set(url):
        raise ValueError("must hold no credentials or query; put a key in EDGE_WEATHER_API_KEY")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not (valid and url.isascii() and url.isprintable() and " " not in url):
        raise ValueError("must look like https://host/v1/forecast")
    return url


Endpoint = Annotated[str, AfterValidator(_endpoint)]


class PushedSettings(Strict):
    topic: Annotated[str, Field(min_length=1, max_length=512), AfterValidator(_one_topic)] | None = Field(
        None, description="An MQTT topic that carries the feed. Publish to it retained, at QoS 1."
    )
    file: LocalPath | None = Field(
        None, description="A JSON or CSV file that holds the feed. It is read again whenever it changes."
    )

    @property
    def origins(self) -> list[str]:
        """The topic and the file, as far as they are set, in words."""
        named = {"on": self.topic, "in": self.file and os.path.normpath(self.file)}
        return [f"{word} {name}" for word, name in named.items() if name]


class DayAheadSettings(PushedSettings):
    """The station pays scale · published price + plus_per_kwh."""

    scale: float = Field(
        1.0,
        gt=0,
        le=1e6,
        description="The station pays `scale × published price + plus_per_kwh`. Use `scale` for tax.",
    )
    plus_per_kwh: float = Field(0.0, ge=-1e7, le=1e7, description="Network fees and the supplier's margin.")

    @model_validator(mode="after")
    def _one_feed(self) -> Self:
        if (self.topic is None) == (self.file is None):
            raise ValueError("give either a topic or a file")
        return self


class WeatherSettings(PushedSettings):
    """Each series comes from the first of topic, file and URLs that has it fresh."""

    url: Endpoint | None = Field(
        None, description="An Open-Meteo forecast endpoint. Without it, no weather is fetched."
    )
    air_quality_url: Endpoint | None = Field(
        None, description="An Open-Meteo air-quality endpoint, for the PM2.5 forecast."
    )
    latitude: float | None = Field(
        None, ge=-90, le=90, description="The station's latitude, in degrees north. Fetching needs it."
    )
    longitude: float | None = Field(
        None, ge=-180, le=180, description="The station's longitude, in degrees east. Fetching needs it."
    )
    ca_file: LocalPath | None = Field(
        None, description="The certificate authority to trust for these URLs, in place of the system's."
    )
    fetch_every_s: float = Field(1_800, ge=60, le=86_400, description="The time between two fetches.")
    max_age_s: float = Field(
        129_600,
        ge=3_600,
        le=30 * 86_400,
        description="A forecast that has not changed for this long is dropped. The default is 36 hours.",
    )

    @model_validator(mode="after")
    def _can_be_fetched(self) -> Self:
        if self.url or self.air_quality_url:
            if self.latitude is None or self.longitude is None:
                raise ValueError("a forecast is fetched for a place; set latitude and longitude")
            if self.fetch_every_s >= self.max_age_s:
                raise ValueError("forecasts would go stale between two fetches; lower fetch_every_s")
        return self
