#!/usr/bin/env python3
"""Reference receiver of station-edge commands. It needs only paho-mqtt.

The expiry lives here because a dead sender cannot release anything. `show` stands where a real
receiver writes to the plant. docs/control.md has the contract.
"""

import argparse
import contextlib
import json
import math
import os
import queue
import sys
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

LONGEST_TTL_S = 3 * 3600
Setpoints = tuple[float, float, float]  # heating, cooling, ventilation


@dataclass
class Receiver:
    """`now` is a monotonic time; `wall` is Unix time, or None on a device with no clock."""

    setpoints: Setpoints | None = None  # None is local control
    cause: str = "no command yet"
    deadline: float = 0.0
    epoch: str | None = None
    sequence: int = -1
    retired: set[str] = field(default_factory=set)

    def receive(self, payload: bytes | bytearray, retained: bool, now: float, wall: float | None) -> None:
        """Raises ValueError, and changes nothing, if the message must not be obeyed."""
        if retained:
            raise ValueError("retained, so of unknown age")
        try:
            command = json.loads(payload)
            epoch, sequence = str(command["epoch"]), int(command["sequence"])
            setpoints, left_s = _setpoints(command), _seconds_left(command, wall)
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ValueError(f"not a valid command ({error!r})") from None
        if epoch in self.retired or (epoch == self.epoch and sequence <= self.sequence):
            raise ValueError("older than a command already seen")
        if setpoints and left_s <= 0:
            raise ValueError("expired on arrival")
        if self.epoch is not None and epoch != self.epoch:
            self.retired.add(self.epoch)
        self.epoch, self.sequence = epoch, sequence
        self.setpoints, self.deadline, self.cause = setpoints, now + left_s, "released by the sender"

    def expire(self, now: float) -> None:
        if self.setpoints and now >= self.deadline:
            self.setpoints, self.cause = None, "the command expired"

    def __str__(self) -> str:
        if self.setpoints is None:
            return f"local control: {self.cause}"
        return "remote control: heating {:g} C, cooling {:g} C, ventilation {:g}".format(*self.setpoints)


def _setpoints(command: dict[str, Any]) -> Setpoints | None:
    if command["schema"] != 1:
        raise ValueError("unknown schema")
    if (given := command["setpoints"]) is None:
        return None
    heating, cooling = float(given["heating_setpoint"]), float(given["cooling_setpoint"])
    ventilation = float(given["ventilation"])
    if not (5 <= heating < cooling <= 40 and 0 <= ventilation <= 1):
        raise ValueError("set-points out of range")
    return heating, cooling, ventilation


def _seconds_left(command: dict[str, Any], wall: float | None) -> float:
    """The sooner of the two expiries, so that a sender's wrong date cannot hold the plant."""
    ttl_s, until = float(command["ttl_s"]), datetime.fromisoformat(command["valid_until"])
    if not math.isfinite(ttl_s) or until.tzinfo is None:
        raise ValueError("unusable expiry")
    return min(ttl_s, LONGEST_TTL_S, math.inf if wall is None else until.timestamp() - wall)


def show(receiver: Receiver) -> None:
    print(receiver, flush=True)


def listen(arguments: argparse.Namespace) -> queue.Queue[mqtt.MQTTMessage]:
    """A clean session at QoS 0, so that the broker keeps no command for later."""
    inbox: queue.Queue[mqtt.MQTTMessage] = queue.Queue(1000)
    client = mqtt.Client(CallbackAPIVersion.VERSION2, clean_session=True)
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


def serve(inbox: queue.Queue[mqtt.MQTTMessage], has_clock: bool) -> None:
    receiver = Receiver()
    show(receiver)
    while True:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Login: MQTT_USERNAME and MQTT_PASSWORD.")
    parser.add_argument("topic", help="stations/STATION/ZONE/command")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--ca-file", help="use TLS, trusting this certificate authority")
    parser.add_argument("--no-clock", action="store_true", help="expire by ttl_s alone")
    arguments = parser.parse_args()
    if set(arguments.topic) & set("+#"):
        parser.error("a receiver serves one zone; give its topic without wildcards")
    try:
        inbox = listen(arguments)
    except (OSError, ValueError) as error:
        parser.error(f"check --host, --port and --ca-file: {error}")
    with contextlib.suppress(KeyboardInterrupt):
        serve(inbox, not arguments.no_clock)


if __name__ == "__main__":
    main()
