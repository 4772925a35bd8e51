"""Any history as one canonical table, with the site's facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edge_agent.forecasting.calendar import Calendar
from edge_agent.sensing.channels import CHANNELS, SENTINELS
from edge_agent.sensing.window import Window
from training.history.tables import read_table


@dataclass(frozen=True)
class History:
    window: Window
    calendar: Calendar
    settings: Any
    notes: list[str]


def load_history(
    paths: Sequence[Path] | None,
    *,
    timezone: str | None = None,
    country: str | None = None,
    config: Path | None = None,
    zone: str | None = None,
    columns: Sequence[str] | None = (),
    step_s: int | None = None,
) -> History:
    """Canonical tables only, so far."""
    (path,) = paths or ()
    table = read_table(path, columns)
    times = table.times(timezone)
    step = int(np.median(np.diff(times)))
    index = (times - times.min()) // step
    series = {}
    for name, channel in CHANNELS.items():
        if column := table.find(name):
            values = table.numbers(column)
            good = (values >= channel.low) & (values <= channel.high) & ~np.isin(values, list(SENTINELS))
            series[name] = np.full(index.max() + 1, np.nan)
            series[name][index[good]] = values[good]
    window = Window(int(times.min()), step, int(index.max()) + 1, series)
    return History(window, Calendar(timezone or "UTC", country), None, table.notes)
