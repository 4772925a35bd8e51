"""An alarm: a condition that needs the operator. Nothing here imports numpy, because `status` loads it."""

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    CRITICAL = "critical"  # people or plant are at risk now
    FAULT = "fault"  # something is broken, and the agent works around it or has let go
    NOTICE = "notice"  # it can wait for a working day


class AlarmKind(StrEnum):
    """The values are part of the status message, so they never change."""

    TOO_COLD = "too-cold"
    TOO_WARM = "too-warm"
    CO2_HIGH = "co2-high"
    PM25_HIGH = "pm25-high"
    PM10_HIGH = "pm10-high"
    STALE_SENSORS = "stale-sensors"
    READBACK_MISMATCH = "readback-mismatch"
    FALLBACK = "fallback"

    # Found by the fault checks
    CO2_SENSOR_DEAD = "co2-sensor-dead"
    CO2_SENSOR_DRIFT = "co2-sensor-drift"
    TEMPERATURE_SENSOR_DRIFT = "temperature-sensor-drift"
    OUTDOOR_SENSOR_IN_SUN = "outdoor-sensor-in-sun"
    OVERRIDE = "override"
    FAN_FAILED = "fan-failed"
    DAMPER_STUCK = "damper-stuck"
    COOLING_WEAK = "cooling-weak"
    HEATING_WEAK = "heating-weak"
    HEATING_AGAINST_COOLING = "heating-against-cooling"
    RUNNING_WHILE_CLOSED = "running-while-closed"
    MODEL_MISMATCH = "model-mismatch"
    WORSE_THAN_PREDICTED = "worse-than-predicted"

    # Raised by the daemon, at a place
    SILENT_SOURCES = "silent-sources"
    BUNDLE_REFUSED = "bundle-refused"
    BUILDING_MODEL_REFUSED = "building-model-refused"
    EXPECTED_PASSENGERS_REFUSED = "expected-passengers-refused"
    MODEL_DEMOTED = "model-demoted"
    CYCLE_FAILED = "cycle-failed"

    # Raised by the daemon, for the whole station
    CLOCK_UNTRUSTED = "clock-untrusted"
    BROKER_AWAY = "broker-away"
    SUBSCRIPTION_REFUSED = "subscription-refused"
    CLIENT_ID_SHARED = "client-id-shared"
    INFLUXDB_AWAY = "influxdb-away"
    POINTS_REFUSED = "points-refused"
    WEATHER_STALE = "weather-stale"
    PRICES_STALE = "prices-stale"
    FEED_UNREADABLE = "feed-unreadable"
    EVENT_REFUSED = "event-refused"
    EVENTS_UNREADABLE = "events-unreadable"
    CONFIG_REFUSED = "config-refused"
    CALENDAR_ENDS = "calendar-ends"
    DISK_LOW = "disk-low"
    STORE_FAILING = "store-failing"
    STORE_DAMAGED = "store-damaged"
    STORE_AT_LIMIT = "store-at-limit"

    # Raised by the bridge
    CONTROLLER_AWAY = "controller-away"
    POINT_MISCONFIGURED = "point-misconfigured"
    POINT_MISSING = "point-missing"
    POINT_OVERRIDDEN = "point-overridden"
    WRITE_FAILED = "write-failed"
    WRITE_BUDGET_SPENT = "write-budget-spent"
    ENABLE_BLOCKED = "enable-blocked"


@dataclass(frozen=True)
class Alarm:
    """One kind at one place is one alarm, however its evidence changes."""

    kind: AlarmKind
    place: str  # the name of a zone or a piece of plant, or "" for the whole station
    severity: Severity
    since: int  # Unix seconds
    evidence: str  # what was seen, as a clause
    remedy: str  # what to check or do, as a clause; it may be empty

    def __str__(self) -> str:
        return f"{self.evidence}; {self.remedy}" if self.remedy else self.evidence
