"""What the simulated hall cannot influence: early-summer weather, and the crowds of a timetable."""

from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats

DAY_MINUTES = 1_440
FIRST_TRAIN, LAST_TRAIN = 6 * 60 + 50, 22 * 60 + 40
BOARDING_MINUTES = 8
WEEKDAY_LOADS = (1.0, 0.9, 0.9, 0.95, 1.1, 0.8, 1.05)  # from Monday


@dataclass(frozen=True)
class Surroundings:
    """One value a minute, from the local midnight that starts a Monday."""

    temperature: Floats
    dew_point: Floats
    sun: Floats  # 0 to 1
    pm25: Floats
    entries: Floats
    people: Floats


def simulate_surroundings(days: int, seed: int) -> Surroundings:
    random = np.random.default_rng(seed)
    minutes = np.arange(days * DAY_MINUTES)
    hour = minutes % DAY_MINUTES / 60

    def drift(size: float, every_hours: float) -> Floats:
        knots = np.arange(0, minutes.size + DAY_MINUTES * 2, every_hours * 60)
        return np.interp(minutes, knots, random.normal(0, size, knots.size))

    clear = np.clip(0.75 + drift(0.2, 12), 0.2, 1)
    temperature = 25.5 + 6.5 * clear * np.cos((hour - 15) * np.pi / 12) + drift(1.5, 36) + drift(0.3, 2)
    return Surroundings(
        temperature,
        np.minimum(16 + drift(1.5, 30), temperature - 1),
        clear * np.clip(np.cos((hour - 12.3) * np.pi / 14.5), 0, None),
        22 * np.exp(drift(0.35, 20) + drift(0.08, 2)),
        *_crowds(days, random),
    )


def _timetable() -> list[tuple[int, float]]:
    """Each train's minute and usual passengers. Trains are closer and fuller in the peaks."""
    trains, minute = [], FIRST_TRAIN
    while minute <= LAST_TRAIN:
        peak = max(np.exp(-(((minute / 60 - hour) / 1.4) ** 2)) for hour in (8.7, 18.3))
        trains.append((minute, 260 + 400 * peak))
        minute += round(26 - 14 * peak)
    return trains


def _crowds(days: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Entries, and people present. They come 10 to 50 minutes early and leave as their train boards."""
    entries, exits = np.zeros((2, days * DAY_MINUTES))
    for day in range(days):
        load = WEEKDAY_LOADS[day % 7] * random.lognormal(0, 0.06)
        for minute, usual in _timetable():
            departure, count = (
                day * DAY_MINUTES + minute,
                random.poisson(usual * load * random.lognormal(0, 0.15)),
            )
            np.add.at(entries, departure - random.triangular(10, 25, 50, count).astype(int), 1)
            exits[departure - BOARDING_MINUTES : departure] += count / BOARDING_MINUTES
    return entries, np.cumsum(entries - exits).clip(0)
