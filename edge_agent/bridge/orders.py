"""What each place is to be given now, by the receiver's contract and the inhibit inputs.

Each commanded place has a `Receiver`. Beyond the contract, a place is released when the broker is lost, when
the agent goes offline, and when a contact of a zone that it serves is set. A polled contact also counts as
set while it is unknown. After any release, only a new command takes control again.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import StrEnum

from edge_agent.bridge.points import SETPOINT, Point, Role
from edge_agent.bridge.receiver import Receiver
from edge_agent.config import Config
from edge_agent.core.channels import READ_BACK
from edge_agent.links.mqtt import Message
from edge_agent.messages import StatusMessage, place_topic, status_topic
from edge_agent.sensing.payloads import MAX_PAYLOAD_BYTES, says_clear
from edge_agent.sensing.settings import InhibitSettings

Trial = Mapping[str, dict[str, float]]  # by place and channel, the values of a guided test
log = logging.getLogger(__name__)


class Contact(StrEnum):
    """These are also its payloads."""

    CLEAR = "clear"
    SET = "set"
    UNKNOWN = "unknown"


def zones_served(config: Config, trial: Trial | None = None) -> dict[str, list[str]]:
    """By each place whose points are to be written, the zones whose contacts release it."""
    written = {point.place for each in config.controllers for point in each.having(Role.WRITE)}
    return {
        place: [place] if place in system.zones else system.served_by(place)
        for system in config.systems.values()
        for place in system.places
        if place in written and (system.takes_commands(place) if trial is None else place in trial)
    }


class Orders:
    def __init__(self, config: Config, changed: Callable[[str], None], trial: Trial | None = None) -> None:
        """`changed` is told each place whose values change. In a trial, no command is obeyed."""
        self._changed = changed
        served = zones_served(config, trial)
        self.receivers = {place: Receiver(plant=place not in config.zones) for place in served}
        commanded = served if trial is None else ()
        self._commands = {place_topic(config.station.name, place, "command"): place for place in commanded}
        self._status_topic = status_topic(config.station.name)

        polled = defaultdict(list)
        for wiring in config.wirings:
            for point in wiring.contacts.values():
                polled[point.place].append((point, wiring.contact_max_age_s))
        self._polled = {
            place: [each for zone in zones for each in polled[zone]] for place, zones in served.items()
        }
        self._states: dict[Point, tuple[Contact, float]] = {}  # with the monotonic time of each
        self.published_contacts = {
            place: [each for zone in zones for each in config.zones[zone].inhibit]
            for place, zones in served.items()
        }
        self._set: set[InhibitSettings] = set()
        self._shown = {place: self._values(place) for place in served}

    @property
    def topics(self) -> list[str]:
        contacts = [contact.topic for entries in self.published_contacts.values() for contact in entries]
        return [*contacts, *self._commands, *[self._status_topic] * bool(self._commands)]

    def wanted(self, point: Point) -> float | None:
        """A point's canonical value, or None for local control."""
        if point.place not in self.receivers:
            return None
        self._review(point.place)
        values = self._values(point.place)
        if point.channel == SETPOINT and "heating_setpoint" in values:
            return (values["heating_setpoint"] + values["cooling_setpoint"]) / 2
        return values.get(point.channel)

    def take(self, message: Message) -> None:
        """Raises ValueError for a command that must not be obeyed."""
        topic, payload = message.topic, message.payload
        if place := self._commands.get(topic):
            if len(payload) > MAX_PAYLOAD_BYTES:
                raise ValueError("too large")
            self.receivers[place].receive(payload, message.retained, time.monotonic(), time.time())
            self._review(place)
        elif topic == self._status_topic:
            # A retained status may be that of the run before.
            if not message.retained and StatusMessage.model_validate_json(payload).status == "offline":
                self.release_all("the agent is offline")
        else:
            for contact in (each for entries in self.published_contacts.values() for each in entries):
                if contact.topic == topic:
                    (self._set.discard if says_clear(contact, payload) else self._set.add)(contact)
            self.review()

    def note_contact(self, point: Point, state: Contact) -> None:
        self._states[point] = (state, time.monotonic())
        if state != Contact.CLEAR:
            self.review()

    def lose_broker(self) -> None:
        self._set.clear()  # the agent gives no command until it has heard each one again
        self.release_all("the broker is away")

    def impose(self, trial: Trial, seconds: float) -> None:
        for place, values in trial.items():
            self.receivers[place].setpoints, self.receivers[place].deadline = (
                values,
                time.monotonic() + seconds,
            )
        self.review()

    def release_all(self, cause: str) -> None:
        for receiver in self.receivers.values():
            receiver.release(cause)
        self.review()

    def review(self) -> None:
        """Call it often, for the commands that expire."""
        for place in self.receivers:
            self._review(place)

    def inhibit(self, place: str) -> str | None:
        for point, max_age_s in self._polled[place]:
            state, read_at = self._states.get(point, (Contact.UNKNOWN, -math.inf))
            if state != Contact.CLEAR or time.monotonic() - read_at > max_age_s:
                return f"{point} is {Contact.SET if state == Contact.SET else Contact.UNKNOWN}"
        topics = (contact.topic for contact in self.published_contacts[place] if contact in self._set)
        return next((f"inhibited by {topic}" for topic in topics), None)

    def _review(self, place: str) -> None:
        receiver = self.receivers[place]
        receiver.expire(time.monotonic())
        if receiver.setpoints and (cause := self.inhibit(place)):
            receiver.release(cause)
        before, self._shown[place] = self._shown[place], self._values(place)
        if before != self._shown[place]:
            if not (before and self._shown[place]):
                log.info("%s: %s", place, receiver)
            self._changed(place)

    def _values(self, place: str) -> dict[str, float]:
        setpoints = self.receivers[place].setpoints or {}
        return setpoints if isinstance(setpoints, dict) else dict(zip(READ_BACK, setpoints, strict=True))
