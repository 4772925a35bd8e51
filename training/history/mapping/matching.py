"""Giving each channel its point. A doubt is a message, never a guess.

A point is one logged quantity. In a wide table it is a column. In a long table it is the rows that carry
one name, and in a file with a single column of values it is the file. What `--column` names is taken
first, and the other channels go to the points whose names stand for them.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow.compute as pc

from edge_agent.core.arrays import Ints
from edge_agent.core.errors import HistoryError
from training.history.mapping.names import Meaning, meaning_of, unit_in, words_of
from training.history.mapping.units import find_unit
from training.history.readings import SERIES
from training.tabular.columns import ambiguous
from training.tabular.headings import Choice, bare, squashed
from training.tabular.time_columns import Table

VALUE_NAMES = (
    *("state", "reading", "val", "presentvalue", "objectvalue", "pointvalue", "trendvalue", "wert", "valeur"),
    *("值", "数值", "监测值", "测量值", "数据"),
)
SERIES_NAMES = (
    *("field", "entityid", "metric", "parameter", "channel", "variable", "quantity", "point", "pointname"),
    *("objectname", "object", "itemreference", "pointid", "datapoint", "trendname", "trend"),
    *("tag", "tagname", "series", "name", "sensor", "type", "key", "topic", "measurement"),
    *("指标", "参数", "监测项目", "监测因子", "项目", "类型", "名称", "测点", "测点名称", "点位", "sheet"),
)
MAX_NAMES = 5_000


@dataclass(frozen=True)
class Point:
    name: str
    column: str  # holds its values
    rows: Ints | None = None  # in a long table


@dataclass(frozen=True)
class Match:
    channel: str
    point: Point
    name: str  # by which `--column` finds the point
    unit: str  # as written in a name or with --column; empty if neither says
    choice: Choice | None = None  # None if the name was recognised
    unit_is_given: bool = False  # by the user


@dataclass
class Points:
    """A table's points, and the column that names them if it is long."""

    table: Table
    named: dict[str, Point]
    key: str | None = None
    aliases: list[dict[str, Point]] = field(default_factory=list)  # the same points, by their file's names
    lone: Point | None = None  # the column of a table whose heading is only "Value"

    def listed(self) -> str:
        names = [self.table.called[0]] if self.lone else []
        return ", ".join(repr(name[:60]) for name in [*names, *self.named][:40])

    def chosen(self, choice: Choice) -> Match | None:
        for points in (self.named, *self.aliases):
            if found := choice.among(list(points)):
                (name, given), point = found, points[found[0]]
                written = unit_in(point.name, choice.role) or unit_in(point.column, choice.role)
                return Match(choice.role, point, name, given or written, choice, bool(given))
        return None


def find_points(table: Table) -> Points:
    times = table.time_columns()
    value = table.find("value", *VALUE_NAMES)
    if key := _key(table, value):
        value = value or _only_numbers(table, key)
        groups = list(table.groups(key).items())[:MAX_NAMES]
        points = Points(table, {name: Point(name, value, rows) for name, rows in groups}, key)
    else:
        points = Points(table, {name: Point(name, name) for name in table.names if name not in times})
        numeric = [name for name in points.named if name != "#" and table.holds_numbers(name)]
        alone = [value] if value and value not in times else numeric or list(points.named)
        if len(alone) == 1:
            [only] = alone
            points.aliases = [{name: points.named[only]} for name in (*table.called, *table.titles)]
            points.lone = points.named[only] if value else None
    points.aliases += [
        {f"{file}/{name}": each for name, each in points.named.items()} for file in table.called
    ]
    return points


