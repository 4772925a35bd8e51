"""What the two-day network sees: one series' last four weeks of hourly values, and the kinds of day.

One row is one series at one origin and one lead. The series is measured from its usual value at the hour
that is forecast, in units of how much one day differs from the last:

    z     = (x − usual) / unit
    usual = the median at that hour on like days
    unit  = the mean of |x(t) − x(t − 24 h)|, half over the last 3 days and half over all

Dust and crowds are logarithms, as in features/past.py. A change to any feature needs `edge-train pretrain`
run again, and makes stored bundles wrong. Arrays are shaped (series, origins, leads, ...).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints, Singles
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.features.past import to_model_scale
from edge_agent.forecasting.lookback import SEASON_DAYS, latest, mean, median, take

HOUR_S = 3_600
LEADS = 50  # hours, so that two days are still covered when the forecast is next made
REACH = (SEASON_DAYS + 1) * 24 - 1  # hours
GAP_HOURS = (1, 3, 8, 24)  # each earlier day is compared with today over this many hours before the origin
DAY_VALUES = 2 + len(GAP_HOURS)  # the first columns of `days`, which the network's median may follow
RECENT, SCATTER = slice(4), slice(2)  # the first columns of `levels`, and those of `context`
FADES_H = (1.5, 5, 16, 60)
SUNDAY = 6
MAX_INPUT = 100


@dataclass(frozen=True)
class Features:
    days: Singles  # (..., SEASON_DAYS, columns): that hour on each earlier day, newest first
    levels: Singles  # values that the forecast may follow, such as the last one
    context: Singles  # the lead, and how the series has behaved
    usual: Floats  # on the model's scale; NaN where the series cannot be forecast
    unit: Floats

    @property
    def inputs(self) -> tuple[Singles, ...]:
        """In the network's order, with a row for each series, origin and lead."""
        return tuple(each.reshape(-1, *each.shape[3:]) for each in (self.days, self.levels, self.context))


def build_features(
    names: Sequence[str], hours: Window, calendar: Calendar, origins: Ints, leads: Ints
) -> Features:
    """`hours` has hourly steps. `leads`, shaped (origins, leads), counts from 1."""
    rows = np.array([to_model_scale(name, hours[name]) for name in names])
    table, kinds = day_table(rows, hours, calendar, origins), DayKinds(hours, calendar, origins, leads)
    flat = table[:, :, ::-1].reshape(*table.shape[:2], -1)  # oldest first
    day_changes = np.abs(flat[..., 24:] - flat[..., :-24])
    unit = mean(np.stack([mean(day_changes[..., -72:]), mean(day_changes)], axis=-1))
    unit = (unit + 0.02 * mean(np.abs(flat - mean(flat)[..., None])) + 1e-4)[..., None]

    values = at_leads(table, leads)
    usual = usual_value(values, kinds.is_like)
    usual[np.isnan(table[:, :, 0]).all(axis=-1)] = np.nan  # silent for a day

    def scaled(columns: Floats) -> Floats:
        return (columns - usual[..., None]) / unit[..., None]

    z, last = scaled(values), latest(table[:, :, 0])
    beside = np.stack([np.roll(flat, shift, axis=-1) for shift in (-1, 1)], axis=-1)
    smoothed = 0.5 * table + 0.25 * beside.sum(axis=-1).reshape(table.shape)[:, :, ::-1]
    smoothed = at_leads(np.where(np.isnan(smoothed), table, smoothed), leads)
    days = _joined(
        z[..., None],
        scaled(smoothed)[..., None],
        _comparisons(table / unit[..., None], leads),
        kinds.columns,
        ~np.isnan(values[..., None]),  # the network relies on this being last
    )
    recent = np.stack([last, *(mean(flat[..., -count:]) for count in (4, 24, 168))], axis=-1)
    profiles = [
        median(np.where(kinds.is_same_weekday, z, np.nan)),
        median(np.where(kinds.is_like, z, np.nan)[..., :10]),
        median(z[..., :7]),
    ]
    levels = _joined(scaled(recent[:, :, None]), np.stack(profiles, axis=-1))
    scatter = [mean(np.where(kinds.is_like, np.abs(z), np.nan)[..., :count]) for count in (7, SEASON_DAYS)]
    context = _joined(
        np.log(np.stack(scatter, axis=-1) + 0.1),
        np.exp(-leads[..., None] / np.array(FADES_H)),
        np.stack([leads > 24, np.sin(leads * np.pi / 12), np.cos(leads * np.pi / 12)], axis=-1),
        _behaviour(table / unit[..., None], flat / unit, kinds.like_today)[:, :, None],
    )
    return Features(days, levels, context, usual, np.broadcast_to(unit, usual.shape))


