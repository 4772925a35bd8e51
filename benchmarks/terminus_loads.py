"""The terminus's controller with something else in place of the two-day forecast, to show what that is worth.

    python -m benchmarks.terminus_loads --profiles | --record FILE | --foresee FILE [OPTIONS] SITE_FOLDER

Crowds, heat gains and the meter's other load hardly depend on the control. So a first run can record them,
and a second run of the same scenario can be told them in advance. Past the record's end, the forecast serves.
"""

import argparse
import pickle
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import terminus_controller
from edge_agent.forecasting.days_ahead.features import HOUR_S, LEADS
from edge_agent.forecasting.days_ahead.forecaster import forecast_days, hourly

SEAM = "edge_agent.cycle.forecast_days"


def profiles():
    """With no two-day forecast, the planner uses last week's profiles."""
    return patch(SEAM, lambda *_: None)


@contextmanager
def recorded(path):
    """By the version of each zone's bundle, which the same history and seed give again."""
    seen = {}

    def recording(model, version, window, calendar, hour, *known):
        seen[version] = hourly(window, model.names, hour)
        return forecast_days(model, version, window, calendar, hour, *known)

    with patch(SEAM, recording):
        yield
    path.write_bytes(pickle.dumps(seen))


def foreseen(path):
    seen = pickle.loads(path.read_bytes())

    def knowing(model, version, window, calendar, hour, *known):
        forecast = forecast_days(model, version, window, calendar, hour, *known)
        truth = seen[version].slid_to(hour + LEADS * HOUR_S, LEADS)
        bands = {
            name: np.where(np.isnan(truth[name])[:, None], band, truth[name][:, None])
            for name, band in forecast.bands.items()
        }
        return replace(forecast, bands=bands)

    return patch(SEAM, knowing)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    loads = parser.add_mutually_exclusive_group(required=True)
    for name, meaning in {
        "--record": "plan as usual, and write the hourly loads to this file",
        "--foresee": "plan with the loads that were recorded in this file",
    }.items():
        loads.add_argument(name, type=Path, help=meaning)
    loads.add_argument("--profiles", action="store_true", help="plan with no two-day forecast")
    arguments, others = parser.parse_known_args()
    if arguments.profiles:
        stand_in = profiles()
    else:
        stand_in = recorded(arguments.record) if arguments.record else foreseen(arguments.foresee)
    with stand_in:
        terminus_controller.main(others)


if __name__ == "__main__":
    main()
