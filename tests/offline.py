"""The daemon's rig on the tests' usual config, for what takes days or needs the clock to jump."""

from types import SimpleNamespace

from edge_agent.config import load_config
from tests.daemons import write_config
from training.simulation import rig

START = 1_783_900_800  # 2026-07-13T00:00Z
NOWHERE = SimpleNamespace(url="mqtt://127.0.0.1:1")


class Rig(rig.Rig):
    def __init__(self, folder, influxdb=None, now=START + 10, step_s=300, **config):
        super().__init__(load_config(write_config(folder, NOWHERE, influxdb, step_s=step_s, **config)), now)
        self.step_s = step_s

    def send(self, payload, topic="sensors/hall", retain=False):
        return self.deliver(topic, payload, retain)

    def step(self, reading=None):
        """Send a reading, move on one step and run the cycles. Returns the hall's report."""
        if reading:
            self.send(reading)
        self.clock.advance(self.step_s)
        self.tick()
        return self.reports.get("hall")

    def stored(self, channel="temperature", steps=12, zone="hall"):
        end = int(self.clock.now() // self.step_s) * self.step_s
        window = self.gateway.store.steps.window(zone, end, steps, self.step_s)
        return [value for value in window[channel].tolist() if value == value]

    @property
    def drops(self):
        return dict(self.gateway.intake.drops["hall"])

    @property
    def station_alarms(self):
        return [str(alarm) for alarm in self.gateway.alarms.at("")]
