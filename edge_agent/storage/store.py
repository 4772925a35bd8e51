"""The local store as its users see it.

`readings`, `steps` and `decisions` have modules of their own. This one has the small records: saved states,
commands, counts of what was dropped, and subscriptions. One transaction can span them all.
"""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_agent.core.errors import HistoryError
from edge_agent.core.window import Window
from edge_agent.storage.database import Database
from edge_agent.storage.decisions import Decisions
from edge_agent.storage.readings import Readings
from edge_agent.storage.steps import Steps

MAX_SET_ASIDE = 2_000
MAX_COMMANDS = 10_000  # a place
MAX_HISTORY_STEPS = 2_000_000


class SavedState(NamedTuple):
    """What a cycle leaves for the next. The store does not look inside it."""

    issued_at: int
    control: str
    live: bytes | None


class Store:
    def __init__(self, database: Database) -> None:
        self.database, self.transaction = database, database.transaction
        self.readings = Readings(database)
        self.steps = Steps(database, self.readings)
        self.decisions = Decisions(database)

    def fact(self, name: str, default: Any = None) -> Any:
        with self.transaction() as sql:
            row = sql.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row[0] if row else default

    def set_fact(self, name: str, value: str | int) -> None:
        with self.transaction() as sql:
            sql.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def state(self, place: str) -> SavedState | None:
        with self.transaction() as sql:
            query = "SELECT issued_at, control, live FROM states WHERE place = ?"
            row = sql.execute(query, (place,)).fetchone()
        return SavedState(*row) if row else None

    def save_state(self, place: str, state: SavedState) -> None:
        with self.transaction() as sql:
            if state != self.state(place):  # or it would wear the flash for nothing
                sql.execute("REPLACE INTO states VALUES (?, ?, ?, ?)", (place, *state))

    def add_command(
        self, place: str, sequence: int, model: str | None, message: bytes, sent_at: int | None
    ) -> None:
        """`sent_at` is None while the clock is in doubt."""
        with self.transaction() as sql:
            row = (place, sequence, model, message, sent_at)
            sql.execute("INSERT INTO commands VALUES (?, ?, ?, ?, ?)", row)
            query = "DELETE FROM commands WHERE place = ? AND sequence <= ?"
            sql.execute(query, (place, sequence - MAX_COMMANDS))

    def last_sequence(self, place: str) -> int:
        with self.transaction() as sql:
            [last] = sql.execute("SELECT max(sequence) FROM commands WHERE place = ?", (place,)).fetchone()
        return last or 0

    def last_sent_at(self, place: str) -> int | None:
        """Of the last command that was sent by a trusted clock."""
        query = "SELECT sent_at FROM commands WHERE place = ? AND sent_at IS NOT NULL ORDER BY sequence DESC"
        with self.transaction() as sql:
            row = sql.execute(f"{query} LIMIT 1", (place,)).fetchone()
        return int(row[0]) if row else None

    def drops(self, place: str) -> dict[str, int]:
        with self.transaction() as sql:
            return dict(sql.execute("SELECT cause, count FROM drops WHERE place = ?", (place,)))

    def save_drops(self, place: str, drops: Mapping[str, int]) -> None:
        with self.transaction() as sql:
            # Writing a count that has not changed would wear the flash for nothing.
            changed = drops.items() - self.drops(place).items() if drops else set()
            sql.executemany("REPLACE INTO drops VALUES (?, ?, ?)", [(place, *each) for each in changed])

    def set_aside(self, rows: Iterable[tuple[float, str, str, str, bytes]]) -> None:
        """Keep the latest refused messages and points: time, place, cause, origin, content."""
        with self.transaction() as sql:
            sql.executemany("INSERT INTO set_aside VALUES (NULL, ?, ?, ?, ?, ?)", rows)
            query = "DELETE FROM set_aside WHERE id <= (SELECT max(id) FROM set_aside) - ?"
            sql.execute(query, (MAX_SET_ASIDE,))

    def subscriptions(self, session: str) -> list[str]:
        with self.transaction() as sql:
            rows = sql.execute("SELECT filter FROM subscriptions WHERE session = ?", (session,))
            return [topic_filter for (topic_filter,) in rows]

    def save_subscriptions(self, session: str, filters: Iterable[str]) -> None:
        """Those of any other session are forgotten."""
        with self.transaction() as sql:
            sql.execute("DELETE FROM subscriptions")
            sql.executemany("REPLACE INTO subscriptions VALUES (?, ?)", [(session, each) for each in filters])


def read_history(state_dir: Path, place: str, step_s: int) -> Window:
    """A place's stored steps. It writes nothing, and is safe while the daemon runs."""
    with closing(Database(state_dir, read_only=True)) as database:
        if not database.path.exists():
            raise HistoryError(f"{database.path} does not exist; run the agent first, or name a history file")
        steps = Store(database).steps
        with database.transaction():
            times = steps.times(place)
            if not times.size:
                raise HistoryError(
                    f"{database.path} has no readings of zone {place!r} yet; let the agent run"
                )
            # A few steps taken under a wrong date must not stretch the grid.
            times = times[np.abs(times - times[times.size // 2]) <= MAX_HISTORY_STEPS * step_s / 2]
            [end] = steps.lengths(place, step_s).ends(times[-1:]).tolist()
            first, last = int(times[0]) // step_s, -(-end // step_s)
            return steps.window(place, last * step_s, last - first, step_s)
