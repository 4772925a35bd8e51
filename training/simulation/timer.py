"""The plant's own control: a timer, whose settings the staff change now and then."""

import copy

import numpy as np

from edge_agent.messages import Setpoints
from training.simulation.hall import CLOSES, OPENS, STEP_MINUTES, Hall, Reading
from training.simulation.surroundings import DAY_MINUTES

DAY_STEPS = DAY_MINUTES // STEP_MINUTES
STARTS = OPENS - 60
SHIFT_STEPS = 48
NIGHT = Setpoints(heating_setpoint=12, cooling_setpoint=32, ventilation=0)
DAYTIME = Setpoints(heating_setpoint=18, cooling_setpoint=26, ventilation=0.75)


def timer(hall: Hall, daytime: Setpoints = DAYTIME) -> Setpoints:
    return daytime if STARTS <= hall.minute % DAY_MINUTES < CLOSES else NIGHT


def run_history(hall: Hall, days: int, seed: int) -> list[Reading]:
    random = np.random.default_rng(seed)
    readings = []
    for _ in range(days * DAY_STEPS // SHIFT_STEPS):
        chosen = {
            "cooling_setpoint": float(random.choice([24, 25, 25.5, 26, 26])),
            "ventilation": float(random.choice([0.4, 0.6, 0.75, 0.9])),
        }
        daytime = DAYTIME.model_copy(update=chosen)
        readings += [hall.step(timer(hall, daytime)) for _ in range(SHIFT_STEPS)]
    return readings


def best_timer_day(hall: Hall, co2_limit: float) -> list[Reading]:
    """The next day on the least fixed fresh air that holds the limit, known only with hindsight."""
    for percent in range(20, 101, 5):
        trial, daytime = copy.deepcopy(hall), DAYTIME.model_copy(update={"ventilation": percent / 100})
        readings = [trial.step(timer(trial, daytime)) for _ in range(DAY_STEPS)]
        if max(reading["co2"] for reading in readings) <= co2_limit:
            break
    return readings
