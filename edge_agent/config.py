"""The configuration file, and the secrets that never stand in it."""

import os
import re
import tomllib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from edge_agent.bridge.settings import MAX_CONTROLLERS, BridgeSettings, ControllerSettings
from edge_agent.bridge.wiring import Wiring, check_places, wire
from edge_agent.control.events import events_topic
from edge_agent.control.outlook_settings import WeatherSettings
from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import AirHandler, Chiller, HeatSource, Meter, System, systems
from edge_agent.control.tariff_settings import Tariff
from edge_agent.control.trial import TrialSettings
from edge_agent.core.channels import WEATHER
from edge_agent.core.errors import ConfigError
from edge_agent.core.schema import LocalPath, Strict, explain, written_as
from edge_agent.sensing.settings import InhibitSettings, SensorSettings

MAX_CHARACTERS = 2_000_000
MAX_ZONES = 1_000
MAX_SILENCE_S = 1_800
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
    name: Name = Field(description="The station's name, in topics and as the `station` tag in InfluxDB.")
    timezone: str = Field(
        description="The IANA time zone, such as `Asia/Shanghai`, of opening hours, tariffs and timestamps "
        "that have no offset. The host's time zone is never used."
    )
    country: Annotated[str, written_as("[A-Za-z]{2,3}", 'a code such as "CN"')] | None = Field(
        None, description="A code such as `CN`. It selects the public holidays and the make-up working days."
    )
    state_dir: LocalPath = Field(
        default=Path("state"),
        validate_default=True,
        description="The folder of the local store, the status file and the building models.",
    )
    step_seconds: int = Field(
        300,
        ge=1,
        le=3_600,
        strict=True,
        description="The length of a step, which is the time between two control cycles. It must divide an "
        "hour.",
    )
    history_days: int = Field(
        730, ge=35, description="How many days of history the store keeps for training."
    )
    store_limit_mb: float = Field(
        2_000,
        ge=1,
        description="The largest size of the store. Above it, the least valuable data is deleted.",
    )
    clock_settle_s: float = Field(
        600, ge=0, description="How long the clock must run steadily after a jump before commands resume."
    )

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

    url: str = Field(
        description="The server's address: `mqtt://` or `mqtts://` for the broker, and `http://` or "
        "`https://` for InfluxDB. It must hold no password."
    )
    username: str | None = Field(
        None, description="The account's name. An MQTT password and InfluxDB 1 need it."
    )
    ca_file: LocalPath | None = Field(
        None,
        description="The certificate authority to trust, in place of the system's. The server's "
        "certificate and host name are always verified.",
    )
    cert_file: LocalPath | None = Field(None, description="A client certificate, in PEM format.")
    key_file: LocalPath | None = Field(
        None, description="The unencrypted key of `cert_file`, if that file does not hold it."
    )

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
    SECRET: ClassVar = "mqtt-password"
    LOGIN_KEYS: ClassVar = "mqtt.username and EDGE_MQTT_PASSWORD"

    client_id: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="It must be unique on the broker. The default is `station-edge-<station name>`.",
    )
    accept_events: bool = Field(
        False, description="Whether operators' events are also accepted from the broker."
    )


class InfluxConfig(_Server):
    PORTS: ClassVar = {"http": 8086, "https": 8086}

    bucket: str = Field(
        min_length=1,
        description="The bucket, or the database on InfluxDB 1 and 3. The agent does not create it.",
    )


def _each_once(sensors: tuple[SensorSettings, ...]) -> tuple[SensorSettings, ...]:
    if any(sensor in sensors[:index] for index, sensor in enumerate(sensors)):
        raise ValueError("one entry stands twice and would be counted twice; remove one")
    return sensors


Sensors = Annotated[tuple[SensorSettings, ...], Field(max_length=200), AfterValidator(_each_once)]


class ZoneConfig(ControlSettings):
    bundle: LocalPath | None = Field(
        None,
        description="The folder of the trained forecast model. Without a model there, a baseline makes the "
        "forecasts.",
    )
    building_model: LocalPath | None = Field(
        None,
        description="The folder of the building model, for a zone with no `meter`. The default is "
        "`<state_dir>/buildings/<zone>`.",
    )
    sensors: Sensors = Field(
        (),
        description="One entry for each MQTT topic that carries readings. A zone needs one unless a "
        "controller feeds it.",
    )
    max_silence_s: int = Field(
        MAX_SILENCE_S,
        ge=1,
        le=86_400,
        description="How long control may continue on a temperature or CO2 value that `max_age_s` holds.",
    )
    inhibit: tuple[InhibitSettings, ...] = Field(
        (),
        description="Fire, smoke-mode or operator contacts that release the zone to the plant's own control.",
    )
    expected_passengers: LocalPath | None = Field(
        None,
        description="A CSV file with the columns `time,zone,passengers`. It is read again whenever it "
        "changes.",
    )

    @model_validator(mode="after")
    def _owns_its_model(self) -> Self:
        if self.meter and self.building_model:
            raise ValueError(f"it has a meter, so building_model belongs under meters.{self.meter}")
        return self


