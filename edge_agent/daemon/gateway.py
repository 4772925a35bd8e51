"""Builds the daemon's parts from the config, and gives each one the others that it needs.

    broker → ingest → store → history → runner → publisher → commander → broker
                        ↑                  │
                        └──── recorder ←───┘          store → drain → InfluxDB

No part refers back to this module. Nothing here opens a socket or starts a thread: the service adds
those, and a simulation drives the same parts without them.
"""

from collections import Counter
from typing import TYPE_CHECKING

from edge_agent.config import Config
from edge_agent.core.calendar import country_calendar
from edge_agent.core.channels import WEATHER
from edge_agent.daemon.alarms import STATION, AlarmBoard
from edge_agent.daemon.clock import Clock, ClockWatch
from edge_agent.daemon.commander import Commander, Ledger
from edge_agent.daemon.cycles import Cycles
from edge_agent.daemon.events import Events
from edge_agent.daemon.history import History
from edge_agent.daemon.housekeeping import Housekeeping, StoreGuard
from edge_agent.daemon.ingest import Ingest
from edge_agent.daemon.interlocks import Inhibits, Interlocks
from edge_agent.daemon.outlooks import Outlooks
from edge_agent.daemon.places import Place, Runner, places_of
from edge_agent.daemon.publisher import Publisher
from edge_agent.daemon.recorder import Recorder
from edge_agent.daemon.system import SystemRunner
from edge_agent.daemon.weather import WeatherRunner
from edge_agent.links.mqtt import Uplink
from edge_agent.links.points import Points
from edge_agent.messages import place_topic, status_topic
from edge_agent.sensing.intake import Intake
from edge_agent.storage.database import Database
from edge_agent.storage.outbox import Outbox
from edge_agent.storage.outlooks import OutlookStore
from edge_agent.storage.store import Store

if TYPE_CHECKING:
    from edge_agent.daemon.drain import Drain


class Gateway:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock, self._places = config, clock, places_of(config)
        station, step_s = config.station, config.station.step_seconds
        if station.country:
            country_calendar(station.country)  # an unknown one stops the start, not every cycle
        self.alarms = AlarmBoard(clock, station.name)
        self.uplink = Uplink()
        self.drops: Counter[str] = Counter()  # those that belong to no one place

        self.store = Store(Database(station.state_dir))
        self.outbox = Outbox(self.store.database) if config.influxdb else None
        self.guard = StoreGuard(step_s, clock, self.alarms, self.drops)
        names = [place.name for place in self._places]
        housekeeping = Housekeeping(
            station, names, clock, self.store, self.outbox, self.guard, self.alarms, self.drops
        )

        self.intake = Intake({place.name: place.sensors for place in self._places}, station.timezone, step_s)
        self.inhibits = Inhibits({place.name: place.inhibit for place in self._places})
        self.outlooks = Outlooks(config, OutlookStore(self.store.database), self.guard, self.alarms)
        self.events = Events(config, {place.name: place.zones for place in self._places}, clock, self.alarms)
        self.ingest = Ingest(
            self.intake,
            self.inhibits,
            self.outlooks,
            self.events,
            self._own_topics(),
            step_s,
            clock,
            self.store,
            self.guard,
            self.drops,
        )
        self._resume()

        clock_watch = ClockWatch(clock, station.clock_settle_s)
        interlocks = Interlocks(self.inhibits, self.events, clock, clock_watch, self.guard, self.uplink)
        recorder = Recorder(station, self.store, self.outbox, self.guard, self.alarms, housekeeping)
        self.runners = self._runners(interlocks, recorder)
        self.cycles = Cycles(
            self.runners, step_s, clock, clock_watch, self.alarms, housekeeping, self.outlooks
        )
        commanders = self._commanders(interlocks, clock_watch)
        self.publisher = Publisher(
            station,
            config.zones,
            self.runners,
            commanders,
            self.uplink,
            clock,
            self.alarms,
            housekeeping,
            self.events,
        )

    def new_drain(self) -> "Drain | None":
        """None without InfluxDB. It is made on demand, as influxdb-client is large and slow to import."""
        if not (self.outbox and self._config.influxdb):
            return None
        from edge_agent.daemon.drain import Drain
        from edge_agent.links.influx import Influx

        influx, step_s = Influx(self._config.influxdb), self._config.station.step_seconds
        return Drain(
            influx, step_s, self._clock, self.store, self.outbox, self.guard, self.alarms, self.drops
        )

    def close(self) -> None:
        self.store.database.close()

    def _resume(self) -> None:
        with self.guard.attempt():
            readings = self.store.readings
            self.intake.resume(readings.totals(), readings.memories(), self._clock.now())
            for place, drops in {STATION: self.drops, **self.intake.drops}.items():
                drops.update(self.store.drops(place))

    def _own_topics(self) -> list[str]:
        station = self._config.station.name
        plans = [place_topic(station, place.name, "plan") for place in self._places]
        commands = [place_topic(station, place.name, "command") for place in self._places]
        return [status_topic(station), *plans, *commands]

    def _runners(self, interlocks: Interlocks, recorder: Recorder) -> list[Runner]:
        config, weather = self._config, None
        histories = {place.name: self._history(place) for place in self._places}
        runners: list[Runner] = []
        if config.has_weather_place:
            step_s, readings = config.station.step_seconds, self.store.readings
            weather = WeatherRunner(
                self._places, step_s, histories[WEATHER], self.outlooks, readings, self.guard, recorder
            )
            runners.append(weather)
        for system in config.systems.values():
            sensed = {name: histories[name] for name in system.places if name in config.sensors}
            runners.append(
                SystemRunner(
                    config,
                    system,
                    sensed,
                    weather,
                    self.outlooks,
                    self.events,
                    interlocks,
                    self.alarms,
                    recorder,
                )
            )
        return runners

    def _history(self, place: Place) -> History:
        station = self._config.station
        points = Points(station.name, place.name)
        return History(place, station.step_seconds, self.intake, self.store, self.outbox, self.guard, points)

    def _commanders(self, interlocks: Interlocks, clock_watch: ClockWatch) -> dict[str, Commander]:
        station, commanders = self._config.station, {}
        for place in (place for place in self._places if place.takes_commands):
            ledger = Ledger(station, place.name, clock_watch, self.store, self.outbox, self.guard)
            commanders[place.name] = Commander(station, place, self._clock, interlocks, ledger, self.uplink)
        return commanders
