"""A ridership model of any method, with the last weeks that its next forecast needs."""

from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import unknown_year
from edge_agent.core.errors import HistoryError
from training.passengers.arima import Arima
from training.passengers.inputs import warn
from training.passengers.ridership.choices import Method
from training.passengers.ridership.daily import COLUMNS, as_dates
from training.passengers.ridership.default import Default
from training.passengers.ridership.facts import day_facts
from training.passengers.ridership.paper import Trees
from training.passengers.ridership.recursion import last_week, recurse
from training.passengers.saved import Gappy, SavedModel, from_gappy, to_gappy

FEWEST_DAYS = 21
KEPT_DAYS = 400
WEEKLY_ARIMA = Arima(order=(1, 0, 1), season=(0, 1, 1, 7))


class RidershipModel(SavedModel):
    KIND = "ridership"

    method: Method
    country: str | None
    rule: Default | Trees | Arima | None
    first_day: int
    recent: dict[str, Gappy]

    @classmethod
    def fit(cls, daily: pd.DataFrame, method: Method, country: str | None, origin: str) -> Self:
        counted = daily.index[daily["passengers"].notna()]
        if len(counted) < FEWEST_DAYS:
            raise HistoryError(
                f"{origin}: has {len(counted)} counted days to learn from and needs {FEWEST_DAYS}; "
                "give a longer history, or start a backtest later"
            )
        known = daily.loc[counted[0] : counted[-1]]
        recent = daily.loc[counted[-1] - KEPT_DAYS :]  # with any weather given for the days to come
        return cls(
            method=method,
            country=country,
            rule=_fit_rule(known, method, country),
            first_day=int(recent.index[0]),
            recent={name: to_gappy(recent[name].to_numpy()) for name in COLUMNS},
        )

    def paths(self, daily: pd.DataFrame, origins: Ints, steps: int) -> Floats:
        """The `steps` days from each origin (days since 1970), made from the counts before it."""
        daily = daily.reindex(pd.RangeIndex(daily.index[0], origins.max() + steps))
        passengers, places = daily["passengers"].to_numpy(), origins - daily.index[0]
        if isinstance(self.rule, Arima):
            return self.rule.paths(passengers, places, steps)
        if self.rule:
            return self.rule.paths(passengers, day_facts(daily, self.country), places, steps)
        paths = recurse(lambda lags, _: last_week(lags)[:, -1], passengers, places, steps)
        return np.where(np.isnan(paths), daily["passengers"].ffill().to_numpy()[places - 1, None], paths)

    def predict(self, days: int, newer: pd.DataFrame | None = None) -> pd.DataFrame:
        """The days after the last count. `newer` adds later counts, and the weather to come."""
        daily = pd.DataFrame({name: from_gappy(values) for name, values in self.recent.items()})
        daily.index += self.first_day
        if newer is not None:
            daily = newer[list(COLUMNS)].combine_first(daily)
        origin = int(daily.index[daily["passengers"].notna()][-1]) + 1
        if unknown := unknown_year(self.country, origin + days - 1):
            warn(unknown)
        forecast = self.paths(daily, np.array([origin]), days)[0]
        return pd.DataFrame({"date": as_dates(origin + np.arange(days)), "forecast": forecast.round(1)})


def _fit_rule(daily: pd.DataFrame, method: Method, country: str | None) -> Default | Trees | Arima | None:
    passengers = daily["passengers"].to_numpy()
    if method is Method.ARIMA:
        return WEEKLY_ARIMA.fit(passengers)
    if method is Method.LAST_WEEK:
        return None
    facts = day_facts(daily, country)
    if method is Method.DEFAULT:
        with threadpool_limits(1):  # its matrices are too small to share
            return Default.fit(passengers, facts)
    return Trees.boosted(passengers, facts) if method is Method.PAPER else Trees.forest(passengers, facts)
