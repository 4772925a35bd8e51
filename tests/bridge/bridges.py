"""The bridge under test: on a thread, which is quick, or as the real program."""

import asyncio
import itertools
import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from edge_agent.bridge.reload import Reload
from edge_agent.bridge.service import Bridge
from edge_agent.core.errors import UserError
from edge_agent.core.times import iso
from tests.servers import wait_for

POLL_S, PATIENCE_S = 0.03, 20
QUICK = f"poll_s = {POLL_S}\nsample_s = 0.1\n"
UNIT = Path(__file__).parents[2] / "systemd/edge-bridge.service"
_sequence = itertools.count(1)


def write_station(folder, broker_url, tables, zone='mode = "active"', station=""):
    """Station qinghe, with a zone hall that has no sensor entry."""
    path = folder / "station.toml"
    path.write_text(
        f'[station]\nname = "qinghe"\ntimezone = "UTC"\n{station}\n[mqtt]\nurl = "{broker_url}"\n'
        f"[zones.hall]\n{zone}\n{tables}",
        encoding="utf-8",
    )
    return path


def command(setpoints, ttl_s=900):
    if isinstance(setpoints, tuple):
        setpoints = dict(zip(("heating_setpoint", "cooling_setpoint", "ventilation"), setpoints, strict=True))
    expiry = {"ttl_s": ttl_s, "valid_until": iso(time.time() + 900)}
    return {"schema": 1, "epoch": "a", "sequence": next(_sequence), "setpoints": setpoints} | expiry


def until(condition, what="the condition"):
    return wait_for(condition, what, PATIENCE_S)


def polls(hall, count=3):
    """Wait for so many heartbeats."""
    before = len(beats(hall))
    until(lambda: len(beats(hall)) >= before + count, "the heartbeat")


def beats(hall):
    return [write for write in hall.writes if write[0] == hall.HEARTBEAT]


def value_writes(hall):
    return [write[:2] for write in hall.writes if write[0] != hall.HEARTBEAT]


class ThreadBridge:
    """`start` returns when it is connected, and has judged every point."""

    def __init__(self, config, peer=None):
        self._config, self._peer, self.error = config, peer, None

    def __enter__(self):
        self.reload, self._loop, self._stop = Reload(self._config), None, asyncio.Event()
        self.bridge = Bridge(self.reload.first_config())
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True)
        self._thread.start()
        until(
            lambda: self.bridge.is_connected and all(each.has_been_tried for each in self.bridge.controllers)
        )
        return self

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        try:
            await self.bridge.serve(self._stop, self.reload)
            self.bridge.check_released()
        except UserError as error:
            self.error = str(error)

    def __exit__(self, *_):
        with suppress(RuntimeError):  # it has ended, for a reload
            self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(PATIENCE_S)
        assert not self._thread.is_alive()

    def command(self, setpoints, place="hall", **keywords):
        self._peer.publish(f"stations/qinghe/{place}/command", command(setpoints, **keywords))

    def alarms(self, kind=None):
        async def listed():
            return [str(alarm) for alarm in self.bridge.alarms.all() if kind in (None, alarm.kind)]

        return asyncio.run_coroutine_threadsafe(listed(), self._loop).result(PATIENCE_S)


def unit_command(key, config):
    """The unit's own command line, for this environment and this config."""
    [line] = [line for line in UNIT.read_text().splitlines() if line.startswith(f"{key}=")]
    arguments = line.replace("/etc/station-edge/station.toml", str(config)).split()[1:]
    return [sys.executable, "-m", "edge_agent", *arguments]


class BridgeProcess:
    def __init__(self, config, env=None):
        self.config, self._env = config, env

    def __enter__(self):
        with (self.config.parent / "bridge.log").open("a") as log:
            self.process = subprocess.Popen(unit_command("ExecStart", self.config), stderr=log, env=self._env)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log)  # pytest shows it if the test failed

    @property
    def log(self):
        return (self.config.parent / "bridge.log").read_text()

    @property
    def status(self):
        return json.loads((self.config.parent / "state/bridge/status.json").read_bytes())
