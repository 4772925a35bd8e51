"""The record of trials: each schedule as it was drawn, and how each day of it went for each system.

Decisions and commands are kept for five weeks, and a trial may take a year. So every cycle adds its step to
a tally of its trial day, which is kept for good.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from edge_agent.control.trial import Conduct, Trial
from edge_agent.storage.database import Database
from edge_agent.storage.migrations import format_of


class TrialRecord(NamedTuple):
    trials: list[Trial]  # each ends where the next was drawn
    seconds: dict[tuple[str, int], dict[Conduct, int]]  # by system and the day's start


class Trials:
    def __init__(self, database: Database) -> None:
        self._transaction = database.transaction

    def all(self) -> list[Trial]:
        with self._transaction() as sql:
            rows = sql.execute("SELECT content FROM trials ORDER BY id").fetchall()
        return [Trial.model_validate_json(content) for (content,) in rows]

    def add(self, trial: Trial) -> None:
        with self._transaction() as sql:
            sql.execute("INSERT INTO trials VALUES (NULL, ?)", (trial.model_dump_json(),))

    def tally(self, system: str, day_start: int, conduct: Conduct, seconds: int) -> None:
        with self._transaction() as sql:
            sql.execute(
                "INSERT INTO trial_days VALUES (?, ?, ?, ?) "
                "ON CONFLICT (system, start, conduct) DO UPDATE SET seconds = seconds + excluded.seconds",
                (system, day_start, conduct.value, seconds),
            )


def read_trials(state_dir: Path) -> TrialRecord:
    """It writes nothing, and is safe while the daemon runs."""
    seconds: dict[tuple[str, int], dict[Conduct, int]] = defaultdict(dict)
    with closing(Database(state_dir, read_only=True)) as database:
        if not database.path.exists():
            return TrialRecord([], {})
        with database.transaction() as sql:
            if format_of(sql) < 2:
                return TrialRecord([], {})
            for system, start, conduct, count in sql.execute("SELECT * FROM trial_days"):
                seconds[system, start][Conduct(conduct)] = count
            return TrialRecord(Trials(database).all(), dict(seconds))


def commanded_span(state_dir: Path, zones: Sequence[str], start: int, end: int) -> tuple[int, int] | None:
    """The first and last of the zones' stored commands between two times, if there are any."""
    query = "SELECT min(sent_at), max(sent_at) FROM commands WHERE place = ? AND sent_at >= ? AND sent_at < ?"
    with closing(Database(state_dir, read_only=True)) as database:
        if not database.path.exists():
            return None
        with database.transaction() as sql:
            rows = [sql.execute(query, (zone, start, end)).fetchone() for zone in zones if format_of(sql) > 1]
    times = [time for row in rows for time in row if time is not None]
    return (min(times), max(times)) if times else None
