"""The configuration file. station.py and places.py define its tables, and whole.py ties them together."""

from edge_agent.config.file import load_config, parse_config, read_config_text
from edge_agent.config.places import (
    MAX_SILENCE_S,
    AirHandlerConfig,
    ChillerConfig,
    MeterConfig,
    WeatherConfig,
    ZoneConfig,
)
from edge_agent.config.station import InfluxConfig, MqttConfig, StationConfig
from edge_agent.config.whole import Config

__all__ = [
    "MAX_SILENCE_S",
    "AirHandlerConfig",
    "ChillerConfig",
    "Config",
    "InfluxConfig",
    "MeterConfig",
    "MqttConfig",
    "StationConfig",
    "WeatherConfig",
    "ZoneConfig",
    "load_config",
    "parse_config",
    "read_config_text",
]
