"""Each place's steps in the local store.

A reading opens the steps that it bears on. Closing a step works it out afresh from all its readings,
so a late or redelivered one needs no special case.

A step's row holds only the values that it has, packed, and the number of a layout that names them. A new
set of channels adds a layout, so a new channel needs no migration. A stored channel that this release
does not know is left where it is, and is not read.
"""

import sqlite3
import struct
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.channels import CHANNELS
from edge_agent.core.window import Window
from edge_agent.sensing.parts import Part, with_silent_parts
from edge_agent.sensing.step_lengths import StepLengths, on_grid
from edge_agent.sensing.steps import Step, combine
from edge_agent.storage.database import Database
from edge_agent.storage.readings import Readings

MAX_STEP_S = 3_600


class Steps:
    def __init__(self, database: Database, readings: Readings) -> None:
        self._transaction, self._readings = database.transaction, readings

    def open_times(self, place: str, before: int, limit: int) -> list[int]:
        """Steps with readings that their value does not yet reflect: the newest `limit`, oldest first."""
        with self._transaction() as sql:
            query = "SELECT time FROM open_steps WHERE place = ? AND time < ? ORDER BY time DESC LIMIT ?"
            return [time for (time,) in sql.execute(query, (place, before, limit))][::-1]

    def close(
        self, place: str, times: Sequence[int], now: int, hold_s: int, parts: Sequence[Part]
    ) -> tuple[list[Step], int]:
        """Store these steps anew. Also counts those whose readings were pruned, which stay as they are."""
        with self._transaction() as sql:
            query = "DELETE FROM open_steps WHERE place = ? AND time = ?"
            sql.executemany(query, [(place, time) for time in times])
            lengths, pruned_until = self.lengths(place, 0), self._readings.pruned_until(place, now)
            spans = {span for time in times for span in lengths.covering(time, time + lengths.current)}
            closed = []
            for start, end in sorted(span for span in spans if span[0] >= pruned_until):
                closed.append(step := self.work_out(place, start, end, hold_s, parts))
                query = "DELETE FROM steps WHERE place = ? AND time >= ? AND time < ?"
                sql.execute(query, (place, start, end))
                if step.values:
                    self.put(place, start, step.values)
        return closed, len(spans) - len(closed)

    def work_out(self, place: str, start: int, end: int, hold_s: int, parts: Sequence[Part]) -> Step:
        """One step, from its readings."""
        with self._transaction():
            shares = self._readings.shares(place, start, end, hold_s)
            last_value = partial(self._readings.last_value, place, start)
            shares, incomplete = with_silent_parts(shares, parts, start, end, last_value)
            step = combine(start, shares, self.get(place, start - (end - start)))
        step.incomplete = incomplete
        return step

    def put(self, place: str, time: int, values: Mapping[str, float]) -> None:
        names = sorted(values)
        packed = struct.pack(f"<{len(names)}d", *(values[name] for name in names))
        with self._transaction() as sql:
            sql.execute("REPLACE INTO steps VALUES (?, ?, ?, ?)", (place, time, packed, _layout(sql, names)))

    def get(self, place: str, time: int) -> dict[str, float]:
        with self._transaction() as sql:
            query = (
                "SELECT names, channels FROM steps JOIN layouts ON id = layout WHERE place = ? AND time = ?"
            )
            row = sql.execute(query, (place, time)).fetchone()
        pairs = zip(row[0].split(","), np.frombuffer(row[1], "<f8").tolist(), strict=True) if row else ()
        return {name: value for name, value in pairs if value == value}  # format 1 stored NaN for none

    def times(self, place: str) -> Ints:
        with self._transaction() as sql:
            rows = sql.execute("SELECT time FROM steps WHERE place = ? ORDER BY time", (place,))
            return np.fromiter((time for (time,) in rows), np.int64)

    def window(self, place: str, end: int, steps: int, step_s: int) -> Window:
        start = end - steps * step_s
        query = (
            "SELECT time, layout, channels FROM steps WHERE place = ? AND time > ? AND time < ? ORDER BY time"
        )
        with self._transaction() as sql:
            lengths = self.lengths(place, step_s)
            rows = sql.execute(query, (place, start - MAX_STEP_S, end)).fetchall()
            columns = _columns(sql, [row[1] for row in rows], b"".join([row[2] for row in rows]))
        times = np.array([row[0] for row in rows], np.int64)
        return on_grid(times, lengths.ends(times), columns, start, steps, step_s)

    def lengths(self, place: str, default_s: int) -> StepLengths:
        with self._transaction() as sql:
            query = "SELECT until, seconds FROM step_lengths WHERE place = ? ORDER BY id"
            rows = sql.execute(query, (place,)).fetchall()
        return StepLengths(rows[-1][1], tuple(rows[:-1])) if rows else StepLengths(default_s)

    def use_length(self, place: str, step_s: int, now: int) -> StepLengths:
        """From here on, the place's steps have this length."""
        with self._transaction() as sql:
            lengths = self.lengths(place, 0)
            if (old_s := lengths.current) == step_s:
                return lengths
            [newest] = sql.execute("SELECT max(time) FROM steps WHERE place = ?", (place,)).fetchone()
            if old_s and newest is not None:
                # Either of the two times may be from a clock that was ahead.
                lengths = lengths.changed_to(step_s, min(now, newest + old_s))
            else:
                lengths = StepLengths(step_s)
            sql.execute("DELETE FROM step_lengths WHERE place = ?", (place,))
            rows = [(place, *each) for each in (*lengths.earlier, (None, step_s))]
            sql.executemany("INSERT INTO step_lengths VALUES (NULL, ?, ?, ?)", rows)
            waiting = sql.execute("DELETE FROM open_steps WHERE place = ? RETURNING time", (place,))
            reopened = {
                (place, start)
                for (time,) in waiting
                for start in range(time - time % step_s, time + max(old_s, 1), step_s)
            }
            sql.executemany("INSERT INTO open_steps VALUES (?, ?)", reopened)
        return lengths

    def prune(self, place: str, kept_s: int, now: int) -> int:
        """Keep the steps of the last `kept_s` seconds of service. Returns how many went."""
        with self._transaction() as sql:
            first = _oldest_kept(sql, place, kept_s, now)
            return sql.execute("DELETE FROM steps WHERE place = ? AND time < ?", (place, first)).rowcount

    def prune_readings(self, place: str, kept_s: int, now: int) -> int:
        """The same for the raw readings, whose steps stay."""
        with self._transaction() as sql:
            return self._readings.prune(place, _oldest_kept(sql, place, kept_s, now), now)


