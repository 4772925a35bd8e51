"""Every flow method behind one pair of calls: fit on a series, then forecast steps of it."""

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import HistoryError
from edge_agent.core.schema import Strict
from edge_agent.core.window import Window
from edge_agent.forecasting.passengers.flow import forecast_flow
from training.passengers.arima import Arima
from training.passengers.flow.choices import Method
from training.passengers.flow.counts import Counts
from training.passengers.flow.neighbours import Neighbours, search

FEWEST_COUNTS = 16


class Fitted(Strict):
    method: Method
    rule: Neighbours | Arima | None = None  # the default learns as it goes, and persistence never

    def forecast(self, window: Window, calendar: Calendar, origins: Ints, targets: Ints) -> Floats:
        """The count at each target step, from the steps before its origin. Targets are in order.

        The published methods know no clock: to them, a day's last count is followed by the next day's first.
        """
        counts = window["passengers"]
        counted = np.flatnonzero(~np.isnan(counts))
        seen = np.searchsorted(counted, origins)
        last: Floats = counts[counted[np.maximum(seen - 1, 0)]]
        if self.method is Method.DEFAULT:
            distinct, row = np.unique(origins, return_inverse=True)
            leads = targets - origins
            forecast = forecast_flow(window, calendar, distinct, int(leads.max()) + 1)[row, leads]
            return np.where(np.isnan(forecast), last, forecast)
        if not self.rule:
            return last
        running = np.union1d(counted, targets)
        leads = np.searchsorted(running, targets) - np.searchsorted(running, origins)
        distinct, row = np.unique(seen, return_inverse=True)
        return np.asarray(self.rule.paths(counts[counted], distinct, int(leads.max()) + 1)[row, leads])


def fit_series(
    counts: Counts, name: str, until: int, method: Method, k: int | None = None, d: int | None = None
) -> Fitted:
    """Fit on the steps before step `until`."""
    values = counts.window[name][:until]
    values = values[~np.isnan(values)]
    if len(values) < FEWEST_COUNTS:
        raise HistoryError(
            f"{counts.origin}: {name!r} has {len(values)} counts to learn from and needs {FEWEST_COUNTS}; "
            "remove it, give a longer history, or start a backtest later"
        )
    if method in (Method.PAPER, Method.KNN):
        return Fitted(method=method, rule=search(values, method is Method.PAPER, k, d))
    return Fitted(method=method, rule=Arima(order=(2, 0, 2)).fit(values) if method is Method.ARIMA else None)
