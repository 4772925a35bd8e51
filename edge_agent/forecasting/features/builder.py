"""What the cascade sees. Training, replay and the daemon all get it from here.

Each series is measured from its last reading, in units of its own recent volatility. So one network
serves every channel, carries over from simulated rooms to real ones, and bears a shift in level.
A change to anything but the site features needs `edge-train pretrain` run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.features import analogues
from edge_agent.forecasting.features.autocorrelation import autocorrelations
from edge_agent.forecasting.features.earlier_days import PROFILES, EarlierDays
from edge_agent.forecasting.lookback import (
    RECENT_STEPS,
    filled,
    fresh_steps,
    latest,
    mean,
    quantiles,
    reach_steps,
    take,
)
from edge_agent.forecasting.models.manifest import Series

KNOTS = np.array([1, 2, 3, 4, 6, 9, 12, 16, 20, 24])  # the leads forecast, in steps; others are interpolated
PATCHES, PATCH_STEPS = 6, 8
LOG_OFFSETS = {"pm25": 5.0, "pm10": 5.0, "outdoor_pm25": 5.0, "passengers": 5.0, "occupancy": 5.0}
RISING = ("co2", "pm25", "pm10", "outdoor_pm25", "co2_load")  # these leap up from a floor, and sink back
MAX_UNITS = 200


@dataclass(frozen=True)
class Features:
    """The first two axes of each array are origins and targets."""

    patches: Singles  # the last steps, a few at a time, for the LSTM
    own: Singles  # the target's longer past
    profiles: Singles  # (..., knots, profiles): changes that earlier days and like moments suggest
    anchors: Singles  # changes that would lead back to recent levels
    days: Singles  # (..., days, figures): each earlier day, for the network to choose from
    site: Singles  # the calendar, the other series, and which target this is: what pretraining cannot know
    last: Floats  # on the model's scale; NaN where the target is lost
    unit: Floats

    @property
    def inputs(self) -> tuple[Singles, ...]:
        """In the network's order."""
        return self.patches, self.own, self.profiles, self.anchors, self.days, self.site


def to_model_scale(name: str, values: Floats) -> Floats:
    """Dust and crowds vary by factors, so they are modelled as logarithms."""
    return np.log(np.maximum(values, 0) + LOG_OFFSETS[name]) if name in LOG_OFFSETS else values


def from_model_scale(name: str, values: Floats) -> Floats:
    return np.exp(np.minimum(values, 20)) - LOG_OFFSETS[name] if name in LOG_OFFSETS else values


class Past:
    """Each series' own past at each origin. The first two axes of each array are series and origins."""

    def __init__(self, series: Sequence[Series], window: Window, calendar: Calendar, origins: Ints) -> None:
        rows = np.array([to_model_scale(each.name, window[each.name]) for each in series])
        usual = np.array([[each.volatility] for each in series])
        recent = take(rows, origins, np.arange(-RECENT_STEPS, 0), RECENT_STEPS)
        self.issued = window.start + origins * window.step_s
        self.last = latest(recent[..., -fresh_steps(window.step_s) :])
        volatility = _volatility(recent, usual)
        self.unit = 0.4 * volatility[..., 1] + 0.4 * volatility[..., 2] + 0.2 * usual
        last, unit = self.last[..., None], self.unit[..., None]

        self.liveliness = np.log(volatility / unit + 0.1)
        self.recent = (recent - last) / unit
        self.path = filled(self.recent[..., -PATCHES * PATCH_STEPS - 1 :])
        week = (take(rows, origins, analogues.OFFSETS, reach_steps(window.step_s)) - last) / unit
        self.anchors = _anchors(self.path, self.recent, week[..., ::4])
        sequel, self.doubt = analogues.analogues(week, KNOTS)
        self.habits = autocorrelations(week, window.step_s)
        self.days = EarlierDays(rows, origins, self.issued, window.step_s, KNOTS, calendar)
        profiles, so_far = self.days.usual()
        self.profiles = _join(profiles / unit[..., None], sequel[..., None]) / np.sqrt(KNOTS)[:, None]
        self.so_far = so_far / unit


def build_features(
    targets: Sequence[Series],
    inputs: Sequence[Series],
    window: Window,
    calendar: Calendar,
    origins: Ints,
    entries: Floats,
) -> Features:
    """`entries` has the passengers expected in each step after each origin."""
    series, count = [*targets, *inputs], len(targets)
    past = Past(series, window, calendar, origins)
    path, shape = past.path[:count], (count, len(origins), PATCHES, PATCH_STEPS)
    return Features(
        _finite(_join(_squash(path[..., 1:]).reshape(shape), np.arcsinh(np.diff(path)).reshape(shape))),
        _finite(_own(past, targets, window.step_s)),
        _finite(past.profiles[:count]),
        _finite(past.anchors[:count] / 4),
        _finite(past.days.each(past.unit[:count])),
        _finite(_site(past, series, count, calendar, entries)),
        past.last[:count].T,
        past.unit[:count].T,
    )