def _layout(sql: sqlite3.Connection, names: Sequence[str]) -> int:
    listed = (",".join(names),)
    row = sql.execute("SELECT id FROM layouts WHERE names = ?", listed).fetchone()
    return int(row[0] if row else sql.execute("INSERT INTO layouts VALUES (NULL, ?)", listed).lastrowid or 0)


def _columns(sql: sqlite3.Connection, layouts: Sequence[int], packed: bytes) -> dict[str, Floats]:
    """Unpack steps, given the layout of each and all their values end to end, as a column a channel."""
    used, layout_of_step = np.unique(np.array(layouts, np.int64), return_inverse=True)
    query = "SELECT names FROM layouts WHERE id = ?"
    names = [sql.execute(query, (layout,)).fetchone()[0].split(",") for layout in used.tolist()]
    widths = np.array([len(each) for each in names], np.int64)[layout_of_step]
    first_value, values = np.cumsum(widths) - widths, np.frombuffer(packed, "<f8")
    columns = {}
    for channel in CHANNELS:
        if any(channel in each for each in names):
            positions = np.array([each.index(channel) if channel in each else -1 for each in names])
            position = positions[layout_of_step]
            columns[channel] = np.where(position >= 0, values[first_value + position], np.nan)
    return columns


def _oldest_kept(sql: sqlite3.Connection, place: str, kept_s: int, now: int) -> int:
    """The step from which there are `kept_s` seconds of stored steps before now, or 0 if there are fewer.

    The gaps between steps are added up, so their length does not matter. A gap counts as no more than
    the longest step, so that an outage or a wrong date evicts nothing.
    """
    query = "SELECT time FROM steps WHERE place = ? AND time < ? ORDER BY time "
    oldest = sql.execute(f"{query} LIMIT 1", (place, now)).fetchone()
    if not oldest or now - oldest[0] <= kept_s:
        return 0
    covered_s, later = 0, None
    with closing(sql.execute(f"{query} DESC", (place, now))) as rows:
        for (time,) in rows:
            covered_s, later = covered_s + (min(later - time, MAX_STEP_S) if later else 0), time
            if covered_s >= kept_s:
                return int(time)
    return 0
