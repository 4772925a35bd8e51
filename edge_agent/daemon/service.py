"""The daemon. One thread owns the broker's socket; the cycles and InfluxDB each have another."""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from edge_agent.config import Config
from edge_agent.core.times import iso
from edge_agent.daemon.clock import Clock
from edge_agent.daemon.commander import Commander
from edge_agent.daemon.cycles import Cycles
from edge_agent.daemon.session import OFFLINE, Session
from edge_agent.daemon.station import Station
from edge_agent.daemon.zone import Report
from edge_agent.links import systemd
from edge_agent.messages import StatusMessage, ZoneStatus, status_topic, zone_topic
from edge_agent.storage import state_folder

POLL_S = 1
FIRST_CYCLE_WAIT_S = 5  # at most, for the broker's backlog and retained inhibit inputs
STOP_WAIT_S = 3
log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config: Config, clock: Clock | None = None) -> None:
        self._lock = state_folder.claim(config.station.state_dir)
        self._station = station = Station(config, clock or Clock())
        self._cycles = Cycles(station)
        self._session = Session(station, self._announce)
        active = [name for name, zone in config.zones.items() if zone.mode == "active"]
        self._commanders = {name: Commander(station, name, self._session.publish) for name in active}
        self._statuses = {name: ZoneStatus(mode="starting") for name in config.zones}
        self._reports: queue.SimpleQueue[Report | None] = queue.SimpleQueue()  # None ends a round
        self._wake = os.eventfd(0, os.EFD_NONBLOCK)
        self._stopping = False
        self._stop_drain = threading.Event()
        self._outbox_filled = threading.Event()
        self._workers: list[threading.Thread] = []
        self._fed_at = self._guarded_at = 0.0

    def stop(self) -> None:
        """Safe from a signal handler or another thread."""
        if not self._stopping:
            self._stopping = True
            os.eventfd_write(self._wake, 1)

    def run(self) -> None:
        """Until `stop`. Every peer may be down at the start."""
        with self._lock, closing(self._station.database):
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
        if (outbox := self._station.outbox) and (influxdb := self._station.config.influxdb):
            from edge_agent.daemon.drain import Drain  # influxdb-client is slow to import and large

            drain = Drain(self._station, outbox, influxdb)
            self._spawn("drain", lambda: drain.run(self._outbox_filled, self._stop_drain))

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        self._workers.append(threading.Thread(target=work, name=name, daemon=True))
        self._workers[-1].start()

    def _post(self, report: Report | None) -> None:
        self._reports.put(report)
        os.eventfd_write(self._wake, 1)

    def _turn(self, timeout_s: float) -> None:
        self._session.receive(timeout_s, self._wake)
        self._guard()
        self._session.commit()
        with suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        while not self._reports.empty():
            if report := self._reports.get():
                self._publish(report)
            else:
                self._outbox_filled.set()
                self._announce()
                self._fed_at = 0
        self._feed_watchdog()

    def _guard(self) -> None:
        """Release at once, without waiting for a cycle."""
        inhibits = self._station.inhibits
        if not inhibits.changed and time.monotonic() - self._guarded_at < POLL_S / 2:
            return
        inhibits.changed, self._guarded_at = False, time.monotonic()
        for name, commander in self._commanders.items():
            if commander.in_control and (hold := self._station.hold(name)):
                commander.release(hold)
                self._cycles.zones[name].note_release()
                self._outbox_filled.set()

    def _publish(self, report: Report) -> None:
        self._statuses[report.zone] = report.status
        if (
            (commander := self._commanders.get(report.zone))
            and not commander.follow(report)
            and report.command
        ):
            self._cycles.zones[report.zone].note_release(command_unsent=True)
        if report.plan:
            self._session.publish(
                zone_topic(self._station.name, report.zone, "plan"), report.plan, retain=True
            )

    def _announce(self) -> None:
        station = self._station
        status = StatusMessage(
            status="online",
            time=iso(station.clock.now()),
            session=self._session.marker,
            backlog=station.backlog,
            store_mb=station.store_mb,
            drops=dict(station.drops),
            alarms=station.alarms.active(),
            zones=self._statuses,
        ).encode()
        self._session.publish(status_topic(station.name), status, retain=True)
        self._write_status(status)

    def _write_status(self, status: bytes) -> None:
        with suppress(OSError):  # on a full disk `status` then reports a stale file
            state_folder.write_status(self._station.config.station.state_dir, status)

    def _feed_watchdog(self) -> None:
        due = time.monotonic() - self._fed_at >= systemd.watchdog_interval_s() - POLL_S
        if due and self._cycles.healthy():
            self._fed_at = time.monotonic()
            systemd.notify("WATCHDOG=1")

    def _shut_down(self) -> None:
        systemd.notify("STOPPING=1")
        self._stopping = True
        self._cycles.stop.set()
        for commander in self._commanders.values():
            commander.release("the agent is stopping")
        self._session.close()
        self._write_status(OFFLINE.encode())
        for worker in self._workers:
            worker.join(STOP_WAIT_S)
            self._stop_drain.set()  # after the cycles, so that it takes their last points
            self._outbox_filled.set()
        log.info("stopped")
