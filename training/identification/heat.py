"""Fits the heat balance together with the water balance, since the cooling coil serves both."""

import numpy as np

from edge_agent.building.estimator import Estimator, Inputs
from edge_agent.building.parameters import Air, Heat, Moisture, PlantParameters, ZoneModel
from edge_agent.building.psychrometrics import AIR_KWH_PER_M3_K, humidity_ratio
from edge_agent.control.presets import PERSON_CO2_M3H
from edge_agent.control.settings import Plant
from edge_agent.core.arrays import Floats
from training.identification.fitting import Estimate, Prior, Values, block_means, estimate, rms

USUAL_FAN_KW_PER_M3S = 2.0
HARMONICS = 3  # of the daily gains
PERSON_KW = 0.08
PERSON_WATER_GH = 70.0


def first_model(air: Air, inputs: Inputs, plant: Plant) -> ZoneModel:
    """What the nameplates and the habits of buildings suggest, before any fitting."""
    priors = _priors(air, inputs, plant, crowd=0)
    return _built(air, inputs, {name: prior.value for name, prior in priors.items()})


def fit_heat(model: ZoneModel, inputs: Inputs, plant: Plant) -> tuple[ZoneModel, Estimate]:
    crowd = Estimator(model, inputs).crowd
    block = max(1, 1800 // inputs.window.step_s)

    def built(values: Values) -> ZoneModel:
        return _built(model.air, inputs, values).model_copy(update={"co2": model.co2})

    def residuals(values: Values) -> list[Floats]:
        balances = Estimator(candidate := built(values), inputs, crowd, values["first_mass_k"])
        unit = _measured_unit(candidate, inputs)
        parts = [balances.heat_residual / unit]
        if candidate.moisture:
            parts.append(balances.water_residual(candidate.moisture))
        if candidate.plant.metered:
            parts.append(np.where(inputs.idle, balances.plant_heat, np.nan) / unit)
        return [block_means(part, block) for part in parts]

    found = estimate("heat", residuals, _priors(model.air, inputs, plant, rms(crowd)), rows_alike=6)
    return built(found.values), found


def _measured_unit(model: ZoneModel, inputs: Inputs) -> Floats | float:
    """Residuals are counted in what was measured: kW of electricity, or else kelvin an hour.

    Counted in heat, they could be made small by shrinking the COP and the building together.
    """
    if not model.plant.metered:
        return model.heat.air_kwh_per_k * model.heat.furnishing
    return np.where(inputs.nearer_heating, *model.plant.cops(inputs["outdoor_temperature"]))


def _priors(air: Air, inputs: Inputs, plant: Plant, crowd: float) -> dict[str, Prior]:
    volume = plant.volume_m3 or _guessed_volume(air, inputs, plant)
    size = volume * AIR_KWH_PER_M3_K
    fan = USUAL_FAN_KW_PER_M3S * air.changes * volume / 3600 if plant.fan_kw is None else plant.fan_kw
    heating_cop, metered = plant.heating_cop or plant.cop, inputs.window.has("power_kw")
    per_crowd = PERSON_KW / PERSON_CO2_M3H * volume / 1e6
    breath = PERSON_WATER_GH / PERSON_CO2_M3H / 1.2e6
    return {
        "air_kwh_per_k": Prior(size, size * (1 if metered and not plant.volume_m3 else 0.02), size / 50),
        "furnishing": Prior(1.5, 2, 0.8),
        "envelope_kw_per_k": Prior(0.2 * size, 0.4 * size),
        "mass_kw_per_k": Prior(2 * size, 3 * size, 0.02 * size),
        "mass_lag_h": Prior(30, 20, 2, 80),
        "mass_outdoor_share": Prior(0.15, 0.1, 0, 0.6),
        "first_mass_k": Prior(0, 3, -np.inf),
        "crowd_kw": Prior(per_crowd, per_crowd * (0.5 if crowd else 1e-3)),
        **{f"daily_{index}": Prior(0, 10 * size, -np.inf) for index in range(2 * HARMONICS + 1)},
        "standby_kw": Prior(0.01 * size, 5 * size),
        "fan_kw": Prior(fan, 0.01 + fan * (0.5 if plant.fan_kw is None else 0.1)),
        "fan_linear_share": Prior(0.2, 0.2, 0, 1),
        "cooling_cop": Prior(plant.cop, 0.15 * plant.cop, 0.3),
        "cooling_cop_per_k": Prior(0.02, 0.01, 0, 0.05),
        "heating_cop": Prior(heating_cop, 0.15 * heating_cop, 0.3),
        "heating_cop_per_k": Prior(0.015, 0.01, 0, 0.04),
        "coil_c": Prior(12, 2, 5, 18),
        "coil_humidity": Prior(93, 3, 80, 100),
        "steady_water": Prior(0, 0.3, -np.inf),
        "crowd_water": Prior(breath, breath),
    }


def _guessed_volume(air: Air, inputs: Inputs, plant: Plant) -> float:
    """Only a starting point. With no meter it sets a scale that cancels out of every choice."""
    if plant.airflow_m3s:
        return plant.airflow_m3s * 3600 / air.changes
    usual_kw_per_m3 = 0.003
    return (
        max(rms(inputs.window["power_kw"]) / usual_kw_per_m3, 100)
        if inputs.window.has("power_kw")
        else 10_000
    )


def _built(air: Air, inputs: Inputs, values: Values) -> ZoneModel:
    angles = np.outer(np.arange(1, HARMONICS + 1), np.arange(24)) * 2 * np.pi / 24
    shapes = np.vstack([np.ones(24), np.cos(angles), np.sin(angles)])
    daily = np.array([values[f"daily_{index}"] for index in range(len(shapes))]) @ shapes
    known = {**values, "daily_kw": daily.tolist(), "metered": inputs.window.has("power_kw")}
    known["coil_humidity_ratio"] = float(humidity_ratio(values["coil_c"], values["coil_humidity"]))
    humid = inputs.window.has("humidity") and inputs.window.has("outdoor_humidity")
    return ZoneModel(
        air=air,
        heat=Heat.model_validate({name: known[name] for name in Heat.model_fields}),
        plant=PlantParameters.model_validate({name: known[name] for name in PlantParameters.model_fields}),
        moisture=Moisture(steady=values["steady_water"], crowd=values["crowd_water"]) if humid else None,
    )
