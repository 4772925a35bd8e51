"""Readings, steps and zone states in the local store.

A reading opens the steps that it bears on. Closing a step works it out afresh from all its readings,
so a late or redelivered one needs no special case. Small state is kept by name in the `facts` table.
"""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import HistoryError
from edge_agent.core.window import Window
from edge_agent.sensing.counters import Total
from edge_agent.sensing.intake import MICRO, Batch
from edge_agent.sensing.parts import Part, max_span_s, with_silent_parts
from edge_agent.sensing.step_lengths import StepLengths, on_grid
from edge_agent.sensing.steps import Share, Step, combine
from edge_agent.storage.database import Database

MAX_SET_ASIDE = 2_000
MAX_COMMANDS = 10_000  # a zone
MAX_HISTORY_STEPS = 2_000_000
MAX_STEP_S = 3_600
_VALUES = "FROM readings, json_each(CAST(content AS TEXT)) WHERE zone = :zone"
_MEASURED = f"""SELECT source, key, total(value), count(*) {_VALUES}
    AND time_us >= :start AND time_us < :end AND (hold_s >= 0 OR key != 'passengers') GROUP BY source, key"""
_HELD = f"""SELECT source, key, value, max(time_us) {_VALUES}
    AND time_us >= :start - :hold AND time_us < :start AND time_us + hold_s * {MICRO} > :start
    GROUP BY source, key"""
_SPANNING = f"""SELECT source, value, time_us / {MICRO}, -hold_s {_VALUES}
    AND time_us >= :start AND time_us < :end + :span AND hold_s < 0 AND key = 'passengers'"""
_LAST_VALUE = f"""SELECT value {_VALUES} AND time_us >= :since AND time_us < :start
    AND source = :source AND key = :channel ORDER BY time_us DESC LIMIT 1"""
