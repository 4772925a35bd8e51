"""One zone's round: read its history, have a candidate trained, and promote it if it wins."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from edge_agent.config import Config
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import BundleError, HistoryError
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.cycle import Zone, load_zone
from edge_agent.forecasting.models.bundle import Bundle
from edge_agent.storage import bundles
from training.history.load import load_stored
from training.history.options import Source
from training.history.stored import NothingStoredError
from training.history.stuck import without_stuck
from training.retraining.promotion import least_trial_steps, trial_start
from training.retraining.trial import Job, Trial, files_of

Runner = Callable[[Job], Trial]
OPTIONAL_PARTS = ("co2", "moisture", "dust")  # of a zone model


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
class Round:
    """What holds for every zone of one run."""

    now: float
    source: Source | None = None
    effort: float = 1.0
    resume: bool = False


def retrain(target: Target, round: Round, run: Runner) -> tuple[Status, str]:
    if target.bundle is None:
        return Status.SKIPPED, f'it has no bundle path; add bundle = "models/{target.zone}" to the zone'
    record = bundles.read_record(target.bundle)
    if not round.resume and (until := record.paused_until(round.now)):
        return (
            Status.WAITING,
            f"rolled back, so nothing is promoted until {iso(until)}; --resume ends the pause",
        )
    try:
        history = load_stored(target.site, target.zone, round.source)
    except NothingStoredError as error:
        return Status.WAITING, str(error)
    window = history.window.tail(target.site.station.history_days * DAY_S // history.window.step_s)
    window, stuck = without_stuck(window)
    if stuck and not window.has("temperature"):
        status, outcome = Status.KEPT, "there is no temperature to train on"
    else:
        settings, step_s = target.site.zones[target.zone], target.site.station.step_seconds
        zone = Zone(settings, history.calendar, step_s, label=target.label)
        status, outcome = _try_candidate(zone, target.bundle, record, window, round, run)
    return status, "; ".join([outcome, *stuck, *history.account.warnings])


def _try_candidate(
    zone: Zone, path: Path, record: bundles.Record, window: Window, round: Round, run: Runner
) -> tuple[Status, str]:
    serving, rival_name = _serving(path, zone)
    rival = serving
    if serving and serving.manifest.trained_until > max(round.now, window.end) + DAY_S:
        # No trial could come after that date, and what it was really trained on is unknown.
        rival, rival_name = None, f"the baseline (as {serving.version} was trained on future dates)"
    trained_until = rival.manifest.trained_until if rival else None
    start = trial_start(window, trained_until)
    if start is None:
        since = f"after {iso(trained_until)}" if trained_until else "besides those to train on"
        return Status.WAITING, f"a trial needs {least_trial_steps(window.step_s)} steps with readings {since}"
    try:
        trial = run(Job(window, zone, start, files_of(path) if rival else None, round.effort))
    except HistoryError as error:  # too short to train on, as every new zone's is
        return Status.WAITING, str(error)
    outcome = f"{trial.version} against {rival_name}, from {iso(start)}: {trial.verdict.why}"
    if not trial.verdict.wins:
        return Status.KEPT, outcome
    in_use = (serving.zone_model if serving else None) or {}
    if in_use and not trial.zone_model:
        return Status.KEPT, f"{outcome}, but the zone model in use would be lost ({trial.zone_summary})"
    bundles.promote(path, trial.files, trial.version, seen=record)
    # These go with their sensors, so holding on to them would stop retraining for good.
    if lost := [part for part in OPTIONAL_PARTS if in_use.get(part) and not (trial.zone_model or {})[part]]:
        outcome += f"; the zone model no longer has {' or '.join(lost)}, for lack of good readings"
    return Status.PROMOTED, outcome


def _serving(path: Path, zone: Zone) -> tuple[Bundle | None, str]:
    """The bundle that the daemon would load, and its name."""
    if not path.exists():
        return None, "the baseline"
    try:
        bundle = load_zone(zone, path).bundle
    except BundleError as error:
        return None, f"the baseline (as {str(error).partition(';')[0]})"
    return bundle, bundle.version if bundle else "the baseline"
