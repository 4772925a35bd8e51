"""What the simulated station cannot influence: a continental climate, and the crowds of a timetable."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import DAY_S, Calendar
from training.simulation.air import OUTDOOR_CO2_PPM, Air, saturated

DAY_MINUTES, YEAR_DAYS = 1_440, 365.25
FULL_SUN = 900.0  # W/m²
FIRST_TRAIN, LAST_TRAIN = 6 * 60 + 50, 22 * 60 + 40
BOARDING_MINUTES = 8
WEEKDAY_LOADS = (1.0, 0.9, 0.9, 0.95, 1.1, 0.8, 1.05)  # from Monday


class Moment(NamedTuple):
    outdoor: Air
    sun: float  # as a share of full sun
    people: float  # in the whole station
    entries: float  # during this part of the step


class Surroundings(Protocol):
    def moments(self, time: int, step_s: int) -> Iterable[Moment]:
        """The equal parts of the step that starts at `time`. The station is integrated over each."""


class Town:
    """Random weather about the seasons' means, and random crowds. `start` is a local midnight."""

    def __init__(self, start: int, days: int, calendar: Calendar, seed: int, part_minutes: int = 1) -> None:
        random, first_day = np.random.default_rng(seed), int(calendar.local(np.array([start]))[0]) // DAY_S
        columns = (*_weather(first_day, days, random), *_crowds(first_day, days, random))
        self._start, self._part_s = start, 60 * part_minutes
        self._parts = np.column_stack(columns).reshape(-1, part_minutes, len(columns)).mean(axis=1)
        self._parts[:, -1] *= part_minutes

    def moments(self, time: int, step_s: int) -> list[Moment]:
        first = (time - self._start) // self._part_s
        parts = self._parts[first : first + step_s // self._part_s].tolist()
        return [
            Moment(Air(temperature, saturated(dew_point), OUTDOOR_CO2_PPM, pm25), *rest)
            for temperature, dew_point, pm25, *rest in parts
        ]


def _weather(first_day: int, days: int, random: np.random.Generator) -> tuple[Floats, ...]:
    """The temperature, the dew point, PM2.5 and the sun, for each minute."""
    minutes = np.arange(days * DAY_MINUTES)
    hour, year = minutes % DAY_MINUTES / 60, (first_day + minutes / DAY_MINUTES) / YEAR_DAYS

    def drift(size: float, every_hours: float) -> Floats:
        knots = np.arange(0, minutes.size + every_hours * 120, every_hours * 60)
        return np.interp(minutes, knots, random.normal(0, size, knots.size))

    warm, bright = (-np.cos(2 * np.pi * (year - day / YEAR_DAYS)) for day in (18, -10))  # 1 in summer
    mean_c, clear = 14 + 13.5 * warm + drift(1.8, 50), np.clip(0.75 + drift(0.2, 12), 0.2, 1)
    temperature = mean_c + 6.5 * clear * np.cos((hour - 15) * np.pi / 12) + drift(0.3, 2)
    height = np.clip(np.cos((hour - 12.3) * np.pi / 12) + 0.35 * bright, 0, None) / 1.35
    return (
        temperature,
        np.minimum(mean_c - 10 + drift(1.5, 30), temperature - 1),
        22 * np.exp(drift(0.35, 20) + drift(0.08, 2)),
        clear * height,
    )


def _timetable() -> list[tuple[int, float]]:
    """Each train's minute and usual passengers. Trains are closer and fuller in the peaks."""
    trains, minute = [], FIRST_TRAIN
    while minute <= LAST_TRAIN:
        peak = max(np.exp(-(((minute / 60 - hour) / 1.4) ** 2)) for hour in (8.7, 18.3))
        trains.append((minute, 260 + 400 * peak))
        minute += round(26 - 14 * peak)
    return trains


def _crowds(first_day: int, days: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """People present, and entries. They come 10 to 50 minutes early and leave as their train boards."""
    entries, exits = np.zeros((2, days * DAY_MINUTES))
    timetable = _timetable()
    for day, weekday in enumerate(Calendar.weekday(first_day + np.arange(days)).tolist()):
        load = WEEKDAY_LOADS[weekday] * random.lognormal(0, 0.06)
        for minute, usual in timetable:
            departure = day * DAY_MINUTES + minute
            count = random.poisson(usual * load * random.lognormal(0, 0.15))
            np.add.at(entries, departure - random.triangular(10, 25, 50, count).astype(int), 1)
            exits[departure - BOARDING_MINUTES : departure] += count / BOARDING_MINUTES
    return np.cumsum(entries - exits).clip(0), entries
