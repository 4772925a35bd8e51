"""The optimiser's cycle: simulate the last plan, improve on it, turn it into set-points, and remember it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_agent.building.simulator import advance
from edge_agent.control.mpc.baseline import Baseline, settle
from edge_agent.control.mpc.comfort import comfort_prices
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.nominal import Nominal, WarmStart, combined, resumed, simulated
from edge_agent.control.mpc.peaks import Peaks, peak_charges, peaks_so_far
from edge_agent.control.mpc.problem import MpcProblem, Solution
from edge_agent.control.mpc.resets import choose_resets
from edge_agent.control.mpc.steering import steer
from edge_agent.control.setpoint import Plan
from edge_agent.core.arrays import Floats
from edge_agent.core.schema import Strict

COLD_START_PASSES = 10
ADOPTED = 0.3  # of each new solution; adopting all of it would swing between tangents


class PlannerState(Strict):
    """What the optimiser keeps from one cycle to the next."""

    warm_start: WarmStart | None = None
    baseline: Baseline | None = None
    peaks: Peaks | None = None


@dataclass(frozen=True)
class Optimised:
    plan: Plan
    inputs: MpcInputs
    solution: Solution
    state: PlannerState


def optimise(
    inputs: MpcInputs, state: PlannerState, in_control: bool, local_spans: Sequence[tuple[int, int]] = ()
) -> Optimised:
    """Raises Unsolved."""
    baseline = settle(inputs, state.baseline, in_control)
    peaks = peaks_so_far(inputs, state.peaks, local_spans)
    prices, charges = comfort_prices(inputs, baseline), peak_charges(inputs, peaks, baseline)
    warm = resumed(inputs, state.warm_start)
    nominal = warm or simulated(inputs)
    for _ in range(1 if warm else COLD_START_PASSES):
        chosen = choose_resets(inputs, nominal.inputs, nominal.starts, prices)
        controls = chosen.controls(inputs)
        trajectory = advance(inputs.model, nominal.starts, inputs.disturbances.stages, controls)
        solution = MpcProblem(inputs, trajectory, controls, prices, charges).solve()
        nominal = _towards(Nominal(chosen, nominal.starts), solution)
    after = PlannerState(warm_start=nominal.stored(inputs), baseline=baseline, peaks=peaks)
    return Optimised(steer(inputs, solution, nominal), inputs, solution, after)


def _towards(nominal: Nominal, solution: Solution) -> Nominal:
    def moved(old: Floats, new: Floats) -> Floats:
        return old + ADOPTED * (new - old)

    def moved_start(starts: Floats, ends: Floats) -> Floats:
        return moved(starts, np.append(starts[0], ends[:-1]))

    inputs, zones = nominal.inputs, solution.zones
    inputs = replace(
        inputs,
        heating_kw=combined(
            moved, inputs.heating_kw, {name: zone.heating_kw for name, zone in zones.items()}
        ),
        cooling_kw=combined(
            moved, inputs.cooling_kw, {name: zone.cooling_kw for name, zone in zones.items()}
        ),
        ventilation=combined(moved, inputs.ventilation, solution.ventilation),
    )
    return Nominal(
        inputs, combined(moved_start, nominal.starts, {name: zone.state for name, zone in zones.items()})
    )
