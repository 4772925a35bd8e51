"""Each series' own past, on the scale on which the cascade works.

A series x is measured from its last reading, in volatility units:

    z(t) = (x(t) − x(last)) / unit
    unit = 0.4 · volatility(24 steps) + 0.4 · volatility(288 steps) + 0.2 · volatility(training)

Volatility is the mean of |x(t) − x(t − 1)|. For dust and crowds, x is a logarithm. So one network serves
every channel, carries over from simulated rooms to real ones, and bears a shift in level. The change to
a lead of k steps is also divided by √k, as a random walk's would be, so that all leads are of one size.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.features import last_week
from edge_agent.forecasting.features.earlier_days import EarlierDays, Profiles, TodaySoFar
from edge_agent.forecasting.lookback import (
    RECENT_STEPS,
    filled,
    fresh_steps,
    last_steps,
    latest,
    mean,
    quantiles,
    reach_steps,
    take,
)
from edge_agent.forecasting.models.manifest import Series

KNOTS = np.array([1, 2, 3, 4, 6, 9, 12, 16, 20, 24])  # the leads forecast, in steps; others are interpolated
PATH_STEPS = 48
LOG_OFFSETS = {"pm25": 5.0, "pm10": 5.0, "outdoor_pm25": 5.0, "passengers": 5.0, "occupancy": 5.0}

# The last axes of `Past.volatility_ratio`, `Past.profiles` and `Past.anchors`.
VOLATILITY_STEPS = (6, 24, RECENT_STEPS)
PROFILES = (*Profiles._fields, "analogues")
ANCHORS = (
    *("mean_of_2", "mean_of_4", "mean_of_12", "mean_of_48"),
    *("recent_p50", "recent_p05", "recent_p95"),
    *("week_p50", "week_p10", "week_p90"),
    *("path_min", "path_max"),
)


def to_model_scale(name: str, values: Floats) -> Floats:
    """Dust and crowds vary by factors, so they are modelled as ln(value + offset)."""
    return np.log(np.maximum(values, 0) + LOG_OFFSETS[name]) if name in LOG_OFFSETS else values


def from_model_scale(name: str, values: Floats) -> Floats:
    return np.exp(np.minimum(values, 20)) - LOG_OFFSETS[name] if name in LOG_OFFSETS else values


class Past:
    """The first two axes of each array are series and origins. All after `unit` are in volatility units.

    The first `targets` of the series are forecast, and the others are only read.
    """

    issued: Ints  # (origins,): Unix seconds
    last: Floats  # on the model's scale; NaN where the series is lost
    unit: Floats
    volatility_ratio: Floats  # ln(volatility / unit + 0.1), over each of VOLATILITY_STEPS
    recent: Floats  # z over RECENT_STEPS, with its gaps
    path: Floats  # z over PATH_STEPS + 1, with gaps filled
    recent_levels: Floats  # the p50, p05 and p95 of `recent`
    usual: Profiles  # over √k
    today: TodaySoFar
    # Of the targets alone:
    anchors: Floats  # levels that the series may return to
    profiles: Floats  # (..., KNOTS, PROFILES): guesses at the change to each knot, over √k
    analogue_uncertainty: Floats
    autocorrelations: Floats

    def __init__(
        self, series: Sequence[Series], targets: int, window: Window, calendar: Calendar, origins: Ints
    ) -> None:
        step_s = window.step_s
        rows = [to_model_scale(each.name, window[each.name]) for each in series]
        recent = last_steps(rows, origins, RECENT_STEPS)
        self.issued = window.start + origins * step_s
        self.last = latest(recent[..., -fresh_steps(step_s) :])

        in_training = np.array([[each.volatility] for each in series])
        volatility = _volatility(recent, in_training)
        over_24_steps, over_all_recent = volatility[..., 1], volatility[..., 2]
        self.unit = 0.4 * over_24_steps + 0.4 * over_all_recent + 0.2 * in_training
        last, unit = self.last[..., None], self.unit[..., None]
        self.volatility_ratio = np.log(volatility / unit + 0.1)

        self.recent = (recent - last) / unit
        self.path = filled(self.recent[..., -PATH_STEPS - 1 :])
        self.recent_levels = quantiles(self.recent, (0.5, 0.05, 0.95))

        self.days = EarlierDays(rows, origins, self.issued, step_s, KNOTS, calendar)
        profiles, today = self.days.usual()
        self.usual = Profiles(*np.array(profiles) / unit / np.sqrt(KNOTS))
        self.today = TodaySoFar(*(part / unit for part in today))

        week = take(rows[:targets], origins, last_week.OFFSETS, reach_steps(step_s))
        week = (week - last[:targets]) / unit[:targets]
        self.anchors = _anchors(self.path[:targets], self.recent_levels[:targets], week)
        analogue_change, self.analogue_uncertainty = last_week.analogues(week, KNOTS)
        self.autocorrelations = last_week.autocorrelations(week, step_s)
        changes = [*(profile[:targets] for profile in self.usual), analogue_change / np.sqrt(KNOTS)]
        self.profiles = np.stack(changes, axis=-1)

    def steps_ago(self, *steps: int) -> Floats:
        """z at each of these many steps before the last one: minus the change since then."""
        return self.path[..., [-1 - each for each in steps]]


def _volatility(recent: Floats, in_training: Floats) -> Floats:
    """Over each of VOLATILITY_STEPS. Where no change was measured, training's stands in."""
    changes = np.abs(np.diff(recent))
    means = np.stack([mean(changes[..., -steps:]) for steps in VOLATILITY_STEPS], axis=-1)
    return np.where(np.isnan(means), in_training[..., None], means)


def _anchors(path: Floats, recent_levels: Floats, week: Floats) -> Floats:
    """In the order of ANCHORS."""
    columns = [
        *(path[..., -steps:].sum(axis=-1, keepdims=True) / steps for steps in (2, 4, 12, 48)),
        recent_levels,
        quantiles(week[..., ::4], (0.5, 0.1, 0.9)),  # a quarter of the samples is enough, and sorts sooner
        path.min(axis=-1, keepdims=True),
        path.max(axis=-1, keepdims=True),
    ]
    return np.concatenate(columns, axis=-1)
