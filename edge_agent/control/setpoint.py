"""What the plant is asked to do for one step, and what a planner is told of each zone."""

from collections.abc import Mapping
from dataclasses import dataclass

from edge_agent.control.schedule import Timetable
from edge_agent.control.settings import ControlSettings
from edge_agent.core.arrays import Floats, Interval
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import Forecast


@dataclass(frozen=True)
class Setpoint:
    time: int  # the start of the step, in Unix seconds
    heating_setpoint: float
    cooling_setpoint: float
    ventilation: float  # of the zone's air handler
    reason: str

    @property
    def temperatures(self) -> tuple[float, float]:
        return self.heating_setpoint, self.cooling_setpoint


@dataclass(frozen=True)
class ZoneContext:
    timetable: Timetable
    window: Window
    fresh: Mapping[str, float]  # the newest readings that can be trusted
    forecast: Forecast
    expected_passengers: Floats | None
    previous: Setpoint | None  # where the set-points move from
    spent_changes: float
    follows_plan: bool  # False where the plant keeps its own control while other zones are commanded
    held: Interval | None = None  # the set-points that an operator keeps, whatever is commanded

    @property
    def settings(self) -> ControlSettings:
        return self.timetable.settings


@dataclass(frozen=True)
class Plan:
    """One entry for each step ahead. `resets` has the supply-air and chilled-water set-points, by place."""

    zones: Mapping[str, list[Setpoint]]
    resets: Mapping[str, list[float]]
