"""What the daemon's lasting session with the broker is subscribed to.

A broker keeps a session's subscriptions for ever, some send a copy for each one that matches, and
MQTT has no way to list them. So the filters are kept free of overlaps, and the store records them,
so that those of an older config can be ended.
"""

from collections.abc import Iterable, Sequence

from paho.mqtt.client import topic_matches_sub

from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.links.mqtt import Connection
from edge_agent.sensing.settings import has_wildcard
from edge_agent.storage.store import Store


class Subscriptions:
    def __init__(self, session: str, wanted: Sequence[str], store: Store, guard: StoreGuard) -> None:
        self._session, self._wanted, self._store, self._guard = session, wanted, store, guard
        self.filters = disjoint(wanted)
        self.refused: list[str] = []
        self.unknown = False  # whether the session may hold others, of which there is no record

    def apply(self, link: Connection, is_new: bool) -> None:
        """Subscribe, and then end the old subscriptions, so that no message falls between the two.

        A session that `is_new` has no old ones.
        """
        old = [] if is_new else self._recorded()
        self.unknown = not is_new and not old
        if not self.unknown:
            self._record([*old, *self.filters])
        self.refused = link.subscribe(self.filters)
        # An access list may refuse a wide filter and grant the narrow ones that it stands for.
        narrow = [
            topic
            for topic in self._wanted
            if topic not in self.filters and any(topic_matches_sub(wide, topic) for wide in self.refused)
        ]
        self.refused = [topic for topic in self.refused if topic in self._wanted] + link.subscribe(narrow)
        current = [*self.filters, *narrow]
        if not self.unknown and link.unsubscribe(sorted(set(old) - set(current))):
            self._record(current)

    def _recorded(self) -> list[str]:
        with self._guard.attempt():
            return self._store.subscriptions(self._session)
        return []

    def _record(self, filters: list[str]) -> None:
        with self._guard.attempt():
            self._store.save_subscriptions(self._session, filters)


def disjoint(filters: Iterable[str]) -> list[str]:
    """Filters that match all that these do, with no topic matched twice.

    Some brokers send a copy for each subscription that matches. Two filters that share a topic
    become the narrowest one that covers both: `a/+/c` and `a/b/+` become `a/+/+`.
    """
    given = list(dict.fromkeys(filters))
    wide: list[list[str]] = []
    for levels in (each.split("/") for each in given if has_wildcard(each)):
        while other := next((each for each in wide if _overlap(levels, each)), None):
            wide.remove(other)
            levels = _union(levels, other)
        wide.append(levels)
    exact = (each.split("/") for each in given if not has_wildcard(each))
    uncovered = [levels for levels in exact if not any(_overlap(levels, each) for each in wide)]
    return ["/".join(levels) for levels in uncovered + wide]


def _overlap(one: list[str], other: list[str]) -> bool:
    if one[0].startswith("$") != other[0].startswith("$"):
        return False
    for mine, theirs in zip(one, other, strict=False):
        if "#" in (mine, theirs):
            return True
        if mine != theirs and "+" not in (mine, theirs):
            return False
    return one[len(other) :] + other[len(one) :] in ([], ["#"])


def _union(one: list[str], other: list[str]) -> list[str]:
    levels: list[str] = []
    for mine, theirs in zip(one, other, strict=False):
        if "#" in (mine, theirs):
            return [*levels, "#"]
        levels.append(mine if mine == theirs else "+")
    return levels if len(one) == len(other) else [*levels, "#"]
