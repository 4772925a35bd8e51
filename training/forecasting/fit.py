"""From a history to a bundle.

The cascade also forecasts the loads that a building model finds in the readings. A zone that shares nothing
has that model identified here, and its bundle holds it. Any other zone reads the loads of its system's.
"""

import csv
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import holidays
import numpy as np

from edge_agent.building.estimator import LOADS
from edge_agent.building.parameters import BuildingModel
from edge_agent.control.schedule import Timetable
from edge_agent.control.settings import ControlSettings
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import AIR, CHANNELS, OUTDOOR
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.forecasting.days_ahead.features import HOUR_S
from edge_agent.forecasting.days_ahead.forecaster import TARGETS, hourly
from edge_agent.forecasting.models.manifest import (
    BOOSTER,
    DAYS_BOOSTER,
    DAYS_NETWORK,
    MANIFEST,
    MAX_SERIES,
    NETWORK,
    Manifest,
    Method,
)
from training.diagnosis.faults import without_faults
from training.forecasting.bundle_writer import check_writable, write_bundle
from training.forecasting.cascade_training import train_cascade
from training.forecasting.days_ahead.examples import MIN_SEEN_H
from training.forecasting.days_ahead.site_training import TrainedDays, train_days_ahead
from training.forecasting.examples import usable_origins
from training.forecasting.published_training import train_published
from training.forecasting.trained import Progress, Trained
from training.forecasting.validation import Validation, validate
from training.history.system import UNNAMED_ZONE, SystemHistory
from training.identification.identify import identify
from training.identification.model_writer import model_files

MIN_STEPS = (24, 100)  # a day's steps are needed, but within these bounds


@dataclass(frozen=True)
class FitResult:
    manifest: Manifest
    validation: Mapping[str, Validation]
    held_out_from: int
    building_summary: str
    stuck: list[str]  # a note for each stuck channel and each fault that was left out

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
        return "\n".join([*lines, *(f"{note}." for note in self.stuck), self.building_summary])


@dataclass(frozen=True)
class Building:
    """The building models that exist before a fit."""

    in_service: BuildingModel | None = None  # gives the loads
    in_bundle: BuildingModel | None = None  # that of the bundle to be replaced, which the new one keeps
    may_identify: bool = True  # a zone that shares nothing then gets a new one in place of both


def fit_bundle(
    history: Window,
    out: Path,
    calendar: Calendar,
    settings: ControlSettings | None = None,
    **options: Any,
) -> FitResult:
    """`fit_zone`, for a zone that shares nothing and that no config names."""
    return fit_zone(
        SystemHistory.of_zone(history, calendar, settings), UNNAMED_ZONE, out, Building(), **options
    )


def fit_zone(
    whole: SystemHistory,
    zone: str,
    out: Path,
    building: Building,
    *,
    method: Method = "cascade",
    seed: int = 0,
    effort: float = 1.0,
    progress: Progress | None = None,
) -> FitResult:
    """Train, validate and write a bundle. `effort` scales the length of training."""
    check_writable(out)
    progress, calendar = progress or (lambda stage, done: None), whole.calendar
    given, (whole, stuck) = whole, without_faults(whole, building.in_service, keep_lasting=True)
    try:
        names = _learnable(whole.readings[zone], AIR)
    except HistoryError as error:
        raise HistoryError("; ".join([*stuck, str(error)])) from None
    building, building_summary = _identified(given, building)
    history = whole.of_forecaster(zone, building.in_service if method == "cascade" else None)
    if method == "cascade":
        calendar = Calendar(calendar.timezone, calendar.country or _country_of(calendar.timezone))
        if building.in_service:
            names = _learnable(history, (*AIR, *LOADS, *OUTDOOR))
        extra = [name for name in _learnable(history, tuple(CHANNELS)) if name not in names]
        trained = train_cascade(history, names, extra[:MAX_SERIES], calendar, seed, effort, progress)
    else:
        trained = train_published(history, names, method, seed, effort, progress)
    validation = validate(trained, history)
    files = {NETWORK: trained.network} | ({BOOSTER: trained.booster.encode()} if trained.booster else {})
    files |= model_files(building.in_bundle) if building.in_bundle else {}
    days = (
        _days_ahead(whole, zone, history, calendar, seed, effort, progress) if method == "cascade" else None
    )
    if days:
        files |= {DAYS_NETWORK: days.network} | (
            {DAYS_BOOSTER: days.booster.encode()} if days.booster else {}
        )
    facts = {
        "format": 2 if whole.station or building.in_bundle or days else 1,
        "days_ahead": days.targets if days else (),
        "made_for": whole.station and f"{whole.station}/{zone}",
        "method": method,
        "seed": seed,
        "scores": {name: score.leads for name, score in validation.items()},
        "hashes": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    manifest = _manifest(trained, history, calendar, facts)
    files[MANIFEST] = manifest.model_dump_json(indent=1, exclude=manifest.absent_fields).encode()
    write_bundle(out, files)
    held_out_from = history.start + int(trained.held_out[0]) * history.step_s
    return FitResult(manifest, validation, held_out_from, building_summary, stuck)


def _days_ahead(
    whole: SystemHistory,
    zone: str,
    history: Window,
    calendar: Calendar,
    seed: int,
    effort: float,
    progress: Progress,
) -> TrainedDays | None:
    """None where the history has nothing to forecast for two days, or too little of it."""
    if HOUR_S % history.step_s:
        return None
    is_open = Timetable(whole.system.zones[zone], whole.calendar).is_open(history.times, history.step_s)
    hours = hourly(
        history.with_series({"is_open": is_open.astype(float)}), TARGETS, history.end // HOUR_S * HOUR_S
    )
    is_first = zone == next(iter(whole.system.zones))  # one zone's bundle is enough for the meter
    wanted = [name for name in TARGETS if is_first or name != "other_kw"]
    names = [name for name in wanted if len(usable_origins(hours, [name])) >= MIN_SEEN_H]
    if not (names := [name for name in names if np.nanstd(hours[name]) > 0]):
        return None
    progress("Training the two-day forecast", 0.9)
    return train_days_ahead(hours, names, calendar, seed, effort)


def _identified(whole: SystemHistory, building: Building) -> tuple[Building, str]:
    """The models to go on with, and what to tell the user of them."""
    if not (whole.system.is_one_zone and building.may_identify):
        if building.in_service:
            return building, f"The loads are those of building model {building.in_service.version}."
        return (
            building,
            "There is no building model, so no loads are forecast; run `edge-train identify` first.",
        )
    found = identify(whole.system, without_faults(whole)[0].record(), whole.station)
    if found.model:
        return Building(found.model, found.model), found.summary
    if building.in_service:
        cause = found.summary.partition(": ")[2]
        return (
            building,
            f"Building model {building.in_service.version} stays, as no new one was found: {cause}",
        )
    return building, found.summary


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
