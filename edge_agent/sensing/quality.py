"""Spikes and stuck values in one source's stream. The daemon and the reader of histories both use this.

A reading that leaps from the last believed one is a spike, until a second reading confirms the new level.
A value that has not changed for its channel's `stuck_s` is stuck, until it moves.
"""

from dataclasses import dataclass
from typing import Any

from edge_agent.sensing.payloads import Report, Values

HOUR_S = 3_600
COMPARABLE_S = 900  # after a longer silence, any level is believable
UNOBSERVED_S = 2 * HOUR_S  # a longer silence is not time stuck
MAX_FLAT_S = 24 * HOUR_S  # real air moves within a day, with the sun and the opening hours


@dataclass(frozen=True)
class Rule:
    jump: float  # more than air does between two readings
    stuck_s: float
    # A sensor rests at its floor in an empty, clean hall, and at its ceiling in fog.
    floor: float = float("-inf")
    ceiling: float = float("inf")

    def is_at_rest(self, value: Any) -> Any:
        """Of one value, or of an array."""
        return (value <= self.floor) | (value >= self.ceiling)


RULES = {
    "temperature": Rule(12, MAX_FLAT_S),
    "humidity": Rule(45, MAX_FLAT_S, ceiling=99),
    "co2": Rule(2_500, 6 * HOUR_S, floor=420),
    "pm25": Rule(600, 6 * HOUR_S, floor=5),
    "pm10": Rule(1_000, 6 * HOUR_S, floor=5),
    "outdoor_temperature": Rule(15, MAX_FLAT_S),
}


@dataclass(slots=True)
class Track:
    """The last believed reading of one channel, and since when it has had that value."""

    jump: float
    value: float
    time: float
    since: float
    suspect: tuple[float, float] | None = None  # the time and value of the last spike


class QualityCheck:
    def __init__(self, stuck_after_s: float | None, tracks: dict[str, Track] | None = None) -> None:
        self._stuck_after_s = stuck_after_s
        self.tracks = {} if tracks is None else tracks

    def screen(self, time: float, values: Values, report: Report) -> Values:
        faulty: tuple[str, ...] = ()
        for name, value in values.items():
            track = self.tracks.get(name)
            if track is None:
                if name in RULES:
                    self.tracks[name] = Track(RULES[name].jump, value, time, time)
            elif 0 < abs(value - track.value) <= track.jump and time >= track.time:
                track.value, track.suspect = value, None
                track.time = track.since = time
            elif cause := self._fault(name, track, time, value):
                report(cause)
                faulty += (name,)
        return {name: value for name, value in values.items() if name not in faulty} if faulty else values

    def _fault(self, name: str, track: Track, time: float, value: float) -> str | None:
        leap = abs(value - track.value) > track.jump and abs(time - track.time) <= COMPARABLE_S
        if time < track.time:
            return "spike" if leap else None
        # A second reading at the new level shows that the change is real.
        seen = track.suspect
        if leap and not (seen and time > seen[0] and abs(value - seen[1]) <= track.jump / 2):
            track.suspect = (time, value)
            return "spike"
        if value != track.value:
            track.since = time
        elif time - track.time > UNOBSERVED_S:
            track.since += time - track.time
        track.value, track.time, track.suspect = value, time, None
        rule = RULES[name]
        limit = rule.stuck_s if self._stuck_after_s is None else self._stuck_after_s
        return "stuck" if 0 < limit < time - track.since and not rule.is_at_rest(value) else None
