"""Readings, steps and zone states in the local store."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from edge_agent.errors import HistoryError
from edge_agent.links.database import Database
from edge_agent.sensing.channels import CHANNELS
from edge_agent.sensing.counters import Total
from edge_agent.sensing.intake import Batch
from edge_agent.sensing.steps import Share, Step, combine, on_grid
from edge_agent.sensing.window import Window

MOST_SET_ASIDE = 2_000
MOST_COMMANDS = 10_000  # a zone
MOST_HISTORY_STEPS = 2_000_000
MICRO = 1_000_000
_VALUES = "FROM readings, json_each(CAST(content AS TEXT)) WHERE zone = :zone"
_MEASURED = f"""SELECT source, key, total(value), count(*) {_VALUES}
    AND time_us >= :start AND time_us < :end GROUP BY source, key"""
_HELD = f"""SELECT source, key, value, max(time_us) {_VALUES}
    AND time_us >= :start - :hold AND time_us < :start AND time_us + hold_s * {MICRO} > :start
    GROUP BY source, key"""


class Store:
    def __init__(self, database: Database) -> None:
        self.transaction = database.transaction

    def fact(self, name: str, default: Any = None) -> Any:
        with self.transaction() as sql:
            row = sql.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row[0] if row else default

    def set_fact(self, name: str, value: str | int) -> None:
        with self.transaction() as sql:
            sql.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def add(self, batch: Batch) -> None:
        with self.transaction() as sql:
            sql.executemany("INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?)", batch.rows)
            sql.executemany("INSERT OR IGNORE INTO open_steps VALUES (?, ?)", batch.steps)
            if batch.totals:
                rows = [(source, *total) for source, total in batch.totals.items()]
                sql.executemany("REPLACE INTO totals VALUES (?, ?, ?)", rows)

    def totals(self) -> dict[int, Total]:
        with self.transaction() as sql:
            return {source: Total(time, count) for source, time, count in sql.execute("SELECT * FROM totals")}

    def set_aside(self, rows: Iterable[tuple[float, str, str, str, bytes]]) -> None:
        """Keep the latest refused messages and points: time, zone, cause, origin, content."""
        with self.transaction() as sql:
            sql.executemany("INSERT INTO set_aside VALUES (NULL, ?, ?, ?, ?, ?)", rows)
            sql.execute(
                "DELETE FROM set_aside WHERE id <= (SELECT max(id) FROM set_aside) - ?", [MOST_SET_ASIDE]
            )

    def state(self, zone: str) -> tuple[int, str, bytes | None] | None:
        with self.transaction() as sql:
            query = "SELECT issued_at, control, live FROM states WHERE zone = ?"
            row: tuple[int, str, bytes | None] | None = sql.execute(query, (zone,)).fetchone()
        return row

    def save_state(self, zone: str, issued_at: int, control: str, live: bytes | None) -> None:
        with self.transaction() as sql:
            sql.execute("REPLACE INTO states VALUES (?, ?, ?, ?)", (zone, issued_at, control, live))

    def drops(self, zone: str) -> dict[str, int]:
        return dict(json.loads(self.fact(f"drops:{zone}", "{}")))

    def save_drops(self, zone: str, drops: Mapping[str, int]) -> None:
        if drops and drops != self.drops(zone):
            self.set_fact(f"drops:{zone}", json.dumps(drops))

    def last_sequence(self, zone: str) -> int:
        with self.transaction() as sql:
            return (
                sql.execute("SELECT max(sequence) FROM commands WHERE zone = ?", (zone,)).fetchone()[0] or 0
            )

    def add_command(self, zone: str, sequence: int, model: str | None, message: bytes) -> None:
        with self.transaction() as sql:
            sql.execute("INSERT INTO commands VALUES (?, ?, ?, ?)", (zone, sequence, model, message))
            sql.execute(
                "DELETE FROM commands WHERE zone = ? AND sequence <= ?", (zone, sequence - MOST_COMMANDS)
            )

    def open_steps(self, zone: str, before: int, most: int) -> list[int]:
        """Steps with readings that their value does not yet reflect: the newest `most`, oldest first."""
        with self.transaction() as sql:
            query = "SELECT time FROM open_steps WHERE zone = ? AND time < ? ORDER BY time DESC LIMIT ?"
            return [time for (time,) in sql.execute(query, (zone, before, most))][::-1]

    def close_step(self, zone: str, time: int, step_s: int, hold_s: int) -> Step | None:
        """Work a step out from its readings. None if those were pruned, as a part must not replace it."""
        with self.transaction() as sql:
            sql.execute("DELETE FROM open_steps WHERE zone = ? AND time = ?", (zone, time))
            if time < self.fact(f"pruned:{zone}", 0):
                return None
            time -= time % step_s  # it may have been opened under another step length
            step = combine(time, _shares(sql, zone, time, step_s, hold_s), _values(sql, zone, time - step_s))
            if step.values:
                row = np.array([step.values.get(name, np.nan) for name in CHANNELS], "<f8")
                sql.execute("REPLACE INTO steps VALUES (?, ?, ?)", (zone, time, row.tobytes()))
        return step

    def window(self, zone: str, end: int, steps: int, step_s: int) -> Window:
        start = end - steps * step_s
        with self.transaction() as sql:
            query = "SELECT time, channels FROM steps WHERE zone = ? AND time >= ? AND time < ?"
            rows = sql.execute(query, (zone, start, end)).fetchall()
        times = np.array([row[0] for row in rows], np.int64)
        table = np.frombuffer(b"".join(row[1] for row in rows), "<f8").reshape(-1, len(CHANNELS))
        return on_grid(times, table, start, steps, step_s)

    # Pruning counts stored steps and never reads the clock, so a wrong date evicts nothing.
    def prune_readings(self, zone: str, kept_steps: int) -> int:
        with self.transaction() as sql:
            first = _oldest_kept(sql, zone, kept_steps)
            waiting = sql.execute("SELECT min(time) FROM open_steps WHERE zone = ?", (zone,)).fetchone()[0]
            first = first if waiting is None else min(first, waiting)
            if first <= self.fact(f"pruned:{zone}", 0):
                return 0
            self.set_fact(f"pruned:{zone}", first)
            return sql.execute(
                "DELETE FROM readings WHERE zone = ? AND time_us < ?", (zone, first * MICRO)
            ).rowcount

    def prune_steps(self, zone: str, kept_steps: int) -> int:
        with self.transaction() as sql:
            first = _oldest_kept(sql, zone, kept_steps)
            return sql.execute("DELETE FROM steps WHERE zone = ? AND time < ?", (zone, first)).rowcount

    def megabytes(self) -> float:
        with self.transaction() as sql:
            pages, free, size = (
                sql.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return float((pages - free) * size / 1e6)


def _oldest_kept(sql: sqlite3.Connection, zone: str, kept: int) -> int:
    query = "SELECT time FROM steps WHERE zone = ? ORDER BY time DESC LIMIT 2 OFFSET ?"
    rows = sql.execute(query, (zone, kept - 1)).fetchall()
    return int(rows[0][0]) if len(rows) == 2 else 0


def _shares(sql: sqlite3.Connection, zone: str, time: int, step_s: int, hold_s: int) -> Iterable[Share]:
    span = {"zone": zone, "start": time * MICRO, "end": (time + step_s) * MICRO, "hold": hold_s * MICRO}
    held = sql.execute(_HELD, span) if hold_s else ()
    shares = {
        (source, name): Share(name, value, 0) for source, name, value, _ in held if not CHANNELS[name].summed
    }
    shares |= {(source, name): Share(name, *sums) for source, name, *sums in sql.execute(_MEASURED, span)}
    return shares.values()


def _values(sql: sqlite3.Connection, zone: str, time: int) -> Mapping[str, float]:
    row = sql.execute("SELECT channels FROM steps WHERE zone = ? AND time = ?", (zone, time)).fetchone()
    values = np.frombuffer(row[0], "<f8").tolist() if row else []
    return {name: value for name, value in zip(CHANNELS, values, strict=False) if value == value}


def read_history(state_dir: Path, zone: str, step_s: int) -> Window:
    """A zone's stored steps. Safe while the daemon runs."""
    with closing(Database(state_dir, read_only=True)) as database:
        if not database.path.exists():
            raise HistoryError(f"{database.path} does not exist; run the agent first, or name a history file")
        with database.transaction() as sql:
            times = np.fromiter(
                (t for (t,) in sql.execute("SELECT time FROM steps WHERE zone = ?", (zone,))), int
            )
            if not times.size:
                raise HistoryError(f"{database.path} has no readings of zone {zone!r} yet; let the agent run")
            # A few steps taken under a wrong date must not stretch the grid.
            times = times[np.abs(times - np.sort(times)[times.size // 2]) <= MOST_HISTORY_STEPS * step_s / 2]
            first, last = int(times.min()) // step_s, int(times.max()) // step_s + 1
            return Store(database).window(zone, last * step_s, last - first, step_s)
