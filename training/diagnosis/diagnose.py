"""Diagnosing a system's history: choose a building model to check against, and find the faults."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_agent.building.parameters import BuildingModel
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import AIR, OUTDOOR
from edge_agent.core.times import iso
from edge_agent.supervision.faults.co2_checks import EMPTY_PPM
from edge_agent.supervision.faults.evidence import Evidence
from edge_agent.supervision.faults.latch import Fault
from edge_agent.supervision.faults.self_checks import SELF
from training.diagnosis.faults import evidence_of, find_faults, without_faults
from training.history.system import SystemHistory
from training.identification.data_checks import MIN_DAYS, complete_steps
from training.identification.identify import identify

MAX_REFERENCE_DAYS = 21  # a longer fit takes longer, and may reach into a fault
SAME_SEASON_S = 60 * DAY_S


class Gap(NamedTuple):
    """A sensor that gave nothing, or a flat line, for over a day at a time while its neighbours went on."""

    place: str
    channel: str
    days: float  # in all
    longest_from: int


@dataclass(frozen=True)
class Diagnosis:
    evidence: Evidence
    faults: list[Fault]
    reference: str  # a sentence on the model that the readings were checked against
    gaps: list[Gap]


def diagnose(history: SystemHistory, in_service: BuildingModel | None = None) -> Diagnosis:
    model, reference = in_service, ""
    if model:
        reference = f"The readings were checked against building model {model.version}, which is in service."
    else:
        model, reference = _reference_model(history)
    evidence = evidence_of(history, model)
    faults = [each for each in find_faults(evidence, history.alarmed) if not _is_only_the_season(each, model)]
    return Diagnosis(evidence, faults, reference, _gaps(history))


def _is_only_the_season(fault: Fault, model: BuildingModel | None) -> bool:
    """Far from the days that it was fitted on, a model's own error looks like a loss of efficiency."""
    if not model or fault.kind not in SELF:
        return False
    return not model.trained_from - SAME_SEASON_S < fault.since < model.trained_until + SAME_SEASON_S


def _reference_model(history: SystemHistory) -> tuple[BuildingModel | None, str]:
    """Fitted on the first healthy weeks, so that what comes later is compared with them."""
    healthy, _ = without_faults(history)
    record = healthy.record()
    times, steps_a_day = (
        record.grid.times[complete_steps(history.system, record)],
        DAY_S // record.grid.step_s,
    )
    first = times[: min(max(times.size // 2, MIN_DAYS * steps_a_day), MAX_REFERENCE_DAYS * steps_a_day)]
    until = int(first[-1]) + record.grid.step_s if first.size else record.grid.end
    found = identify(history.system, healthy.until(until).record(), history.station)
    if not found.model:
        cause = found.summary.partition(": ")[2]
        return None, f"Only the checks that need no building model were run, as none could be fitted: {cause}"
    return found.model, (
        f"The readings were checked against a building model that was fitted on the days before "
        f"{iso(until)[:10]}. A drift or a loss of efficiency that was already there is taken as normal."
    )


def _gaps(history: SystemHistory) -> list[Gap]:
    gaps = []
    for place, window in history.without_stuck()[0].readings.items():
        given = history.readings[place]
        reporting = np.isfinite(np.array([*given.series.values(), np.full(given.steps, np.nan)])).any(axis=0)
        for channel in filter(given.has, (*AIR, *OUTDOOR)):
            at_rest = (given[channel] < EMPTY_PPM) & (channel == "co2")  # as in an empty zone
            missing = (np.isnan(window[channel]) & ~at_rest)[reporting]
            runs = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2)
            days = (runs[:, 1] - runs[:, 0]) * window.step_s / DAY_S
            if (days > 1).any():
                start = window.times[reporting][runs[days.argmax(), 0]]
                gaps.append(Gap(place, channel, round(float(days[days > 1].sum()), 1), int(start)))
    return gaps