def _own(past: Past, targets: Sequence[Series], step_s: int) -> Floats:
    count, origins = len(targets), len(past.issued)
    missing = np.isnan(past.recent)
    own = _join(
        _squash(_join(mean(past.recent.reshape(*past.last.shape, 12, -1)), past.so_far, past.doubt)),
        past.liveliness,
        2 * past.habits,
        *(missing[..., -steps:].mean(axis=-1, keepdims=True) for steps in (1, 12, RECENT_STEPS)),
        np.isnan(past.profiles[:, :, 0, :3]),
    )
    # When the other targets stir, something has started or stopped in the room.
    stir = _join(np.abs(_squash(past.path[:count, :, [-2, -4]])), past.liveliness[:count, :, :1])
    known, stir = ~np.isnan(stir), np.nan_to_num(stir)
    others = (stir.sum(axis=0) - stir) / np.maximum(known.sum(axis=0) - known, 1)
    coarseness = np.log(np.clip(step_s, 300, 3_600) / 300) / 2
    kind = np.array([[[each.name in RISING, coarseness]] for each in targets])
    return _join(own[:count], others, kind.repeat(origins, axis=1))


def _site(past: Past, series: Sequence[Series], count: int, calendar: Calendar, entries: Floats) -> Floats:
    centre, spread, usual = np.array([[s.centre, s.spread, s.volatility] for s in series]).T[..., None]
    scale, lost = (past.unit / usual)[..., None], np.isnan(past.last)[..., None]
    moves = _join(past.path[..., [-2, -4, -13]], past.anchors[..., 4:5], past.so_far[..., [0, 2]])
    change, level = (past.profiles[..., PROFILES.index(name)] for name in ("like_days", "like_days_level"))
    state = _join(
        np.arcsinh((past.last - centre) / spread)[..., None],
        np.log(scale),
        np.arcsinh(np.diff(past.path[..., -7:]) * scale),
        _squash(_join(moves * scale, past.so_far[..., 3:6], change[..., [0, 6]], level[..., :1])),
    )
    state = _join(np.where(lost, 0, state), lost)
    shared = [_calendar(past.issued, calendar), *state]
    if "passengers" in (names := [each.name for each in series]):
        row, leads = names.index("passengers"), KNOTS[entries.shape[1] >= KNOTS]
        coming = to_model_scale("passengers", np.cumsum(entries, axis=1)[:, leads - 1] / leads)
        shared.append((coming - past.last[row, :, None]) / spread[row])
    which = np.eye(count)[:, None].repeat(len(past.issued), axis=1)
    return _join(which, state[:count, :, :2], _join(*shared)[None].repeat(count, axis=0))


def _volatility(recent: Floats, usual: Floats) -> Floats:
    """The mean change in a step over the last 6, the last 24 and all recent steps."""
    moves = np.abs(np.diff(recent))
    means = np.stack([mean(moves[..., -steps:]) for steps in (6, 24, RECENT_STEPS)], axis=-1)
    return np.where(np.isnan(means), usual[..., None], means)


def _anchors(path: Floats, recent: Floats, week: Floats) -> Floats:
    means = [path[..., -steps:].mean(axis=-1, keepdims=True) for steps in (2, 4, 12, 48)]
    levels = quantiles(recent, (0.5, 0.05, 0.95)), quantiles(week, (0.5, 0.1, 0.9))
    return _join(*means, *levels, path.min(axis=-1, keepdims=True), path.max(axis=-1, keepdims=True))


def _calendar(issued: Ints, calendar: Calendar) -> Floats:
    local = calendar.local(issued)
    day, turns = local // DAY_S, 2 * np.pi * (local % DAY_S / DAY_S)[:, None] * np.array([1, 2, 3, 4])
    kinds = np.stack(
        [calendar.is_workday(day), calendar.is_workday(day + 1), calendar.is_holiday(day)], axis=-1
    )
    hours = np.maximum(1 - np.abs((local[:, None] / 3_600 - np.arange(24) + 12) % 24 - 12), 0)
    return _join(np.sin(turns), np.cos(turns), hours, np.eye(7)[calendar.weekday(day)], kinds, _sun(issued))


def _sun(issued: Ints) -> Floats:
    """The season, the time of day without clock changes, and their products."""
    days = 2 * np.pi * issued / DAY_S
    season, hour = (np.array([np.sin(turn), np.cos(turn)]) for turn in (days / 365.25, days))
    return np.concatenate([season, hour, *(season * each for each in hour)]).T


def _squash(units: Floats) -> Floats:
    return np.arcsinh(units / 2) / 1.5


def _join(*parts: np.ndarray) -> Floats:
    return np.concatenate(parts, axis=-1, dtype=np.float64)


def _finite(values: Floats) -> Singles:
    """Origins first, and 0 for what is unknown, which reads as "no change"."""
    values = np.where(np.isnan(values), 0, values).clip(-MAX_UNITS, MAX_UNITS)
    return np.ascontiguousarray(values.swapaxes(0, 1), np.float32)
