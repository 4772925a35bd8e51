"""Fits the profile of edge_agent/forecasting/days_ahead/profile.py to one series.

The season comes first, by least squares. Each hour of the week then gets the mean of what is left, drawn
toward the mean of that hour on all working days, or on all days off.
"""

import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.days_ahead.profile import hour_of_week, kind_of_hour, season_terms
from edge_agent.forecasting.features.past import to_model_scale
from edge_agent.forecasting.models.manifest import WEEK_H, DaysTarget
from training.forecasting.examples import series_of

MIN_SEASON_H = 500 * 24  # with fewer, a quarter left out would leave less than a year
PRIOR_H = 3.0  # the wider mean counts for this many measured hours
DECIMALS = 5


def fitted_target(hours: Window, name: str, calendar: Calendar, seen: Flags | bool = True) -> DaysTarget:
    """With the profile of the hours that are `seen`."""
    series, values = series_of(hours, name), to_model_scale(name, hours[name])
    used = np.isfinite(values) & seen
    left, times = values[used] - series.centre, hours.times[used]
    terms = season_terms(times, calendar) * (np.isfinite(values).sum() >= MIN_SEASON_H)
    season = np.linalg.solve(terms.T @ terms + PRIOR_H * np.eye(terms.shape[1]), terms.T @ left)
    left, hour = left - terms @ season, hour_of_week(times, calendar)

    whole_week = np.arange(WEEK_H)
    week = np.zeros(WEEK_H)
    for groups in (whole_week % 24, kind_of_hour(whole_week), whole_week):
        week = week + _shrunk_means(left - week[hour], groups[hour])[groups]
    return DaysTarget(
        **series.model_dump(exclude={"volatility"}),
        week=(series.centre + week).round(DECIMALS).tolist(),
        season=season.round(DECIMALS).tolist(),
    )


def _shrunk_means(values: Floats, groups: Ints) -> Floats:
    return np.bincount(groups, values, WEEK_H) / (np.bincount(groups, minlength=WEEK_H) + PRIOR_H)
