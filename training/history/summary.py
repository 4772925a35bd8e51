"""A history as `edge-train inspect` shows it."""

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats
from edge_agent.core.channels import CHANNELS
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from training.history.load import History

# Written as 57.0 even when whole; concentrations and counts are written as 940.
_WITH_DECIMALS = ("°C", "%")


def canonical_table(window: Window) -> pd.DataFrame:
    """Without the steps that hold nothing."""
    frame = pd.DataFrame(dict(window.series), index=window.times.astype("datetime64[s]")).dropna(how="all")
    for name in frame.columns:
        if CHANNELS[name].unit in _WITH_DECIMALS:
            frame[name] = frame[name].astype(object)
    return frame.rename_axis("time").reset_index()


def summary(history: History) -> str:
    window = history.window
    lines = [
        *history.account.read,
        "",
        f"{window.steps:,} steps of {_duration(window.step_s)}, {iso(window.start)} to {iso(window.end)}",
        *_gaps(window),
        "",
        f"{'channel':<20}{'unit':<8}{'filled':>8}{'lowest':>10}{'median':>10}{'highest':>10}  dropped",
    ]
    for name in CHANNELS:
        if name in window.series or history.account.dropped[name]:
            lines.append(
                f"{name:<20}{CHANNELS[name].unit:<8}{_figures(window[name])}  {history.account.causes(name)}"
            )
    return "\n".join(line.rstrip() for line in lines)


def _figures(values: Floats) -> str:
    known = values[np.isfinite(values)]
    spread = [f"{value:.5g}" for value in np.quantile(known, [0, 0.5, 1])] if len(known) else ["-"] * 3
    return f"{len(known) / len(values):>8.1%}" + "".join(f"{figure:>10}" for figure in spread)


def _gaps(window: Window) -> list[str]:
    times = window.times[np.isfinite(window["temperature"])]
    gaps = np.diff(times) - window.step_s
    if not gaps.any():
        return []
    start = iso(times[gaps.argmax()] + window.step_s)
    return [f"gaps in temperature: {np.count_nonzero(gaps):,}; longest {_duration(gaps.max())}, from {start}"]


def _duration(seconds: int) -> str:
    unit, size = next(u for u in (("days", 86_400), ("h", 3_600), ("min", 60), ("s", 1)) if seconds >= u[1])
    return f"{seconds / size:.3g} {unit}"
