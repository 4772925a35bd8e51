"""Says why a block is planned as it is, from which limits bind then and soon after."""

from edge_agent.building.psychrometrics import water
from edge_agent.control.mpc.inputs import Situation
from edge_agent.control.mpc.problem import Solution

SOON_BLOCKS = 6
CROWD_NOTICE_S = 7200


def reason(now: Situation, solution: Solution, block: int, heating: float, cooling: float) -> str:
    reasons = [_for_heat(now, solution, block, heating, cooling), _for_air(now, solution, block)]
    resting = "minimum fresh air" if now.horizon.schedule.is_open[block] else "closed"
    return "; ".join(filter(None, reasons)) or resting


def _for_heat(now: Situation, solution: Solution, block: int, heating: float, cooling: float) -> str | None:
    (low, high), hours = now.band[block], now.horizon.schedule
    if heating <= low and cooling >= high:
        return {1: "heating to the band's edge", -1: "cooling to the band's edge"}.get(
            solution.working[block]
        )
    warming = heating > low
    short_of_band = heating <= hours.open_band[block, 0] if warming else cooling >= hours.open_band[block, 1]
    if short_of_band and hours.is_open[block : block + SOON_BLOCKS].any():
        return "starting in time for opening"
    if not warming and solution.water[block : block + 2].max() > water(now.settings.limits.dew_point_c - 0.5):
        return "cooling to dry the air"
    cheap = now.horizon.price[block] < now.horizon.price[block:].max()
    return f"storing {'heat' if warming else 'cold'} {'while power is cheap' if cheap else 'ahead of a load'}"


def _for_air(now: Situation, solution: Solution, block: int) -> str | None:
    ahead, soon = now.outlook, slice(block, block + SOON_BLOCKS)
    at_limit = solution.co2 > now.co2_max - 5
    smog = solution.dusty[block] > -0.01 and ahead.outdoor_dust[block] > now.settings.limits.pm25
    if solution.ventilation[block] < ahead.ventilation_min[block] + 0.02:
        return "least fresh air: it is dirty outside" if smog else None
    if at_limit[block]:
        return "only the fresh air that CO2 needs: it is dirty outside" if smog else "ventilating for CO2"
    cuts = now.horizon.cuts * now.horizon.step_s
    coming = (cuts >= cuts[block]) & (cuts <= cuts[block] + CROWD_NOTICE_S)
    if (ahead.announced > 0.2 * ahead.crowd[coming].max())[coming].any():
        return "ventilating ahead of an expected crowd"
    if solution.dusty[soon].max() > -0.01 and not smog:
        return "flushing dust with cleaner outdoor air"
    cooler = ahead.outdoor[block] < solution.temperature[block] - 1
    cooler &= now.may_free_cool(solution.temperature)[block]
    warm_later = (solution.temperature[block:] > now.band[block:, 1] - 0.1).any()
    if cooler and warm_later and solution.working[block] <= 0:
        return "free cooling"
    return "ventilating ahead of a crowd" if at_limit[block:].any() else "airing the zone"
