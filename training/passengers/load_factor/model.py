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
from training.passengers.saved import Gappy, SavedModel, from_gappy, to_gappy

FEWEST_TRAINS = 10
PREDICTED = "predicted_load_factor"


def fit_rule(trains: pd.DataFrame, loads: Floats, method: Method, classes: int) -> Default | Published:
    with threadpool_limits(1):  # on matrices this small, more threads only wait for each other
        if method is Method.DEFAULT:
            return Default.fit(trains, loads)
        return Published.fit(trains, loads, method, classes)


class LoadFactorModel(SavedModel):
    KIND = "load-factor"

    method: Method
    classes: int
    rule: Default | Published
    # The trains are kept so that a timetable with fewer attributes can be predicted from those it has.
    types: list[str] | None
    numbers: dict[str, Gappy]
    loads: list[float]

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
        )

    def predict(self, trains: pd.DataFrame, origin: str) -> pd.DataFrame:
        """`predicted_load_factor` and, from the methods that vote, `abstained`."""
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
            return pd.DataFrame({PREDICTED: rule.predict(trains).round(4)})
        vote = rule.vote(trains)
        return pd.DataFrame(
            {PREDICTED: rule.value(vote).round(4), "abstained": np.where(vote.abstained, "yes", "no")}
        )


def _warn_of_guesses(trains: pd.DataFrame, known: pd.DataFrame, origin: str) -> None:
    if "type" in trains and (new := sorted(set(type_keys(trains)) - set(type_keys(known)))):
        warn(f"{origin}: {len(new)} types such as {new[0][:40]!r} are new; their other attributes decide")
    if incomplete := int(trains.isna().any(axis=1).sum()):
        warn(f"{origin}: {incomplete} trains have empty cells, so their predictions are less sure")
