"""The statistics of a trial: each side's mean day, allowing for weather and crowds, and its 90 % interval.

    y(d) = a + τ · agent(d) + b · x(d) + error

x(d) holds the day's conditions, less their means. None of them depends on who ran the plant, and a coin
decided that. So τ is a fair estimate even where the line fits badly; a good fit only narrows the interval.

Days that are close share their errors. So the standard error is a jackknife that leaves out one pair of
periods at a time: se² = (n − 1) / n · Σ (estimate without pair i − their mean)², with n pairs.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from edge_agent.core.arrays import Flags, Floats, Ints

CONFIDENCE, POWER = 0.9, 0.8
MIN_PAIRS = 4
RIDGE_DAYS = 0.5  # steadies the slopes of conditions that hardly vary, or vary together
SMALL_PERCENT = 3.0  # a smaller saving is not worth a longer trial


class Sides(NamedTuple):
    local: float
    agent: float


class Range(NamedTuple):
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Switchback:
    """Each array has one row a day."""

    is_agents: Flags
    is_measured: Flags
    pair: Ints
    conditions: Floats  # (days, kinds), each with a spread of about 1

    @property
    def whole_pairs(self) -> int:
        """Those with a measured day on both sides."""
        agents, locals_ = (
            set(self.pair[self.is_measured & (self.is_agents == side)]) for side in (True, False)
        )
        return len(agents & locals_)

    def among(self, days: Flags) -> "Switchback":
        return replace(self, is_measured=self.is_measured & days)

    def sides(self, values: Floats) -> Sides:
        """What the mean measured day would have had under each side."""
        local, effect = self._fit(values)[:2]
        return Sides(float(local), float(local + effect))

    def adjusted(self, values: Floats) -> Floats:
        """Each day's value, as if it had had the mean conditions."""
        departures = self.conditions - self.conditions[self.is_measured].mean(axis=0)
        return np.asarray(values - departures @ self._fit(values)[2:])

    def saving_percent(self, costs: Floats, plant_costs: Floats, other_error: float = 0) -> Range:
        """The fall in `costs`, as a share of `plant_costs` under local control.

        `other_error` is a standard error in points, of something that the scatter of the days cannot show.
        """

        def percent(days: Switchback) -> float:
            local, agent = days.sides(costs)
            return 100 * (local - agent) / abs(days.sides(plant_costs).local)

        without = [percent(self.among(self.pair != each)) for each in np.unique(self.pair[self.is_measured])]
        estimate, half = percent(self), margin(np.array(without), self.whole_pairs, other_error)
        return Range(estimate, estimate - half, estimate + half)

    def _fit(self, values: Floats) -> Floats:
        """a, τ and b."""
        conditions = self.conditions[self.is_measured]
        days, kinds = conditions.shape
        rows = np.column_stack(
            [np.ones(days), self.is_agents[self.is_measured], conditions - conditions.mean(axis=0)]
        )
        ridge = math.sqrt(RIDGE_DAYS) * np.eye(kinds, 2 + kinds, 2)
        wanted = np.append(values[self.is_measured], np.zeros(kinds))
        return np.asarray(np.linalg.lstsq(np.vstack([rows, ridge]), wanted, rcond=None)[0])


def margin(each_left_out: Floats, groups: int, other_error: float = 0) -> float:
    """Half of the interval, from a jackknife's estimates."""
    return _t_value(groups) * math.hypot(
        math.sqrt((each_left_out.size - 1) * each_left_out.var()), other_error
    )


def pairs_needed(saving: Range, pairs: int) -> int:
    """For a chance of POWER that the interval leaves out zero, if the estimate is the true saving."""
    error = (saving.high - saving.estimate) / _t_value(pairs)
    needed = (
        pairs
        * (
            error
            * stats.norm.ppf([(1 + CONFIDENCE) / 2, POWER]).sum()
            / max(abs(saving.estimate), SMALL_PERCENT)
        )
        ** 2
    )
    return max(math.ceil(needed), pairs + 1)


def _t_value(pairs: int) -> float:
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, pairs - 1))
