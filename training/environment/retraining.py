"""One zone's round: read its history, have a candidate trained, and promote it if it wins."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from edge_agent.config import Config
from edge_agent.cycle import Zone, load_zone
from edge_agent.errors import BundleError, HistoryError
from edge_agent.forecasting.bundle import Bundle
from edge_agent.forecasting.calendar import DAY_S
from edge_agent.links import bundles
from edge_agent.sensing.times import iso
from training.environment.promotion import least_trial_steps, trial_start
from training.environment.retraining_trial import Job, Trial, files_of
from training.history.load import load_stored
from training.history.options import Source
from training.history.stored import NothingStoredError

Runner = Callable[[Job], Trial]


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
    settings, step_s = target.site.zones[target.zone], target.site.station.step_seconds
    serving, rival = _serving(target.bundle, Zone(settings, history.calendar, step_s, label=target.label))
    trained_until = serving.manifest.trained_until if serving else None
    start = trial_start(window, trained_until)
    if start is None:
        since = f"after {iso(trained_until)}" if trained_until else "besides those to train on"
        return Status.WAITING, f"a trial needs {least_trial_steps(window.step_s)} steps with readings {since}"
    files = files_of(target.bundle) if serving else None
    try:
        trial = run(Job(window, step_s, start, history.calendar, settings, target.label, files, round.effort))
    except HistoryError as error:  # too short to train on, as every new zone's is
        return Status.WAITING, str(error)
    outcome = f"{trial.version} against {rival}, from {iso(start)}: {trial.verdict.why}"
    if not trial.verdict.wins:
        return Status.KEPT, outcome
    bundles.promote(target.bundle, trial.files, trial.version, seen=record)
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
