#!/usr/bin/env python3
"""Reference receiver of station-edge commands. It is one file, and needs only paho-mqtt.

The expiry lives here because a dead sender cannot release anything. `show` stands where a real receiver
writes to the plant. docs/reference/control.md has the contract. `edge-agent bridge` obeys commands through
the same `Receiver`: deploy/receiver.py is a link to edge_agent/bridge/receiver.py, so change a copy.

A zone's set-points are a tuple of three. With --plant, the topic is that of a shared air handler or chiller,
and its set-points are a dict. Whatever that lacks must be handed back to the plant's own sequence.

Within an epoch, the sequence number says which command is newer. Between epochs, the time of sending
does. No epoch is shut out for good, so a stray message holds the plant only until the gateway's next.
"""

import argparse
import json
import math
import os
import queue
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paho.mqtt.client import MQTTMessage

MAX_TTL_S = 3 * 3600
MAX_EPOCHS = 16  # remembered; the one that has been silent longest is forgotten first
CLOCK_TOLERANCE_S = 60
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
ZONE_RANGE_C = (5, 40)
PLANT_RANGES = {"ventilation": (0, 1), "supply_setpoint": (8, 35), "chilled_water_setpoint": (3, 20)}
ZoneSetpoints = tuple[float, float, float]  # heating, cooling, ventilation
Setpoints = ZoneSetpoints | dict[str, float]


@dataclass(frozen=True)
class Command:
    epoch: str
    sequence: int
    setpoints: Setpoints | None
    valid_until: float  # Unix time, by the sender's clock
    ttl_s: float

    @property
    def sent_at(self) -> float:
        return self.valid_until - self.ttl_s


@dataclass(frozen=True)
class Epoch:
    """What is remembered of an epoch's obeyed commands."""

    sequence: int  # the highest
    new_after: float  # a command sent after this is no repeat, whatever its number
    sent_at: float  # of the last one, by the sender's clock
    arrived_at: float  # of the last one, monotonic


@dataclass
class Receiver:
    """`now` is a monotonic time; `wall` is Unix time, or None on a device with no clock."""

    setpoints: Setpoints | None = None  # None is local control
    cause: str = "no command yet"
    deadline: float = 0.0
    epochs: dict[str, Epoch] = field(default_factory=dict)  # the one obeyed last stands last
    plant: bool = False  # it serves a shared air handler or chiller, and no zone

    def receive(self, payload: bytes | bytearray, retained: bool, now: float, wall: float | None) -> None:
        """Raises ValueError, and changes nothing, if the message must not be obeyed."""
        if retained:
            raise ValueError("retained, so of unknown age")
        try:
            command = _parsed(json.loads(payload), self.plant)
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ValueError(f"not a valid command ({error!r})") from None
        if self._is_behind_its_epoch(command) or self._is_behind_another_epoch(command, now, wall):
            raise ValueError("older than a command already seen")
        # The sooner of the two expiries, so that a sender's wrong date cannot hold the plant.
        left_s = min(command.ttl_s, MAX_TTL_S, math.inf if wall is None else command.valid_until - wall)
        if command.setpoints and left_s <= 0:
            raise ValueError("expired on arrival")
        self._remember(command, now)
        self.setpoints, self.deadline, self.cause = command.setpoints, now + left_s, "released by the sender"

    def _is_behind_its_epoch(self, command: Command) -> bool:
        """A stray with a high number blocks lower ones only for as long as it is valid."""
        known = self.epochs.get(command.epoch)
        return known is not None and command.sequence <= known.sequence and command.sent_at <= known.new_after

    def _is_behind_another_epoch(self, command: Command, now: float, wall: float | None) -> bool:
        last_name = next(reversed(self.epochs), command.epoch)
        if last_name == command.epoch:
            return False
        last, known = self.epochs[last_name], self.epochs.get(command.epoch)
        if wall is None and known:
            wall = known.sent_at + now - known.arrived_at  # what this sender's clock says by now
        if wall is None or command.sent_at > wall + CLOCK_TOLERANCE_S:
            # Nothing tells whose date is wrong, so the last command's date counts only while it lasts.
            return now < self.deadline and command.sent_at < last.sent_at
        # Whatever date the last command bears, it was not sent after it arrived.
        last_sent_at = min(last.sent_at, math.floor(wall - (now - last.arrived_at)))
        return command.sent_at <= last_sent_at if known else command.sent_at < last_sent_at

    def _remember(self, command: Command, now: float) -> None:
        known = self.epochs.pop(command.epoch, None)
        if known and command.sequence <= known.sequence:
            sequence, new_after = known.sequence, command.sent_at
        else:
            sequence = command.sequence
            new_after = max(command.valid_until, known.new_after) if known else command.valid_until
        self.epochs[command.epoch] = Epoch(sequence, new_after, command.sent_at, now)
        if len(self.epochs) > MAX_EPOCHS:
            del self.epochs[next(iter(self.epochs))]

    def expire(self, now: float) -> None:
        if self.setpoints and now >= self.deadline:
            self.release("the command expired")

    def release(self, cause: str) -> None:
        """Local control until the next command."""
        self.setpoints, self.cause = None, cause

    def __str__(self) -> str:
        if self.setpoints is None:
            return f"local control: {self.cause}"
        if isinstance(self.setpoints, dict):
            return "remote control: " + ", ".join(
                f"{name} {value:g}" for name, value in self.setpoints.items()
            )
        return "remote control: heating {:g} C, cooling {:g} C, ventilation {:g}".format(*self.setpoints)


