"""How muggy the plan may let the zone be: no more than the rule would.

Cold stored at night rests the coil by day, and a resting coil does not dry the air. So a twin of the
zone is simulated under the rule, and an account is kept of the zone's K·h over the dew point limit
against the twin's.
"""

import math

import numpy as np

from edge_agent.building.psychrometrics import dew_point
from edge_agent.building.simulator import Stage, ZoneState, advance, simulate
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.rule import CO2_RAMP_PPM
from edge_agent.core.arrays import clip
from edge_agent.core.schema import Strict

DEW_POINT_MARGIN_K = 0.2
SHARE = 1.03  # of the twin's K·h
MEMORY_H = 168.0
REPAID = 2.0  # times the debt, so that the first of the two days planned clears it


class Account(Strict):
    time: int
    twin: ZoneState
    debt_kh: float


def settle(inputs: MpcInputs, account: Account | None) -> Account:
    """Book the step that has just ended. After a gap the twin keeps only its mass."""
    time, step_s = int(inputs.horizon.times[0]), inputs.horizon.step_s
    if not account or not 0 <= time - account.time <= MEMORY_H * 3600:
        return Account(time=time, twin=inputs.state, debt_kh=0)
    if time - account.time != step_s:
        return Account(time=time, twin=inputs.state._replace(mass=account.twin.mass), debt_kh=account.debt_kh)
    # The load of the point holds the model's error about storing, which cancels only over a day.
    load = inputs.recent.usual_heat[-1] + np.nanmean(
        inputs.recent.inputs.window["heat_load"] - inputs.recent.usual_heat
    )
    stage = inputs.stages[0]._replace(heat_load=float(load))
    twin = advance(
        inputs.model, account.twin, stage, _rule_ventilation(inputs, 0, account.twin, stage), 0
    ).state
    limit = inputs.settings.limits.dew_point_c
    over = max(dew_point(inputs.state.humidity_ratio) - limit, 0) - SHARE * max(
        dew_point(twin.humidity_ratio) - limit, 0
    )
    debt = (
        account.debt_kh * math.exp(-stage.hours / MEMORY_H)
        + over * stage.hours * inputs.horizon.schedule.is_open[0]
    )
    return Account(time=time, twin=ZoneState(*np.round(twin, 4).tolist()), debt_kh=round(debt, 3))


def allowance_kh(inputs: MpcInputs, account: Account) -> float:
    """What the twin will run up over the look-ahead, less the debt."""
    path = simulate(
        inputs.model, account.twin, inputs.stages, lambda *at: (_rule_ventilation(inputs, *at), 0)
    )
    over = (
        np.array([dew_point(point.humidity_ratio) for point in path])
        - inputs.settings.limits.dew_point_c
        + DEW_POINT_MARGIN_K
    )
    return max(
        SHARE * float(over.clip(0) @ (inputs.horizon.hours * inputs.horizon.schedule.is_open))
        - REPAID * account.debt_kh,
        0,
    )


def _rule_ventilation(inputs: MpcInputs, index: int, state: ZoneState, stage: Stage) -> float:
    """Where the rule's ramp meets what the crowd needs."""
    least = float(inputs.disturbances.ventilation_min[index])
    if not (inputs.model.co2 and inputs.horizon.schedule.is_open[index]):
        return least
    start = inputs.settings.limits.co2_ppm - inputs.model.co2.outdoor_ppm - CO2_RAMP_PPM
    # (start + ramp × v) × (kept + changes × v) = gained, solved for v.
    kept, gained = (
        1 / stage.hours + inputs.model.air.leaks(stage.co2_generation),
        state.co2 / stage.hours + stage.co2_generation,
    )
    by_ramp, by_fan = start / CO2_RAMP_PPM, kept / inputs.model.air.changes
    root = math.sqrt(max((by_ramp - by_fan) ** 2 + 4 * gained / CO2_RAMP_PPM / inputs.model.air.changes, 0))
    return clip((root - by_ramp - by_fan) / 2, (least, 1))
