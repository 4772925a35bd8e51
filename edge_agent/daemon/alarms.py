"""What the operator is told: the alarms that stand, and a log that cannot swamp the disk.

One kind at one place is one alarm. It is logged when it starts and when it ends. In between its evidence
may change, which the status shows and the log does not repeat.
"""

import logging
import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from edge_agent.core.alarms import Alarm, AlarmKind, Severity
from edge_agent.daemon.clock import Clock

STATION = ""  # the place of an alarm that belongs to the whole station
# Of the alarms that the daemon raises itself, these can wait for a working day. The others are faults.
NOTICES = {
    AlarmKind.BUNDLE_REFUSED,
    AlarmKind.BUILDING_MODEL_REFUSED,
    AlarmKind.EXPECTED_PASSENGERS_REFUSED,
    AlarmKind.MODEL_DEMOTED,
    AlarmKind.POINTS_REFUSED,
    AlarmKind.CALENDAR_ENDS,
    AlarmKind.DISK_LOW,
    AlarmKind.STORE_AT_LIMIT,
}
QUIET_S = 600
MAX_A_KIND = 5
log = logging.getLogger(__name__)


class _Standing(NamedTuple):
    alarm: Alarm
    until: float  # on the monotonic clock


class AlarmBoard:
    """Safe from any thread."""

    def __init__(self, clock: Clock, station: str) -> None:
        self._clock, self._station = clock, station
        self._standing: dict[tuple[AlarmKind, str], _Standing] = {}
        self._groups: dict[str, list[tuple[AlarmKind, str]]] = {}

    def new(self, kind: AlarmKind, place: str, evidence: str, remedy: str = "") -> Alarm:
        """One of the daemon's own alarms, from now."""
        severity = Severity.NOTICE if kind in NOTICES else Severity.FAULT
        return Alarm(kind, place, severity, int(self._clock.now()), evidence, remedy)

    def start(
        self, kind: AlarmKind, place: str, evidence: str, remedy: str = "", for_s: float = math.inf
    ) -> None:
        """An event, which has no end of its own, stands for `for_s` seconds."""
        self._put(self.new(kind, place, evidence, remedy), for_s)

    def end(self, kind: AlarmKind, place: str) -> None:
        if self._standing.pop((kind, place), None):
            log.info("%s: the %s alarm has ended", self._named(place), kind, extra={"kind": (kind, place)})

    def set(self, kind: AlarmKind, place: str, evidence: str | None, remedy: str = "") -> None:
        """The alarm stands if there is evidence, and ends if there is none."""
        if evidence:
            self.start(kind, place, evidence, remedy)
        else:
            self.end(kind, place)

    def set_group(self, group: str, alarms: Iterable[Alarm]) -> None:
        """These alarms stand, and the group's others end. Of two with one kind and place, the last counts."""
        wanted = {(alarm.kind, alarm.place): alarm for alarm in alarms}
        for kind, place in self._groups.get(group, ()):
            if (kind, place) not in wanted:
                self.end(kind, place)
        self._groups[group] = list(wanted)
        for alarm in wanted.values():
            self._put(alarm, math.inf)

    def lapse_at_places(self, after_s: float) -> None:
        """Under a new config nothing may be left to end an alarm. So each ends, unless it is raised again."""
        until = self._clock.monotonic() + after_s
        for key, standing in self._standing.copy().items():
            if standing.alarm.place != STATION:
                self._standing[key] = standing._replace(until=min(standing.until, until))

    def at(self, place: str) -> list[Alarm]:
        """Oldest first."""
        now, standing = self._clock.monotonic(), self._standing.copy().values()
        return [alarm for alarm, until in standing if alarm.place == place and until > now]

    def _put(self, alarm: Alarm, for_s: float) -> None:
        key, now = (alarm.kind, alarm.place), self._clock.monotonic()
        if (before := self._standing.get(key)) and before.until > now:
            alarm = replace(alarm, since=before.alarm.since)
        else:
            log.warning("%s: %s", self._named(alarm.place), alarm, extra={"kind": key})
        self._standing[key] = _Standing(alarm, now + for_s)

    def _named(self, place: str) -> str:
        return place or self._station


def cause_and_remedy(message: str) -> tuple[str, str]:
    """The two parts of an error's message, which ends with its remedy if it has one."""
    cause, _, remedy = message.rpartition("; ")
    return (cause, remedy) if cause else (message, "")


class RateLimit(logging.Filter):
    """Each kind of message passes a few times in ten minutes, and then says how many were held back."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[tuple[object, object], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = (record.msg, getattr(record, "kind", None))
        since, count = self._seen.get(kind, (time.monotonic(), 0))
        if time.monotonic() - since > QUIET_S:
            if count > MAX_A_KIND:
                record.msg = f"{record.msg} ({count - MAX_A_KIND} like it were not shown)"
            since, count = time.monotonic(), 0
        self._seen[kind] = (since, count + 1)
        return count < MAX_A_KIND


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    logging.basicConfig(format="%(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("edge_agent").setLevel(logging.INFO)
