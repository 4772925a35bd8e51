"""What is believed of a system before its history is read: its nameplates, and the habits of buildings.

A parameter that the history says little about stays near its prior. That is why ordinary operation is
enough to start from.
"""

import numpy as np

from edge_agent.building.parameters import (
    HARMONICS,
    AirHandlerModel,
    BuildingModel,
    ChillerModel,
    Crowd,
    HeatSourceModel,
    Tracer,
    TracerName,
    ZoneModel,
)
from edge_agent.building.psychrometrics import AIR_KWH_PER_M3_K
from edge_agent.building.record import Record
from edge_agent.control.presets import OUTDOOR_CO2_PPM, PERSON_CO2_M3H, USUAL_DWELL_H
from edge_agent.control.system import System
from edge_agent.core.channels import WEATHER
from training.identification.fitting import Key, Prior, rms

Priors = dict[Key, Prior]

USUAL_CHANGES, USUAL_LEAKAGE = 3.0, 0.2  # an hour
USUAL_FAN_KW_PER_M3S = 2.0
USUAL_KW_PER_M3 = 0.003  # of the plant's mean power
USUAL_K_PER_H = 30.0  # how fast plant with no nameplate is trusted to move its zone's air
PERSON_KW, PERSON_WATER_GH = 0.08, 70.0
# The lag in hours, the throttling range in kelvin, and how far above the set-point the heating starts.
EMITTERS = {
    "air": (Prior(0.02, 0.1), Prior(0.1, 0.5), None),
    "radiators": (Prior(0.15, 0.2), Prior(0.3, 0.7), None),
    "floor": (Prior(3.0, 1.5, 0.6, 12), Prior(2.0, 1.0, 0.3), Prior(1.0, 0.5)),
}


def outline(system: System, record: Record, station: str | None) -> tuple[BuildingModel, Priors]:
    """The model's shape, and a prior for each parameter that is to be fitted."""
    zones: dict[str, ZoneModel] = {}
    priors: Priors = {}
    for name in system.zones:
        zones[name], own = _zone(system, record, name)
        priors |= {("zones", name, *key): prior for key, prior in own.items()}
    handlers, chillers, sources = {}, {}, {}
    for name in system.air_handlers:
        handlers[name], own = _air_handler(system, name, zones)
        priors |= {("air_handlers", name, *key): prior for key, prior in own.items()}
    for name in system.chillers:
        chillers[name], own = _chiller(system, name, zones)
        priors |= {("chillers", name, *key): prior for key, prior in own.items()}
    for name, source in system.heat_sources.items():
        rated, pump = source.rated_efficiency, source.kind == "heat-pump"
        sources[name] = HeatSourceModel(burns_fuel=source.burns_fuel, efficiency=rated)
        priors["heat_sources", name, "efficiency"] = Prior(rated, (0.15 if pump else 0.03) * rated, 0.3)
        if pump:
            priors["heat_sources", name, "efficiency_per_k"] = Prior(0.02, 0.01, 0, 0.04)
    size = sum(zone.air_kwh_per_k for zone in zones.values())
    if np.isfinite(record.plant_kw).any():
        priors["standby_kw",] = Prior(0.01 * size, size)
    if any(zone.crowd for zone in zones.values()):
        priors["outdoor_co2_ppm",] = Prior(OUTDOOR_CO2_PPM, 15, 300, 600)
    model = BuildingModel(
        station=station,
        trained_from=record.grid.start,
        trained_until=record.grid.end,
        zones=zones,
        air_handlers=handlers,
        chillers=chillers,
        heat_sources=sources,
        usual_irradiance=_usual_irradiance(record),
    )
    return model, priors


def _usual_irradiance(record: Record) -> tuple[float, ...]:
    irradiance, hours = record.grid["irradiance"], record.utc_hour.astype(int)
    known = np.isfinite(irradiance)
    sums, counts = np.bincount(hours[known], irradiance[known], 24), np.bincount(hours[known], minlength=24)
    return tuple((sums / counts.clip(1)).tolist())


def _volume_m3(system: System, record: Record, name: str) -> float:
    """Without a nameplate it is a first guess. With no meter either, it cancels out of every choice."""
    if volume := system.zones[name].plant.volume_m3:
        return volume
    if airflow := system.airflow_m3s(name):
        return airflow * 3600 / USUAL_CHANGES
    return (
        max(rms(record.plant_kw) / USUAL_KW_PER_M3 / len(system.zones), 100)
        if rms(record.plant_kw)
        else 10_000
    )


