"""A history as training examples: what the cascade saw at an origin, and what happened next."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from edge_agent.forecasting.calendar import Calendar
from edge_agent.forecasting.drafts import expected_entries
from edge_agent.forecasting.features import Features, describe, from_model_scale, knots, to_model_scale
from edge_agent.forecasting.manifest import Series
from edge_agent.sensing.window import Floats, Ints, Window

CHUNK = 256  # origins described at once, which keeps the work in the CPU's cache


@dataclass(frozen=True)
class Examples:
    origins: Ints
    features: Features
    changes: Floats  # (origins, targets, knots), in the features' units; 0 where unknown
    weights: Floats  # the same shape; 0 where unknown


def series_of(history: Window, name: str) -> Series:
    values = to_model_scale(name, history[name])
    known = values[~np.isnan(values)]
    least = 1e-4 * float(np.abs(known).mean()) + 1e-4  # so that a constant series has a scale too
    moves = float(np.abs(np.diff(known)).mean()) if len(known) > 1 else 0.0
    return Series(
        name=name, centre=known.mean(), spread=max(known.std(), least), volatility=max(moves, least)
    )


def usable_origins(history: Window, names: Sequence[str]) -> Ints:
    """Those that have a reading just before them, and one just after."""
    measured = ~np.isnan([history[name] for name in names]).all(axis=0)
    return np.flatnonzero(measured[:-1] & measured[1:]) + 1


def ahead(values: Floats, origins: Ints, leads: Ints) -> Floats:
    """What was measured at each lead after each origin; NaN past the end."""
    index = origins[:, None] + leads - 1
    return np.where(index < len(values), values.take(index, mode="clip"), np.nan)


def make_examples(
    targets: Sequence[Series],
    inputs: Sequence[Series],
    seen: Window,
    truth: Window,
    calendar: Calendar,
    origins: Ints,
) -> Examples:
    """Features come from `seen`, which may be a damaged copy of `truth`."""
    chunks = np.array_split(origins, -(-len(origins) // CHUNK))
    features = stacked([_describe(targets, inputs, seen, calendar, chunk) for chunk in chunks])
    leads = knots(truth.step_s)
    future = np.stack([to_model_scale(s.name, ahead(truth[s.name], origins, leads)) for s in targets], axis=1)
    changes = (future - features.last[..., None]) / features.unit[..., None] / np.sqrt(leads)
    known = ~np.isnan(changes)
    changes = np.where(known, changes, 0)
    return Examples(origins, features, changes, _weights(targets, features, changes, known, leads))


def _describe(
    targets: Sequence[Series], inputs: Sequence[Series], history: Window, calendar: Calendar, origins: Ints
) -> Features:
    reach = 12_000
    first = max(int(origins[0]) - reach, 0)
    near = history.between(
        history.start + first * history.step_s, history.start + int(origins[-1]) * history.step_s
    )
    return describe(
        targets, inputs, near, calendar, origins - first, expected_entries(near, calendar, origins - first)
    )


def stacked(parts: Sequence[Features]) -> Features:
    return Features(
        *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Features))
    )


def _weights(
    targets: Sequence[Series], features: Features, changes: Floats, known: np.ndarray, leads: Ints
) -> Floats:
    """Errors count in the target's own unit, where lively hours matter more, and targets count alike."""
    last, unit = features.last, features.unit
    size = np.stack(
        [
            from_model_scale(s.name, last[:, i] + unit[:, i]) - from_model_scale(s.name, last[:, i])
            for i, s in enumerate(targets)
        ],
        axis=1,
    )
    span = np.gradient(leads) if len(leads) > 1 else 1
    weights = np.where(known, size[..., None] ** 0.5 * np.sqrt(leads) * span, 0)
    typical = (weights * (np.abs(changes) + 0.05)).sum(axis=(0, 2)) / np.maximum(known.sum(axis=(0, 2)), 1)
    return np.asarray(weights / np.maximum(typical, 1e-12)[:, None])
