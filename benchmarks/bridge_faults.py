"""Faults at random moments, while the real agent and bridge drive a BACnet and a Modbus controller.

After each fault both controllers must return to local control, and after its end to remote control.
"""

import random
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager

from tests.bridge.bridges import BridgeProcess, unit_command, write_station
from tests.bridge.devices import BacnetHall, ModbusHall
from tests.daemons import Agent
from tests.servers import wait_for

POLLING = "poll_s = 0.2\nsample_s = 0.5\n"
PATIENCE_S = 60


class Site:
    def __init__(self, folder, broker, stack):
        self.broker, self.stack = broker, stack
        self.halls = one, other = stack.enter_context(BacnetHall()), stack.enter_context(ModbusHall(folder))
        tables = one.table + POLLING + other.table.replace('"plc"', '"other"') + POLLING
        self.config = write_station(folder, broker.url, tables, station="step_seconds = 1")
        self.agent = stack.enter_context(Agent(self.config))
        self._start_bridge()

    def _start_bridge(self):
        self.bridge = self.stack.enter_context(BridgeProcess(self.config))

    def wait_until(self, remote):
        wanted = "remote control" if remote else "local control"
        wait_for(lambda: all(bool(hall.remote()) == remote for hall in self.halls), wanted, PATIENCE_S)

    @contextmanager
    def agent_killed(self):
        self.agent.kill()
        yield
        self.agent.start()

    @contextmanager
    def bridge_killed(self):
        self.bridge.process.kill()
        self.bridge.process.wait()
        subprocess.run(unit_command("ExecStopPost", self.config), check=True, capture_output=True)
        yield
        self._start_bridge()

    @contextmanager
    def bridge_stopped(self):
        self.bridge.process.terminate()
        yield
        self.bridge.process.wait()
        self._start_bridge()

    @contextmanager
    def broker_stopped(self):
        self.broker.stop()
        yield
        self.broker.start()

    @contextmanager
    def fire_contact(self):
        self.halls[0].fire(True)
        yield
        self.halls[0].fire(False)


FAULTS = (Site.agent_killed, Site.bridge_killed, Site.bridge_stopped, Site.broker_stopped, Site.fire_contact)


def run(folder, broker, each, seed=0):
    """For each kind of fault, the longest time in seconds until both controllers were released."""
    chance, seconds = random.Random(seed), defaultdict(list)
    with ExitStack() as stack:
        site = Site(folder, broker, stack)
        for fault in chance.sample(FAULTS * each, len(FAULTS) * each):
            site.wait_until(remote=True)
            time.sleep(chance.uniform(0, 1))
            began = time.monotonic()
            with fault(site):
                site.wait_until(remote=False)
                seconds[fault.__name__].append(time.monotonic() - began)
        site.wait_until(remote=True)
    return {name: round(max(times), 2) for name, times in sorted(seconds.items())}