def _zone(system: System, record: Record, name: str) -> tuple[ZoneModel, Priors]:
    plant, links, window = system.zones[name].plant, system.links[name], record.places[name]
    volume, airflow = _volume_m3(system, record, name), system.airflow_m3s(name)
    size = volume * AIR_KWH_PER_M3_K
    changes = USUAL_CHANGES if airflow is None else airflow * 3600 / volume
    rated = airflow is not None and plant.volume_m3 is not None
    per_crowd = PERSON_KW / PERSON_CO2_M3H * volume / 1e6
    named = {
        "air_kwh_per_k": Prior(
            size, size * (1 if rms(record.plant_kw) and not plant.volume_m3 else 0.01), size / 50
        ),
        "supply_changes": Prior(changes, changes * (0.07 if rated else 1), 0.05) if changes else None,
        "leakage": Prior(USUAL_LEAKAGE, 0.3),
        "furnishing": Prior(2.0, 2, 0.8),
        "envelope_kw_per_k": Prior(0.2 * size, 0.4 * size),
        "mass_kw_per_k": Prior(3 * size, 3 * size, 0.02 * size),
        "mass_lag_h": Prior(25, 15, 2, 80),
        "mass_outdoor_share": Prior(0.12, 0.1, 0, 0.6),
        "open_kw": Prior(2 * size, 4 * size) if np.ptp(window["is_open"]) else None,
        "sun_kw": Prior(0, 10 * size) if record.grid.has("irradiance") else None,
        "crowd_kw": Prior(per_crowd, 0.5 * per_crowd) if window.has("co2") else None,
        "sensor_offset_k": Prior(0, 1.5, -6, 6),
    }
    named |= _heating(system, name, size) | _cooling(system, name, size)
    priors: Priors = {(key,): prior for key, prior in named.items() if prior}
    priors |= {
        ("daily_kw", index): Prior(0, (10 if index < 3 else 4) * size, -np.inf)
        for index in range(2 * HARMONICS + 1)
    }
    tracers: dict[TracerName, Tracer] = {}
    crowd = None
    if window.has("co2"):
        tracers["co2"] = Tracer(crowd=1.0)
        crowd, crowd_priors = _crowd(record, name, changes)
        priors |= crowd_priors
    if window.has("humidity") and record.places[WEATHER].has("outdoor_humidity"):
        breath = PERSON_WATER_GH / PERSON_CO2_M3H / 1.2e6
        tracers["humidity_ratio"] = Tracer()
        priors["tracers", "humidity_ratio", "steady"] = Prior(0, 0.3, -np.inf)
        priors["tracers", "humidity_ratio", "crowd"] = Prior(breath, breath)
    fixed = {
        "supply_changes": 0.0,
        "door_leakage": 0.0,
        "crowd_kw": 0.0,
        "mixing_h": record.step_h / 2,
        "daily_kw": (0.0,) * (2 * HARMONICS + 1),
        "heating_kw": 0.0,
        "cooling_kw": 0.0 if plant.cooling_kw == 0 else USUAL_K_PER_H * size,
        "coil_c": 12.0,
        "coil_humidity_ratio": 8.2,
    }
    values = fixed | {key: prior.value for key, prior in named.items() if prior}
    parts = {"fan_needed": plant.fan_needed, "crowd": crowd, "tracers": tracers, **vars(links)}
    return ZoneModel.model_validate(values | parts), priors


def _capacity(rated_kw: float | None, size: float) -> Prior:
    """A nameplate is seldom exceeded."""
    if rated_kw is None:
        return Prior(USUAL_K_PER_H * size, USUAL_K_PER_H * size, size)
    return Prior(rated_kw, 0.2 * rated_kw, 0.2 * rated_kw, 1.1 * rated_kw)


def _heating(system: System, name: str, size: float) -> dict[str, Prior | None]:
    plant = system.zones[name].plant
    if plant.heating_kw == 0:
        return {}
    lag, band, lift = EMITTERS[plant.emitter]
    return {
        "heating_kw": _capacity(plant.heating_kw, size),
        "heating_lag_h": lag,
        "heating_band_k": band,
        "heating_lift_k": lift,
    }


