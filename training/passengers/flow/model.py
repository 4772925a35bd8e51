"""A saved flow model: each series' fitted method, and the counts that it looks back on."""

from typing import Self

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.forecasting.passengers.flow import MAX_HISTORY_STEPS
from training.passengers.flow.choices import Method
from training.passengers.flow.counts import MAX_CELLS, Counts
from training.passengers.flow.methods import Fitted, fit_series
from training.passengers.saved import Gappy, SavedModel, from_gappy, to_gappy

WEEK_S = 7 * DAY_S


class FlowModel(SavedModel):
    KIND = "flow"

    timezone: str
    country: str | None
    start: int
    step_s: int
    counts: dict[str, Gappy]
    fitted: dict[str, Fitted]

    @classmethod
    def fit(cls, counts: Counts, method: Method, k: int | None = None, d: int | None = None) -> Self:
        window, kept = counts.window, counts.window.tail(MAX_HISTORY_STEPS)
        names = [name for name in window.series if kept.has(name)]
        return cls(
            timezone=counts.calendar.timezone,
            country=counts.calendar.country,
            start=kept.start,
            step_s=kept.step_s,
            counts={name: to_gappy(kept[name]) for name in names},
            fitted={name: fit_series(counts, name, window.steps, method, k, d) for name in names},
        )

    def predict(self, steps: int, newer: Counts | None = None) -> pd.DataFrame:
        """The next `steps` steps of each series, skipping the hours in which it is never counted."""
        calendar, frames = Calendar(self.timezone, self.country), []
        for name in newer.window.series if newer else self.counts:
            window = self._history(name, newer)
            targets = coming_steps(window, calendar, steps)
            # A closed night has passed by the first of them, as it has for the daemon.
            window = window.slid_to(window.start + int(targets[0]) * self.step_s, int(targets[0]))
            forecast = self.fitted[name].forecast(window, calendar, np.full(steps, window.steps), targets)
            frames.append(forecast_rows(name, window, targets).assign(forecast=forecast))
        return pd.concat(frames)

    def _history(self, name: str, newer: Counts | None) -> Window:
        """The saved counts with the newer ones laid over them, up to the last count."""
        if newer:
            self._check_fits(name, newer)
        values = from_gappy(self.counts[name])
        window = Window(self.start, self.step_s, len(values), {"passengers": values})
        if newer:
            end = max(window.end, newer.window.end)
            steps = (end - self.start) // self.step_s
            old, new = (part.slid_to(end, steps)["passengers"] for part in (window, newer.alone(name)))
            values = np.where(np.isnan(new), old, new)
        values = values[: np.flatnonzero(~np.isnan(values))[-1] + 1]
        return Window(self.start, self.step_s, len(values), {"passengers": values})

    def _check_fits(self, name: str, newer: Counts) -> None:
        window, why = newer.window, None
        if name not in self.fitted:
            why = f"the model has no series {name!r}"
        elif window.step_s != self.step_s or (window.start - self.start) % self.step_s:
            why = f"the times are not on the model's {self.step_s}-second steps from {iso(self.start)}"
        elif window.end - self.start > MAX_CELLS * self.step_s:
            why = "the counts end too long after the model's"
        if why:
            raise HistoryError(f"{newer.origin}: {why}; fit a model on this file")


def coming_steps(window: Window, calendar: Calendar, steps: int) -> Ints:
    """The first steps after the window at whose time of day, on that kind of day, it has counts."""

    def slots(times: Ints) -> Ints:
        local = calendar.local(times)
        resting = ~calendar.is_workday(local // DAY_S) & (window.end - window.start > WEEK_S)
        return np.asarray(local % DAY_S // window.step_s * 2 + resting, np.int64)

    counted = slots(window.times[~np.isnan(window["passengers"])])
    ahead = window.steps + np.arange(steps)
    # Under a day of counts cannot show which hours are left out.
    while window.end - window.start > DAY_S:
        found = ahead[np.isin(slots(window.start + ahead * window.step_s), counted)]
        if len(found) >= steps:
            return found[:steps]
        if len(ahead) * window.step_s > 366 * DAY_S:
            raise HistoryError(f"{steps} counted steps reach over a year ahead; ask for fewer --steps")
        ahead = window.steps + np.arange(2 * len(ahead))
    return ahead


def forecast_rows(name: str, window: Window, targets: Ints) -> pd.DataFrame:
    times = (window.start + targets * window.step_s).astype("datetime64[s]")
    return pd.DataFrame({"series": name, "time": times})
