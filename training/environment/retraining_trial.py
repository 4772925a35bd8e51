"""Training one candidate and trying it. This runs on a worker, which needs no file or secret of ours."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_agent.control.settings import ControlSettings
from edge_agent.forecasting.bundle import load_bundle
from edge_agent.forecasting.calendar import Calendar
from edge_agent.forecasting.manifest import BOOSTER, MANIFEST, NETWORK
from edge_agent.sensing.times import iso
from edge_agent.sensing.window import Window
from training.environment.promotion import Verdict, judge, least_trial_steps

Files = dict[str, bytes]


@dataclass(frozen=True)
class Job:
    history: Window
    station_step_s: int
    trial_start: int
    calendar: Calendar
    settings: ControlSettings
    label: str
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
        fit_bundle(earlier, new, job.calendar, job.settings, made_for=job.label, effort=job.effort)
        old.mkdir()
        for name, content in (job.serving or {}).items():
            (old / name).write_bytes(content)
        # Loaded as the daemon would load them, so what is scored is what would be served.
        candidate, serving, files = load_bundle(new), load_bundle(old) if job.serving else None, files_of(new)
    if job.settings.mode == "active" and serving and serving.zone_model and not candidate.zone_model:
        return Trial(
            candidate.version, files, Verdict(False, "it has no zone model, which the planner uses now")
        )
    seen = _as_served(job.history, job.station_step_s)
    # The rival's bands are calibrated by now in the daemon, so here too it gets a run-up.
    run_up = job.trial_start - least_trial_steps(job.history.step_s) * job.history.step_s
    rival = replay(serving, seen, max(run_up, serving.manifest.trained_until if serving else 0), job.calendar)
    rival = rival[rival["issued_at"] >= iso(job.trial_start)]
    forecasts = replay(candidate, seen, job.trial_start, job.calendar)
    return Trial(candidate.version, files, judge(forecasts, rival, seen))


def _as_served(history: Window, step_s: int) -> Window:
    """Slow sensors give a history coarser than the station's steps, in which the daemon sees gaps."""
    parts = history.step_s // step_s
    series = {name: np.full(history.steps * parts, np.nan) for name in history.series}
    for name, values in series.items():
        values[::parts] = history[name]
    return Window(history.start, step_s, history.steps * parts, series)
