"""Fitting a building model so that its runs of a few hours match the air and the meters, and judging it.

Each measured channel gives one series of errors, in half-hour means. fitting.py weighs them against each
other and against the priors.
"""

import numpy as np

from edge_agent.building.estimator import Estimator
from edge_agent.building.parameters import BuildingModel, Validation
from edge_agent.building.record import Record
from edge_agent.core.arrays import Flags, Floats, Quantity
from edge_agent.core.smoothing import smooth
from training.identification.fitting import (
    Estimate,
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
from training.identification.prediction import Predictions, Runs, coarsened
from training.identification.priors import Priors

RUN_S, BLOCK_S, JUDGED_AHEAD_S = 4 * 3600, 1800, 2 * 3600
ROWS_ALIKE = 6
MAX_TRIAL_STEPS = 2_000_000  # parameters times zones times steps, which bounds the time and memory of a fit
# The least scatter that each channel is credited with. Power has a share of its mean instead.
NOISE = {
    "temperature": 0.1,
    "humidity_ratio": 0.1,
    "co2": 15.0,
    "supply_air": 0.015,
    "outdoor_air": 0.015,
    "supply_temperature": 0.3,
}
POWER_NOISE = 0.03
EMPTY_AFTER_H = 1.0


class ModelFit:
    """Beside the model's own parameters it fits two kinds that are then forgotten: each mass's first
    temperature, and the other load on a meter whose plant has no sub-meter.
    """

    def __init__(self, shape: BuildingModel, priors: Priors, record: Record) -> None:
        self.record = coarse = coarsened(record)
        self._shape, self._own = (
            with_values(shape, {key: prior.value for key, prior in priors.items()}),
            set(priors),
        )
        self._priors = priors | {("first_mass_k", name): Prior(0, 2, -np.inf) for name in shape.zones}
        self.complete = np.isfinite(sum(coarse.held(name, "temperature") for name in shape.zones))
        self._other_shapes = other_load_shapes(coarse, list(shape.zones))
        typical_kw = rms(coarse.places[coarse.meter]["power_kw"])
        for index in range(len(self._other_shapes)):
            self._priors["other_kw", index] = Prior(
                0, typical_kw * (1 if index < 3 else 0.02), 0 if index < 3 else -np.inf
            )
        # With no counts the crowd is known only through CO2, so CO2 tells of the airflow only in empty hours.
        uncounted = [name for name, zone in shape.zones.items() if zone.crowd and not zone.crowd.counter]
        guessed = Estimator(self._shape, coarse).crowds if uncounted else {}
        self._empty = {
            name: smooth(coarse.places[name]["is_open"], 1.0, _steps(coarse, EMPTY_AFTER_H * 3600) + 1) == 0
            for name in uncounted
        }
        self._crowds = {name: np.nan_to_num(guessed[name]).clip(0) * ~self._empty[name] for name in uncounted}

    def model(self, values: Values) -> BuildingModel:
        return with_values(self._shape, {key: value for key, value in values.items() if key in self._own})

    def _runs(self, chosen: Flags, length_s: int, every_s: int) -> Runs:
        steps = _steps(self.record, length_s)
        firsts = np.arange(1, chosen.size - steps + 1, _steps(self.record, every_s))
        whole = (chosen & self.complete)[firsts[:, None] + np.arange(steps)].all(axis=1)
        return Runs(self.record, firsts[whole & self.complete[firsts - 1]], steps, self._crowds)

    def _predict(self, runs: Runs, values: Values) -> Predictions:
        predictions = runs.predict(
            self.model(values), {name: values["first_mass_k", name] for name in self._shape.zones}
        )
        if self._other_shapes:
            other_kw: Quantity = sum(
                values["other_kw", index] * shape for index, shape in enumerate(self._other_shapes)
            )
            predictions[self.record.meter, "power_kw"] = predictions[
                self.record.meter, "plant_kw"
            ] + runs.cut(other_kw)
        return predictions

    def estimate(self, chosen: Flags, start: dict[Key, float], passes: int) -> Estimate:
        # The runs start at ever different hours, so that no time of day is always the first.
        runs = self._runs(chosen, RUN_S, RUN_S + 900)
        room = MAX_TRIAL_STEPS // (len(self._priors) * len(self._shape.zones) * runs.steps)
        runs = Runs(
            runs.record, runs.firsts[:: -(-runs.firsts.size // max(room, 30)) or 1], runs.steps, runs.crowds
        )

        def residuals(values: Values) -> list[Residual]:
            model, predictions = self.model(values), self._predict(runs, values)
            order = sorted(predictions, key=lambda key: key[1] != "temperature")
            return [part for key in order if (part := self._residual(runs, model, *key, predictions[key]))]

        return estimate("heat", residuals, self._priors, ROWS_ALIKE, start, passes)

    def _residual(
        self, runs: Runs, model: BuildingModel, place: str, channel: str, predicted: Floats
    ) -> Residual | None:
        measured: Quantity = runs.measured(model, place, channel)
        if channel == "supply_temperature":  # still air in a duct says nothing
            measured = np.where(runs.cut(self.record.held(place, "ventilation")) > 0.04, measured, np.nan)
        if channel == "co2" and place in self._empty:
            measured = np.where(
                np.logical_and.accumulate(runs.cut(self._empty[place]), axis=-1), measured, np.nan
            )
        if not np.nansum(np.abs(measured)):
            return None
        errors = block_means(measured - predicted, _steps(self.record, BLOCK_S))
        return Residual(
            errors.reshape(*errors.shape[:-2], -1), NOISE.get(channel) or POWER_NOISE * rms(measured)
        )

    def validate(self, values: Values, unseen: Flags) -> Validation:
        runs = self._runs(unseen, JUDGED_AHEAD_S, BLOCK_S)
        if not runs.firsts.size:
            raise NotIdentifiable("no day has two hours of readings on end")
        model, predictions, meter = self.model(values), self._predict(runs, values), self.record.meter
        errors, persistence, foreseen = {}, {}, runs.corrected_temperatures(model)
        for name in model.zones:
            ends = runs.measured(model, name, "temperature")[:, -1]
            errors[name] = _mean_size(ends - foreseen[name])
            persistence[name] = _mean_size(ends - self.record.held(name, "temperature")[runs.firsts - 1])
        missed_kw = flat_kw = size_kw = 0.0
        for channel in ("power_kw" if self._other_shapes else "plant_kw", "fuel_kw"):
            error = (runs.measured(model, meter, channel) - predictions[meter, channel]).mean(axis=-1)
            if np.isfinite(error).any():
                measured = runs.measured(model, meter, channel).mean(axis=-1)
                missed_kw += _mean_size(error)
                flat_kw += _mean_size(measured - np.nanmean(measured))
                size_kw += _mean_size(predictions[meter, "fuel_kw" if channel == "fuel_kw" else "plant_kw"])
        return Validation(
            days=(unseen & self.complete).sum() * self.record.step_h / 24,
            temperature_k=errors,
            persistence_k=persistence,
            power_share=missed_kw / size_kw if size_kw else None,
            flat_power_share=flat_kw / size_kw if size_kw else None,
        )


def _steps(record: Record, seconds: float) -> int:
    return max(round(seconds / record.grid.step_s), 1)


def _mean_size(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.abs(known).mean()) if known.size else 0.0


def other_load_shapes(record: Record, zones: list[str]) -> list[Floats]:
    """What lamps, shops and escalators follow: nothing, the hours, the passengers, and a little the clock."""
    if np.isfinite(record.plant_kw).any() or not record.places[record.meter].has("power_kw"):
        return []
    is_open = np.max([record.places[name]["is_open"] for name in zones], axis=0)
    entries = np.nan_to_num(
        np.sum(
            [record.held(name, "passengers") for name in zones if record.places[name].has("passengers")]
            or [is_open * 0],
            axis=0,
        )
    )
    angle = record.utc_hour * (2 * np.pi / 24)
    return [np.ones(is_open.size), is_open, entries / max(entries.max(), 1.0), np.cos(angle), np.sin(angle)]
