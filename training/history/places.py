"""Exports that hold several places side by side, in columns named `place.channel`.

A column with no place is shared. Outdoor channels are the weather's, passengers count for every zone that
has no count of its own, meters are the system's, and chilled water is its only chiller's. `--column
place.channel=HEADING` names any other. The files are parsed once. Each place's columns are then read as
if the user had chosen just these, so units, totals and odd forms are handled as for a single zone.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edge_agent.control.system import System
from edge_agent.core.channels import METERS, OUTDOOR, WEATHER
from edge_agent.core.errors import HistoryError
from training.history.exports import LAYOUT_ROLES, constant_of, read_exports, read_files, with_both_setpoints
from training.history.mapping.matching import Points, find_points
from training.history.mapping.names import meaning_of
from training.history.mapping.zones import Place
from training.history.readings import SERIES, Account, Block
from training.tabular.headings import FILE_ROLES, Choice, check_roles, parse_choices

Chosen = dict[str, dict[str, list[str]]]  # headings, by place and channel
_ADVICE = re.compile(rf"(--column '?)(?=(?:{'|'.join(SERIES)})=)")  # where a message must name the place too


def names_a_place(columns: Sequence[str]) -> bool:
    return any("." in choice.role for choice in parse_choices(columns))


def read_places(
    paths: Sequence[Path], timezone: str, system: System, columns: Sequence[str], account: Account
) -> tuple[dict[str, list[Block]], dict[str, dict[str, float]]] | None:
    """Each place's readings, and the channels that `--column` gave a number. None if no place is named."""
    layout = [each for each in columns if parse_choices([each])[0].role in (*LAYOUT_ROLES, *FILE_ROLES)]
    given = _given(system, [each for each in columns if each not in layout])
    hints = [option for own in given.values() for option in _options(own) if not option.endswith("=")]
    tables = [find_points(table) for table in read_files(paths, [*layout, *hints], Place())]
    if not names_a_place(columns) and not any(
        _place_of(system, name) for each in tables for name in each.named
    ):
        return None
    chosen, blocks, constants = _recognised(system, tables, given, account), {}, {}
    for place in dict.fromkeys([*chosen, *given]):
        own = chosen.get(place, {}) | given.get(place, {})
        if fixed := _constants(own, tables):
            constants[place] = fixed
        if own := {channel: names for channel, names in own.items() if any(names) and channel not in fixed}:
            options = [*layout, *_options({channel: [""] for channel in SERIES} | own)]
            having = [each for each in tables if _has_any(each, own)] or tables
            parsed = [replace(each.table, choices=parse_choices(options)) for each in having]
            try:
                blocks[place] = read_exports(paths, timezone, Place(), options, account, parsed)[0]
            except HistoryError as error:
                raise HistoryError(_naming(place, str(error))) from None
    return blocks, constants


def _naming(place: str, message: str) -> str:
    return _ADVICE.sub(lambda found: f"{found[1]}{place}.", message)


def _options(channels: dict[str, list[str]]) -> list[str]:
    return [f"{channel}={name}" for channel, names in channels.items() for name in names]


def _has_any(points: Points, channels: dict[str, list[str]]) -> bool:
    return any(points.chosen(Choice(channel, name)) for channel, names in channels.items() for name in names)


def _constants(channels: dict[str, list[str]], tables: Sequence[Points]) -> dict[str, float]:
    unmet = {
        channel: names[-1]
        for channel, names in channels.items()
        if not any(_has_any(each, {channel: names}) for each in tables)
    }
    values = {channel: constant_of(Choice(channel, text)) for channel, text in unmet.items()}
    return {channel: value for channel, value in values.items() if value is not None}


def _place_of(system: System, heading: str) -> tuple[str, str] | None:
    """The place that a heading begins with, and the rest of it."""
    for place in sorted([*system.places, WEATHER], key=len, reverse=True):
        if heading[: len(place) + 1].casefold() == f"{place}.".casefold():
            return place, heading[len(place) + 1 :]
    return None


def _sharing(system: System, channel: str) -> list[str]:
    """The places that a column with no place belongs to."""
    if channel in (*OUTDOOR, "irradiance"):
        return [WEATHER]
    if channel in METERS:
        return [system.name]
    if channel == "chilled_water_setpoint":
        return list(system.chillers) if len(system.chillers) == 1 else []
    return list(system.zones) if channel == "passengers" else []


def _given(system: System, columns: Sequence[str]) -> Chosen:
    given: Chosen = defaultdict(lambda: defaultdict(list))
    for column in columns:
        place, rest = _place_of(system, column.strip()) or (None, column)
        role, places = parse_choices([rest])[0].role, ", ".join([*system.places, WEATHER])
        if "." in role or not (place or _sharing(system, role)):
            raise HistoryError(f"--column {column}: write it as PLACE.CHANNEL=HEADING, with one of {places}")
        check_roles([rest], (*SERIES, "setpoint"))
        for choice in parse_choices(with_both_setpoints(rest)):
            for name in [place] if place else _sharing(system, choice.role):
                given[name][choice.role].append(choice.text)
    return {place: dict(channels) for place, channels in given.items()}


def _recognised(system: System, tables: Sequence[Points], given: Chosen, account: Account) -> Chosen:
    """A place's own column outranks a shared one."""
    chosen: Chosen = defaultdict(dict)
    for points in tables:
        taken = {
            match.point.name
            for own in given.values()
            for choice in parse_choices(_options(own))
            if (match := points.chosen(choice))
        }
        found: dict[tuple[str, str], tuple[bool, str]] = {}
        for heading in (name for name in points.named if name not in taken):
            claims = list(_claims(system, heading))
            if not claims and points.table.holds_numbers(points.named[heading].column):
                account.warnings.append(f"{points.table.origin}: {heading!r} is not used")
            for place, channel, is_own in claims:
                rival = found.get((place, channel))
                if rival and rival[0] == is_own and channel not in given.get(place, {}):
                    raise HistoryError(
                        f"{points.table.origin}: {rival[1]!r} and {heading!r} could both be "
                        f"{place}.{channel}; say --column {place}.{channel}=HEADING"
                    )
                found[place, channel] = max(rival or (False, ""), (is_own, heading))
        for (place, channel), (_, heading) in found.items():
            chosen[place][channel] = list(dict.fromkeys([*chosen[place].get(channel, ()), heading]))
    return chosen


def _claims(system: System, heading: str) -> Iterator[tuple[str, str, bool]]:
    """Each place and channel that a heading stands for, and whether it names that place."""
    place, rest = _place_of(system, heading) or (None, heading)
    meaning = meaning_of(rest)
    if meaning and not meaning.place:  # words that are left over name some other place
        channel = meaning.channel
        if place == WEATHER and f"outdoor_{channel}" in OUTDOOR:
            channel = f"outdoor_{channel}"
        yield from (
            (name, channel, bool(place)) for name in ([place] if place else _sharing(system, channel))
        )
