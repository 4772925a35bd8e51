"""One system's round: identify a new building model, and promote it if it beats the one in service.

The candidate is fitted without the latest days. The two models are then compared on those days, which
must also lie after all that the serving one was trained on. A system with no model needs no such trial:
identification has already judged its candidate on days that it left out.
"""

from dataclasses import dataclass

from edge_agent.building.parameters import BuildingModel
from edge_agent.core.calendar import DAY_S
from edge_agent.core.times import iso
from edge_agent.serving import model_in_service
from edge_agent.storage import bundles
from training.diagnosis.faults import without_faults
from training.history.readings import Account
from training.history.stored import NothingStoredError
from training.history.system import SystemHistory
from training.identification.comparison import Verdict, compare
from training.identification.data_checks import MAX_DAYS, complete_steps
from training.identification.identify import Identification, identify
from training.identification.model_writer import write_model
from training.retraining.round import Round, Runner, Status, SystemTarget, paused, stored_history

TRIAL_DAYS = 2
MIN_NEW_DAYS = 0.5  # for the candidate to learn from


@dataclass(frozen=True)
class Job:
    history: SystemHistory
    rival: BuildingModel | None
    trial_start: int


def retrain_building(target: SystemTarget, round: Round, run: Runner) -> tuple[Status, str]:
    site, system = target.site, target.system
    record = bundles.read_record(site.building_model_path(system.name))
    if why := paused(record, round):
        return Status.WAITING, why
    try:
        history = stored_history(site, system, round, Account())
    except NothingStoredError as error:
        return Status.WAITING, str(error)
    span, rival = history.span, model_in_service(site, system)
    if rival and rival.trained_until > max(round.now, span.end) + DAY_S:
        rival = None  # no trial could come after that date, and what it was really trained on is unknown
    history, left_out = without_faults(history, rival)
    start = _trial_start(history, rival) if rival else span.end
    if start is None:
        assert rival
        needed = f"{TRIAL_DAYS + MIN_NEW_DAYS:g} days of complete readings after {iso(rival.trained_until)}"
        return Status.WAITING, "; ".join([f"a comparison with {rival.version} needs {needed}", *left_out])
    found, verdict = run(_try_candidate, Job(history, rival, start))
    if not found.model:
        cause = found.summary.partition(": ")[2].removesuffix(".")
        return Status.KEPT if rival else Status.WAITING, "; ".join([cause, *left_out])
    against = f"against {rival.version}, from {iso(start)}" if rival else "is the first"
    outcome = "; ".join([f"{found.model.version} {against}: {verdict.why}", *left_out])
    if not verdict.wins:
        return Status.KEPT, outcome
    write_model(site, system, found.model, seen=record)
    return Status.PROMOTED, outcome


def _trial_start(history: SystemHistory, rival: BuildingModel) -> int | None:
    """Steps with readings are counted, not time, so an outage does not leave an empty trial."""
    record = history.record()
    times, steps_a_day = (
        record.grid.times[complete_steps(history.system, record)],
        DAY_S // record.grid.step_s,
    )
    unseen = times[times >= rival.trained_until]
    return (
        int(unseen[-TRIAL_DAYS * steps_a_day])
        if unseen.size >= (TRIAL_DAYS + MIN_NEW_DAYS) * steps_a_day
        else None
    )


def _try_candidate(job: Job) -> tuple[Identification, Verdict]:
    """This runs on a worker."""
    history = job.history
    found = identify(history.system, history.until(job.trial_start).record(), history.station)
    if not (found.model and job.rival):
        return found, Verdict(True, found.summary.partition("\n")[0].partition(" from ")[2].removesuffix("."))
    recent = history.between(job.trial_start - MAX_DAYS * DAY_S, history.span.end)
    return found, compare(found.model, job.rival, recent.record(), job.trial_start)
