"""The one-page report of a diagnosis: a verdict, a timeline, and for each fault its evidence and a chart."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from edge_agent.core.alarms import AlarmKind, Severity
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import CHANNELS, WEATHER
from edge_agent.core.times import iso
from edge_agent.supervision.faults.alarms import MEANINGS, cost_clause
from edge_agent.supervision.faults.latch import Fault
from training.diagnosis.diagnose import Diagnosis
from training.evaluation.report import Section, new_figure, write_report

MAX_CHARTS = 6
BEFORE_S, AFTER_S = 2 * DAY_S, 3 * DAY_S  # of a fault's start, in its chart
COLOURS = {Severity.FAULT: "#c0392b", Severity.NOTICE: "#d68910"}
_THERMOSTAT = ("temperature", "heating_setpoint", "cooling_setpoint")
_SUPPLY_AIR, _OUTDOOR_AIR = ("supply_air", "ventilation"), ("outdoor_air", "ventilation")
_METERS = ("power_kw", "plant_kw", "fuel_kw")
# The channels that show each kind. The first group that has readings is drawn.
CHARTED: dict[AlarmKind, list[tuple[str, ...]]] = {
    AlarmKind.CO2_SENSOR_DEAD: [("co2",)],
    AlarmKind.CO2_SENSOR_DRIFT: [("co2",)],
    AlarmKind.OUTDOOR_SENSOR_IN_SUN: [("outdoor_temperature",)],
    AlarmKind.FAN_FAILED: [_SUPPLY_AIR, _OUTDOOR_AIR, ("co2",), _METERS],
    AlarmKind.DAMPER_STUCK: [_OUTDOOR_AIR, ("co2",)],
    AlarmKind.COOLING_WEAK: [("supply_temperature", "supply_setpoint"), _THERMOSTAT],
    AlarmKind.RUNNING_WHILE_CLOSED: [_SUPPLY_AIR, _METERS, ("ventilation",)],
    AlarmKind.WORSE_THAN_PREDICTED: [_METERS[1:], _METERS],
}


def write_diagnosis(diagnosis: Diagnosis, path: Path) -> str:
    """Write the page, and its faults beside it as JSON. Gives the same as text."""
    grid, groups = diagnosis.evidence.grid, _by_kind_and_place(diagnosis.faults)
    span = f"from {_local(diagnosis, grid.start)} to {_local(diagnosis, grid.end)}"
    present = sum(faults[-1].stands for faults in groups)
    verdict = f"No fault was found {span}."
    if groups:
        found = "1 fault was" if len(groups) == 1 else f"{len(groups)} faults were"
        verdict = f"{found} found {span}, with {present or 'none'} still present at the end."
    sections = [Section("When", figure=_timeline(diagnosis, groups))] if groups else []
    for index, faults in enumerate(groups):
        chart = _chart(diagnosis, faults[-1]) if index < MAX_CHARTS else None
        sections.append(Section(_title(faults[-1]), _account(diagnosis, faults), chart))
    if diagnosis.gaps:
        rows = [(*gap[:3], _local(diagnosis, gap.longest_from)) for gap in diagnosis.gaps]
        table = pd.DataFrame(rows, columns=["Place", "Channel", "Days in all", "The longest began"])
        text = "These sensors were silent or stuck for over a day at a time, while others went on."
        sections.append(Section("Gaps", text, table=table))
    sections.append(Section("What could be checked", diagnosis.reference, table=_coverage(diagnosis)))
    figures = {
        "schema": 1,
        "faults": [_as_json(fault) for fault in diagnosis.faults],
        "gaps": [gap._asdict() | {"longest_from": iso(gap.longest_from)} for gap in diagnosis.gaps],
    }
    write_report(path, f"Faults in {diagnosis.evidence.system.name}", verdict, sections, figures)
    lines = [f"  {_title(faults[-1])}. {_account(diagnosis, faults)}" for faults in groups]
    lines += [
        f"  {gap.place} {gap.channel} was silent or stuck for {gap.days:g} days." for gap in diagnosis.gaps
    ]
    return "\n".join([verdict, *lines, diagnosis.reference])


def _by_kind_and_place(faults: list[Fault]) -> list[list[Fault]]:
    """Those that are still present come first, and then the dearest."""
    groups: dict[tuple[AlarmKind, str], list[Fault]] = {}
    for fault in faults:
        groups.setdefault((fault.kind, fault.place), []).append(fault)
    return sorted(groups.values(), key=lambda group: (not group[-1].stands, -(group[-1].cost_a_day or 0)))


def _title(fault: Fault) -> str:
    return f"{MEANINGS[fault.kind].title}: {fault.place}"


def _local(diagnosis: Diagnosis, time: int) -> str:
    return f"{datetime.fromtimestamp(time, ZoneInfo(diagnosis.evidence.calendar.timezone)):%Y-%m-%d %H:%M}"


def _account(diagnosis: Diagnosis, faults: list[Fault]) -> str:
    last = faults[-1]
    since, until = _local(diagnosis, last.since), _local(diagnosis, last.last_seen)
    when = f"Since {since}" if last.stands else f"From {since} to {until}"
    before = f" This is the last of {len(faults)} times." if len(faults) > 1 else ""
    remedy = MEANINGS[last.kind].remedy
    return f"{when}, {last.evidence}{cost_clause(last)}.{before} {remedy[0].upper()}{remedy[1:]}."


def _as_json(fault: Fault) -> dict[str, object]:
    times = {"since": fault.since, "raised": fault.raised, "last_seen": fault.last_seen, "ended": fault.ended}
    return {
        **fault.model_dump(mode="json", include={"kind", "place", "evidence", "kwh_a_day", "cost_a_day"}),
        **{name: time and iso(time) for name, time in times.items()},
        "remedy": MEANINGS[fault.kind].remedy,
    }


def _dates(diagnosis: Diagnosis, times: np.ndarray | list[int]) -> np.ndarray:
    return diagnosis.evidence.calendar.local(np.asarray(times)).astype("datetime64[s]")


def _with_dates(figure: Figure) -> Figure:
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    figure.axes[0].xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    return figure


def _timeline(diagnosis: Diagnosis, groups: list[list[Fault]]) -> Figure:
    figure, grid = new_figure(0.7 + 0.3 * len(groups)), diagnosis.evidence.grid
    axes = figure.subplots()
    for row, faults in enumerate(groups):
        for fault in faults:
            ends = _dates(diagnosis, [fault.since, fault.last_seen if fault.ended else grid.end])
            colour = COLOURS[MEANINGS[fault.kind].severity]
            axes.barh(row, ends[1] - ends[0], 0.5, ends[0], color=colour, edgecolor=colour)
    axes.set_yticks(range(len(groups)), [_title(faults[0]) for faults in groups])
    axes.set(xlim=_dates(diagnosis, [grid.start, grid.end]), ylim=(len(groups) - 0.4, -0.6))
    return _with_dates(figure)


def _chart(diagnosis: Diagnosis, fault: Fault) -> Figure | None:
    """The readings around the fault's start, at its place or at the first place near it that has them."""
    system = diagnosis.evidence.system
    record = diagnosis.evidence.record.between(fault.since - BEFORE_S, fault.since + AFTER_S)
    zones = [name for name, links in system.links.items() if fault.place in vars(links).values()]
    near = [fault.place, *(system.links[zone].air_handler for zone in zones), *zones, system.name, WEATHER]
    for channels in CHARTED.get(fault.kind, [_THERMOSTAT]):
        place = next(
            (each for each in near if each in record.places and record.places[each].has(channels[0])), None
        )
        if place:
            figure, window = new_figure(1.9), record.places[place]
            axes = figure.subplots()
            for channel in filter(window.has, channels):
                axes.plot(
                    _dates(diagnosis, window.times), window[channel], linewidth=1, label=f"{place} {channel}"
                )
            shaded = [fault.since, min(fault.last_seen if fault.ended else window.end, window.end)]
            axes.axvspan(*_dates(diagnosis, shaded), color=COLOURS[MEANINGS[fault.kind].severity], alpha=0.1)
            axes.set_ylabel(CHANNELS[channels[0]].unit or "share of full flow")
            figure.legend(loc="outside upper left", ncols=3, frameon=False)
            return _with_dates(figure)
    return None


