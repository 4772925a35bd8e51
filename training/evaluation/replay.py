"""A history through the daemon's forecasting code. Only the model's inference is batched.

The history is what the forecaster sees, as `SystemHistory.of_forecaster` gives it.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from edge_agent.building.parameters import BuildingModel
from edge_agent.config import Config
from edge_agent.control.system import System
from edge_agent.core.calendar import Calendar
from edge_agent.core.errors import BundleError, HistoryError
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.forecast import QUANTILES, Forecast, horizon_steps
from edge_agent.forecasting.lookback import RECENT_STEPS, reach_steps
from edge_agent.forecasting.models.bundle import Bundle
from edge_agent.forecasting.passengers import flow
from edge_agent.forecasting.raw_forecast import raw_forecasts
from edge_agent.serving import latest, load_building_model, model_in
from training.tabular.tables import write_table

CHUNK = 240  # origins
WRITTEN_TOGETHER = 500  # forecasts


def model_beside(bundle: Bundle, system: System, site: Config | None) -> BuildingModel | None:
    """The building model whose loads the daemon would give this bundle."""
    models = []
    if site:
        with suppress(BundleError):
            models.append(load_building_model(site, system, site.building_model_path(system.name)))
    in_bundle = model_in(bundle, system.name, system.zones[system.name].plant) if system.is_one_zone else None
    return latest([*models, in_bundle])


def forecasts(
    bundle: Bundle | None, history: Window, start: int, calendar: Calendar | None = None
) -> Iterator[Forecast]:
    """Each forecast issued from `start` to the history's end. The calendar defaults to the bundle's."""
    step_s = history.step_s
    if start > history.end:
        raise HistoryError(
            f"the history ends at {iso(history.end)}, before {iso(start)}; give an earlier --from"
        )
    calendar = calendar or (bundle.calendar if bundle else Calendar())
    if bundle:
        forecaster.check_fits(bundle, step_s, calendar)
    live, reach_s = forecaster.resume(bundle, step_s, None), forecaster.window_steps(bundle, step_s) * step_s
    issued = history.times + step_s
    issued = issued[issued >= start]
    # A model that would read past the daemon's window must be shown exactly that window each time.
    size = 1 if bundle and _reach_s(bundle) > reach_s else CHUNK
    for first in range(0, len(issued), size):
        chunk = issued[first : first + size]
        near = history.between(int(chunk[0]) - reach_s, int(chunk[-1]))
        for raw in raw_forecasts(bundle, near, calendar, (chunk - near.start) // step_s):
            forecast, live = forecaster.finish(raw, live)
            yield forecast


def _reach_s(bundle: Bundle) -> int:
    manifest = bundle.manifest
    counted = any(each.name == "passengers" for each in manifest.inputs)
    steps = max(reach_steps(manifest.step_s), RECENT_STEPS, counted * flow.history_steps(manifest.step_s))
    return steps * manifest.step_s


def replay(
    bundle: Bundle | None, history: Window, start: int, calendar: Calendar | None = None
) -> pd.DataFrame:
    """The columns `issued_at,time,channel,p10,p50,p90,source`, with times as UTC datetimes."""
    return _table(forecasts(bundle, history, start, calendar), history.step_s)


def write_replay(bundle: Bundle, history: Window, start: int, calendar: Calendar, out: Path) -> int:
    """`replay` as CSV, a part at a time, so that memory stays flat. Returns the count of rows."""
    issued, rows = forecasts(bundle, history, start, calendar), 0
    while part := list(islice(issued, WRITTEN_TOGETHER)):
        table = _table(part, history.step_s)
        write_table(table.round(dict.fromkeys(QUANTILES, 4)), out, append=rows > 0)
        rows += len(table)
    return rows


def _table(forecasts: Iterable[Forecast], step_s: int) -> pd.DataFrame:
    made = [(each, name) for each in forecasts for name in each.bands]
    steps = horizon_steps(step_s)
    issued = np.repeat(np.array([each.issued_at for each, _ in made], np.int64), steps)
    bands = np.array([each.bands[name] for each, name in made]).reshape(-1, len(QUANTILES))
    return pd.DataFrame(
        {
            "issued_at": pd.to_datetime(issued, unit="s", utc=True),
            "time": pd.to_datetime(
                issued + np.tile(np.arange(steps) * step_s, len(made)), unit="s", utc=True
            ),
            "channel": pd.array([name for _, name in made], dtype="str").repeat(steps),
            **dict(zip(QUANTILES, bands.T, strict=True)),
            "source": pd.array([each.source for each, _ in made], dtype="str").repeat(steps),
        }
    )
