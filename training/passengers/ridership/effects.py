"""What the calendar and the weather add to a day's log ridership, whatever its level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats
from training.passengers.ridership.facts import Facts
from training.passengers.ridership.weather import GRADES, SHOWERS

PENALTY = 12.5
TYPICAL_HOLIDAY_WEIGHT = 0.02
FOLDS = 5
SINGLE_DAYS = np.arange(-7, 9)
BUMP_DAYS = np.arange(-12, 22, 3)
HOLIDAY_TERMS = len(SINGLE_DAYS) + len(BUMP_DAYS) + 1


def effect_terms(facts: Facts, holidays: Sequence[str]) -> Floats:
    """A column for each effect, the holidays' last. The larger its scale, the less it is shrunk."""
    terms = [*_week_terms(facts.table), *_break_terms(facts.table), *_weather_terms(facts.table)]
    columns = [np.array(terms, float).T]
    for name in holidays:
        offset = facts.offsets.get(name, np.full(len(facts.table), 365))[:, None]
        bumps = np.exp(-np.minimum(((offset - BUMP_DAYS) / 2.5) ** 2, 50))
        in_its_break = facts.table[["in_break"]].to_numpy() * (np.abs(offset) < 8)
        columns += [0.5 * (offset == SINGLE_DAYS), 0.7 * bumps, in_its_break]
    return np.hstack(columns)


def fit_effects(
    terms: Floats, holidays: int, logs: Floats, working: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """The terms' weights, and each day's effect as found without the months around it.

    The second is what later stages learn from: it errs as much as a new day's effect will.
    """
    known, weights, scale = ~np.isnan(logs), np.zeros(terms.shape[1]), np.ones(terms.shape[1])
    own = slice(terms.shape[1] - holidays * HOLIDAY_TERMS, None)
    for turn in range(5):  # the level and the effects, each in turn from the other
        levels = pd.Series(np.where((working == 1) | (turn > 1), logs - terms @ weights, np.nan))
        level = (
            levels.rolling(57, center=True, min_periods=1).median().ffill().bfill().fillna(np.nanmedian(logs))
        )
        excess = logs - level.to_numpy()
        weights = least_absolute(terms[known], excess[known], weight[known], PENALTY / scale**2, weights)
        if turn in (0, 2):  # a holiday that empties the city is shrunk less than one that nobody notices
            sizes = np.sqrt((weights[own].reshape(holidays, HOLIDAY_TERMS) ** 2).mean(axis=1))
            scale[own] = np.repeat(np.clip(sizes / TYPICAL_HOLIDAY_WEIGHT, 0.3, 8), HOLIDAY_TERMS)
    folds, unseen = np.arange(len(logs)) // np.clip(known.sum() // 70 * 7, 7, 91) % FOLDS, np.empty(len(logs))
    for fold in range(FOLDS):
        rest = known & (folds != fold)
        without = least_absolute(terms[rest], excess[rest], weight[rest], PENALTY / scale**2, weights)
        unseen[folds == fold] = terms[folds == fold] @ without
    return weights, unseen


def least_absolute(
    terms: Floats, target: Floats, weight: Floats, penalty: Floats, start: Floats, turns: int = 2
) -> Floats:
    """Ridge regression under absolute error, by reweighting from `start`."""
    weights = start.copy()
    for _ in range(turns):
        weighted = terms.T * (weight / (np.abs(target - terms @ weights) + 0.01))
        weights[:] = np.linalg.solve(weighted @ terms + np.diag(penalty), weighted @ target)
    return weights


def _week_terms(days: pd.DataFrame) -> list["pd.Series[float]"]:
    working, off = days.working, 1 - days.working
    terms = [3 * off, off * (days.spell_length == 1)]
    for weekday in range(7):
        terms += [2 * kind * (days.weekday == weekday) for kind in (working, off - days.in_break)]
    for kind in (working, off):
        terms += [kind * (days.spell_done == 0), kind * (days.spell_left == 0)]
        for cycles in range(1, 5):
            angle = 2 * np.pi * cycles * days.day_of_year / 365.25
            terms += [kind * wave(angle) * 0.5 / cycles for wave in (np.sin, np.cos)]
    return terms


def _break_terms(days: pd.DataFrame) -> list["pd.Series[float]"]:
    terms = [3 * days.in_break, days.in_break * days.holiday, days.in_break * (days.spell_length > 4)]
    terms += [days.in_break * (edge == day) for edge in (days.spell_done, days.spell_left) for day in (0, 1)]
    for gap, length in (
        (days.until_break, days.next_break_length),
        (days.since_break, days.last_break_length),
    ):
        terms += [1.0 * ((gap == day) & (length > least)) for day in (1, 2, 3) for least in (0, 4)]
    return terms


def _weather_terms(days: pd.DataFrame) -> list["pd.Series[float]"]:
    """Weather moves leisure trips most, so each term counts double on a day off."""
    off, wet = 1 - days.working, days.day >= SHOWERS
    grades = range(1, len(GRADES))
    rain = [part >= grade for part in (days.day, days.night) for grade in grades]
    # Rain that lasts, or that holds the temperature down, is more than a shower.
    rain += [wet & (days.night >= SHOWERS), wet & (days.last_night >= SHOWERS), wet & (days["range"] < 7)]
    terms = [0.3 * (1 + off) * term for term in (*rain, wet * (-days.warming).clip(lower=0) / 5)]
    terms += [0.3 * off * (days.day >= grade) for grade in grades]
    heat = (days.warming, (days.high - 30).clip(lower=0), (5 - days.high).clip(lower=0))
    return terms + [degrees / 10 * kind for degrees in heat for kind in (1, off)]
