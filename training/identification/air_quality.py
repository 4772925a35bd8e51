"""What is fitted once the flows are known: each dust's balance, and the filters of the CO2 sensor."""

from itertools import product

import numpy as np

from edge_agent.building import equations
from edge_agent.building.estimator import Estimator
from edge_agent.building.parameters import DUSTS, BuildingModel, Crowd, Tracer, TracerName
from edge_agent.building.psychrometrics import AIR_KWH_PER_M3_K
from edge_agent.building.record import Record
from edge_agent.control.presets import PERSON_CO2_M3H, USUAL_DWELL_H
from edge_agent.core.arrays import Floats
from edge_agent.core.smoothing import smooth
from training.identification.fitting import (
    Key,
    NotIdentifiable,
    Prior,
    Residual,
    Values,
    block_means,
    estimate,
    rms,
    with_values,
)

LOAD_MEMORIES_H = (0.05, 0.1, 0.2, 0.5, 1.5, 4.0)
LEVEL_MEMORIES_H = (0.01, 0.04, 0.1, 0.2, 0.4, 0.7)
BLOCK_S = 1800


def with_air_quality(model: BuildingModel, record: Record) -> BuildingModel:
    estimator = Estimator(model, record)
    for name, zone in model.zones.items():
        if zone.crowd:
            crowd = _with_entries(_with_filters(estimator, name, zone.crowd), zone.air_kwh_per_k)
            model = with_values(model, {("zones", name, "crowd"): crowd})
    # A zone's dust comes back in its neighbours' supply air, so all are in place before any is fitted.
    blank = Tracer(follows_outdoor=record.grid.has("outdoor_pm25"))
    dusty = [(name, dust) for name, dust in product(model.zones, DUSTS) if record.places[name].has(dust)]
    tracers = {name: dict(zone.tracers) for name, zone in model.zones.items()}
    for name, dust in dusty:
        tracers[name][dust] = blank
    estimator = Estimator(
        with_values(model, {("zones", name, "tracers"): dict(each) for name, each in tracers.items()}), record
    )
    for name, dust in dusty:
        try:
            tracers[name][dust] = _fit_dust(estimator, name, dust, blank)
        except NotIdentifiable:  # the planner does without it
            del tracers[name][dust]
    return with_values(model, {("zones", name, "tracers"): each for name, each in tracers.items()})


def _with_entries(crowd: Crowd, air_kwh_per_k: float) -> Crowd:
    """Adds what an expected passenger breathes out. Uncounted entries stay the usual time."""
    if crowd.counter == "passengers":
        return crowd.model_copy(update={"per_entry": crowd.per_count})
    per_person = crowd.per_count or PERSON_CO2_M3H * 1e6 * AIR_KWH_PER_M3_K / air_kwh_per_k
    return crowd.model_copy(update={"per_entry": per_person * USUAL_DWELL_H, "dwell_h": USUAL_DWELL_H})


def _with_filters(estimator: Estimator, name: str, crowd: Crowd) -> Crowd:
    """Choose the smoothing that best predicts the next reading, and measure the error that is left."""
    step_h, counted = estimator.record.step_h, estimator.counted[name]
    mixing_h = estimator.model.zones[name].mixing_h

    def innovations(tuned: Crowd) -> tuple[Floats, Floats]:
        generation = estimator.co2_generation(name, tuned)
        foreseen = counted + np.roll(generation - counted, 1)
        rise = estimator.tracer_rate(name, "co2", foreseen, foreseen)
        level = np.roll(estimator.co2_level(name, tuned, generation), 1) + rise * step_h
        return estimator.record.measured(name, "co2") - level + mixing_h * smooth(
            rise, mixing_h / step_h
        ), generation

    choices = [
        crowd.model_copy(update={"load_memory_h": load, "level_memory_h": level, "level_error_ppm": 1e4})
        for load, level in product(LOAD_MEMORIES_H, LEVEL_MEMORIES_H)
    ]
    best = min(choices, key=lambda choice: rms(innovations(choice)[0]))
    innovation, generation = innovations(best)
    # A steady Kalman filter with gain k has an error variance of k (1 - k) times its innovations'.
    gain = step_h / (step_h + best.level_memory_h)
    errors = {
        "level_error_ppm": rms(innovation) * float(np.sqrt(gain * (1 - gain / 2))),
        "load_error": rms(np.diff(generation)) / max(rms(generation), 1.0),
    }
    return best.model_copy(update=errors)


def _fit_dust(estimator: Estimator, name: str, dust: TracerName, blank: Tracer) -> Tracer:
    record, zone = estimator.record, estimator.model.zones[name]
    crowd, is_open = np.nan_to_num(estimator.crowds[name]), record.places[name]["is_open"]
    level = max(rms(record.places[name][dust]), 1.0)
    share, per_crowd = 1.0 if blank.follows_outdoor else level, level / max(rms(crowd), 1.0)
    priors: dict[Key, Prior] = {
        ("supply_share",): Prior(0.5 * share, share),
        ("leak_share",): Prior(share, share),
        ("settling",): Prior(0.5, 2),
        ("crowd",): Prior(0.1 * per_crowd, per_crowd),
        ("while_open",): Prior(0, level),
    }
    # Outdoor air and return air pass the same filter, which only outdoor PM2.5 can show apart from settling.
    same_filter = dust == "pm25" and blank.follows_outdoor
    if estimator.model.air_handlers[zone.air_handler].mixes and not same_filter:
        priors["recirculated",] = Prior(0.7, 0.25, 0, 1)

    def built(values: Values) -> Tracer:
        filtered: Values = (
            {("recirculated",): np.minimum(values["supply_share",], 1.0)} if same_filter else {}
        )
        return with_values(blank, values | filtered)

    def missed(values: Values) -> Floats:
        tracer = built(values)
        rate = estimator.tracer_rate(
            name, dust, equations.tracer_source(tracer, is_open, crowd), crowd, tracer
        )
        return np.diff(record.places[name][dust], prepend=np.nan) / record.step_h - rate

    block = max(1, BLOCK_S // record.grid.step_s)
    found = estimate(
        dust, lambda values: [Residual(block_means(missed(values), block), 0.01)], priors, rows_alike=4
    )
    return built(found.values | {("error",): rms(missed(found.values)) * record.step_h / level})
