"""What control must remember from one cycle to the next, and through a restart."""

from typing import Any, Literal

from pydantic import Field, model_validator

from edge_agent.control.mpc.planner import PlannerState
from edge_agent.control.setpoint import Setpoint
from edge_agent.core.alarms import Alarm
from edge_agent.core.arrays import Interval
from edge_agent.core.schema import Strict
from edge_agent.supervision.faults.latch import Fault
from edge_agent.supervision.modes import TRANSITIONS, Event, Mode


class ZoneControl(Strict):
    version: Literal[1] = 1
    mode: Mode = Mode.SHADOW
    command: Setpoint | None = None  # the last one sent, kept through a release
    advice: Setpoint | None = None  # the first step of the last plan, if it was not sent
    disobeyed_steps: int = 0
    spent_changes: float = 0  # of temperature set-points, less those earned back with time
    occupied_until: int = 0  # people are in the zone outside its hours
    held: Interval | None = None  # the set-points that an operator keeps in place of the commanded ones
    sensors: str = ""  # a digest of the sensor entries, and when they took effect
    sensors_since: int = 0

    @model_validator(mode="before")
    @classmethod
    def _without_old_fields(cls, given: Any) -> Any:
        """Release 0.1.0 kept the optimiser's warm start and a doubt of CO2 here. Both are soon rebuilt."""
        return (
            {key: value for key, value in given.items() if key not in ("memory", "co2_doubted")}
            if isinstance(given, dict)
            else given
        )

    def released(self) -> "ZoneControl":
        return self.model_copy(update={"mode": TRANSITIONS[self.mode][Event.RELEASE], "disobeyed_steps": 0})


class PlantControl(Strict):
    """What belongs to the whole system."""

    version: Literal[1] = 1
    planner: PlannerState = Field(default_factory=PlannerState)
    resets: dict[str, float] = Field(default_factory=dict)  # the set-points that were last sent, by place
    resets_sent_at: int = 0
    disobeyed_steps: dict[str, int] = Field(default_factory=dict)  # of those set-points
    resets_paused_until: int = 0
    fallback_steps: int = 0  # for which the rule has stood in for the optimiser
    alarms: tuple[Alarm, ...] = ()
    faults: tuple[Fault, ...] = ()  # suspected, standing and lately ended
    faults_checked_until: int = 0


class ControlState(Strict):
    zones: dict[str, ZoneControl] = Field(default_factory=dict)
    plant: PlantControl = Field(default_factory=PlantControl)

    def with_zone(self, name: str, zone: ZoneControl) -> "ControlState":
        return self.model_copy(update={"zones": self.zones | {name: zone}})

    def released(self, place: str) -> "ControlState":
        """After a zone, an air handler or a chiller has been let go between two cycles."""
        if place in self.zones:
            return self.with_zone(place, self.zones[place].released())
        resets = {name: value for name, value in self.plant.resets.items() if name != place}
        return self.model_copy(update={"plant": self.plant.model_copy(update={"resets": resets})})
