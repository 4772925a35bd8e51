"""One topic as one sensor entry reads it, and what is remembered of it across a restart."""

import hashlib
from dataclasses import dataclass, field
from functools import cache

from pydantic import TypeAdapter

from edge_agent.core.channels import METERS
from edge_agent.sensing.clocks import DeviceClock
from edge_agent.sensing.counters import Break, RunningTotal
from edge_agent.sensing.parts import Cadence, Part
from edge_agent.sensing.payloads import Parser
from edge_agent.sensing.quality import QualityCheck, Track
from edge_agent.sensing.registers import Register
from edge_agent.sensing.settings import SensorSettings

# A reading as it is stored: place, time in µs, source, serial, the values as JSON, and seconds.
# The values hold for those seconds. If they are negative, the count or mean was taken over the ones before.
Row = tuple[str, int, int, int, bytes, int]


@dataclass
class Memory:
    topic: str
    heard: float = 0.0
    clock_offset: float | None = None
    tracks: dict[str, Track] = field(default_factory=dict)
    cadences: dict[str, Cadence] = field(default_factory=dict)
    breaks: list[Break] = field(default_factory=list)
    registers: dict[str, Register] = field(default_factory=dict)
    version: int = 1

    def to_json(self) -> bytes:
        return _codec().dump_json(self)

    @staticmethod
    def from_json(text: bytes) -> "Memory":
        return _codec().validate_json(text)


@cache
def _codec() -> TypeAdapter[Memory]:
    return TypeAdapter(Memory)


def source_id(place: str, topic: str, sensor: SensorSettings) -> int:
    identity = repr((place, topic, sensor.records, [(n, c.path) for n, c in sensor.channels.items()]))
    return int.from_bytes(hashlib.blake2b(identity.encode(), digest_size=6).digest())


class Source:
    def __init__(
        self, place: str, sensor: SensorSettings, parser: Parser, step_s: int, memory: Memory
    ) -> None:
        self.place, self.topic, self.parser = place, memory.topic, parser
        self.id, self.named = source_id(place, memory.topic, sensor), sensor.topic == memory.topic
        self.hold_s = int(sensor.max_age_s)
        self.quality = QualityCheck(sensor.stuck_after_s, memory.tracks)
        self.clock = DeviceClock(step_s, memory.clock_offset)
        self.cadences = memory.cadences
        counter = sensor.channels.get("passengers")
        self.total = RunningTotal(counter.wraps_at if counter else None, breaks=memory.breaks)
        meters = [name for name in METERS if name in sensor.channels and sensor.channels[name].total]
        self.registers = {name: memory.registers.get(name) or Register() for name in meters}
        self.wraps_at_kwh = {name: sensor.wraps_at_kwh(name) for name in meters}
        self.on_trial: list[Row] = []  # filed by a clock that is in doubt
        self.trial_times: list[float] = []  # of those readings, and of totals that have made no row yet
        self.heard, self.saved_at, self.allowance = memory.heard, 0.0, 0.0

    @property
    def has_learnt(self) -> bool:
        return bool(self.quality.tracks or self.cadences or self.total.breaks or self.clock.confirmed)

    def memory(self) -> Memory:
        tracks, breaks = self.quality.tracks, self.total.breaks
        return Memory(
            self.topic, self.heard, self.clock.confirmed, tracks, self.cadences, breaks, self.registers
        )

    def part(self, channel: str) -> Part:
        return Part(self.id, self.topic, channel, self.cadences[channel], self.hold_s, self.named)

    def move_times(self, since: float, until: float, seconds: float) -> None:
        """What was noted between these times really happened `seconds` later."""

        def moved(time: float) -> float:
            return time + seconds if since <= time <= until else time

        for cadence in self.cadences.values():
            cadence.first, cadence.last = moved(cadence.first), moved(cadence.last)
        for register in self.registers.values():
            register.move_times(since, until, seconds)
        for track in self.quality.tracks.values():
            track.time, track.since = moved(track.time), moved(track.since)
