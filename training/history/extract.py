"""One file's table as readings of the canonical channels, whether it is wide or long."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from training.history.account import Account
from training.history.mapping.conversion import read_channel
from training.history.mapping.headings import bare
from training.history.mapping.matching import match_channels
from training.history.mapping.names import meaning_of
from training.history.mapping.zones import Place, check_no_second_pass, check_one_series, keep_zone
from training.history.totals import entries_of_totals
from training.tabular.table import Table

VALUE_NAMES = ("state", "reading", "val", "presentvalue", "值", "数值", "监测值", "测量值", "数据")
SERIES_NAMES = (
    *("field", "entityid", "metric", "parameter", "channel", "variable", "quantity", "point", "pointname"),
    *("tag", "tagname", "series", "name", "sensor", "type", "key", "topic", "measurement"),
    *("指标", "参数", "监测项目", "监测因子", "项目", "类型", "名称", "测点", "测点名称", "点位"),
)
MAX_NAMES = 5_000

_Series = dict[str, tuple[Floats, bool]]  # each channel's values, and whether they are running totals
_Group = tuple[Ints, _Series, set[str]]  # some rows, their values, and the columns that gave them


@dataclass(frozen=True)
class Block:
    """Readings that share their stamps, in time order."""

    origin: Path | str
    times: Ints
    series: dict[str, Floats]
    on_change: bool = False  # each value stands until the next, as Home Assistant records them
    until_next: bool = False  # each count was gathered from its stamp until the next


def extract(
    table: Table, timezone: str | None, place: Place, account: Account
) -> tuple[list[Block], list[str]]:
    """The readings, and the names of all columns and series that the table has."""
    rows_read = len(table)
    table = _with_stamps(keep_zone(table, place), account)
    stamps, time_columns = table.dated(timezone), table.time_columns()
    local = f", local time in {timezone}" if np.isnan(stamps.offsets).any() else ""
    of_all = f" of {rows_read:,}" if rows_read > len(table) else ""
    account.read.append(f"{table.path}: {len(table):,}{of_all} rows")
    account.read.append(f"  time: from {' and '.join(map(repr, time_columns))}{local}")
    account.warnings += table.notes
    on_change = bare(time_columns[0]) in ("lastchanged", "lastupdated")
    blocks, long = [], _long_columns(table)
    groups = _long(table, *long, place.zone, account) if long else _wide(table, place.zone, account)
    for rows, series, used in groups:
        own = stamps.take(rows) if long else stamps
        times = own.in_utc(timezone)
        check_one_series(table, rows, times, used | set(time_columns), place)
        _check_times_of_day(table, own.seconds)
        check_no_second_pass(table, rows, times, next(iter(series.values()))[0])
        if (skipped := np.isnan(times)).any():
            account.warnings.append(
                f"{table.path}, line {table.lines[rows[skipped.argmax()]]}: dropped {skipped.sum()} rows at "
                f"times that {timezone} skips; if the logger has no summer time, give a --timezone without"
            )
        if not skipped.all():
            blocks += _blocks(table.path, times, series, on_change, account)
    return blocks, table.names + (pc.unique(table.texts(long[0])).to_pylist() if long else [])


def _blocks(path: Path, times: Floats, series: _Series, on_change: bool, account: Account) -> list[Block]:
    """In time order. A running total becomes a block of its own, of entries."""
    order: slice | Ints = slice(None)
    if not (times[1:] >= times[:-1]).all():
        order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
    stamps = times[order].astype(np.int64)
    plain = {name: values[order] for name, (values, total) in series.items() if not total}
    blocks = [Block(path, stamps, plain, on_change)] if plain else []
    for name, (values, total) in series.items():
        if total and (values[order] >= 0).any():
            starts, entries = entries_of_totals(stamps, values[order], account)
            blocks.append(Block(path, starts, {name: entries}, until_next=True))
    return blocks


def _with_stamps(table: Table, account: Account) -> Table:
    name = table.time_columns()[0]
    blank = np.asarray(pc.equal(table.texts(name), "").to_numpy(), bool)
    if not blank.any():
        return table
    if blank.mean() > 0.5:
        raise table.fault(int(blank.argmax()), name, "is empty, as in most rows; give every row its date")
    account.warnings.append(
        f"{table.path}, line {table.lines[blank.argmax()]}: dropped {blank.sum():,} rows without a time"
    )
    return table.where(~blank)


def _check_times_of_day(table: Table, seconds: Floats) -> None:
    """A spreadsheet that shows stamps as dates saves them so, and each day would become one mean."""
    if not (seconds[:1_000] % DAY_S).any() and len(seconds) > 2 * len(np.unique(seconds)):
        why = "has no time of day, like the rest; export the times too, or say --column time=NAME"
        raise table.fault(0, table.time_columns()[0], why)


def _long(table: Table, key: str, value: str, zone: str | None, account: Account) -> Iterator[_Group]:
    groups = table.groups(key)
    matches = match_channels(table, list(groups)[:MAX_NAMES], zone)
    for channel, match in matches.items():
        part = table.where(np.asarray(pc.equal(table.texts(key), match.name).to_numpy(), bool))
        yield groups[match.name], {channel: read_channel(part, value, channel, match, account)}, {key, value}
    _list_unused(list(groups), {match.name for match in matches.values()}, account)


def _wide(table: Table, zone: str | None, account: Account) -> Iterator[_Group]:
    matches = match_channels(table, table.names, zone)
    if not matches:
        raise HistoryError(
            f"{table.path}: no column is recognised among {table.listed()}; say --column temperature=NAME"
        )
    series = {
        channel: read_channel(table, match.name, channel, match, account)
        for channel, match in matches.items()
    }
    used = {match.name for match in matches.values()}
    _list_unused(table.names, used | set(table.time_columns()), account)
    yield np.arange(len(table)), series, used


def _list_unused(names: list[str], used: set[str], account: Account) -> None:
    if unused := [name for name in names if name not in used]:
        account.read.append(f"  not used: {', '.join(map(repr, unused[:40]))}")


def _long_columns(table: Table) -> tuple[str, str] | None:
    """In a table with one reading a row: the column that names the series, and that of the value."""
    value = table.find("value", *VALUE_NAMES)
    if value is None:
        return None
    if chosen := table.chosen("series"):
        return chosen[0], value
    for key in (name for wanted in SERIES_NAMES for name in table.names if bare(name) == wanted):
        names = pc.unique(table.texts(key)).to_pylist()[:MAX_NAMES]
        if any(map(meaning_of, names)) or any(choice.among(names) for choice in table.choices):
            return key, value
    return None