_ONE_READING = "zone = ? AND time_us = ? AND source = ?"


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
            if batch.withdrawn:
                query = f"DELETE FROM readings WHERE {_ONE_READING} AND serial = ? AND content = ?"
                sql.executemany(query, [row[:5] for row in batch.withdrawn])
            sql.executemany("INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?)", batch.rows)
            sql.executemany("INSERT OR IGNORE INTO open_steps VALUES (?, ?)", batch.steps)
            if batch.spans:
                sql.executemany(
                    f"UPDATE readings SET hold_s = ? WHERE {_ONE_READING} AND hold_s = 0", batch.spans
                )
            if batch.totals:
                rows = [(source, *total) for source, total in batch.totals.items()]
                sql.executemany("REPLACE INTO totals VALUES (?, ?, ?)", rows)
            for identity, source in batch.sources.items():
                if source and source.has_learnt:
                    self.set_fact(f"source:{identity}", source.memory().to_json().decode())
                else:
                    sql.execute("DELETE FROM facts WHERE name = ?", (f"source:{identity}",))

    def memories(self) -> dict[int, str]:
        """What was learnt of each source."""
        with self.transaction() as sql:
            rows = sql.execute("SELECT name, value FROM facts WHERE name GLOB 'source:*'")
            return {int(name.removeprefix("source:")): text for name, text in rows}

    def totals(self) -> dict[int, Total]:
        with self.transaction() as sql:
            return {source: Total(time, count) for source, time, count in sql.execute("SELECT * FROM totals")}

    def set_aside(self, rows: Iterable[tuple[float, str, str, str, bytes]]) -> None:
        """Keep the latest refused messages and points: time, zone, cause, origin, content."""
        with self.transaction() as sql:
            sql.executemany("INSERT INTO set_aside VALUES (NULL, ?, ?, ?, ?, ?)", rows)
            sql.execute(
                "DELETE FROM set_aside WHERE id <= (SELECT max(id) FROM set_aside) - ?", [MAX_SET_ASIDE]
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
                "DELETE FROM commands WHERE zone = ? AND sequence <= ?", (zone, sequence - MAX_COMMANDS)
            )

    def open_steps(self, zone: str, before: int, most: int) -> list[int]:
        """Steps with readings that their value does not yet reflect: the newest `most`, oldest first."""
        with self.transaction() as sql:
            query = "SELECT time FROM open_steps WHERE zone = ? AND time < ? ORDER BY time DESC LIMIT ?"
            return [time for (time,) in sql.execute(query, (zone, before, most))][::-1]

    def step_lengths(self, zone: str, default_s: int) -> StepLengths:
        current, earlier = json.loads(self.fact(f"step_lengths:{zone}", f"[{default_s}, []]"))
        return StepLengths(current, tuple(map(tuple, earlier)))

    def use_step_length(self, zone: str, step_s: int, now: int) -> StepLengths:
        """From here on, the zone's steps have this length."""
        with self.transaction() as sql:
            lengths = self.step_lengths(zone, 0)
            if (old_s := lengths.current) == step_s:
                return lengths
            [newest] = sql.execute("SELECT max(time) FROM steps WHERE zone = ?", (zone,)).fetchone()
            # Either of the two times may be from a clock that was ahead.
            lengths = (
                lengths.changed_to(step_s, min(now, newest + old_s))
                if old_s and newest is not None
                else StepLengths(step_s)
            )
            self.set_fact(f"step_lengths:{zone}", json.dumps([lengths.current, lengths.earlier]))
            waiting = sql.execute("DELETE FROM open_steps WHERE zone = ? RETURNING time", (zone,)).fetchall()
            reopened = {
                (zone, start)
                for (time,) in waiting
                for start in range(time - time % step_s, time + max(old_s, 1), step_s)
            }
            sql.executemany("INSERT INTO open_steps VALUES (?, ?)", reopened)
        return lengths

    def close_steps(
        self, zone: str, times: Sequence[int], now: int, hold_s: int, parts: Sequence[Part]
    ) -> tuple[list[Step], int]:
        """Store these steps anew. Also counts those whose readings were pruned, which stay as they are."""
        with self.transaction() as sql:
            sql.executemany("DELETE FROM open_steps WHERE zone = ? AND time = ?", [(zone, t) for t in times])
            lengths, pruned = self.step_lengths(zone, 0), self._pruned(zone, now)
            spans = sorted(
                {span for time in times for span in lengths.covering(time, time + lengths.current)}
            )
            closed = []
            for start, end in (span for span in spans if span[0] >= pruned):
                closed.append(step := self.work_out(zone, start, end, hold_s, parts))
                sql.execute("DELETE FROM steps WHERE zone = ? AND time >= ? AND time < ?", (zone, start, end))
                if step.values:
                    row = np.array([step.values.get(name, np.nan) for name in CHANNELS], "<f8")
                    sql.execute("INSERT INTO steps VALUES (?, ?, ?)", (zone, start, row.tobytes()))
        return closed, len(spans) - len(closed)

    def work_out(self, zone: str, start: int, end: int, hold_s: int, parts: Sequence[Part]) -> Step:
        """One step, from its readings."""
        with self.transaction() as sql:
            shares = _shares(sql, zone, start, end, hold_s)
            shares, incomplete = with_silent_parts(
                shares, parts, start, end, partial(_last_value, sql, zone, start)
            )
            step = combine(start, shares, _values(sql, zone, start - (end - start)))
        step.incomplete = incomplete
        return step

    def window(self, zone: str, end: int, steps: int, step_s: int) -> Window:
        start = end - steps * step_s
        with self.transaction() as sql:
            lengths = self.step_lengths(zone, step_s)
            query = "SELECT time, channels FROM steps WHERE zone = ? AND time > ? AND time < ? ORDER BY time"
            rows = sql.execute(query, (zone, start - MAX_STEP_S, end)).fetchall()
        times = np.array([row[0] for row in rows], np.int64)
        table = np.frombuffer(b"".join(row[1] for row in rows), "<f8").reshape(-1, len(CHANNELS))
        return on_grid(times, lengths.ends(times), table, start, steps, step_s)

    def prune_readings(self, zone: str, kept_s: int, now: int) -> int:
        with self.transaction() as sql:
            first = _oldest_kept(sql, zone, kept_s, now)
            waiting = sql.execute("SELECT min(time) FROM open_steps WHERE zone = ?", (zone,)).fetchone()[0]
            first = first if waiting is None else min(first, waiting)
            if first <= self._pruned(zone, now):
                return 0
            self.set_fact(f"pruned:{zone}", first)
            return sql.execute(
                "DELETE FROM readings WHERE zone = ? AND time_us < ?", (zone, first * MICRO)
            ).rowcount

    def prune_steps(self, zone: str, kept_s: int, now: int) -> int:
        with self.transaction() as sql:
            first = _oldest_kept(sql, zone, kept_s, now)
            return sql.execute("DELETE FROM steps WHERE zone = ? AND time < ?", (zone, first)).rowcount

    def _pruned(self, zone: str, now: int) -> int:
        """The time before which readings are gone. One set under a future date must not bar new steps."""
        pruned: int = self.fact(f"pruned:{zone}", 0)
        return pruned if pruned <= now else 0

    def megabytes(self) -> float:
        with self.transaction() as sql:
            pages, free, size = (
                sql.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return float((pages - free) * size / 1e6)


def _oldest_kept(sql: sqlite3.Connection, zone: str, kept_s: int, now: int) -> int:
    """The step from which there are `kept_s` seconds of stored steps before now, or 0 if there are fewer.

    The gaps between steps are added up, so their length does not matter. A gap counts as no more than
    the longest step, so that an outage or a wrong date evicts nothing.
    """
    query = "SELECT time FROM steps WHERE zone = ? AND time < ? ORDER BY time "
    oldest = sql.execute(f"{query} LIMIT 1", (zone, now)).fetchone()
    if not oldest or now - oldest[0] <= kept_s:
        return 0
    covered_s, later = 0, None
    with closing(sql.execute(f"{query} DESC", (zone, now))) as rows:
        for (time,) in rows:
            covered_s, later = covered_s + (min(later - time, MAX_STEP_S) if later else 0), time
            if covered_s >= kept_s:
                return int(time)
    return 0


def _shares(sql: sqlite3.Connection, zone: str, start: int, end: int, hold_s: int) -> list[Share]:
    step_s = end - start
    seconds = {"start": start, "end": end, "hold": hold_s, "span": max_span_s(step_s)}
    span = {"zone": zone} | {name: value * MICRO for name, value in seconds.items()}
    shares = {
        (source, name): Share(name, value, 0, source, time_us / MICRO)
        for source, name, value, time_us in (sql.execute(_HELD, span) if hold_s else ())
        if not CHANNELS[name].summed
    }
    for source, name, total, readings in sql.execute(_MEASURED, span):
        shares[source, name] = Share(name, total, readings, source)
    counts = []
    # A count is shared evenly by the steps after that of the report before it, up to its own.
    for source, entries, time, span_s in sql.execute(_SPANNING, span):
        steps = max(1, time // step_s - (time - span_s) // step_s)
        if time // step_s - start // step_s < steps:
            counts.append(Share("passengers", entries / steps, 1, source))
    return [*shares.values(), *counts]


def _last_value(sql: sqlite3.Connection, zone: str, start: int, part: Part, since: float) -> float | None:
    span = {"zone": zone, "since": since * MICRO, "start": start * MICRO}
    row = sql.execute(_LAST_VALUE, span | {"source": part.source, "channel": part.channel}).fetchone()
    return float(row[0]) if row else None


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
            times = times[np.abs(times - np.sort(times)[times.size // 2]) <= MAX_HISTORY_STEPS * step_s / 2]
            store = Store(database)
            [end] = store.step_lengths(zone, step_s).ends(times.max(keepdims=True)).tolist()
            first, last = int(times.min()) // step_s, -(-end // step_s)
            return store.window(zone, last * step_s, last - first, step_s)
