"""What a model relies on: how much its error grows when one input is taken away.

This covers both stages at once, which LightGBM's own split counts would not.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import AIR, CHANNELS
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import P50
from edge_agent.forecasting.models.bundle import Bundle
from edge_agent.forecasting.raw_forecast import native_bands
from training.forecasting.examples import ahead, usable_origins

SAMPLES = 300


def importance(bundle: Bundle, history: Window, start: int) -> pd.DataFrame:
    """A row for each input and a column for each air channel: the error's growth, in per cent."""
    origins = usable_origins(history, ["temperature"])
    origins = origins[history.times[origins] >= start]
    origins = np.sort(np.random.default_rng(0).permutation(origins)[:SAMPLES])
    manifest = bundle.manifest
    # A day and a half, so that both the time of day and the weekday are wrong.
    wrong_clock = replace(history, start=history.start + 3 * DAY_S // 2)
    trials = {"nothing": native_bands(bundle, history, origins)}
    if manifest.method == "cascade":
        trials["time and weekday"] = native_bands(bundle, wrong_clock, origins)
        trials["earlier days"] = np.concatenate(
            [_from_today(bundle, history, origin) for origin in origins], axis=1
        )
    for series in (*manifest.targets, *manifest.inputs):
        if series.name in CHANNELS:
            without = history.with_series({series.name: np.full(history.steps, np.nan)})
            trials[series.name] = native_bands(bundle, without, origins)
    errors = pd.DataFrame(
        {name: _errors(bundle, history, origins, bands) for name, bands in trials.items()}
    ).T
    full = errors.iloc[0]
    return 100 * (errors.drop("nothing") / full.where(full > 0) - 1)


def _from_today(bundle: Bundle, history: Window, origin: int) -> Floats:
    end = history.start + origin * history.step_s
    today = history.between(end - DAY_S // 2, end)
    return native_bands(bundle, today, np.array([today.steps]))


def _errors(bundle: Bundle, history: Window, origins: Ints, bands: Floats) -> dict[str, float]:
    leads = np.arange(1, bands.shape[2] + 1)
    return {
        name: pd.Series(np.abs(band[..., P50] - ahead(history[name], origins, leads)).ravel()).mean()
        for name, band in zip(bundle.manifest.target_names, bands, strict=True)
        if name in AIR
    }
