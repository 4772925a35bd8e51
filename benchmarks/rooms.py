"""Identifies a building model for real rooms: `rooms.py --timezone ZONE FILE...`.

No nameplate is given. Each row has the mean error of the temperature two hours ahead, on days that the fit
did not see and given the set-points, beside that of repeating the last reading.
"""

import argparse
from pathlib import Path

from edge_agent.control.readings import gather
from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import alone
from training.history.load import load_history
from training.identification.identify import identify


def row(path, timezone):
    history, system = load_history([path], timezone=timezone), alone("room", ControlSettings())
    window = history.window
    found = identify(system, gather(system, history.calendar, {"room": window}, window.end, window.steps))
    if not found.model:
        return f"| {path.stem} | {found.summary} | | |"
    judged = found.model.validation
    ours, last = judged.temperature_k["room"], judged.persistence_k["room"]
    return f"| {path.stem} | {ours:.2f} K | {last:.2f} K | {ours / last:.2f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--timezone", required=True)
    arguments = parser.parse_args()
    print("| Room | Model | Last reading | Ratio |\n|---|---|---|---|")
    for path in arguments.files:
        print(row(path, arguments.timezone), flush=True)


if __name__ == "__main__":
    main()
