"""The flow backtest's page: first for a station's staff, then the paper's kinds of figure."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from edge_agent.core.arrays import Floats
from edge_agent.core.times import iso, local_text
from edge_agent.forecasting.passengers.fuzzy_knn import CLASSES, rate_classes
from training.evaluation.report import Section, new_figure, write_report
from training.passengers.flow.backtest import Result, Trial, mean_errors
from training.passengers.flow.choices import Method
from training.passengers.flow.counts import Counts
from training.passengers.flow.neighbours import MAX_D, MAX_K, MAX_VALIDATED, Neighbours
from training.passengers.scores import RESEARCH, errors, for_staff

BUSY_QUANTILE = 0.9
STAFF_TERMS = (
    "The figures are passengers in {}. Nine counts in ten stayed within the forecast plus the margin."
)
MAX_PLOTTED_SERIES = 8
MAX_PLOTTED_STEPS = 180
METHODS = (
    "default is the daemon's forecast, paper is the published fuzzy k-NN, knn is plain k-NN, "
    "arima is ARIMA(2, 0, 2), and persistence repeats the last count."
)


def report(path: Path, counts: Counts, trial: Trial, chosen: Method, results: dict[Method, Result]) -> None:
    summary, names = mean_errors(results), list(results[chosen].fitted)
    wape = dict(zip(summary["method"], summary["WAPE %"], strict=True))
    lead = f"{trial.steps} step{'s' * (trial.steps > 1)}"
    how = f"in one forecast of {lead}" if trial.recursive else f"{lead} ahead"
    others = ", ".join(f"{method} {error:.1f} %" for method, error in wape.items() if method != chosen)
    in_detail = (
        f"From {iso(trial.start)}, {how}, the {chosen} method is off by {wape[chosen]:.1f} % of "
        f"passengers (WAPE, mean of {len(names)} series). The others: {others}."
    )
    rules = {name: fit.rule for name, fit in results[Method.PAPER].fitted.items()}
    fuzzy = {name: rule for name, rule in rules.items() if isinstance(rule, Neighbours)}
    by_series = pd.DataFrame({f"{method}": result.by_series["WAPE %"] for method, result in results.items()})
    by_series.insert(0, "series", names)
    by_series["paper's k, d"] = [f"{rule.k}, {rule.d}" for rule in fuzzy.values()]
    rows = results[chosen].rows
    busy = rows[rows["actual"] >= rows.groupby("series")["actual"].transform("quantile", BUSY_QUANTILE)]
    sections = [
        Section(
            "How far to trust it", STAFF_TERMS.format(_length(counts.window.step_s)), table=_by_place(rows)
        ),
        Section(
            "At the busiest times",
            "The same for each place's busiest tenth of the counts. To plan for a crowd, use this margin.",
            table=_by_place(busy),
        ),
        Section(
            f"Forecast and counted at {names[0]}", figure=_curves(names[0], counts, {chosen: results[chosen]})
        ),
        Section(RESEARCH, in_detail),
        Section("Errors", METHODS, table=summary),
        Section("WAPE % by series", table=by_series),
        *(
            Section(f"Each method at {name}", figure=_curves(name, counts, results))
            for name in names[:MAX_PLOTTED_SERIES]
        ),
        Section(
            f"Inside fuzzy k-NN: {names[0]}",
            f"Left, the search on up to {MAX_VALIDATED} counts before the test span. Right, how often each "
            "class of change followed each other: 1 is the steepest fall and 8 the steepest rise.",
            _inside(fuzzy[names[0]], counts.window.between(0, trial.start)[names[0]]),
        ),
    ]
    figures = {"errors": summary.to_dict("records"), "wape_by_series": by_series.to_dict("records")}
    verdict = _verdict(counts, trial, rows, busy, results[Method.PERSISTENCE].rows)
    write_report(path, "How many passengers come next?", verdict, sections, figures)


def _verdict(
    counts: Counts, trial: Trial, rows: pd.DataFrame, busy: pd.DataFrame, repeated: pd.DataFrame
) -> str:
    usual, at_peaks, simple = (
        errors(each["actual"].to_numpy(), each["forecast"].to_numpy())["WAPE %"]
        for each in (rows, busy, repeated)
    )
    ahead = f"{'up to ' * trial.recursive}{_length(trial.steps * counts.window.step_s)} ahead"
    since = local_text(trial.start, counts.calendar.timezone, "%Y-%m-%d")
    return (
        f"The forecast for {ahead} is off by {usual:.0f} passengers in 100 on average, and by "
        f"{at_peaks:.0f} in 100 at the busiest times. Simply repeating the last count is off by {simple:.0f} "
        f"in 100. This was tried on the counts from {since} on, which the forecast had not seen."
    )


def _length(seconds: int) -> str:
    return f"{seconds / 60:g} minutes" if seconds < 7_200 else f"{seconds / 3_600:g} hours"


def _by_place(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"place": name, **for_staff(own["actual"].to_numpy(), own["forecast"].to_numpy())}
        for name, own in rows.groupby("series", sort=False)
    )


def _curves(name: str, counts: Counts, results: dict[Method, Result]) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    for method, result in results.items():
        rows = result.rows[result.rows["series"] == name].head(MAX_PLOTTED_STEPS)
        if method is not Method.PERSISTENCE or len(results) == 1:
            label = method if len(results) > 1 else "forecast"
            axes.plot(rows["forecast"].to_numpy(), linewidth=1, label=label, zorder=3 - len(axes.lines) / 10)
    axes.plot(rows["actual"].to_numpy(), "k.", markersize=4, label="counted", zorder=4)
    local = counts.calendar.local(rows["time"].to_numpy("datetime64[s]").astype(np.int64))
    ticks = np.arange(0, len(rows), len(rows) // 7 + 1)
    axes.set_xticks(ticks, pd.to_datetime(local[ticks], unit="s").strftime("%m-%d %H:%M"))
    axes.set(
        xlabel="local time, with uncounted hours left out",
        ylabel=f"passengers in {_length(counts.window.step_s)}",
    )
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def _inside(rule: Neighbours, counts: Floats) -> Figure:
    figure = new_figure(3.6)
    search, follows = figure.subplots(1, 2, width_ratios=(3, 2))
    if rule.searched:
        image = search.pcolormesh(np.arange(1, MAX_K + 1), np.arange(1, MAX_D + 1), np.array(rule.searched))
        figure.colorbar(image, ax=search, label="RMSE")
    search.plot(rule.k, rule.d, "r*", markersize=12)
    search.set(xlabel="k", ylabel="d", xticks=range(2, MAX_K + 1, 2), title=f"k = {rule.k}, d = {rule.d}")
    changes = np.diff(counts[~np.isnan(counts)])
    classes = rate_classes(changes / (np.abs(changes).max() or 1))
    pairs = np.zeros((CLASSES, CLASSES), int)
    np.add.at(pairs, (classes[:-1] - 1, classes[1:] - 1), 1)
    numbers = np.arange(1, CLASSES + 1)
    follows.pcolormesh(numbers, numbers, np.sqrt(pairs), cmap="Blues", vmax=2 * np.sqrt(pairs.max()))
    for before, after in np.argwhere(pairs):
        follows.text(after + 1, before + 1, str(pairs[before, after]), ha="center", va="center", size=8)
    follows.set(xlabel="next class", ylabel="class", xticks=numbers)
    return figure
