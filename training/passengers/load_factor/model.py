"""A load-factor model of any method, with the trains that it learnt from."""

from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import HistoryError
from training.passengers.inputs import warn
from training.passengers.load_factor.choices import CLASSES, Method
from training.passengers.load_factor.default import Default
from training.passengers.load_factor.paper import Published
from training.passengers.load_factor.trains import type_keys
from training.passengers.load_factor.upper import UPPER, Upper
from training.passengers.saved import Gappy, SavedModel, from_gappy, to_gappy

FEWEST_TRAINS = 10
FOLDS = 5
ENOUGH_HELD_OUT = 500  # trains, for the upper figure
PREDICTED = "predicted_load_factor"


def fit_rule(trains: pd.DataFrame, loads: Floats, method: Method, classes: int) -> Default | Published:
    with threadpool_limits(1):  # on matrices this small, more threads only wait for each other
        if method is Method.DEFAULT:
            return Default.fit(trains, loads)
        return Published.fit(trains, loads, method, classes)


def fit_upper(trains: pd.DataFrame, loads: Floats, method: Method, classes: int) -> Upper:
    """Rows with the same attributes are one train on several days, and stay in one fold."""
    numbers = trains.groupby(list(trains.columns), dropna=False, sort=False).ngroup().to_numpy()
    folds = (numbers if numbers.max() >= FEWEST_TRAINS else np.arange(len(loads))) % FOLDS
    predicted = np.full(len(loads), np.nan)
    for fold in range(FOLDS):
        if np.isfinite(predicted).sum() < ENOUGH_HELD_OUT:
            rule, test = fit_rule(trains[folds != fold], loads[folds != fold], method, classes), folds == fold
            predicted[test] = (
                rule.predict(trains[test])
                if isinstance(rule, Default)
                else rule.value(rule.vote(trains[test]))
            )
    return Upper.fit(predicted[np.isfinite(predicted)], loads[np.isfinite(predicted)], loads.max())


class LoadFactorModel(SavedModel):
    KIND = "load-factor"
    FORMAT = 2

    method: Method
    classes: int
    rule: Default | Published
    # The trains are kept so that a timetable with fewer attributes can be predicted from those it has.
    types: list[str] | None
    numbers: dict[str, Gappy]
    loads: list[float]
    upper: Upper | None = None  # format 1 has none, and gets it from its trains when it predicts

    @classmethod
    def fit(
        cls, trains: pd.DataFrame, loads: Floats, method: Method, origin: str, classes: int = CLASSES
    ) -> Self:
        if len(loads) < FEWEST_TRAINS:
            raise HistoryError(
                f"{origin}: has {len(loads)} trains with a load factor; give at least {FEWEST_TRAINS}"
            )
        return cls(
            method=method,
            classes=classes,
            rule=fit_rule(trains, loads, method, classes),
            types=trains["type"].tolist() if "type" in trains else None,
            numbers={name: to_gappy(trains[name].to_numpy()) for name in trains.columns if name != "type"},
            loads=loads.tolist(),
            upper=fit_upper(trains, loads, method, classes),
        )

    def predict(self, trains: pd.DataFrame, origin: str) -> pd.DataFrame:
        """`predicted_load_factor`, its upper figure and, from the methods that vote, `abstained`."""
        known = pd.DataFrame({"type": self.types} if self.types else {})
        known = known.assign(**{name: from_gappy(values) for name, values in self.numbers.items()})
        shared, rule = [name for name in known.columns if name in trains], self.rule
        if not shared:
            raise HistoryError(
                f"{origin}: has none of the model's attributes; add {', '.join(known.columns)}"
            )
        if lacking := list(known.columns.drop(shared)):
            warn(f"{origin}: has no {', '.join(lacking)}, so the model is fitted again without")
            rule = fit_rule(known[shared], np.array(self.loads), self.method, self.classes)
        trains = trains[shared]
        _warn_of_guesses(trains, known, origin)
        if isinstance(rule, Default):
            table = pd.DataFrame({PREDICTED: rule.predict(trains)})
        else:
            vote = rule.vote(trains)
            table = pd.DataFrame(
                {PREDICTED: rule.value(vote), "abstained": np.where(vote.abstained, "yes", "no")}
            )
        upper = self.upper
        if lacking or not upper:
            upper = fit_upper(known[shared], np.array(self.loads), self.method, self.classes)
        return table.assign(**{UPPER: upper.of(table[PREDICTED].to_numpy())}).round(4)


def _warn_of_guesses(trains: pd.DataFrame, known: pd.DataFrame, origin: str) -> None:
    if "type" in trains and (new := sorted(set(type_keys(trains)) - set(type_keys(known)))):
        warn(f"{origin}: {len(new)} types such as {new[0][:40]!r} are new; their other attributes decide")
    if incomplete := int(trains.isna().any(axis=1).sum()):
        warn(f"{origin}: {incomplete} trains have empty cells, so their predictions are less sure")
