"""The savings report: one page for a finance department, and the same figures as JSON beside it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from training.evaluation.report import Section, new_figure, write_report
from training.savings.comparison import Comparison
from training.savings.estimate import SHORTFALL, Estimate
from training.savings.indicators import COMFORT, Costs
from training.savings.measured import Measurement
from training.savings.switchback import CONFIDENCE, SMALL_PERCENT, Range
from training.savings.trial_days import MAX_LOST_S, LeftOut

SIDES = {"Local control": "#7f8c9a", "The agent": "#1f77b4"}
ENERGY = {"energy_cost": "Energy cost", "electricity_kwh": "Electricity, kWh", "fuel_kwh": "Fuel, kWh"}
DEMAND = {
    "demand_cost": "Demand charges",
    "peak_kw": "The meter's peak, kW",
    "total_cost": "Energy cost and demand charges",
}
COMFORT_TEXT = "Each figure is the time past a limit, times how far past, in the worst zone. Lower is better."


@dataclass(frozen=True)
class Heading:
    station: str
    system: str
    first: date
    last: date
    notes: Sequence[str]  # on what the figures rest

    @property
    def span(self) -> str:
        return f"From {self.first} to {self.last}"


def write_measured(path: Path, heading: Heading, found: Measurement) -> str:
    """Gives the verdict."""
    result, counted = (
        found.result,
        Counter(day.is_agents for day, cause in zip(found.days, found.left_out, strict=True) if not cause),
    )
    verdict, sections = _measured_verdict(heading, found), []
    if result:
        compared, allowance = result.comparison, ""
        if result.stored_heat_points is not None:
            allowance = (
                " Heat that one side left in the building for the other is allowed for. That moved the "
                f"saving by {result.stored_heat_points:+.1f} points."
            )
        so_far = (compared.local.energy_cost - compared.agent.energy_cost) * np.mean(
            [day.is_agents for day in found.days]
        )
        sections = [
            Section(
                "Energy: measured",
                f"What the {compared.days} days would have cost with each side in control all the time, by "
                "the meters. The agent ran on about half of them, so the trial itself saved about "
                f"{_number(so_far)}.{allowance}",
                table=_table(compared, ENERGY),
            ),
            Section(
                "Demand charges: modelled",
                "Both sides ran in every billing period, so the bill cannot show this saving. It is modelled "
                "from the daily peaks, has no interval, and is not part of the verdict.",
                table=_table(compared, DEMAND),
            ),
            Section("Comfort: measured", COMFORT_TEXT, table=_comfort(compared)),
        ]
    weather = (
        f"Daily mean outdoor temperatures were from {found.outdoor_c.min():.0f} to "
        f"{found.outdoor_c.max():.0f} °C. In other weather the saving will differ."
    )
    rule = (
        "A coin decided beforehand which side had which days. The rule for leaving a day out was fixed "
        f"beforehand too: one of these causes lasted over {MAX_LOST_S // 3_600} hours."
    )
    sections += [
        Section("Day by day", weather, _days_chart(found)),
        Section("Which days count", rule, table=_days_table(found)),
    ]
    figures = {
        "conclusive": not found.more_days,
        "more_days_needed": found.more_days,
        "confidence": CONFIDENCE,
        "measured_days": {"local": counted[False], "agent": counted[True]},
        "stored_heat_points": result.stored_heat_points if result else None,
        "daily": [
            {
                "date": str(day.date),
                "side": "agent" if day.is_agents else "local",
                "energy_cost": cost,
                "left_out": cause,
            }
            for day, cost, cause in zip(found.days, found.costs.round(2), found.left_out, strict=True)
        ],
    }
    return _write(
        path, heading, "measured", verdict, sections, result.comparison if result else None, figures
    )


def write_estimate(path: Path, heading: Heading, found: Estimate) -> str:
    """Gives the verdict."""
    compared, total = found.comparison, found.total_cost_saving
    has_demand, saved = compared.local.demand_cost > 0, compared.local.total_cost - compared.agent.total_cost
    verdict = (
        f"This is an estimate, not a measurement. {heading.span}, the agent would have "
        f"{_changed(total.estimate)} the plant's cost by about {abs(total.estimate):.0f} %, or "
        f"{_number(abs(saved))}{', with demand charges' * has_demand}. "
        f"The saving is likely to lie between {total.low:.0f} and {total.high:.0f} %."
    )
    energy = compared.energy_cost_saving
    method = (
        f"The planner was replayed on the building model for {found.replayed_days} of the {compared.days} "
        "complete days, beside the set-points that local control really had. The replay saved "
        f"{found.replayed_percent['total_cost']:.1f} %. A planner does better on its model than in the "
        f"building, so {100 * SHORTFALL:.0f} % of that is not counted on. A trial measures the real saving."
    )
    sections = [
        Section(
            "Energy: estimated",
            f"The saving in energy cost is likely to lie between {energy.low:.0f} and {energy.high:.0f} %.",
            table=_table(compared, ENERGY),
        ),
        Section(
            "Demand charges: estimated",
            "Peaks are hourly means here, so a short one is not seen.",
            table=_table(compared, DEMAND),
        ),
        Section("Comfort: modelled", COMFORT_TEXT, table=_comfort(compared)),
        Section("The mean day in the replay", method, _hours_chart(found)),
    ]
    figures = {
        "total_cost_saving_percent": _rounded(total),
        "replayed_saving_percent": found.replayed_percent,
        "replayed_days": found.replayed_days,
    }
    return _write(path, heading, "estimate", verdict, sections, compared, figures)


def _write(
    path: Path,
    heading: Heading,
    kind: str,
    verdict: str,
    sections: list[Section],
    compared: Comparison | None,
    figures: dict[str, object],
) -> str:
    about = {
        "station": heading.station,
        "system": heading.system,
        "from": str(heading.first),
        "to": str(heading.last),
    }
    both: dict[str, object] = {"energy_cost_saving_percent": dict.fromkeys(Range._fields)}
    if compared:
        both = {
            "energy_cost_saving_percent": _rounded(compared.energy_cost_saving),
            "days": compared.days,
            "local": _figures(compared.local) | dict(compared.local_comfort),
            "agent": _figures(compared.agent) | dict(compared.agent_comfort),
        }
    title = f"{'Measured' if kind == 'measured' else 'Estimated'} saving: {heading.station}, {heading.system}"
    notes = Section("What the figures rest on", " ".join(heading.notes))
    document = {"schema": 1, "kind": kind, **about, "verdict": verdict, **both, **figures}
    write_report(path, title, verdict.replace(" %", "\N{NO-BREAK SPACE}%"), [*sections, notes], document)
    return verdict


def _measured_verdict(heading: Heading, found: Measurement) -> str:
    more = f"It needs about {found.more_days} more days."
    if not found.result:
        return (
            "The trial cannot tell yet, because too few days have been measured. "
            f"It needs at least {found.more_days} more days."
        )
    compared = found.result.comparison
    saving, amount = compared.energy_cost_saving, compared.local.energy_cost - compared.agent.energy_cost
    interval = (
        f"With {100 * CONFIDENCE:.0f} % confidence, the saving lies between {saving.low:.1f} and "
        f"{saving.high:.1f} %."
    )
    if found.more_days:
        return f"The trial cannot tell yet whether the agent saves money. {interval} {more}"
    if saving.low <= 0 <= saving.high:
        return f"{heading.span}, the trial found no saving. It is under {SMALL_PERCENT:g} %. {interval}"
    return (
        f"{heading.span}, the agent {_changed(saving.estimate)} the "
        f"{'plant' if found.is_of_plant else 'meter'}'s energy cost by {abs(saving.estimate):.1f} %, or "
        f"{_number(abs(amount) / compared.days)} a day. {interval}"
    )


def _changed(saving: float) -> str:
    return "cut" if saving >= 0 else "raised"


def _number(value: float) -> str:
    return f"{value:z,.0f}" if abs(value) >= 100 else f"{value:z.1f}"


def _rounded(saving: Range) -> dict[str, float]:
    return {name: round(value, 2) for name, value in saving._asdict().items()}


def _figures(costs: Costs) -> dict[str, float]:
    return asdict(costs) | {"total_cost": costs.total_cost}


def _table(compared: Comparison, labels: dict[str, str]) -> pd.DataFrame:
    rows = []
    for name, label in labels.items():
        local, agent = (getattr(side, name) for side in (compared.local, compared.agent))
        share = f"{100 * (local - agent) / local:.1f} %" if local >= 0.05 else ""
        if max(abs(local), abs(agent)) >= 0.05:
            rows.append((label, *map(_number, (local, agent, local - agent)), share))
    return pd.DataFrame(rows, columns=["", *SIDES, "Saved", "Share"])


def _comfort(compared: Comparison) -> pd.DataFrame:
    rows = [
        (label, _number(compared.local_comfort[key]), _number(compared.agent_comfort[key]))
        for key, label in COMFORT.items()
        if not math.isnan(compared.local_comfort[key])
    ]
    return pd.DataFrame(rows, columns=["", *SIDES])


def _days_table(found: Measurement) -> pd.DataFrame:
    counts = Counter((cause, day.is_agents) for day, cause in zip(found.days, found.left_out, strict=True))
    rows = [
        (f"Left out: {cause}" if cause else "Measured", counts[cause, False], counts[cause, True])
        for cause in (None, *LeftOut)
    ]
    return pd.DataFrame(rows, columns=["Days", *SIDES])


def _days_chart(found: Measurement) -> Figure:
    figure = new_figure(5 if found.result else 2.8)
    panels = figure.subplots(2 if found.result else 1, sharex=True, squeeze=False)[:, 0]
    dates = np.array([day.date for day in found.days])
    agents, counts = (
        np.array([day.is_agents for day in found.days]),
        np.array([not cause for cause in found.left_out]),
    )
    for is_agents, (label, colour) in enumerate(SIDES.items()):
        own, others = (agents == is_agents) & counts, (agents == is_agents) & ~counts
        panels[0].bar(dates[own], found.costs[own], color=colour, label=label)
        panels[0].bar(dates[others], found.costs[others], color=colour, alpha=0.3, label=f"{label}, left out")
        if found.result:
            panels[1].plot(dates[own], found.result.adjusted_costs[own], "o", color=colour)
            panels[1].axhline(found.result.adjusted_costs[own].mean(), color=colour)
    titles = (
        "Energy cost of each day, as metered",
        "The measured days, as if each had had the same weather, crowds and prices",
    )
    for panel, title in zip(panels, titles, strict=False):
        panel.set_title(title, loc="left", fontsize=11)
    locator = AutoDateLocator(minticks=2)  # type: ignore[no-untyped-call]
    panels[0].xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def _hours_chart(found: Estimate) -> Figure:
    figure = new_figure()
    panel = figure.subplots()
    for (label, colour), power_kw in zip(SIDES.items(), (found.local_kw, found.agent_kw), strict=True):
        panel.stairs(power_kw, range(25), baseline=None, color=colour, linewidth=2, label=label)
    panel.set(
        xlabel="Hour of the day", ylabel="Electricity and fuel, kW", xticks=range(0, 25, 3), xlim=(0, 24)
    )
    panel.set_ylim(bottom=0)
    panel.legend(frameon=False)
    return figure
