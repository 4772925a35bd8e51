"""Exported files, of one zone, as blocks of readings.

Each table in each file gives the rows of the zone, then its points are matched to channels, and their
values are converted. A table of another zone, or with nothing known in it, is passed over as long as
another gives readings. A `--column` that meets no table is an error.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import HistoryError
from training.history.mapping.conversion import read_channel
from training.history.mapping.matching import Match, Points, find_points, match_channels
from training.history.mapping.names import meaning_of
from training.history.mapping.units import Logged, own_unit, stated_unit
from training.history.mapping.zones import (
    OtherZoneError,
    Place,
    check_no_second_pass,
    check_one_series,
    keep_zone,
)
from training.history.meters import metered
from training.history.readings import SERIES, Account, Block
from training.tabular.files import MAX_BYTES
from training.tabular.headings import FILE_ROLES, Choice, bare, check_roles, parse_choices
from training.tabular.rows import MAX_ROWS
from training.tabular.tables import read_tables
from training.tabular.time_columns import Table

LAYOUT_ROLES = ("time", "date", "zone", "series", "value", "unit")


def read_exports(
    paths: Sequence[Path],
    timezone: str | None,
    place: Place,
    columns: Sequence[str],
    account: Account,
    tables: Sequence[Table] = (),
) -> tuple[list[Block], dict[str, float]]:
    """The readings, and the channels to which `--column` gave a number in place of a name.

    `tables` are the files, if they have been parsed already.
    """
    check_roles(columns, (*SERIES, "setpoint", *LAYOUT_ROLES))
    columns = [each for column in columns for each in with_both_setpoints(column)]
    unmet = [choice for choice in parse_choices(columns) if choice.text and choice.role not in FILE_ROLES]
    blocks: list[Block] = []
    other_zones: list[OtherZoneError] = []
    offered: dict[str, str] = {}  # the names of each table's points
    used = set()
    for table in tables or read_files(paths, columns, place):
        try:
            points = find_points(_with_stamps(keep_zone(table, place), account))
        except OtherZoneError as error:
            other_zones.append(error)
            continue
        offered[table.origin] = points.listed()
        matches = match_channels(points, place.zone, account.warnings)
        unmet = [choice for choice in unmet if not _is_met(choice, points)]
        if matches:
            blocks += _extract(points, matches, len(table), timezone, place, account)
            used.add(table.origin)

    if not offered:
        raise other_zones[0]
    constants, names = {}, ", ".join(dict.fromkeys(offered.values()))[:2_000]
    for choice in unmet:
        if (value := constant_of(choice)) is None:
            raise HistoryError(f"{paths[-1]}: --column {choice.role}={choice.text} names none of {names}")
        constants[choice.role] = value
        account.read.append(f"{choice.role}: {value:g} throughout")
    if not used:
        raise HistoryError(
            f"{paths[0]}: no column is recognised among {names}; say --column temperature=NAME"
        )
    if not blocks:
        raise HistoryError(f"{paths[0]}: no row is usable; check --column, --zone and --timezone")
    account.warnings += [f"skipped {each}" for each in other_zones]
    for origin in (origin for origin in offered if origin not in used):
        # A workbook's other sheets are mostly events and settings, which nobody misses.
        notes = account.warnings if origin in map(str, paths) else account.read
        notes.append(f"skipped {origin}: nothing is recognised among {offered[origin]}")
    return _without_outranked(blocks, account), constants


def with_both_setpoints(column: str) -> list[str]:
    role, _, name = column.partition("=")
    if role.strip().lower() != "setpoint":
        return [column]
    return [f"heating_setpoint={name}", f"cooling_setpoint={name}"]


def read_files(paths: Sequence[Path], columns: Sequence[str], place: Place) -> Iterator[Table]:
    if sum(path.stat().st_size for path in paths if path.is_file()) > MAX_BYTES:
        raise HistoryError(
            f"{paths[-1]}: over the limit of {MAX_BYTES >> 20} MB in all; export a shorter period"
        )
    rows = 0
    for path in dict.fromkeys(paths):
        tables = []
        for table in read_tables(path, columns, measured=meaning_of):
            if (rows := rows + len(table)) > MAX_ROWS:
                raise HistoryError(
                    f"{path}: over the limit of {MAX_ROWS:,} rows in all; export a shorter period"
                )
            tables.append(table)
        # Of a workbook with a sheet for each zone, only the zone's, unless the user named the sheets.
        sheets = [table for table in tables if not table.separator and place.matches(table.called[0])]
        yield from tables if not sheets or any(c.role == "sheet" for c in tables[0].choices) else sheets


def _is_met(choice: Choice, points: Points) -> bool:
    return bool(points.chosen(choice) if choice.role in SERIES else choice.among(points.table.names))


def constant_of(choice: Choice) -> float | None:
    """The value of a choice such as heating_setpoint=12, in the channel's unit."""
    number, _, unit_text = choice.text.partition(":")
    channel = CHANNELS.get(choice.role)
    if not channel or choice.role == "temperature" or not re.fullmatch(r"-?\d+(\.\d+)?", number):
        return None
    unit = stated_unit(choice.role, unit_text) if unit_text else own_unit(choice.role)
    value = float(unit.convert(np.array(float(number)))) if unit and unit.logged is Logged.VALUE else np.nan
    if not channel.low <= value <= channel.high:
        limits = f"{channel.low:g} to {channel.high:g} {channel.unit}".strip()
        raise HistoryError(f"--column {choice.role}={choice.text} names no column, and is not from {limits}")
    return value


