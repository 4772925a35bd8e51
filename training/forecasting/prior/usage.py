"""How a simulated room is used, in 5-minute steps: 0 when idle, and about 1 when busy."""

import numpy as np

from edge_agent.core.arrays import Floats
from training.forecasting.prior.chance import Chance, lagged

HOUR, DAY = 12, 288


def rush_hours(chance: Chance, days: int) -> Floats:
    """A station: three peaks on a base load, with another shape at weekends and on holidays."""
    day, step = np.divmod(np.arange(days * DAY), DAY)
    hour = np.arange(DAY) / HOUR

    def shape() -> Floats:
        peaks = chance.uniform([6, 11, 16], [10, 15, 20])
        bumps = sum(
            chance.uniform(0.2, 1) * np.exp(-0.5 * ((hour - at) / chance.scale(0.6, 3)) ** 2) for at in peaks
        )
        is_open = (hour > chance.uniform(4, 7)) & (hour < chance.uniform(21, 25))
        return np.asarray(bumps + chance.uniform(0, 0.6) * is_open)[step]

    day_off = (day % 7 > 4) | (chance.random(days) < 0.03)[day]
    trend = np.exp(chance.scale(0.015, 0.3) * chance.drift(days * DAY, chance.scale(50, 2_000)))
    working, sunday = shape() * _school_terms(chance, days)[day], shape() * chance.uniform(0.2, 0.9)
    saturday = sunday + chance.uniform(0, 0.7) * (shape() - sunday)
    use = np.where(day_off, np.where(day % 7 == 5, saturday, sunday), working)
    use = use * np.exp(chance.scale(0.01, 0.15) * chance.normal(size=7))[day % 7]
    use = use * np.exp(chance.scale(0.005, 0.08) * chance.standard_t(3, days).clip(-12, 6))[day]  # rain
    if chance.happens(0.8):  # every weekday is a little its own
        weekly = chance.scale(0.03, 0.3) * chance.drift(7 * DAY, chance.scale(10, 100))
        use = use * np.exp(np.resize(weekly, len(use)))
    if chance.happens(0.7):
        use = use * np.exp(chance.scale(0.015, 0.4) * chance.fashion(days, DAY))
    return np.asarray(use * trend + (night_works(chance, days) if chance.happens(0.4) else 0))


def _school_terms(chance: Chance, days: int) -> Floats:
    """A factor for each day, which changes between some weeks."""
    spell = np.cumsum(chance.random(days // 7 + 1) < 0.3)
    factors = np.exp(chance.scale(0.01, 0.15) * chance.normal(size=spell[-1] + 1))
    return np.asarray(factors[spell].repeat(7)[:days])


def night_works(chance: Chance, days: int) -> Floats:
    """Cleaning or repairs, at about the same hours for a run of days."""
    use = np.zeros(days * DAY)
    for _ in range(chance.poisson(days / chance.scale(4, 30))):
        [(start, length, size)] = _events(chance, 1, 0.5, (0, 4) if chance.happens(0.7) else (0, 24))
        begun, kept, lateness = chance.integers(days), chance.uniform(0.5, 1), chance.scale(0.5, 8)
        for day in range(begun, begun + int(chance.scale(1, 20))):
            first = int(max(day * DAY + start + lateness * chance.normal(), 0))
            use[first : first + int(length)] += chance.happens(kept) * size * chance.lognormal(0, 0.4)
    return use


def sessions(chance: Chance, days: int) -> Floats:
    """A room: a timetable that is kept more or less well and sometimes changes, and unplanned visits."""
    kind = str(chance.choice(["shift", "daily", "weekly", "none"], p=[0.4, 0.2, 0.2, 0.2]))
    timetable = _timetable(chance, kind)
    lateness, unevenness, offset = (
        chance.scale(0.2, 14),
        chance.scale(0.05, 0.6),
        chance.uniform(-2, 2) * HOUR,
    )
    cancelled, weekend_closed = chance.choice([0, 0.1, 0.3, 0.6]), chance.choice([0, 0.7, 1])
    visits = chance.scale(0.3, 4) if kind == "none" else chance.scale(0.1, 3) * chance.happens(0.7)
    popularity = np.exp(chance.random() * chance.drift(days, 4))
    week_start = chance.integers(7) * chance.happens(0.3)
    use = np.zeros(days * DAY)
    for day in range(days):
        timetable = _timetable(chance, kind) if chance.happens(0.03) else timetable
        if (day + week_start) % 7 > 4 and chance.happens(weekend_closed):
            continue
        planned = timetable[day % 7][: 0 if chance.happens(cancelled) else None]
        hours = (2, 24) if chance.happens(0.2) else (7, 18)
        for start, length, size in (
            *planned,
            *_events(chance, chance.poisson(visits * popularity[day]), 0.15, hours),
        ):
            first = int(max(day * DAY + start + offset + lateness * chance.normal(), 0))
            span = use[first : first + max(int(length + lateness * chance.normal()), 1)]
            np.maximum(span, size * np.exp(unevenness * chance.normal()), out=span)
    return use


def visitors(chance: Chance, days: int) -> Floats:
    """People who come and go one by one, more of them at the usual hours."""
    steps, stay = days * DAY, chance.scale(3, 40)
    usual = (
        rush_hours(chance, days)
        if chance.happens(0.4)
        else lagged(sessions(chance, days), chance.scale(1, 20))
    )
    mood = np.exp(chance.uniform(0, 0.7) * chance.drift(steps, chance.scale(50, 800)))
    come = np.repeat(np.arange(steps), chance.poisson(usual * mood * chance.scale(1, 30) / stay))
    go = np.minimum(come + 1 + chance.gamma(2, stay / 2, len(come)).astype(int), steps)
    present = np.cumsum(np.bincount(come, minlength=steps + 1) - np.bincount(go, minlength=steps + 1))[:steps]
    return np.asarray(present / (np.quantile(present, 0.9) or 1))


def _timetable(chance: Chance, kind: str) -> list[Floats]:
    """Each weekday's events."""
    if kind == "shift":
        return [np.array([[chance.uniform(6, 10) * HOUR, chance.uniform(6, 14) * HOUR, 1]])] * 7
    if kind == "weekly":
        return [_events(chance, int(chance.integers(4)), 0.7) for _ in range(7)]
    return [_events(chance, int(chance.integers(1, 4)) if kind == "daily" else 0, 0.5)] * 7


def _events(chance: Chance, count: int, shortest_h: float, hours: tuple[int, int] = (7, 18)) -> Floats:
    """A row each: the start and length in steps, and the size."""
    lengths = np.exp(chance.uniform(np.log(shortest_h), np.log(5), count))
    return np.column_stack(
        [chance.uniform(*hours, count) * HOUR, lengths * HOUR, chance.lognormal(0, 0.5, count)]
    )
