"""The real daemon on a clock that a simulation advances, and the devices' side of its broker.

Each call waits until the daemon has done what it asks, so a slow machine changes no result. The rig does
the same without a broker or threads, and is quicker.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import count

from edge_agent.config import Config
from edge_agent.core.errors import UserError
from edge_agent.core.times import iso
from edge_agent.daemon.cycles import MAX_DELAY_S
from edge_agent.daemon.places import places_of
from edge_agent.daemon.service import Daemon
from edge_agent.links.mqtt import Connection
from edge_agent.messages import place_topic, status_topic
from edge_agent.storage.database import Database
from edge_agent.storage.store import Store
from training.simulation.rig import POLL_S, HandClock

PATIENCE_S = 120  # real seconds
READINGS_A_MESSAGE = 100


class Lockstep:
    """Sensors and controllers in one. `received` has the last payload on each of the daemon's topics."""

    def __init__(self, config: Config, clock: HandClock, link: Connection, store: Store) -> None:
        self._config, self._link, self._store = config, link, store
        self._step_s = config.station.step_seconds
        self._places = {place.name: place for place in places_of(config)}
        self.clock = clock
        self.received: dict[str, bytes] = {}

    def report(self, place: str, end: int, readings: Sequence[Mapping[str, float]]) -> None:
        """Send one reading for each of the steps up to `end`. An empty one stands for a step without."""
        self.clock.advance_to(end - 1)
        times = count(end - len(readings) * self._step_s, self._step_s)
        self.send(
            place, [{"time": time, **each} for time, each in zip(times, readings, strict=False) if each]
        )

    def send(self, place: str, readings: Sequence[Mapping[str, float]]) -> None:
        """Publish to the place's first sensor entry, and wait until the daemon has stored the last one."""
        topic = self._places[place].sensors[0].topic
        for first in range(0, len(readings), READINGS_A_MESSAGE):
            self._link.publish(
                topic, json.dumps(readings[first : first + READINGS_A_MESSAGE]).encode(), qos=1
            )
        if readings:
            newest = readings[-1].get("time", self.clock.now())
            self.wait(lambda: self._store.readings.newest_time(place) >= newest, "store a reading")

    def cycle(self, boundary: int) -> None:
        """Let the clock pass a boundary, and wait for all that its cycles publish."""
        self.clock.advance_to(boundary + MAX_DELAY_S)
        name, issued = self._config.station.name, f'"issued_at":"{iso(boundary)}"'.encode()
        # A place's plan follows its command, and the status ends the round.
        topics = [status_topic(name), *(place_topic(name, zone, "plan") for zone in self._config.zones)]
        self.wait(lambda: all(issued in self.received.get(topic, b"") for topic in topics), "run a cycle")

    def wait(self, done: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not done():
            if time.monotonic() > deadline:
                raise UserError(f"the daemon did not {what} within {PATIENCE_S} s; see its messages above")
            messages = self._link.poll(POLL_S)
            self._link.acknowledge([message.mid for message in messages if message.qos])
            self.received |= {message.topic: message.payload for message in messages}


@contextmanager
def daemon_in_lockstep(config: Config, boundary: int) -> Iterator[Lockstep]:
    """Start the daemon in the step that ends at `boundary`, and stop it on leaving."""
    step_s = config.station.step_seconds
    clock = HandClock(boundary - step_s + MAX_DELAY_S)
    with ExitStack() as stack:
        link = stack.enter_context(closing(Connection(config.mqtt, [f"stations/{config.station.name}/#"])))
        link.wait_until(lambda: link.subscribed)
        daemon = Daemon(config, clock)
        logging.disable(logging.WARNING)  # its first cycle comes before any reading, and would say so
        stack.callback(logging.disable, logging.NOTSET)
        thread = threading.Thread(target=daemon.run, name="daemon")
        thread.start()
        stack.callback(thread.join)
        stack.callback(daemon.stop)
        database = stack.enter_context(closing(Database(config.station.state_dir, read_only=True)))
        lockstep = Lockstep(config, clock, link, Store(database))
        lockstep.cycle(boundary - step_s)
        logging.disable(logging.NOTSET)
        yield lockstep
