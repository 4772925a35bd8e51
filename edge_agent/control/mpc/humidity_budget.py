"""How muggy the plan may let the zone be: no more than the rule would.

Cold stored at night rests the coil by day, and a resting coil does not dry the air. So a twin of the
zone is simulated under the rule, and an account is kept of the zone's K·h over the dew point limit
against the twin's.
"""

import math

import numpy as np

from edge_agent.building.psychrometrics import dew_point
from edge_agent.building.simulator import Block, Hall, advance, simulate
from edge_agent.control.mpc.inputs import Situation
from edge_agent.control.rule import CO2_RAMP_PPM
from edge_agent.core.arrays import clip
from edge_agent.core.schema import Strict

MUGGY_MARGIN_K = 0.2
SHARE = 1.03  # of the twin's K·h
MEMORY_H = 168.0
REPAID = 2.0  # times the debt, so that the first of the two days planned clears it


class Account(Strict):
    time: int
    twin: Hall
    debt_kh: float


def settle(now: Situation, account: Account | None) -> Account:
    """Book the step that has just ended. After a gap the twin keeps only its mass."""
    time, step_s = int(now.horizon.times[0]), now.horizon.step_s
    if not account or not 0 <= time - account.time <= MEMORY_H * 3600:
        return Account(time=time, twin=now.hall, debt_kh=0)
    if time - account.time != step_s:
        return Account(time=time, twin=now.hall._replace(mass=account.twin.mass), debt_kh=account.debt_kh)
    # The load of the moment holds the model's error about storing, which cancels only over a day.
    load = now.recent.usual_heat[-1] + np.nanmean(
        now.recent.inputs.window["heat_load"] - now.recent.usual_heat
    )
    block = now.blocks[0]._replace(heat_load=float(load))
    twin = advance(now.model, account.twin, block, _rule_ventilation(now, 0, account.twin, block), 0).hall
    limit = now.settings.limits.dew_point_c
    over = max(dew_point(now.hall.water) - limit, 0) - SHARE * max(dew_point(twin.water) - limit, 0)
    debt = (
        account.debt_kh * math.exp(-block.hours / MEMORY_H)
        + over * block.hours * now.horizon.schedule.is_open[0]
    )
    return Account(time=time, twin=Hall(*np.round(twin, 4).tolist()), debt_kh=round(debt, 3))


def allowance_kh(now: Situation, account: Account) -> float:
    """What the twin will run up over the look-ahead, less the debt."""
    path = simulate(now.model, account.twin, now.blocks, lambda *at: (_rule_ventilation(now, *at), 0))
    over = (
        np.array([dew_point(moment.water) for moment in path])
        - now.settings.limits.dew_point_c
        + MUGGY_MARGIN_K
    )
    return max(
        SHARE * float(over.clip(0) @ (now.horizon.hours * now.horizon.schedule.is_open))
        - REPAID * account.debt_kh,
        0,
    )


def _rule_ventilation(now: Situation, index: int, hall: Hall, block: Block) -> float:
    """Where the rule's ramp meets what the crowd needs."""
    least = float(now.outlook.ventilation_min[index])
    if not (now.model.co2 and now.horizon.schedule.is_open[index]):
        return least
    start = now.settings.limits.co2_ppm - now.model.co2.outdoor_ppm - CO2_RAMP_PPM
    # (start + ramp × v) × (kept + changes × v) = gained, solved for v.
    kept, gained = 1 / block.hours + block.leakage, hall.co2 / block.hours + block.crowd
    by_ramp, by_fan = start / CO2_RAMP_PPM, kept / now.model.air.changes
    root = math.sqrt(max((by_ramp - by_fan) ** 2 + 4 * gained / CO2_RAMP_PPM / now.model.air.changes, 0))
    return clip((root - by_ramp - by_fan) / 2, (least, 1))