def _parsed(message: dict[str, Any], plant: bool) -> Command:
    if message["schema"] != 1:
        raise ValueError("unknown schema")
    ttl_s, until = float(message["ttl_s"]), datetime.fromisoformat(message["valid_until"])
    if not math.isfinite(ttl_s) or until.tzinfo is None:
        raise ValueError("unusable expiry")
    given = message["setpoints"]
    setpoints = None if given is None else _plant_setpoints(given) if plant else _zone_setpoints(given)
    return Command(str(message["epoch"]), int(message["sequence"]), setpoints, until.timestamp(), ttl_s)


def _plant_setpoints(given: dict[str, Any]) -> dict[str, float]:
    setpoints = {name: float(given[name]) for name in given}
    if not setpoints or setpoints.keys() - PLANT_RANGES.keys():
        raise ValueError("not the set-points of an air handler or a chiller")
    if not all(PLANT_RANGES[name][0] <= value <= PLANT_RANGES[name][1] for name, value in setpoints.items()):
        raise ValueError("set-points out of range")
    return setpoints


def _zone_setpoints(given: dict[str, Any]) -> ZoneSetpoints:
    heating, cooling = float(given["heating_setpoint"]), float(given["cooling_setpoint"])
    ventilation = float(given["ventilation"])
    if not (ZONE_RANGE_C[0] <= heating < cooling <= ZONE_RANGE_C[1] and 0 <= ventilation <= 1):
        raise ValueError("set-points out of range")
    return heating, cooling, ventilation


def show(receiver: Receiver) -> None:
    print(receiver, flush=True)


def listen(arguments: argparse.Namespace) -> "queue.Queue[MQTTMessage]":
    """A clean session at QoS 0, so that the broker keeps no command for later."""
    from paho.mqtt.client import Client  # here, so that the contract above loads quickly
    from paho.mqtt.enums import CallbackAPIVersion

    inbox: queue.Queue[MQTTMessage] = queue.Queue(1000)
    client = Client(CallbackAPIVersion.VERSION2, clean_session=True)
    if username := os.environ.get("MQTT_USERNAME"):
        client.username_pw_set(username, os.environ.get("MQTT_PASSWORD"))
    if arguments.ca_file:
        client.tls_set(arguments.ca_file)

    def connected(_client: object, _data: object, _flags: object, code: object, _properties: object) -> None:
        print(f"broker: {code}", file=sys.stderr, flush=True)
        client.subscribe(arguments.topic, qos=0)

    client.on_connect = connected
    client.on_message = lambda _client, _data, message: inbox.put(message)
    client.reconnect_delay_set(1, 10)
    client.connect_async(arguments.host, arguments.port)
    client.loop_start()
    return inbox


def serve(
    inbox: "queue.Queue[MQTTMessage]", has_clock: bool, stopped: Callable[[], bool], plant: bool = False
) -> None:
    """However this ends, the plant is handed back, since nothing is left to watch the expiry."""
    receiver = Receiver(plant=plant)
    try:
        show(receiver)
        while not stopped():
            before = receiver.setpoints
            try:
                message = inbox.get(timeout=0.1)
                receiver.receive(
                    message.payload, message.retain, time.monotonic(), time.time() if has_clock else None
                )
            except queue.Empty:
                pass
            except ValueError as error:
                print(f"ignored a message: {error}", file=sys.stderr, flush=True)
            receiver.expire(time.monotonic())
            if receiver.setpoints != before:
                show(receiver)
    finally:
        show(Receiver(cause="the receiver stopped", plant=plant))


def catch_stop_signals() -> Callable[[], bool]:
    """A signal is only noted, so that it never cuts a write to the plant short."""
    caught: list[int] = []
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _frame: caught.append(number))
    return lambda: bool(caught)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Login: MQTT_USERNAME and MQTT_PASSWORD.")
    parser.add_argument("topic", help="stations/STATION/PLACE/command")
    parser.add_argument("--plant", action="store_true", help="the place is a shared air handler or chiller")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--ca-file", help="use TLS, trusting this certificate authority")
    parser.add_argument("--no-clock", action="store_true", help="expire by ttl_s alone")
    arguments = parser.parse_args()
    if set(arguments.topic) & set("+#"):
        parser.error("a receiver serves one place; give its topic without wildcards")
    try:
        inbox = listen(arguments)
    except (OSError, ValueError) as error:
        parser.error(f"check --host, --port and --ca-file: {error}")
    serve(inbox, not arguments.no_clock, catch_stop_signals(), arguments.plant)


if __name__ == "__main__":
    main()
