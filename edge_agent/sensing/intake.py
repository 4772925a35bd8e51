"""Messages in, rows for the store out: routing, ages, limits and quality checks.

Each message goes to the sources that read its topic. A source's clock dates its records, its quality
check screens them, and what is left joins the batch that the store takes in one transaction. What a
source has learnt goes into the same batch, so that a restart forgets none of it.
"""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

from paho.mqtt.matcher import MQTTMatcher
from pydantic_core import to_json

from edge_agent.sensing.counters import Total
from edge_agent.sensing.parts import SUMMED_OVER_SOURCES, Cadence, Part, max_span_s
from edge_agent.sensing.payloads import REGISTERS, TOTAL, Parser, Record, Values
from edge_agent.sensing.registers import MEAN
from edge_agent.sensing.settings import SensorSettings, has_wildcard
from edge_agent.sensing.sources import Memory, Row, Source, source_id
from edge_agent.sensing.stamps import AHEAD_S, EARLIEST
from edge_agent.sensing.steps import ADDED_OVER_SOURCES

MAX_SOURCES = 500  # a place
RATE_A_SECOND = 50  # readings of one source, sustained
BURST = 500_000  # so that a broker's backlog is never mistaken for a flood
LATEST_S = 30 * 86_400  # how late a reading may come
MAX_EXAMPLES = 20
IDLE_SOURCE_S = 86_400
SAVE_EVERY_S = 240  # under the usual step, so that a source that reports once a step is always saved
MICRO = 1_000_000


@dataclass
class Batch:
    """What is to be stored in one transaction."""

    rows: list[Row] = field(default_factory=list)
    withdrawn: list[Row] = field(default_factory=list)  # filed at a wrong time
    # Counts whose span was learnt after they were filed: the row's seconds, place, time in µs, source.
    spans: list[tuple[int, str, int, int]] = field(default_factory=list)
    steps: set[tuple[str, int]] = field(default_factory=set)
    totals: dict[int, Total] = field(default_factory=dict)
    sources: dict[int, Source | None] = field(default_factory=dict)  # to remember; None is to forget
    # By place and cause, the topic and payload of a message set aside.
    examples: dict[tuple[str, str], tuple[str, bytes]] = field(default_factory=dict)


