"""Says why a stage is planned as it is, from which limits bind then and soon after."""

from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.problem import Solution

SOON_STAGES = 6
CROWD_NOTICE_S = 7200


def reason(inputs: MpcInputs, solution: Solution, stage: int, heating: float, cooling: float) -> str:
    reasons = [_for_heat(inputs, solution, stage, heating, cooling), _for_air(inputs, solution, stage)]
    resting = "minimum fresh air" if inputs.horizon.schedule.is_open[stage] else "closed"
    return "; ".join(filter(None, reasons)) or resting


def _for_heat(
    inputs: MpcInputs, solution: Solution, stage: int, heating: float, cooling: float
) -> str | None:
    (low, high), hours = inputs.band[stage], inputs.horizon.schedule
    if heating <= low and cooling >= high:
        return {1: "heating to the band's edge", -1: "cooling to the band's edge"}.get(
            solution.hvac_mode[stage]
        )
    warming = heating > low
    short_of_band = heating <= hours.open_band[stage, 0] if warming else cooling >= hours.open_band[stage, 1]
    if short_of_band and hours.is_open[stage : stage + SOON_STAGES].any():
        return "starting in time for opening"
    if not warming and solution.humidity_ratio[stage : stage + 2].max() > humidity_ratio(
        inputs.settings.limits.dew_point_c - 0.5
    ):
        return "cooling to dry the air"
    cheap = inputs.horizon.price[stage] < inputs.horizon.price[stage:].max()
    return f"storing {'heat' if warming else 'cold'} {'while power is cheap' if cheap else 'ahead of a load'}"


def _for_air(inputs: MpcInputs, solution: Solution, stage: int) -> str | None:
    ahead, soon = inputs.disturbances, slice(stage, stage + SOON_STAGES)
    at_limit = solution.co2 > inputs.co2_max - 5
    smog = solution.dust_excess[stage] > -0.01 and ahead.outdoor_dust[stage] > inputs.settings.limits.pm25
    if solution.ventilation[stage] < ahead.ventilation_min[stage] + 0.02:
        return "least fresh air: it is dirty outside" if smog else None
    if at_limit[stage]:
        return "only the fresh air that CO2 needs: it is dirty outside" if smog else "ventilating for CO2"
    cuts = inputs.horizon.cuts * inputs.horizon.step_s
    coming = (cuts >= cuts[stage]) & (cuts <= cuts[stage] + CROWD_NOTICE_S)
    if (ahead.announced > 0.2 * ahead.co2_generation[coming].max())[coming].any():
        return "ventilating ahead of an expected crowd"
    if solution.dust_excess[soon].max() > -0.01 and not smog:
        return "flushing dust with cleaner outdoor air"
    cooler = ahead.outdoor[stage] < solution.temperature[stage] - 1
    cooler &= inputs.may_free_cool(solution.temperature)[stage]
    warm_later = (solution.temperature[stage:] > inputs.band[stage:, 1] - 0.1).any()
    if cooler and warm_later and solution.hvac_mode[stage] <= 0:
        return "free cooling"
    return "ventilating ahead of a crowd" if at_limit[stage:].any() else "airing the zone"
