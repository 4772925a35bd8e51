"""What the cascade sees. Training, replay and the daemon all get it from here.

Each series is measured from its last reading, in units of its own recent volatility, so that one
network serves every channel and carries over when a site's level or liveliness shifts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from edge_agent.forecasting.calendar import DAY_S, Calendar
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.gather import filled, fresh_steps, latest, mean, quantiles, take
from edge_agent.forecasting.manifest import Series
from edge_agent.forecasting.runtime import Singles
from edge_agent.forecasting.seasons import earlier_days
from edge_agent.sensing.window import Floats, Ints, Window

RECENT_STEPS = 288
PATCHES, PATCH_STEPS = 8, 6
LOG_OFFSETS = {"pm25": 5.0, "pm10": 5.0, "outdoor_pm25": 5.0, "passengers": 5.0, "occupancy": 5.0}
MOST_UNITS = 200


@dataclass(frozen=True)
class Features:
    """The first two axes of each array are origins and targets."""

    patches: Singles  # the last steps, a few at a time, for the LSTM
    own: Singles  # the target's longer past
    site: Singles  # the calendar, the other series, and which target this is
    profiles: Singles  # (..., knots, profiles): changes that earlier days suggest
    anchors: Singles  # changes that would lead back to recent levels
    last: Floats  # on the model's scale; NaN where the target is lost
    unit: Floats


@cache
def knots(step_s: int) -> Ints:
    """The leads that are forecast, in steps. Those between are interpolated."""
    return np.unique(np.minimum([1, 2, 3, 4, 6, 9, 12, 16, 20, 24], horizon_steps(step_s)))


def to_model_scale(name: str, values: Floats) -> Floats:
    """Dust and crowds vary by factors, so they are modelled as logarithms."""
    return np.log(np.maximum(values, 0) + LOG_OFFSETS[name]) if name in LOG_OFFSETS else values


def from_model_scale(name: str, values: Floats) -> Floats:
    return np.exp(np.minimum(values, 20)) - LOG_OFFSETS[name] if name in LOG_OFFSETS else values


def describe(
    targets: Sequence[Series],
    inputs: Sequence[Series],
    window: Window,
    calendar: Calendar,
    origins: Ints,
    entries: Floats,
) -> Features:
    """`entries` has the passengers expected in each step after each origin."""
    series, count = [*targets, *inputs], len(targets)
    rows = np.array([to_model_scale(each.name, window[each.name]) for each in series])
    centre, spread, usual = np.array([[s.centre, s.spread, s.volatility] for s in series]).T[..., None]
    leads, issued = knots(window.step_s), window.start + origins * window.step_s

    recent = take(rows, origins, np.arange(-RECENT_STEPS, 0), RECENT_STEPS)
    last = latest(recent[..., -fresh_steps(window.step_s) :])
    volatility = _volatility(recent, usual)
    unit = 0.4 * volatility[..., 1] + 0.4 * volatility[..., 2] + 0.2 * usual
    past = (recent - last[..., None]) / unit[..., None]
    path = filled(past[..., -PATCHES * PATCH_STEPS - 1 :])
    anchors = _anchors(past, path)
    profiles, so_far = earlier_days(rows, origins, issued, window.step_s, leads, calendar)
    profiles = profiles / unit[..., None, None] / np.sqrt(leads)[:, None]
    so_far = so_far / unit[..., None]

    blocks = mean(past.reshape(*last.shape, 12, -1))
    missing = np.isnan(past)
    gaps = [missing[..., -1:], missing[..., -12:].mean(-1, keepdims=True), missing.mean(-1, keepdims=True)]
    liveliness = np.log(volatility / unit[..., None] + 0.1)
    own = _join(_squash(blocks), _squash(so_far), liveliness, *gaps, np.isnan(profiles[:, :, 0, :3]))

    state = _join(
        np.arcsinh((last - centre) / spread)[..., None],
        np.log(unit / usual)[..., None],
        _squash(
            _join(path[..., [-2, -4, -13]], anchors[..., -3:-2], so_far[..., 3:4]) * (unit / usual)[..., None]
        ),
        _squash(profiles[:, :, -1, 1:2]),
        liveliness[..., :1],
        np.isnan(last)[..., None],
    )
    state[np.isnan(last), :-1] = 0
    shared = [_calendar(issued, calendar), np.moveaxis(state, 0, 1).reshape(len(origins), -1)]
    if "passengers" in (names := [each.name for each in series]):
        row = names.index("passengers")
        coming = to_model_scale("passengers", np.cumsum(entries, axis=1)[:, leads - 1] / leads)
        shared.append((coming - last[row, :, None]) / spread[row])
    everyone = _join(*shared)
    site = _join(
        np.broadcast_to(np.eye(count)[:, None], (count, len(origins), count)),
        state[:count, :, :2],
        np.broadcast_to(everyone, (count, *everyone.shape)),
    )
    shape = (*last.shape, PATCHES, PATCH_STEPS)
    patches = _join(_squash(path[..., 1:]).reshape(shape), np.arcsinh(np.diff(path)).reshape(shape))
    arrays = (_finite(each[:count]) for each in (patches, own, site, profiles, anchors / 4))
    return Features(*arrays, last[:count].T, unit[:count].T)  # type: ignore[call-arg]


def _volatility(recent: Floats, usual: Floats) -> Floats:
    """The mean change in a step over the last 6, the last 24 and all recent steps."""
    moves = np.abs(np.diff(recent))
    means = np.stack([mean(moves[..., -steps:]) for steps in (6, 24, RECENT_STEPS)], axis=-1)
    return np.where(np.isnan(means), usual[..., None], means)


def _anchors(past: Floats, path: Floats) -> Floats:
    means = [path[..., -steps:].mean(axis=-1, keepdims=True) for steps in (2, 4, 12, 48)]
    return _join(*means, quantiles(past, (0.5, 0.05, 0.95)))


def _calendar(issued: Ints, calendar: Calendar) -> Floats:
    local = calendar.local(issued)
    day, turns = local // DAY_S, 2 * np.pi * (local % DAY_S / DAY_S)[:, None] * np.array([1, 2, 3, 4, 6])
    kinds = np.stack(
        [calendar.is_workday(day), calendar.is_workday(day + 1), calendar.is_holiday(day)], axis=-1
    )
    return _join(np.sin(turns), np.cos(turns), np.eye(7)[calendar.weekday(day)], kinds)


def _squash(units: Floats) -> Floats:
    return np.arcsinh(units / 2) / 1.5


def _join(*parts: np.ndarray) -> Floats:
    return np.concatenate(parts, axis=-1, dtype=np.float64)


def _finite(values: Floats) -> Singles:
    """Origins first, and 0 for what is unknown, which reads as "no change"."""
    values = np.where(np.isnan(values), 0, values).clip(-MOST_UNITS, MOST_UNITS)
    return np.ascontiguousarray(values.swapaxes(0, 1), np.float32)
