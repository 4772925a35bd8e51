"""What the plant is asked to do for one step."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Setpoint:
    time: int  # the start of the step, in Unix seconds
    heating_setpoint: float
    cooling_setpoint: float
    ventilation: float
    reason: str

    @property
    def temperatures(self) -> tuple[float, float]:
        return self.heating_setpoint, self.cooling_setpoint