def day_table(rows: Floats, hours: Window, calendar: Calendar, origins: Ints) -> Floats:
    """(series, origins, 1 + SEASON_DAYS, 24). Its first day is the last 24 hours.

    A column holds one time of the wall clock: column 0 has that of the first hour ahead.
    """
    back = 24 * np.arange(1, SEASON_DAYS + 2)[:, None]
    first = int(origins.min()) - back[-1, 0]
    times = hours.start + HOUR_S * np.arange(first, int(origins.max()) + 24)
    utc_offset = (calendar.local(times) - times) // HOUR_S
    ahead = origins[:, None, None] + np.arange(24) - first
    return take(rows, origins, np.arange(24) - back + utc_offset[ahead] - utc_offset[ahead - back], REACH)


def at_leads(table: Floats, leads: Ints) -> Floats:
    """The hour of each lead on each earlier day: (series, origins, leads, SEASON_DAYS)."""
    return table.swapaxes(2, 3)[:, np.arange(len(leads))[:, None], (leads - 1) % 24, :SEASON_DAYS]


def usual_value(values: Floats, is_like: Flags) -> Floats:
    """Over the last axis. Where no like day was measured, all days serve."""
    has_like = (is_like & ~np.isnan(values)).any(axis=-1, keepdims=True)
    return median(np.where(is_like | ~has_like, values, np.nan))


class DayKinds:
    """How each earlier day compares with the day of each lead, shaped (origins, leads, SEASON_DAYS).

    A like day is a working day if that day is one, and a day off otherwise.
    """

    def __init__(self, hours: Window, calendar: Calendar, origins: Ints, leads: Ints) -> None:
        issued = hours.start + HOUR_S * origins
        today = calendar.local(issued - HOUR_S) // DAY_S
        day = calendar.local(issued[:, None] + HOUR_S * (leads - 1))[..., None] // DAY_S
        first = int(today.min()) - SEASON_DAYS - 5
        span = np.arange(first, day.max() + 2)
        works, weekday = calendar.is_workday(span), weekdays(span, calendar)
        today, day, age = today[:, None, None] - first, day - first, _ages(leads)
        self.is_like: Flags = works[day - age] == works[day]
        self.is_same_weekday: Flags = weekday[day - age] == weekday[day]
        self.like_today: Flags = (works[today - np.arange(1, SEASON_DAYS + 1)] == works[today])[:, 0]
        neighbours = [works[each - age] == works[each] for each in (today, day - 1, day + 1)]
        self.columns = np.stack([self.is_like, self.is_same_weekday, *neighbours], axis=-1)


def weekdays(days: Ints, calendar: Calendar) -> Ints:
    """Monday is 0. A holiday counts as a Sunday."""
    return np.where(calendar.is_holiday(days) & ~calendar.is_workday(days), SUNDAY, calendar.weekday(days))


def _ages(leads: Ints) -> Ints:
    """The days between each lead and each of its earlier days."""
    return (leads[..., None] - 1) // 24 + np.arange(1, SEASON_DAYS + 1)


def _comparisons(table: Floats, leads: Ints) -> Floats:
    """For each earlier day: today's excess over it in each of GAP_HOURS, and how unlike their shapes were."""
    gaps = table[:, :, :1] - table
    means = np.stack([mean(gaps[..., -count:]) for count in GAP_HOURS], axis=-1)
    unlike = np.log(mean(np.abs(gaps - means[..., -1:])) + 0.1)
    by_age = np.concatenate([means, unlike[..., None]], axis=-1)
    return by_age[:, np.arange(len(leads))[:, None, None], np.minimum(_ages(leads), SEASON_DAYS)]


def _behaviour(table: Floats, flat: Floats, like_today: Flags) -> Floats:
    """(series, origins, columns): the recent departures from the usual, and which simple forecasts hold."""
    departures = table[:, :, 0] - usual_value(table[:, :, 1:].swapaxes(2, 3), like_today[:, None])
    daily = mean(table[:, :, :9])
    weekly_changes, daily_changes = (flat[..., lag:] - flat[..., :-lag] for lag in (168, 24))
    errors = [
        *(flat[..., lag:] - flat[..., :-lag] for lag in (1, 6, 48, 96)),
        weekly_changes,
        *(daily_changes[..., lag:] - daily_changes[..., :-lag] for lag in (1, 6)),
        *(weekly_changes[..., lag:] - weekly_changes[..., :-lag] for lag in (1, 6, 24)),
    ]
    sizes = [mean(np.abs(each[..., -count:])) for each in errors for count in (48, REACH)]
    parts = [
        np.arcsinh(departures[..., -6:]),
        np.arcsinh(mean(departures.reshape(*departures.shape[:2], 6, 4))),
        np.arcsinh(daily[..., 1:] - daily[..., :1]),
        np.log(np.stack(sizes, axis=-1) + 0.05),
        np.isnan(flat).mean(axis=-1, keepdims=True),
    ]
    return np.concatenate(parts, axis=-1)


def _joined(*parts: np.ndarray) -> Singles:
    """Along the last axis, in the shape of the first part, with 0 for what is unknown."""
    whole = [np.broadcast_to(part, (*parts[0].shape[:-1], part.shape[-1])) for part in parts]
    joined = np.concatenate(whole, axis=-1, dtype=np.float32)
    joined[np.isnan(joined)] = 0
    return joined.clip(-MAX_INPUT, MAX_INPUT, out=joined)
