"""The two-day cascade: a general network forecasts each series from its own past, and LightGBM adds the site.

The network has never seen the site, and knows no weather. LightGBM reads its forecasts of all series beside
the site's own profile, and what is known ahead: the calendar, the opening hours, the weather outlook and the
expected passengers. It predicts the error of the median, in widths of the band. On the scale of features.py:

    p50      = network's p50 + correction · width,   width = (network's p90 − network's p10) / 2
    p10, p90 = p50 ∓ stretch · the network's distance from its p50 to that edge

Arrays are shaped (series, origins, leads, ...).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Singles
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.days_ahead.features import HOUR_S, RECENT, SCATTER, Features, build_features
from edge_agent.forecasting.days_ahead.profile import guesses, hour_of_week, kind_of_hour
from edge_agent.forecasting.features.past import from_model_scale, to_model_scale
from edge_agent.forecasting.forecast import EDGES, P10, P50, P90
from edge_agent.forecasting.lookback import mean, take
from edge_agent.forecasting.models.manifest import WEEK_H, DaysTarget
from edge_agent.forecasting.models.runtime import Booster, Network

KNOWN_AHEAD = ("is_open", "outdoor_temperature", "irradiance", "passengers")
SHARED_GUESSES = [0, 2, 3]  # those that other series see: with no departure, and that of 4 and of 24 hours
SHOWN_DAYS = [0, 1, 6, 13]  # of the earlier days, LightGBM sees these one by one


@dataclass(frozen=True, eq=False)
class DaysModel:
    targets: tuple[DaysTarget, ...]
    network: Network
    booster: Booster | None  # None where the history was too short to teach it anything

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.targets)

    def bands(self, hours: Window, calendar: Calendar, origins: Ints, leads: Ints, known: Floats) -> Floats:
        """In each series' own unit, and NaN where it is lost.

        `known` is shaped (KNOWN_AHEAD, origins, leads), with NaN for what is not known.
        """
        features = build_features(self.names, hours, calendar, origins, leads)
        z = first_stage(self.network, features)
        median = z[..., P50].astype(float)
        if self.booster:
            ahead = known_columns(hours, calendar, origins, leads, known)
            guessed = guesses(self.targets, hours, calendar, origins, leads)
            rows = booster_rows(self.targets, features, z, leads, ahead, guessed)
            median = median + self.booster(rows) * width(z)
        stretch = np.array([each.stretch for each in self.targets])[
            :, kinds_ahead(hours, calendar, origins, leads)
        ]
        below, above = np.moveaxis((z[..., EDGES] - z[..., P50, None]) * stretch, -1, 0)
        corrected = np.stack([median + below, median, median + above], axis=-1)
        scaled = features.usual[..., None] + features.unit[..., None] * corrected
        return np.array(list(map(from_model_scale, self.names, scaled)))


def kinds_ahead(hours: Window, calendar: Calendar, origins: Ints, leads: Ints) -> Ints:
    """The kind of each hour that is forecast, shaped like `leads`."""
    return kind_of_hour(hour_of_week(hours.start + HOUR_S * (origins[:, None] + leads - 1), calendar))


def first_stage(network: Network, features: Features) -> Singles:
    return network(*features.inputs).reshape(*features.usual.shape, 3)


def width(z: Singles) -> Singles:
    return (z[..., P90] - z[..., P10]) / np.float32(2) + np.float32(1e-3)


def booster_rows(
    targets: Sequence[DaysTarget], features: Features, z: Singles, leads: Ints, ahead: Floats, guessed: Floats
) -> Singles:
    """`z` is the network's forecast, `ahead` is from `known_columns`, and `guessed` from the profile."""
    median, scale = z[..., P50, None], width(z)[..., None]
    centre, spread = np.array([(each.centre, each.spread) for each in targets]).T[..., None, None, None]
    usual, unit = features.usual[..., None], features.unit[..., None]
    guessed = ((guessed - usual) / unit - median) / scale
    told = np.repeat(ahead[None], len(targets), axis=0)
    for row, target in enumerate(targets):
        if target.name in KNOWN_AHEAD:  # in training, this would give its own future away
            place = KNOWN_AHEAD.index(target.name)
            told[row, ..., [place, place + len(KNOWN_AHEAD)]] = np.nan
    columns = {
        "which series": np.eye(len(targets))[:, None, None],
        "lead": leads[..., None],
        "the band": np.concatenate([median, scale, (z[..., P90, None] - median) / scale], axis=-1),
        "every series' median": np.moveaxis(z[..., P50], 0, -1),
        "level in the training history's terms": (usual + unit * median - centre) / spread,
        "unit in the training history's terms": unit / spread,
        "levels less the median": (features.levels - median) / scale,
        "earlier days less the median": (features.days[..., SHOWN_DAYS, 0] - median) / scale,
        "how much the earlier days differed": features.context[..., SCATTER],
        "the profile's guesses less the median": guessed,
        "the same of every series": np.concatenate(list(guessed[..., SHARED_GUESSES]), axis=-1),
        "every series' levels": np.concatenate(list(features.levels[..., RECENT] - median), axis=-1),
        "known ahead": told,
    }
    whole = [np.broadcast_to(part, (*z.shape[:3], part.shape[-1])) for part in columns.values()]
    return np.concatenate(whole, axis=-1, dtype=np.float32)


def known_columns(hours: Window, calendar: Calendar, origins: Ints, leads: Ints, known: Floats) -> Floats:
    """(origins, leads, columns): the calendar, and each input, and its excess over last week's mean."""
    past = np.array([to_model_scale(name, hours[name]) for name in KNOWN_AHEAD])
    week = take(past, origins, np.arange(-WEEK_H, 0), WEEK_H).reshape(len(past), len(origins), -1, 24)
    usual = np.take_along_axis(mean(week.swapaxes(2, 3)), (leads[None] - 1) % 24, axis=2)
    told = np.array(list(map(to_model_scale, KNOWN_AHEAD, known)))
    issued = calendar.local(hours.start + HOUR_S * origins)[:, None]
    local = calendar.local((hours.start + HOUR_S * (origins[:, None] + leads - 1)).ravel()).reshape(
        leads.shape
    )
    day = local // DAY_S
    first = int(day.min()) - 8
    span = np.arange(first, day.max() + 2)
    # 0 for a working day, 1 for a weekend and 2 for a holiday.
    kind = np.where(calendar.is_workday(span), 0, 1 + calendar.is_holiday(span))
    columns = [
        *told,
        *(told - usual),
        local % DAY_S / HOUR_S,
        calendar.weekday(day),
        *(kind[day - first + shift] for shift in (0, 1, -1, -7)),
        kind[(issued - HOUR_S) // DAY_S - first],
        issued % DAY_S / HOUR_S,
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=-1)
