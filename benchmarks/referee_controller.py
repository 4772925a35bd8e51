"""Plays the daemon's own cycle against the referee: `referee_controller.py [--persistence] SITE_FOLDER`.

It fits a bundle on the folder's history.csv, then answers each JSON reading with the cycle's command.
"""

import argparse
import json
import sys
import tempfile
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

import numpy as np

from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import alone
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import READ_BACK
from edge_agent.cycle import ServedSystem, State, cycle
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.forecast import Forecast, horizon_steps
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.serving import model_in
from training.forecasting.fit import fit_bundle
from training.history.load import load_history

ZONE = "hall"
NAMEPLATES = ("volume_m3", "airflow_m3s", "fan_kw", "cooling_kw", "heating_kw")


def settings_of(site):
    opens, closes = site["open_hours"]
    return ControlSettings(
        mode="active",
        hours={"daily": [f"{opens}:00-{closes}:00"]},
        bands={"open": site["open_band_c"], "closed": site["closed_band_c"]},
        limits={
            "co2_ppm": site["co2_limit_ppm"],
            "pm25": site["pm25_limit"],
            "min_ventilation": site["min_ventilation"],
        },
        plant={name: site[name] for name in NAMEPLATES} | {"cop": site["nominal_cop"]},
        tariff={"per_kwh": site["tariff_per_kwh_by_hour"], "demand": []},
    )


def persistence(bundle, window, calendar, calibrator, expected_passengers):
    """The last value of each series, with the spread of yesterday's changes as its interval."""
    steps, bands = horizon_steps(window.step_s), {}
    for name, values in window.tail(DAY_S // window.step_s).series.items():
        known = values[np.isfinite(values)]
        if known.size > 2 * steps:
            spans = np.lib.stride_tricks.sliding_window_view(known, steps + 1)
            spread = np.quantile(np.abs(spans[:, 1:] - spans[:, :1]), 0.8, axis=0)
            bands[name] = known[-1] + np.outer(spread, (-1, 0, 1))
    return Forecast(window.end, window.step_s, bands, "baseline:persistence", None), calibrator


def serve(served, window):
    state = State()
    for line in sys.stdin:
        reading = json.loads(line)
        now = int(datetime.fromisoformat(reading["time"]).timestamp()) + served.step_s
        window = window.slid_to(now, served.window_steps)
        for name, values in window.series.items():
            values[-1] = np.nan if reading.get(name) is None else reading[name]
        outcome = cycle(served, state, {ZONE: window}, now)
        state, command = outcome.state, outcome.decision.zones[ZONE].command
        print(json.dumps(command and {name: getattr(command, name) for name in READ_BACK}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("--persistence", action="store_true", help="plan without the learned forecasts")
    arguments = parser.parse_args()
    site = json.loads((arguments.site / "site.json").read_text())
    history = load_history([arguments.site / "history.csv"], timezone=site["timezone"])
    settings = settings_of(site)
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "bundle"
        effort = {"effort": 0.01} if arguments.persistence else {}  # only its building model is used then
        fitted = fit_bundle(history.window, bundle, history.calendar, settings, **effort)
        print(fitted.summary, file=sys.stderr)
        loaded = load_bundle(bundle)
        model = model_in(loaded, ZONE, settings.plant)
        served = ServedSystem(alone(ZONE, settings), history.calendar, site["step_s"], {ZONE: loaded}, model)
        with patch.object(forecaster, "forecast", persistence) if arguments.persistence else nullcontext():
            serve(served, history.window)


if __name__ == "__main__":
    main()
