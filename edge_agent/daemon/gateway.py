"""Builds the daemon's parts from the config, and gives each one the others that it needs.

    broker → ingest → store → history → runner → publisher → commander → broker
                        ↑                  │
                        └──── recorder ←───┘          store → drain → InfluxDB

No part refers back to this module. Nothing here opens a socket or starts a thread: the service adds
those, and a simulation drives the same parts without them.

A changed config gets a new gateway, which is built beside the old one and then takes over from it. So a
config that fails half way changes nothing, and the plant is not released in between.
"""

from collections import Counter

from edge_agent.config import Config, StationConfig
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.calendar import country_calendar
from edge_agent.core.channels import WEATHER
from edge_agent.daemon.alarms import STATION, AlarmBoard
from edge_agent.daemon.clock import Clock, ClockWatch
from edge_agent.daemon.commander import Commander, Ledger
from edge_agent.daemon.cycles import Cycles
from edge_agent.daemon.drain import Drain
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
from edge_agent.daemon.trial import TrialKeeper
from edge_agent.daemon.weather import WeatherRunner
from edge_agent.links.config_watch import check_reloadable
from edge_agent.links.influx import Writer
from edge_agent.links.mqtt import Uplink
from edge_agent.links.points import Points
from edge_agent.links.tls import tls_context
from edge_agent.messages import place_topic, status_topic
from edge_agent.sensing.intake import Intake
from edge_agent.storage.database import Database
from edge_agent.storage.outbox import Outbox
from edge_agent.storage.outlooks import OutlookStore
from edge_agent.storage.store import Store
from edge_agent.storage.trials import Trials


class _Lasting:
    """The parts that outlive a change of the config."""

    def __init__(self, station: StationConfig, clock: Clock) -> None:
        self.alarms, self.uplink = AlarmBoard(clock, station.name), Uplink()
        self.clock_watch = ClockWatch(clock, station.clock_settle_s)
        self.drops: Counter[str] = Counter()  # those that belong to no one place
        self.store = Store(Database(station.state_dir))
        self.guard = StoreGuard(station.step_seconds, clock, self.alarms, self.drops)
        with self.guard.attempt():
            self.drops.update(self.store.drops(STATION))


class Gateway:
    def __init__(self, config: Config, clock: Clock, lasting: _Lasting | None = None) -> None:
        self.config, self._clock, self._places = config, clock, places_of(config)
        station, step_s = config.station, config.station.step_seconds
        if station.country:
            country_calendar(station.country)  # an unknown one stops the start, not every cycle
        self._lasting = lasting = lasting or _Lasting(station, clock)
        self.alarms, self.uplink, self.drops = lasting.alarms, lasting.uplink, lasting.drops
        self.store, self.guard, clock_watch = lasting.store, lasting.guard, lasting.clock_watch

        self.outbox = Outbox(self.store.database) if config.influxdb else None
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

    def new_drain(self, influx: Writer) -> Drain:
        assert self.outbox  # which every config with InfluxDB has
        step_s = self.config.station.step_seconds
        return Drain(
            influx, step_s, self._clock, self.store, self.outbox, self.guard, self.alarms, self.drops
        )

    def successor(self, config: Config) -> "Gateway":
        """The gateway of a changed config. Call it between two rounds of cycles, with all readings stored.

        If it raises, this gateway is as it was. Otherwise only the new one may be used from here on.
        """
        check_reloadable(self.config, config)
        if config.influxdb:
            tls_context(config.influxdb)  # its certificates must load
        with self.store.transaction():
            self.outlooks.save()
            self.store.readings.add(self.intake.all_memories())
            for place, drops in self.intake.drops.items():
                self.store.save_drops(place, drops)
        new = Gateway(config, self._clock, self._lasting)

        self._lasting.clock_watch.settle_s = config.station.clock_settle_s
        new.inhibits.take_over(self.inhibits)
        new.publisher.take_over(self.publisher)
        systems = {tuple(each.places): each for each in self.runners if isinstance(each, SystemRunner)}
        for runner in new.runners:
            if isinstance(runner, SystemRunner) and (earlier := systems.get(tuple(runner.places))):
                runner.take_over(earlier, config)
        self.alarms.lapse_at_places(2 * config.station.step_seconds)
        if config.influxdb != self.config.influxdb:
            self.alarms.end(AlarmKind.INFLUXDB_AWAY, STATION)
        return new

    def close(self) -> None:
        self.store.database.close()

    def _resume(self) -> None:
        with self.guard.attempt():
            readings = self.store.readings
            self.intake.resume(readings.totals(), readings.memories(), self._clock.now())
            for place, drops in self.intake.drops.items():
                drops.update(self.store.drops(place))

    def _own_topics(self) -> list[str]:
        station = self.config.station.name
        plans = [place_topic(station, place.name, "plan") for place in self._places]
        commands = [place_topic(station, place.name, "command") for place in self._places]
        return [status_topic(station), *plans, *commands]

    def _runners(self, interlocks: Interlocks, recorder: Recorder) -> list[Runner]:
        config, weather = self.config, None
        histories = {place.name: self._history(place) for place in self._places}
        runners: list[Runner] = []
        if config.has_weather_place:
            step_s, readings = config.station.step_seconds, self.store.readings
            weather = WeatherRunner(
                self._places, step_s, histories[WEATHER], self.outlooks, readings, self.guard, recorder
            )
            runners.append(weather)
        trial = TrialKeeper(config, Trials(self.store.database), self.guard, self._lasting.clock_watch)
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
                    trial if system.is_on_trial else None,
                    interlocks,
                    self.alarms,
                    recorder,
                )
            )
        return runners

    def _history(self, place: Place) -> History:
        station = self.config.station
        points = Points(station.name, place.name)
        return History(place, station.step_seconds, self.intake, self.store, self.outbox, self.guard, points)

    def _commanders(self, interlocks: Interlocks, clock_watch: ClockWatch) -> dict[str, Commander]:
        station, commanders = self.config.station, {}
        for place in (place for place in self._places if place.takes_commands):
            ledger = Ledger(station, place.name, clock_watch, self.store, self.outbox, self.guard)
            commanders[place.name] = Commander(station, place, self._clock, interlocks, ledger, self.uplink)
        return commanders
