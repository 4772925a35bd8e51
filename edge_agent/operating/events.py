"""`edge-agent event`: adding, listing and cancelling events. It works whether or not the daemon runs."""

import getpass
import json
import os
import secrets
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_agent.core.errors import UserError
from edge_agent.core.times import iso, local_text
from edge_agent.program import ConfigFile, new_app

if TYPE_CHECKING:
    from edge_agent.config import Config
    from edge_agent.control.events import Event

app = new_app("Change hours or temperatures for a span of time.")
_TIME = "22:00, 'tomorrow 06:00', 2026-10-01 or '2026-10-01 22:00'"


@app.command()
def add(
    config: ConfigFile,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help=f"{_TIME}. [default: now]")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="A date alone includes that day.")] = None,
    length: Annotated[
        str | None, typer.Option("--for", metavar="LENGTH", help="Such as 90min or 3d.")
    ] = None,
    zone: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeat it. [default: all]")] = None,
    is_open: Annotated[bool, typer.Option("--open", help="Open, whatever the hours say.")] = False,
    is_closed: Annotated[bool, typer.Option("--closed", help="Closed, unless people are there.")] = False,
    band: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The band while open, in °C.")
    ] = None,
    hold: Annotated[float | None, typer.Option(metavar="°C", help="One temperature, open or closed.")] = None,
    release: Annotated[bool, typer.Option("--release", help="Leave the plant to its own control.")] = False,
    note: Annotated[str, typer.Option(help="What it is for.")] = "",
    name: Annotated[str | None, typer.Option("--id", help="It replaces a pending event of this id.")] = None,
) -> None:
    """Add an event. Times are the station's."""
    from pydantic import ValidationError

    from edge_agent.control.events import Event
    from edge_agent.core.schema import explain
    from edge_agent.links.config_watch import config_in_force
    from edge_agent.operating.when import span
    from edge_agent.storage.events import EventBook
    from edge_agent.storage.files import as_owner_of

    if is_open and is_closed:
        raise UserError("give --open or --closed, but not both")
    settings, now = config_in_force(config), int(time.time())
    first, last = span(start, until, length, settings.station.timezone, now)
    try:
        event = Event(
            id=name or secrets.token_hex(3),
            start=first,
            end=last,
            zones=tuple(dict.fromkeys(zone or ())),
            hours="open" if is_open else "closed" if is_closed else None,
            band=band,
            hold=hold,
            release=release,
            note=note,
            added_at=now,
            added_by=_user(),
        )
    except ValidationError as error:
        raise UserError(explain(error)) from None
    with as_owner_of(settings.station.state_dir):
        event = EventBook(settings).add(event)
    print(f"Added {_worded(event, settings, now)}")
    if advised := [
        key for key, each in settings.zones.items() if event.concerns(key) and each.mode == "shadow"
    ]:
        print(f"In shadow mode it changes only the advice: {', '.join(advised)}")
    if any(event.concerns(key) and each.mode == "trial" for key, each in settings.zones.items()):
        print("On a trial's days of local control it commands nothing; `edge-agent trial` lists them.")
    _warn_if_stopped(settings.station.state_dir)


@app.command("list")
def show(
    config: ConfigFile,
    everything: Annotated[bool, typer.Option("--all", help="Also ended and cancelled ones.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the events that are in force or still to come."""
    from edge_agent.links.config_watch import config_in_force
    from edge_agent.storage.events import EventBook, read_events

    settings, now = config_in_force(config), time.time()
    events = [each for each in read_events(EventBook(settings).path) if everything or each.is_pending(now)]
    events.sort(key=lambda event: event.start)
    if as_json:
        times = ("start", "end", "added_at", "cancelled_at")
        rows = [
            {
                key: iso(value) if key in times and value else value
                for key, value in event.model_dump().items()
            }
            for event in events
        ]
        print(json.dumps(rows, ensure_ascii=False, indent=2))
    else:
        print("\n".join(_worded(event, settings, now) for event in events) or "There are no events.")


@app.command()
def cancel(event_id: Annotated[str, typer.Argument(metavar="ID")], config: ConfigFile) -> None:
    """End an event now, or call off one that is still to come."""
    from edge_agent.links.config_watch import config_in_force
    from edge_agent.storage.events import EventBook
    from edge_agent.storage.files import as_owner_of

    settings, now, user = config_in_force(config), int(time.time()), _user()
    with as_owner_of(settings.station.state_dir):
        event = EventBook(settings).cancel(event_id, now, user)
    print(f"Cancelled {_worded(event, settings, now)}")


def _worded(event: "Event", settings: "Config", now: float) -> str:
    timezone = settings.station.timezone
    state = "ended" if event.end <= now else "in force" if event.start <= now else "to come"
    if event.cancelled_at is not None:
        state = f"cancelled by {event.cancelled_by} at {local_text(event.cancelled_at, timezone)}"
    return (
        f"{event.title}: {', '.join(event.zones) or 'every zone'} {event.effect}\n"
        f"  from {local_text(event.start, timezone)} until {local_text(event.end, timezone)}; "
        f"added by {event.added_by}; {state}"
    )


def _user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # in a container, a user may have no name
        return f"user {os.getuid()}"


def _warn_if_stopped(state_dir: Path) -> None:
    from edge_agent.storage.state_folder import is_claimed

    if not is_claimed(state_dir):
        print("The agent is not running. It will follow the event once it starts.")
