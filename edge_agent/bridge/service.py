"""The bridge: the controllers, the orders and the broker, on one event loop.

    broker → orders → each controller's outputs → device
    broker ← each controller's readings and contacts ← device

The loop here only keeps time: it expires commands, feeds systemd's watchdog and publishes the status.
"""

import asyncio
import gc
import json
import logging
import math
import signal
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from edge_agent.bridge.alarms import Alarms
from edge_agent.bridge.broker import OFFLINE, Broker
from edge_agent.bridge.controller import Controller
from edge_agent.bridge.ledger import left_behind
from edge_agent.bridge.orders import Orders, Trial
from edge_agent.bridge.points import Role
from edge_agent.bridge.receiver import STOP_SIGNALS
from edge_agent.bridge.reload import Reload
from edge_agent.bridge.status import STATUS_EVERY_S, bridge_folder
from edge_agent.bridge.wiring import MAX_DEFAULT_POLL_S, Wiring
from edge_agent.config import Config
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.errors import ConfigError, UserError
from edge_agent.core.times import iso
from edge_agent.links import systemd
from edge_agent.links.mqtt import Message
from edge_agent.storage import state_folder

TICK_S = 0.2
ECHO_S = 5  # within which the bridge should hear its own status
BROKER = "the broker"
log = logging.getLogger(__name__)


def stop_event() -> asyncio.Event:
    """A signal only sets it, so that none cuts a write or a release short."""
    stop = asyncio.Event()
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


