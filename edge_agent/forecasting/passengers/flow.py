"""Short-term passenger flow: the usual day, corrected by how the last hours departed from it.

For a step t that lies k steps after the origin, in entries a step:

    forecast(t) = max(0, usual(t) + w(k) · [carried, carried[0] · rise, shapes(t)])
    carried     = usual(t) · departures

usual       The robust mean count at that time of day, on days of the same kind
departures  (counted − usual) / usual over each of SPANS_S before the origin, and the last step's shapes
rise        (usual(t) − usual(origin)) / (their sum + 1): a departure carries on differently into a peak
shapes      Five ways in which the usual day may be off, such as this weekday's difference from it

The weights w are learnt anew each midnight from the weeks before, so there is no model to store or
retrain, and the daemon and `edge-train flow` get the same numbers from the same counts.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from edge_agent.core.arrays import Floats, Ints, or_zero
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.lookback import last_steps, mean

MAX_DAY_S = DAY_S + 7_200  # with a change of the clocks
MAX_HISTORY_STEPS = 12_000
MAX_FITTED_STEPS = 2_500
GOLDEN_RATIO = 0.6180339887  # a sample taken by it is spread over every time of day
RECENT_S = 1_800
SPANS_S = (1, 900, 3_600, 10_800, 43_200, 2 * DAY_S)  # over which departures are measured; at least a step
PERSISTENCE = (0.15, 0.15, 0.15, 0.1, 0.1, 0.1)  # the prior weight of each span's departure, at lead 0
PERSISTENCE_HALF_LIFE_S = 5_400
DEPARTURE_RANGE = (-1, 0.7)
HALF_LIFE_DAYS, RECENT_HALF_LIFE_DAYS = 28, 2  # of an earlier day's weight
SUNDAY = 6


def history_steps(step_s: int) -> int:
    """How far back a forecast reads."""
    days = _past_days(step_s)
    return (days * DAY_S + MAX_DAY_S) // step_s + 1 if days else _recent_steps(step_s)


def forecast_flow(window: Window, calendar: Calendar, origins: Ints, steps: int) -> Floats:
    """Entries after each origin, shaped (origins, steps). NaN where it cannot tell."""
    forecast = np.full((len(origins), steps), np.nan)
    if not origins.size or not window.has("passengers"):
        return forecast
    counts, step_s, past_days = window["passengers"], window.step_s, _past_days(window.step_s)
    forecast[:] = mean(last_steps([counts], origins, _recent_steps(step_s)))[0, :, None]
    if not past_days:
        return forecast
    days = calendar.local(np.arange(window.start, window.end + 1, step_s)) // DAY_S
    for day in set(days[origins].tolist()):
        first, midnight = np.searchsorted(days, [day - past_days, day]).tolist()
        counted = ~np.isnan(counts[first:midnight])
        if not counted.any():
            continue
        first += int(counted.argmax())
        past = counts[first:midnight].astype(np.float32).tobytes()
        model = _learn(past, window.start + first * step_s, step_s, calendar, steps)
        first += model.skipped
        rows = np.flatnonzero(days[origins] == day)
        seen = origins[rows] - first
        ahead = model.forecast(counts[first : first + seen.max()], seen)
        # At a time of day that was never counted before, the latest counts are all there is.
        is_new = np.isnan(ahead) & np.isnan(model.usual[seen - 1, None])
        forecast[rows] = np.where(is_new, forecast[rows], ahead)
    return forecast


def _past_days(step_s: int) -> int:
    """The most of 8, 4 and 1 weeks that fit in the history beside today; 0 if none does."""
    return next((days for days in (56, 28, 7) if (days + 1.1) * DAY_S <= MAX_HISTORY_STEPS * step_s), 0)


def _recent_steps(step_s: int) -> int:
    return min(max(RECENT_S // step_s, 1), 12)


@dataclass(frozen=True)
class _DayModel:
    """What is known at midnight. Its series run from the past days into the coming ones."""

    step_s: int
    floor: float  # entries added to each divisor, to keep ratios of small counts in bounds
    usual: Floats  # (steps,)
    shapes: Floats  # (steps, 5)
    weights: Floats  # (leads, features)
    skipped: int = 0  # leading steps that were needed only for learning

    def forecast(self, counts: Floats, origins: Ints) -> Floats:
        targets = origins[:, None] + np.arange(len(self.weights))
        features = self.features(self.departures(counts, origins)[:, None], origins[:, None], targets)
        return np.asarray(np.maximum(self.usual[targets] + (features * self.weights).sum(axis=-1), 0))

    def departures(self, counts: Floats, origins: Ints) -> Floats:
        """Shaped (origins, spans + 5), as shares of the usual count."""
        usual = self.usual[: len(counts)]
        seen = ~np.isnan(counts - usual)
        excess_before, usual_before = (
            np.append(0, np.cumsum(np.where(seen, part, 0))) for part in (counts - usual, usual)
        )
        end = origins[:, None]
        start = np.maximum(end - np.maximum(np.array(SPANS_S) // self.step_s, 1), 0)
        excess, expected = excess_before[end] - excess_before[start], usual_before[end] - usual_before[start]
        shares = np.clip(excess / (expected + self.floor), *DEPARTURE_RANGE)
        last_shapes = self.shapes[origins - 1] / (usual[end - 1] + self.floor)
        return np.hstack([shares, np.where(seen[end - 1], last_shapes, 0)])

    def features(self, departures: Floats, origins: Ints, targets: Ints) -> Floats:
        """The bracket in the forecast's equation, in entries, along the last axis."""
        usual, at_origin = self.usual[targets, None], or_zero(self.usual[origins - 1, None])
        carried = usual * departures
        rise = (usual - at_origin) / (usual + at_origin + 1)
        return np.concatenate([carried, carried[..., :1] * rise, self.shapes[targets]], axis=-1)


