"""Which part of a history can be fitted, and what is wrong with one that cannot."""

from dataclasses import replace

import numpy as np

from edge_agent.building.parameters import MIN_STEP_S
from edge_agent.building.record import Record
from edge_agent.control.system import System
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.calendar import DAY_S
from training.history.stuck import without_stuck
from training.identification.fitting import NotIdentifiable, block_means

MIN_DAYS = 7
MIN_CO2_DAYS = 3  # with fewer, the CO2 balance would be little more than its priors
MAX_DAYS = 56  # older data describes another season
MAX_CLOCK_ERROR_H = 14
MAY_REST = ("is_open", "supply_setpoint", "chilled_water_setpoint")


def needed_channels(system: System, zone: str) -> list[str]:
    plant = system.zones[zone].plant
    lacks = {
        "heating_setpoint": plant.heating_kw,
        "cooling_setpoint": plant.cooling_kw,
        "ventilation": system.airflow_m3s(zone),
    }
    return ["temperature", "outdoor_temperature", *(name for name, size in lacks.items() if size != 0)]


def complete_steps(system: System, record: Record) -> Flags:
    series = [record.held(zone, name) for zone in system.zones for name in needed_channels(system, zone)]
    return np.asarray(np.isfinite(sum(series)))


def usable(system: System, record: Record) -> Record:
    """The latest MAX_DAYS days in which the plant was read back, with stuck sensors left out."""
    places = {
        name: without_stuck(window)[0].with_series(
            {each: window[each] for each in MAY_REST if each in window.series}
        )
        for name, window in record.places.items()
    }
    record, step_s = replace(record, places=places, _held={}), record.grid.step_s
    for zone in system.zones:
        if missing := [name for name in needed_channels(system, zone) if not places[zone].has(name)]:
            raise NotIdentifiable(
                f"the history {'' if len(system.zones) == 1 else f'of {zone} '}lacks {', '.join(missing)}"
            )
    if not MIN_STEP_S <= step_s <= 3600:
        raise NotIdentifiable("its steps must be from a minute to an hour long")
    complete = record.grid.times[complete_steps(system, record)][-MAX_DAYS * DAY_S // step_s :]
    if (days := complete.size * step_s / DAY_S) < 0.9 * MIN_DAYS:
        raise NotIdentifiable(
            f"it needs {MIN_DAYS} days with temperatures and read-back together, and has {days:.1f}"
        )
    record = record.between(int(complete[0]), int(complete[-1]) + step_s)
    places = dict(record.places)
    for zone in system.zones:
        if np.isfinite(record.measured(zone, "co2")).sum() * step_s < MIN_CO2_DAYS * DAY_S:
            places[zone] = places[zone].with_series({"co2": np.full(record.grid.steps, np.nan)})
    return replace(record, places=places, _held={})


def check_clocks(system: System, record: Record) -> None:
    """Air answers its set-point within an hour. If it answers hours apart, the columns' clocks disagree."""
    steps = 3600 // record.grid.step_s
    for zone in system.zones:
        window = record.places[zone]
        moves = [
            np.diff(block_means(window[name], steps)) for name in ("heating_setpoint", "cooling_setpoint")
        ]
        air = np.diff(block_means(window["temperature"], steps))
        lags = np.arange(-MAX_CLOCK_ERROR_H, MAX_CLOCK_ERROR_H + 1)
        agreement = np.max(
            [[_correlation(np.roll(move, lag), air) for lag in lags] for move in moves], axis=0
        )
        best, prompt = int(lags[agreement.argmax()]), agreement[np.abs(lags) <= 1].max()
        if agreement.max() > 0.55 and prompt < 0.3 * agreement.max():
            raise NotIdentifiable(
                f"the temperature of {zone} follows its set-points {abs(best)} hours "
                f"{'late' if best > 0 else 'early'}, so their clocks disagree; "
                "check that all columns are stamped in the same time zone"
            )


def _correlation(first: Floats, second: Floats) -> float:
    known = np.isfinite(first + second)
    first, second = first[known], second[known]
    size = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / size) if size > 0 else 0.0
