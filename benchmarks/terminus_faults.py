"""Scores the daemon under the terminus's faults: `python -m benchmarks.terminus_faults SCORERS/.../run.py`.

Each row is one fault in one simulated scenario, beside the scorer's rule under the same fault. Seven days are
scored, and the fault begins on the fourth.
"""

import argparse
import json
import shlex
import subprocess
import sys

from benchmarks.terminus import COMFORT, CONTROLLER

# For each fault: the alarm that names it, and two scenarios in which it can show.
FAULTS = {
    "co2-dead": ("co2-sensor-dead waiting", ("humid-summer", "winter-heat-pump")),
    "sensor-drift": ("temperature-sensor-drift concourse", ("dry-summer", "winter-heat-pump")),
    "outdoor-in-sun": ("outdoor-sensor-in-sun weather", ("dry-summer", "bare-site")),
    "override": ("override waiting", ("humid-summer", "winter-heat-pump")),
    "damper-stuck": ("damper-stuck main", ("humid-summer", "winter-heat-pump")),
    "chiller-weak": ("cooling-weak chiller", ("dry-summer", "humid-summer")),
}
HEADINGS = "Fault|Scenario|Alarm after, h|Cost beside the rule's|CO2, ppm·h|Comfort kept|Other alarms"


def score(scorer, fault, scenario):
    controller = shlex.join([*CONTROLLER, "--no-forecasts"])
    options = ["--fault", fault, "--change", '{"scored_days": 7}', "--controller", controller]
    done = subprocess.run([sys.executable, scorer, scenario, *options], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{fault} in {scenario}: the scorer failed:\n{done.stderr}")
    figures = json.loads(done.stdout)
    print(done.stderr, fault, scenario, json.dumps(figures), file=sys.stderr, flush=True)
    return figures


def row(fault, scenario, figures):
    ours, rule, wanted = figures["controller"], figures["rule"], FAULTS[fault][0]
    delays = ours["alarms_after_h"]
    broken = [key for key, most in COMFORT.items() if ours[key] > most(rule[key])]
    others = [f"{alarm} (before the fault)" for alarm in ours["false_alarms"]]
    others += [f"{alarm} ({hours:g} h)" for alarm, hours in delays.items() if alarm != wanted]
    return [
        f"`{fault}`",
        scenario,
        f"{delays[wanted]:.1f}" if wanted in delays else "never",
        f"{100 * (ours['cost'] / rule['cost'] - 1):+.1f} %",
        f"{ours['co2_ppmh']:,.0f} ({rule['co2_ppmh']:,.0f})",
        f"no: {', '.join(broken)}" if broken else "yes",
        ", ".join(others) or "none",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scorer", help="the path of run.py")
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--scenarios", nargs="+", help="in place of each fault's own two")
    arguments, headings = parser.parse_args(), HEADINGS.split("|")
    for cells in headings, ["---"] * len(headings):
        print("|", " | ".join(cells), "|")
    for fault in arguments.only:
        for scenario in arguments.scenarios or FAULTS[fault][1]:
            cells = row(fault, scenario, score(arguments.scorer, fault, scenario))
            print("|", " | ".join(cells), "|", flush=True)
    print("\nThe rule's figures are in brackets.")


if __name__ == "__main__":
    main()
