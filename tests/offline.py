"""The daemon's parts on a hand-driven clock, for what takes days or needs the clock to jump."""

import json
from types import SimpleNamespace

from edge_agent.config import load_config
from edge_agent.daemon.clock import Clock
from edge_agent.daemon.commander import Commander
from edge_agent.daemon.cycles import Cycles
from edge_agent.daemon.drain import Drain
from edge_agent.daemon.ingest import Ingest
from edge_agent.daemon.station import Station
from tests.daemons import write_config

START = 1_783_900_800  # 2026-07-13T00:00Z
NOWHERE = SimpleNamespace(url="mqtt://127.0.0.1:1")


class HandClock(Clock):
    def __init__(self, now=START):
        self.origin, self.elapsed, self.synced = now, 0.0, None  # changing `origin` is a jump

    def now(self):
        return self.origin + self.elapsed

    def real_seconds(self, seconds):
        return 0.002

    def monotonic(self):
        return self.elapsed

    def last_sync(self):
        return self.synced

    def advance(self, seconds):
        self.elapsed += seconds


class Rig:
    """Everything but the broker's socket and the threads."""

    def __init__(self, folder, influxdb=None, now=START + 10, step_s=300, **config):
        self.config = load_config(write_config(folder, NOWHERE, influxdb, step_s=step_s, **config))
        self.config.station.state_dir.mkdir(exist_ok=True)
        self.clock, self.station, self.commands, self.reports = HandClock(now), None, [], {}
        self.restart()

    def restart(self):
        if self.station:
            self.station.database.close()
        self.station = station = Station(self.config, self.clock)
        station.connected = True
        self.cycles, self._ingest = Cycles(station), Ingest(station)
        self._commanders = {
            name: Commander(station, name, lambda _, payload: self.commands.append(json.loads(payload)))
            for name, zone in self.config.zones.items()
            if zone.mode == "active"
        }

    def send(self, payload, topic="sensors/hall", retain=False):
        """Returns whether the message was acknowledged."""
        payload = json.dumps(payload).encode() if isinstance(payload, dict) else payload
        self._ingest.take([(topic, payload, retain, False, 1, 1)])
        return bool(self._ingest.commit())

    def step(self, reading=None):
        """Send a reading, move on one step and run the cycles. Returns the hall's report."""
        if reading:
            self.send(reading)
        self.clock.advance(self.station.step_s)
        self.cycles.tick(self._note)
        return self.reports.get("hall")

    def _note(self, report):
        self.reports[report.zone] = report
        if report.zone in self._commanders:
            self._commanders[report.zone].follow(report)

    def drain(self):
        return Drain(self.station, self.station.outbox, self.config.influxdb).empty()

    def stored(self, channel="temperature", steps=12, zone="hall"):
        step_s = self.station.step_s
        window = self.station.store.window(zone, int(self.clock.now() // step_s) * step_s, steps, step_s)
        return [value for value in window[channel].tolist() if value == value]

    @property
    def drops(self):
        return dict(self.station.intake.drops["hall"])
