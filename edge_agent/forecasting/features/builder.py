"""What the cascade sees. Training, replay and the daemon all get it from `build_features`.

The network runs once for each target, on that target's own past (past.py) and on the site features.
Only the site features say where and when it is, so pretraining goes without them. A change to any
other feature needs `edge-train pretrain` run again, and a change to any at all, even to the order of
the columns, makes stored bundles wrong.

Arrays here are shaped (series, origins, columns) until `_network_input` puts the origins first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles, clip, or_zero
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.features.past import KNOTS, PATH_STEPS, PROFILES, Past, to_model_scale
from edge_agent.forecasting.lookback import RECENT_STEPS, mean
from edge_agent.forecasting.models.manifest import Series

PATCH_STEPS = 8  # the LSTM reads this many steps at a time
RECENT_BLOCKS = 12  # the recent steps are also given as this many means
RISING = ("co2", "pm25", "pm10", "outdoor_pm25", "co2_load")  # these leap up from a floor, and sink back
MAX_INPUT = 200
LEAD_1, LEAD_12 = KNOTS.tolist().index(1), KNOTS.tolist().index(12)


@dataclass(frozen=True)
class Features:
    """The first two axes of each array are origins and targets."""

    patches: Singles  # (..., patches, 2 · PATCH_STEPS): the last levels and changes, for the LSTM
    own: Singles  # the target's longer past
    profiles: Singles  # (..., KNOTS, PROFILES): changes that earlier days and like moments suggest
    anchors: Singles  # (..., ANCHORS): changes that would lead back to recent levels
    days: Singles  # (..., days, columns): each earlier day, for the network to choose from
    site: Singles  # the calendar, the other series, and which target this is: what pretraining cannot know
    last: Floats  # on the model's scale; NaN where the target is lost
    unit: Floats  # the volatility unit, on the model's scale

    @property
    def inputs(self) -> tuple[Singles, ...]:
        """In the network's order."""
        return self.patches, self.own, self.profiles, self.anchors, self.days, self.site


def build_features(
    targets: Sequence[Series],
    inputs: Sequence[Series],
    window: Window,
    calendar: Calendar,
    origins: Ints,
    entries: Floats,
) -> Features:
    """`inputs` are read but not forecast. `entries`, (origins, leads), are the passengers expected."""
    series, count = [*targets, *inputs], len(targets)
    past = Past(series, count, window, calendar, origins)
    return Features(
        patches=_network_input(_patches(past.path[:count])),
        own=_network_input(_own_features(past, targets, window.step_s)),
        profiles=_network_input(past.profiles),
        anchors=_network_input(past.anchors / 4),
        days=_network_input(past.days.each(past.unit[:count])),
        site=_network_input(_site_features(past, series, count, calendar, entries)),
        last=past.last[:count].T,
        unit=past.unit[:count].T,
    )


