"""Scores the planner on the referee's halls: `referee.py SCORERS/referee/station.py`.

Each row runs the referee twice: with the learned forecasts, and with persistence in their place.
"""

import argparse
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

CONTROLLER = [sys.executable, str(Path(__file__).with_name("referee_controller.py"))]
SCENARIOS = {name: (name, {}) for name in ("humid-summer", "continental-summer", "spring", "winter")}
SMALL = {"length_m": 40, "width_m": 25, "height_m": 7, "airflow_m3s": 8, "fan_kw": 14}
LARGE = {"length_m": 90, "width_m": 40, "height_m": 10, "airflow_m3s": 24, "fan_kw": 55}
VARIANTS = {
    "tampa-small": (
        "humid-summer",
        SMALL | {"weather": "Tampa", "peak_people": 550, "cooling_kw": 280, "heating_kw": 200, "seed": 21},
    ),
    "denver-large": (
        "winter",
        LARGE | {"weather": "Denver", "peak_people": 1700, "cooling_kw": 800, "heating_kw": 750, "seed": 22},
    ),
    "oklahoma-busy": (
        "continental-summer",
        {"weather": "Oklahoma", "start": "2024-08-05", "passengers": "penn-a", "peak_people": 1300}
        | {"airflow_m3s": 17, "fan_kw": 30, "cooling_kw": 600, "outdoor_pm25": 45, "seed": 23},
    ),
    "fresno-hazy": (
        "continental-summer",
        {"weather": "Fresno", "start": "2024-07-15", "length_m": 70, "width_m": 32, "peak_people": 1100}
        | {"airflow_m3s": 15, "fan_kw": 28, "cooling_kw": 560, "outdoor_pm25": 55, "seed": 24},
    ),
}
COMFORT = {  # the most that is allowed, given the rule's figure
    "discomfort_kh": lambda rule: rule + 1,
    "co2_ppmh": lambda rule: rule + 10,
    "pm25_ugh": lambda rule: rule,
    "muggy_kh": lambda rule: 1.2 * rule,
    "setpoint_changes_a_day": lambda rule: 48,
}
HEADINGS = (
    "Hall|Cost|Below rule|Below tracker|Energy, kWh|Energy against rule|Peak, kW"
    "|Discomfort, K·h|CO2, ppm·h|PM2.5, µg/m³·h|Muggy, K·h|Changes a day|Comfort kept"
    "|Cost on persistence|Its comfort kept"
)


def score(referee, name, *flags):
    scenario, change = (SCENARIOS | VARIANTS)[name]
    command = [sys.executable, referee, scenario, "--change", json.dumps(change)]
    done = subprocess.run(
        [*command, "--controller", shlex.join([*CONTROLLER, *flags])], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{name}: the referee failed:\n{done.stderr}")
    figures = json.loads(done.stdout)
    print(name, *flags, json.dumps(figures), file=sys.stderr, flush=True)
    return figures


def saving(figures, peer):
    return 1 - figures["controller"]["cost"] / figures[peer]["cost"]


def comfort(figures):
    broken = [
        name for name, most in COMFORT.items() if figures["controller"][name] > most(figures["rule"][name])
    ]
    return f"no: {', '.join(broken)}" if broken else "yes"


def row(name, learned, persistence):
    ours, rule = learned["controller"], learned["rule"]
    return [
        name,
        f"{ours['cost']:,.0f}",
        *(f"{saving(learned, peer):.1%}" for peer in ("rule", "tracker")),
        f"{ours['energy_kwh']:,.0f}",
        f"{ours['energy_kwh'] / rule['energy_kwh'] - 1:+.1%}",
        f"{ours['peak_kw']:.0f} ({rule['peak_kw']:.0f})",
        *(f"{ours[key]:.1f} ({rule[key]:.1f})" for key in COMFORT),
        comfort(learned),
        *([f"{persistence['controller']['cost']:,.0f}", comfort(persistence)] if persistence else ["", ""]),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("referee", help="the path of station.py")
    parser.add_argument("--only", nargs="+", choices=[*SCENARIOS, *VARIANTS], default=[*SCENARIOS, *VARIANTS])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--no-persistence", action="store_true")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        learned = pool.map(lambda name: score(arguments.referee, name), arguments.only)
        plain = [] if arguments.no_persistence else arguments.only
        persistence = pool.map(lambda name: score(arguments.referee, name, "--persistence"), plain)
        learned, persistence = (
            dict(zip(arguments.only, learned, strict=True)),
            dict(zip(plain, persistence, strict=True)),
        )
    headings = HEADINGS.split("|")
    rows = [row(name, figures, persistence.get(name)) for name, figures in learned.items()]
    for cells in headings, ["---"] * len(headings), *rows:
        print("|", " | ".join(cells), "|")
    print("\nThe rule's figures are in brackets.")
    for label, group in ("scenarios", SCENARIOS), ("variants", VARIANTS):
        if scored := [figures for name, figures in learned.items() if name in group]:
            rule, tracker = (
                mean(saving(figures, peer) for figures in scored) for peer in ("rule", "tracker")
            )
            print(
                f"Mean of {len(scored)} {label}: {rule:.1%} below the rule, {tracker:.1%} below the tracker."
            )


if __name__ == "__main__":
    main()
