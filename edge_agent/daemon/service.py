"""The daemon: the gateway's parts, with a socket and threads.

The main thread owns the broker's socket. It stores what arrives and does all the publishing, so an inhibit
releases the plant at once and no reading waits for a cycle. The cycles run on a second thread, and hand
their reports over through a queue. A third drains the outbox, so a slow InfluxDB delays nothing.
If the weather is fetched, a fourth does that.

A changed config is taken up between two rounds of cycles. The connection and the commands in force stay.
"""

import gc
import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from edge_agent.config import Config
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.errors import UserError
from edge_agent.daemon.alarms import STATION, cause_and_remedy
from edge_agent.daemon.clock import Clock
from edge_agent.daemon.gateway import Gateway
from edge_agent.daemon.places import Report
from edge_agent.daemon.session import OFFLINE, Session, client_id
from edge_agent.daemon.subscriptions import Subscriptions
from edge_agent.footprint import return_free_memory
from edge_agent.links import systemd
from edge_agent.links.config_watch import ConfigWatch
from edge_agent.links.influx_process import InfluxProcess
from edge_agent.messages import status_topic
from edge_agent.storage import state_folder

POLL_S = 1
FIRST_CYCLE_WAIT_S = 5  # at most, for the broker's backlog and retained inhibit inputs
RETAINED_WAIT_S = 0.5  # for a new inhibit input, which releases the plant while it is unknown
STOP_WAIT_S = 3
log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config: Config, clock: Clock | None = None, watch: ConfigWatch | None = None) -> None:
        self._lock = state_folder.claim(config.station.state_dir)
        self._clock, self._watch = clock or Clock(), watch
        self._gateway = gateway = Gateway(config, self._clock)
        if watch:
            watch.keep_copy(config.station.state_dir)
        self._session = Session(
            config,
            gateway.uplink,
            gateway.ingest,
            self._subscriptions(),
            gateway.alarms,
            gateway.publisher.announce,
        )
        self._reports: queue.SimpleQueue[Report | None] = queue.SimpleQueue()  # None ends a round
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._stopping = False
        self._stop_drain = threading.Event()
        self._outbox_filled = threading.Event()
        self._workers: dict[str, threading.Thread] = {}
        self._fed_at = self._checked_at = self._looked_at = 0.0
        self.makes_way = False  # for a restore, after which a new daemon is to start

    def _subscriptions(self) -> Subscriptions:
        config = self._gateway.config
        topics = [*config.topics, status_topic(config.station.name)]
        session_name = f"{client_id(config)} at {config.mqtt.url}"
        return Subscriptions(session_name, topics, self._gateway.store, self._gateway.guard)

    def stop(self) -> None:
        """Safe from a signal handler or another thread."""
        self.makes_way = False
        if not self._stopping:
            self._stopping = True
            os.eventfd_write(self._wake, 1)

    def run(self) -> None:
        """Until `stop`, or until it `makes_way`. Every peer may be down at the start."""
        with self._lock, closing(self._gateway):
            try:
                self._start()
                while not self._stopping:
                    self._turn(POLL_S)
                    self._look_at_files()
                    if dead := [name for name, worker in self._workers.items() if not worker.is_alive()]:
                        raise SystemExit(f"error: the {dead[0]} thread failed, for the reason above")
            finally:
                self._shut_down()

    def _start(self) -> None:
        self._turn(0)
        systemd.notify("READY=1")
        log.info("ready")
        deadline = time.monotonic() + FIRST_CYCLE_WAIT_S
        self._turn(0.1)
        while self._session.catching_up and time.monotonic() < deadline and not self._stopping:
            self._turn(0.1)
        self._start_cycles()
        self._start_drain()

    def _start_cycles(self) -> None:
        cycles, outlooks = self._gateway.cycles, self._gateway.outlooks
        self._spawn("cycles", lambda: cycles.run(self._post, self._end_round))
        self._workers.pop("weather", None)
        if outlooks.fetches:
            self._spawn("weather", lambda: outlooks.fetch_until(cycles.stop, self._clock))

    def _start_drain(self) -> None:
        """A drain waits for the one before it to end, so that points stay in order."""
        server, earlier = self._gateway.config.influxdb, self._workers.pop("drain", None)
        self._stop_drain.set()
        self._outbox_filled.set()
        self._stop_drain, self._outbox_filled = stop, filled = threading.Event(), threading.Event()
        if not server:
            return
        drain = self._gateway.new_drain(InfluxProcess(server))

        def work() -> None:
            if earlier:
                earlier.join()
            drain.run(filled, stop)

        self._spawn("drain", work)

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        self._workers[name] = threading.Thread(target=work, name=name, daemon=True)
        self._workers[name].start()

    def _look_at_files(self) -> None:
        if self._stopping or time.monotonic() - self._looked_at < POLL_S / 2:
            return
        self._looked_at, gateway = time.monotonic(), self._gateway
        if state_folder.is_claimed(gateway.config.station.state_dir, state_folder.RESTORE_LOCK):
            self.makes_way = self._stopping = True
        elif self._watch and self._watch.is_due(self._looked_at) and gateway.cycles.in_round.acquire(False):
            try:
                self._turn(0)  # publishes what is left of the last round
                if not (self._session.catching_up or gateway.ingest.stalled or gateway.guard.failing):
                    self._reload(self._watch)
            finally:
                gateway.cycles.in_round.release()

    def _reload(self, watch: ConfigWatch) -> None:
        old = self._gateway
        try:
            self._gateway = new = old.successor(watch.read())
        except Exception as error:  # whatever is wrong with the new config, the old one works
            if not isinstance(error, UserError | OSError):
                log.exception("the changed config could not be taken up")
            cause = f"the changed config is refused, and the old one stays: {error}"
            old.alarms.start(AlarmKind.CONFIG_REFUSED, STATION, *cause_and_remedy(cause))
            old.publisher.announce()
            return
        old.cycles.stop.set()
        gc.unfreeze()  # or the first gateway's models could stay in memory for good
        added = new.inhibits.contacts - old.inhibits.contacts
        subscriptions = self._subscriptions() if added or new.config.topics != old.config.topics else None
        self._session.hand_over(new.ingest, new.publisher.announce, subscriptions)
        deadline = time.monotonic() + RETAINED_WAIT_S
        while not new.inhibits.has_heard(added) and time.monotonic() < deadline:
            self._session.receive(0.05, self._wake)
        self._start_cycles()
        if new.config.influxdb != old.config.influxdb:
            self._start_drain()
        watch.keep_copy(new.config.station.state_dir)
        new.alarms.end(AlarmKind.CONFIG_REFUSED, STATION)
        new.publisher.announce()
        log.info("reloaded %s", watch.path)

    def _post(self, report: Report | None) -> None:
        self._reports.put(report)
        os.eventfd_write(self._wake, 1)

    def _end_round(self) -> None:
        return_free_memory()
        self._post(None)

    def _turn(self, timeout_s: float) -> None:
        self._session.receive(timeout_s, self._wake)
        self._release_held()
        self._session.commit()
        with suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        while not self._reports.empty():
            if report := self._reports.get():
                self._gateway.publisher.publish(report)
            else:
                self._outbox_filled.set()
                self._gateway.publisher.announce()
                self._fed_at = 0
        self._feed_watchdog()

    def _release_held(self) -> None:
        """The interlocks are checked at once when an inhibit input speaks, and often otherwise."""
        inhibits = self._gateway.inhibits
        if not inhibits.changed and time.monotonic() - self._checked_at < POLL_S / 2:
            return
        inhibits.changed, self._checked_at = False, time.monotonic()
        if self._gateway.publisher.release_held():
            self._outbox_filled.set()

    def _feed_watchdog(self) -> None:
        due = time.monotonic() - self._fed_at >= systemd.watchdog_interval_s() - POLL_S
        if due and self._gateway.cycles.healthy():
            self._fed_at = time.monotonic()
            systemd.notify("WATCHDOG=1")

    def _shut_down(self) -> None:
        systemd.notify("RELOADING=1" if self.makes_way else "STOPPING=1")
        self._stopping = True
        self._gateway.cycles.stop.set()
        self._gateway.publisher.release_all("the agent is stopping")
        self._session.close()
        self._gateway.publisher.write_status(OFFLINE.encode())
        for worker in self._workers.values():
            worker.join(STOP_WAIT_S)
            self._stop_drain.set()  # after the cycles, so that it takes their last points
            self._outbox_filled.set()
        log.info("stopped")
