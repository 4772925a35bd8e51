"""Giving each channel its column, or its series in a long table. A doubt is a message, never a guess."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import HistoryError
from training.history.mapping.headings import squashed
from training.history.mapping.names import Meaning, meaning_of, unit_in, words_of
from training.history.mapping.units import find_unit
from training.tabular.columns import ambiguous
from training.tabular.table import Table


@dataclass(frozen=True)
class Match:
    name: str
    unit: str  # as written in the name or with --column; empty if neither says
    chosen: bool = False


def match_channels(table: Table, names: Sequence[str], zone: str | None) -> dict[str, Match]:
    matches = {}

    for choice in table.choices:
        if choice.role in CHANNELS and (found := choice.among(names)):
            matches[choice.role] = Match(found[0], found[1] or unit_in(found[0], choice.role), chosen=True)
    taken = {match.name for match in matches.values()}
    meanings = {name: meaning for name in names if name not in taken and (meaning := meaning_of(name))}
    candidates = defaultdict(list)
    for name, meaning in _of_zone(meanings, zone).items():
        if meaning.channel not in matches and not table.leaves_out(meaning.channel):
            candidates[meaning.channel].append(name)
    for channel, rivals in candidates.items():
        rivals = [name for name in rivals if not meanings[name].weak] or rivals
        if len(rivals) > 1:
            raise ambiguous(table.path, channel, rivals)
        matches[channel] = Match(rivals[0], meanings[rivals[0]].unit)
    _check_degrees(table, matches)
    return {channel: matches[channel] for channel in CHANNELS if channel in matches}


def _check_degrees(table: Table, matches: dict[str, Match]) -> None:
    """Beside a column in Fahrenheit, 35 with no unit may be a frost or a heat wave."""
    degrees = {channel: match for channel, match in matches.items() if CHANNELS[channel].unit == "°C"}
    if any((unit := find_unit(name, match.unit)) and unit.name == "°F" for name, match in degrees.items()):
        for channel, match in degrees.items():
            if not match.unit:
                option = shlex.quote(f"{channel}={match.name}:F")
                raise HistoryError(
                    f"{table.path}: {match.name!r} has no unit, beside °F; say --column {option}, or with :C"
                )


def _of_zone(meanings: dict[str, Meaning], zone: str | None) -> dict[str, Meaning]:
    """Where names hold the zone, as `hall_temperature` does, those that name another place are left out."""
    here = {name for name in meanings if zone and _mentions(name, zone)}
    if not here:
        return meanings
    served = {meanings[name].channel for name in here}
    return {
        name: meaning
        for name, meaning in meanings.items()
        if name in here
        or (meaning.channel not in served and (not meaning.place or meaning.channel.startswith("outdoor")))
    }


def _mentions(name: str, zone: str) -> bool:
    if not zone.isascii():
        return squashed(zone) in squashed(name)
    return bool(re.search(rf"(^| ){re.escape(' '.join(words_of(zone)))}( |$)", " ".join(words_of(name))))
