"""Load factors of trains that the model never saw, by five folds."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.errors import HistoryError
from training.passengers.load_factor.choices import Method
from training.passengers.load_factor.class_values import CLASS_VALUES, ROUNDING, TOLERANCE
from training.passengers.load_factor.default import Default
from training.passengers.load_factor.model import FEWEST_TRAINS, FOLDS, PREDICTED, fit_rule
from training.passengers.load_factor.upper import UPPER, Upper

FULL, MIN_FULL = 0.8, 5
CONSTANT = "constant"
NO_MAJORITY = -1
IN_POINTS, IN_PERCENT = "within 10 points, %", "within 10 %, %"


def folds_of(numbers: Ints, origin: str) -> Ints:
    """All rows of a train fall in one fold, so it is never scored by a model that saw it."""
    if numbers.max() + 1 < 2 * FEWEST_TRAINS:
        raise HistoryError(f"{origin}: has {numbers.max() + 1} trains; a backtest needs {2 * FEWEST_TRAINS}")
    return numbers % FOLDS


def backtest(trains: pd.DataFrame, loads: Floats, folds: Ints, method: Method, classes: int) -> pd.DataFrame:
    """For each train its load factor and prediction; from the methods that vote, the classes too."""
    parts = []
    for fold in range(FOLDS):
        test = folds == fold
        rule = fit_rule(trains[~test], loads[~test], method, classes)
        part = pd.DataFrame({"actual": loads[test]}, index=np.flatnonzero(test))
        if isinstance(rule, Default):
            part[PREDICTED] = rule.predict(trains[test])
        else:
            vote = rule.vote(trains[test])
            part[PREDICTED] = rule.value(vote)
            part["class"] = np.searchsorted(rule.class_cuts, loads[test])
            part["voted"] = np.where(vote.abstained, NO_MAJORITY, vote.label)
            part = part.assign(**{name: rule.value(vote, name) for name in CLASS_VALUES})
        parts.append(part)
    return _with_upper(pd.concat(parts).sort_index(), folds)


def _with_upper(result: pd.DataFrame, folds: Ints) -> pd.DataFrame:
    """Each fold's upper figure is fitted to the errors of the other folds."""
    predicted, actual, upper = (
        result[PREDICTED].to_numpy(),
        result["actual"].to_numpy(),
        np.zeros(len(result)),
    )
    for test in (folds == fold for fold in range(FOLDS)):
        upper[test] = Upper.fit(predicted[~test], actual[~test], actual[~test].max()).of(predicted[test])
    return result.assign(**{UPPER: upper})


def held(result: pd.DataFrame) -> "pd.Series[bool]":
    return result["actual"] <= result[UPPER] + ROUNDING


def fullest(result: pd.DataFrame) -> "pd.Series[bool]":
    """The trains that were over 80 % full. Where those are too few or too many, the fullest twentieth."""
    full = result["actual"] > FULL
    if MIN_FULL <= full.sum() <= len(result) / 4:
        return full
    return result["actual"].rank(ascending=False, method="first") <= max(MIN_FULL, len(result) / 20)


def upper_scores(result: pd.DataFrame) -> dict[str, float]:
    if UPPER not in result:
        return {}
    return {
        "p90 holds, %": 100 * held(result).mean(),
        "in the fullest, %": 100 * held(result)[fullest(result)].mean(),
    }


def constant(loads: Floats, folds: Ints) -> pd.DataFrame:
    """The other folds' median: what there is to beat."""
    medians = np.array([np.median(loads[folds != fold]) for fold in range(FOLDS)])
    return pd.DataFrame({"actual": loads, PREDICTED: medians[folds]})


def scores(result: pd.DataFrame, column: str = PREDICTED) -> dict[str, float]:
    missed = (result[column] - result["actual"]).abs()
    return {
        "mean error": missed.mean(),
        IN_POINTS: 100 * (missed <= TOLERANCE + ROUNDING).mean(),
        IN_PERCENT: 100 * (missed <= TOLERANCE * result["actual"] + ROUNDING).mean(),
    }


def vote_scores(result: pd.DataFrame) -> dict[str, float]:
    """An abstention counts as a wrong class."""
    if "voted" not in result:
        return {}
    with warnings.catch_warnings(record=True):  # kappa is NaN where there is only one class
        kappa = cohen_kappa_score(result["class"], result["voted"])
    return {
        "kappa": kappa,
        "right class, %": 100 * (result["class"] == result["voted"]).mean(),
        "abstained, %": 100 * (result["voted"] == NO_MAJORITY).mean(),
    }


def summary(results: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame(
        {"method": name, **scores(rows), **upper_scores(rows), **vote_scores(rows)}
        for name, rows in results.items()
    )
