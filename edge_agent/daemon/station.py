"""What every part of the daemon shares."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from edge_agent.config import Config
from edge_agent.core.calendar import Calendar, country_calendar
from edge_agent.daemon.alarms import Alarms
from edge_agent.daemon.clock import Clock, ClockWatch
from edge_agent.sensing.inhibits import Inhibits
from edge_agent.sensing.intake import Intake
from edge_agent.storage.database import Database, StoreError, StoreReplaced
from edge_agent.storage.outbox import Outbox
from edge_agent.storage.store import Store


class Station:
    def __init__(self, config: Config, clock: Clock) -> None:
        self.config, self.clock = config, clock
        self.name, self.step_s = config.station.name, config.station.step_seconds
        self.calendar = Calendar(config.station.timezone, config.station.country)
        if config.station.country:
            country_calendar(config.station.country)  # an unknown one stops the start, not every cycle
        self.clock_watch = ClockWatch(clock, config.station.clock_settle_s)
        self.alarms = Alarms(clock, self.name)
        self.database = Database(config.station.state_dir)
        self.store = Store(self.database)
        self.outbox = Outbox(self.database) if config.influxdb else None
        self.inhibits = Inhibits({name: zone.inhibit for name, zone in config.zones.items()})
        sensors = {name: zone.sensors for name, zone in config.zones.items()}
        self.intake = Intake(sensors, config.station.timezone, self.step_s)
        self.drops: Counter[str] = Counter()  # those that belong to no one zone
        self.connected = False
        self.backlog, self.store_mb = 0, 0.0
        self._store_failed_at = -float("inf")
        with self.using_store():
            self.intake.resume(self.store.totals(), self.store.memories(), clock.now())
            for zone, drops in {"": self.drops, **self.intake.drops}.items():
                drops.update(self.store.drops(zone))

    @contextmanager
    def using_store(self, loss: str | None = None) -> Iterator[None]:
        """A store that fails ends the block and raises an alarm, and the daemon goes on.

        `loss` is counted then, for work that will not be tried again.
        """
        try:
            yield
        except StoreError as error:
            self.drops.update([loss] if loss else [])
            if isinstance(error, StoreReplaced):
                return  # it works again, and housekeeping raises the alarm
            self._store_failed_at = self.clock.monotonic()
            self.alarms.set("store", f"{error}; free some space, or check the disk", self._store_alarm_s)

    @property
    def _store_alarm_s(self) -> float:
        return 1.5 * self.step_s

    def hold(self, zone: str) -> str | None:
        """Why the plant must be left to its own control, if it must."""
        if inhibit := self.inhibit(zone):
            return inhibit
        if not self.clock_watch.trusted():
            return "the clock is not trusted"
        if self.clock.monotonic() - self._store_failed_at < self._store_alarm_s:
            return "the store cannot record commands"
        return None if self.connected else "the broker is away"

    def inhibit(self, zone: str) -> str | None:
        return self.inhibits.reason(zone, self.clock.monotonic())
