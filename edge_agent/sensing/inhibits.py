"""The state of each zone's inhibit inputs. Unknown counts as inhibited."""

from collections.abc import Mapping, Sequence

import jmespath

from edge_agent.sensing.formats import device_json
from edge_agent.sensing.payloads import MAX_PAYLOAD_BYTES
from edge_agent.sensing.settings import InhibitSettings


class Inhibits:
    def __init__(self, zones: Mapping[str, Sequence[InhibitSettings]]) -> None:
        self._zones = zones
        self.by_topic: dict[str, list[tuple[str, InhibitSettings]]] = {}
        for zone, contacts in zones.items():
            for contact in contacts:
                self.by_topic.setdefault(contact.topic, []).append((zone, contact))
        self._heard: dict[InhibitSettings, tuple[bool, float]] = {}
        self.changed = False

    def accept(self, topic: str, payload: bytes, monotonic: float, current: bool) -> None:
        """A message that waited in a queue is not `current`: it may inhibit, but never clear."""
        for _, contact in self.by_topic[topic]:
            clear = _says_clear(contact, payload)
            if current or not clear:
                self._heard[contact], self.changed = (clear, monotonic), True

    def forget(self) -> None:
        self._heard = {}

    def reason(self, zone: str, monotonic: float) -> str | None:
        for contact in self._zones[zone]:
            heard = self._heard.get(contact)
            if heard is None or (contact.max_age_s and monotonic - heard[1] > contact.max_age_s):
                return f"inhibit input {contact.topic} is unknown"
            if not heard[0]:
                return f"inhibited by {contact.topic}"
        return None


def _says_clear(contact: InhibitSettings, payload: bytes) -> bool:
    if len(payload) > MAX_PAYLOAD_BYTES:
        return False
    try:
        value = jmespath.search(contact.path, device_json(payload)) if contact.path else payload.decode()
    except (ValueError, TypeError):
        return False
    return value is not None and str(value).strip().lower() in {word.lower() for word in contact.clear}