def _key(table: Table, value: str | None) -> str | None:
    """In a table with one reading a row, the column that names the point."""
    if chosen := table.chosen("series"):
        return chosen[0]
    choices = [choice for choice in table.choices if choice.role in SERIES and choice.text]
    sought = [choice for choice in choices if not choice.among(table.names)]
    usual = [name for wanted in SERIES_NAMES for name in table.names if bare(name) == wanted]
    others = [name for name in table.names if name not in (*usual, value, *table.time_columns())]
    several = None
    for key in [*usual, *(name for name in others if sought and not table.holds_numbers(name))]:
        names = pc.unique(table.texts(key))[:MAX_NAMES].to_pylist()
        named = [*names, *(f"{file}/{name}" for file in table.called[:2] for name in names)]
        if any(choice.among(names) or choice.among(named) for choice in sought):
            return key
        if value and key in usual:
            if any(map(meaning_of, names)):
                return key
            several = several or (key if len(names) > 1 else None)
    # No name is known, but a message should list the points, unless the user asked for the whole column.
    return several if len(sought) == len(choices) and not any(map(meaning_of, others)) else None


def _only_numbers(table: Table, key: str) -> str:
    numeric = [
        name for name in table.names if name not in (key, *table.time_columns()) and table.holds_numbers(name)
    ]
    if len(numeric) > 1:
        raise ambiguous(table.origin, "value", numeric)
    return numeric[0] if numeric else table.require("value")


def match_channels(points: Points, zone: str | None, warnings: list[str]) -> list[Match]:
    """In the order of the channels. A channel that `--column` names several times has a match for each."""
    table = points.table
    found = (points.chosen(choice) for choice in table.choices if choice.role in SERIES)
    # Of two choices of one point, the later stands, so that advice can be added to a command as it is.
    matches = list({(match.channel, match.point.name): match for match in found if match}.values())
    taken, served = {match.point.name for match in matches}, {match.channel for match in matches}
    meanings = {name: meaning for name in points.named if name not in taken and (meaning := meaning_of(name))}
    candidates = defaultdict(list)
    for name, meaning in _of_zone(meanings, zone).items():
        if meaning.channel not in served and not table.leaves_out(meaning.channel):
            candidates[meaning.channel].append(name)
    for channel, rivals in candidates.items():
        best = max(meanings[name].rank for name in rivals)
        name, *others = (name for name in rivals if meanings[name].rank == best)
        if not others:
            point = points.named[name]
            matches.append(Match(channel, point, name, meanings[name].unit or unit_in(point.column, channel)))
        elif "temperature" in served:  # the user is picking points from a whole building's
            warnings.append(f"{ambiguous(table.origin, channel, [name, *others])}; until then none is used")
        else:
            raise ambiguous(table.origin, channel, [name, *others])
    if not matches and points.lone and (match := _by_file_name(table, points.lone)):
        matches.append(match)
    _check_degrees(table, matches)
    order = list(SERIES)
    return sorted(matches, key=lambda match: order.index(match.channel))


def _by_file_name(table: Table, point: Point) -> Match | None:
    """The name and the titles are read together, so that "supply" in either rules the file out."""
    name = table.called[0]
    meaning = meaning_of(name) if not table.titles else meaning_of(" ".join([*table.titles, name]))
    if not meaning or table.leaves_out(meaning.channel):
        return None
    return Match(meaning.channel, point, name, unit_in(point.column, meaning.channel) or meaning.unit)


def _check_degrees(table: Table, matches: Sequence[Match]) -> None:
    """Beside a column in Fahrenheit, 35 with no unit may be a frost or a heat wave."""
    degrees = [match for match in matches if SERIES[match.channel].unit == "°C"]
    if any((unit := find_unit(match.channel, match.unit)) and unit.name == "°F" for match in degrees):
        for match in degrees:
            if not match.unit and not table.has_units(match.point.column):
                raise HistoryError(
                    f"{table.origin}: {match.name!r} has no unit, beside °F; say {advice(match, 'F', 'C')}"
                )


def advice(match: Match, *units: str) -> str:
    """The options that give the match each of these units."""
    return " or ".join(f"--column {shlex.quote(f'{match.channel}={match.name}:{unit}')}" for unit in units)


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
