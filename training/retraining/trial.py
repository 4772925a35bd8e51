"""Training one candidate and trying it. This runs on a worker, which needs no file or secret of ours."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_agent.building.parameters import BuildingModel
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.forecasting.models.manifest import FILES
from training.history.system import SystemHistory
from training.identification.comparison import Verdict
from training.retraining.promotion import judge, least_trial_steps

Files = dict[str, bytes]


@dataclass(frozen=True)
class Job:
    history: SystemHistory
    zone: str
    step_s: int  # the station's
    model: BuildingModel | None  # in service; it gives both bundles their loads
    model_to_keep: BuildingModel | None  # that of the serving bundle
    trial_start: int
    rival: Files | None  # None is the baseline
    effort: float


@dataclass(frozen=True)
class Trial:
    version: str
    files: Files
    verdict: Verdict


def files_of(bundle: Path) -> Files:
    folder = bundle.resolve()
    return {name: (folder / name).read_bytes() for name in FILES if (folder / name).exists()}


def run_trial(job: Job) -> Trial:
    from training.evaluation.replay import replay
    from training.forecasting.fit import Building, fit_zone  # only workers load the training libraries

    history, calendar = job.history, job.history.calendar
    with tempfile.TemporaryDirectory() as scratch:
        new, old = Path(scratch, "candidate"), Path(scratch, "serving")
        building = Building(job.model, job.model_to_keep, may_identify=False)
        fitted = fit_zone(history.until(job.trial_start), job.zone, new, building, effort=job.effort)
        old.mkdir()
        for name, content in (job.rival or {}).items():
            (old / name).write_bytes(content)
        # Loaded from their files, so what is scored is what would be served.
        candidate, serving, files = load_bundle(new), load_bundle(old) if job.rival else None, files_of(new)
    window = history.of_forecaster(job.zone, job.model)
    seen = _as_served(window, job.step_s)
    # The rival's bands are calibrated by now in the daemon, so here too it gets a run-up.
    run_up = job.trial_start - least_trial_steps(window.step_s) * window.step_s
    rival = replay(serving, seen, max(run_up, serving.manifest.trained_until if serving else 0), calendar)
    rival = rival[rival["issued_at"] >= iso(job.trial_start)]
    forecasts = replay(candidate, seen, job.trial_start, calendar)
    return Trial(fitted.version, files, judge(forecasts, rival, seen))


def _as_served(history: Window, step_s: int) -> Window:
    """Slow sensors give a history coarser than the station's steps, in which the daemon sees gaps."""
    parts = history.step_s // step_s
    series = {name: np.full(history.steps * parts, np.nan) for name in history.series}
    for name, values in series.items():
        values[::parts] = history[name]
    return Window(history.start, step_s, history.steps * parts, series)
