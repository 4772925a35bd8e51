"""The agent against a well-tuned rule and a time clock, simulated: `python -m benchmarks.control`.

In each season the station runs for three weeks under its own control, and a building model is identified
from them. Then the same days are run three times from the same state, once under each way of control.
"""

import argparse
import tempfile
from datetime import date
from pathlib import Path

from edge_agent.core.calendar import DAY_S
from training.savings.indicators import COMFORT
from training.simulation import sample

SEASONS = {"winter": date(2026, 1, 15), "spring": date(2026, 5, 15), "summer": date(2026, 7, 15)}
HISTORY_DAYS = 21
SHOWN = {
    "total_cost": "Bill, yuan",
    "demand_cost": "Of that, demand",
    "electricity_kwh": "Electricity, kWh",
    "fuel_kwh": "Fuel, kWh",
    "peak_kw": "Peak, kW",
    **COMFORT,
}


def compare(folder, first_day, days, seed):
    """The outcome of each way of control, by its name."""
    config = sample.write_config(folder / "station.toml", "active")
    station = sample.station_at(config, first_day, HISTORY_DAYS, days, seed)
    sample.commission(config, station)
    steps = days * DAY_S // station.step_s
    stations = {"agent": station, **sample.baselines(station, steps)}
    sample.serve(config, station, steps)
    return {name: sample.outcome(each, steps) for name, each in stations.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seasons", nargs="+", choices=SEASONS, default=list(SEASONS))
    parser.add_argument("--days", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="picks the weather and the crowds")
    arguments = parser.parse_args()
    headings = ["Season", "Control", "The agent saves", *SHOWN.values()]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for season in arguments.seasons:
        with tempfile.TemporaryDirectory() as folder:
            outcomes = compare(Path(folder), SEASONS[season], arguments.days, arguments.seed)
        for name, outcome in outcomes.items():
            share = 1 - outcomes["agent"]["total_cost"] / outcome["total_cost"]
            saving = "" if name == "agent" else f"{100 * share:.1f} %"
            figures = [f"{outcome[key]:,.{1 if key in COMFORT else 0}f}" for key in SHOWN]
            print("|", " | ".join([season, name.replace("_", " "), saving, *figures]), "|", flush=True)
    print("\nAll figures are simulated. The bill is what the plant adds to the station's.")


if __name__ == "__main__":
    main()
