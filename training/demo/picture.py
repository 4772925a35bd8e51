"""The simulated day as one page."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edge_agent.control.tariff import prices
from edge_agent.core.arrays import Floats
from edge_agent.core.channels import AIR, CHANNELS
from edge_agent.core.window import Window
from training.demo.day import ZONE, Day
from training.evaluation.report import Section, new_figure, write_report
from training.savings.indicators import COMFORT, PEAK_INTERVAL_S
from training.simulation.sample import METER, outcome
from training.simulation.station import Station

AGENT, RULE, FORECAST, LIMIT, SHADE = "#1f6fb4", "#8a939e", "#e8890c", "#c0392b", "#dfe4ea"
LEAD_S = 1_800
NAMES = {"temperature": "Temperature", "humidity": "Humidity", "co2": "CO2", "pm25": "PM2.5", "pm10": "PM10"}
ROWS = {
    "total_cost": "What the plant adds to the bill, yuan",
    "energy_cost": "Of that, for energy",
    "demand_cost": "Of that, a day's share of the demand charge",
    "peak_kw": "The meter's peak, kW",
    "electricity_kwh": "The plant's electricity, kWh",
    **COMFORT,
}


def write_picture(day: Day, path: Path) -> str:
    """Write the page, with its chart as PNG and its figures as JSON beside it. Returns the verdict."""
    stations = {"agent": day.with_agent, **day.baselines}
    outcomes = {name: outcome(station, len(day.plans)) for name, station in stations.items()}
    agent, rule, time_clock = outcomes.values()

    def against(baseline: dict[str, float]) -> str:
        change = agent["total_cost"] / baseline["total_cost"] - 1
        return f"{abs(100 * change):.0f} % {'less' if change <= 0 else 'more'}"

    verdict = (
        f"On this simulated day the plant's bill was {agent['total_cost']:,.0f} yuan under the agent: "
        f"{against(rule)} than under a well-tuned rule, and {against(time_clock)} than under a time clock. "
        f"The meter's peak was {agent['peak_kw']:.0f} kW, against the rule's {rule['peak_kw']:.0f} kW."
    )
    about = (
        "A hall and a lounge share an air handler, a chiller and a meter with other loads. Models trained on "
        f"{day.history.span.steps // len(day.plans)} simulated days serve the next one. In each step the "
        "daemon takes the readings from MQTT, plans two days ahead and sends set-points, which the simulated "
        "plant obeys. Grey is the same day under the plant's own rule, which has setback, CO2 demand control "
        "and resets of supply air and chilled water. The time clock has the same setback, but fixed "
        "fresh air and no resets. A real station will differ."
    )
    comparison = [
        [label, *(round(each[key], 1) for each in outcomes.values())] for key, label in ROWS.items()
    ]
    reasons = Counter(command.reason for command in day.commands).most_common()
    chart = _chart(day)
    sections = [
        Section("The day", about, chart),
        Section(
            "The bill and the comfort",
            "The demand charge is counted as if this day set the month's peak. Comfort is the worse zone's.",
            table=pd.DataFrame(comparison, columns=["", "Agent", "Rule", "Time clock"]),
        ),
        Section(
            "Why the hall's set-points were chosen",
            table=pd.DataFrame(reasons, columns=["Reason", "Commands"]),
        ),
        Section(
            "Forecasts 30 minutes ahead", "Mean absolute error over the day.", table=_forecast_errors(day)
        ),
    ]
    figures = {
        "format": 2,
        **outcomes,
        "commands": sum(command.setpoints is not None for command in day.commands),
        "sources": Counter(plan.source for plan in day.plans),
        "planners": Counter(plan.planner for plan in day.plans),
    }
    write_report(path, "A simulated day in a station", verdict, sections, figures)
    chart.savefig(path.with_suffix(".png"), dpi=90)
    return verdict


def _truth(day: Day, station: Station, place: str) -> Window:
    return station.windows(station.truth[-len(day.plans) :])[place]


def _lead_steps(day: Day) -> int:
    return LEAD_S // day.with_agent.step_s


def _band(day: Day, channel: str) -> Floats:
    """For each step from the lead on, the p10, p50 and p90 that were forecast for it."""
    lead = _lead_steps(day)
    steps = [plan.forecasts[channel][lead - 1] for plan in day.plans[: 1 - lead]]
    return np.array([[step["p10"], step["p50"], step["p90"]] for step in steps])


def _forecast_errors(day: Day) -> pd.DataFrame:
    rows, readings = [], day.with_agent.windows(day.with_agent.readings[-len(day.plans) - 1 :])[ZONE]
    for channel in AIR:
        actual, last = readings[channel][_lead_steps(day) :], readings[channel][: -_lead_steps(day)]
        errors = [float(np.abs(guess - actual).mean()) for guess in (_band(day, channel)[:, 1], last)]
        rows.append([f"{NAMES[channel]}, {CHANNELS[channel].unit}", *errors])
    return pd.DataFrame(rows, columns=["Channel", "Forecast", "Repeating the last reading"])


def _chart(day: Day) -> Figure:
    figure, station = new_figure(8), day.with_agent
    power, heat, supply, co2 = axes = figure.subplots(4, sharex=True, height_ratios=[3, 2, 2, 2])
    meter = _truth(day, station, METER)
    hours, zone = (meter.times - meter.start) / 3_600, station.system.zones[ZONE]

    _compare(power, day, METER, "power_kw", "Billing meter, kW", PEAK_INTERVAL_S // meter.step_s)
    price, full_height = (
        prices(station.system.meter.tariff, station.calendar, meter.times),
        power.get_xaxis_transform(),
    )
    power.fill_between(
        hours,
        0,
        1,
        (price == price.max()).tolist(),
        color=SHADE,
        lw=0,
        transform=full_height,
        label="peak price",
    )
    for each, colour in ((station, AGENT), (day.baselines["rule"], RULE)):
        peak_kw = outcome(each, meter.steps)["peak_kw"]
        power.axhline(peak_kw, color=colour, lw=0.8, ls=":")
        power.annotate(f"peak {peak_kw:.0f} kW", (0.2, peak_kw), color=colour, fontsize=9, va="top")
    power.set_ylim(bottom=0)

    _compare(heat, day, ZONE, "temperature", "Hall temperature, °C")
    heat.axhline(zone.bands.open[1], color=LIMIT, lw=0.8, ls="--", label="limit while open")
    _compare(supply, day, "ahu", "supply_setpoint", "Supply-air set-point, °C")

    _compare(co2, day, ZONE, "co2", "Hall CO2, ppm")
    low, _, high = _band(day, "co2").T
    label = "forecast 30 min ahead, p10 to p90"
    co2.fill_between(hours[_lead_steps(day) - 1 :], low, high, color=FORECAST, alpha=0.3, lw=0, label=label)
    co2.axhline(zone.limits.co2_ppm, color=LIMIT, lw=0.8, ls="--", label="limit")
    co2.set_xticks(range(0, 25, 3), [f"{hour:02}:00" for hour in range(0, 25, 3)])
    co2.set(xlim=(0, 24), xlabel="Local time on a simulated day")
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(color="#eef1f4")
        axis.set_axisbelow(True)
        axis.legend(
            loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=4, frameon=False, fontsize=9
        )
    return figure


def _compare(axis: Axes, day: Day, place: str, channel: str, title: str, mean_of_steps: int = 1) -> None:
    for station, style in (
        (day.baselines["rule"], {"color": RULE, "lw": 1.2, "label": "rule"}),
        (day.with_agent, {"color": AGENT, "lw": 1.8, "label": "agent"}),
    ):
        values = _truth(day, station, place)[channel].reshape(-1, mean_of_steps).mean(axis=1)
        axis.plot((np.arange(values.size) + 0.5) * 24 / values.size, values, **style)  # type: ignore[arg-type]
    axis.set_title(title, loc="left", fontsize=11, fontweight="bold")
