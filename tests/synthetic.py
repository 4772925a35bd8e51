"""A seeded, simulated history of a hall, for tests."""

import numpy as np

from edge_agent.core.channels import AIR
from edge_agent.core.window import Window

MONDAY = 1_767_571_200  # 2026-01-05T00:00:00Z


def synthetic_history(days=7.0, step_s=300, channels=AIR, seed=0, start=MONDAY, missing=0.0):
    """Two rush hours a day on slow drifts. `channels` may add passengers and outdoor_temperature."""
    random = np.random.default_rng(seed)
    steps = round(days * 86_400 / step_s)
    times = start + step_s * np.arange(steps)
    hour = times % 86_400 / 3_600
    workday = (times // 86_400 + 3) % 7 < 5

    def lagged(values, seconds):
        kernel = np.exp(-np.arange(min(steps, 2_000)) * step_s / seconds)
        return np.convolve(values, kernel / kernel.sum())[:steps]

    def noise(size):
        return random.normal(0, size, steps)

    def drift(size):
        return lagged(noise(size * np.sqrt(2 * min(21_600 / step_s, 1_000))), 21_600)

    rush = np.exp(-((hour - 8) ** 2) / 2) + 0.8 * np.exp(-((hour - 18) ** 2) / 3)
    crowd = (0.05 + rush * np.where(workday, 1, 0.6)) * np.exp(drift(0.1))
    outdoors = 12 + 5 * np.sin((hour - 9) * np.pi / 12) + drift(1)
    dust = (12 + 25 * lagged(crowd, 1_200)) * np.exp(drift(0.1))
    series = {
        "temperature": 18 + 0.25 * outdoors + 3 * lagged(crowd, 2_400) + noise(0.03),
        "humidity": 45 + 10 * lagged(crowd, 1_800) + drift(2) + noise(0.2),
        "co2": 450 + 800 * lagged(crowd, 1_500) + noise(5),
        "pm25": dust * np.exp(noise(0.02)),
        "pm10": 1.8 * dust * np.exp(noise(0.03)),
        "passengers": random.poisson(crowd * step_s).astype(float),
        "outdoor_temperature": outdoors,
    }
    kept = {
        name: np.where(random.random(steps) < missing, np.nan, series[name].round(2)) for name in channels
    }
    return Window(start, step_s, steps, kept)
