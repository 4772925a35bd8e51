"""A history as training examples: what the cascade saw at an origin, and what happened next.

The label at a lead of k steps is (x(k) − last) / (unit · √k), on the scale of features/past.py.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.features.builder import Features, build_features
from edge_agent.forecasting.features.past import KNOTS, from_model_scale, to_model_scale
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.lookback import reach_steps
from edge_agent.forecasting.models.manifest import Series
from edge_agent.forecasting.passengers import flow
from edge_agent.forecasting.raw_forecast import expected_entries

CHUNK = 128  # origins at a time, which keeps the work in the CPU's cache
INPUTS, SITE, WEIGHTS = slice(0, 6), 5, 7  # places in `Examples.rows()`


@dataclass(frozen=True)
class Examples:
    """The first two axes of each array are origins and targets."""

    origins: Ints
    features: Features
    changes: Singles  # (..., knots): the labels; 0 where unknown
    weights: Singles  # the same shape; 0 where unknown

    def __getitem__(self, chosen: Ints) -> "Examples":
        features = Features(*(each[chosen] for each in vars(self.features).values()))
        return Examples(self.origins[chosen], features, self.changes[chosen], self.weights[chosen])

    def rows(self) -> list[Singles]:
        """The network's inputs, the changes and the weights, with a row for each origin and target."""
        arrays = (*self.features.inputs, self.changes, self.weights)
        return [each.reshape(-1, *each.shape[2:]) for each in arrays]


def series_of(history: Window, name: str) -> Series:
    """The mean, standard deviation and volatility that a bundle records, on the model's scale."""
    values = to_model_scale(name, history[name])
    known = values[~np.isnan(values)]
    min_scale = 1e-4 * float(np.abs(known).mean()) + 1e-4  # so that a constant series has a scale too
    mean_change = float(np.abs(np.diff(known)).mean()) if len(known) > 1 else 0.0
    return Series(
        name=name,
        centre=known.mean(),
        spread=max(known.std(), min_scale),
        volatility=max(mean_change, min_scale),
    )


def usable_origins(history: Window, names: Sequence[str]) -> Ints:
    """Those that have a reading just before them, and one just after."""
    measured = np.asarray(~np.isnan([history[name] for name in names]).all(axis=0))
    return np.flatnonzero(measured[:-1] & measured[1:]) + 1


def ahead(values: Floats, origins: Ints, leads: Ints) -> Floats:
    """What was measured at each lead after each origin, (origins, leads); NaN past the end."""
    index = origins[:, None] + leads - 1
    return np.where(index < len(values), values.take(index, mode="clip"), np.nan)


def with_outages(history: Window, random: np.random.Generator, share: float) -> Window:
    """A copy in which each series, for `share` of its time, loses some readings or all of them."""
    series = {}
    for name, values in history.series.items():
        spell = np.arange(history.steps) // random.integers(12, 400)
        count = spell[-1] + 1
        severity = np.where(random.random(count) < 0.3, 1, random.uniform(0, 0.4, count))
        loss = severity * (random.random(count) < share)  # the share of each spell's readings that goes
        series[name] = np.where(random.random(history.steps) < loss[spell], np.nan, values)
    return history.with_series(series)


def make_examples(
    targets: Sequence[Series],
    inputs: Sequence[Series],
    views: Sequence[tuple[Window, Ints]],
    truth: Window,
    calendar: Calendar,
) -> Examples:
    """Each view is a window, which may have lost readings that `truth` has, and ascending origins in it."""
    origins = np.concatenate([chosen for _, chosen in views])
    parts = (
        _features_at(targets, inputs, seen, calendar, chosen[first : first + CHUNK])
        for seen, chosen in views
        for first in range(0, len(chosen), CHUNK)
    )
    features = _joined(parts, len(origins))
    future = np.stack([to_model_scale(s.name, ahead(truth[s.name], origins, KNOTS)) for s in targets], axis=1)
    changes = (future - features.last[..., None]) / features.unit[..., None] / np.sqrt(KNOTS)
    last_knot = np.searchsorted(KNOTS, horizon_steps(truth.step_s))
    changes[..., last_knot + 1 :] = np.nan
    weights = _weights(targets, features, changes)
    return Examples(origins, features, np.nan_to_num(changes).astype(np.float32), weights.astype(np.float32))


def _joined(parts: Iterable[Features], count: int) -> Features:
    """Filled in place, as concatenating would hold everything twice. Singles are kept in half precision."""
    whole: list[np.ndarray] = []
    done = 0
    for part in parts:
        arrays = vars(part).values()
        whole = whole or [
            np.empty((count, *each.shape[1:]), np.float16 if each.dtype == np.float32 else each.dtype)
            for each in arrays
        ]
        for target, each in zip(whole, arrays, strict=True):
            target[done : done + len(each)] = each
        done += len(part.last)
    return Features(*whole)


def _features_at(
    targets: Sequence[Series], inputs: Sequence[Series], history: Window, calendar: Calendar, origins: Ints
) -> Features:
    """From only the part of the history that these origins can see."""
    step_s = history.step_s
    first = max(int(origins[0]) - max(reach_steps(step_s), flow.history_steps(step_s)), 0)
    near = history.between(history.start + first * step_s, history.start + int(origins[-1]) * step_s)
    return build_features(
        targets, inputs, near, calendar, origins - first, expected_entries(near, calendar, origins - first)
    )


def _weights(targets: Sequence[Series], features: Features, changes: Floats) -> Floats:
    """√(unit · k) times the count of leads that a knot stands for, with `unit` in the channel's own unit.

    So volatile hours count for more, as they do in the error. Each target is then scaled so that
    repeating its last reading would cost the same as for the others.
    """
    last, unit = features.last.T, features.unit.T
    physical_units = [
        from_model_scale(each.name, last[i] + unit[i]) - from_model_scale(each.name, last[i])
        for i, each in enumerate(targets)
    ]
    weights = np.sqrt(np.transpose(physical_units)[..., None] * KNOTS) * np.gradient(KNOTS)
    weights[np.isnan(changes)] = 0
    persistence_loss = (weights * (np.nan_to_num(np.abs(changes)) + 0.05)).sum(axis=(0, 2))
    labelled_origins = weights.any(axis=2).sum(axis=0)
    return np.asarray(weights * (labelled_origins / np.maximum(persistence_loss, 1e-12))[:, None])
