"""Scores the daemon on the terminus: `terminus.py SCORERS/referee/terminus/run.py [-- CONTROLLER OPTIONS]`.

Each row is one simulated scenario, beside the scorer's own time clock and rule.
"""

import argparse
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean

CONTROLLER = [sys.executable, str(Path(__file__).with_name("terminus_controller.py"))]
SCENARIOS = ("humid-summer", "dry-summer", "bare-site", "spring-haze", "winter-floor", "winter-heat-pump")
# Chosen before the planner was first run on them, and not used for tuning.
VARIANTS = {
    "tampa-steep": (
        "humid-summer",
        {
            "weather": "Tampa",
            "tariff": "steep",
            "sensor_offsets_k": [-1.2, 0.8, 0],
            "crowd_scale": 1.2,
            "seed": 11,
        },
    ),
    "phoenix-heavy": (
        "dry-summer",
        {
            "weather": "Phoenix",
            "tariff": "two-part",
            "plant_scale": 1.2,
            "least_flow": 0.3,
            "concrete_m": 0.3,
            "seed": 12,
        },
    ),
    "denver-bare": (
        "winter-heat-pump",
        {
            "weather": "Denver",
            "tariff": "flat",
            "metering": "main",
            "step_test_days": 0,
            "fan_pa": 1200,
            "seed": 13,
        },
    ),
}
COMFORT = {  # the most that is allowed, given the rule's figure
    "discomfort_kh": lambda rule: rule + 2,
    "co2_ppmh": lambda rule: rule + 25,
    "pm25_ugh": lambda rule: 1.1 * rule + 10,
    "muggy_kh": lambda rule: rule + 10,
    "setpoint_changes_a_day": lambda rule: 48,
}
HEADINGS = (
    "Scenario|Cost|Below rule|Below schedule|Electricity, kWh|Fuel, kWh|Peak, kW|Discomfort, K·h|CO2, ppm·h"
    "|PM2.5, µg/m³·h|Muggy, K·h|Changes a day|Comfort kept|False alarms"
)


def score(arguments, name):
    controller = shlex.join([*CONTROLLER, *arguments.options])
    scenario, change = VARIANTS.get(name, (name, {}))
    change = json.dumps(change | json.loads(arguments.change))
    options = ["--baselines", "schedule", "rule", "--change", change, "--controller", controller]
    done = subprocess.run(
        [sys.executable, arguments.scorer, scenario, *options], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{name}: the scorer failed:\n{done.stderr}")
    figures = json.loads(done.stdout)
    print(done.stderr, name, json.dumps(figures), file=sys.stderr, flush=True)
    return figures


def saving(figures, peer):
    return 1 - figures["controller"]["cost"] / figures[peer]["cost"]


def row(name, figures):
    ours, rule = figures["controller"], figures["rule"]
    broken = [key for key, most in COMFORT.items() if ours[key] > most(rule[key])]
    return [
        name,
        f"{ours['cost']:,.0f}",
        *(f"{saving(figures, peer):.1%}" for peer in ("rule", "schedule")),
        *(
            f"{ours[key]:,.0f} ({rule[key]:,.0f})"
            for key in ("electricity_kwh", "fuel_kwh", "station_peak_kw")
        ),
        *(f"{ours[key]:.1f} ({rule[key]:.1f})" for key in COMFORT),
        f"no: {', '.join(broken)}" if broken else "yes",
        ", ".join(ours["false_alarms"]) or "none",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scorer", help="the path of run.py")
    parser.add_argument("--only", nargs="+", choices=[*SCENARIOS, *VARIANTS], default=SCENARIOS)
    parser.add_argument("--change", default="{}", help="JSON of the scenarios' fields to replace")
    parser.add_argument("--jobs", type=int, default=1)
    given = sys.argv[1:]
    split = given.index("--") if "--" in given else len(given)
    arguments = parser.parse_args(given[:split])
    arguments.options = given[split + 1 :]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        scored = dict(zip(arguments.only, pool.map(partial(score, arguments), arguments.only), strict=True))
    headings = HEADINGS.split("|")
    for cells in headings, ["---"] * len(headings), *(row(*each) for each in scored.items()):
        print("|", " | ".join(cells), "|")
    rule, schedule = (mean(saving(each, peer) for each in scored.values()) for peer in ("rule", "schedule"))
    print("\nThe rule's figures are in brackets.")
    print(f"Mean of {len(scored)}: {rule:.1%} below the rule, {schedule:.1%} below the schedule.")


if __name__ == "__main__":
    main()
