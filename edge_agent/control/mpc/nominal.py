"""The nominal trajectory, at which the optimiser takes its tangents.

Each cycle moves it part of the way to the new solution, so the plan improves from cycle to cycle at the
cost of one linear programme each. With no recent plan, it is simulated from the present state.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from edge_agent.building.simulator import Controls, Thermostat, ZoneState, advance
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.core.arrays import Floats
from edge_agent.core.schema import Strict

MAX_AGE_S = 7200
T = TypeVar("T")


class WarmStart(Strict):
    """A nominal trajectory, under keys such as `heating_kw hall`. Each has one value a stage."""

    times: tuple[int, ...]  # at which the stages start
    inputs: dict[str, tuple[float, ...]]
    states: dict[str, tuple[float, ...]]


@dataclass(frozen=True)
class NominalInputs:
    """One value a stage, by place. The plant gives at least this heat and cold, and more to hold the band."""

    heating_kw: Mapping[str, Floats]
    cooling_kw: Mapping[str, Floats]
    ventilation: Mapping[str, Floats]
    supply_c: Mapping[str, Floats]
    water_c: Mapping[str, Floats]

    def controls(self, inputs: MpcInputs) -> Controls:
        zones = {
            name: Thermostat(band[:, 0], band[:, 1], self.heating_kw[name], self.cooling_kw[name])
            for name, band in inputs.bands.items()
        }
        ventilation = {
            name: values.clip(*inputs.ventilation_range(name)) for name, values in self.ventilation.items()
        }
        return Controls(zones, ventilation, self.supply_c, self.water_c)

    @property
    def by_key(self) -> dict[str, Floats]:
        return {
            f"{kind} {place}": values
            for kind, places in vars(self).items()
            for place, values in places.items()
        }


@dataclass(frozen=True)
class Nominal:
    inputs: NominalInputs
    starts: Mapping[str, ZoneState]  # of each stage, as arrays

    def stored(self, inputs: MpcInputs) -> WarmStart:
        def rounded(table: Mapping[str, Floats]) -> dict[str, tuple[float, ...]]:
            return {key: tuple(values.round(2).tolist()) for key, values in table.items()}

        times = tuple(inputs.horizon.times[inputs.horizon.cuts].tolist())
        return WarmStart(
            times=times, inputs=rounded(self.inputs.by_key), states=rounded(_states_by_key(self.starts))
        )


def _states_by_key(states: Mapping[str, ZoneState]) -> dict[str, Any]:
    return {
        f"{kind} {name}": values
        for name, state in states.items()
        for kind, values in (
            *zip(("temperature", "mass", "emitter_kw"), state, strict=False),
            *state.levels.items(),
        )
    }


def resumed(inputs: MpcInputs, warm_start: WarmStart | None) -> Nominal | None:
    """The last cycle's trajectory on this cycle's stages, if it is recent and is of this system."""
    horizon, resting = inputs.horizon, _resting_inputs(inputs)
    if not warm_start or warm_start.inputs.keys() != resting.by_key.keys():
        return None
    if not 0 <= horizon.times[0] - warm_start.times[0] <= MAX_AGE_S:
        return None
    stages = np.searchsorted(warm_start.times, horizon.times, side="right") - 1
    table = {
        kind: {place: horizon.mean(np.take(warm_start.inputs[f"{kind} {place}"], stages)) for place in places}
        for kind, places in vars(resting).items()
    }
    # Set-points that the plant does not accept stay where it has them.
    table["supply_c"] |= {
        name: resting.supply_c[name]
        for name, each in inputs.system.air_handlers.items()
        if not each.supply_range
    }
    table["water_c"] |= {
        name: resting.water_c[name] for name, each in inputs.system.chillers.items() if not each.water_range
    }

    def track(kind: str, name: str, now: float) -> Floats:
        known = warm_start.states.get(f"{kind} {name}", (now,) * len(warm_start.times))
        return np.append(now, np.interp(horizon.times[horizon.cuts[1:]], warm_start.times, known))

    starts = {
        name: ZoneState(
            track("temperature", name, state.temperature),
            track("mass", name, state.mass),
            track("emitter_kw", name, state.emitter_kw),
            {tracer: track(tracer, name, level) for tracer, level in state.levels.items()},
        )
        for name, state in inputs.states.items()
    }
    return Nominal(NominalInputs(**table), starts)


def simulated(inputs: MpcInputs) -> Nominal:
    """The system with its set-points on the band's edges."""
    resting, states = _resting_inputs(inputs), [inputs.states]
    controls = resting.controls(inputs)
    for index in range(inputs.horizon.cuts.size - 1):
        states.append(
            advance(
                inputs.model,
                states[-1],
                at_stage(inputs.disturbances.stages, index),
                at_stage(controls, index),
            ).states
        )
    return Nominal(resting, combined(lambda *values: np.array(values), *states))


def _resting_inputs(inputs: MpcInputs) -> NominalInputs:
    model, read_back, zeros = inputs.model, inputs.read_back, np.zeros(inputs.horizon.cuts.size)
    return NominalInputs(
        dict.fromkeys(model.zones, zeros),
        dict.fromkeys(model.zones, zeros),
        {name: 2 * inputs.ventilation_range(name)[0] for name in model.air_handlers},
        {name: zeros + read_back.supply_setpoint[name][-1] for name in model.air_handlers},
        {name: zeros + read_back.water_c[name][-1] for name in model.chillers},
    )


def combined(change: Callable[..., Any], first: T, *others: T) -> T:
    """Nested tuples and mappings of one shape, with `change` applied to their values in each place."""
    node: Any = first
    more: Any = others
    if isinstance(node, tuple):
        node = type(node)(*[combined(change, *children) for children in zip(node, *more, strict=True)])
    elif isinstance(node, Mapping):
        node = {key: combined(change, child, *(other[key] for other in more)) for key, child in node.items()}
    else:
        node = change(node, *more)
    changed: T = node
    return changed


def at_stage(stages: T, index: int) -> T:
    """One stage's values, from a `Stage` or `Controls` that has arrays."""
    return combined(lambda values: values.item(index), stages)
