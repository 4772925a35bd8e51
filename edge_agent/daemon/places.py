"""The seam between the daemon's plumbing and its control.

A place is whatever has sensors under a name of its own. The plumbing knows only places: it stores their
readings and steps, holds their alarms, and publishes their plans and commands. A runner plans for one or
more places, and hands back a report for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from edge_agent.config import Config
from edge_agent.messages import Setpoints, ZoneStatus
from edge_agent.sensing.settings import InhibitSettings, SensorSettings


@dataclass(frozen=True)
class Place:
    name: str
    sensors: Sequence[SensorSettings]
    inhibit: Sequence[InhibitSettings]
    max_silence_s: int  # for how long a held value may stand in for a reading, in control
    takes_commands: bool


def places_of(config: Config) -> list[Place]:
    return [
        Place(name, zone.sensors, zone.inhibit, zone.max_silence_s, takes_commands=zone.mode == "active")
        for name, zone in config.zones.items()
    ]


class Command(NamedTuple):
    setpoints: Setpoints
    reason: str


@dataclass(frozen=True)
class Report:
    """What a cycle leaves to be published for one place. Without a command, its plant is released."""

    place: str
    issued_at: int
    status: ZoneStatus
    plan: bytes | None = None
    command: Command | None = None


class Runner(Protocol):
    places: Sequence[str]
    issued_at: int  # the boundary of its last cycle, also that of an earlier run

    def run(self, issued_at: int) -> Sequence[Report]:
        """One cycle. It never raises, so that one runner's failure leaves the others alone."""

    def note_release(self, place: str, command_unsent: bool = False) -> None:
        """Tell the next cycle that a place's plant was let go. Safe from any thread."""
