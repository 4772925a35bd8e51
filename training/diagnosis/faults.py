"""The faults in a history, and the history without them.

The checks are the daemon's own. They see the history through the daemon's sliding window, a day at a time.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_agent.building.estimator import estimate
from edge_agent.building.parameters import MIN_STEP_S, BuildingModel
from edge_agent.building.record import Record
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Flags
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import AIR, METERS
from edge_agent.core.times import iso
from edge_agent.supervision.faults.detection import LOOK_BACK_S, OTHER_CHECKS, URGENT_CHECKS, detect
from edge_agent.supervision.faults.evidence import Evidence
from edge_agent.supervision.faults.latch import Fault
from edge_agent.supervision.faults.self_checks import SELF
from training.history.system import SystemHistory

STRIDE_WITHOUT_MODEL_S = 30 * DAY_S  # those checks need not hear of a later check's faults within a day
# The channels that a sensor's fault spoils. One of the plant spoils all of its zones' air, and the meters.
SPOILT = {
    AlarmKind.CO2_SENSOR_DEAD: ("co2",),
    AlarmKind.CO2_SENSOR_DRIFT: ("co2",),
    AlarmKind.TEMPERATURE_SENSOR_DRIFT: ("temperature",),
    AlarmKind.OUTDOOR_SENSOR_IN_SUN: ("outdoor_temperature", "outdoor_humidity"),
}
MIN_HEALTHY_SHARE = 0.5
# A fault may be there before its first sign and after its last, as in a night. A drift must first grow.
DRIFTS = (AlarmKind.CO2_SENSOR_DRIFT, AlarmKind.TEMPERATURE_SENSOR_DRIFT)
DRIFT_HIDDEN_S, HIDDEN_S = 2 * DAY_S, DAY_S // 2


class FaultySpan(NamedTuple):
    start: int
    end: int
    kind: AlarmKind
    place: str


def evidence_of(history: SystemHistory, model: BuildingModel | None) -> Evidence:
    record = history.record()
    model = model if record.grid.step_s >= MIN_STEP_S else None
    return Evidence(
        history.system, history.calendar, record, model, estimate(model, record) if model else None
    )


def find_faults(evidence: Evidence, alarmed: Iterable[Fault] = ()) -> list[Fault]:
    """Those that would have raised an alarm, and any others that did. The oldest comes first."""
    grid, stride_s = evidence.grid, DAY_S if evidence.model else STRIDE_WITHOUT_MODEL_S
    stride_s -= stride_s % grid.step_s
    past: list[Fault] = []
    recent: list[Fault] = []
    for start in range(grid.start, grid.end, stride_s):
        past += [fault for fault in recent if fault.ended and fault.ended < start - LOOK_BACK_S]
        recent = [fault for fault in recent if not fault.ended or fault.ended >= start - LOOK_BACK_S]
        seen = evidence.between(start - LOOK_BACK_S, start + stride_s, recent)
        recent = detect(seen, (*URGENT_CHECKS, *OTHER_CHECKS), start)
    found = [fault for fault in past + recent if fault.raised]
    for fault in alarmed:
        if fault.since < grid.end and fault.last_seen > grid.start:
            same = [each for each in found if _is_the_same(each, fault)]
            since = min(each.since for each in (fault, *same))
            found = [*(each for each in found if each not in same), fault.model_copy(update={"since": since})]
    return sorted(found, key=lambda fault: fault.since)


def _is_the_same(one: Fault, other: Fault) -> bool:
    overlap = max(one.since, other.since) < min(one.ended or np.inf, other.ended or np.inf)
    return overlap and (one.kind, one.place) == (other.kind, other.place)


def faulty_spans(history: SystemHistory, model: BuildingModel | None = None) -> list[FaultySpan]:
    """When a sensor or the plant was at fault: from the first sign to the last, or to the history's end.

    The agent's doubts of itself are not among them, since leaving those days out would flatter it.
    """
    if not history.span.steps:
        return []
    return [
        FaultySpan(fault.since, fault.last_seen if fault.ended else history.span.end, fault.kind, fault.place)
        for fault in find_faults(evidence_of(history, model), history.alarmed)
        if fault.kind not in SELF
    ]


def without_faults(
    history: SystemHistory, model: BuildingModel | None = None, keep_lasting: bool = False
) -> tuple[SystemHistory, list[str]]:
    """With NaN for the readings that are stuck or that a fault has spoilt, and a note for each cause.

    An override is kept, since the read-back tells the truth of it. With `keep_lasting`, so is a fault that
    would take half of a zone's temperatures: it is the state that a forecast will meet.
    """
    history, notes = history.without_stuck()
    readings, record = dict(history.readings), history.record()
    grid = record.grid
    for shown in faulty_spans(history, model):
        hidden_s = DRIFT_HIDDEN_S if shown.kind in DRIFTS else HIDDEN_S
        start, end = max(shown.start - hidden_s, grid.start), min(shown.end + HIDDEN_S, grid.end)
        span = shown._replace(start=start, end=end)
        steps, where = _spoilt_steps(history, record, span), _spoilt_places(history, span)
        channels = SPOILT.get(span.kind, (*AIR, *METERS))
        measured = np.isfinite(record.places[where[0]]["temperature"])
        lasting = "temperature" in channels and (measured & ~steps).sum() < MIN_HEALTHY_SHARE * measured.sum()
        if not steps.any() or (keep_lasting and lasting):
            continue
        for place in (place for place in where if place in readings):
            window = readings[place]
            spoilt = np.isin(window.times, record.grid.times[steps])
            own = (name for name in channels if name in window.series)
            readings[place] = window.with_series(
                {name: np.where(spoilt, np.nan, window[name]) for name in own}
            )
        notes.append(f"{span.kind} at {span.place}, from {iso(span.start)} to {iso(span.end)}, is left out")
    return replace(history, readings=readings), notes


def _spoilt_places(history: SystemHistory, span: FaultySpan) -> list[str]:
    """A zone comes first."""
    system = history.system
    if span.kind is AlarmKind.OUTDOOR_SENSOR_IN_SUN:  # any place may carry the outdoor channels
        return [*system.zones, *history.readings]
    zones = [name for name, links in system.links.items() if span.place in (name, *vars(links).values())]
    return zones if span.kind in SPOILT else [*(zones or system.zones), system.name]


def _spoilt_steps(history: SystemHistory, record: Record, span: FaultySpan) -> Flags:
    steps = (
        (record.grid.times >= span.start)
        & (record.grid.times < span.end)
        & (span.kind is not AlarmKind.OVERRIDE)
    )
    if span.kind is AlarmKind.RUNNING_WHILE_CLOSED:  # only where the read-back hides it
        zone = record.places[_spoilt_places(history, span)[0]]
        steps &= (zone["is_open"] == 0) & ~(zone["ventilation"] > 0)
    return np.asarray(steps)
