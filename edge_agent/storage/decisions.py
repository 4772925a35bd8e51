"""What each cycle decided for a place, and on what grounds, so that `edge-agent explain` can tell it later.

A record holds the limits and prices of its own time, since the config may have changed by the time that
someone asks. Times are Unix seconds.
"""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from edge_agent.storage.database import Database

MAX_DECISIONS = 10_000  # a place: 35 days of 5-minute steps, as with its commands


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Hours(_Part):
    """From `time` on."""

    time: int
    is_open: bool
    band: tuple[float, float]


class Prices(_Part):
    """Of a kWh. `at_peak` says that a demand charge holds the power down somewhere in the plan."""

    now: float
    highest: float  # within a day
    highest_at: int
    peak_kw: float | None = None  # the billing period's so far
    at_peak: bool = False


class DecisionRecord(_Part):
    format: Literal[1] = 1
    time: int
    mode: str
    planner: str
    setpoints: dict[str, float]
    reason: str  # for the set-points, or for the release
    seen: dict[str, float] = {}
    expected: dict[str, tuple[float, float, float]] = {}  # p10, p50 and p90 of the step at `expected_at`
    expected_at: int = 0
    forecast_source: str = ""
    expected_passengers: float = 0  # until `expected_at`
    hours: list[Hours] = []  # the present ones, and the next change within the plan
    occupied: bool = False  # open only because of its people
    limits: dict[str, float] = {}
    prices: Prices | None = None
    events: list[str] = []
    alarms: list[str] = []


class SentCommand(NamedTuple):
    sent_at: int
    message: bytes


class Decisions:
    def __init__(self, database: Database) -> None:
        self._transaction = database.transaction

    def add(self, place: str, record: DecisionRecord) -> None:
        row = (place, record.time, record.model_dump_json(exclude_defaults=True))
        with self._transaction() as sql:
            sql.execute("REPLACE INTO decisions VALUES (?, ?, ?)", row)

    def prune(self, place: str, kept: int) -> int:
        """Keep the newest. They are counted, so that a wrong clock evicts none. Says how many went."""
        oldest = "SELECT time FROM decisions WHERE place = :place ORDER BY time DESC LIMIT 1 OFFSET :kept"
        query = f"DELETE FROM decisions WHERE place = :place AND time <= ({oldest})"
        with self._transaction() as sql:
            return sql.execute(query, {"place": place, "kept": kept}).rowcount

    def last(self, place: str, until: int) -> DecisionRecord | None:
        query = "SELECT content FROM decisions WHERE place = ? AND time <= ? ORDER BY time DESC LIMIT 1"
        with self._transaction() as sql:
            row = sql.execute(query, (place, until)).fetchone()
        return DecisionRecord.model_validate_json(row[0]) if row else None

    def first_time(self, place: str) -> int | None:
        with self._transaction() as sql:
            [time] = sql.execute("SELECT min(time) FROM decisions WHERE place = ?", (place,)).fetchone()
        return None if time is None else int(time)

    def commands(self, place: str, start: int, end: int) -> list[SentCommand]:
        """Those that went out, which may differ from what the cycle decided."""
        query = "SELECT sent_at, content FROM commands WHERE place = ? AND sent_at >= ? AND sent_at < ?"
        with self._transaction() as sql:
            return [
                SentCommand(*row) for row in sql.execute(f"{query} ORDER BY sequence", (place, start, end))
            ]
