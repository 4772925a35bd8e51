"""Simulated rooms. Every constant is drawn from a wide range, so the network must read it from the past."""

from itertools import pairwise

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.window import Window
from edge_agent.forecasting.features.builder import RISING
from training.forecasting.prior.chance import Chance, lagged
from training.forecasting.prior.signals import MONDAY, STEP_S, sensed, standard, wandering
from training.forecasting.prior.usage import DAY, rush_hours, sessions, visitors

NAMES = ("temperature", "humidity", "co2", "co2_load")  # two that move either way, and two that rise


def simulated_room(chance: Chance, step_s: int) -> Window:
    """`step_s` is a multiple of 5 minutes that divides a day. The series have no unit."""
    factor = step_s // STEP_S
    days = int(chance.choice([10, 20, 36])) * (2 if factor > 3 else 1)
    era = _era(chance, days, 0.15 if factor == 1 else 0.6)
    if chance.happens(0.2):  # a new term, season or plant
        start = chance.integers(days * DAY)
        for old, new in zip(era, _era(chance, days, 0.15), strict=True):
            new[0] *= chance.scale(0.4, 2.5)
            old[:, start:] = new[:, start:]
    series = {name: sensed(chance, air, use, factor) for name, (air, use) in zip(NAMES, era, strict=True)}
    if chance.happens(0.12):  # a logger that is off for whole days
        day = np.arange(days * DAY // factor) * factor // DAY
        off = day % 7 > 4 if chance.happens(0.5) else (chance.random(days) < 0.3)[day]
        series = {name: np.where(off, np.nan, values) for name, values in series.items()}
    return Window(MONDAY, step_s, days * DAY // factor, series)


def _era(chance: Chance, days: int, station_share: float) -> list[Floats]:
    """For each of NAMES, a row for its air and a row for the use that drives it."""

    def usage() -> Floats:
        if chance.happens(0.2):
            return visitors(chance, days)
        return (rush_hours if chance.happens(station_share) else sessions)(chance, days)

    shared, outdoors, era = usage(), standard(wandering(chance, days * DAY)), []
    for name in NAMES:
        use = shared if chance.happens(0.7) else usage()
        air = standard(_air(chance, use, name in RISING))
        if chance.happens(0.3):
            air += chance.signed(0.05, 1) * lagged(outdoors, chance.scale(0.1, 10), outdoors[0])
        if chance.happens(0.35):  # a second cause, or a second effect of the first, such as a rebound
            cause = use if chance.happens(0.5) else sessions(chance, days)
            air += chance.signed(0.1, 1.5) * _response(chance, cause)
        era.append(np.array([air, use]))
    return era


def _air(chance: Chance, use: Floats, rising: bool) -> Floats:
    weather = wandering(chance, len(use))
    if chance.happens(0.18):
        return weather
    response = _ventilated(chance, use) if rising and chance.happens(0.35) else _response(chance, use)
    if chance.happens(0.2):
        response = np.log1p(np.maximum(response, 0) * chance.scale(1, 10)) / 2
    if chance.happens(0.25):  # a plant that holds its set-point against the weather
        weather *= 1 - chance.uniform(0.5, 1) * np.clip(1.3 * response, 0, 1)
    sign = 1 if chance.happens(0.9 if rising else 0.5) else -1
    return sign * response + chance.scale(0.008, 0.6) * weather


def _ventilated(chance: Chance, use: Floats) -> Floats:
    """A mass balance: what people breathe out, or dust that seeps in, lingers until the fans run."""
    steps, dust = len(use), chance.happens(0.4)
    fans = use > 0 if dust or chance.happens(0.3) else sessions(chance, steps // DAY) > 0
    if dust:
        weather = wandering(chance, steps)
        source = np.exp(chance.scale(0.2, 1) * (weather - weather.mean()) / weather.std())
    else:
        source = use * np.exp(chance.scale(0.05, 0.6) * chance.drift(steps, chance.scale(3, 30)))
    tau_fans = chance.scale(2, 20)
    tau_still, held = tau_fans * chance.scale(1.5, 12), np.zeros(steps)
    for first, end in _spells(fans):
        tau = tau_fans if fans[first] else tau_still
        held[first:end] = lagged(source[first:end] * tau, tau, held[first - 1])
    held = lagged(held, chance.scale(0.1, 1.5))
    if dust:
        return np.asarray(np.log(held / held.mean() + 0.3) - np.log(0.3))
    return np.asarray(held / (4 * held.std() or 1))


def _spells(on: np.ndarray) -> list[tuple[int, int]]:
    """The spans in which nothing switches."""
    return list(pairwise([0, *(np.flatnonzero(np.diff(on)) + 1).tolist(), len(on)]))


def _response(chance: Chance, use: Floats) -> Floats:
    """Quick while the room is in use and slower after, with the slow mass of its walls behind."""
    steps, busy = len(use), use > 0
    tau_busy = chance.scale(1, 35)
    tau_idle, wobble = tau_busy * chance.scale(0.5, 8), chance.uniform(0, 0.5)
    drive = use * (1 + chance.scale(0.02, 0.5) * chance.drift(steps, chance.scale(2, 20)))
    if chance.happens(0.3):  # a thermostat that cycles
        pace = 2 * np.pi / chance.scale(3, 16) * (1 + chance.scale(0.05, 0.4) * chance.drift(steps, 5))
        drive *= 1 + chance.scale(0.1, 1) * np.sin(np.cumsum(pace))
    quick = np.zeros(steps)
    for first, end in _spells(busy):
        tau = (tau_busy if busy[first] else tau_idle) * chance.lognormal(0, wobble)
        quick[first:end] = lagged(drive[first:end], tau, quick[first - 1])
    mass = chance.uniform(0, 0.6) * chance.happens(0.6)
    slow = lagged(drive, tau_idle * chance.scale(2, 10))
    return lagged((1 - mass) * quick + mass * slow, chance.scale(0.1, 1.5))
