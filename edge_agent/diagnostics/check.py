"""`edge-agent check`: everything the daemon needs, tried without disturbing one that runs."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from edge_agent.bridge.survey import try_login, try_points
from edge_agent.config import Config, InfluxConfig
from edge_agent.control.system import System
from edge_agent.core.calendar import CALENDAR_NOTICE_DAYS, DAY_S, Calendar, country_calendar, unknown_year
from edge_agent.core.errors import ConfigError, UserError
from edge_agent.diagnostics.feeds import Trial, coverage, feed_trials
from edge_agent.forecasting.passengers.expected import read_expected
from edge_agent.links.influx import Influx
from edge_agent.links.mqtt import BrokerError, Connection
from edge_agent.serving import (
    BUNDLE_REMEDY,
    calendar_of,
    load_building_model,
    load_zone_bundle,
    made_elsewhere,
    model_in_service,
)
from edge_agent.storage.bundles import versions_folder

TIMEOUT_MS = 5_000


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAIL"]
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.level:<5}{self.subject}: {self.text}"


def findings(config: Config) -> Iterator[Finding]:
    station = config.station
    yield _tried("config", partial(_config, config))
    yield _tried("state folder", partial(_state_folder, station.state_dir))
    if unknown := unknown_year(station.country, int(time.time()) // DAY_S + CALENDAR_NOTICE_DAYS):
        yield Finding("note", "holidays", unknown)
    calendar = calendar_of(config)
    for name, settings in config.zones.items():
        if settings.bundle and not settings.bundle.exists() and versions_folder(settings.bundle).is_dir():
            yield Finding("note", f"zone {name}", "no bundle is trained yet, so a baseline forecasts")
        elif settings.bundle:
            yield _tried(f"zone {name}: bundle", partial(_bundle, config, name, settings.bundle))
        else:
            yield Finding("note", f"zone {name}", "no bundle is set, so a baseline forecasts")
        if path := settings.expected_passengers:
            yield _tried(f"zone {name}: expected passengers", partial(_expected, path, calendar, name))
    for system in config.systems.values():
        yield from _of_system(config, system)
    yield _tried("broker", partial(_broker, config))
    yield from _of_bridge(config)
    for subject, attempt in feed_trials(config):
        yield _tried_feed(subject, attempt)
    for left_out in dict.fromkeys(tariff.left_out for tariff in config.tariffs if tariff.left_out):
        yield Finding("note", "tariff", f"the imported rate is priced without {', '.join(left_out)}")
    if config.influxdb:
        yield _tried("InfluxDB", partial(_influx, config.influxdb))


def _of_system(config: Config, system: System) -> Iterator[Finding]:
    subject, path = f"system {system.name}", config.building_model_path(system.name)
    for place in system.commanded_plant:
        if place not in config.sensors:
            yield Finding("note", subject, f"{place} has no sensors, so its set-points are not read back")
        if len({system.takes_commands(zone) for zone in system.served_by(place)}) > 1:
            yield Finding("note", subject, f"{place} takes no commands while a zone of it is in shadow mode")
    subject += ": building model"
    own = (
        _tried(subject, lambda: load_building_model(config, system, path).version) if path.exists() else None
    )
    if own and own.level == "FAIL":
        yield own
    elif model := model_in_service(config, system):
        yield Finding("ok", subject, f"{model.version}, for {', '.join(system.zones)}")
    else:
        yield Finding("note", subject, "there is none, so the rule plans; `edge-train identify` makes one")


def _of_bridge(config: Config) -> Iterator[Finding]:
    if config.controllers:
        yield _tried("bridge: broker", partial(try_login, config))
        yield from map(Finding._make, try_points(config))


def _tried(subject: str, attempt: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, attempt())
    except (UserError, OSError) as error:
        return Finding("FAIL", subject, str(error))


def _tried_feed(subject: str, attempt: Trial) -> Finding:
    try:
        if outlook := attempt():
            return Finding("ok", subject, coverage(outlook, time.time()))
    except UserError as error:
        return Finding("FAIL", subject, str(error))
    return Finding("note", subject, "no message is retained; publish with retain, so that it can be tried")


def _config(config: Config) -> str:
    if config.station.country:
        country_calendar(config.station.country)
    return ", ".join(f"{name} in {zone.mode} mode" for name, zone in config.zones.items())


def _state_folder(folder: Path) -> str:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise ConfigError(f"{existing} is no writable folder; run as the agent's user, or correct state_dir")
    return str(folder)


def _bundle(config: Config, zone: str, path: Path) -> str:
    if not path.exists():
        raise ConfigError(
            f"{path} does not exist; correct it, or train it with `edge-train fit` or `retrain`"
        )
    served = load_zone_bundle(config, zone, path)
    if signs := " and ".join(made_elsewhere(config, zone, served.bundle)):
        raise ConfigError(f"{path}: it was made for {signs}; {BUNDLE_REMEDY}")
    return f"{served.bundle.version}{', with a building model' if served.model else ''}"


def _expected(path: Path, calendar: Calendar, zone: str) -> str:
    if read_expected(path, calendar).of(zone) is None:
        raise ConfigError(
            f"{path} has no row for this zone; check its zone column, or save it as 'CSV UTF-8'"
        )
    return str(path)


def _broker(config: Config) -> str:
    topics = config.topics
    with closing(Connection(config.mqtt, topics)) as link:
        link.wait_until(lambda: link.subscribed)
    if link.refused_topics or not link.subscribed:
        refused = ", ".join(link.refused_topics or topics)
        raise BrokerError(f"{config.mqtt.url} did not grant {refused}; check its access list")
    return config.mqtt.url


def _influx(config: InfluxConfig) -> str:
    Influx(config, TIMEOUT_MS).probe()
    return f"{config.url}, database {config.bucket}"
