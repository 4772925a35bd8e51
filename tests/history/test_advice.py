"""Every message that names an option is followed: each option that it offers must end the refusal."""

import re
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from edge_agent.core.errors import UserError
from tests.history.samples import rows, saved, workbook
from training.cli import app

WORD = r"(?:'[^']*'|[^\s,;']+)+"
OFFER = rf"(?:--(?:column|zone|station|timezone) {WORD} ?)+"
INSPECT, LOCAL = "inspect", "inspect --timezone America/Chicago"
FLOW, RIDERSHIP = "flow fit --timezone UTC --out m.json", "ridership fit --method last-week --out m.json"
DAYS = np.arange("2026-04-01", "2026-04-29", dtype="datetime64[D]")
HOURS = [f"{hour}:00Z" for hour in np.arange("2026-04-01T00", "2026-04-02T00", dtype="datetime64[h]")]
LONG = "time,Object Name,Object Value\n" + "".join(f"{t},{n},20\n" for t in HOURS for n in ("ZN-T", "OA-T"))


def two_series(header, stamps, names=("Alder", "Birch")):
    return f"{header}\n" + "".join(f"{t},{name},{20 + n}\n" for t in stamps for n, name in enumerate(names))


# The command, the file, and what a user would put for NAME.
CASES = {
    "bare stamps": (INSPECT, "time,temp\n2026-07-13 08:00,20\n", ""),
    "day or month": (LOCAL, "Date,temp\n07/12/2026 08:00,20\n", ""),
    "letters of two places": (INSPECT, "time,temp\n13-Jan-26 8:00 AM CST,20\n", ""),
    "letters in a heading": ("inspect --timezone UTC", "Time (CST),temp\n2026-01-13 08:00,20\n", ""),
    "no time column": (LOCAL, "temp,when\n20,2026-07-13 08:00\n", "when"),
    "no known column": (INSPECT, rows("AI-7,AI-8", [20], [21]), "AI-7"),
    "no temperature": (INSPECT, rows("AI-7,co2", [20], [500]), "AI-7"),
    "no known point": (INSPECT, LONG, "ZN-T"),
    "two temperatures": (INSPECT, rows("Temp east,Temp (west)", [20], [21]), ""),
    "two serial numbers": (INSPECT, rows('"Temp, °C (S/N: 1)","Temp, °C (S/N: 2)"', [20], [21]), ""),
    "two times": (INSPECT, rows("timestamp,temp", ["2026-07-13T08:00Z"], [20]), ""),
    "fahrenheit": (INSPECT, rows("temp", [60, 62]), ""),
    "fahrenheit, chosen": ("inspect --column temperature=AI:7", rows("AI:7", [60, 62]), ""),
    "fahrenheit in a point's file": ("inspect --column temperature=a", rows("Value", [60, 62]), ""),
    "beside fahrenheit": (INSPECT, rows("Temp (°F),Outdoor temp", [70], [35]), ""),
    "per cent": ("inspect --column ventilation=Damper", rows("temp,Damper", [20, 20], [30, 40]), ""),
    "hertz": ("inspect --column 'ventilation=Fan (Hz)'", rows("temp,Fan (Hz)", [20], [0.5]), ""),
    "hertz in cells": ("inspect --column ventilation=Fan", rows("temp,Fan", [20], ["30 Hz"]), ""),
    "over the full scale": ("inspect --column ventilation=Fan:50Hz", rows("temp,Fan", [20], [60]), ""),
    "unknown unit": (INSPECT, rows("temp,CO2 (mg/m3)", [20], [900]), ""),
    "milligrams": (INSPECT, rows("temp,pm25", [20, 20], [0.03, 0.04]), ""),
    "words": (INSPECT, rows("temp,co2,AI-2", [20], ["GOOD"], [500]), "AI-2"),
    "on and off": ("inspect --column power_kw=Fan", rows("temp,Fan", [20], ["On"]), ""),
    "rising entries": (INSPECT, rows("temp,entries", [20] * 60, range(60)), ""),
    "rising energy": ("inspect --column power_kw=M:kWh/4", rows("temp,M", [20] * 4, [1, 2, 3, 4]), ""),
    "rising power": ("inspect --column power_kw=M", rows("temp,M", [20] * 60, range(60)), ""),
    "decimals or thousands": (INSPECT, rows("temp,pm10", [20], ["1.012"]).replace(",", ";"), ""),
    "two zones": (INSPECT, two_series("time,zone,temp", HOURS), ""),
    "two places": (INSPECT, two_series("time,lieu,temp", HOURS), ""),
    "a twelve-hour clock": (
        INSPECT,
        "time,temp\n" + "".join(f"{HOURS[n % 12]},{n}\n" for n in range(24)),
        "",
    ),
    "two value columns": (
        "inspect --column temperature=Alder",
        two_series("time,Was,low,high", HOURS, ("Alder,19", "Birch,18")),
        "",
    ),
    "counts both ways": (FLOW, two_series("time,station,way,entries", HOURS, ("A,in", "A,out")), ""),
    "counts in a skipped hour": (
        "flow fit --timezone Europe/Paris --out m.json",
        "time,gate\n" + "".join(f"2026-03-29 {hour}:00,5\n" for hour in range(24)),
        "",
    ),
    "a row a station": (RIDERSHIP, two_series("date,station,passengers", DAYS), ""),
    "a column a station": (
        RIDERSHIP,
        "date,Alder,Birch\n" + "".join(f"{day},5,6\n" for day in DAYS),
        "Birch",
    ),
    "stations by another name": (RIDERSHIP, two_series("date,gare,passengers", DAYS), ""),
    "a station that is not there": (f"{RIDERSHIP} --station Elm", two_series("date,stop,rides", DAYS), ""),
    "a hot day": (RIDERSHIP, "date,rides,high\n" + "".join(f"{day},5,80\n" for day in DAYS), ""),
}


def message_of(arguments):
    error = CliRunner().invoke(app, arguments).exception
    assert error is None or isinstance(error, UserError), repr(error)
    return error and str(error)


def follow(arguments, name="", refusals=2):
    """The count of refusals that were met, when each offer of each is taken in turn."""
    if not (message := message_of(arguments)):
        return 0
    offers = re.findall(OFFER, message.rpartition("; ")[2].replace("--timezone, such as", "--timezone"))
    assert offers and refusals, message
    if "has no station" in message:
        arguments = [word for word in arguments if word not in ("--station", "Elm")]
    return 1 + sum(
        follow([*arguments, *shlex.split(o.replace("NAME", name))], name, refusals - 1) for o in offers
    )


@pytest.mark.parametrize("case", CASES)
def test_the_advice_works(tmp_path, monkeypatch, case):
    command, text, name = CASES[case]
    monkeypatch.chdir(tmp_path)
    met = follow([*shlex.split(command), str(saved(tmp_path, text, "a.csv"))], name)
    assert met == (2 if case == "stations by another name" else 1)


def test_the_advice_on_files_that_disagree_works(tmp_path):
    paths = [str(saved(tmp_path, rows("Temp", [level] * 6), f"logger {level}.csv")) for level in (20, 25)]
    assert follow(["inspect", *paths]) == 1


def test_the_advice_on_sheets_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sheets = {name: [["time", name], *([hour, 5] for hour in HOURS)] for name in ("East gate", "West")}
    assert follow([*shlex.split(FLOW), str(workbook(tmp_path / "gates.xlsx", **sheets))]) == 1
