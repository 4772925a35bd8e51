"""The seam between the daemon's plumbing and its control.

A place is a zone, a shared air handler or chiller, a meter, or the weather. The plumbing knows only places:
it stores their readings and steps, holds their alarms, and publishes their plans and commands. A runner
plans for one or more places, and hands back a report for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from edge_agent.config import MAX_SILENCE_S, Config
from edge_agent.control.system import System
from edge_agent.core.channels import WEATHER
from edge_agent.messages import PlaceStatus, PlantSetpoints, Setpoints
from edge_agent.sensing.settings import InhibitSettings, SensorSettings

MEASURING = "measuring"  # the mode of a place that has no set-points


@dataclass(frozen=True)
class Place:
    name: str
    sensors: Sequence[SensorSettings]
    inhibit: Sequence[InhibitSettings] = ()
    max_silence_s: int = MAX_SILENCE_S  # for how long a held value may stand in for a reading, in control
    takes_commands: bool = False
    is_zone: bool = False
    zones: Sequence[str] = ()  # that it is, or serves


def places_of(config: Config) -> list[Place]:
    places = [
        Place(
            name,
            config.sensors[name],
            config.inhibits[name],
            zone.max_silence_s,
            zone.mode != "shadow",
            is_zone=True,
            zones=[name],
        )
        for name, zone in config.zones.items()
    ]
    for system in config.systems.values():
        places += [_plant(config, system, name) for name in system.places if name not in system.zones]
    return [*places, Place(WEATHER, config.sensors.get(WEATHER, ()))] if config.has_weather_place else places


def _plant(config: Config, system: System, name: str) -> Place:
    """Shared plant is commanded only if all its zones are, and any of their inhibit inputs releases it."""
    contacts = list(dict.fromkeys(each for zone in system.served_by(name) for each in config.inhibits[zone]))
    return Place(
        name,
        config.sensors.get(name, ()),
        contacts,
        takes_commands=system.takes_commands(name),
        zones=system.served_by(name),
    )


class Command(NamedTuple):
    setpoints: Setpoints | PlantSetpoints
    reason: str


@dataclass(frozen=True)
class Report:
    """What a cycle leaves to be published for one place. Without a command, its plant is released."""

    place: str
    issued_at: int
    status: PlaceStatus
    plan: bytes | None = None
    command: Command | None = None


class Runner(Protocol):
    places: Sequence[str]
    issued_at: int  # the boundary of its last cycle, also that of an earlier run

    def run(self, issued_at: int) -> Sequence[Report]:
        """One cycle. It never raises, so that one runner's failure leaves the others alone."""

    def note_release(self, place: str, command_unsent: bool = False) -> None:
        """Tell the next cycle that a place's plant was let go. Safe from any thread."""
