"""A backtest as one page for the station's engineer, with its figures as JSON beside it."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from edge_agent.core.channels import CHANNELS
from edge_agent.core.times import iso
from training.evaluation.backtest import BASELINES, Backtest, mean_ratio, scores
from training.evaluation.backtest_importance import importance
from training.evaluation.report import Section, new_figure, write_report

TITLES = {
    "temperature": "Temperature",
    "humidity": "Humidity",
    "co2": "CO2",
    "pm25": "PM2.5",
    "pm10": "PM10",
}
COLOURS = {"forecast": "#1f77b4", "last reading": "#7f7f7f", "yesterday": "#e08214"}
SHOWN_STEPS = {True: 168, False: 864}  # a week of hours, or three days of 5-minute steps
HONEST_COVERAGE = (0.72, 0.88)


def write_backtest(result: Backtest, out: Path) -> str:
    """Returns the verdict."""
    channels, leads = scores(result.rows, ["channel"]), scores(result.rows, ["channel", "lead_s"])
    relied_on = importance(result.bundle, result.history, result.start)
    sentence, manifest = verdict(channels, int(result.rows.lead_s.max())), result.bundle.manifest
    figures = {
        "format": 1,
        "verdict": sentence,
        "method": manifest.method,
        "trained_from": iso(manifest.trained_from),
        "tested_from": iso(result.start),
        "tested_until": iso(result.history.end),
        "ratio_to_last_reading": mean_ratio(channels),
        "channels": channels.to_dict("index"),
        "leads": leads.reset_index().to_dict("records"),
        "importance_percent": relied_on.to_dict(),
    }
    write_report(
        out, "Air forecast backtest", sentence, _sections(result, channels, leads, relied_on), figures
    )
    return sentence


def verdict(channels: pd.DataFrame, horizon_s: int) -> str:
    ratio = mean_ratio(channels)
    if np.isnan(ratio):
        return "No channel changed during the test span, so the forecasts cannot be judged."
    saved = round(100 * (1 - ratio))
    erred = f"{abs(saved)} % {'less' if saved > 0 else 'more'} than" if saved else "as much as"
    sentence = f"Up to {_span(horizon_s)} ahead, the forecasts erred {erred} repeating the last reading"
    if worse := [TITLES[name] for name in channels.index[channels.ratio > 1.02]]:
        sentence += f" (worse on {', '.join(worse)})"
    low, high = (f"{100 * share:.0f}" for share in (channels.coverage.min(), channels.coverage.max()))
    held = low if low == high else f"{low} to {high}"
    judged = (
        "as they should" if channels.coverage.between(*HONEST_COVERAGE).all() else "where 80 % is the aim"
    )
    return f"{sentence}, and their bands held {held} % of the measurements, {judged}."


def _sections(
    result: Backtest, channels: pd.DataFrame, leads: pd.DataFrame, relied_on: pd.DataFrame
) -> list[Section]:
    manifest = result.bundle.manifest
    lead_s = int(result.rows.lead_s[result.rows.lead_s <= max(3_600, manifest.step_s)].max())
    spans = (manifest.trained_from, result.start, result.history.end)
    first, split, last = (f"{day:%Y-%m-%d %H:%M}" for day in _local(result, np.array(spans)))
    growth = relied_on.map(lambda value: "" if np.isnan(value) else f"{round(value):+d} %").rename(
        columns=TITLES
    )
    return [
        Section(
            "Error by channel",
            f"The {manifest.method} model was trained on {first} to {split} ({manifest.timezone}), "
            f"and then forecast each step until {last} as the gateway would. Errors are mean absolute errors "
            "over every lead. The baselines repeat the last reading, or the reading 24 hours earlier.",
            table=_channel_table(channels),
        ),
        Section("Error by lead", "Lower is better.", _by_lead(leads)),
        Section(
            "Forecast against measurement",
            f"The end of the test span. Each point was forecast {_span(lead_s)} before. "
            "The shaded band runs from p10 to p90.",
            _traces(result, lead_s),
        ),
        Section(
            "Coverage",
            "A band from p10 to p90 should hold 80 % of the measurements at every lead.",
            _coverage(leads),
        ),
        Section(
            "Feature importance",
            "How much each channel's error grows when the model loses one input, on a sample "
            "of the test span. A figure near zero means that the input adds little.",
            table=growth.rename(index=TITLES).reset_index(names="Without"),
        ),
    ]


def _channel_table(channels: pd.DataFrame) -> pd.DataFrame:
    table = channels[["forecast", *BASELINES]].rename(columns=str.capitalize)
    table["Ratio to last reading"] = channels.ratio.map("{:.2f}".format, na_action="ignore")
    table["Within the band"] = (100 * channels.coverage).map("{:.0f} %".format)
    return table.rename(index=_with_unit).reset_index(names="Channel")


def _by_lead(leads: pd.DataFrame) -> Figure:
    figure, groups = new_figure(), leads.reset_index().groupby("channel", sort=False)
    for axes, (name, table) in zip(figure.subplots(1, len(groups), squeeze=False)[0], groups, strict=True):
        for column, colour in COLOURS.items():
            axes.plot(table.lead_s / 60, table[column], ".-", color=colour, label=column)
        axes.set(title=_with_unit(str(name)), xlabel="minutes ahead", ylim=(0, None), xlim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _traces(result: Backtest, lead_s: int) -> Figure:
    step_s, rows = result.history.step_s, result.rows[result.rows.lead_s == lead_s]
    first = max(rows.time.max() - SHOWN_STEPS[step_s >= 1_800] * step_s, rows.time.min())
    times, groups = np.arange(first, rows.time.max() + 1, step_s), rows.groupby("channel", sort=False)
    figure, clock = new_figure(1.7 * len(groups) + 0.6), _local(result, times)
    for axes, (name, table) in zip(
        figure.subplots(len(groups), 1, sharex=True, squeeze=False)[:, 0], groups, strict=True
    ):
        shown = table.set_index("time").reindex(times)  # so that a gap is drawn as one
        axes.fill_between(clock, shown.p10, shown.p90, color=COLOURS["forecast"], alpha=0.2, linewidth=0)
        axes.plot(clock, shown.p50, color=COLOURS["forecast"], linewidth=1, label="forecast")
        axes.plot(clock, shown.measured, color="black", linewidth=1, label="measured")
        axes.set_ylabel(_with_unit(str(name)))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def _coverage(leads: pd.DataFrame) -> Figure:
    figure = new_figure(2.8)
    axes = figure.subplots()
    for name, table in leads.reset_index().groupby("channel", sort=False):
        axes.plot(table.lead_s / 60, 100 * table.coverage, ".-", label=TITLES[str(name)])
    axes.axhline(80, color="black", linestyle="--", linewidth=1)
    axes.set(
        xlabel="minutes ahead", ylabel="within the band (%)", ylim=(min(50, 100 * leads.coverage.min()), 100)
    )
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _local(result: Backtest, times: np.ndarray) -> pd.DatetimeIndex:
    return pd.to_datetime(result.bundle.calendar.local(times), unit="s")


def _with_unit(name: str) -> str:
    return f"{TITLES[name]} ({CHANNELS[name].unit})"


def _span(seconds: int) -> str:
    size, unit = next(
        each for each in ((3_600, "hour"), (60, "minute"), (1, "second")) if not seconds % each[0]
    )
    return f"{seconds // size} {unit}{'s' * (seconds != size)}"
