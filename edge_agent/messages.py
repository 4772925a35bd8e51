"""The MQTT topics and their versioned payloads. docs/schemas/ is generated from these models."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from edge_agent.control.events import Change, EventId
from edge_agent.core.alarms import Alarm, Severity
from edge_agent.core.schema import Strict
from edge_agent.core.times import iso

VALID_STEPS = 3
DECIMALS = 4
Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


def status_topic(station: str) -> str:
    return f"stations/{station}/status"


def place_topic(station: str, place: str, kind: Literal["plan", "command"]) -> str:
    return f"stations/{station}/{place}/{kind}"


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)


class _Message(_Part):
    version: Literal[1] = Field(default=1, alias="schema")

    def encode(self) -> bytes:
        return self.model_dump_json(by_alias=True).encode()


class Setpoints(_Part):
    heating_setpoint: float
    cooling_setpoint: float
    ventilation: Annotated[float, Field(ge=0, le=1)]


class PlannedStep(Setpoints):
    time: Time
    reason: str


def _absent() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


class PlantSetpoints(_Part):
    """Of a shared air handler or chiller. One that is absent is left to the plant's own sequence."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    ventilation: Annotated[float, Field(ge=0, le=1)] | SkipJsonSchema[None] = _absent()
    supply_setpoint: float | SkipJsonSchema[None] = _absent()
    chilled_water_setpoint: float | SkipJsonSchema[None] = _absent()


class PlannedPlantStep(PlantSetpoints):
    time: Time


class ForecastStep(TypedDict):  # a plan has hundreds, and a model takes several times as long to make
    time: Time
    p10: float
    p50: float
    p90: float


class _Plan(_Message):
    issued_at: Time
    valid_until: Time
    mode: Literal["shadow", "active"]
    inhibited: bool
    planner: str
    building_model: str | None = None
    weather: dict[str, str] = Field(default_factory=dict)  # the source of each series that the optimiser used


class PlannedHour(_Part):
    """Means over the hour, or over the part of it that is planned."""

    time: Time
    plant_kw: float
    fuel_kw: float
    power_kw: float
    cost_per_h: float


class PowerPlan(_Part):
    """The optimiser's two days. Costs are of the plant's electricity and fuel, without demand charges."""

    cost: float
    peak_kw: float
    hours: list[PlannedHour]


class _Forecasting(_Plan):
    forecasts: dict[str, list[ForecastStep]]
    given: dict[str, Literal["plan", "plant"]] = Field(default_factory=dict)  # whose set-points each follows
    power: PowerPlan | None = None  # only at the meter's place, and while the optimiser plans


class PlanMessage(_Forecasting):
    """Advice and forecasts, for display. A controller obeys only commands."""

    source: str
    model: str | None
    setpoints: list[PlannedStep]


class MeterPlanMessage(_Forecasting):
    """The power that a shared meter is expected to show, for display."""


class PlantPlanMessage(_Plan):
    """Advice for a shared air handler or chiller, for display. A controller obeys only commands."""

    setpoints: list[PlannedPlantStep]


class _Command(_Message):
    issued_at: Time
    valid_until: Time
    ttl_s: int
    epoch: str
    sequence: int
    reason: str


class CommandMessage(_Command):
    """Set-points to apply until they expire. Null set-points release the plant."""

    setpoints: Setpoints | None


class PlantCommandMessage(_Command):
    """Set-points for a shared air handler or chiller, to apply until they expire. Null releases it."""

    setpoints: PlantSetpoints | None


AnyCommand = CommandMessage | PlantCommandMessage


class EventMessage(Change):
    """Adds an event, or replaces the pending one of its id. A time without an offset is the station's."""

    version: Literal[1] = Field(default=1, alias="schema")
    id: EventId | None = None
    start: str | None = Field(None, description="A date and a time. The default is now.")
    end: str = Field(description="A date and a time.")


class CancelMessage(Strict):
    """Ends the pending event of this id."""

    version: Literal[1] = Field(default=1, alias="schema")
    cancel: EventId


class EventStatus(_Part):
    """An event that is in force or still to come. With no zones, it is for every zone."""

    id: str
    zones: list[str]
    start: Time
    end: Time
    hours: Literal["open", "closed"] | None
    band: tuple[float, float] | None
    hold: float | None
    release: bool
    note: str


class AlarmDetail(_Part):
    """One kind at one place is one alarm. The place is empty for the whole station. Kinds may be added."""

    kind: str
    place: str
    severity: Severity
    since: Time
    evidence: str
    remedy: str


class _Alarmed(_Part):
    """`alarms` has the texts of `alarm_details`, in the same order."""

    alarms: list[str] = Field(default_factory=list)
    alarm_details: list[AlarmDetail] = Field(default_factory=list)

    def with_alarms(self, alarms: Sequence[Alarm]) -> Self:
        details = [AlarmDetail(**vars(alarm) | {"since": iso(alarm.since)}) for alarm in alarms]
        return self.model_copy(update={"alarms": list(map(str, alarms)), "alarm_details": details})


class PlaceStatus(_Alarmed):
    mode: str
    issued_at: Time | None = None
    reason: str | None = None
    source: str | None = None
    model: str | None = None
    planner: str | None = None
    building_model: str | None = None
    cycle_ms: float | None = None
    data_age_s: dict[str, float] = Field(default_factory=dict)
    scores: dict[str, float] = Field(default_factory=dict)
    drops: dict[str, int] = Field(default_factory=dict)


class StatusMessage(_Alarmed, _Message):
    """Online with health, or offline. A last will cannot know its time, so that is null."""

    status: Literal["online", "offline"]
    time: Time | None = None
    session: str | None = None
    backlog: int = 0
    store_mb: float = 0
    drops: dict[str, int] = Field(default_factory=dict)
    events: list[EventStatus] = Field(default_factory=list)
    zones: dict[str, PlaceStatus] = Field(default_factory=dict)
    plant: dict[str, PlaceStatus] = Field(default_factory=dict)  # air handlers, chillers, meters, the weather
