"""The record of events: `events.json` in the state folder.

Both the daemon and `edge-agent event` write it, so it is a file and no table of the store, where a second
writer could fail the daemon's transactions. A writer takes a lock, and replaces the file in one rename.
Events that have ended or were cancelled stay in it as the record, until MAX_KEPT later ones have come.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError

from edge_agent.config import Config
from edge_agent.control.events import MAX_SPAN_DAYS, Event
from edge_agent.control.schedule import Timetable
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.errors import UserError
from edge_agent.core.schema import Strict
from edge_agent.core.times import local_text
from edge_agent.storage.files import opened, replace_durably

FILE_NAME = "events.json"
MAX_PENDING = 200
MAX_KEPT = 2_000
MAX_LEAD_DAYS = 2 * 366


class EventError(UserError):
    """An event cannot be added or cancelled, or the record cannot be read."""


class _Record(Strict):
    format: Literal[1] = 1
    events: tuple[Event, ...] = ()


def read_events(path: Path) -> tuple[Event, ...]:
    """In the order in which they were added."""
    try:
        return _Record.model_validate_json(path.read_bytes()).events
    except FileNotFoundError:
        return ()
    except OSError as error:
        raise EventError(f"{path}: {error.strerror}; let the agent's user read it") from None
    except ValidationError:
        raise EventError(
            f"{path} is damaged or of a later format; move it away, and add the events again"
        ) from None


class EventBook:
    def __init__(self, config: Config) -> None:
        self._config, self.path = config, config.station.state_dir / FILE_NAME
        self._calendar = Calendar(config.station.timezone, config.station.country)

    def add(self, event: Event) -> Event:
        """It replaces a pending event of the same id. The past is not changed, so it may start later."""
        now = event.added_at
        self._check_span(event)
        event = event.model_copy(update={"start": max(event.start, now)})
        with self._editing(now) as events:
            _cancel(events, event.id, now, event.added_by)
            if sum(each.is_pending(now) for each in events) >= MAX_PENDING:
                raise EventError(
                    f"{MAX_PENDING} events are pending already; cancel some, or change the hours"
                )
            for name in event.zones or self._config.zones:
                self._check_zone(event, name, events)
            events.append(event)
        return event

    def cancel(self, event_id: str, now: int, by: str) -> Event:
        with self._editing(now) as events:
            if not (cancelled := _cancel(events, event_id, now, by)):
                raise EventError(f"no pending event has the id {event_id!r}; see `edge-agent event list`")
        return cancelled

    def _check_span(self, event: Event) -> None:
        start, end = (local_text(time, self._calendar.timezone) for time in (event.start, event.end))
        if event.end <= event.start:
            raise EventError(f"it would end at {end}, which is not after its start at {start}")
        if event.end <= event.added_at:
            raise EventError(f"it ended at {end}, which is past; check its date, and the gateway's clock")
        if event.end - max(event.start, event.added_at) > MAX_SPAN_DAYS * DAY_S:
            raise EventError(
                f"it would last until {end}, over {MAX_SPAN_DAYS} days; change the config instead"
            )
        if event.start - event.added_at > MAX_LEAD_DAYS * DAY_S:
            raise EventError(f"it would start at {start}, over {MAX_LEAD_DAYS} days from now; check its year")

    def _check_zone(self, event: Event, name: str, earlier: list[Event]) -> None:
        if not (zone := self._config.zones.get(name)):
            raise EventError(f"there is no zone {name[:64]!r}; use one of {', '.join(self._config.zones)}")
        if not (wanted := event.wanted_band(zone.limits.gap_k)):
            return
        beside = [each for each in earlier if each.concerns(name) and each.overlaps(event.start, event.end)]
        timetable = Timetable(zone, self._calendar, events=(*beside, event))
        days = np.append(np.arange(event.start, event.end, DAY_S), event.end - 1)
        for low, high in timetable.schedule(days, 1).open_band.tolist():
            if not np.allclose((low, high), wanted):
                raise EventError(
                    f"{wanted[0]:g} to {wanted[1]:g} °C is outside the hard limits of zone {name}; "
                    f"the nearest band that they allow is {low:g} to {high:g} °C"
                )
        if event.band and not timetable.is_open(days[:1], event.end - event.start)[0]:
            raise EventError(f"zone {name} is closed all that time, so a band does nothing; make it open too")

    @contextmanager
    def _editing(self, now: int) -> Iterator[list[Event]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with opened(self.path.parent) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            events = list(read_events(self.path))
            yield events
            excess = len(events) - MAX_KEPT
            kept = tuple(each for index, each in enumerate(events) if index >= excess or each.is_pending(now))
            record = _Record(format=1, events=kept)
            replace_durably(self.path, record.model_dump_json(exclude_none=True).encode())


def _cancel(events: list[Event], event_id: str, now: int, by: str) -> Event | None:
    for index, event in enumerate(events):
        if event.id == event_id and event.is_pending(now):
            events[index] = event.model_copy(update={"cancelled_at": now, "cancelled_by": by})
            return events[index]
    return None
