"""Ridership forecasts over a held-out span, from a model trained once on the days before it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.errors import HistoryError
from training.passengers.ridership.choices import MAX_DAYS_AHEAD, Method
from training.passengers.ridership.daily import as_dates
from training.passengers.ridership.model import RidershipModel
from training.passengers.scores import errors

OBSERVED_WEATHER = "These forecasts used the weather as it was observed, so live ones will err a little more."


@dataclass(frozen=True)
class Trial:
    origin: str  # for messages
    daily: pd.DataFrame
    country: str | None
    first: int
    last: int
    ahead: int = 1

    @property
    def days(self) -> Ints:
        """The days to forecast: those of the span that have a row."""
        span = self.daily.loc[self.first : self.last]
        return span.index[span["listed"]].to_numpy()

    @property
    def actual(self) -> Floats:
        return self.daily["passengers"][self.days].to_numpy()

    @property
    def has_weather(self) -> bool:
        return bool(self.daily[["day", "high"]].notna().to_numpy().any())

    @property
    def training(self) -> pd.DataFrame:
        """What the earliest forecast may know."""
        return self.daily.loc[: self.first - self.ahead]


@dataclass(frozen=True)
class Result:
    model: RidershipModel
    forecast: Floats


def backtest(trial: Trial, method: Method) -> Result:
    if not trial.days.size:
        first, last = as_dates(trial.daily.index[[0, -1]])
        raise HistoryError(
            f"{trial.origin}: no row lies from --from to --to; its dates run from {first} to {last}"
        )
    model = RidershipModel.fit(trial.training, method, trial.country, trial.origin)
    return Result(model, model.paths(trial.daily, trial.days - trial.ahead + 1, trial.ahead)[:, -1])


def summary(trial: Trial, results: dict[Method, Result]) -> pd.DataFrame:
    return pd.DataFrame(
        {"method": str(method), **errors(trial.actual, result.forecast)} for method, result in results.items()
    )


def mape_by_lead(trial: Trial, result: Result) -> list[float]:
    """From 1 to 14 days ahead, for forecasts made on each day of the span."""
    paths = result.model.paths(trial.daily, trial.days, MAX_DAYS_AHEAD)
    counted = trial.daily["passengers"].loc[: trial.last]
    return [
        errors(counted.reindex(trial.days + lead).to_numpy(), paths[:, lead])["MAPE %"]
        for lead in np.arange(MAX_DAYS_AHEAD)
    ]
