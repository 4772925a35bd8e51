"""Raw readings in the local store, and what was learnt of their sources.

A reading is a row with its values as JSON, by channel. Equal rows are kept once, so a stamped reading
that is delivered twice counts once. Its `hold_s` says for how long the values stand in for later steps;
if that is negative, the row is a count, or a register's mean power, over that many seconds before it.
"""

from collections import defaultdict
from collections.abc import Mapping

from pydantic_core import to_json

from edge_agent.core.channels import CHANNELS
from edge_agent.sensing.counters import Total
from edge_agent.sensing.intake import MICRO, Batch
from edge_agent.sensing.parts import Part, max_span_s
from edge_agent.sensing.registers import MEAN, mean_power
from edge_agent.sensing.steps import Share
from edge_agent.storage.database import Database

OWN_SOURCE = 0  # of readings that the agent itself supplies
_VALUES = "FROM readings, json_each(CAST(content AS TEXT)) WHERE place = :place"
_MEASURED = f"""SELECT source, key, total(value), count(*) {_VALUES}
    AND time_us >= :start AND time_us < :end AND (hold_s >= 0 OR key != 'passengers') GROUP BY source, key"""
_HELD = f"""SELECT source, key, value, max(time_us) {_VALUES}
    AND time_us >= :start - :hold AND time_us < :start AND time_us + hold_s * {MICRO} > :start
    GROUP BY source, key"""
_SPANNING = f"""SELECT source, key, value, time_us / {MICRO}, -hold_s {_VALUES}
    AND time_us >= :start AND time_us < :end + :span AND hold_s < 0
    AND time_us + hold_s * {MICRO} < :end AND (key = 'passengers' OR key GLOB '{MEAN}*')"""
_LAST_VALUE = f"""SELECT value {_VALUES} AND time_us >= :since AND time_us <= :start
    AND source = :source AND (key = :channel AND time_us < :start OR key = '{MEAN}' || :channel)
    ORDER BY time_us DESC LIMIT 1"""
_ONE_READING = "place = ? AND time_us = ? AND source = ?"


class Readings:
    def __init__(self, database: Database) -> None:
        self._transaction = database.transaction

    def add(self, batch: Batch) -> None:
        """Store a batch, and open the steps that it bears on."""
        with self._transaction() as sql:
            if batch.withdrawn:
                query = f"DELETE FROM readings WHERE {_ONE_READING} AND serial = ? AND content = ?"
                sql.executemany(query, [row[:5] for row in batch.withdrawn])
            sql.executemany("INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?)", batch.rows)
            sql.executemany("INSERT OR IGNORE INTO open_steps VALUES (?, ?)", batch.steps)
            if batch.spans:
                query = f"UPDATE readings SET hold_s = ? WHERE {_ONE_READING} AND hold_s = 0"
                sql.executemany(query, batch.spans)
            if batch.totals:
                rows = [(source, *total) for source, total in batch.totals.items()]
                sql.executemany("REPLACE INTO totals VALUES (?, ?, ?)", rows)
            for identity, source in batch.sources.items():
                if source and source.has_learnt:
                    sql.execute("REPLACE INTO sources VALUES (?, ?)", (identity, source.memory().to_json()))
                else:
                    sql.execute("DELETE FROM sources WHERE source = ?", (identity,))

    def add_own(self, place: str, step_start: int, values: Mapping[str, float]) -> None:
        """A reading that no sensor sent, for one step."""
        row = (place, step_start * MICRO, OWN_SOURCE, 0, to_json(values), 0)
        self.add(Batch(rows=[row], steps={(place, step_start)}))

    def was_sensed(self, place: str, channel: str, since: int) -> bool:
        query = """SELECT 1 FROM readings WHERE place = ? AND time_us >= ? AND source != ?
            AND instr(CAST(content AS TEXT), ?) LIMIT 1"""
        with self._transaction() as sql:
            return bool(sql.execute(query, (place, since * MICRO, OWN_SOURCE, f'"{channel}"')).fetchone())

    def memories(self) -> dict[int, bytes]:
        """What was learnt of each source."""
        with self._transaction() as sql:
            return dict(sql.execute("SELECT source, memory FROM sources"))

    def totals(self) -> dict[int, Total]:
        with self._transaction() as sql:
            return {source: Total(time, count) for source, time, count in sql.execute("SELECT * FROM totals")}

    def newest_time(self, place: str) -> float:
        """0 if the place has no reading."""
        with self._transaction() as sql:
            [time_us] = sql.execute("SELECT max(time_us) FROM readings WHERE place = ?", (place,)).fetchone()
        return (time_us or 0) / MICRO

    def shares(self, place: str, start: int, end: int, hold_s: int) -> list[Share]:
        """What each source says of each channel in one step."""
        step_s = end - start
        seconds = {"start": start, "end": end, "hold": hold_s, "span": max_span_s(step_s)}
        span = {"place": place} | {name: value * MICRO for name, value in seconds.items()}
        with self._transaction() as sql:
            held = sql.execute(_HELD, span).fetchall() if hold_s else []
            measured = sql.execute(_MEASURED, span).fetchall()
            spanning = sql.execute(_SPANNING, span).fetchall()
        shares = {
            (source, name): Share(name, value, 0, source, time_us / MICRO)
            for source, name, value, time_us in held
            if name in CHANNELS and not CHANNELS[name].summed
        }
        for source, name, total, readings in measured:
            if name in CHANNELS:
                shares[source, name] = Share(name, total, readings, source)
        counts, means = [], defaultdict(list)
        for source, key, value, time, span_s in spanning:
            if key != "passengers":
                means[source, key.removeprefix(MEAN)].append((time - span_s, time, value))
                continue
            # A count is shared evenly by the steps after that of the report before it, up to its own.
            steps = max(1, time // step_s - (time - span_s) // step_s)
            if time // step_s - start // step_s < steps:
                counts.append(Share("passengers", value / steps, 1, source))
        for (source, name), spans in means.items():
            if name in CHANNELS and (kw := mean_power(spans, start, end)) is not None:
                shares[source, name] = Share(name, kw, 1, source)
        return [*shares.values(), *counts]

    def last_value(self, place: str, start: int, part: Part, since: float) -> float | None:
        """The part's newest reading in [since, start)."""
        span = {"place": place, "since": since * MICRO, "start": start * MICRO}
        with self._transaction() as sql:
            row = sql.execute(_LAST_VALUE, span | {"source": part.source, "channel": part.channel}).fetchone()
        return float(row[0]) if row else None

    def prune(self, place: str, until: int, now: int) -> int:
        """Delete the readings before `until`, but for those of open steps. Returns how many went."""
        with self._transaction() as sql:
            [waiting] = sql.execute("SELECT min(time) FROM open_steps WHERE place = ?", (place,)).fetchone()
            until = until if waiting is None else min(until, waiting)
            if until <= self.pruned_until(place, now):
                return 0
            sql.execute("REPLACE INTO pruned_readings VALUES (?, ?)", (place, until))
            query = "DELETE FROM readings WHERE place = ? AND time_us < ?"
            return sql.execute(query, (place, until * MICRO)).rowcount

    def pruned_until(self, place: str, now: int) -> int:
        """The time before which readings are gone. One set under a future date must not bar new steps."""
        with self._transaction() as sql:
            query = "SELECT until FROM pruned_readings WHERE place = ? AND until <= ?"
            row = sql.execute(query, (place, now)).fetchone()
        return int(row[0]) if row else 0