def _with_stamps(table: Table, account: Account) -> Table:
    name = table.time_columns()[0]
    blank = np.asarray(pc.equal(table.texts(name), "").to_numpy(), bool)
    if not blank.any():
        return table
    if blank.mean() > 0.5:
        raise table.fault(int(blank.argmax()), name, "is empty, as in most rows; give every row its date")
    account.warnings.append(
        f"{table.origin}, line {table.lines[blank.argmax()]}: dropped {blank.sum():,} rows without a time"
    )
    return table.where(~blank)


def _extract(
    points: Points, matches: list[Match], rows_read: int, timezone: str | None, place: Place, account: Account
) -> list[Block]:
    table = points.table
    stamps, time_columns = table.dated(timezone), table.time_columns()
    of_all = f" of {rows_read:,}" if rows_read > len(table) else ""
    account.read.append(f"{table.origin}: {len(table):,}{of_all} rows")
    account.read.append(f"  time: from {' and '.join(map(repr, time_columns))}{stamps.described()}")
    account.warnings += table.notes
    on_change = bare(time_columns[0]) in ("lastchanged", "lastupdated")
    used = {*time_columns, points.key or "", *(match.point.column for match in matches)}

    blocks = []
    for group in [[match] for match in matches] if points.key else [matches]:  # those that share their rows
        chosen_rows = group[0].point.rows
        rows = np.arange(len(table)) if chosen_rows is None else chosen_rows
        own_table, own_stamps = (
            (table, stamps) if chosen_rows is None else (table.take(rows), stamps.take(rows))
        )
        readings = [read_channel(own_table, match, account) for match in group]
        times = own_stamps.in_utc()
        check_one_series(table, rows, times, used, place)
        _check_times_of_day(table, own_stamps.seconds)
        check_no_second_pass(table, rows, times, readings[0][0])
        if (skipped := np.isnan(times)).any():
            account.warnings.append(
                f"{table.origin}, line {table.lines[rows[skipped.argmax()]]}: dropped {skipped.sum()} rows "
                f"at times that {stamps.timezone} skips; if the logger has no summer time, "
                f"give {stamps.fixed_zone_advice()}"
            )
        if not skipped.all():
            names = {match.channel: f"{table.called[0]}/{match.point.name}" for match in group}
            frame = Block(table.origin, np.empty(0, np.int64), {}, on_change, names=names)
            blocks += _blocks(frame, times, group, readings, account)
    if unused := [name for name in points.named if name not in {match.point.name for match in matches}]:
        account.read.append(f"  not used: {', '.join(map(repr, unused[:40]))}")
    return blocks


def _check_times_of_day(table: Table, seconds: Floats) -> None:
    """A spreadsheet that shows stamps as dates saves them so, and each day would become one mean."""
    if not (seconds[:1_000] % DAY_S).any() and len(seconds) > 2 * len(np.unique(seconds)):
        why = "has no time of day, like the rest; export the times too, or say --column time=NAME"
        raise table.fault(0, table.time_columns()[0], why)


def _blocks(
    frame: Block, times: Floats, matches: list[Match], readings: list[tuple[Floats, Logged]], account: Account
) -> list[Block]:
    """In time order. The recognised points share a block, and each meter or chosen point has its own."""
    order: slice | Ints = slice(None)
    if not (times[1:] >= times[:-1]).all():
        order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
    frame = replace(frame, times=times[order].astype(np.int64))
    blocks: list[Block] = []
    recognised: dict[str, Floats] = {}
    for match, (values, logged) in zip(matches, readings, strict=True):
        alone = replace(
            frame, series={match.channel: values[order]}, point=match.name if match.choice else ""
        )
        if logged is not Logged.VALUE:
            blocks += metered(alone, logged, account)
        elif match.choice:
            blocks.append(alone)
        else:
            recognised |= alone.series
    return [replace(frame, series=recognised), *blocks] if recognised else blocks


def _without_outranked(blocks: list[Block], account: Account) -> list[Block]:
    """A point that the user chose outranks one that was recognised in another file, for the same period."""
    kept = []
    for block in blocks:
        middle = block.times[len(block.times) // 2]
        rivals = [] if block.point else [each for each in blocks if each.point]
        outranked = {
            name for each in rivals if each.times[0] < middle < each.times[-1] for name in each.series
        }
        for name in sorted(outranked & block.series.keys()):
            account.read.append(f"{block.origin}: its {name} is not used, since --column names another")
        if series := {name: values for name, values in block.series.items() if name not in outranked}:
            kept.append(replace(block, series=series))
    return kept
