"""Time reading a long history, beside a plain `pandas.read_csv` with dates parsed.

python benchmarks/read_history.py [--rows 5000000] [--form canonical]
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from training.history.load import load_history

RUNS = 3  # of each reader, in turn; the median is shown
START = 1_600_000_000
# How each form writes its stamps, and what pandas is told so that it reads the same thing.
FORMS = {
    "canonical": ("%Y-%m-%dT%H:%M:%SZ", {}),
    "local": ("%Y-%m-%d %H:%M:%S", {}),
    "european": ("%d/%m/%Y %H:%M:%S", {"sep": ";", "decimal": ",", "dayfirst": True, "na_values": ["ND"]}),
}


def write_history(path, rows, form):
    """A simulated logger that reports five channels every 30 seconds, with one cell in 100 missing."""
    random = np.random.default_rng(0)
    stamps = pa.array(START + 30 * np.arange(rows), pa.timestamp("s"))
    columns = {"time": pc.strftime(stamps, FORMS[form][0])}
    for name, usual in {"temperature": 22, "humidity": 50, "co2": 700, "pm25": 30, "pm10": 60}.items():
        values = (usual * np.exp(random.normal(0, 0.05, rows))).round(2)
        cells = pa.array(values, mask=random.random(rows) < 0.01).cast(pa.string())
        columns[name] = pc.replace_substring(cells, ".", ",").fill_null("ND") if form == "european" else cells
    options = pyarrow.csv.WriteOptions(delimiter=FORMS[form][1].get("sep", ","), quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def read(reader, path, form):
    """CPU seconds, and the peak of resident memory in MB."""
    started = time.process_time()
    if reader == "pandas":
        assert pd.read_csv(path, parse_dates=["time"], **FORMS[form][1])["time"].dtype.kind == "M"
    else:
        assert load_history([path], timezone="Asia/Shanghai").window.has("pm10")
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--form", choices=FORMS, action="append")
    arguments = parser.parse_args()
    print(f"{'form':<12}{'rows':>11}{'CPU s':>8}{'pandas':>8}{'ratio':>7}{'peak MB':>9}{'pandas':>8}")
    for form in arguments.form or FORMS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "history.csv")
            in_new_process(write_history, path, arguments.rows, form)
            runs = [
                [in_new_process(read, reader, path, form) for reader in ("us", "pandas")] for _ in range(RUNS)
            ]
        (ours, our_mb), (theirs, their_mb) = np.median(runs, axis=0)
        figures = f"{ours:>8.2f}{theirs:>8.2f}{ours / theirs:>7.2f}{our_mb:>9.0f}{their_mb:>8.0f}"
        print(f"{form:<12}{arguments.rows:>11,}{figures}", flush=True)


if __name__ == "__main__":
    main()
