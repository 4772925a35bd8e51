"""What a series usually is at this site, from its whole training history. The network sees only four weeks.

    profile(t) = week[hour of the week] + season · terms(t)

The terms are two harmonics of the year, and the first of them times two harmonics of the day. A holiday
counts as a Sunday. All is on the scale of features/past.py.

The profile gives LightGBM several guesses at each hour ahead. Each is the profile there, plus a departure
from it that may last: none, that of the last hours, or that of this hour on the last days.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.days_ahead.features import HOUR_S, at_leads, day_table, weekdays
from edge_agent.forecasting.features.past import to_model_scale
from edge_agent.forecasting.lookback import SEASON_DAYS, mean, median
from edge_agent.forecasting.models.manifest import DaysTarget

YEAR_S = 365.25 * DAY_S
RECENT_HOURS = (1, 4, 24, 168, SEASON_DAYS * 24)  # a mean departure is taken over each


def hour_of_week(times: Ints, calendar: Calendar) -> Ints:
    """0 is the first hour of Monday."""
    local = calendar.local(times)
    return 24 * weekdays(local // DAY_S, calendar) + local % DAY_S // HOUR_S


def kind_of_hour(week_hours: Ints) -> Ints:
    """The hour of a working day, or 24 more than that of a day off."""
    return week_hours % 24 + 24 * (week_hours >= 5 * 24)


def season_terms(times: Ints, calendar: Calendar) -> Floats:
    """Shaped (times, 12)."""
    local = calendar.local(times)
    angles = (2 * np.pi * local[:, None] / period_s * [1, 2] for period_s in (YEAR_S, DAY_S))
    year, day = (np.stack([np.sin(each), np.cos(each)], axis=-1).reshape(-1, 4) for each in angles)
    return np.concatenate([year, year[:, [0]] * day, year[:, [1]] * day], axis=-1)


def guesses(
    targets: Sequence[DaysTarget], hours: Window, calendar: Calendar, origins: Ints, leads: Ints
) -> Floats:
    """Shaped (series, origins, leads, guesses)."""
    first, last = int(origins.min()) - (SEASON_DAYS + 2) * 24, int(origins.max() + leads.max())
    near, origins = hours.slid_to(hours.start + last * HOUR_S, last - first), origins - first
    week, season = np.array([each.week for each in targets]), np.array([each.season for each in targets])
    profile = week[:, hour_of_week(near.times, calendar)] + season @ season_terms(near.times, calendar).T
    departures = np.array([to_model_scale(each.name, near[each.name]) for each in targets]) - profile

    table = day_table(departures, near, calendar, origins)
    in_order, at_this_hour = table[:, :, ::-1].reshape(*table.shape[:2], -1), at_leads(table, leads)
    lasting = [
        np.zeros(1),
        *(mean(in_order[..., -count:])[..., None] for count in RECENT_HOURS),
        mean(at_this_hour[..., :3]),
        median(at_this_hour[..., :14]),
    ]
    ahead = profile[:, origins[:, None] + leads - 1]
    return np.stack([ahead + each for each in lasting], axis=-1)
