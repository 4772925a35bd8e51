"""From a history to a bundle."""

import csv
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import holidays
import numpy as np

from edge_agent.building.estimator import LOADS, with_loads
from edge_agent.control.settings import ControlSettings
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import AIR, CHANNELS, OUTDOOR
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.forecasting.models.manifest import BOOSTER, MANIFEST, NETWORK, Manifest, Method
from training.forecasting.bundle_writer import check_writable, write_bundle
from training.forecasting.cascade_training import train_cascade
from training.forecasting.examples import usable_origins
from training.forecasting.published_training import train_published
from training.forecasting.trained import Progress, Trained
from training.forecasting.validation import Validation, validate
from training.history.stuck import without_stuck
from training.identification.identify import identify

MIN_STEPS = (24, 100)  # a day's steps are needed, but within these bounds


@dataclass(frozen=True)
class FitResult:
    manifest: Manifest
    validation: Mapping[str, Validation]
    held_out_from: int
    zone_summary: str
    stuck: list[str]  # a note for each channel

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def summary(self) -> str:
        """Each target's error beside that of repeating the last reading."""
        lines = [
            f"Mean absolute error from {iso(self.held_out_from)} on, by models not trained on that span:",
            f"{'channel':<20} {'model':>10} {'last reading':>13} {'ratio':>6}",
        ]
        for name, score in self.validation.items():
            ratio = f"{score.error / score.persistence_error:.2f}" if score.persistence_error else "-"
            unit = CHANNELS[name].unit if name in CHANNELS else ""
            lines.append(
                f"{name:<20} {score.error:>10.3f} {score.persistence_error:>13.3f} {ratio:>6}  {unit}"
            )
        if country := self.manifest.country:
            lines.append(f"Working days and holidays are those of {country}; --country changes them.")
        return "\n".join([*lines, *(f"{note}." for note in self.stuck), self.zone_summary])


def fit_bundle(
    history: Window,
    out: Path,
    calendar: Calendar,
    settings: ControlSettings | None = None,
    *,
    made_for: str | None = None,
    method: Method = "cascade",
    seed: int = 0,
    effort: float = 1.0,
    progress: Progress | None = None,
) -> FitResult:
    """Train, validate and write a bundle. `effort` scales the length of training."""
    check_writable(out)
    progress = progress or (lambda stage, done: None)
    history, stuck = without_stuck(history)
    try:
        names = _learnable(history, AIR)
    except HistoryError as error:
        raise HistoryError("; ".join([*stuck, str(error)])) from None
    zone = identify(history, settings or ControlSettings(), calendar)
    if method == "cascade":
        calendar = Calendar(calendar.timezone, calendar.country or _country_of(calendar.timezone))
        if zone.model:
            history = with_loads(zone.model, history)
            names = _learnable(history, (*AIR, *LOADS, *OUTDOOR))
        extra = [name for name in _learnable(history, tuple(CHANNELS)) if name not in names]
        trained = train_cascade(history, names, extra, calendar, seed, effort, progress)
    else:
        trained = train_published(history, names, method, seed, effort, progress)
    validation = validate(trained, history)
    files = {NETWORK: trained.network} | ({BOOSTER: trained.booster.encode()} if trained.booster else {})
    facts = {
        "format": 2 if made_for else 1,
        "made_for": made_for,
        "method": method,
        "seed": seed,
        "zone_model": zone.model.model_dump(mode="json") if zone.model else None,
        "scores": {name: score.leads for name, score in validation.items()},
        "hashes": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    manifest = _manifest(trained, history, calendar, facts)
    files[MANIFEST] = manifest.model_dump_json(indent=1, exclude=manifest.absent_fields).encode()
    write_bundle(out, files)
    return FitResult(
        manifest, validation, history.start + int(trained.held_out[0]) * history.step_s, zone.summary, stuck
    )


def _country_of(timezone: str) -> str | None:
    """Where the time zone lies. If the site keeps other holidays, the model learns that these mean little."""
    table = resources.files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8").splitlines()
    country = next((row[0] for row in csv.reader(table, "excel-tab") if row[2:3] == [timezone]), None)
    return country if country in holidays.list_supported_countries() else None


def _learnable(history: Window, candidates: tuple[str, ...]) -> list[str]:
    """The candidates that were measured often enough to learn from. Temperature must be one."""
    least = int(np.clip(DAY_S // history.step_s, *MIN_STEPS)) - 1
    counts = {name: len(usable_origins(history, [name])) for name in candidates}
    if counts["temperature"] < least:
        raise HistoryError(
            f"the history is too short to train on: it has {counts['temperature']} pairs of successive "
            f"temperatures, in steps of {history.step_s} s, and {least} are needed; give a longer history"
        )
    return [name for name, count in counts.items() if count >= least]


def _manifest(trained: Trained, history: Window, calendar: Calendar, facts: dict[str, Any]) -> Manifest:
    manifest = Manifest(
        version="unnamed",
        step_s=history.step_s,
        timezone=calendar.timezone,
        country=calendar.country,
        trained_from=history.start,
        trained_until=history.end,
        targets=trained.targets,
        inputs=trained.inputs,
        **facts,
    )
    return manifest.model_copy(update={"version": manifest.own_version})
