"""Line protocol that waits, durably and in order, for InfluxDB."""

import zlib
from collections.abc import Sequence
from enum import IntEnum

from edge_agent.storage.database import Database


class Worth(IntEnum):
    """What goes first when the store is at its limit."""

    CURVE = 0  # forecasts and plans, which the next cycle overwrites anyway
    DIAGNOSTIC = 1  # fixed leads and health
    RECORD = 2  # readings and commands


class Outbox:
    def __init__(self, database: Database) -> None:
        self._transaction = database.transaction

    def put(self, worth: Worth, lines: Sequence[str]) -> None:
        if lines:
            packed = zlib.compress("\n".join(lines).encode())
            with self._transaction() as sql:
                sql.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (worth, len(lines), packed))

    def oldest(self, most_points: int) -> tuple[int, bytes]:
        """The id to clear up to once these lines are dealt with, and the lines."""
        last, count, parts = 0, 0, []
        with self._transaction() as sql:
            rows = sql.execute("SELECT id, points, lines FROM outbox ORDER BY id")
            while count < most_points and (row := rows.fetchone()):
                last, count = row[0], count + row[1]
                parts.append(row[2])
            rows.close()
        return last, b"\n".join(map(_unpacked, parts))

    def clear(self, last: int) -> None:
        with self._transaction() as sql:
            sql.execute("DELETE FROM outbox WHERE id <= ?", (last,))

    def backlog(self) -> int:
        with self._transaction() as sql:
            return int(sql.execute("SELECT total(points) FROM outbox").fetchone()[0])

    def shed(self, worth: Worth, rows: int) -> int:
        """Drop the oldest rows of one worth, and return how many points they held."""
        oldest = "SELECT id FROM outbox WHERE worth = ? ORDER BY id LIMIT ?"
        with self._transaction() as sql:
            dropped = sql.execute(
                f"DELETE FROM outbox WHERE id IN ({oldest}) RETURNING points", (worth, rows)
            )
            return sum(points for (points,) in dropped)


def _unpacked(packed: bytes) -> bytes:
    try:
        return zlib.decompress(packed)
    except zlib.error:
        return b"damaged outbox row"  # InfluxDB refuses this, so it is counted and blocks nothing
