"""`edge-train savings` on a year of three simulated zones: as an estimate, and as a trial."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.commands import timed
from benchmarks.fault_checks import STEP_S, _station
from benchmarks.rows import Row
from edge_agent.config import load_config
from edge_agent.control.trial import Conduct, TrialSettings, draw
from edge_agent.core.calendar import DAY_S
from edge_agent.core.times import iso
from edge_agent.storage.database import Database
from edge_agent.storage.trials import Trials
from tests.bundles import serve_model
from tests.shared_plant import nameplate_model


def _year(folder):
    """The config, and the span of an export in which four weeks repeat."""
    config, readings = _station(folder, 3, days=28)
    serve_model(folder, nameplate_model(load_config(config), readings), "bill")
    times = readings["hall"].start + np.arange(0, 365 * DAY_S, STEP_S)
    columns = {
        f"{place}.{name}": np.resize(window[name], times.size)
        for place, window in readings.items()
        for name in window.series
    }
    pd.DataFrame({"time": map(iso, times), **columns}).round(2).to_csv(folder / "history.csv", index=False)
    return config, int(times[0]), int(times[-1])


def _add_trial(folder, start, end):
    with closing(Database(folder / "state")) as database, database.transaction():
        Trials(database).add(trial := draw(TrialSettings(seed=0), "UTC", start))
        for day in trial.days(start, end):
            Trials(database).tally("bill", day.start, Conduct.FOLLOWED, DAY_S)


def rows(_data):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        config, start, end = _year(folder)
        for kind in ("estimate", "trial"):
            if kind == "trial":
                _add_trial(folder, start, end)
            seconds, mb = timed(
                "edge-train",
                "savings",
                folder / "history.csv",
                "--config",
                config,
                "--out",
                folder / "saving.html",
            )
            name = f"`edge-train savings`, a year's {kind} of 3 zones"
            yield Row(name, f"{seconds:.0f} s, {mb:,.0f} MB")
