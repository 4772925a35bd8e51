"""Identifies a system's building model from its history, or says why the history cannot tell.

The model is fitted to predict the air and the meters hours ahead. Every fifth day is left out of a first
fit, and the model is judged on those days. The final fit then uses all of them.
"""

from dataclasses import dataclass

import numpy as np

from edge_agent.building.parameters import BuildingModel, Validation
from edge_agent.building.record import Record
from edge_agent.control.system import System
from edge_agent.core.calendar import DAY_S
from training.identification import data_checks
from training.identification.air_quality import with_air_quality
from training.identification.fitting import (
    Estimate,
    NotIdentifiable,
)
from training.identification.model_fit import ModelFit
from training.identification.priors import outline

UNSEEN_EVERY_DAYS = 5
MAX_ERROR_K, MAX_POWER_ERROR = 0.6, 0.6
FAIR_POWER_ERROR = 0.15
MAX_MASS_ERROR, MAX_AIRFLOW_ERROR = 0.2, 0.25  # standard errors, as shares


@dataclass(frozen=True)
class Identification:
    model: BuildingModel | None
    summary: str


def identify(system: System, history: Record, station: str | None = None) -> Identification:
    try:
        record = data_checks.usable(system, history)
        data_checks.check_clocks(system, record)
        model = _fitted(system, record, station)
    except NotIdentifiable as cause:
        return Identification(None, f"No building model, so the rule will plan: {cause}.")
    days = data_checks.complete_steps(system, record).sum() * record.step_h / 24
    return Identification(model, summary(model, days))


def _fitted(system: System, record: Record, station: str | None) -> BuildingModel:
    shape, priors = outline(system, record, station)
    fit = ModelFit(shape, priors, record)
    days = np.unique(fit.record.grid.times[fit.complete] // DAY_S)
    unseen = np.isin(fit.record.grid.times // DAY_S, days[UNSEEN_EVERY_DAYS - 2 :: UNSEEN_EVERY_DAYS])
    first = fit.estimate(
        ~unseen, {("zones", name, "sensor_offset_k"): _offset_guess(record, name) for name in shape.zones}, 2
    )
    validation = fit.validate(first.values, unseen)
    _check(system, fit.model(first.values), first, validation)
    found = fit.estimate(fit.complete, first.values, 1)
    model = fit.model(found.values)
    vague = any(
        found.standard_errors["zones", name, "mass_kw_per_k"] > MAX_MASS_ERROR * zone.mass_kw_per_k
        for name, zone in model.zones.items()
    )
    model = with_air_quality(model, record).model_copy(
        update={"validation": validation, "wants_probes": vague}
    )
    return BuildingModel.model_validate(model.model_dump())


def _offset_guess(record: Record, zone: str) -> float:
    """The most common gap between the air and a set-point, if one stands out. The fit starts there."""
    window = record.places[zone]
    gaps = np.concatenate(
        [window["temperature"] - window[name] for name in ("heating_setpoint", "cooling_setpoint")]
    )
    counts, edges = np.histogram(gaps[np.isfinite(gaps)], np.arange(-4.05, 4.1, 0.1))
    near = np.convolve(counts, np.ones(5), "same")
    return (
        float(edges[near.argmax()] + 0.05)
        if near.max() > 0.12 * np.isfinite(window["temperature"]).sum()
        else 0.0
    )


def _check(system: System, model: BuildingModel, found: Estimate, validation: Validation) -> None:
    for name, zone in model.zones.items():
        airflow_error = found.standard_errors.get(("zones", name, "supply_changes"), 0)
        if airflow_error > MAX_AIRFLOW_ERROR * zone.supply_changes:
            raise NotIdentifiable(
                f"the history does not show how much air the fan brings to {name}; "
                "set plant.airflow_m3s and volume_m3"
            )
        error, persistence = validation.temperature_k[name], validation.persistence_k[name]
        if error > max(MAX_ERROR_K, persistence):
            raise NotIdentifiable(
                f"on unseen days it misses the temperature of {name} by {error:.1f} K two hours ahead, "
                f"where the last reading misses by {persistence:.1f} K; "
                "check that the read-back belongs to this zone"
            )
    # Plant that runs steadily is hard to tell from a constant, so a small error always passes.
    passing = min(MAX_POWER_ERROR, max(0.9 * (validation.flat_power_share or 0), FAIR_POWER_ERROR))
    if (share := validation.power_share) and share > passing:
        alone = "" if system.meter.other_loads else ", that it carries no other load,"
        raise NotIdentifiable(
            f"on unseen days it misses the plant's power by {share:.0%}; check that the meter belongs to "
            f"this plant{alone} and that the heat source is the one described"
        )


def summary(model: BuildingModel, days: float) -> str:
    validation = model.validation
    assert validation
    power = "there is no meter, so the plant's efficiency is taken from the config"
    if validation.power_share is not None:
        power = f"error {validation.power_share:.0%} of the plant's mean"
    lines = [
        f"Building model {model.version} from {days:.0f} days of complete readings, "
        f"judged on {validation.days:.0f} unseen days.",
        f"  power: {power}",
    ]
    for name, zone in model.zones.items():
        lines += [
            f"  {name}: error {validation.temperature_k[name]:.2f} K two hours ahead "
            f"(the last reading: {validation.persistence_k[name]:.2f} K); "
            f"the sensor reads {zone.sensor_offset_k:+.1f} K",
            f"    mass of {zone.mass_kw_per_k * zone.mass_lag_h:.0f} kWh/K with a lag of "
            f"{zone.mass_lag_h:.0f} h; heat lags by {zone.heating_lag_h:.1f} h",
            f"    {zone.supply_changes:.1f} air changes an hour at full fan, {zone.leakage:.2f} by leaks",
        ]
    if model.wants_probes:
        lines.append("  The history shows little of how heat is stored, so active zones will be probed.")
    return "\n".join(lines)