class Bridge:
    """It holds its folder's lock, so there is only one for a station."""

    def __init__(self, config: Config, trial: Trial | None = None) -> None:
        self._folder = folder = bridge_folder(config)
        try:
            self._lock = state_folder.claim(folder)
        except ConfigError:
            raise ConfigError(
                f"a bridge is using {folder}; stop it first: systemctl stop edge-bridge"
            ) from None
        self.alarms, self._broker = Alarms(), Broker(config)
        self._writers: dict[str, set[Controller]] = defaultdict(set)  # by place
        self.orders = Orders(config, self._wake_writers, trial)
        gaps_k = {name: zone.limits.gap_k for name, zone in config.zones.items()}
        self.controllers = [
            Controller(wiring, gaps_k, folder, self.orders, self._broker, self.alarms)
            for wiring in config.wirings
        ]
        for controller in self.controllers:
            for point in controller.wiring.settings.having(Role.WRITE):
                self._writers[point.place].add(controller)
        # No place is theirs any more, so they only release.
        no_orders = Orders(config, self._wake_writers, trial={})
        self._former = [
            Controller(
                Wiring(each, MAX_DEFAULT_POLL_S, 0, {}, {}), {}, folder, no_orders, self._broker, self.alarms
            )
            for each in left_behind(folder, {controller.ledger.path for controller in self.controllers})
        ]
        self.is_connected = False
        self._echo_due_at = math.inf
        self._announced_at = self._fed_at = self._complained_at = -math.inf

    async def release(self) -> None:
        """Give everything back, and run nothing. Raises UserError if a point is still held."""
        with self._lock:
            await asyncio.gather(*(each.release_only() for each in [*self.controllers, *self._former]))
        self.check_released()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Every peer may be down at the start. However the block ends, the plant is released."""
        loop = asyncio.get_running_loop()

        def on_loop(function: Callable[[Any], None], argument: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(function, argument)

        with self._lock:
            self._broker.start(
                self.orders.topics,
                lambda message: on_loop(self._take, message),
                lambda cause: on_loop(self._note_broker, cause),
            )
            everyone = [*self.controllers, *self._former]
            tasks = [asyncio.create_task(controller.run()) for controller in everyone]
            try:
                yield
            finally:
                self.orders.release_all("the bridge is stopping")
                for controller in everyone:
                    controller.stop()
                await asyncio.gather(*tasks)
                self._broker.stop()
                self._write_status(OFFLINE)

    async def serve(self, stop: asyncio.Event, reload: Reload) -> None:
        """Until `stop` is set, or the reload is needed."""
        async with self.running():
            systemd.notify("READY=1")
            log.info("ready")
            while not (stop.is_set() or reload.is_needed):
                reload.look()
                self.alarms.set("the changed config", AlarmKind.CONFIG_REFUSED, reload.refusal)
                self.tick()
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), TICK_S)
            systemd.notify("STOPPING=1" if stop.is_set() else "RELOADING=1")
        log.info("stopped")

    def tick(self) -> None:
        if self._broker.has_failed:
            raise UserError("the broker's thread failed, for the reason above")
        now = time.monotonic()
        self.orders.review()
        for controller in self._former:
            if not controller.ledger.holds_any:
                controller.stop()
        if now > self._echo_due_at:
            message = f"it does not return {self._broker.status_topic}; add the bridge to its access list"
            self.alarms.set(BROKER, AlarmKind.SUBSCRIPTION_REFUSED, message)
        if self.alarms.changed or now - self._announced_at >= STATUS_EVERY_S:
            self.alarms.changed, self._announced_at = False, now
            status = self._status()
            self._broker.publish_state(self._broker.status_topic, status)
            self._write_status(status)
        if now - self._fed_at >= systemd.watchdog_interval_s():
            self._fed_at = now
            systemd.notify("WATCHDOG=1")

    def _wake_writers(self, place: str) -> None:
        for controller in self._writers[place]:
            controller.wake()

    def _take(self, message: Message) -> None:
        if message.topic == self._broker.status_topic:
            # MQTT 3.1.1 has no other way to learn that an access list drops what is published.
            if not message.retained:
                self._echo_due_at = math.inf
                self.alarms.set(BROKER, AlarmKind.SUBSCRIPTION_REFUSED, None)
            return
        try:
            self.orders.take(message)
        except ValueError as error:
            if time.monotonic() - self._complained_at > STATUS_EVERY_S:
                self._complained_at = time.monotonic()
                log.warning("ignored a message on %s: %.200s", message.topic, error)

    def _note_broker(self, away: str | None) -> None:
        if away and self.is_connected:
            self.orders.lose_broker()
        self.is_connected = away is None
        self.alarms.set(BROKER, AlarmKind.BROKER_AWAY, away)
        self._echo_due_at = time.monotonic() + ECHO_S if self.is_connected else math.inf
        self.alarms.changed |= self.is_connected

    def _status(self) -> bytes:
        alarms = self.alarms.all()
        controllers = {
            controller.wiring.settings.label: {
                "reachable": controller.is_reachable,
                "points": len(controller.latest),
                "sample_s": controller.sample_took_s and round(controller.sample_took_s, 3),
                "writes": controller.outputs.writes if controller.outputs else 0,
            }
            for controller in self.controllers
        }
        status = {
            "schema": 1,
            "status": "online",
            "time": iso(time.time()),
            "controllers": controllers,
            "places": {place: str(receiver) for place, receiver in self.orders.receivers.items()},
            "dropped": self._broker.dropped,
            "alarms": list(map(str, alarms)),
            "alarm_details": [vars(alarm) | {"since": iso(alarm.since)} for alarm in alarms],
        }
        return json.dumps(status, ensure_ascii=False).encode()

    def _write_status(self, status: bytes) -> None:
        with suppress(OSError):  # `edge-agent status` then finds it old
            state_folder.write_status(self._folder, status)

    def check_released(self) -> None:
        if held := [str(each) for each in [*self.controllers, *self._former] if each.ledger.holds_any]:
            raise UserError(
                f"{', '.join(held)} could not be released; with no heartbeat, its watchdog must act"
            )


async def run_bridge(path: Path) -> bool:
    """Returns whether a new bridge is to start, for a changed config."""
    stop, reload = stop_event(), Reload(path)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload.watch.request)
    bridge = Bridge(reload.first_config())
    gc.collect()  # the rest of the config
    gc.freeze()  # what start-up made stays, so later collections need not walk it
    await bridge.serve(stop, reload)
    if stop.is_set():
        bridge.check_released()
    return not stop.is_set()
