"""Short-term passenger flow: the usual day, corrected by how the last hours departed from it.

The corrections are learnt anew each midnight from the weeks before, so there is no model to
store or retrain, and the daemon and `edge-train flow` get the same numbers from the same counts.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.passengers.flow_profile import usual_counts

LONGEST_DAY_S = DAY_S + 7_200  # with a change of the clocks
MAX_HISTORY_STEPS = 12_000
MAX_FITTED_STEPS = 2_500
RECENT_S = 1_800
SPANS_S = (1, 900, 3_600, 10_800, 43_200, 2 * DAY_S)  # over which departures are measured; at least a step
PERSISTENCE = (0.15, 0.15, 0.15, 0.1, 0.1, 0.1)  # how much of each goes on, until the history says otherwise


def history_steps(step_s: int) -> int:
    """How far back a forecast reads."""
    days = _past_days(step_s)
    return (days * DAY_S + LONGEST_DAY_S) // step_s + 1 if days else _recent_steps(step_s)


def forecast_flow(window: Window, calendar: Calendar, origins: Ints, steps: int) -> Floats:
    """Entries in the `steps` steps after each origin (a count of steps seen). NaN where it cannot tell."""
    forecast = np.full((len(origins), steps), np.nan)
    if not origins.size or not window.has("passengers"):
        return forecast
    counts, step_s, past_days = window["passengers"], window.step_s, _past_days(window.step_s)
    forecast[:] = _recent_mean(counts, origins, _recent_steps(step_s))[:, None]
    if not past_days:
        return forecast
    days = calendar.local(window.start + step_s * np.arange(window.steps + 1)) // DAY_S
    for day in np.unique(days[origins]):
        first, today = np.searchsorted(days, [day - past_days, day]).tolist()
        counted = np.flatnonzero(~np.isnan(counts[first:today]))
        if not counted.size:
            continue
        first += int(counted[0])
        past = counts[first:today].astype(np.float32).tobytes()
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
    return next((days for days in (56, 28, 7) if (days + 1.1) * DAY_S <= MAX_HISTORY_STEPS * step_s), 0)


def _recent_steps(step_s: int) -> int:
    return min(max(RECENT_S // step_s, 1), 12)


def _recent_mean(counts: Floats, origins: Ints, steps: int) -> Floats:
    recent = np.concatenate([np.full(steps, np.nan), counts])[origins[:, None] + np.arange(steps)]
    seen = (~np.isnan(recent)).sum(axis=1)
    return np.asarray(np.nansum(recent, axis=1) / np.where(seen, seen, np.nan))


@dataclass(frozen=True)
class _DayModel:
    """What is known at midnight. Its series run from the past days into the coming ones."""

    step_s: int
    floor: float  # keeps ratios of small counts in bounds
    usual: Floats
    corrections: Floats
    weights: Floats  # of the features, for each lead
    skipped: int = 0  # leading steps that were needed only for learning

    def forecast(self, counts: Floats, origins: Ints) -> Floats:
        targets = origins[:, None] + np.arange(len(self.weights))
        features = self.features(self.departures(counts, origins)[:, None], origins[:, None], targets)
        return np.asarray(np.maximum(self.usual[targets] + (features * self.weights).sum(axis=-1), 0))

    def departures(self, counts: Floats, origins: Ints) -> Floats:
        """By what share the counts before each origin exceeded the usual, then the last corrections."""
        usual = self.usual[: len(counts)]
        seen = ~np.isnan(counts - usual)
        excess, expected = (
            np.append(0, np.cumsum(np.where(seen, part, 0))) for part in (counts - usual, usual)
        )
        end = origins[:, None]
        start = np.maximum(end - np.maximum(np.array(SPANS_S) // self.step_s, 1), 0)
        shares = (excess[end] - excess[start]) / (expected[end] - expected[start] + self.floor)
        last = self.corrections[end - 1][:, 0] / (usual[end - 1] + self.floor)
        return np.hstack([np.clip(shares, -1, 0.7), np.where(seen[end - 1], last, 0)])

    def features(self, departures: Floats, origins: Ints, targets: Ints) -> Floats:
        """In passengers. A departure carries on differently into a rising and a falling flow."""
        usual, before = self.usual[targets, None], np.nan_to_num(self.usual[origins - 1, None])
        carried = usual * departures
        rise = (usual - before) / (usual + before + 1)
        return np.concatenate([carried, carried[..., :1] * rise, self.corrections[targets]], axis=-1)


@lru_cache(maxsize=32)
def _learn(past_bytes: bytes, start: int, step_s: int, calendar: Calendar, steps: int) -> _DayModel:
    """Takes bytes so that every cycle of a day finds the same result in the cache."""
    past = np.frombuffer(past_bytes, np.float32).astype(float)
    times = start + step_s * np.arange(len(past) + LONGEST_DAY_S // step_s + steps + 1)
    usual, corrections = usual_counts(past, calendar.local(times), step_s, calendar)
    level = float(np.nanmean(past))
    penalty = 0.03 * level * DAY_S / step_s + 1
    rows = np.flatnonzero(~np.isnan(past - usual[: len(past)]))
    if len(rows) > MAX_FITTED_STEPS:  # the golden ratio spreads the sample over every time of day
        rows = rows[np.arange(len(rows)) * 0.6180339887 % 1 < MAX_FITTED_STEPS / len(rows)]

    weights = _regress(corrections[rows], past[rows], usual[rows], np.zeros(corrections.shape[1]), penalty)
    model = _DayModel(
        step_s, 0.1 * level + 5, np.maximum(usual + corrections @ weights, 0), corrections, weights
    )
    departures = model.departures(past, np.arange(1, len(past) + 1))
    leads = [2**power - 1 for power in range((steps - 1).bit_length() + 1)]
    fitted = np.array([_lead_weights(model, past, departures, rows, lead, penalty) for lead in leads])
    weights = np.stack([np.interp(np.arange(steps), leads, column) for column in fitted.T], axis=1)

    skipped = max(len(past) - max(SPANS_S[-1] // step_s, 1), 0)
    usual, corrections = model.usual[skipped:].copy(), corrections[skipped:].copy()
    return replace(model, usual=usual, corrections=corrections, weights=weights, skipped=skipped)


def _lead_weights(
    model: _DayModel, past: Floats, departures: Floats, rows: Ints, lead: int, penalty: float
) -> Floats:
    targets = rows[rows > lead]
    features = model.features(departures[targets - lead - 1], targets - lead, targets)
    prior = np.zeros(features.shape[1])
    prior[: len(PERSISTENCE)] = np.array(PERSISTENCE) * 0.5 ** (lead * model.step_s / 5_400)
    return _regress(features, past[targets], model.usual[targets], prior, penalty)


def _regress(features: Floats, counts: Floats, usual: Floats, prior: Floats, penalty: float) -> Floats:
    """Least absolute error by reweighting, drawn towards `prior`."""
    errors, change = counts - usual - features @ prior, np.zeros(len(prior))
    for _ in range(3):
        weighted = features.T / (np.abs(errors - features @ change) + 0.02 * usual + 1)
        change[:] = np.linalg.solve(weighted @ features + penalty * np.eye(len(prior)), weighted @ errors)
    return prior + change
