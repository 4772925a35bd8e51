"""Training one candidate and trying it. This runs on a worker, which needs no file or secret of ours."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from edge_agent.control.settings import ControlSettings
from edge_agent.forecasting.bundle import load_bundle
from edge_agent.forecasting.calendar import Calendar
from edge_agent.forecasting.manifest import BOOSTER, MANIFEST, NETWORK
from edge_agent.sensing.window import Window
from training.environment.promotion import Verdict, judge

Files = dict[str, bytes]


@dataclass(frozen=True)
class Job:
    history: Window
    trial_start: int
    calendar: Calendar
    settings: ControlSettings
    serving: Files | None  # None where the baseline serves
    effort: float


@dataclass(frozen=True)
class Trial:
    version: str
    files: Files
    verdict: Verdict


def files_of(bundle: Path) -> Files:
    folder = bundle.resolve()
    return {
        name: (folder / name).read_bytes()
        for name in (MANIFEST, NETWORK, BOOSTER)
        if (folder / name).exists()
    }


def run_trial(job: Job) -> Trial:
    from training.environment.fit import fit_bundle  # only workers load the training libraries
    from training.evaluation.replay import replay

    with tempfile.TemporaryDirectory() as scratch:
        new, old = Path(scratch, "candidate"), Path(scratch, "serving")
        earlier = job.history.between(job.history.start, job.trial_start)
        fit_bundle(earlier, new, job.calendar, job.settings, effort=job.effort)
        old.mkdir()
        for name, content in (job.serving or {}).items():
            (old / name).write_bytes(content)
        # Loaded as the daemon would load them, so what is scored is what would be served.
        candidate, serving, files = load_bundle(new), load_bundle(old) if job.serving else None, files_of(new)
    if job.settings.mode == "active" and serving and serving.zone_model and not candidate.zone_model:
        return Trial(
            candidate.version, files, Verdict(False, "it has no zone model, which the planner uses now")
        )
    forecasts, rival = (
        replay(bundle, job.history, job.trial_start, job.calendar) for bundle in (candidate, serving)
    )
    return Trial(candidate.version, files, judge(forecasts, rival, job.history))
