"""The whole config: the checks between its tables, and the systems, sensors and topics that follow."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationInfo, model_validator

from edge_agent.bridge.settings import MAX_CONTROLLERS, BridgeSettings, ControllerSettings
from edge_agent.bridge.wiring import Wiring, check_places, wire
from edge_agent.config.places import AirHandlerConfig, ChillerConfig, MeterConfig, WeatherConfig, ZoneConfig
from edge_agent.config.station import InfluxConfig, MqttConfig, Name, StationConfig
from edge_agent.control.events import events_topic
from edge_agent.control.system import HeatSource, System, systems
from edge_agent.control.tariff_settings import Tariff
from edge_agent.control.trial import TrialSettings
from edge_agent.core.channels import WEATHER
from edge_agent.core.schema import Strict
from edge_agent.sensing.settings import InhibitSettings, SensorSettings

MAX_ZONES = 1_000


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
