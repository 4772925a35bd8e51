"""Simulated halls: stations and rooms with crowds, trains and plant under closed-loop control.

A room of rooms.py has four loosely related series. Here one crowd, one timetable and one plant drive all the
air, so that a thermostat holds it flat, demand control caps its CO2, and trains raise its dust. Each level
obeys a mass balance, dx/dt = source + exchange · (outdoor − x). Every constant is drawn from a wide range.
Time constants are in 5-minute steps, and flows are shares of the hall's air a step.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.window import Window
from training.forecasting.prior.chance import Chance, lagged
from training.forecasting.prior.signals import MONDAY, STEP_S, sensed, standard, wandering
from training.forecasting.prior.usage import DAY, HOUR, night_works, rush_hours, sessions, visitors


class Use(NamedTuple):
    crowd: Floats  # about 1 when busy
    trains: Floats  # the same; 0 in a room
    running: Floats  # 1 while the plant may run


class Outdoors(NamedTuple):
    temperature: Floats  # both of unit variance
    water: Floats
    dust: Floats  # about 1
    wind: Floats  # about 1


def simulated_hall(chance: Chance, step_s: int, days: int, station_share: float) -> Window:
    """Its air, its passengers and its loads. Only dust and passengers are in their channels' units."""
    use, outdoors = _use(chance, days, chance.happens(station_share)), _outdoors(chance, days * DAY)
    leaks = chance.scale(0.004, 0.12) * outdoors.wind * (1 + chance.scale(0.05, 3) * (use.trains + use.crowd))
    breathed = use.crowd * _mood(chance, len(leaks), 0.3)
    co2, exchange = _ventilated(chance, use, breathed, leaks.clip(max=1))
    temperature, cooling = _conditioned(chance, use, outdoors, exchange)
    lights = lagged(use.running, 0.2) + chance.scale(0.05, 2) * (use.crowd + use.trains)
    dust, factor, mixing = _dust(chance, use, outdoors, exchange), step_s // STEP_S, chance.scale(0.1, 2)
    causes = {
        "temperature": temperature,
        "humidity": _humidity(chance, use, outdoors, exchange, temperature, cooling),
        "co2": co2,
        "pm25": dust - dust.mean(),
        "co2_load": lagged(breathed, chance.scale(0.5, 6)),
        "heat_load": standard(lights) + chance.scale(0.05, 2) * standard(wandering(chance, len(co2))),
        "other_kw": lights * _mood(chance, len(co2), 0.1),
    }
    series = {}
    for name, values in causes.items():
        if chance.happens(0.3):  # a cause that these balances lack
            other = (
                causes[str(chance.choice(list(causes)))]
                if chance.happens(0.5)
                else wandering(chance, len(co2))
            )
            values = values + chance.signed(0.1, 1) * values.std() * standard(other)
        own = factor if chance.happens(0.5) else 1  # the steps that the sensor itself joins
        read = sensed(chance, lagged(values, mixing, values[0]), use.running, own)
        series[name] = read.reshape(-1, factor // own).mean(axis=1)
    series["pm25"] = chance.scale(4, 150) * np.exp((series["pm25"] * dust.std()).clip(max=5))
    entries = chance.poisson(use.crowd * chance.scale(3, 1_000)).reshape(-1, factor).sum(axis=1)
    return Window(MONDAY, step_s, len(entries), series | {"passengers": entries.astype(float)})


def _mood(chance: Chance, steps: int, size: float) -> Floats:
    """A factor near 1 that wanders over hours and over days."""
    spans = ((3, 60), (100, 4_000))
    return np.exp(
        sum(chance.scale(size / 8, size) * chance.drift(steps, chance.scale(*each)) for each in spans)
    )


def _use(chance: Chance, days: int, is_station: bool) -> Use:
    steps = days * DAY
    day, hour = np.arange(steps) // DAY, np.arange(steps) % DAY / HOUR
    if not is_station:
        crowd = (visitors if chance.happens(0.35) else sessions)(chance, days)
        switched_by_users = chance.happens(0.4)
        late = np.repeat(chance.scale(0.01, 1) * chance.normal(size=(2, days)), DAY, axis=1)
        clock = (hour > chance.uniform(5, 9) + late[0]) & (hour < chance.uniform(16, 23) + late[1])
        running = crowd > 0 if switched_by_users else clock & (day % 7 < chance.choice([5, 6, 7]))
        return Use(crowd, np.zeros(steps), running.astype(float))
    since_opening = (hour - chance.uniform(4, 6.5)) % 24
    late_night = chance.happens(0.3) * chance.uniform(0.5, 2) * np.isin((day - (hour < 4)) % 7, (4, 5))
    is_open = since_opening < (24 if chance.happens(0.15) else chance.uniform(17, 21) + late_night)
    service = np.where(chance.random(days) < chance.scale(0.002, 0.04), chance.uniform(0, 0.8, days), 1)[day]
    demand = rush_hours(chance, days).clip(0) * is_open * service
    trains = (demand ** chance.uniform(0.2, 1) + chance.uniform(0, 0.5)) * is_open * service
    # Trains keep to a timetable, and their passengers come in waves.
    headway = int(chance.choice([1, 1, 2, 3, 4, 6, 12]))
    timetable = chance.gamma(3, 1 / 3, DAY) * (np.arange(DAY) % headway == 0) * headway
    waves = 1 + chance.uniform(0, 0.9) * (lagged(np.tile(timetable, days), chance.scale(0.2, 3)) - 1)
    burstiness = chance.scale(3, 1_000)
    crowd = demand * waves * chance.gamma(burstiness, 1 / burstiness, steps)
    if chance.happens(0.2):  # a stadium or a fair nearby
        crowd = crowd + chance.scale(0.3, 5) * lagged(sessions(chance, days) * is_open, chance.scale(1, 8))
    running = np.roll(is_open, -int(chance.integers(HOUR))) | is_open
    if chance.happens(0.3):  # the plant is off for spells, or is left on
        spell = np.cumsum(chance.random(steps) < 1 / chance.scale(150, 3_000))
        running = np.choose(
            chance.choice(3, spell[-1] + 1, p=[0.7, 0.15, 0.15])[spell], [running, False, True]
        )
    return Use(lagged(crowd, chance.scale(0.2, 6)), trains * waves, running.astype(float))


def _outdoors(chance: Chance, steps: int) -> Outdoors:
    """Fronts pass over days. Clear days swing more, and still nights gather dust."""

    def fronts() -> Floats:
        drift = chance.drift(steps, chance.scale(200, 1_500), chance.standard_t(5, steps))
        return standard(lagged(drift, chance.scale(3, 100), drift[0]))

    angle = 2 * np.pi * (np.arange(steps) / DAY - chance.uniform(0.36, 0.44))
    daily = (np.sin(angle) - chance.uniform(0, 0.35) * np.cos(2 * angle)) * np.exp(0.4 * fronts())
    warmth, season = fronts(), chance.drift(steps, 10_000)
    temperature = chance.scale(0.3, 2) * daily + warmth + season + 0.1 * standard(wandering(chance, steps))
    water = chance.uniform(0.3, 1) * warmth + fronts() + season + 0.3 * standard(wandering(chance, steps))
    haze = fronts() - chance.uniform(0, 1.2) * daily + 0.5 * standard(wandering(chance, steps))
    wind = _mood(chance, steps, 0.5) * np.exp(chance.uniform(-0.3, 0.3) * standard(temperature))
    return Outdoors(
        standard(temperature), standard(water), np.exp(chance.scale(0.2, 0.8) * standard(haze)), wind
    )


def _balance(source: Floats, loss: Floats) -> Floats:
    """x(t) = (x(t − 1) + source) / (1 + loss), from rest at the mean. Each pass doubles its reach."""
    kept = 1 / (1 + loss)
    level, shift = source * kept, 1
    level[0] = source.mean() / loss.mean()
    while shift < 4_096:
        level[shift:] += kept[shift:] * level[:-shift]
        kept[shift:] = kept[shift:] * kept[:-shift]
        shift *= 2
    return np.asarray(level)


def _ventilated(chance: Chance, use: Use, breathed: Floats, leaks: Floats) -> tuple[Floats, Floats]:
    """CO2 above outdoors, and the air exchange, with no fan, a time clock or demand control."""
    full_flow = chance.scale(0.03, 0.6) * chance.happens(0.8) * use.running
    outdoor = chance.scale(0.003, 0.15) * standard(wandering(chance, len(leaks)))
    at_full_flow = _balance(breathed, leaks + full_flow)
    source = breathed / (np.quantile(at_full_flow, 0.98) or 1)
    if chance.happens(0.6):
        exchange = leaks + full_flow
        return _balance(source + exchange * outdoor, exchange), exchange
    limit, band, least = chance.scale(0.7, 2), chance.scale(0.05, 0.6), chance.uniform(0, 0.4)
    pace, level, damper, rows = chance.scale(0.1, 1), 0.0, 0.0, []
    for made, leak, flow, fresh in np.column_stack([source, leaks, full_flow, outdoor]).tolist():
        damper += pace * (min(max((level - limit) / band + 1, least), 1) - damper)
        loss = leak + flow * damper
        level = (level + made + loss * fresh) / (1 + loss)
        rows.append((level, loss))
    co2, exchange = np.array(rows).T
    return co2, exchange


def _conditioned(chance: Chance, use: Use, outdoors: Outdoors, exchange: Floats) -> tuple[Floats, Floats]:
    """The air's temperature, and the cooling as a share of its capacity. The air exchanges with a mass."""
    steps, to_mass = len(exchange), chance.scale(0.02, 0.5)
    to_outdoors = chance.scale(0.05, 1) * exchange + chance.scale(0.001, 0.03)
    sun = chance.scale(0.02, 1) * np.maximum(np.diff(lagged(outdoors.temperature, 3), prepend=0) * HOUR, 0)
    gains = (use.crowd + use.trains + chance.random() * use.running) * _mood(chance, steps, 0.4)
    gains = (chance.scale(0.03, 1) * gains + sun) * (to_mass + to_outdoors.mean())
    # The plant either heats or cools: `sign` is 1 where it heats. Without plant it has no capacity.
    sign, mass_share = (1 if chance.happens(0.35) else -1), 1 / chance.scale(30, 2_000)
    capacity = chance.scale(0.5, 8) * (to_mass + to_outdoors.mean()) * chance.happens(0.65)
    setpoint = sign * chance.uniform(0.3, 3) + _setpoint_moves(chance, steps)
    setpoint = setpoint - sign * (1 - use.running) * (chance.scale(0.5, 3) if chance.happens(0.3) else 100)
    on_off, band, pace = chance.happens(0.3), chance.scale(0.05, 1), chance.scale(0.15, 1)
    air = mass = output = demand = 0.0
    rows = []
    for gain, link, outdoor, wanted in np.column_stack(
        [gains, to_outdoors, outdoors.temperature, setpoint]
    ).tolist():
        shortfall = sign * (wanted - air) / band
        if not on_off:
            demand = min(max(shortfall, 0), 1)
        elif abs(shortfall) > 0.5:
            demand = float(shortfall > 0)
        output += pace * (demand - output)
        air = (air + gain + sign * capacity * output + link * outdoor + to_mass * mass) / (1 + link + to_mass)
        mass += mass_share * (air - mass)
        rows.append((air, output))
    temperature, outputs = np.array(rows).T
    return temperature, outputs * (sign < 0 and capacity > 0)


def _setpoint_moves(chance: Chance, steps: int) -> Floats:
    """Operators who change their minds, and heat that is stored at the same hours each day."""
    spell = np.cumsum(chance.random(steps) < 1 / chance.scale(30, 3_000))
    moves = chance.scale(0.05, 0.8) * chance.normal(size=spell[-1] + 1)[spell]
    stored = np.repeat(chance.normal(size=8) * (chance.random(8) < 0.4), DAY // 8) * chance.happens(0.3)
    return np.asarray(moves + np.resize(np.roll(stored, chance.integers(DAY)), steps))


def _humidity(
    chance: Chance, use: Use, outdoors: Outdoors, exchange: Floats, temperature: Floats, cooling: Floats
) -> Floats:
    """The logarithm of relative humidity: the water in the air, less what its temperature could hold."""
    drying, walls = chance.scale(0.02, 0.6) * cooling, chance.scale(0.005, 0.2)
    buffered = lagged(outdoors.water, chance.scale(100, 2_000), outdoors.water[0])
    source = exchange * outdoors.water + walls * buffered - drying * chance.uniform(0, 4)
    water = _balance(source + chance.scale(0.03, 1) * exchange.mean() * use.crowd, exchange + walls + drying)
    return np.asarray(water - chance.scale(0.3, 2.5) * temperature)


def _dust(chance: Chance, use: Use, outdoors: Outdoors, exchange: Floats) -> Floats:
    """The logarithm of dust from outdoors, feet, brakes and night works, less settling and filters."""
    steps, loss = len(exchange), exchange + chance.scale(0.01, 0.3) + chance.scale(0.003, 0.3) * use.running
    made = chance.scale(0.02, 1) * use.crowd + chance.scale(1, 15) * use.trains ** chance.uniform(1, 2)
    made = (
        made
        * _mood(chance, steps, 0.45)
        * np.exp(chance.scale(0.03, 0.4) * chance.fashion(steps // DAY, DAY))
    )
    if use.trains.any() and chance.happens(0.7):
        made = made + chance.scale(0.3, 5) * made.mean() * night_works(chance, steps // DAY)
    if chance.happens(0.5):  # a train that brakes hard, or a sweeper
        bursts = (chance.random(steps) < chance.scale(0.001, 0.03)) * chance.lognormal(0, 1, steps)
        made = made * (1 + chance.scale(2, 20) * lagged(bursts, chance.scale(0.5, 8)))
    level = _balance(chance.uniform(0.3, 1) * exchange * outdoors.dust + made * loss.mean(), loss)
    return np.asarray(np.log(level / level.mean() + chance.scale(0.03, 1)))
