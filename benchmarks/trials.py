"""How often a trial's 90 % interval holds the truth, over many cheap simulated trials of 72 days.

Each kind of hall has one building model, identified from a trial of its own that is not scored.
"""

import argparse

import pandas as pd

from tests.savings.halls import Kind, simulate
from training.identification.identify import identify
from training.savings.measured import measure

KINDS = {
    f"{season}, {mass}": Kind(outdoor_c, lag_h)
    for season, outdoor_c in (("summer", 29), ("spring", 22), ("winter", 0))
    for mass, lag_h in (("light", 15), ("heavy", 50))
}
CASES = {"a saving": None, "no saving": 0.0}


def scored(count, with_model):
    for number, (name, kind) in enumerate(KINDS.items()):
        history = next(simulate(kind, 1, seed=100 + number, days=21)).history
        identified = identify(history.system, history.record()) if with_model else None
        assert not identified or identified.model, identified.summary
        for shift, (case, percent) in enumerate(CASES.items()):
            for trial in simulate(kind, count, 1 + 2 * number + shift, true_percent=percent):
                found = measure(trial.history, trial.record, trial.days, identified and identified.model)
                estimate, low, high = found.result.comparison.energy_cost_saving
                yield {
                    "case": case,
                    "hall": name,
                    "truth": trial.true_percent,
                    "bias": estimate - trial.true_percent,
                    "stored heat": found.result.stored_heat_points,
                    "width": high - low,
                    "holds, %": 100 * (low <= trial.true_percent <= high),
                    "claims a saving, %": 100 * (low > 0),
                }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=20, help="trials of each kind of hall, in each case")
    parser.add_argument("--no-model", action="store_true", help="allow for weather by regression alone")
    arguments = parser.parse_args()
    trials = pd.DataFrame(scored(arguments.each, not arguments.no_model))
    for keys in (["case", "hall"], ["case"]):
        groups = trials.groupby(keys, sort=False)
        print(groups.mean(numeric_only=True).round(1).assign(trials=groups.size()).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
