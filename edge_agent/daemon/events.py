"""The operator's events in the daemon: those in the record, and new ones that come over MQTT.

Messages come in on the broker's thread, and are in the record before they are acknowledged. The record is
looked at whenever the interlocks are, so a release by `edge-agent event` takes effect within a second. The
cycles read `Events` from their own thread, which is safe because the tuple of events is only ever replaced.
"""

import hashlib
import logging
from collections import deque
from collections.abc import Mapping, Sequence
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from edge_agent.config import Config
from edge_agent.control.events import Event, events_topic
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.calendar import DAY_S
from edge_agent.core.schema import explain
from edge_agent.core.tables import unix_seconds
from edge_agent.core.times import iso
from edge_agent.daemon.alarms import STATION, AlarmBoard, cause_and_remedy
from edge_agent.daemon.clock import Clock
from edge_agent.links.watched import Watched
from edge_agent.messages import CancelMessage, EventMessage, EventStatus
from edge_agent.sensing.formats import device_json
from edge_agent.sensing.payloads import MAX_PAYLOAD_BYTES
from edge_agent.storage.events import EventBook, EventError, read_events

BY_MQTT = "MQTT"
PLANNED_S = 3 * DAY_S  # further ahead than any plan looks
REFUSAL_ALARM_S = 3_600
MAX_A_MINUTE = 300
log = logging.getLogger(__name__)


class Events:
    def __init__(
        self, config: Config, zones_of: Mapping[str, Sequence[str]], clock: Clock, alarms: AlarmBoard
    ) -> None:
        """`zones_of` has the zones that each place serves."""
        self._book, self._zones_of, self._clock, self._alarms = EventBook(config), zones_of, clock, alarms
        self._timezone = ZoneInfo(config.station.timezone)
        self.topic = events_topic(config.station.name) if config.mqtt.accept_events else None
        self._record = Watched(self._book.path, read_events)
        self._near: tuple[Event, ...] = ()  # all but those that ended long ago
        self._arrivals: deque[float] = deque(maxlen=MAX_A_MINUTE)
        self._refused = False
        self.refresh()

    def refresh(self) -> bool:
        """Whether the status has news of events. If the record is damaged, the known events stay."""
        changed, self._refused = self._refused, False
        if self._record.refresh():
            changed = True
            now, known = self._clock.now(), set(self._near)
            self._near = tuple(each for each in self._record.value or () if each.until > now - DAY_S)
            for event in (each for each in self._near if each not in known):
                if event.cancelled_at or event.is_pending(now):
                    did = "is cancelled" if event.cancelled_at else f"from {iso(event.start)}: {event.effect}"
                    log.info("%s %s", event.title, did, extra={"kind": event.id})
        self._alarms.set(AlarmKind.EVENTS_UNREADABLE, STATION, *cause_and_remedy(self._record.problem or ""))
        return changed

    def of_zone(self, zone: str, now: int) -> tuple[Event, ...]:
        return tuple(
            each for each in self._near if each.concerns(zone) and each.overlaps(now - DAY_S, now + PLANNED_S)
        )

    def release(self, place: str) -> str | None:
        """The reason, if an event leaves the place to its own control now."""
        now = self._clock.now()
        for event in self._near:
            in_force = event.release and event.start <= now and event.is_pending(now)
            if in_force and any(map(event.concerns, self._zones_of[place])):
                return f"released by {event.title}"
        return None

    def pending(self) -> list[EventStatus]:
        now = self._clock.now()
        return [
            EventStatus(**vars(each) | {"start": iso(each.start), "end": iso(each.end)})
            for each in self._near
            if each.is_pending(now)
        ]

    def accept(self, payload: bytes, repeated: bool) -> None:
        """A message that may be `repeated`, such as a retained one, is obeyed only once."""
        try:
            if payload:  # an empty one only clears the broker's retained message
                self._check_limits(payload)
                self._obey(payload, repeated, int(self._clock.now()))
        except (EventError, OSError) as error:
            evidence, remedy = cause_and_remedy(f"an event from MQTT was refused: {error}")
            self._alarms.start(AlarmKind.EVENT_REFUSED, STATION, evidence, remedy, REFUSAL_ALARM_S)
            self._refused = True

    def _check_limits(self, payload: bytes) -> None:
        now, arrivals = self._clock.monotonic(), self._arrivals
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise EventError(f"it has over {MAX_PAYLOAD_BYTES:,} bytes; send one event a message")
        if len(arrivals) == MAX_A_MINUTE and now - arrivals[0] < 60:
            raise EventError(f"over {MAX_A_MINUTE} came within a minute; slow their publisher down")
        arrivals.append(now)

    def _obey(self, payload: bytes, repeated: bool, now: int) -> None:
        message, recorded = _parsed(payload), read_events(self._book.path)
        if isinstance(message, CancelMessage):
            known = [each for each in recorded if each.id == message.cancel]
            done_before = repeated and any(each.cancelled_by == BY_MQTT for each in known)
            if not known or (known[-1].is_pending(now) and not done_before):
                self._book.cancel(message.cancel, now, BY_MQTT)
            return
        event = self._event(message, now)
        same = [each for each in recorded if _says_the_same(event, each)]
        if repeated and (same or event.end <= now):
            return
        if all(each.cancelled_at for each in same):
            self._book.add(event)

    def _event(self, message: EventMessage, now: int) -> Event:
        try:
            start = int(unix_seconds(message.start, self._timezone)) if message.start else now
            end = int(unix_seconds(message.end, self._timezone))
        except ValueError as error:
            raise EventError(error) from None
        fields = message.model_dump(exclude={"version"}) | {"start": start, "end": end}
        fields["id"] = message.id or hashlib.sha256(message.model_dump_json().encode()).hexdigest()[:6]
        return Event(**fields, added_at=now, added_by=BY_MQTT)


def _parsed(payload: bytes) -> EventMessage | CancelMessage:
    try:
        document = device_json(payload)
        kind = CancelMessage if isinstance(document, dict) and "cancel" in document else EventMessage
        return kind.model_validate(document)
    except ValidationError as error:
        raise EventError(explain(error)[:300]) from None
    except ValueError:
        raise EventError("it is not JSON; send one JSON object a message") from None


def _says_the_same(new: Event, recorded: Event) -> bool:
    """A publisher may send its list again and again. An event that has begun has lost its stated start."""
    same_start = new.start == recorded.start or max(new.start, recorded.start) <= new.added_at
    stamps = {"start", "added_at", "added_by", "cancelled_at", "cancelled_by"}
    return same_start and new.model_dump(exclude=stamps) == recorded.model_dump(exclude=stamps)
