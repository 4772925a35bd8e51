"""The published method as tables that a planner can read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats
from training.passengers.load_factor.class_values import PUBLISHED
from training.passengers.load_factor.paper import Published

IN_HOURS = {"departure": "departure_hour", "arrival": "arrival_hour", "duration_min": "duration_hours"}


def intervals(cuts: Sequence[float]) -> list[str]:
    if not cuts:
        return ["any"]
    edges = _edges(cuts)
    return [f"up to {edges[0]}", *map("{} to {}".format, edges, edges[1:]), f"over {edges[-1]}"]


def _edges(cuts: Sequence[float]) -> list[str]:
    return [f"{cut:.6g}" if abs(cut) < 1e5 else f"{cut:.0f}" for cut in cuts]


def decision_table(rule: Published, trains: pd.DataFrame) -> pd.DataFrame:
    """A row for each combination of intervals among these trains, with the forest's answer to it."""
    codes, first, members = np.unique(
        rule.coding.codes(trains), axis=0, return_index=True, return_counts=True
    )
    examples, columns = trains.iloc[first], {}
    if rule.coding.types is not None:
        columns["type"], codes = examples["type"].to_numpy(), codes[:, 1:]
    for (name, cuts), column in zip(rule.coding.cuts.items(), codes.T, strict=True):
        columns[IN_HOURS.get(name, name)] = np.array(["unknown", *intervals(cuts)])[column]
    vote = rule.vote(examples)
    return pd.DataFrame(columns).assign(
        trains=members,
        load_factor_class=np.array(intervals(rule.class_cuts))[vote.label],
        predicted_load_factor=rule.value(vote).round(4),
        votes=vote.share.round(2),
        abstained=np.where(vote.abstained, "yes", "no"),
    )


def class_table(rule: Published, loads: Floats) -> pd.DataFrame:
    members = np.bincount(np.searchsorted(rule.class_cuts, loads))
    return pd.DataFrame(
        {"load factor": intervals(rule.class_cuts), "trains": members, "value": rule.class_values[PUBLISHED]}
    )


def cut_table(rule: Published) -> pd.DataFrame:
    return pd.DataFrame(
        {"attribute": IN_HOURS.get(name, name), "cut at": ", ".join(_edges(cuts))}
        for name, cuts in rule.coding.cuts.items()
    )
