"""The tests' hall after its commissioning, with a fault in its plant or its sensors."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from unittest.mock import patch

from edge_agent.core.calendar import DAY_S
from tests.control import hall

ONSET = hall.MONDAY + hall.HISTORY_DAYS * DAY_S


def nothing(*_):
    return {}


@dataclass(frozen=True)
class Defect:
    held: Callable = nothing  # points that the plant obeys and reads back, whatever is commanded
    obeyed: Callable = nothing  # points that it obeys without saying so
    sensed: Callable = nothing  # from the true row and the days since the onset
    plant_kw: float = hall.PLANT_KW


def sunshine(days):
    return max(math.sin((days % 1 - 0.25) * 2 * math.pi), 0)


HEALTHY = Defect()
DEAD_CO2 = Defect(sensed=lambda row, days: {"co2": 430})
DRIFT = Defect(sensed=lambda row, days: {"temperature": row["temperature"] - min(2 * days, 4)})
SUNLIT = Defect(
    sensed=lambda row, days: {"outdoor_temperature": row["outdoor_temperature"] + 12 * sunshine(days)}
)
OVERRIDE = Defect(held=lambda: {"heating_setpoint": 21, "cooling_setpoint": 22.5})
DEAD_FAN = Defect(obeyed=lambda: {"ventilation": 0})
WEAK_PLANT = Defect(plant_kw=12)
WASTEFUL = Defect(sensed=lambda row, days: {"power_kw": 2 * row["power_kw"]})


class FaultyHall:
    def __init__(self, climate):
        self.true = hall.commissioned(*climate)
        self.sensed = copy.copy(self.true)
        self.sensed.rows = list(self.true.rows)

    def step(self, defect, *command):
        shown = dict(zip(hall.SETPOINTS, command, strict=True)) | defect.held()
        zone = self.true.station.zones[hall.ZONE]
        with patch.multiple(zone, _heating_kw=defect.plant_kw, _coil_kw=0.7 * defect.plant_kw):
            self.true.step(*(shown | defect.obeyed()).values())
        row = self.true.rows[-1] | shown
        self.sensed.rows.append(row | defect.sensed(row, (self.true.time - ONSET) / DAY_S))

    def run(self, defect, days):
        """Under the hall's own control."""
        for _ in range(round(days * DAY_S / hall.STEP_S)):
            self.step(defect, *self.true.local_control())
        return self

    def window(self):
        return self.sensed.window()
