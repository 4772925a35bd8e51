"""What the weather and price feeds have sent, kept for restarts and so that reports can price the past.

Each point of a series is a row, so a new message rewrites only the times from its own first on.
"""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_agent.control.outlook_settings import DayAheadSettings
from edge_agent.core.outlook import OutlookSeries
from edge_agent.storage.database import Database
from edge_agent.storage.migrations import format_of


class Kept(NamedTuple):
    series: OutlookSeries
    changed_at: float  # when the feed last said something new of it


class Change(NamedTuple):
    """How a series differs from the stored one."""

    dropped_before: float
    new_from: int


class OutlookStore:
    def __init__(self, database: Database) -> None:
        self._transaction = database.transaction

    def load(self, feed: str) -> dict[str, Kept]:
        kept = {}
        with self._transaction() as sql:
            query = "SELECT id, name, source, held, changed_at FROM outlook_series WHERE feed = ?"
            for series, name, source, held, changed_at in sql.execute(query, (feed,)).fetchall():
                query = "SELECT time, value FROM outlook_points WHERE series = ? ORDER BY time"
                times, values = np.fromiter(sql.execute(query, (series,)), (float, 2)).T.copy()
                kept[name] = Kept(
                    OutlookSeries(times.astype(np.int64), values, source, bool(held)), changed_at
                )
        return kept

    def save(self, feed: str, kept: Mapping[str, Kept], changes: Mapping[str, Change]) -> None:
        """Make the store hold `kept`, whose other series have not changed."""
        with self._transaction() as sql:
            ids = dict(sql.execute("SELECT name, id FROM outlook_series WHERE feed = ?", (feed,)))
            for name in ids.keys() & (changes.keys() - kept.keys()):
                sql.execute("DELETE FROM outlook_points WHERE series = ?", (ids[name],))
                sql.execute("DELETE FROM outlook_series WHERE id = ?", (ids[name],))
            for name in kept.keys() & changes.keys():
                series, changed_at = kept[name]
                first, since = changes[name] if name in ids else (0, 0)
                row = (ids.get(name), feed, name, series.source, series.held, changed_at)
                number = sql.execute("REPLACE INTO outlook_series VALUES (?, ?, ?, ?, ?, ?)", row).lastrowid
                sql.execute("DELETE FROM outlook_points WHERE series = ? AND time < ?", (number, first))
                sql.execute("DELETE FROM outlook_points WHERE series = ? AND time >= ?", (number, since))
                new = series.times >= since
                points = zip(series.times[new].tolist(), series.values[new].tolist(), strict=True)
                sql.executemany(
                    "INSERT INTO outlook_points VALUES (?, ?, ?)", ((number, *each) for each in points)
                )


def price_feed(day_ahead: DayAheadSettings) -> str:
    """The name under which a feed's prices are kept."""
    return f"prices {day_ahead.origins[0]}"


def paid(day_ahead: DayAheadSettings, published: OutlookSeries) -> OutlookSeries:
    values = day_ahead.scale * published.values + day_ahead.plus_per_kwh
    return OutlookSeries(published.times, values, published.source, held=True)


def read_prices(state_dir: Path, day_ahead: DayAheadSettings) -> OutlookSeries | None:
    """The day-ahead prices that the station paid, for `bill`. It is safe while the daemon runs."""
    with closing(Database(state_dir, read_only=True)) as database:
        if not database.path.exists():
            return None
        with database.transaction() as sql:
            kept = OutlookStore(database).load(price_feed(day_ahead)) if format_of(sql) > 1 else {}
    return paid(day_ahead, kept["per_kwh"].series) if kept else None
