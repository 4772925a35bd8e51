"""Flow forecasts over a held-out span, each made from the counts before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from training.passengers.flow.choices import Method
from training.passengers.flow.counts import Counts
from training.passengers.flow.methods import FEWEST_COUNTS, Fitted, fit_series
from training.passengers.flow.model import forecast_rows
from training.passengers.inputs import warn
from training.passengers.scores import errors


@dataclass(frozen=True)
class Trial:
    start: int
    steps: int = 1  # how far ahead each forecast is made
    recursive: bool = False  # all `steps` forecasts are made at the start, as in the paper's test
    k: int | None = None
    d: int | None = None


@dataclass(frozen=True)
class Result:
    rows: pd.DataFrame  # series, time, forecast, actual
    fitted: dict[str, Fitted]

    @property
    def by_series(self) -> pd.DataFrame:
        groups = self.rows.groupby("series", sort=False)
        return pd.DataFrame(
            {"series": name, **errors(rows["actual"].to_numpy(), rows["forecast"].to_numpy())}
            for name, rows in groups
        )


def backtest(counts: Counts, trial: Trial, methods: Sequence[Method]) -> dict[Method, Result]:
    window = counts.window
    first = window.between(window.start, trial.start + window.step_s - 1).steps
    # Nothing may be learnt from a count that the earliest forecast has not seen.
    until = first if trial.recursive else max(first - trial.steps + 1, 0)
    names, results = _testable(counts, trial, first, until), {}
    for method in methods:
        fitted = {name: fit_series(counts, name, until, method, trial.k, trial.d) for name in names}
        rows = pd.concat(_forecasts(counts, name, fitted[name], trial, first) for name in names)
        results[method] = Result(rows, fitted)
    return results


def _forecasts(counts: Counts, name: str, fitted: Fitted, trial: Trial, first: int) -> pd.DataFrame:
    targets = counts.listed[name][counts.listed[name] >= first]
    if trial.recursive:
        targets = targets[: trial.steps]
    origins = np.full(len(targets), targets[0]) if trial.recursive else targets - trial.steps + 1
    forecast = fitted.forecast(counts.alone(name), counts.calendar, origins, targets)
    rows = forecast_rows(name, counts.window, targets)
    return rows.assign(forecast=forecast, actual=counts.window[name][targets])


def mean_errors(results: dict[Method, Result]) -> pd.DataFrame:
    """Each method's errors, averaged over the series."""
    return pd.DataFrame(
        {"method": str(method), **result.by_series.mean(numeric_only=True).to_dict()}
        for method, result in results.items()
    )


def _testable(counts: Counts, trial: Trial, first: int, until: int) -> list[str]:
    names = [name for name, listed in counts.listed.items() if listed[-1] >= first]
    if not names:
        why = f"the counts end at {iso(counts.window.end)}, before {iso(trial.start)}"
        raise HistoryError(f"{counts.origin}: {why}; give an earlier --from")
    ready = [name for name in names if np.isfinite(counts.window[name][:until]).sum() >= FEWEST_COUNTS]
    if ready and len(ready) < len(names):
        warn(f"{counts.origin}: left out for too few counts before --from: {sorted({*names} - {*ready})}")
    return ready or names
