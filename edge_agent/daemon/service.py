"""The daemon: the gateway's parts, with a socket and threads.

The main thread owns the broker's socket. It stores what arrives and does all the publishing, so an inhibit
releases the plant at once and no reading waits for a cycle. The cycles run on a second thread, and hand
their reports over through a queue. A third drains the outbox, so a slow InfluxDB delays nothing.
If the weather is fetched, a fourth does that.
"""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from edge_agent.config import Config
from edge_agent.daemon.clock import Clock
from edge_agent.daemon.gateway import Gateway
from edge_agent.daemon.places import Report
from edge_agent.daemon.session import OFFLINE, Session, client_id
from edge_agent.daemon.subscriptions import Subscriptions
from edge_agent.links import systemd
from edge_agent.messages import status_topic
from edge_agent.storage import state_folder

POLL_S = 1
FIRST_CYCLE_WAIT_S = 5  # at most, for the broker's backlog and retained inhibit inputs
STOP_WAIT_S = 3
log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config: Config, clock: Clock | None = None) -> None:
        self._lock = state_folder.claim(config.station.state_dir)
        self._clock = clock or Clock()
        self._gateway = gateway = Gateway(config, self._clock)
        self._cycles, self._publisher = gateway.cycles, gateway.publisher
        topics = [*config.topics, status_topic(config.station.name)]
        session_name = f"{client_id(config)} at {config.mqtt.url}"
        subscriptions = Subscriptions(session_name, topics, gateway.store, gateway.guard)
        self._session = Session(
            config, gateway.uplink, gateway.ingest, subscriptions, gateway.alarms, self._publisher.announce
        )
        self._reports: queue.SimpleQueue[Report | None] = queue.SimpleQueue()  # None ends a round
        self._wake = os.eventfd(0, os.EFD_NONBLOCK)
        self._stopping = False
        self._stop_drain = threading.Event()
        self._outbox_filled = threading.Event()
        self._workers: list[threading.Thread] = []
        self._fed_at = self._checked_at = 0.0

    def stop(self) -> None:
        """Safe from a signal handler or another thread."""
        if not self._stopping:
            self._stopping = True
            os.eventfd_write(self._wake, 1)

    def run(self) -> None:
        """Until `stop`. Every peer may be down at the start."""
        with self._lock, closing(self._gateway):
            try:
                self._start()
                while not self._stopping:
                    self._turn(POLL_S)
                    if dead := [worker.name for worker in self._workers if not worker.is_alive()]:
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
        self._spawn("cycles", lambda: self._cycles.run(self._post, lambda: self._post(None)))
        if (outlooks := self._gateway.outlooks).fetches:
            self._spawn("weather", lambda: outlooks.fetch_until(self._cycles.stop, self._clock))
        if drain := self._gateway.new_drain():
            self._spawn("drain", lambda: drain.run(self._outbox_filled, self._stop_drain))

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        self._workers.append(threading.Thread(target=work, name=name, daemon=True))
        self._workers[-1].start()

    def _post(self, report: Report | None) -> None:
        self._reports.put(report)
        os.eventfd_write(self._wake, 1)

    def _turn(self, timeout_s: float) -> None:
        self._session.receive(timeout_s, self._wake)
        self._release_held()
        self._session.commit()
        with suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        while not self._reports.empty():
            if report := self._reports.get():
                self._publisher.publish(report)
            else:
                self._outbox_filled.set()
                self._publisher.announce()
                self._fed_at = 0
        self._feed_watchdog()

    def _release_held(self) -> None:
        """The interlocks are checked at once when an inhibit input speaks, and often otherwise."""
        inhibits = self._gateway.inhibits
        if not inhibits.changed and time.monotonic() - self._checked_at < POLL_S / 2:
            return
        inhibits.changed, self._checked_at = False, time.monotonic()
        if self._publisher.release_held():
            self._outbox_filled.set()

    def _feed_watchdog(self) -> None:
        due = time.monotonic() - self._fed_at >= systemd.watchdog_interval_s() - POLL_S
        if due and self._cycles.healthy():
            self._fed_at = time.monotonic()
            systemd.notify("WATCHDOG=1")

    def _shut_down(self) -> None:
        systemd.notify("STOPPING=1")
        self._stopping = True
        self._cycles.stop.set()
        self._publisher.release_all("the agent is stopping")
        self._session.close()
        self._publisher.write_status(OFFLINE.encode())
        for worker in self._workers:
            worker.join(STOP_WAIT_S)
            self._stop_drain.set()  # after the cycles, so that it takes their last points
            self._outbox_filled.set()
        log.info("stopped")
