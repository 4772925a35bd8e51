"""Training one candidate and trying it. This runs on a worker, which needs no file or secret of ours."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.cycle import Zone, load_zone
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.forecasting.models.manifest import BOOSTER, MANIFEST, NETWORK
from training.retraining.promotion import Verdict, judge, least_trial_steps

Files = dict[str, bytes]


@dataclass(frozen=True)
class Job:
    history: Window
    zone: Zone  # with no bundle
    trial_start: int
    rival: Files | None  # None is the baseline
    effort: float


@dataclass(frozen=True)
class Trial:
    version: str
    files: Files
    verdict: Verdict
    zone_model: dict[str, Any] | None
    zone_summary: str


def files_of(bundle: Path) -> Files:
    folder = bundle.resolve()
    return {
        name: (folder / name).read_bytes()
        for name in (MANIFEST, NETWORK, BOOSTER)
        if (folder / name).exists()
    }


def run_trial(job: Job) -> Trial:
    from training.evaluation.replay import replay
    from training.forecasting.fit import fit_bundle  # only workers load the training libraries

    zone = job.zone
    with tempfile.TemporaryDirectory() as scratch:
        new, old = Path(scratch, "candidate"), Path(scratch, "serving")
        earlier = job.history.between(job.history.start, job.trial_start)
        fitted = fit_bundle(
            earlier, new, zone.calendar, zone.settings, made_for=zone.label, effort=job.effort
        )
        old.mkdir()
        for name, content in (job.rival or {}).items():
            (old / name).write_bytes(content)
        # Loaded as the daemon would load them, so what is scored is what would be served.
        candidate = load_zone(zone, new).bundle
        serving, files = load_bundle(old) if job.rival else None, files_of(new)
    seen = _as_served(job.history, zone.step_s)
    # The rival's bands are calibrated by now in the daemon, so here too it gets a run-up.
    run_up = job.trial_start - least_trial_steps(job.history.step_s) * job.history.step_s
    rival = replay(
        serving, seen, max(run_up, serving.manifest.trained_until if serving else 0), zone.calendar
    )
    rival = rival[rival["issued_at"] >= iso(job.trial_start)]
    forecasts = replay(candidate, seen, job.trial_start, zone.calendar)
    return Trial(
        fitted.version, files, judge(forecasts, rival, seen), fitted.manifest.zone_model, fitted.zone_summary
    )


def _as_served(history: Window, step_s: int) -> Window:
    """Slow sensors give a history coarser than the station's steps, in which the daemon sees gaps."""
    parts = history.step_s // step_s
    series = {name: np.full(history.steps * parts, np.nan) for name in history.series}
    for name, values in series.items():
        values[::parts] = history[name]
    return Window(history.start, step_s, history.steps * parts, series)
