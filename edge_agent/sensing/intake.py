"""Messages in, rows for the store out: routing, ages, limits and quality checks."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from pydantic_core import to_json

from edge_agent.sensing import counters
from edge_agent.sensing.counters import Total
from edge_agent.sensing.payloads import TOTAL, Parser, Values
from edge_agent.sensing.quality import QualityCheck
from edge_agent.sensing.settings import SensorSettings
from edge_agent.sensing.stamps import AHEAD_S, EARLIEST
from edge_agent.sensing.topics import matches

MOST_SOURCES = 500  # a zone
RATE_A_SECOND = 50  # readings of one source, sustained
BURST = 500_000  # so that a broker's backlog is never mistaken for a flood
LATEST_S = 30 * 86_400  # how late a reading may come
MOST_EXAMPLES = 20
IDLE_SOURCE_S = 86_400


@dataclass
class Batch:
    """What is to be stored in one transaction."""

    # Zone, time in µs, source, serial, the values as JSON, and the seconds for which they hold.
    rows: list[tuple[str, int, int, int, bytes, int]] = field(default_factory=list)
    steps: set[tuple[str, int]] = field(default_factory=set)
    totals: dict[int, Total] = field(default_factory=dict)
    # By zone and cause, the topic and payload of a message set aside.
    examples: dict[tuple[str, str], tuple[str, bytes]] = field(default_factory=dict)


class _Source:
    """One topic, as one sensor entry reads it."""

    def __init__(self, zone: str, topic: str, sensor: SensorSettings, parser: Parser) -> None:
        self.zone, self.parser, self.hold_s = zone, parser, int(sensor.max_age_s)
        identity = repr((zone, topic, sensor.records, [(n, c.path) for n, c in sensor.channels.items()]))
        self.id = int.from_bytes(hashlib.blake2b(identity.encode(), digest_size=6).digest())
        self.quality = QualityCheck(sensor.stuck_after_s)
        self.wraps_at = sensor.channels["passengers"].wraps_at if "passengers" in sensor.channels else None
        self.allowance, self.heard = float(BURST), 0.0


class Intake:
    def __init__(self, zones: Mapping[str, Sequence[SensorSettings]], timezone: str, step_s: int) -> None:
        self._sensors = [
            (zone, sensor, Parser(sensor, ZoneInfo(timezone))) for zone in zones for sensor in zones[zone]
        ]
        self._step_s = step_s
        self.totals: dict[int, Total] = {}
        self._sources: dict[str, list[_Source]] = {}
        self._source_counts: Counter[str] = Counter()
        self._newest_stamp = 0.0
        self._swept = 0.0
        self._serials = itertools.count(1)
        self._causes: list[str] = []
        self.drops: dict[str, Counter[str]] = {zone: Counter() for zone in zones}
        self.batch = Batch()

    def accept(self, topic: str, payload: bytes, now: float, fresh: bool) -> None:
        """`fresh` is false for a retained or queued message, whose age only a stamp can tell."""
        causes = self._causes
        for source in self._sources.get(topic) or self._new_sources(topic, now):
            source.allowance = min(BURST, source.allowance + abs(now - source.heard) * RATE_A_SECOND)
            source.heard = now
            if source.allowance < 1:
                causes.append("rate_limit")
            else:
                records = source.parser.parse(payload, now, causes.append)
                source.allowance -= len(records) or 1
                for stamp, age, values in records:
                    if age > LATEST_S:
                        causes.append("too_old")
                    elif (time := self._time(stamp, now - age, fresh)) is not None:
                        self._keep(source, time, values, stamped=time == stamp)
            if causes:
                self._count(source.zone, topic, payload)

    def _time(self, stamp: float | None, now: float, fresh: bool) -> float | None:
        if stamp is not None:
            if stamp >= EARLIEST and (stamp <= now + AHEAD_S or now < EARLIEST):
                if stamp > self._newest_stamp:
                    self._newest_stamp = stamp
                # Judged by the other stamps too, since the gateway's own clock may be far ahead.
                elif stamp < min(now, self._newest_stamp) - LATEST_S:
                    self._causes.append("too_old")
                    return None
                return stamp
            self._causes.append("device_clock")
        if not fresh:
            self._causes.append("unknown_age")
            return None
        return now

    def _keep(self, source: _Source, time: float, values: Values, stamped: bool) -> None:
        if TOTAL in values:
            self._keep_total(source, Total(time, values.pop(TOTAL)))
        if values := source.quality.screen(time, values, self._causes.append):
            self._add(source, time, values, stamped)

    def _keep_total(self, source: _Source, total: Total) -> None:
        last = self.totals.get(source.id)
        kept, entries = counters.advance(last, total, source.wraps_at, self._causes.append)
        self.totals[source.id] = self.batch.totals[source.id] = kept
        if last and entries is not None:
            for time, share in counters.spread(entries, last.time, total.time, self._step_s):
                self._add(source, time, {"passengers": share}, stamped=False)

    def _add(self, source: _Source, time: float, values: Values, stamped: bool) -> None:
        """The store keeps equal rows once, which is right only for readings with their own stamp."""
        micros = int(time * 1e6)
        serial = 0 if stamped else next(self._serials)
        self.batch.rows.append((source.zone, micros, source.id, serial, to_json(values), source.hold_s))
        self.batch.steps.add((source.zone, micros // 1_000_000 // self._step_s * self._step_s))

    def _count(self, zone: str, topic: str, payload: bytes) -> None:
        causes = self._causes
        if len(causes) > 1 and causes[-1] == "no_reading":
            causes.pop()  # an earlier cause says why
        self.drops[zone].update(causes)
        if len(self.batch.examples) < MOST_EXAMPLES:
            self.batch.examples[zone, causes[0]] = (topic, payload[:512])
        causes.clear()

    def _new_sources(self, topic: str, now: float) -> list[_Source]:
        if abs(now - self._swept) > IDLE_SOURCE_S:
            self._forget_idle(now)
        found = []
        for zone, sensor, parser in self._sensors:
            if not matches(sensor.topic, topic):
                continue
            # A flood of topics under a wildcard never crowds out a sensor named in full.
            if self._source_counts[zone] >= MOST_SOURCES and sensor.topic != topic:
                self.drops[zone]["too_many_sources"] += 1
            else:
                self._source_counts[zone] += 1
                found.append(_Source(zone, topic, sensor, parser))
        if found:
            self._sources[topic] = found
        return found

    def _forget_idle(self, now: float) -> None:
        self._swept = now
        self._sources = {t: each for t, each in self._sources.items() if now - each[0].heard < IDLE_SOURCE_S}
        self._source_counts = Counter(source.zone for each in self._sources.values() for source in each)
