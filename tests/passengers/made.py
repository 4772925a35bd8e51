"""Made-up counts, ridership and trains, each with a known pattern."""

import numpy as np
import pandas as pd

from edge_agent.core.calendar import Calendar


def daily_shape(hours):
    return 60 + 900 * np.exp(-((hours - 8) ** 2) / 2) + 600 * np.exp(-((hours - 18) ** 2) / 3)


def counts(days=19, series=("north", "south"), seed=0):
    """Hourly from Monday 2026-03-02, on weekdays from 05:00 to 23:00 in Shanghai."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2026-03-02", periods=days * 24, freq="h", tz="Asia/Shanghai")
    table = pd.DataFrame({"time": [time.isoformat() for time in times]})
    for name in series:
        table[name] = rng.poisson(daily_shape(times.hour.to_numpy()) * rng.lognormal(0, 0.1, days).repeat(24))
    return table[(times.day_of_week < 5) & (times.hour >= 5) & (times.hour < 23)].reset_index(drop=True)


def ridership(first="2023-01-01", last="2025-03-01", seed=0):
    """Growing by a fifth a year, with China's days off, a deep Spring Festival and rain."""
    rng, dates = np.random.default_rng(seed), pd.date_range(first, last)
    days = dates.to_numpy("datetime64[D]").astype(np.int64)
    new_years = np.array(["2023-01-22", "2024-02-10", "2025-01-29"], "datetime64[D]").astype(np.int64)
    festival = 1 - 0.6 * np.exp(-(((days[:, None] - new_years) / 4) ** 2)).sum(axis=1)
    rain = rng.random(len(days)) < 0.15
    level = 50_000 * 1.2 ** (np.arange(len(days)) / 365) * rng.lognormal(0, 0.01, len(days))
    passengers = (
        level * np.where(Calendar(country="CN").is_workday(days), 1, 0.6) * festival * (1 - 0.1 * rain)
    )
    weather = np.where(rain, "大雨~中雨", "晴~多云")
    return pd.DataFrame(
        {"date": dates.strftime("%Y-%m-%d"), "passengers": passengers.round(), "weather": weather}
    )


def trains(count=150, seed=0):
    """Full towards the city in the morning and away from it in the evening."""
    rng = np.random.default_rng(seed)
    minutes, duration = rng.integers(5 * 60, 22 * 60, count), rng.integers(40, 80, count)
    inbound, kind = rng.random(count) < 0.5, rng.choice(["express", "local"], count)
    from_peak = np.where(inbound, minutes + duration - 8.5 * 60, minutes - 17.5 * 60) / 100
    load = (0.1 + 0.8 * np.exp(-(from_peak**2))) * np.where(kind == "express", 1, 0.7)
    return pd.DataFrame(
        {
            "train": [f"G{number}" for number in range(count)],
            "type": kind,
            "departure": [f"{at // 60:02}:{at % 60:02}" for at in minutes],
            "arrival": [f"{at // 60:02}:{at % 60:02}" for at in minutes + duration],
            "duration_min": duration,
            "origin_daily_passengers": np.where(inbound, 900, 20_000),
            "destination_daily_passengers": np.where(inbound, 20_000, 900),
            "load_factor": (load * rng.lognormal(0, 0.05, count)).round(3),
        }
    )
