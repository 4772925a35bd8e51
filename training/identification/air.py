"""Fits how outdoor air enters the zone, and the balances of CO2 and dust."""

from itertools import product

import numpy as np

from edge_agent.building.estimator import Estimator, Inputs
from edge_agent.building.parameters import Air, Co2, Dust, DustName, ZoneModel
from edge_agent.building.psychrometrics import AIR_KWH_PER_M3_K
from edge_agent.control.presets import OUTDOOR_CO2_PPM, PERSON_CO2_M3H, USUAL_DWELL_H
from edge_agent.control.settings import Plant
from edge_agent.core.arrays import Flags, Floats
from training.identification.fitting import (
    NotIdentifiable,
    Prior,
    Values,
    block_means,
    estimate,
    rms,
)

USUAL_AIR = Air(changes=3.0, leakage=0.2, door_leakage=0, mixing_h=0)
MAX_DOUBT = 0.25  # of the air changes
LOAD_MEMORIES_H = (0.05, 0.1, 0.2, 0.5, 1.5, 4.0)
LEVEL_MEMORIES_H = (0.01, 0.04, 0.1, 0.2, 0.4, 0.7)


def rated_air(plant: Plant) -> Air | None:
    if not (plant.airflow_m3s and plant.volume_m3):
        return None
    return USUAL_AIR.model_copy(update={"changes": plant.airflow_m3s * 3600 / plant.volume_m3})


def fit_co2(model: ZoneModel, inputs: Inputs, plant: Plant, empty: Flags) -> ZoneModel:
    """With no counts, the crowd is known only while the zone is empty, so only those hours are used."""
    counter = next((name for name in ("occupancy", "passengers") if inputs.window.has(name)), None)
    priors = _co2_priors(model.air, inputs, counter, rated=rated_air(plant) is not None)
    block = max(1, 1800 // inputs.window.step_s)

    def built(values: Values) -> tuple[ZoneModel, Co2]:
        air = Air(**{name: values.get(name, 0.0) for name in Air.model_fields})
        co2 = Co2.model_validate(
            {name: values.get(name, 0.0) for name in Co2.model_fields} | {"counter": counter}
        )
        return model.model_copy(update={"air": air, "co2": co2}), co2

    def residuals(values: Values) -> list[Floats]:
        candidate, co2 = built(values)
        balances = Estimator(candidate, inputs)
        unexplained = balances.co2_residual(co2, balances.counted(co2))
        return [block_means(np.where(empty | bool(counter), unexplained, np.nan), block)]

    try:
        found = estimate("CO2", residuals, priors, rows_alike=4)
        values, doubt = found.values, found.errors["changes"]
    except NotIdentifiable:
        values, doubt = {name: prior.value for name, prior in priors.items()}, priors["changes"].spread
    if doubt > MAX_DOUBT * values["changes"]:
        raise NotIdentifiable(
            "CO2 does not show how much air the fan brings in; set plant.airflow_m3s and volume_m3"
        )
    return _with_filters(*built(values), inputs)


def _co2_priors(air: Air, inputs: Inputs, counter: str | None, rated: bool) -> dict[str, Prior]:
    priors = {
        "changes": Prior(air.changes, air.changes * (0.1 if rated else 1), 0.05),
        "leakage": Prior(air.leakage, 0.3),
        "outdoor_ppm": Prior(OUTDOOR_CO2_PPM, 15, 300, 600),
        "mixing_h": Prior(inputs.step_h / 2, inputs.step_h * (0.3 if counter else 0.01)),
    }
    if not counter:
        return priors
    removed = (air.changes * inputs["ventilation"] + air.leakage) * (inputs.co2 - OUTDOOR_CO2_PPM)
    crowd = max(rms(removed), 1.0)
    per_count = (
        crowd / max(rms(inputs.window[counter]), 1e-3) * (inputs.step_h if counter == "passengers" else 1)
    )
    return priors | {
        "per_count": Prior(per_count, per_count),
        "dwell_h": Prior(USUAL_DWELL_H, 0.3, 0, 3),
        "door_leakage": Prior(0.1 / crowd, 0.3 / crowd),
    }


def with_entries(model: ZoneModel) -> Co2 | None:
    """Adds what an expected passenger breathes out. Uncounted entries stay the usual time."""
    if not (co2 := model.co2):
        return None
    if co2.counter == "passengers":
        return co2.model_copy(update={"per_entry": co2.per_count})
    volume = model.heat.air_kwh_per_k / AIR_KWH_PER_M3_K
    per_person = co2.per_count or PERSON_CO2_M3H * 1e6 / volume
    return co2.model_copy(update={"per_entry": per_person * USUAL_DWELL_H, "dwell_h": USUAL_DWELL_H})


def _with_filters(model: ZoneModel, co2: Co2, inputs: Inputs) -> ZoneModel:
    """Choose the smoothing that best predicts the next reading, and measure the error that is left."""

    def surprises(tuned: Co2) -> tuple[Floats, Floats]:
        balances = Estimator(model.model_copy(update={"co2": tuned}), inputs)
        counted = np.nan_to_num(balances.counted(tuned))
        crowd = counted + np.roll(balances.crowd - counted, 1)
        rise = balances.co2_rise(tuned, crowd)
        level = np.roll(balances.co2_level(tuned), 1) + rise * inputs.step_h
        return inputs.co2 - level + model.air.mixing_h * balances.mixed(rise), balances.crowd

    choices = [
        co2.model_copy(update={"load_memory_h": load, "level_memory_h": level, "level_error_ppm": 1e4})
        for load, level in product(LOAD_MEMORIES_H, LEVEL_MEMORIES_H)
    ]
    best = min(choices, key=lambda choice: rms(surprises(choice)[0]))
    surprise, crowd = surprises(best)
    # A steady Kalman filter with gain k has an error variance of k (1 - k) times its surprises'.
    gain = inputs.step_h / (inputs.step_h + best.level_memory_h)
    errors = {
        "level_error_ppm": rms(surprise) * float(np.sqrt(gain * (1 - gain / 2))),
        "load_error": rms(np.diff(crowd)) / max(rms(crowd), 1.0),
    }
    return model.model_copy(update={"co2": best.model_copy(update=errors)})


def fit_dust(model: ZoneModel, inputs: Inputs, name: DustName) -> Dust:
    balances, level = Estimator(model, inputs), max(rms(inputs.window[name]), 1.0)
    follows_outdoor = inputs.window.has("outdoor_pm25")
    share = 1.0 if follows_outdoor else level
    priors = {
        "supply_share": Prior(0.5 * share, share),
        "leak_share": Prior(share, share),
        "settling": Prior(0.5, 2),
        "crowd": Prior(0.1 * level / max(rms(balances.crowd), 1.0), level / max(rms(balances.crowd), 1.0)),
    }

    def unexplained(values: Values) -> Floats:
        return balances.dust_residual(name, Dust(follows_outdoor=follows_outdoor, error=0, **values))

    block = max(1, 1800 // inputs.window.step_s)
    values = estimate(
        name, lambda values: [block_means(unexplained(values), block)], priors, rows_alike=4
    ).values
    return Dust(
        follows_outdoor=follows_outdoor, error=rms(unexplained(values)) * inputs.step_h / level, **values
    )
