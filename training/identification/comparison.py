"""Whether a new building model predicts better than the one in service, on days that neither has seen.

Both simulate the same two-hour runs, one from every half hour, given the set-points, the weather and the
counts. Each measure is a mean absolute error: of a zone's air at the end of a run, and of the meters over
it. The new model wins if the mean of its errors, as ratios to the old one's, is clearly under 1.
"""

from dataclasses import dataclass

import numpy as np

from edge_agent.building.estimator import Estimator
from edge_agent.building.parameters import BuildingModel
from edge_agent.building.record import Record
from edge_agent.core.arrays import Floats
from training.identification.model_fit import BLOCK_S, JUDGED_AHEAD_S, other_load_shapes
from training.identification.prediction import SIMULATED, Predictions, Runs, coarsened

MIN_GAIN = 0.02  # less is noise, and not worth a change of model
MAX_LOSS = 0.25  # on any one measure
# Added to both errors, so that a difference within a sensor's noise decides nothing.
NOISE = {"temperature": 0.05, "humidity_ratio": 0.05, "co2": 10.0}
POWER_NOISE = 0.02  # of the plant's mean


@dataclass(frozen=True)
class Verdict:
    wins: bool
    why: str


def compare(candidate: BuildingModel, rival: BuildingModel, history: Record, start: int) -> Verdict:
    """The runs begin at `start`. The history before it gives the temperature of the mass."""
    record = coarsened(history)
    (new, size_kw), (old, _) = _errors(candidate, record, start), _errors(rival, record, start)
    noise = NOISE | {"power": POWER_NOISE * size_kw + 1e-6}
    change = {name: (new[name] + noise[name]) / (old[name] + noise[name]) - 1 for name in new if name in old}
    if "temperature" not in new:
        return Verdict(False, "no run of two hours could be scored")
    if "temperature" not in old:
        return Verdict(True, "the model in service needs readings that the zones no longer have")
    mean = float(np.mean(list(change.values())))
    figures = f"error {mean:+.1%} ({', '.join(f'{name} {part:+.1%}' for name, part in change.items())})"
    if max(change.values()) > MAX_LOSS:
        return Verdict(False, f"{figures}, but no measure may lose over {MAX_LOSS:.0%}")
    # The optimiser stands down while a zone's sensors are not those that its model was fitted with.
    if _suits(candidate, record, start) and not _suits(rival, record, start):
        return Verdict(True, f"{figures}, and it suits the sensors that the zones have now")
    if mean > -MIN_GAIN:
        return Verdict(False, f"{figures}, short of the {MIN_GAIN:.0%} gain needed")
    return Verdict(True, figures)


def _suits(model: BuildingModel, record: Record, start: int) -> bool:
    """Whether it balances CO2 in just the zones that measure it, and water in none that does not."""
    lately = record.between(start, record.grid.end)
    return all(
        lately.places[name].has("co2") == bool(zone.crowd)
        and (
            "humidity_ratio" not in zone.tracers
            or (lately.places[name].has("humidity") and lately.grid.has("outdoor_humidity"))
        )
        for name, zone in model.zones.items()
    )


def _errors(model: BuildingModel, record: Record, start: int) -> tuple[dict[str, float], float]:
    """Each measure that has readings, as a mean over the zones; and the plant's mean power."""
    runs = _runs(model, record, start)
    if not runs.firsts.size:
        return {}, 0.0
    predictions, errors = runs.predict(model), {}
    for channel in ("temperature", *SIMULATED):
        zones = [name for name in model.zones if (name, channel) in predictions]
        missed = [(runs.measured(model, name, channel) - predictions[name, channel])[:, -1] for name in zones]
        errors[channel] = _mean_size(np.array(missed))
    missed_kw = [_mean_size(each) for each in _missed_kw(runs, model, predictions)]
    errors["power"] = float(np.nansum(missed_kw)) if np.isfinite(missed_kw).any() else np.nan
    size_kw = _mean_size(predictions[record.meter, "plant_kw"] + predictions[record.meter, "fuel_kw"])
    return {name: error for name, error in errors.items() if np.isfinite(error)}, size_kw


def _runs(model: BuildingModel, record: Record, start: int) -> Runs:
    grid = record.grid
    steps, every = (max(round(seconds / grid.step_s), 1) for seconds in (JUDGED_AHEAD_S, BLOCK_S))
    firsts = np.arange(max(-((grid.start - start) // grid.step_s), 1), grid.steps - steps + 1, every)
    uncounted = [name for name, zone in model.zones.items() if zone.crowd and not zone.crowd.counter]
    guessed = Estimator(model, record).crowds if uncounted else {}
    return Runs(record, firsts, steps, {name: np.nan_to_num(guessed[name]).clip(0) for name in uncounted})


def _missed_kw(runs: Runs, model: BuildingModel, predictions: Predictions) -> list[Floats]:
    """Electricity and fuel in each run. With no sub-meter, whatever other loads could explain is forgiven."""
    record, meter = runs.record, runs.record.meter
    shapes = other_load_shapes(record, list(model.zones))
    electric = (
        runs.measured(model, meter, "power_kw" if shapes else "plant_kw") - predictions[meter, "plant_kw"]
    ).mean(axis=-1)
    if shapes and (known := np.isfinite(electric)).any():
        columns = np.column_stack([runs.cut(shape).mean(axis=-1) for shape in shapes])
        electric = electric - columns @ np.linalg.lstsq(columns[known], electric[known])[0]
    return [electric, (runs.measured(model, meter, "fuel_kw") - predictions[meter, "fuel_kw"]).mean(axis=-1)]


def _mean_size(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.abs(known).mean()) if known.size else np.nan