class Intake:
    def __init__(self, places: Mapping[str, Sequence[SensorSettings]], timezone: str, step_s: int) -> None:
        self._sensors = [
            (place, sensor, Parser(sensor, ZoneInfo(timezone)))
            for place in places
            for sensor in places[place]
        ]
        by_filter: dict[str, list[int]] = {}
        for index, (_, sensor, _) in enumerate(self._sensors):
            by_filter.setdefault(sensor.topic, []).append(index)
        self._routes: Any = MQTTMatcher()  # type: ignore[no-untyped-call]
        for topic_filter, indices in by_filter.items():
            self._routes[topic_filter] = indices
        self._step_s, self._step_us, self._max_span_s = step_s, step_s * MICRO, max_span_s(step_s)
        self._sources: dict[str, list[Source]] = {}
        self._source_counts: Counter[str] = Counter()
        self._totals: Mapping[int, Total] = {}
        self._memories: dict[int, Memory] = {}  # those that no source has taken up
        self._newest_stamp = 0.0
        self._swept = 0.0
        self._serials = itertools.count(1)
        self._causes: list[str] = []
        self.drops: dict[str, Counter[str]] = {place: Counter() for place in places}
        # Replaced and never changed in place, since the cycles read them from their own thread.
        self.parts: dict[str, tuple[Part, ...]] = dict.fromkeys(places, ())
        self.batch = Batch()

    def resume(self, totals: Mapping[int, Total], memories: Mapping[int, bytes], now: float) -> None:
        """Take up what the store remembers. Sources that the config no longer reads are forgotten."""
        self._totals, self._swept = totals, now
        for identity, text in memories.items():
            with suppress(ValueError):  # a damaged memory is learnt again
                self._memories[identity] = Memory.from_json(text)
        for topic in dict.fromkeys(memory.topic for memory in self._memories.values()):
            self._new_sources(topic, now)
        self.batch.sources |= dict.fromkeys(self._memories)
        # Idle since before the others were last heard; an outage of the agent itself forgets nobody.
        self._forget_idle(min(now, max((each[0].heard for each in self._sources.values()), default=now)))
        self._swept = now
        # A meter that the config names is a part of the sum before it is first heard.
        for place, sensor, _ in self._sensors:
            added = sensor.channels.keys() & ADDED_OVER_SOURCES
            if added and not has_wildcard(sensor.topic):
                sources = self._sources.get(sensor.topic) or self._new_sources(sensor.topic, now)
                source = next(each for each in sources if each.id == source_id(place, sensor.topic, sensor))
                for channel in added - source.cadences.keys():
                    self._add_part(source, channel, Cadence(first=now, last=now))

    def all_memories(self) -> Batch:
        """To store before another intake resumes, since a source is otherwise saved only now and then."""
        return Batch(sources={source.id: source for each in self._sources.values() for source in each})

    def accept(self, topic: str, payload: bytes, now: float, fresh: bool) -> None:
        """`fresh` is false for a retained or queued message, whose age only a stamp can tell."""
        causes = self._causes
        for source in self._sources.get(topic) or self._new_sources(topic, now):
            if now != source.heard:  # the messages of one read from the socket share their time
                self._pass_time(source, now)
            if source.allowance < 1:
                causes.append("rate_limit")
            else:
                records = source.parser.parse(payload, now, causes.append)
                source.allowance -= len(records) or 1
                if fresh and records:
                    self._watch_clock(source, records, now)
                for stamp, age, values in records:
                    self._take(source, stamp, age, values, now, fresh)
            if causes:
                self._count(source.place, topic, payload)

    def _pass_time(self, source: Source, now: float) -> None:
        source.allowance = min(BURST, source.allowance + abs(now - source.heard) * RATE_A_SECOND)
        if EARLIEST < now < source.heard - AHEAD_S:  # the gateway's clock was set back
            source.move_times(now, math.inf, now - source.heard)
        source.heard = now
        if abs(now - source.saved_at) >= SAVE_EVERY_S:
            self.batch.sources[source.id], source.saved_at = source, now

    def _watch_clock(self, source: Source, records: list[Record], now: float) -> None:
        newest = records[0][0] if len(records) == 1 else max(stamp or 0.0 for stamp, _, _ in records)
        if newest is None or newest < EARLIEST or now < EARLIEST:
            return
        confirmed = source.clock.confirmed
        error_s = source.clock.observe(newest, now)
        if error_s is not None:
            if error_s and source.trial_times:
                self._refile(source, error_s)
            source.on_trial, source.trial_times = [], []
        if source.clock.confirmed != confirmed:
            self.batch.sources[source.id] = source

    def _refile(self, source: Source, error_s: float) -> None:
        """Move the readings that were filed while the source's clock was on trial."""
        batch, rows = self.batch, source.on_trial
        batch.withdrawn += rows
        filed = {row[:5] for row in rows}
        batch.rows = [row for row in batch.rows if row[:5] not in filed]
        for place, micros, identity, serial, content, seconds in rows:
            batch.rows.append((place, micros + round(error_s * MICRO), identity, serial, content, seconds))
            for each in (micros, batch.rows[-1][1]):
                self._open_steps(place, each, -seconds)
                if source.registers:
                    self._open_steps(place, each + min(seconds, 0) * MICRO, 0)
        since, until = min(source.trial_times) - 1, max(source.trial_times) + 1
        source.move_times(since, until, error_s)
        if (total := source.total.last) and since <= total.time <= until:
            source.total.last = batch.totals[source.id] = Total(total.time + error_s, total.value)
        self._causes += ["device_clock"] * len(rows) * (error_s > 0)

    def _take(
        self, source: Source, stamp: float | None, age: float, values: Values, now: float, fresh: bool
    ) -> None:
        time, causes = now - age, self._causes
        if age > LATEST_S:
            return causes.append("too_old")
        if stamp is not None:
            offset = source.clock.offset
            # If the correction dates a reading in the future, the clock has since been set right.
            if offset and stamp + offset <= now + AHEAD_S and stamp >= EARLIEST:
                causes.append("device_clock")
                stamp += offset
            elif stamp < EARLIEST or (stamp > now + AHEAD_S and now >= EARLIEST):
                causes.append("device_clock")
                stamp = None
        if stamp is None:
            if not fresh:
                return causes.append("unknown_age")
        elif (time := stamp) > self._newest_stamp:
            self._newest_stamp = stamp
        # Judged by the other stamps too, since the gateway's own clock may be far ahead.
        elif stamp < min(now, self._newest_stamp) - LATEST_S:
            return causes.append("too_old")
        filed = len(self.batch.rows)
        self._keep(source, time, values, stamped=stamp is not None)
        if source.clock.trial and fresh and stamp is not None:
            source.on_trial += self.batch.rows[filed:]
            source.trial_times.append(time)
        return None

    def _keep(self, source: Source, time: float, values: Values, stamped: bool) -> None:
        if TOTAL in values:
            self._keep_total(source, Total(time, values.pop(TOTAL)))
        if source.registers:
            for key in REGISTERS.keys() & values.keys():
                self._keep_register(source, REGISTERS[key], Total(round(time), values.pop(key)))
        values = source.quality.screen(time, values, self._causes.append)
        seconds = source.hold_s
        if not SUMMED_OVER_SOURCES.isdisjoint(values):
            for channel in ADDED_OVER_SOURCES:
                if channel in values:
                    self._cadence(source, channel, time).note(time, values[channel], is_count=False)
            if "passengers" in values:
                span_s = self._span_of_count(source, time, values["passengers"])
                if source.hold_s:  # a row has either a hold or a span
                    self._add(source, time, {"passengers": values.pop("passengers")}, stamped, -span_s)
                else:
                    seconds = -span_s
        if values:
            self._add(source, time, values, stamped, seconds)

    def _span_of_count(self, source: Source, time: float, entries: float) -> int:
        """The seconds over which a count was gathered, or 0 if it belongs to its own step alone."""
        cadence = self._cadence(source, "passengers", time)
        previous, gap = cadence.last, time - cadence.last
        cadence.note(time, entries, is_count=True)
        if (
            0 < gap <= self._step_s
            or (span_s := min(int(cadence.span(gap)), self._max_span_s)) <= self._step_s
        ):
            return 0
        if previous == cadence.first and gap > 0:
            # The second report shows how long the first was gathered for.
            micros = int(previous * MICRO)
            self.batch.spans.append((-span_s, source.place, micros, source.id))
            self._open_steps(source.place, micros, span_s)
            source.on_trial = [
                (*row[:5], -span_s) if row[1] == micros and not row[5] else row for row in source.on_trial
            ]
        return span_s

    def _keep_total(self, source: Source, total: Total) -> None:
        counter, had_breaks = source.total, bool(source.total.breaks)
        rise = counter.advance(total, self._causes.append)
        self.batch.totals[source.id] = counter.last or total
        if had_breaks or counter.breaks:
            self.batch.sources[source.id] = source
        if rise:
            self._cadence(source, "passengers", rise.since).note(total.time, rise.entries, is_count=True)
            gap = total.time - rise.since
            rows = max(1, math.ceil(gap / self._max_span_s))
            span_s = int(gap / rows) if gap > self._step_s else 0
            for index in range(rows):
                time = total.time - index * gap / rows
                self._add(source, time, {"passengers": rise.entries / rows}, False, -span_s)

    def _keep_register(self, source: Source, channel: str, total: Total) -> None:
        register, cadence = source.registers[channel], self._cadence(source, channel, total.time)
        self.batch.sources[source.id] = source
        for mean in register.advance(total, source.wraps_at_kwh[channel], self._causes.append):
            cadence.note(mean.end, mean.kw, is_count=False)
            for end in range(int(mean.end), int(mean.start), -self._max_span_s):
                span_s = min(end - int(mean.start), self._max_span_s)
                self._add(source, end, {MEAN + channel: mean.kw}, False, -span_s)
                # A count begins in the step after that of the report before it, but a mean begins at once.
                self._open_steps(source.place, (end - span_s) * MICRO, 0)

    def _cadence(self, source: Source, channel: str, time: float) -> Cadence:
        if channel not in source.cadences:
            self._add_part(source, channel, Cadence(first=time, last=time))
        return source.cadences[channel]

    def _add_part(self, source: Source, channel: str, cadence: Cadence) -> None:
        source.cadences[channel] = cadence
        self.parts[source.place] += (source.part(channel),)
        self.batch.sources[source.id] = source

    def _add(self, source: Source, time: float, values: Values, stamped: bool, seconds: int) -> None:
        """The store keeps equal rows once, which is right only for readings with their own stamp."""
        micros, batch = int(time * 1e6), self.batch
        serial = 0 if stamped else next(self._serials)
        batch.rows.append((source.place, micros, source.id, serial, to_json(values), seconds))
        batch.steps.add((source.place, micros // self._step_us * self._step_s))
        if seconds < 0:
            self._open_steps(source.place, micros, -seconds)

    def _open_steps(self, place: str, micros: int, span_s: int) -> None:
        step_s = self._step_s
        last = micros // self._step_us
        first = min((micros // MICRO - span_s) // step_s + 1, last)
        self.batch.steps.update((place, slot * step_s) for slot in range(first, last + 1))

    def _count(self, place: str, topic: str, payload: bytes) -> None:
        causes = self._causes
        if len(causes) > 1 and causes[-1] == "no_reading":
            causes.pop()  # an earlier cause says why
        self.drops[place].update(causes)
        if len(self.batch.examples) < MAX_EXAMPLES:
            self.batch.examples[place, causes[0]] = (topic, payload[:512])
        causes.clear()

    def _new_sources(self, topic: str, now: float) -> list[Source]:
        if abs(now - self._swept) > IDLE_SOURCE_S:
            self._forget_idle(now)
        found = []
        for index in sorted(set().union(*self._routes.iter_match(topic))):
            place, sensor, parser = self._sensors[index]
            # A flood of topics under a wildcard never crowds out a sensor named in full.
            if self._source_counts[place] >= MAX_SOURCES and sensor.topic != topic:
                self.drops[place]["too_many_sources"] += 1
                continue
            self._source_counts[place] += 1
            memory = self._memories.pop(source_id(place, topic, sensor), None) or Memory(topic)
            source = Source(place, sensor, parser, self._step_s, memory)
            source.allowance, source.total.last = BURST, self._totals.get(source.id)
            self.parts[place] += tuple(map(source.part, source.cadences))
            found.append(source)
        if found:
            self._sources[topic] = found
        return found

    def _forget_idle(self, now: float) -> None:
        self._swept = now
        for topic, sources in list(self._sources.items()):
            if now - sources[0].heard >= IDLE_SOURCE_S and not any(source.named for source in sources):
                del self._sources[topic]
                self._source_counts.subtract(source.place for source in sources)
                self.batch.sources |= dict.fromkeys(source.id for source in sources)
        for place, parts in self.parts.items():
            self.parts[place] = tuple(part for part in parts if part.topic in self._sources)
