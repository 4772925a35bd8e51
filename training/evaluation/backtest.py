"""Trains on the start of a history, replays the rest, and scores it beside two baselines."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import AIR
from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.forecasting.forecast import QUANTILES, Forecast, horizon_steps
from edge_agent.forecasting.lookback import last_readings
from edge_agent.forecasting.models.bundle import Bundle, load_bundle
from edge_agent.forecasting.models.manifest import Method
from training.evaluation.replay import forecasts
from training.forecasting.examples import ahead, usable_origins
from training.forecasting.fit import Building, fit_zone
from training.forecasting.trained import Progress
from training.history.system import SystemHistory
from training.identification.identify import identify

TRAINING_SHARE = 0.8
MAX_TEST_STEPS = 30_000  # by default; about 100 days of 5-minute steps
BASELINES = ("last reading", "yesterday")


@dataclass(frozen=True)
class Backtest:
    bundle: Bundle
    history: Window
    start: int
    rows: pd.DataFrame  # as `scored_rows` gives them


def backtest(
    whole: SystemHistory,
    zone: str,
    start: int | None,
    *,
    method: Method,
    seed: int,
    effort: float,
    progress: Progress,
) -> Backtest:
    """The test runs from `start`, or over the last fifth of the measured steps."""
    history = whole.readings[zone]
    origins = usable_origins(history, ["temperature"])
    if start is None:
        first = max(int(len(origins) * TRAINING_SHARE), len(origins) - MAX_TEST_STEPS)
        start = history.start + int(origins[first]) * history.step_s if origins.size else history.end
    elif not (history.times[origins] >= start).any():
        raise HistoryError(f"nothing was measured after {iso(start)} to test on; give an earlier --from")
    with tempfile.TemporaryDirectory() as folder:
        earlier, out = whole.until(start), Path(folder, "bundle")
        # Not the building model in service, which may have seen the test span.
        model = identify(whole.system, earlier.record(), whole.station).model
        fit_zone(
            earlier,
            zone,
            out,
            Building(model, may_identify=False),
            method=method,
            seed=seed,
            effort=effort,
            progress=lambda stage, done: progress(stage, 0.8 * done),
        )
        bundle = load_bundle(out)
    progress("Replaying the test span", 0.8)
    history = whole.of_forecaster(zone, model)
    return Backtest(
        bundle, history, start, scored_rows(forecasts(bundle, history, start, whole.calendar), history)
    )


def scored_rows(issued: Iterable[Forecast], truth: Window) -> pd.DataFrame:
    """Each air forecast that has a measurement, beside it and the baselines. Times are Unix seconds."""
    made, tables = list(issued), []
    for name in AIR:
        if served := [each for each in made if name in each.bands]:
            origins = (np.array([each.issued_at for each in served]) - truth.start) // truth.step_s
            tables.append(
                _channel_rows(name, np.array([each.bands[name] for each in served]), origins, truth)
            )
    return pd.concat(tables, ignore_index=True).dropna()


def _channel_rows(name: str, bands: Floats, origins: Ints, truth: Window) -> pd.DataFrame:
    values, step_s = truth[name], truth.step_s
    leads = np.arange(1, horizon_steps(step_s) + 1)
    last = last_readings(values[None], origins, step_s).T
    yesterday = ahead(np.append(np.full(DAY_S // step_s, np.nan), values), origins, leads)
    columns = {
        "time": truth.start + (origins[:, None] + leads - 1) * step_s,
        "lead_s": leads * step_s,
        "measured": ahead(values, origins, leads),
        **dict(zip(QUANTILES, np.moveaxis(bands, -1, 0), strict=True)),
        "last reading": last,
        "yesterday": np.where(np.isnan(yesterday), last, yesterday),
    }
    flat = {key: np.broadcast_to(column, bands.shape[:2]).ravel() for key, column in columns.items()}
    return pd.DataFrame({"channel": name, **flat})


def scores(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Mean absolute errors of the forecast and the baselines, and how often the band held."""
    errors = {name: (rows[name] - rows.measured).abs() for name in ("p50", *BASELINES)}
    covered = rows.measured.between(rows.p10, rows.p90)
    table = rows[by].assign(**errors, coverage=covered).groupby(by, sort=False).mean()
    table = table.rename(columns={"p50": "forecast"})
    return table.assign(ratio=table.forecast / table["last reading"].where(table["last reading"] > 0))


def mean_ratio(table: pd.DataFrame) -> float:
    """Geometric, over the channels that changed at all. NaN if none did."""
    return float(np.exp(np.log(table.ratio.clip(lower=1e-6)).mean()))
