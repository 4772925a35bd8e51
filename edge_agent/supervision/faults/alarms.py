"""What each kind of fault means to the operator, and whether the optimiser may go on planning with it."""

from typing import NamedTuple

from edge_agent.core.alarms import Alarm, AlarmKind, Severity
from edge_agent.supervision.faults.latch import Fault


class Meaning(NamedTuple):
    title: str
    severity: Severity
    stops_optimiser: bool  # because the model no longer describes the plant
    remedy: str


MEANINGS = {
    AlarmKind.CO2_SENSOR_DEAD: Meaning(
        "Dead CO2 sensor",
        Severity.FAULT,
        False,
        "breathe on the sensor, and replace it if it does not answer",
    ),
    AlarmKind.CO2_SENSOR_DRIFT: Meaning(
        "Drifting CO2 sensor",
        Severity.FAULT,
        False,
        "calibrate it in outdoor air, and turn its self-calibration off if the zone never airs out",
    ),
    AlarmKind.TEMPERATURE_SENSOR_DRIFT: Meaning(
        "Drifting air sensor",
        Severity.FAULT,
        True,
        "check the sensor and the thermostat by a thermometer, and the zone's valve if both are right",
    ),
    AlarmKind.OUTDOOR_SENSOR_IN_SUN: Meaning(
        "Outdoor sensor in the sun", Severity.NOTICE, False, "shield the sensor, or move it into the shade"
    ),
    AlarmKind.OVERRIDE: Meaning(
        "Override", Severity.FAULT, False, "ask who holds the set-points, and release them if that is over"
    ),
    AlarmKind.FAN_FAILED: Meaning(
        "Failed fan", Severity.FAULT, True, "check the fan's drive, belt and hand switch, and its flow sensor"
    ),
    AlarmKind.DAMPER_STUCK: Meaning(
        "Stuck damper", Severity.FAULT, True, "check the outdoor-air damper, its linkage and its actuator"
    ),
    AlarmKind.COOLING_WEAK: Meaning(
        "Weak cooling",
        Severity.FAULT,
        True,
        "check the chilled water and the coil's valve, and the air sensor if only one zone is warm",
    ),
    AlarmKind.HEATING_WEAK: Meaning(
        "Weak heating",
        Severity.FAULT,
        True,
        "check the hot water and the valves, and the air sensor if only one zone is cold",
    ),
    AlarmKind.HEATING_AGAINST_COOLING: Meaning(
        "Heating against cooling",
        Severity.FAULT,
        True,
        "check the set-points, and look for a leaking heating valve",
    ),
    AlarmKind.RUNNING_WHILE_CLOSED: Meaning(
        "Plant running while closed", Severity.NOTICE, False, "check the time clock and the hand switches"
    ),
    AlarmKind.MODEL_MISMATCH: Meaning(
        "The model does not explain the zone",
        Severity.NOTICE,
        True,
        "look for open doors, new equipment or a moved sensor, and retrain if the change is to stay",
    ),
    AlarmKind.WORSE_THAN_PREDICTED: Meaning(
        "Results worse than predicted",
        Severity.NOTICE,
        True,
        "look for plant that has lost efficiency or capacity, and retrain if there is none",
    ),
}


def alarm_of(fault: Fault) -> Alarm:
    meaning = MEANINGS[fault.kind]
    response = ", so the rule plans" * meaning.stops_optimiser
    evidence = fault.evidence + response + cost_clause(fault)
    return Alarm(fault.kind, fault.place, meaning.severity, fault.since, evidence, meaning.remedy)


def cost_clause(fault: Fault | None) -> str:
    """Plant that does too little may also draw less, which is no saving worth stating."""
    if (
        not fault
        or not fault.cost_a_day
        or not fault.kwh_a_day
        or min(fault.cost_a_day, fault.kwh_a_day) <= 0
    ):
        return ""
    return f" (it wastes about {rounded(fault.kwh_a_day)} kWh a day, which cost {rounded(fault.cost_a_day)})"


def rounded(estimate: float) -> str:
    """To two significant figures."""
    return f"{float(f'{estimate:.2g}'):,.10g}"
