"""Counters, energy meters and the plant's on and off, as the canonical channels.

A running total is read by the rules that the daemon applies to a live counter or meter, so a reset or a wrong
value books no crowd and no peak. Energy becomes power = kWh / hours.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.channels import CHANNELS
from edge_agent.core.window import Window
from edge_agent.sensing.counters import RunningTotal, Total
from edge_agent.sensing.parts import MAX_INTERVAL_S
from edge_agent.sensing.payloads import Report
from edge_agent.sensing.registers import HOUR_S, Register
from training.history.intervals import own_step
from training.history.mapping.units import Logged
from training.history.readings import RUNNING, Account, Block


def metered(block: Block, logged: Logged, account: Account) -> list[Block]:
    """A block of one series of totals or kWh, as entries or kW. Empty if it has too few readings."""
    [(name, values)] = block.series.items()
    times, amounts = block.times[values >= 0], values[values >= 0]
    if len(times) < 2:
        return []
    causes, until_next = list[str](), True
    if CHANNELS[name].summed:
        times, values = _entries(times, amounts, causes.append)
    elif logged is Logged.TOTAL:
        times, values = _power_of_register(times, amounts, causes.append)
    elif interval_s := own_step(times):
        values, until_next = amounts * HOUR_S / interval_s, False
    else:  # at irregular stamps, each reading can only be the energy since the one before
        values = np.append(amounts[1:] * HOUR_S / _usual_gaps(times), np.nan)
    for cause, count in Counter(causes).items():
        account.drop(name, {"duplicate": "repeated", "counter_jump": "counter jumps"}[cause], count)
    series = {name: values.round(6)}
    return [replace(block, times=times, series=series, on_change=False, until_next=until_next)]


def _usual_gaps(times: Ints) -> Floats:
    """Seconds between stamps, or NaN over an outage, whose mean power would pass for hours of steady load."""
    seconds = np.diff(times)
    is_usual = (seconds > 0) & (seconds <= max(MAX_INTERVAL_S, 1.5 * np.median(seconds)))
    return np.where(is_usual, seconds, np.nan)


def _power_of_register(times: Ints, kwh: Floats, report: Report) -> tuple[Ints, Floats]:
    """Stamps, and the kW from each until the next. It is NaN where the totals do not tell."""
    times, first = np.unique(times, return_index=True)
    totals = list(map(Total, times.tolist(), kwh[first].tolist()))
    totals.append(Total(totals[-1].time + 1, totals[-1].value))  # settles a last rise that is in doubt
    register, power = Register(), np.full(len(times), np.nan)
    for total in totals:
        for mean in register.advance(total, None, report):
            start, end = times.searchsorted([mean.start, min(mean.end, times[-1])])
            if start < end:  # means may overlap; each keeps its energy
                kw = mean.kwh * HOUR_S / (times[end] - times[start])
                power[start:end] = np.nan_to_num(power[start:end]) + kw
    if len(times) > 1:
        power[:-1][np.isnan(_usual_gaps(times))] = np.nan
    return times, power


def _entries(times: Ints, totals: Floats, report: Report) -> tuple[Ints, Floats]:
    """Stamps, and the entries from each until the next. They are NaN where the totals do not tell."""
    counter = RunningTotal()
    stamps: list[float] = []
    rises: list[tuple[float, bool]] = []  # from each stamp on: the rise, and whether that is all of it
    for total in map(Total, times.tolist(), totals.tolist()):
        rise = counter.advance(total, report)
        if counter.last is not total:
            continue
        if rise:
            amount = rise.entries
            # After a wrong total, this rise covers the rows since the last good one.
            while stamps[-1] > rise.since:
                del stamps[-1], rises[-1]
                amount += rises[-1][0]
            rises[-1] = (amount, not rise.at_least)
        stamps.append(total.time)
        rises.append((0.0, False))
    return np.array(stamps, np.int64), np.array([amount if whole else np.nan for amount, whole in rises])


def with_plant_state(window: Window, constants: Mapping[str, float]) -> Window:
    """With the channels that the user fixed, and with RUNNING folded into the others.

    While the plant is off it moves no air, and its set-points are the ends of their ranges, which no
    room reaches. So a model does not learn that cooling fails every night.
    """
    measured = np.isfinite(window["temperature"])
    series = {
        **window.series,
        **{name: np.where(measured, value, np.nan) for name, value in constants.items()},
    }
    if RUNNING in series:
        off = series.pop(RUNNING) < 0.5
        heating, cooling = CHANNELS["heating_setpoint"].low, CHANNELS["cooling_setpoint"].high
        for name, value in {
            "heating_setpoint": heating,
            "cooling_setpoint": cooling,
            "ventilation": 0,
        }.items():
            if name in series:
                series[name] = np.where(off, value, series[name])
    return replace(window, series={name: series[name] for name in CHANNELS if name in series})
