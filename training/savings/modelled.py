"""What the building model adds to a trial: each day's difficulty, and the heat that a side leaves behind.

The model runs through the whole trial in four ways, in the weather and the crowds that came:

1. Under one plain sequence. That says how costly each day was bound to be, whoever ran the plant.
2. Under the set-points that were read back.
3. Under local control alone. The agent's days borrow the set-points of the nearest day of local control.
4. Under the agent alone, likewise.

A building's mass takes days to follow a switch. Meanwhile one side pays to cool or warm it, and the other
lives off it. A settling day removes only a part of that. On a day of its own, a side has the same set-points
in run 2 as in its own run, so the two differ only by stored heat.

The model has one mass, fitted to predict hours ahead. Behind a quick one, a building may hide a slow one. So
runs 2 to 4 are made again with a slow mass. Heat reaches a hidden mass only through the quick one, so only a
share of the difference between the two allowances is counted, and that share is uncertain.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.control.mpc.nominal import combined
from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S
from training.savings.trial_days import Daily
from training.savings.twin import Twin

WARM_UP_S = 4 * DAY_S
SLOW_LAG_H = 72.0  # of thick concrete
HIDDEN_SHARE, HIDDEN_SHARE_ERROR = 1 / 3, 1 / 4
MODEL_ERROR = 1 / 4  # the standard error of the model's own allowance, as a share of it
OTHER_KIND_DAYS = 14  # a rest day lends to a working day only if none is this near, and the reverse


class DailyEnergy(NamedTuple):
    """One value a day."""

    electricity_kwh: Floats
    fuel_kwh: Floats
    energy_cost: Floats


class Modelled(NamedTuple):
    reference_costs: Floats
    stored_heat: DailyEnergy  # to add to each day
    stored_heat_errors: tuple[Floats, Floats]  # of its cost: two independent ones, of a standard error each


def modelled(daily: Daily, twin: Twin, healthy: Flags) -> Modelled:
    """Only `healthy` days lend their set-points."""
    grid, loads = twin.grid, twin.loads(with_residuals=False)
    local_steps, agent_steps = (
        _borrowed_steps(daily, twin, healthy & (daily.is_agents == side)) for side in (0, 1)
    )
    controls = combined(
        lambda plain, read: np.column_stack([plain, *[read, read[local_steps], read[agent_steps]] * 2]),
        twin.reference_controls(loads),
        twin.controls,
    )
    first = int(np.searchsorted(grid.times, daily.days[0].start - WARM_UP_S))
    zones = {
        name: zone.model_copy(update={"mass_lag_h": np.maximum(zone.mass_lag_h, [0] * 4 + [SLOW_LAG_H] * 3)})
        for name, zone in twin.model.zones.items()
    }
    plain, *runs = (
        np.array(
            [
                24 * daily.means(grid, electric_kw),
                24 * daily.means(grid, fuel_kw),
                daily.costs(grid, electric_kw, fuel_kw),
            ]
        )
        for electric_kw, fuel_kw in twin.run(
            twin.model.model_copy(update={"zones": zones}), first, loads, controls
        ).T
    )
    own, slow = (
        np.where(daily.is_agents, agent, local) - actual for actual, local, agent in (runs[:3], runs[3:])
    )
    return Modelled(
        DailyEnergy(*plain).energy_cost,
        DailyEnergy(*(own + HIDDEN_SHARE * (slow - own))),
        (
            MODEL_ERROR * DailyEnergy(*own).energy_cost,
            HIDDEN_SHARE_ERROR * DailyEnergy(*(slow - own)).energy_cost,
        ),
    )


def _borrowed_steps(daily: Daily, twin: Twin, lenders: Flags) -> Ints:
    """For each step, the one whose set-points it takes: that at the same time of the nearest lending day."""
    grid, own = twin.grid, np.flatnonzero(lenders)
    firsts, steps = np.searchsorted(grid.times, [day.start for day in daily.days]), np.arange(grid.steps)
    if not own.size:
        return steps
    distance = np.abs(np.arange(firsts.size)[:, None] - own)
    distance += OTHER_KIND_DAYS * (daily.is_workday[:, None] != daily.is_workday[own])
    shifts = firsts[own[distance.argmin(axis=1)]] - firsts
    day = (np.searchsorted(firsts, steps, side="right") - 1).clip(0)
    return np.asarray((steps + shifts[day] * (steps >= firsts[0])).clip(0, grid.steps - 1))
