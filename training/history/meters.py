"""Counters, energy meters and the plant's on and off, as the canonical channels.

A running total is read by the rules that the daemon applies to a live counter, so a reset or a wrong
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
from training.history.intervals import own_step
from training.history.mapping.units import Logged
from training.history.readings import RUNNING, Account, Block

HOUR_S = 3_600


def metered(block: Block, logged: Logged, account: Account) -> list[Block]:
    """A block of one series of totals or kWh, as entries or kW. Empty if it has too few readings."""
    [(name, values)] = block.series.items()
    known = values >= 0
    times, amounts = block.times[known], values[known]
    if len(times) < 2:
        return []
    if logged is Logged.TOTAL:
        times, amounts = _rises(times, amounts, name, account)
    elif interval_s := own_step(times):
        return [
            replace(
                block, times=times, series={name: (amounts * HOUR_S / interval_s).round(6)}, on_change=False
            )
        ]
    else:  # at irregular stamps, each reading can only be the energy since the one before
        amounts = np.append(amounts[1:], np.nan)
    if not CHANNELS[name].summed:
        seconds = np.diff(times, append=times[-1])
        # The mean over an outage of the logger would pass for hours of steady load.
        is_usual = (seconds > 0) & (seconds <= max(MAX_INTERVAL_S, 1.5 * np.median(seconds)))
        amounts = (amounts * HOUR_S / np.where(is_usual, seconds, np.nan)).round(6)
    return [replace(block, times=times, series={name: amounts}, on_change=False, until_next=True)]


def _rises(times: Ints, totals: Floats, name: str, account: Account) -> tuple[Ints, Floats]:
    """Stamps, and the rise from each until the next. It is NaN where the totals do not tell."""
    counter, causes = RunningTotal(), list[str]()
    stamps: list[float] = []
    rises: list[tuple[float, bool]] = []  # from each stamp on: the rise, and whether that is all of it
    for total in map(Total, times.tolist(), totals.tolist()):
        rise = counter.advance(total, causes.append)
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
    for cause, count in Counter(causes).items():
        account.drop(name, {"duplicate": "repeated", "counter_jump": "counter jumps"}[cause], count)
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