def _cooling(system: System, name: str, size: float) -> dict[str, Prior | None]:
    """Of the zone's own coil, if it has one."""
    plant = system.zones[name].plant
    if plant.cooling_kw == 0 or system.air_handlers[system.links[name].air_handler].kind == "variable-volume":
        return {}
    return {
        "cooling_kw": _capacity(plant.cooling_kw, size),
        "cooling_band_k": Prior(0.1, 1.0),
        "coil_c": Prior(12, 2, 5, 18),
        "coil_humidity_ratio": Prior(8.2, 1.2, 5, 14),
    }


def _crowd(record: Record, name: str, changes: float) -> tuple[Crowd, Priors]:
    window = record.places[name]
    counter = "occupancy" if window.has("occupancy") else "passengers" if window.has("passengers") else None
    if not counter:
        return Crowd(counter=None, per_count=0, per_entry=0, dwell_h=USUAL_DWELL_H), {}
    removed = changes * np.nan_to_num(window["ventilation"]) + USUAL_LEAKAGE
    crowd = max(rms(removed * (record.measured(name, "co2") - OUTDOOR_CO2_PPM)), 1.0)
    per_count = crowd / max(rms(window[counter]), 1e-3) * (record.step_h if counter == "passengers" else 1)
    priors: Priors = {
        ("crowd", "per_count"): Prior(per_count, per_count),
        ("door_leakage",): Prior(0.1 / crowd, 0.3 / crowd),
    }
    if counter == "passengers":
        priors["crowd", "dwell_h"] = Prior(USUAL_DWELL_H, 0.3, 0, 3)
    return Crowd.model_validate(
        {"counter": counter, "per_count": per_count, "per_entry": 0, "dwell_h": USUAL_DWELL_H}
    ), priors


def _air_handler(system: System, name: str, zones: dict[str, ZoneModel]) -> tuple[AirHandlerModel, Priors]:
    settings, served = system.air_handlers[name], [zones[zone] for zone in system.on_handler(name)]
    airflow_m3s = sum(zone.supply_kw_per_k for zone in served) / AIR_KWH_PER_M3_K / 3600
    fan_kw = USUAL_FAN_KW_PER_M3S * airflow_m3s if settings.fan_kw is None else settings.fan_kw
    named = {"fan_linear_share": Prior(0.2, 0.2, 0, 1)}
    if fan_kw:
        named["fan_kw"] = Prior(fan_kw, fan_kw * (0.5 if settings.fan_kw is None else 0.1))
    mixes = settings.kind == "variable-volume"
    if mixes:
        given = settings.min_flow
        named |= {
            "fan_heat_k": Prior(0.7, 0.5),
            "min_flow": Prior(0.25, 0.1, 0.02, 1) if given is None else Prior(given, 0.02, 0, 1),
            "economiser_limit_c": Prior(21, 3, 5, 35),
            "preheat_c": Prior(12, 4, 0, 30),
            "usual_supply_c": Prior(14, 2, 8, 24),
            "coil_bypass": Prior(0.25, 0.08, 0.05, 0.6),
            "coil_humidity": Prior(92, 4, 70, 100),
        }
    model = AirHandlerModel(
        mixes=mixes,
        chiller=served[0].chiller,
        heat_source=served[0].heat_source,
        economiser=settings.economiser if mixes else "none",
        fan_kw=fan_kw,
        fan_linear_share=0.2,
    )
    return model, {(key,): prior for key, prior in named.items()}


def _chiller(system: System, name: str, zones: dict[str, ZoneModel]) -> tuple[ChillerModel, Priors]:
    settings = system.chillers[name]
    priors: Priors = {
        ("cop",): Prior(settings.cop, 0.15 * settings.cop, 0.3),
        ("cop_per_k",): Prior(0.02, 0.01, 0, 0.05),
    }
    rated_kw = settings.cooling_kw or sum(zone.cooling_kw for zone in zones.values() if zone.chiller == name)
    if settings.pump_kw or settings.cooling_kw:
        least_kw = 0.05 * rated_kw / settings.cop
        priors["running_kw",] = Prior(settings.pump_kw + least_kw, 0.3 * settings.pump_kw + 2 * least_kw)
        priors["cycling_kw",] = Prior(0.04 * rated_kw, 0.04 * rated_kw, 0.005 * rated_kw)
    if settings.water_range:
        priors["cop_per_water_k",] = Prior(0.025, 0.003, 0, 0.06)
    return ChillerModel(cop=settings.cop, cop_per_k=0.02), priors
