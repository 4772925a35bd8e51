"""Runs the fault checks. The daemon gives them the steps since their last run, and `diagnose` each day.

A check is a function from `Evidence` to `Symptom`s. Checks run in the order of cause and effect, and each
sees the faults that those before it have found. So a dead fan is not also a stuck damper and a weak chiller.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from edge_agent.control.tariff import prices
from edge_agent.core.calendar import DAY_S
from edge_agent.supervision.faults import (
    airflow_checks,
    co2_checks,
    operation_checks,
    self_checks,
    temperature_checks,
    thermal_checks,
)
from edge_agent.supervision.faults.evidence import Evidence
from edge_agent.supervision.faults.latch import Fault, Symptom, follow

Check: TypeAlias = Callable[[Evidence], Iterable[Symptom]]

LOOK_BACK_S = 11 * DAY_S  # as far as any check looks

URGENT_CHECKS: tuple[Check, ...] = (co2_checks.dead_co2_sensors,)
OTHER_CHECKS: tuple[Check, ...] = (
    temperature_checks.sunlit_outdoor_sensor,
    airflow_checks.failed_fans,
    co2_checks.drifting_co2_sensors,
    airflow_checks.stuck_dampers,
    thermal_checks.heating_against_cooling,
    thermal_checks.weak_cooling,
    thermal_checks.weak_heating,
    temperature_checks.drifting_air_sensors,
    operation_checks.overrides,
    operation_checks.running_while_closed,
    self_checks.unexplained_zones,
    self_checks.poor_results,
)


def detect(evidence: Evidence, checks: Sequence[Check], start: int) -> list[Fault]:
    """The evidence's faults, brought up to date with the steps from `start` on."""
    grid = evidence.grid
    first = min(max((start - grid.start) // grid.step_s, 0), grid.steps)
    for check in checks:
        for symptom in check(evidence):
            key = symptom.kind, symptom.place
            current = next((f for f in evidence.faults if (f.kind, f.place) == key and not f.ended), None)
            followed = [_with_cost(evidence, symptom, each) for each in follow(symptom, grid, first, current)]
            evidence.faults = [*(each for each in evidence.faults if each is not current), *followed]
    return evidence.faults


def _with_cost(evidence: Evidence, symptom: Symptom, fault: Fault) -> Fault:
    """The mean over the fault so far. An estimate stays once the readings for it have left the window."""
    if not (fault.raised and symptom.waste):
        return fault
    grid, tariff = evidence.grid, evidence.system.meter.tariff
    electric_kw, fuel_kw = (each + np.zeros(grid.steps) for each in symptom.waste(fault.since))
    during = (grid.times >= fault.since) & (grid.times < ((fault.ended and fault.last_seen) or grid.end))
    known = during & np.isfinite(electric_kw + fuel_kw)
    if 2 * known.sum() <= during.sum():
        return fault
    electric_kw, fuel_kw = electric_kw[known], fuel_kw[known]
    cost = electric_kw * prices(tariff, evidence.calendar, grid.times[known]) + fuel_kw * (
        tariff.fuel_per_kwh or 0
    )
    daily = {"kwh_a_day": (electric_kw + fuel_kw).mean(), "cost_a_day": cost.mean()}
    return fault.model_copy(update={key: round(float(kw) * DAY_S / 3600, 2) for key, kw in daily.items()})