def _coverage(diagnosis: Diagnosis) -> pd.DataFrame:
    """So that "no fault" is not read as "no fault of any kind"."""
    evidence = diagnosis.evidence
    channels = {
        name for window in evidence.record.places.values() for name in window.series if window.has(name)
    }
    has_model, counts = evidence.model is not None, bool({"passengers", "occupancy"} & channels)
    setpoints = bool({"heating_setpoint", "cooling_setpoint"} & channels)
    closes = any(not evidence.is_open(zone).all() for zone in evidence.system.zones)
    flows = "ventilation" in channels and (
        bool({"supply_air", "outdoor_air"} & channels) or (has_model and counts and "co2" in channels)
    )
    rows = [
        ("Dead CO2 sensor", "co2" in channels and counts, "CO2, and gate or occupancy counts"),
        ("Drifting CO2 sensor", "co2" in channels, "CO2"),
        ("Drifting air sensor, unexplained loads", has_model, "a building model"),
        ("Outdoor sensor in the sun", "outdoor_temperature" in channels, "the outdoor temperature"),
        ("Failed fan, stuck damper", flows, "ventilation, and airflows or CO2 with counts and a model"),
        ("Weak cooling or heating, or both at once", setpoints, "the set-points"),
        (
            "Override, plant running while closed",
            setpoints and closes,
            "the set-points, and hours in the config",
        ),
    ]
    return pd.DataFrame(
        [(faults, "yes" if checked else f"no: it needs {needs}") for faults, checked, needs in rows],
        columns=["Faults", "Checked"],
    )
