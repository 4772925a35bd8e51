"""Checks a file of field cases: small inputs in the forms of real systems, each with its right result.

    python benchmarks/field_cases.py DATA/field/cases.json

A case names a file beside the list, and mostly an `edge-train` command. A history's `right` has the
count of rows and the first rows. The results for counts, payloads and expected passengers are partly
sentences, so the stamps, names and numbers in them are what is compared. A case whose `right` is of no
known form fails.
"""

import argparse
import csv
import io
import json
import math
import re
import shlex
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import CHANNELS
from edge_agent.core.times import iso
from edge_agent.forecasting.passengers.expected import read_expected
from edge_agent.sensing.intake import Intake
from edge_agent.sensing.settings import SensorSettings
from training.passengers.flow.counts import load_counts
from training.passengers.ridership.daily import as_dates, load_daily

STAMP = r"\d{4}-\d\d-\d\dT[\d:]+Z"


def same(found, wanted, what):
    close = (
        isinstance(wanted, int | float)
        and found not in (None, "")
        and math.isclose(float(found), wanted, abs_tol=6e-4)
    )
    assert close or found == wanted, f"{what} is {found!r}, not {wanted!r}"


def edge_train(case, path, *more):
    arguments = [str(path) if word == case["file"] else word for word in case["command"][1:]]
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", "from training.cli import main; main()", *arguments, *more]
        return subprocess.run(command, cwd=scratch, capture_output=True, text=True)


def succeeded(result):
    assert not result.returncode, result.stderr.strip()
    return result


def check_history(case, path):
    result, right = succeeded(edge_train(case, path)), case["right"]
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    same(len(rows), right["rows"], "the count of rows")
    for row, wanted in zip(rows, right["first_two"], strict=False):
        for name, value in wanted.items():
            same(row.get(name), value, name)
    if "step" in right:
        step, filled = re.fullmatch(r"(.*), (\d+) % filled", right["step"]).groups()
        assert f"steps of {step}," in result.stderr, f"the step is not {step}"
        same(re.search(r"temperature +°C +([\d.]+)%", result.stderr)[1], int(filled), "the filled share")


def check_flow(case, path):
    succeeded(edge_train(case, path))
    right, timezone = case["right"], case["command"][case["command"].index("--timezone") + 1]
    if "either" in right:
        series, steps = re.match(r"(\d+) series of (\d+) hourly", right["either"]).groups()
        right = {"series": int(series), "steps": int(steps), "step_s": 3_600, "first_two": []}
    window = load_counts(path, timezone=timezone).window
    same(
        (len(window.series), window.steps, window.step_s),
        (right["series"], right["steps"], right["step_s"]),
        "the grid",
    )
    for step, wanted in enumerate(right["first_two"]):
        same(iso(window.times[step]), wanted["time"], "the time")
        same(window[wanted["series"]][step], wanted["passengers"], "the count")


def check_ridership(case, path):
    """The refusal names the column, and both of its options work."""
    message, right = edge_train(case, path).stderr, case["right"]["message"]
    options = re.findall(r"--station ('[^']*'|[^\s,]+)", message)
    assert "column" in message and len(options) == 2, f"the message is {message.strip()!r}"
    for option in options:
        succeeded(edge_train(case, path, "--station", *shlex.split(option)))
    station, days = re.search(r"(\w+) has (\d+) days", right).groups()
    daily = load_daily(path, stations=[station])
    counts = dict(zip(as_dates(daily.index), daily.passengers, strict=True))
    same(len(counts), int(days), "the count of days")
    for date, count in re.findall(r"(\d{4}-\d\d-\d\d) (\d+)", right):
        same(counts.get(date), int(count), date)


def check_expected(case, path):
    timezone, _, right = case["right"].partition(": ")
    [crowds] = read_expected(path, Calendar(timezone)).zones.values()
    wanted = [(stamp, float(count)) for stamp, count in re.findall(rf"({STAMP}) (\d+)", right)]
    same(list(zip(map(iso, crowds.starts), crowds.entries.tolist(), strict=True)), wanted, "the rows")


def check_payloads(case, path):
    device, right = json.loads(path.read_text(encoding="utf-8")), case["right"]
    sensor = SensorSettings(**device["sensor"])
    intake = Intake({"zone": [sensor]}, device["timezone"], 300)
    for message in device["messages"]:
        arrives = datetime.fromisoformat(message["arrives"]).timestamp()
        intake.accept(sensor.topic, message["payload"].encode(), arrives, fresh=True)
    readings = [(iso(row[1] / 1e6), json.loads(row[4])) for row in intake.batch.rows]
    values = re.findall(rf"\b({'|'.join(CHANNELS)}) ([\d.]*\d)", right)
    stamps, total = re.findall(STAMP, right), re.match(r"(\d+) entries in all", right)
    assert readings and (values or stamps or total), (
        "no reading was kept, or the right result is not understood"
    )
    for name, value in values:
        same(readings[0][1].get(name), float(value), name)
    for stamp in stamps:
        same(readings[0][0], stamp, "the time")
    if total:
        same(sum(each.get("passengers", 0) for _, each in readings), int(total[1]), "the sum of entries")
    for cause, count in re.findall(r"\b(not_a_number|device_clock) ?(\d*)", right):
        same(intake.drops["zone"][cause], int(count or 1), cause)


def checker(case):
    if "command" in case:
        return {"inspect": check_history, "flow": check_flow, "ridership": check_ridership}[
            case["command"][1]
        ]
    return check_payloads if case["file"].endswith(".json") else check_expected


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", type=Path)
    listing = parser.parse_args().cases.resolve()
    cases, wrong = json.loads(listing.read_text(encoding="utf-8")), 0
    for case in cases:
        try:
            checker(case)(case, listing.parent / case["file"])
            print(f"right  {case['file']}")
        except Exception as error:  # one case's crash should not hide the others' results
            print(f"WRONG  {case['file']}: {error!r}")
            wrong += 1
    print(f"{len(cases) - wrong} of {len(cases)} right")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
