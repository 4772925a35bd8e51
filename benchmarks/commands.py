"""Every offline command, at a usual size and at ten times that."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks import passengers, read_history
from benchmarks.rows import Row
from edge_agent.core.times import iso
from tests.synthetic import synthetic_history

# A name, and the words.
AIR_COMMANDS = [
    ("inspect", "inspect {air}"),
    ("fit", "fit {air} --out {out}/bundle --timezone Asia/Dhaka"),
    ("replay, the last fifth", "replay {air} --bundle {out}/bundle --from {late} --out {out}/f.csv"),
    ("backtest", "backtest {air} --out {out}/report.html --timezone Asia/Dhaka"),
]
PASSENGER_COMMANDS = [
    ("flow fit", "flow fit {flow} --out {out}/flow.json"),
    ("flow predict", "flow predict --model {out}/flow.json --out {out}/f.csv"),
    ("flow backtest", "flow backtest {flow} --from 2016-03-28 --out {out}/f.csv"),
    ("ridership fit", "ridership fit {daily} --country CN --out {out}/daily.json"),
    ("ridership predict", "ridership predict --model {out}/daily.json --out {out}/f.csv"),
    (
        "ridership backtest",
        "ridership backtest {daily} --from 2018-01-01 --to 2018-12-31 --country CN --out {out}/f.csv",
    ),
    ("load-factor fit", "load-factor fit {trains} --out {out}/trains.json"),
    ("load-factor predict", "load-factor predict {trains} --model {out}/trains.json --out {out}/f.csv"),
    ("load-factor backtest", "load-factor backtest {trains}"),
]


def timed(program, *words):
    """Seconds, and the peak of resident memory in MB."""
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        child = subprocess.Popen(
            [Path(sys.executable).with_name(program), *words], stdout=output, stderr=output
        )
        # A child's own peak: `ru_maxrss` would start from this process's size.
        peak_kb, status = 0, Path(f"/proc/{child.pid}/status")
        while child.poll() is None:
            peak_kb = max(
                [peak_kb, *(int(line.split()[1]) for line in status.open() if line.startswith("VmHWM"))]
            )
            time.sleep(0.005)
        seconds = time.perf_counter() - began
        assert child.returncode == 0, os.pread(output.fileno(), 10_000, 0).decode()
    return seconds, peak_kb / 1e3


def _lengthened(path, column, times, out, rows=None):
    """The table again and again into the past, each copy disturbed by 1 %."""
    table = pd.read_csv(path, parse_dates=[column])
    table = table.tail(rows or len(table))
    span = pd.Timedelta(weeks=(table[column].max() - table[column].min()).days // 7 + 1)
    copies = [table.assign(**{column: table[column] - back * span}) for back in reversed(range(times))]
    for seed, copy in enumerate(copies[:-1]):
        for name in copy.select_dtypes("number"):
            copy[name] = (copy[name] * np.random.default_rng(seed).normal(1, 0.01)).round(2)
    pd.concat(copies).to_csv(out, index=False)
    return pd.concat(copies)[column]


def _inputs(data, folder, times):
    folder.mkdir()
    files = {name: folder / f"{name}.csv" for name in ("air", "flow", "daily", "trains")}
    stamps = _lengthened(data / "environment/classroom.csv", "time", times, files["air"])
    _lengthened(data / "flow/beijing-30min.csv", "time", times, files["flow"])
    _lengthened(data / "flow/beijing-daily.csv", "date", times, files["daily"], rows=1_500)
    passengers.write_many_trains(data, files["trains"], 500 * times)
    return files | {"out": folder, "late": stamps.quantile(0.8).floor("D").isoformat()}


def _both_sizes(data, commands):
    if not data:
        yield Row(f"`edge-train {commands[0][0]}` and the like", "not run", "needs DATA")
        return
    with tempfile.TemporaryDirectory() as scratch:
        sizes = [_inputs(data, Path(scratch, str(times)), times) for times in (1, 10)]
        for name, words in commands:
            (small_s, small_mb), (large_s, large_mb) = (
                timed("edge-train", *(word.format(**inputs) for word in words.split())) for inputs in sizes
            )
            result = f"{small_s:.1f} s, {small_mb:,.0f} MB"
            beside = f"Ten times the input: {large_s:.1f} s, {large_mb:,.0f} MB"
            yield Row(f"`edge-train` {name}", result, beside)


def air_rows(data):
    return _both_sizes(data, AIR_COMMANDS)


def long_fit_rows(_data):
    with tempfile.TemporaryDirectory() as scratch:
        hours, path = synthetic_history(4 * 365, 3_600), Path(scratch, "history.csv")
        pd.DataFrame({"time": map(iso, hours.times), **hours.series}).round(2).to_csv(path, index=False)
        seconds, mb = timed("edge-train", "fit", path, "--out", Path(scratch, "bundle"), "--timezone", "UTC")
    yield Row("`edge-train` fit, four years of five hourly channels", f"{seconds:.0f} s, {mb:,.0f} MB")


def passenger_rows(data):
    return _both_sizes(data, PASSENGER_COMMANDS)


def help_rows(_data):
    for program in ("edge-agent", "edge-train"):
        seconds = median(timed(program, "--help")[0] for _ in range(5))
        yield Row(f"`{program} --help`", f"{seconds:.2f} s")


def reading_rows(_data):
    for count in (500_000, 5_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            path, run = Path(scratch, "history.csv"), read_history.in_new_process
            run(read_history.write_history, path, count, "canonical")
            runs = [
                [run(read_history.read, by, path, "canonical")[0] for by in ("us", "pandas")]
                for _ in range(3)
            ]
        ours, theirs = np.median(runs, axis=0)
        beside = f"{ours / theirs:.2f} times `pandas.read_csv`"
        yield Row(f"Reading a history of {count:,} rows", f"{ours:.1f} CPU s", beside)
