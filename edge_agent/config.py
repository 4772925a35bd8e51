"""The configuration file, and the secrets that never stand in it."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from edge_agent.control.outlook_settings import WeatherSettings
from edge_agent.control.settings import ControlSettings
from edge_agent.control.tariff_settings import Tariff
from edge_agent.core.errors import ConfigError
from edge_agent.core.schema import LocalPath, Strict, explain, written_as
from edge_agent.sensing.settings import InhibitSettings, SensorSettings

MAX_CHARACTERS = 2_000_000
MAX_ZONES = 1_000
_TOML_HINT = "look there for missing or curly quotes, and for pasted spaces"


def _name(text: str) -> str:
    # These have no escape in a topic, in line protocol or in Grafana's variables.
    if not text.isprintable():
        raise ValueError("a name cannot hold invisible characters; type it again")
    if re.search(r"[/+#$\\]|^[ .]| $", text):
        raise ValueError("a name cannot hold / + # $ or \\, start with a dot or a space, or end in a space")
    return text


Name = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_name)]


class StationConfig(Strict):
    name: Name
    timezone: str
    country: Annotated[str, written_as("[A-Za-z]{2,3}", 'a code such as "CN"')] | None = None
    state_dir: LocalPath = Field(default=Path("state"), validate_default=True)
    step_seconds: Annotated[int, Field(ge=1, le=3_600, strict=True)] = 300
    history_days: Annotated[int, Field(ge=35)] = 730
    store_limit_mb: Annotated[float, Field(ge=1)] = 2_000
    clock_settle_s: Annotated[float, Field(ge=0)] = 600

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone {name!r}; use a name such as Asia/Shanghai") from None
        return name

    @field_validator("step_seconds")
    @classmethod
    def _divides_an_hour(cls, seconds: int) -> int:
        if 3_600 % seconds:
            raise ValueError("must divide an hour evenly, as 60, 300 and 900 do")
        return seconds


class _Server(Strict):
    PORTS: ClassVar[dict[str, int]]  # by scheme; the second is TLS

    url: str
    username: str | None = None
    ca_file: LocalPath | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str) -> str:
        if "@" in url or "?" in url:
            raise ValueError(
                "must hold no credentials or query; set username, and the secret in the environment"
            )
        try:
            parts = urlsplit(url)
            valid = parts.scheme in cls.PORTS and parts.hostname and parts.port != 0
            (parts.hostname or "").encode("idna")
        except ValueError:
            valid = False
        if not valid:
            raise ValueError(f"must look like {' or '.join(f'{s}://host:{p}' for s, p in cls.PORTS.items())}")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _certificates_need_tls(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError(f"certificates are set but the url has no TLS; use {list(self.PORTS)[1]}://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme.endswith("s")

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or self.PORTS[parts.scheme]


class MqttConfig(_Server):
    PORTS: ClassVar = {"mqtt": 1883, "mqtts": 8883}

    client_id: Annotated[str, Field(min_length=1, max_length=200)] | None = None


class InfluxConfig(_Server):
    PORTS: ClassVar = {"http": 8086, "https": 8086}

    bucket: Annotated[str, Field(min_length=1)]


class ZoneConfig(ControlSettings):
    bundle: LocalPath | None = None
    sensors: Annotated[tuple[SensorSettings, ...], Field(min_length=1, max_length=200)]
    max_silence_s: Annotated[int, Field(ge=1, le=86_400)] = 1_800
    inhibit: tuple[InhibitSettings, ...] = ()
    expected_passengers: LocalPath | None = None

    @field_validator("sensors")
    @classmethod
    def _each_once(cls, sensors: tuple[SensorSettings, ...]) -> tuple[SensorSettings, ...]:
        if any(sensor in sensors[:index] for index, sensor in enumerate(sensors)):
            raise ValueError("one entry stands twice and would be counted twice; remove one")
        return sensors


class Config(Strict):
    station: StationConfig
    mqtt: MqttConfig
    influxdb: InfluxConfig | None = None
    weather: WeatherSettings = Field(default_factory=WeatherSettings)
    zones: Annotated[dict[Name, ZoneConfig], Field(min_length=1, max_length=MAX_ZONES)]

    @model_validator(mode="after")
    def _holidays_need_a_country(self) -> Self:
        for name, zone in self.zones.items():
            if zone.hours.holiday is not None and not self.station.country:
                raise ValueError(
                    f"zones.{name}.hours.holiday would never apply, because no holidays are known without "
                    'station.country; set that, as in country = "CN"'
                )
            if zone.tariff.needs_a_country and not self.station.country:
                raise ValueError(f"zones.{name}.tariff names holidays; set station.country, or its holidays")
        return self

    def label(self, zone: str) -> str:
        """A zone's name among the zones of all stations."""
        return f"{self.station.name}/{zone}"

    @property
    def tariffs(self) -> list[Tariff]:
        return [zone.tariff for zone in self.zones.values()]

    @property
    def feed_topics(self) -> list[str]:
        feeds = [self.weather, *(tariff.day_ahead for tariff in self.tariffs)]
        return list(dict.fromkeys(feed.topic for feed in feeds if feed and feed.topic))

    @property
    def topics(self) -> list[str]:
        contacts = [contact.topic for zone in self.zones.values() for contact in zone.inhibit]
        sensors = [sensor.topic for zone in self.zones.values() for sensor in zone.sensors]
        return contacts + sensors + self.feed_topics


def load_config(path: Path) -> Config:
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_CHARACTERS + 1)
        if len(content) > MAX_CHARACTERS:
            raise ConfigError(f"{path}: larger than {MAX_CHARACTERS:,} characters; is this the config file?")
        tables = tomllib.loads(content)
        return Config.model_validate(tables, context={"folder": path.absolute().parent})
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}; give --config the path of a readable TOML file"
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}; {_TOML_HINT}") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {explain(error)}") from None


def secret(name: str) -> str | None:
    """`mqtt-password` comes from EDGE_MQTT_PASSWORD, or from the systemd credential of that name."""
    if value := os.environ.get("EDGE_" + name.upper().replace("-", "_")):
        return value
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if folder and (file := Path(folder, name)).is_file():
        return file.read_text(encoding="utf-8").strip() or None
    return None