def _patches(path: Floats) -> Floats:
    shape = (*path.shape[:2], PATH_STEPS // PATCH_STEPS, PATCH_STEPS)
    levels, changes = _compressed(path[..., 1:]), np.arcsinh(np.diff(path))
    return _join(levels.reshape(shape), changes.reshape(shape))


def _own_features(past: Past, targets: Sequence[Series], step_s: int) -> Floats:
    count, origins = len(targets), len(past.issued)
    recent, today = past.recent[:count], [part[:count] for part in past.today]
    block_means, missing = mean(recent.reshape(count, origins, RECENT_BLOCKS, -1)), np.isnan(recent)
    missing_shares = [missing[..., -n:].sum(axis=-1, keepdims=True) / n for n in (1, 12, RECENT_STEPS)]
    # Whether the last week, the like days and the same weekday have no profile to offer.
    no_profile = np.isnan(past.profiles[:, :, LEAD_1, : PROFILES.index("same_weekday") + 1])
    coarseness = np.log(clip(step_s, (300, 3_600)) / 300) / 2  # 0 at 5 minutes, 1.24 at an hour
    kind = np.array([[[each.name in RISING, coarseness]] for each in targets])
    return _join(
        _compressed(_join(block_means, *today, past.analogue_uncertainty)),
        past.volatility_ratio[:count],
        2 * past.autocorrelations,
        *missing_shares,
        no_profile,
        _activity_of_others(past, count),
        kind.repeat(origins, axis=1),
    )


def _activity_of_others(past: Past, count: int) -> Floats:
    """The mean over the other targets. When they move, something has started or stopped in the room."""
    shortest_volatility_ratio = past.volatility_ratio[:count, :, :1]
    activity = _join(np.abs(_compressed(past.steps_ago(1, 3)[:count])), shortest_volatility_ratio)
    known, activity = ~np.isnan(activity), or_zero(activity)
    return np.asarray((activity.sum(axis=0) - activity) / np.maximum(known.sum(axis=0) - known, 1))


def _site_features(
    past: Past, series: Sequence[Series], count: int, calendar: Calendar, entries: Floats
) -> Floats:
    """For each of the first `count` series: which it is, where it stands, and then what all targets share."""
    states = _series_states(past, series)
    shared = [_calendar_features(past.issued, calendar), _sun_features(past.issued), *states]
    names = [each.name for each in series]
    if "passengers" in names:
        row = names.index("passengers")
        shared.append(_coming_crowd(entries, past.last[row], series[row]))
    one_hot_target = np.eye(count)[:, None].repeat(len(past.issued), axis=1)
    level_and_volatility = states[:count, :, :2]
    return _join(one_hot_target, level_and_volatility, _join(*shared)[None].repeat(count, axis=0))


def _series_states(past: Past, series: Sequence[Series]) -> Floats:
    """A summary of each series for the other targets to read. A lost series is all 0, with a flag.

    Recent changes are in units of the volatility in training, and not of the present one, so that
    they can be compared from day to day.
    """
    centre = np.array([[each.centre] for each in series])
    spread = np.array([[each.spread] for each in series])
    volatility_in_training = np.array([[each.volatility] for each in series])
    to_training_units = (past.unit / volatility_in_training)[..., None]

    standard_score = (past.last - centre) / spread
    last_six_changes = np.diff(past.path[..., -7:]) * to_training_units
    recent_median = past.recent_levels[..., :1]
    innovation_since_24_and_6_steps = past.today.innovation[..., [0, 2]]
    innovation_since_3_and_2_steps = past.today.innovation[..., 3:]
    longer_changes = _join(past.steps_ago(1, 3, 12), recent_median, innovation_since_24_and_6_steps)
    against_earlier_days = _join(
        innovation_since_3_and_2_steps,
        past.today.level_gap[..., :1],  # yesterday's
        past.usual.like_days[..., [LEAD_1, LEAD_12]],
        past.usual.like_days_level[..., [LEAD_1]],
    )
    state = _join(
        np.arcsinh(standard_score)[..., None],
        np.log(to_training_units),
        np.arcsinh(last_six_changes),
        _compressed(_join(longer_changes * to_training_units, against_earlier_days)),
    )
    lost = np.isnan(past.last)[..., None]
    return _join(np.where(lost, 0, state), lost)


def _coming_crowd(entries: Floats, last: Floats, passengers: Series) -> Floats:
    """(origins, knots): the mean flow expected up to each knot, less the last, in standard deviations."""
    leads = KNOTS[entries.shape[1] >= KNOTS]
    mean_flow = np.cumsum(entries, axis=1)[:, leads - 1] / leads
    return (to_model_scale("passengers", mean_flow) - last[:, None]) / passengers.spread


def _calendar_features(issued: Ints, calendar: Calendar) -> Floats:
    """(origins, columns), by the local clock."""
    local = calendar.local(issued)
    day = local // DAY_S
    harmonics = 2 * np.pi * (local % DAY_S / DAY_S)[:, None] * np.array([1, 2, 3, 4])
    hours_from_each_hour = (local[:, None] / 3_600 - np.arange(24) + 12) % 24 - 12
    hour_weights = np.maximum(1 - np.abs(hours_from_each_hour), 0)  # 08:15 is 0.75 of 8 and 0.25 of 9
    one_hot_weekday = np.eye(7)[calendar.weekday(day)]
    kinds = np.stack([calendar.is_workday(day), calendar.is_workday(day + 1), calendar.is_holiday(day)], -1)
    return _join(np.sin(harmonics), np.cos(harmonics), hour_weights, one_hot_weekday, kinds)


def _sun_features(issued: Ints) -> Floats:
    """(origins, 8): sine and cosine of the year and of the UTC day, and their four products."""
    day_angle = 2 * np.pi * issued / DAY_S
    season, hour = (np.array([np.sin(angle), np.cos(angle)]) for angle in (day_angle / 365.25, day_angle))
    return np.concatenate([season, hour, *(season * each for each in hour)]).T


def _compressed(values: Floats) -> Floats:
    """Linear near 0 and logarithmic far from it, so that a leap cannot swamp the other inputs."""
    return np.arcsinh(values / 2) / 1.5


def _join(*columns: np.ndarray) -> Floats:
    return np.concatenate(columns, axis=-1, dtype=np.float64)


def _network_input(values: Floats) -> Singles:
    """Origins first, and 0 for what is unknown, which reads as "no change"."""
    values = or_zero(values).clip(-MAX_INPUT, MAX_INPUT)
    return np.ascontiguousarray(values.swapaxes(0, 1), np.float32)
