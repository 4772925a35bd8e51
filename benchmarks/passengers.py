"""Errors and CPU time of every passenger method, beside the papers' comparators in the same run.

python benchmarks/passengers.py DATA [flow ridership load-factor scale]

DATA holds flow/beijing-30min.csv, flow/nyc-hourly.csv, flow/beijing-daily.csv and
trains/boston-commuter.csv.
"""

import argparse
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

FLOW = "flow backtest {data}/flow/beijing-30min.csv --from 2016-03-28"
RIDERSHIP = "ridership backtest {data}/flow/beijing-daily.csv --country CN"
PAPER_DAYS = f"{RIDERSHIP} --from 2017-04-30 --to 2017-07-17"
YEAR = f"{RIDERSHIP} --from 2018-01-01 --to 2018-12-31"
LOAD_FACTOR = "load-factor backtest {data}/trains/boston-commuter.csv"
EVERY_METHOD = "--report {scratch}/report.html"
COMMANDS = {
    "flow": [
        FLOW,
        f"{FLOW} {EVERY_METHOD}",
        f"{FLOW} --recursive {EVERY_METHOD}",
        f"flow backtest {{data}}/flow/nyc-hourly.csv --from 2024-11-01 --country US {EVERY_METHOD}",
    ],
    "ridership": [
        PAPER_DAYS,
        f"{PAPER_DAYS} --since 2015-01-01 {EVERY_METHOD}",
        f"{YEAR} {EVERY_METHOD}",
        f"{YEAR} --days 14",
        f"{YEAR} --column weather= --column high_c= --column low_c=",
    ],
    "load-factor": [LOAD_FACTOR, f"{LOAD_FACTOR} {EVERY_METHOD}"],
    "scale": [
        f"load-factor fit {{scratch}}/trains.csv --out {{scratch}}/model.json --method {method}"
        for method in ("default", "paper")
    ],
}


def write_many_trains(data, path, count=5_000):
    """Simulated: real trains drawn again and again, with every number disturbed and a distance added."""
    rng = np.random.default_rng(0)
    trains = pd.read_csv(data / "trains/boston-commuter.csv").sample(count, replace=True, random_state=0)
    trains["train"], trains["distance_km"] = range(count), trains["duration_min"]
    for name in trains.select_dtypes("number").columns.drop("train"):
        trains[name] = (trains[name] * rng.lognormal(0, 0.1, count)).round(3)
    trains.to_csv(path, index=False)


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(COMMANDS))
    given = parser.parse_args()
    if unknown := set(given.parts) - set(COMMANDS):
        parser.error(f"no part is called {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        if "scale" in given.parts:
            write_many_trains(given.data, Path(scratch, "trains.csv"))
        for command in (command for part in given.parts for command in COMMANDS[part]):
            words = [word.format(data=given.data, scratch=scratch) for word in command.split()]
            print(f"\n$ edge-train {shlex.join(words)}", flush=True)
            before = cpu_seconds()
            subprocess.run([Path(sys.executable).with_name("edge-train"), *words], check=True)
            print(f"{cpu_seconds() - before:.1f} CPU s", flush=True)


if __name__ == "__main__":
    main()
