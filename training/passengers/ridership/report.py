"""The ridership backtest's page: first for a station's staff, then the paper's kinds of figure."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from training.evaluation.report import Section, new_figure, write_report
from training.passengers.boosting import open_trees, predict_trees
from training.passengers.ridership.backtest import OBSERVED_WEATHER, Result, Trial, mape_by_lead, summary
from training.passengers.ridership.choices import MAX_DAYS_AHEAD, Method
from training.passengers.ridership.daily import as_dates
from training.passengers.ridership.facts import day_facts
from training.passengers.ridership.paper import FEATURES, ROUNDS, Trees, training_rows
from training.passengers.scores import RESEARCH, errors, for_staff

METHODS = (
    "default takes calendar and weather effects on a recent level, paper is the published boosting, "
    "forest is a random forest on the paper's features, arima is ARIMA(1, 0, 1)(0, 1, 1) over weeks, "
    "and last-week repeats the same weekday."
)


def report(path: Path, trial: Trial, chosen: Method, results: dict[Method, Result]) -> None:
    table, dates = summary(trial, results), as_dates(trial.days)
    mape = dict(zip(table["method"], table["MAPE %"], strict=True))
    others = ", ".join(f"{method} {error:.1f} %" for method, error in mape.items() if method != chosen)
    in_detail = (
        f"From {dates[0]} to {dates[-1]}, {trial.ahead} day{'s' * (trial.ahead > 1)} ahead, the {chosen} "
        f"method is off by {mape[chosen]:.1f} % (MAPE). The others: {others}."
    )
    leads = {str(method): mape_by_lead(trial, result) for method, result in results.items()}
    worst = pd.DataFrame({"date": dates, "counted": trial.actual, "forecast": results[chosen].forecast})
    worst["error %"] = 100 * (worst["forecast"] / worst["counted"].where(worst["counted"] > 0) - 1)
    sections = [
        Section(
            "How far to trust it",
            "The figures are passengers a day. To plan for a crowd, add the margin to the forecast: nine "
            f"days in ten stayed within that. {OBSERVED_WEATHER * trial.has_weather}",
            table=_for_staff(trial, results[chosen]),
        ),
        Section("Forecast and counted", figure=_curves(trial, {chosen: results[chosen]})),
        Section(
            "The days that it missed most",
            "An error below 0 means that more came than forecast. Look for what the calendar did not "
            "know, such as an event or a closure.",
            table=worst.loc[worst["error %"].abs().nlargest(10).index],
        ),
        Section(RESEARCH, in_detail),
        Section("Errors", METHODS, table=table),
        Section("Each method", figure=_curves(trial, results)),
        Section("MAPE % by kind of day", table=_by_kind(trial, results)),
        Section("Error by days ahead", "Later days build on the forecasts before them.", _by_lead(leads)),
    ]
    if isinstance(published := results[Method.PAPER].model.rule, Trees):
        sections += _published(trial, published)
    figures = {"errors": table.to_dict("records"), "mape_by_days_ahead": leads}
    wape = dict(zip(table["method"], table["WAPE %"], strict=True))
    verdict = (
        f"The forecast for {'the next day' if trial.ahead == 1 else f'{trial.ahead} days ahead'} is off by "
        f"{wape[chosen]:.1f} passengers in 100 on average. Simply repeating the same day of the week before "
        f"is off by {wape[Method.LAST_WEEK]:.1f} in 100. This was tried on the days from {dates[0]} to "
        f"{dates[-1]}, which the forecast had not seen."
    )
    write_report(path, "How many passengers come each day?", verdict, sections, figures)


def _for_staff(trial: Trial, result: Result) -> pd.DataFrame:
    kinds = _kinds_of_day(trial)
    groups = {"every day": np.ones(kinds.size, bool), **{kind: kinds == kind for kind in np.unique(kinds)}}
    return pd.DataFrame(
        {
            "kind of day": kind,
            "days": int(among.sum()),
            **for_staff(trial.actual[among], result.forecast[among]),
        }
        for kind, among in groups.items()
    )


def _curves(trial: Trial, results: dict[Method, Result]) -> Figure:
    figure = new_figure(4.6)
    whole, missed = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    dates, counted = trial.days.astype("datetime64[D]"), np.where(trial.actual > 0, trial.actual, np.nan)
    for order, (method, result) in enumerate(results.items()):
        if method is not Method.LAST_WEEK or len(results) == 1:
            label = method if len(results) > 1 else "forecast"
            whole.plot(dates, result.forecast, linewidth=0.9, label=label, zorder=3 - order / 10)
            missed.plot(dates, 100 * (result.forecast / counted - 1), linewidth=0.9, zorder=3 - order / 10)
    whole.plot(dates, trial.actual, "k.", markersize=4, label="counted", zorder=4)
    whole.yaxis.set_major_formatter(EngFormatter())
    whole.set(ylabel="passengers a day")
    missed.set(ylabel="error %", ylim=(-25, 25))
    missed.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def _kinds_of_day(trial: Trial) -> NDArray[np.str_]:
    days = day_facts(trial.daily, trial.country).table.loc[trial.days]
    return np.select(
        [days.in_break == 1, days.working == 0, days.weekday >= 5],
        ["holiday break", "weekend", "working weekend day"],
        "working day",
    )


def _by_kind(trial: Trial, results: dict[Method, Result]) -> pd.DataFrame:
    kinds = _kinds_of_day(trial)
    return pd.DataFrame(
        {"kind": kind, "days": int((among := kinds == kind).sum())}
        | {str(m): errors(trial.actual[among], r.forecast[among])["MAPE %"] for m, r in results.items()}
        for kind in np.unique(kinds)
    )


def _by_lead(leads: dict[str, list[float]]) -> Figure:
    figure, days = new_figure(2.8), range(1, MAX_DAYS_AHEAD + 1)
    axes = figure.subplots()
    for method, mape in leads.items():
        axes.plot(days, mape, marker=".", label=method)
    axes.set(xlabel="days ahead", ylabel="MAPE %", xticks=days, ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def _published(trial: Trial, rule: Trees) -> list[Section]:
    daily = trial.daily.loc[: trial.last]
    features, counts = training_rows(daily["passengers"].to_numpy(), day_facts(daily, trial.country))
    trained = np.arange(len(counts)) < trial.training["passengers"][1:].count()
    trees, figure = open_trees(rule.trees), new_figure()
    curve, bars = figure.subplots(1, 2)
    starts = np.arange(0, min(ROUNDS, trees.num_trees()), 20)
    missed = np.cumsum([predict_trees(trees, features, int(start), 20) for start in starts], axis=0) - counts
    for label, rows in (("training days", trained), ("test days", ~trained)):
        if rows.any():
            curve.plot(starts + 20, np.sqrt((missed[:, rows] ** 2).mean(axis=1)), label=label)
    curve.yaxis.set_major_formatter(EngFormatter())
    curve.set(xlabel="rounds", ylabel="RMSE", ylim=(0, None))
    curve.legend(frameon=False)
    gains = pd.Series(trees.feature_importance("gain"), FEATURES).sort_values()
    bars.barh(gains.index, 100 * gains / (gains.sum() or 1))
    bars.set(xlabel="share of the gain, %")
    days = pd.DataFrame(features[trained], columns=list(FEATURES)).assign(passengers=counts[trained])
    searched = pd.DataFrame(tried.model_dump() for tried in rule.searched).sort_values("rmse")
    return [
        Section(
            "The paper's features: Pearson correlation on the training days", figure=_heat_map(days.corr())
        ),
        Section(
            "The paper's search",
            "RMSE on the end of the training days, best first. The best is trained again on all of them.",
            table=searched.set_axis(["depth", "features a tree", "RMSE"], axis=1),
        ),
        Section("The paper's boosting: error against rounds, and feature importance", figure=figure),
    ]


def _heat_map(correlations: pd.DataFrame) -> Figure:
    figure, places = new_figure(4), np.arange(len(correlations))
    axes = figure.subplots()
    figure.colorbar(axes.pcolormesh(places, places, correlations, cmap="RdBu_r", vmin=-1, vmax=1))
    for (row, column), value in np.ndenumerate(correlations.to_numpy()):
        if not np.isnan(value):
            axes.text(
                column, row, f"{value:.2f}", ha="center", va="center", color="wk"[int(abs(value) < 0.6)]
            )
    axes.set_xticks(places, correlations.columns, rotation=20)
    axes.set_yticks(places, correlations.columns)
    axes.invert_yaxis()
    return figure