@lru_cache(maxsize=32)
def _learn(past_bytes: bytes, start: int, step_s: int, calendar: Calendar, steps: int) -> _DayModel:
    """Takes bytes so that every cycle of a day finds the same result in the cache."""
    past = np.frombuffer(past_bytes, np.float32).astype(float)
    times = start + step_s * np.arange(len(past) + MAX_DAY_S // step_s + steps + 1)
    usual, shapes = _usual_day(past, calendar.local(times), step_s, calendar)
    mean_count = float(np.nanmean(past))
    ridge = 0.03 * mean_count * DAY_S / step_s + 1  # 3 % of a day's entries
    rows = np.flatnonzero(~np.isnan(past - usual[: len(past)]))
    if len(rows) > MAX_FITTED_STEPS:
        rows = rows[np.arange(len(rows)) * GOLDEN_RATIO % 1 < MAX_FITTED_STEPS / len(rows)]

    # First the usual day is mended by the shapes, and then departures are measured from that.
    weights = _regress(shapes[rows], past[rows], usual[rows], np.zeros(shapes.shape[1]), ridge)
    model = _DayModel(step_s, 0.1 * mean_count + 5, np.maximum(usual + shapes @ weights, 0), shapes, weights)
    departures = model.departures(past, np.arange(1, len(past) + 1))
    leads = [2**power - 1 for power in range((steps - 1).bit_length() + 1)]  # 0, 1, 3, 7; others lie between
    fitted = np.array([_lead_weights(model, past, departures, rows, lead, ridge) for lead in leads])
    weights = np.stack([np.interp(np.arange(steps), leads, column) for column in fitted.T], axis=1)

    skipped = max(len(past) - max(SPANS_S[-1] // step_s, 1), 0)
    usual, shapes = model.usual[skipped:].copy(), shapes[skipped:].copy()
    return replace(model, usual=usual, shapes=shapes, weights=weights, skipped=skipped)


def _lead_weights(
    model: _DayModel, past: Floats, departures: Floats, rows: Ints, lead: int, ridge: float
) -> Floats:
    targets = rows[rows > lead]
    features = model.features(departures[targets - lead - 1], targets - lead, targets)
    prior = np.zeros(features.shape[1])
    prior[: len(PERSISTENCE)] = np.array(PERSISTENCE) * 0.5 ** (lead * model.step_s / PERSISTENCE_HALF_LIFE_S)
    return _regress(features, past[targets], model.usual[targets], prior, ridge)


def _regress(features: Floats, counts: Floats, usual: Floats, prior: Floats, ridge: float) -> Floats:
    """The w that minimises Σ |counts − usual − features · w| + ridge / 2 · ‖w − prior‖², by reweighting."""
    errors, change = counts - usual - features @ prior, np.zeros(len(prior))
    for _ in range(3):
        weighted = features.T / (np.abs(errors - features @ change) + 0.02 * usual + 1)
        change[:] = np.linalg.solve(weighted @ features + ridge * np.eye(len(prior)), weighted @ errors)
    return prior + change


def _usual_day(past: Floats, local: Ints, step_s: int, calendar: Calendar) -> tuple[Floats, Floats]:
    """The usual count at each local time, and the shapes.

    `past` has the counts of the first of those times. No day informs its own values, so the
    past days' errors show what to expect of a new one. A time of day never counted is NaN.
    """
    day, slot = local // DAY_S - local[0] // DAY_S, local % DAY_S // step_s
    table = np.full((day[-1] + 1, -(-DAY_S // step_s)), np.nan)  # (days, times of day)
    table[day[: len(past)], slot[: len(past)]] = past
    alike, same_weekday, recent = _day_weights(local[0] // DAY_S + np.arange(len(table)), calendar)
    counts, seen = np.nan_to_num(table), ~np.isnan(table)

    trust = seen.astype(float)
    for _ in range(2):
        usual = np.nan_to_num(_weighted_mean(alike, counts, trust))
        # Unusual counts weigh less. The root is counting noise.
        trust = seen / np.hypot(1, (counts - usual) / (0.15 * usual + np.sqrt(usual) + 1))
    usual = _weighted_mean(alike, counts, trust)

    this_weekday = _weighted_mean(same_weekday, counts, trust) - usual
    shapes = [
        this_weekday,
        _smoothed(this_weekday, max(1, 1800 // step_s)),
        _weighted_mean(recent, counts, trust) - usual,
        _smoothed(usual, 1) - usual,
        _smoothed(usual, max(1, 900 // step_s)) - usual,
    ]
    return usual[day, slot], np.nan_to_num(np.stack(shapes, axis=-1)[day, slot])


def _day_weights(days: Ints, calendar: Calendar) -> tuple[Floats, Floats, Floats]:
    """How much each day (column) tells of each other day (row): in general, by weekday, and lately."""
    working = calendar.is_workday(days)
    weekday = np.where(calendar.is_holiday(days) & ~working, SUNDAY, calendar.weekday(days))
    gap = np.abs(days[:, None] - days)
    same_weekday = weekday[:, None] == weekday
    # The other kind of day counts only where there is nothing else, as on a first weekend.
    base = (gap > 0) * ((working[:, None] == working) + 1e-4) * 0.5 ** (gap / HALF_LIFE_DAYS)
    return (
        base * (1 + same_weekday * np.where(working, 2, 6)[:, None]),  # Saturdays differ from Sundays
        base * (same_weekday + 0.02),
        base * 0.5 ** (gap / RECENT_HALF_LIFE_DAYS),
    )


def _weighted_mean(day_weights: Floats, counts: Floats, trust: Floats) -> Floats:
    total = day_weights @ trust
    return np.asarray(day_weights @ (counts * trust) / np.where(total > 0, total, np.nan))


def _smoothed(table: Floats, reach: int) -> Floats:
    """The mean over each time of day and `reach` neighbours on both sides."""
    return np.asarray(np.mean([np.roll(table, shift, axis=1) for shift in range(-reach, reach + 1)], axis=0))
