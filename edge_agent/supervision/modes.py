"""Who runs the plant, as one transition table."""

from enum import StrEnum


class Mode(StrEnum):
    SHADOW = "shadow"  # advice only
    ACTIVE = "active"  # commands are sent
    RELEASED = "released"  # configured as active, but the plant is on its own control


class Event(StrEnum):
    ADVISE = "advise"  # a cycle of a zone configured as shadow
    READY = "ready"  # a cycle of an active zone with nothing against it
    HELD = "held"  # a cycle of an active zone that is inhibited or has stale sensors
    RELEASE = "release"  # an inhibit input or a shutdown, between cycles


TRANSITIONS = {
    Mode.SHADOW: {
        Event.ADVISE: Mode.SHADOW,
        Event.READY: Mode.ACTIVE,
        Event.HELD: Mode.RELEASED,
        Event.RELEASE: Mode.SHADOW,
    },
    Mode.ACTIVE: {
        Event.ADVISE: Mode.SHADOW,
        Event.READY: Mode.ACTIVE,
        Event.HELD: Mode.RELEASED,
        Event.RELEASE: Mode.RELEASED,
    },
    Mode.RELEASED: {
        Event.ADVISE: Mode.SHADOW,
        Event.READY: Mode.ACTIVE,
        Event.HELD: Mode.RELEASED,
        Event.RELEASE: Mode.RELEASED,
    },
}
