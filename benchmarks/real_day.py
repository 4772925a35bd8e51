"""A day of a real history through Mosquitto, the daemon and InfluxDB, beside `replay`."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from tests.agreement import served_beside_replay
from tests.servers import both_servers
from training.forecasting.fit import fit_bundle
from training.history.load import load_history

DAY_S = 86_400


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="with 5-minute steps; its last day is served")
    parser.add_argument("--timezone", required=True)
    arguments = parser.parse_args()
    history = load_history([arguments.history], timezone=arguments.timezone)
    window = history.window.between(history.window.end - 29 * DAY_S, history.window.end)
    start = window.end - DAY_S
    with both_servers() as (folder, broker, influxdb):
        fit_bundle(window.between(window.start, start), folder / "bundle", history.calendar, effort=0.3)
        plans, *differences = served_beside_replay(folder, broker, influxdb, folder / "bundle", window, start)
    print(f"{len(plans)} plans, by source: {dict(Counter(plan['source'] for plan in plans))}")
    print("largest difference from replay: {:.5f} in the plans, {:.5f} in InfluxDB".format(*differences))
    sys.exit(max(differences) > 1e-3)


if __name__ == "__main__":
    main()
