"""The conditions under which the agent must not command, whatever it has planned.

They are an inhibit input that is set or unknown, an event that releases the plant, a clock in doubt, a store
that cannot record a command, and a broker that is away. The cycle reads them before it plans, and the
commander again before it sends.
"""

from collections.abc import Mapping, Sequence

from edge_agent.daemon.clock import Clock, ClockWatch
from edge_agent.daemon.events import Events
from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.links.mqtt import Uplink
from edge_agent.sensing.payloads import says_clear
from edge_agent.sensing.settings import InhibitSettings


class Inhibits:
    """The state of each place's inhibit inputs."""

    def __init__(self, places: Mapping[str, Sequence[InhibitSettings]]) -> None:
        self._places = places
        self.by_topic: dict[str, list[InhibitSettings]] = {}
        for contacts in places.values():
            for contact in contacts:
                self.by_topic.setdefault(contact.topic, []).append(contact)
        self._heard: dict[InhibitSettings, tuple[bool, float]] = {}
        self.changed = False

    def accept(self, topic: str, payload: bytes, monotonic: float, current: bool) -> None:
        """A message that waited in a queue is not `current`: it may inhibit, but never clear."""
        for contact in self.by_topic[topic]:
            clear = says_clear(contact, payload)
            if current or not clear:
                self._heard[contact], self.changed = (clear, monotonic), True

    def forget(self) -> None:
        self._heard = {}

    def take_over(self, earlier: "Inhibits") -> None:
        self._heard = {each: earlier._heard[each] for each in self.contacts & earlier._heard.keys()}

    @property
    def contacts(self) -> set[InhibitSettings]:
        return {contact for contacts in self.by_topic.values() for contact in contacts}

    def has_heard(self, contacts: set[InhibitSettings]) -> bool:
        return contacts <= self._heard.keys()

    def reason(self, place: str, monotonic: float) -> str | None:
        for contact in self._places[place]:
            heard = self._heard.get(contact)
            if heard is None or (contact.max_age_s and monotonic - heard[1] > contact.max_age_s):
                return f"inhibit input {contact.topic} is unknown"
            if not heard[0]:
                return f"inhibited by {contact.topic}"
        return None


class Interlocks:
    def __init__(
        self,
        inhibits: Inhibits,
        events: Events,
        clock: Clock,
        clock_watch: ClockWatch,
        guard: StoreGuard,
        uplink: Uplink,
    ) -> None:
        self._inhibits, self._clock, self._clock_watch = inhibits, clock, clock_watch
        self._events, self._guard, self._uplink = events, guard, uplink

    def hold(self, place: str) -> str | None:
        """Why the place's plant must be left to its own control, if it must."""
        if reason := self.inhibit(place) or self._events.release(place):
            return reason
        if not self._clock_watch.trusted():
            return "the clock is not trusted"
        if self._guard.failing:
            return "the store cannot record commands"
        return None if self._uplink.connected else "the broker is away"

    def inhibit(self, place: str) -> str | None:
        return self._inhibits.reason(place, self._clock.monotonic())
