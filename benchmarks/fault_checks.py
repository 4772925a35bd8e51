"""What the fault checks add to a cycle, and `edge-train diagnose` on a year. The halls are simulated."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.commands import timed
from benchmarks.rows import Row
from edge_agent.building.estimator import estimate
from edge_agent.config import load_config
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.supervision.faults.response import FaultWatch, WatchMemory
from edge_agent.supervision.state import ControlState, PlantControl
from tests.control.hall import HUMID
from tests.daemons import write_config
from tests.offline import NOWHERE
from tests.shared_plant import ZONE, nameplate_model, shared_config, shared_history
from training.history.system import SystemHistory

STEP_S, CYCLES = 300, 48


def _station(folder, zones, days):
    """The config and the readings of zones on one air handler. The tests' steps are each cut in three."""
    readings = {
        place: Window(
            window.start,
            STEP_S,
            3 * window.steps,
            {
                name: values.repeat(3) / (3 if name == "passengers" else 1)
                for name, values in window.series.items()
            },
        )
        for place, window in shared_history(HUMID, days).items()
    }
    keys, others = shared_config(), [f"zone{index}" for index in range(2, zones)]
    keys["extra"] += "".join(
        f'[zones.{name}]\n{ZONE}[[zones.{name}.sensors]]\ntopic = "sensors/{name}"\n' for name in others
    )
    return write_config(folder, NOWHERE, step_s=STEP_S, **keys), readings | dict.fromkeys(
        others, readings["deck"]
    )


def _cycle_ms(folder, zones):
    path, readings = _station(folder, zones, days=14)
    config = load_config(path)
    system, model = config.systems["bill"], nameplate_model(config, readings)
    whole = SystemHistory(system, Calendar(), readings).record()
    estimates, state, spent_s = estimate(model, whole), ControlState(), 0.0
    for back in reversed(range(CYCLES)):
        end = whole.grid.end - DAY_S // 4 - back * STEP_S
        record, began = whole.between(end - 13 * DAY_S, end), time.process_time()
        found = FaultWatch(system, Calendar(), model, record, state, WatchMemory(), {}).findings(estimates)
        spent_s += time.process_time() - began
        state = ControlState(plant=PlantControl(faults_checked_until=found.checked_until))
    return 1000 * spent_s / CYCLES


def _diagnosis(folder, days):
    config, readings = _station(folder, 3, days)
    columns = {
        f"{place}.{name}": window[name] for place, window in readings.items() for name in window.series
    }
    table = pd.DataFrame({"time": map(iso, readings["hall"].times), **columns})
    table.loc[np.arange(len(table)) > 0.9 * len(table), "hall.co2"] = 430  # so that there is a chart to draw
    table.round(2).to_csv(folder / "history.csv", index=False)
    return timed(
        "edge-train", "diagnose", folder / "history.csv", "--config", config, "--out", folder / "faults.html"
    )


def rows(_data):
    with TemporaryDirectory() as scratch:
        few, many = (_cycle_ms(Path(scratch, str(zones)), zones) for zones in (3, 30))
        beside = f"30 zones: {many:.0f} CPU ms"
        yield Row("Fault checks, the mean in a cycle of 3 zones", f"{few:.1f} CPU ms", beside)
        (short_s, short_mb), (year_s, year_mb) = (
            _diagnosis(Path(scratch, f"{days}d"), days) for days in (36, 365)
        )
        result, beside = f"{year_s:.0f} s, {year_mb:,.0f} MB", f"36 days: {short_s:.0f} s, {short_mb:,.0f} MB"
        yield Row("`edge-train diagnose`, a year of 3 zones", result, beside)
