"""Says why a stage is planned as it is, from which limits bind then and soon after."""

from edge_agent.building.parameters import DUSTS
from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.control.mpc.inputs import MpcInputs
from edge_agent.control.mpc.problem import Solution
from edge_agent.core.arrays import Interval

SOON_STAGES = 6
CROWD_NOTICE_S = 7200


def reason(inputs: MpcInputs, solution: Solution, name: str, stage: int, setpoints: Interval) -> str:
    reasons = [_for_heat(inputs, solution, name, stage, setpoints), _for_air(inputs, solution, name, stage)]
    resting = "minimum fresh air" if inputs.horizon.schedules[name].is_open[stage] else "closed"
    return "; ".join(filter(None, reasons)) or resting


def _for_heat(
    inputs: MpcInputs, solution: Solution, name: str, stage: int, setpoints: Interval
) -> str | None:
    zone, hours, (low, high) = solution.zones[name], inputs.horizon.schedules[name], inputs.bands[name][stage]
    if not zone.hvac_mode[stage]:
        return (
            "coasting to hold the meter's peak" if solution.at_peak[stage] and hours.is_open[stage] else None
        )
    warming, (heating, cooling) = zone.hvac_mode[stage] > 0, setpoints
    if heating <= low if warming else cooling >= high:
        return f"{'heating' if warming else 'cooling'} to the band's edge"
    short_of_band = heating <= hours.open_band[stage, 0] if warming else cooling >= hours.open_band[stage, 1]
    if short_of_band and hours.is_open[stage : stage + SOON_STAGES].any():
        return "starting in time for opening"
    stored = "heat" if warming else "cold"
    if solution.at_peak[stage:].any():
        return f"storing {stored} to lower the meter's peak"
    damp = humidity_ratio(inputs.zones[name].settings.limits.dew_point_c - 0.5)
    if (
        not warming
        and "humidity_ratio" in zone.state.levels
        and zone.state.levels["humidity_ratio"][stage : stage + 2].max() > damp
    ):
        return "cooling to dry the air"
    cheap = inputs.horizon.price[stage] < inputs.horizon.price[stage:].max()
    return f"storing {stored} {'while power is cheap' if cheap else 'ahead of a load'}"


def _for_air(inputs: MpcInputs, solution: Solution, name: str, stage: int) -> str | None:
    handler, zone = inputs.model.zones[name].air_handler, solution.zones[name]
    air, stages, limits = (
        inputs.disturbances.air[name],
        inputs.disturbances.stages,
        inputs.zones[name].settings.limits,
    )
    dusty = [
        zone.state.levels[dust][stage : stage + SOON_STAGES] > 0.99 * getattr(limits, dust)
        for dust in DUSTS
        if dust in zone.state.levels
    ]
    smog = any(each[0] for each in dusty) and stages.outdoor["pm25"][stage] > limits.pm25
    if solution.ventilation[handler][stage] < air.ventilation_min[stage] + 0.02:
        return "least fresh air: it is dirty outside" if smog else None
    at_limit = {
        each: solution.zones[each].state.levels.get("co2", 0.0) > inputs.disturbances.air[each].co2_max - 5
        for each in inputs.model.served_by(handler)
    }
    if at_limit[name][stage]:
        return "only the fresh air that CO2 needs: it is dirty outside" if smog else "ventilating for CO2"
    if neighbours := [each for each, flags in at_limit.items() if flags[stage]]:
        return f"ventilating for CO2 in {neighbours[0]}"
    lead_s = (inputs.horizon.cuts - inputs.horizon.cuts[stage]) * inputs.horizon.step_s
    coming = (lead_s >= 0) & (lead_s <= CROWD_NOTICE_S)
    if (air.announced > 0.2 * stages.zones[name].crowd[coming].max())[coming].any():
        return "ventilating ahead of an expected crowd"
    if any(each.any() for each in dusty) and not smog:
        return "flushing dust with cleaner outdoor air"
    cooler = stages.outdoor_c[stage] < zone.state.temperature[stage] - 1
    warm_later = (zone.state.temperature[stage:] > inputs.bands[name][stage:, 1] - 0.1).any()
    if (
        cooler
        and warm_later
        and zone.hvac_mode[stage] <= 0
        and inputs.may_free_cool(name, zone.state.temperature)[stage]
    ):
        return "free cooling"
    return (
        "ventilating ahead of a crowd"
        if any(flags[stage:].any() for flags in at_limit.values())
        else "airing the zone"
    )
