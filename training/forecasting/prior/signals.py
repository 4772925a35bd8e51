"""What simulated rooms and halls share: their grid, their weather and their sensors."""

import numpy as np

from edge_agent.core.arrays import Floats
from training.forecasting.prior.chance import Chance, lagged
from training.forecasting.prior.usage import DAY

MONDAY = 4 * 86_400
STEP_S = 300


def standard(values: Floats) -> Floats:
    return np.asarray((values - np.median(values)) / (values.std() or 1))


def wandering(chance: Chance, steps: int) -> Floats:
    """A daily cycle of varying strength, and drifts over hours and over days, with calm and wild spells."""
    total = np.zeros(steps)
    if chance.happens(0.8):
        phase = 2 * np.pi * (np.arange(steps) / DAY + chance.uniform(0, 0.06) * chance.drift(steps, 200))
        hours = np.linspace(0, 2 * np.pi, DAY, endpoint=False)
        cycle = sum(
            chance.normal() / n ** chance.uniform(1, 2) * np.sin(n * hours + chance.uniform(0, 7))
            for n in range(1, 6)
        )
        strength = chance.scale(0.1, 1.5) * np.exp(chance.uniform(0.1, 0.6) * chance.drift(steps, 300))
        total += strength * np.interp(phase, hours, cycle, period=2 * np.pi)
    if chance.happens(0.4):
        total += chance.scale(0.05, 0.7) * lagged(chance.fashion(steps // DAY, DAY), chance.scale(1, 20))
    spells = np.exp(chance.uniform(0, 0.8) * chance.drift(steps, chance.scale(10, 300)))
    for shortest, longest, size, smoothest in ((200, 2_000, 1.5, 30), (12, 200, 0.7, 10)):
        shocks = chance.standard_t(chance.choice([3, 5, 30]), steps) * spells
        drift = chance.drift(steps, chance.scale(shortest, longest), shocks)
        total += size * chance.scale(0.15, 1.5) * lagged(drift, chance.scale(0.2, smoothest), drift[0])
    return total


def sensed(chance: Chance, air: Floats, use: Floats, factor: int) -> Floats:
    """Averaged or sampled, then with noise, spikes and rounding."""
    values = air.reshape(-1, factor).mean(axis=1) if chance.happens(0.7) else air[::factor]
    steps, move = len(values), np.abs(np.diff(values)).mean() or 1
    noise = move * chance.scale(0.03, 1.5) * chance.drift(steps, chance.scale(0.1, 2))
    values = values + noise * (1 + chance.choice([0, 0, 2, 5]) * (use[::factor] > 0))
    if chance.happens(0.3):
        spikes = (chance.random(steps) < chance.scale(0.0005, 0.01)) * chance.exponential(30 * move, steps)
        values += lagged(spikes, chance.scale(0.3, 6))
    if chance.happens(0.25):
        resolution = move * chance.scale(0.3, 3)
        values = np.round(values / resolution) * resolution
    return np.asarray(values / (values.std() or 1))
