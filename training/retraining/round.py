"""One zone's round: read its history, have a candidate bundle trained, and promote it if it wins.

A new bundle keeps the building model that the old one held. Building models have rounds of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from edge_agent.config import Config
from edge_agent.control.system import System
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import BundleError, HistoryError
from edge_agent.core.times import iso
from edge_agent.serving import ZoneBundle, load_zone_bundle, model_in_service
from edge_agent.storage import bundles
from training.diagnosis.faults import without_faults
from training.history.load_system import load_stored
from training.history.options import Source
from training.history.readings import Account
from training.history.stored import NothingStoredError
from training.history.system import SystemHistory
from training.retraining.promotion import least_trial_steps, trial_start
from training.retraining.trial import Job, files_of, run_trial

Given = TypeVar("Given")
Made = TypeVar("Made")


class Runner(Protocol):
    def __call__(self, work: Callable[[Given], Made], job: Given) -> Made:
        """Do the work on a worker, and wait for it."""


class Status(StrEnum):
    PROMOTED = "promoted"
    KEPT = "kept"
    WAITING = "waiting"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class Target:
    site: Config
    zone: str

    @property
    def label(self) -> str:
        return self.site.label(self.zone)

    @property
    def bundle(self) -> Path | None:
        return self.site.zones[self.zone].bundle


@dataclass(frozen=True)
class SystemTarget:
    site: Config
    system: System

    @property
    def label(self) -> str:
        return f"building model of {self.site.label(self.system.name)}"


@dataclass(frozen=True)
class Round:
    """What holds for every zone and system of one run."""

    now: float
    source: Source | None = None
    effort: float = 1.0
    resume: bool = False


def paused(record: bundles.Record, round: Round) -> str | None:
    if not round.resume and (until := record.paused_until(round.now)):
        return f"rolled back, so nothing is promoted until {iso(until)}; --resume ends the pause"
    return None


def stored_history(
    site: Config, system: System, round: Round, account: Account, zone: str | None = None
) -> SystemHistory:
    history = load_stored(site, system, round.source, account, zone)
    return history.between(history.span.end - site.station.history_days * DAY_S, history.span.end)


def retrain(target: Target, round: Round, run: Runner) -> tuple[Status, str]:
    if target.bundle is None:
        return Status.SKIPPED, f'it has no bundle path; add bundle = "models/{target.zone}" to the zone'
    site, record, account = target.site, bundles.read_record(target.bundle), Account()
    if why := paused(record, round):
        return Status.WAITING, why
    try:
        history = stored_history(site, site.system_of(target.zone), round, account, target.zone)
    except NothingStoredError as error:
        return Status.WAITING, str(error)
    history, left_out = without_faults(history, model_in_service(site, history.system), keep_lasting=True)
    if left_out and not history.readings[target.zone].has("temperature"):
        status, outcome = Status.KEPT, "there is no temperature to train on"
    else:
        status, outcome = _try_candidate(target, target.bundle, record, history, round, run)
    return status, "; ".join([outcome, *left_out, *dict.fromkeys(account.warnings)])


def _try_candidate(
    target: Target, path: Path, record: bundles.Record, history: SystemHistory, round: Round, run: Runner
) -> tuple[Status, str]:
    site, zone, window = target.site, target.zone, history.readings[target.zone]
    serving, rival_name = _serving(target, path)
    rival = serving.bundle if serving else None
    model_to_keep = serving.model if serving else None
    latest_date = max(round.now, window.end) + DAY_S
    if rival and rival.manifest.trained_until > latest_date:
        # No trial could come after that date, and what it was really trained on is unknown.
        rival_name, rival = f"the baseline (as {rival.version} was trained on future dates)", None
    if model_to_keep and model_to_keep.trained_until > latest_date:  # it would outrank every later model
        model_to_keep = model_to_keep.model_copy(update={"trained_until": window.start})
    trained_until = rival.manifest.trained_until if rival else None
    start = trial_start(window, trained_until)
    if start is None:
        since = f"after {iso(trained_until)}" if trained_until else "besides those to train on"
        needed = least_trial_steps(window.step_s)
        return Status.WAITING, f"a comparison needs {needed} steps with readings {since}"
    model, files = model_in_service(site, history.system), files_of(path) if rival else None
    job = Job(history, zone, site.station.step_seconds, model, model_to_keep, start, files, round.effort)
    try:
        trial = run(run_trial, job)
    except HistoryError as error:  # too short to train on, as every new zone's is
        return Status.WAITING, str(error)
    outcome = f"{trial.version} against {rival_name}, from {iso(start)}: {trial.verdict.why}"
    if not trial.verdict.wins:
        return Status.KEPT, outcome
    bundles.promote(path, trial.files, trial.version, record, partial(load_zone_bundle, site, zone))
    return Status.PROMOTED, outcome


def _serving(target: Target, path: Path) -> tuple[ZoneBundle | None, str]:
    """The bundle that the daemon would load, and its name."""
    if not path.exists():
        return None, "the baseline"
    try:
        serving = load_zone_bundle(target.site, target.zone, path)
    except BundleError as error:
        return None, f"the baseline (as {str(error).partition(';')[0]})"
    return serving, serving.bundle.version
