"""Identifies the zone's physical model from its history, or says why the history cannot tell."""

import contextlib
from dataclasses import dataclass

import numpy as np

from edge_agent.building.estimator import Estimator, Inputs
from edge_agent.building.parameters import DUSTS, SHORTEST_STEP_S, ZoneModel
from edge_agent.control.schedule import Timetable
from edge_agent.control.settings import ControlSettings
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import READ_BACK
from edge_agent.core.window import Window
from training.history.stuck import without_stuck
from training.identification.air import USUAL_AIR, fit_co2, fit_dust, rated_air, with_entries
from training.identification.fitting import NotIdentifiable, block_means, rms
from training.identification.heat import first_model, fit_heat

NEEDED = ("temperature", "outdoor_temperature", *READ_BACK)
MIN_DAYS = 7
MIN_CO2_DAYS = 3  # with fewer, the CO2 balance would be little more than its starting values
MAX_STEPS = 20_000  # ten weeks at five minutes; older data describes another season
MIN_SWING_K = 0.3
MAX_MASS_DOUBT = 0.35
MIN_EXPLAINED = 0.5
EMPTY_AFTER_S = 3600
STEP_TEST = "run the step test in docs/planning.md"


@dataclass(frozen=True)
class Identification:
    model: ZoneModel | None
    summary: str


def identify(history: Window, settings: ControlSettings, calendar: Calendar) -> Identification:
    try:
        inputs = Inputs(_usable(without_stuck(history)[0]))
        model = _fitted(inputs, settings, calendar)
        return Identification(model, _summary(model, inputs))
    except NotIdentifiable as cause:
        return Identification(None, f"No zone model, so the rule will plan: {cause}.")


def _usable(history: Window) -> Window:
    """The latest stretch in which the plant was read back."""
    if missing := [name for name in NEEDED if not history.has(name)]:
        raise NotIdentifiable(f"the history lacks {', '.join(missing)}")
    if not SHORTEST_STEP_S <= history.step_s <= 3600:
        raise NotIdentifiable("its steps must be from a minute to an hour long")
    complete = history.times[np.isfinite(sum(history[name] for name in NEEDED))]
    if complete.size * history.step_s < 0.9 * MIN_DAYS * DAY_S:
        raise NotIdentifiable(f"it needs {MIN_DAYS} days with {', '.join(NEEDED)} together")
    recent = history.between(int(complete[0]), int(complete[-1]) + history.step_s).tail(MAX_STEPS)
    if np.nanstd(recent["temperature"]) < MIN_SWING_K:
        raise NotIdentifiable(f"the temperature hardly varied; {STEP_TEST}")
    if np.isfinite(recent["co2"]).sum() * recent.step_s < MIN_CO2_DAYS * DAY_S:
        return recent.with_series({"co2": np.full(recent.steps, np.nan)})
    return recent


def _fitted(inputs: Inputs, settings: ControlSettings, calendar: Calendar) -> ZoneModel:
    window, plant = inputs.window, settings.plant
    model = first_model(rated_air(plant) or USUAL_AIR, inputs, plant)
    if window.has("co2"):
        empty = ~Timetable(settings, calendar).is_open(
            window.times - EMPTY_AFTER_S, EMPTY_AFTER_S + window.step_s
        )
        model = fit_co2(model, inputs, plant, empty)
    elif not rated_air(plant):
        raise NotIdentifiable("with no working CO2 sensor it needs plant.airflow_m3s and plant.volume_m3")
    model, found = fit_heat(model, inputs, plant)
    if found.errors["mass_kw_per_k"] > MAX_MASS_DOUBT * model.heat.mass_kw_per_k:
        raise NotIdentifiable(f"the history does not show how the building stores heat; {STEP_TEST}")
    if (share := _explained(Estimator(model, inputs))) < MIN_EXPLAINED:
        raise NotIdentifiable(
            f"the heat balance explains only {max(share, 0):.0%} of the heat flows; "
            "check that the meter and the read-back belong to this zone"
        )
    dust = {}
    for name in DUSTS:
        with contextlib.suppress(NotIdentifiable):  # the planner does without it
            dust[name] = fit_dust(model, inputs, name)
    return model.model_copy(update={"dust": dust, "co2": with_entries(model)})


def _explained(balances: Estimator) -> float:
    """The share of the variance of the hourly heat flows that the model accounts for."""
    steps = 3600 // balances.inputs.window.step_s
    unexplained = block_means(balances.heat_residual, steps)
    metered = balances.model.plant.metered
    flows = block_means(balances.plant_heat if metered else balances.mass_heat, steps)[
        np.isfinite(unexplained)
    ]
    return 1 - rms(unexplained) ** 2 / max(float(flows.var()), 1e-9) if flows.size else 0.0


def _summary(model: ZoneModel, inputs: Inputs) -> str:
    balances, heat, steps = Estimator(model, inputs), model.heat, 3600 // inputs.window.step_s
    lines = [
        f"Zone model from {inputs.window.steps * inputs.step_h / 24:.0f} days"
        + ("." if model.plant.metered else ", with no meter: plant efficiency is taken from the config."),
        f"  heat: explains {_explained(balances):.0%} of the hourly flows, "
        f"error {rms(block_means(balances.heat_residual, steps)):.1f} kW; mass of "
        f"{heat.mass_kw_per_k * heat.mass_lag_h:.0f} kWh/K with a lag of {heat.mass_lag_h:.0f} h",
        f"  air: {model.air.changes:.1f} changes an hour at full fan, {model.air.leakage:.2f} by leaks",
    ]
    if model.co2:
        lines.append(f"  co2: level known to {model.co2.level_error_ppm:.0f} ppm")
    if model.moisture:
        error = rms(block_means(balances.water_residual(model.moisture), steps))
        lines.append(f"  water: error {error:.2f} g/kg an hour")
    lines += [f"  {name}: error {dust.error:.0%} a step ahead" for name, dust in model.dust.items()]
    return "\n".join(lines)
