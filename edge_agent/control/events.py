"""Events: what an operator changes for a span of time, such as a late train, a concert or a closure.

An event changes a zone's hours or its band, holds it at one temperature, or leaves it to the plant's own
control. It works through the zone's timetable, so planners see it coming and supervision still has the last
word. Where two events change the same thing, the one that was added later counts. Nothing here imports numpy.
"""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from edge_agent.control.settings import Band, Celsius
from edge_agent.core.schema import Strict, written_as

MAX_SPAN_DAYS = 366


def events_topic(station: str) -> str:
    return f"stations/{station}/events"


def _one_line(text: str) -> str:
    if not (line := " ".join(text.split())).isprintable():
        raise ValueError("cannot hold invisible characters; type it again")
    return line


EventId = Annotated[str, written_as(r"\w[\w.:-]{0,63}", "up to 64 letters, digits, dots and dashes")]


class Change(Strict):
    """What an event does, and where."""

    zones: tuple[str, ...] = Field((), max_length=1_000, description="With none, it is for every zone.")
    hours: Literal["open", "closed"] | None = Field(None, description="Whatever the zone's hours say.")
    band: Band | None = Field(None, description="The band while the zone is open, in °C.")
    hold: Celsius | None = Field(None, description="One temperature, whether the zone is open or closed.")
    release: bool = Field(False, description="Leave the plant to its own control.")
    note: Annotated[str, Field(max_length=200), AfterValidator(_one_line)] = ""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if not (self.hours or self.band or self.hold or self.release):
            raise ValueError("it changes nothing; make it open or closed, or give a band, hold or release")
        if self.band and self.hold:
            raise ValueError("give a band or a hold, but not both")
        if self.band and self.hours == "closed":
            raise ValueError("a band is for open hours; give a closed zone a hold")
        if self.release and (self.hours or self.band or self.hold):
            raise ValueError("a release sends no set-points, so it takes no hours, band or hold")
        return self

    def concerns(self, zone: str) -> bool:
        return not self.zones or zone in self.zones

    def wanted_band(self, gap_k: float) -> tuple[float, float] | None:
        """A hold is the narrowest band that the two set-points allow."""
        return (self.hold - gap_k / 2, self.hold + gap_k / 2) if self.hold else self.band

    @property
    def effect(self) -> str:
        parts = (
            self.hours,
            self.band and f"band {self.band[0]:g} to {self.band[1]:g} °C",
            self.hold and f"held at {self.hold:g} °C",
            self.release and "left to the plant's own control",
        )
        return ", ".join(part for part in parts if isinstance(part, str))


class Event(Change):
    """Times are Unix seconds."""

    id: EventId
    start: int
    end: int
    added_at: int
    added_by: str
    cancelled_at: int | None = None
    cancelled_by: str | None = None

    @property
    def until(self) -> int:
        """When it ends or ended. One that was cancelled before its start has no length."""
        return self.end if self.cancelled_at is None else max(self.start, min(self.end, self.cancelled_at))

    def is_pending(self, now: float) -> bool:
        """Whether it is in force or still to come."""
        return self.cancelled_at is None and now < self.end

    def overlaps(self, start: float, end: float) -> bool:
        return max(start, self.start) < min(end, self.until)

    @property
    def title(self) -> str:
        return f"event {self.id}" + (f" ({self.note})" if self.note else "")
