"""The simulated day as one page."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edge_agent.core.arrays import Floats
from edge_agent.core.channels import AIR, CHANNELS
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import QUANTILES
from training.demo.day import ZONE, Day
from training.evaluation.report import Section, new_figure, write_report
from training.simulation.hall import CLOSES, OPENS

AGENT, TIMER, FORECAST, LIMIT, SHADE = "#1f6fb4", "#8a939e", "#e8890c", "#c0392b", "#dfe4ea"
LEAD_STEPS = 6
NAMES = {"temperature": "Temperature", "humidity": "Humidity", "co2": "CO2", "pm25": "PM2.5", "pm10": "PM10"}


def write_picture(day: Day, path: Path) -> str:
    """Write the page, with its chart as PNG and its figures as JSON beside it. Returns the verdict."""
    agent, timer = _outcome(day, day.with_agent), _outcome(day, day.with_timer)
    verdict = (
        f"On this simulated day the plant used {_change(agent['kwh'], timer['kwh'])} electricity under the "
        f"agent than on a timer, and it cost {_change(agent['cost'], timer['cost'])}. "
        f"CO2 peaked at {agent['peak_co2']:,.0f} ppm, "
        f"and the open hall at {agent['peak_temperature']:.1f} °C."
    )
    chart, errors = _chart(day), _forecast_errors(day)
    about = (
        f"A model trained on {day.history.steps // day.with_agent.steps} simulated days serves the next one. "
        "Every 5 minutes the daemon takes the readings from MQTT, forecasts 2 hours and sends set-points, "
        "which the simulated plant obeys. Grey is the same day on a timer, with the same temperature band "
        "and the least fixed fresh air that holds the CO2 limit. A real hall will differ."
    )
    sections = [
        Section("The day", about, chart),
        Section("Agent and timer", table=_comparison(day, agent, timer)),
        Section("Why the set-points were chosen", table=_reasons(day)),
        Section("Forecasts 30 minutes ahead", "Mean absolute error over the day.", table=errors),
    ]
    figures = {
        "format": 1,
        "agent": agent,
        "timer": timer,
        "commands": sum(command.setpoints is not None for command in day.commands),
        "sources": Counter(plan.source for plan in day.plans),
        "planners": Counter(plan.planner for plan in day.plans),
    }
    write_report(path, "A simulated day in a station hall", verdict, sections, figures)
    chart.savefig(path.with_suffix(".png"), dpi=90)
    return verdict


def _change(agent: float, timer: float) -> str:
    return f"{abs(agent / timer - 1) * 100:.0f} % {'less' if agent <= timer else 'more'}"


def _prices(day: Day) -> Floats:
    hourly = np.broadcast_to(day.config.zones[ZONE].tariff.per_kwh, 24)
    return np.asarray(hourly[_hours(day.with_agent).astype(int)], float)


def _hours(window: Window) -> Floats:
    return (window.times - window.start) / 3_600.0


def _outcome(day: Day, window: Window) -> dict[str, float]:
    hours = _hours(window)
    opened = (hours >= OPENS / 60) & (hours < CLOSES / 60)
    stuffy = window["co2"][opened] > day.config.zones[ZONE].limits.co2_ppm
    return {
        "kwh": float(window["power_kw"].sum()) * window.step_s / 3_600,
        "cost": float(window["power_kw"] @ _prices(day)) * window.step_s / 3_600,
        "peak_kw": float(window["power_kw"].max()),
        "peak_temperature": float(window["temperature"][opened].max()),
        "peak_co2": float(window["co2"].max()),
        "stuffy_minutes": float(stuffy.sum()) * window.step_s / 60,
    }


def _comparison(day: Day, agent: dict[str, float], timer: dict[str, float]) -> pd.DataFrame:
    labels = [
        "Electricity, kWh",
        "Its cost, yuan",
        "Highest power, kW",
        "Highest temperature while open, °C",
        "Highest CO2, ppm",
        f"Minutes above {day.config.zones[ZONE].limits.co2_ppm:,.0f} ppm",
    ]
    return pd.DataFrame({"": labels, "Agent": list(agent.values()), "Timer": list(timer.values())})


def _reasons(day: Day) -> pd.DataFrame:
    counts = Counter(command.reason for command in day.commands)
    return pd.DataFrame(counts.most_common(), columns=["Reason", "Commands"])


def _band(day: Day, channel: str) -> Floats:
    """For each step from the lead on, the p10, p50 and p90 that were forecast for it."""
    steps = [plan.forecasts[channel][LEAD_STEPS - 1] for plan in day.plans[: 1 - LEAD_STEPS]]
    return np.array([[getattr(step, quantile) for quantile in QUANTILES] for step in steps])


def _forecast_errors(day: Day) -> pd.DataFrame:
    rows = []
    for channel in AIR:
        seen = np.concatenate([day.history[channel][-1:], day.with_agent[channel]])
        actual, last = seen[LEAD_STEPS:], seen[:-LEAD_STEPS]
        errors = [float(np.abs(guess - actual).mean()) for guess in (_band(day, channel)[:, 1], last)]
        rows.append([f"{NAMES[channel]}, {CHANNELS[channel].unit}", *errors])
    return pd.DataFrame(rows, columns=["Channel", "Forecast", "Repeating the last reading"])


def _chart(day: Day) -> Figure:
    figure = new_figure(8)
    co2, air, heat, power = axes = figure.subplots(4, sharex=True, height_ratios=[3, 2, 2, 2])
    hours, zone = _hours(day.with_agent), day.config.zones[ZONE]
    _compare(co2, day, "co2", "CO2, ppm")
    low, _, high = _band(day, "co2").T
    label = "forecast 30 min ahead, p10 to p90"
    co2.fill_between(hours[LEAD_STEPS - 1 :], low, high, color=FORECAST, alpha=0.3, lw=0, label=label)
    co2.axhline(zone.limits.co2_ppm, color=LIMIT, lw=0.8, ls="--", label="limit")

    entries = day.with_agent["passengers"]
    air.fill_between(hours, 100 * entries / entries.max(), color=SHADE, lw=0, label="entries, % of the peak")
    _compare(air, day, "ventilation", "Fresh air, %", scale=100)

    _compare(heat, day, "temperature", "Temperature, °C")
    heat.set_ylim(heat.get_ylim())  # the night's set-point lies far above
    heat.plot(
        hours, day.with_agent["cooling_setpoint"], color=LIMIT, lw=0.8, ls="--", label="cooling set-point"
    )

    _compare(power, day, "power_kw", "Electricity, kW")
    dear = _prices(day) == _prices(day).max()
    full_height = power.get_xaxis_transform()
    power.fill_between(
        hours, 0, 1, dear.tolist(), color=SHADE, lw=0, transform=full_height, label="peak price"
    )
    power.set_xticks(range(0, 25, 3), [f"{hour:02}:00" for hour in range(0, 25, 3)])
    power.set(xlim=(0, 24), xlabel="Local time on a simulated day")
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(color="#eef1f4")
        axis.set_axisbelow(True)
        axis.legend(
            loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=4, frameon=False, fontsize=9
        )
    return figure


def _compare(axis: Axes, day: Day, channel: str, title: str, scale: float = 1) -> None:
    hours = _hours(day.with_agent)
    axis.plot(hours, scale * day.with_agent[channel], color=AGENT, lw=1.8, label="agent", zorder=3)
    axis.plot(hours, scale * day.with_timer[channel], color=TIMER, lw=1.2, label="timer")
    axis.set_title(title, loc="left", fontsize=11, fontweight="bold")
