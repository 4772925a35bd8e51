"""What the daemon's lasting session with the broker is subscribed to.

A broker keeps a session's subscriptions for ever, some send a copy for each one that matches, and
MQTT has no way to list them. So the filters are kept free of overlaps, and the store records them,
so that those of an older config can be ended.
"""

import json

from edge_agent.daemon.station import Station
from edge_agent.links.mqtt import Connection
from edge_agent.messages import status_topic
from edge_agent.sensing.topics import disjoint, matches

FACT = "subscriptions"


class Subscriptions:
    def __init__(self, station: Station, client_id: str) -> None:
        self._station, self._session = station, f"{client_id} at {station.config.mqtt.url}"
        self._wanted = [*station.config.topics, status_topic(station.name)]
        self.filters = disjoint(self._wanted)
        self.refused: list[str] = []
        self.unknown = False  # whether the session may hold others, of which there is no record

    def apply(self, link: Connection) -> None:
        """Subscribe, and then end the old subscriptions, so that no message falls between the two."""
        old = self._recorded() if link.resumed else []
        self.unknown = old is None
        if old is not None:
            self._record([*old, *self.filters])
        self.refused = link.subscribe(self.filters)
        # An access list may refuse a wide filter and grant the narrow ones that it stands for.
        narrow = [
            topic
            for topic in self._wanted
            if topic not in self.filters and any(matches(wide, topic) for wide in self.refused)
        ]
        self.refused = [topic for topic in self.refused if topic in self._wanted] + link.subscribe(narrow)
        if old is not None:
            current = [*self.filters, *narrow]
            if link.unsubscribe(sorted(set(old) - set(current))):
                self._record(current)

    def _recorded(self) -> list[str] | None:
        by_session: dict[str, list[str]] = {}
        with self._station.using_store():
            by_session.update(json.loads(self._station.store.fact(FACT, "{}")))
        return by_session.get(self._session)

    def _record(self, filters: list[str]) -> None:
        with self._station.using_store():
            self._station.store.set_fact(FACT, json.dumps({self._session: sorted(set(filters))}))
