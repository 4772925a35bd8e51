"""The two-day forecast beside Chronos-2, and what each of its stages earns.

    python benchmarks/days_ahead.py DATA --chronos-python PYTHON

DATA has flow/nyc-hourly.csv, environment/auber.csv and environment/nation.csv. The cascade is trained on the
first four fifths of each set. It and Chronos-2 then forecast from the same times in the last fifth, and
neither is given an outlook. Figures are ratios to Chronos-2's, geometric over a set's series. Where the
cascade gives no forecast, just after a long gap, the last reading is scored in its place.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.forecasting.days_ahead.features import HOUR_S, build_features
from edge_agent.forecasting.days_ahead.model import KNOWN_AHEAD, DaysModel
from edge_agent.forecasting.features.past import from_model_scale
from edge_agent.forecasting.models.runtime import Booster, Network
from training.forecasting.days_ahead.site_training import train_days_ahead

SETS = {  # New York's stamps are of the local clock already
    "flow/nyc-hourly.csv": Calendar("UTC", "US"),
    "environment/auber.csv": Calendar("Europe/Paris", "FR"),
    "environment/nation.csv": Calendar("Europe/Paris", "FR"),
}
TIMES, LEADS, PEER_CONTEXT_H = 150, 48, 1_024
SPANS = {"1 to 24 h": slice(24), "at 24 h": slice(23, 24), "25 to 48 h": slice(24, 48)}
LEVELS = np.array([0.1, 0.5, 0.9])


def forecast_times(values, first):
    """Spread over the test span, with the last 2 hours measured and most of the next 48."""
    complete = sliding_window_view(~np.isnan(values).any(axis=0), 2 + LEADS)
    origins = np.flatnonzero(complete[:, :2].all(axis=1) & (complete.mean(axis=1) > 0.9)) + 2
    random = np.random.default_rng(0)
    return np.array([random.choice(part) for part in np.array_split(origins[origins >= first], TIMES)])


def chronos(values, origins, python, folder):
    contexts = np.array([values[:, origin - PEER_CONTEXT_H : origin] for origin in origins], np.float32)
    made = folder / f"{hashlib.sha256(contexts.tobytes()).hexdigest()[:16]}.npy"
    if not made.exists():
        np.save(given := folder / "contexts.npy", contexts)
        subprocess.run(
            [python, Path(__file__).with_name("chronos_peer.py"), given, made, str(LEADS)], check=True
        )
    return np.load(made)


def stages(hours, calendar, first, origins):
    """Each stage's bands, shaped (series, times, leads, 3)."""
    names, leads = list(hours.series), np.tile(np.arange(1, LEADS + 1), (len(origins), 1))
    trained = train_days_ahead(hours.between(hours.start, hours.start + first * HOUR_S), names, calendar)
    whole = DaysModel(trained.targets, Network(trained.network), trained.booster and Booster(trained.booster))
    at, unknown = (hours, calendar, origins, leads), np.full((len(KNOWN_AHEAD), *leads.shape), np.nan)
    usual = np.array(list(map(from_model_scale, names, build_features(names, *at).usual)))
    return {
        "median of like days": usual[..., None] * [np.nan, 1, np.nan],
        "network": replace(whole, booster=None).bands(*at, unknown),
        "network and LightGBM": whole.bands(*at, unknown),
    }


def losses(bands, measured):
    """The absolute error, the pinball loss, and whether the band held, each with NaN where not measured."""
    errors = measured[..., None] - bands
    held = (errors[..., 0] >= 0) * (errors[..., 2] <= 0) + 0 * errors[..., 0]
    return np.abs(errors[..., 1]), np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=-1), held


def score(path, calendar, python, folder):
    table = pd.read_csv(path, index_col="time", parse_dates=True).asfreq("1h")
    values, start, first = table.to_numpy(float).T, int(table.index[0].timestamp()), len(table) * 4 // 5
    # A table of flows has a station in each column, and each station gets a model of its own.
    is_flow = path.parent.name == "flow"
    sites = [{"passengers": each} for each in values] if is_flow else [dict(zip(table, values, strict=True))]
    origins = forecast_times(values, first)
    made = [stages(Window(start, HOUR_S, len(table), series), calendar, first, origins) for series in sites]
    bands = {stage: np.concatenate([each[stage] for each in made]) for stage in made[0]}
    last = values[:, origins - 1, None, None]
    bands = {stage: np.where(np.isnan(each[..., [1]]), last, each) for stage, each in bands.items()}
    bands["Chronos-2"] = chronos(values, origins, python, folder)
    measured, rows = values[:, origins[:, None] + np.arange(LEADS)], {}
    for span, leads in SPANS.items():
        known = np.isfinite(measured[..., leads])
        means = {
            stage: np.array(
                [each[..., leads].mean(axis=(1, 2), where=known) for each in losses(band, measured)]
            )
            for stage, band in bands.items()
        }
        for stage, own in means.items():
            error, pinball = np.exp(np.log(own[:2] / means["Chronos-2"][:2]).mean(axis=1))
            rows[span, stage, path.stem] = {"error": error, "pinball": pinball, "coverage": own[2].mean()}
    return rows


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--chronos-python", default=sys.executable, help="one that has chronos-forecasting")
    parser.add_argument(
        "--keep", type=Path, help="a folder in which Chronos-2's forecasts are kept and reused"
    )
    arguments, rows = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name, calendar in SETS.items():
            rows |= score(arguments.data / name, calendar, arguments.chronos_python, folder)
    table = pd.DataFrame(rows).T.unstack(sort=False)
    for figure in ("error", "pinball", "coverage"):
        with_mean = table[figure].assign(all=np.exp(np.log(table[figure]).mean(axis=1)))
        print(f"\n{figure}\n{with_mean.dropna().round(3).to_string()}")


if __name__ == "__main__":
    main()