class AirHandlerConfig(AirHandler):
    sensors: Sensors = Field(
        (), description="The topics of its read-backs and its measured airflows and supply temperature."
    )


class ChillerConfig(Chiller):
    sensors: Sensors = Field((), description="The topic of its `chilled_water_setpoint` read-back.")


class MeterConfig(Meter):
    building_model: LocalPath | None = Field(
        None,
        description="The folder of the system's building model. The default is "
        "`<state_dir>/buildings/<meter>`.",
    )
    sensors: Sensors = Field((), description="The topics of `power_kw`, `plant_kw` and `fuel_kw`.")


class WeatherConfig(WeatherSettings):
    sensors: Sensors = Field((), description="The topics of the outdoor sensors that serve every zone.")


class Config(Strict):
    station: StationConfig = Field(description="The station's name, its local time and its store.")
    mqtt: MqttConfig = Field(description="The MQTT broker.")
    influxdb: InfluxConfig | None = Field(
        None, description="The InfluxDB server. Without it, the local store is the only record."
    )
    zones: dict[Name, ZoneConfig] = Field(
        min_length=1,
        max_length=MAX_ZONES,
        description="One table for each zone. A zone is a space with one thermostat setting.",
    )
    air_handlers: dict[Name, AirHandlerConfig] = Field(
        default_factory=dict,
        max_length=MAX_ZONES,
        description="One table for each air handler that zones name.",
    )
    chillers: dict[Name, ChillerConfig] = Field(
        default_factory=dict,
        max_length=MAX_ZONES,
        description="One table for each chiller that zones or air handlers name.",
    )
    heat_sources: dict[Name, HeatSource] = Field(
        default_factory=dict,
        max_length=MAX_ZONES,
        description="One table for each boiler, heat pump or district heating supply that zones name.",
    )
    meters: dict[Name, MeterConfig] = Field(
        default_factory=dict,
        max_length=MAX_ZONES,
        description="One table for each billing meter. The zones on one meter are planned together.",
    )
    weather: WeatherConfig = Field(
        default_factory=WeatherConfig, description="The outdoor sensors and the weather forecast."
    )
    trial: TrialSettings = Field(
        default_factory=TrialSettings,
        description="The schedule of the zones in `trial` mode. A change draws a new one.",
    )
    bridge: BridgeSettings = Field(
        default_factory=BridgeSettings, description="The bridge's own account on the broker."
    )
    controllers: tuple[ControllerSettings, ...] = Field(
        (), max_length=MAX_CONTROLLERS, description="One entry for each BACnet/IP or Modbus TCP controller."
    )

    @model_validator(mode="after")
    def _every_zone_is_read(self, info: ValidationInfo) -> Self:
        kinds = {WEATHER: "weather"} | dict.fromkeys(self.meters, "meter")
        kinds |= dict.fromkeys(self.air_handlers, "air handler") | dict.fromkeys(self.chillers, "chiller")
        check_places(self.controllers, kinds | dict.fromkeys(self.zones, "zone"), self.zones)
        unread = [name for name, zone in self.zones.items() if not zone.sensors and name not in self._polled]
        if unread and not (info.context or {}).get("unfinished"):
            raise ValueError(
                f"zones.{unread[0]}.sensors: is missing; add it, or read the zone from a controller"
            )
        return self

    @model_validator(mode="after")
    def _tables_fit_together(self) -> Self:
        if self.weather.sensors and WEATHER in self.zones:
            raise ValueError(f"zones.{WEATHER} has the same name as the weather; give it another")
        owners: dict[str, str] = {}
        for name in self.systems:
            if (owner := owners.setdefault(os.path.normpath(self.building_model_path(name)), name)) != name:
                raise ValueError(
                    f"{owner} and {name} have the same building_model; give each a path of its own"
                )
        for name, zone in self.zones.items():
            if zone.bundle and os.path.normpath(zone.bundle) in owners:
                raise ValueError(f"zones.{name}.bundle is also a building_model; give each a path of its own")
        return self

    @model_validator(mode="after")
    def _holidays_need_a_country(self) -> Self:
        for name, zone in self.zones.items():
            if zone.hours.holiday is not None and not self.station.country:
                raise ValueError(
                    f"zones.{name}.hours.holiday would never apply, because no holidays are known without "
                    'station.country; set that, as in country = "CN"'
                )
        for name, system in self.systems.items():
            if system.meter.tariff.needs_a_country and not self.station.country:
                table = "meters" if name in self.meters else "zones"
                raise ValueError(
                    f"{table}.{name}.tariff names holidays; set station.country, or its holidays"
                )
        return self

    @cached_property
    def systems(self) -> Mapping[str, System]:
        """By the name of the meter, or of the zone that has none."""
        return systems(self.zones, self.air_handlers, self.chillers, self.heat_sources, self.meters)

    def system_of(self, zone: str) -> System:
        return self.systems[self.zones[zone].meter or zone]

    def building_model_path(self, system: str) -> Path:
        owner = self.meters[system] if system in self.meters else self.zones[system]
        return owner.building_model or self.station.state_dir / "buildings" / system

    @cached_property
    def sensors(self) -> Mapping[str, tuple[SensorSettings, ...]]:
        """The entries of each place that has any."""
        tables = (self.zones, self.air_handlers, self.chillers, self.meters, {WEATHER: self.weather})
        entries = {name: place.sensors for table in tables for name, place in table.items() if place.sensors}
        for wiring in self.wirings:
            for name, entry in wiring.sensor_entries():
                entries[name] = (*entries.get(name, ()), entry)
        return entries

    @cached_property
    def inhibits(self) -> Mapping[str, tuple[InhibitSettings, ...]]:
        """The inhibit inputs of each zone, with the contacts that the bridge polls."""
        entries = {name: zone.inhibit for name, zone in self.zones.items()}
        for wiring in self.wirings:
            for name, entry in wiring.inhibit_entries():
                entries[name] += (entry,)
        return entries

    @cached_property
    def wirings(self) -> list[Wiring]:
        return wire(self.controllers, self.station.name, self.station.step_seconds)

    @cached_property
    def _polled(self) -> set[str]:
        """The places that the bridge has readings of."""
        return {points[0].place for wiring in self.wirings for points in wiring.readings.values()}

    @property
    def has_weather_place(self) -> bool:
        """Besides its sensors' readings, that place keeps what a forecast said of the sun."""
        weather = self.weather
        is_sensed = weather.sensors or WEATHER in self._polled
        return bool(is_sensed or weather.origins or weather.url) and WEATHER not in self.zones

    def label(self, name: str) -> str:
        """A zone's or a system's name among those of all stations."""
        return f"{self.station.name}/{name}"

    @property
    def tariffs(self) -> list[Tariff]:
        return [system.meter.tariff for system in self.systems.values()]

    @property
    def feed_topics(self) -> list[str]:
        feeds = [self.weather, *(tariff.day_ahead for tariff in self.tariffs)]
        return list(dict.fromkeys(feed.topic for feed in feeds if feed and feed.topic))

    @property
    def topics(self) -> list[str]:
        contacts = [contact.topic for entries in self.inhibits.values() for contact in entries]
        sensors = [sensor.topic for entries in self.sensors.values() for sensor in entries]
        events = [events_topic(self.station.name)] * self.mqtt.accept_events
        return contacts + sensors + self.feed_topics + events


def load_config(path: Path, named_paths: list[Path] | None = None, unfinished: bool = False) -> Config:
    """Each path that the config names is added to `named_paths`.

    In an `unfinished` config, a zone may still have no readings.
    """
    return parse_config(read_config_text(path), path, named_paths, unfinished)


def read_config_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}; give --config the path of a readable TOML file"
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if len(content) > MAX_CHARACTERS:
        raise ConfigError(f"{path}: larger than {MAX_CHARACTERS:,} characters; is this the config file?")
    return content


def parse_config(
    content: str, path: Path, named_paths: list[Path] | None = None, unfinished: bool = False
) -> Config:
    context = {"folder": path.absolute().parent, "named_paths": [] if named_paths is None else named_paths}
    try:
        return Config.model_validate(tomllib.loads(content), context=context | {"unfinished": unfinished})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}; {_TOML_HINT}") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {explain(error)}") from None
