"""What a fault adds to the meters, in each step. These are estimates, and leave out demand charges.

Each function takes, last, the time at which the fault began.
"""

import numpy as np

from edge_agent.building.psychrometrics import AIR_KWH_PER_M3_K, LATENT_K_PER_G, humidity_ratio
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import WEATHER
from edge_agent.supervision.faults.evidence import Evidence, mean_of, only
from edge_agent.supervision.faults.latch import Waste

AT_WORK_K = 1.0  # a zone this near a set-point is being held there


def metered(evidence: Evidence, since: int) -> Waste:
    """The meters less the model. A meter with other loads is compared with the last day before the fault."""
    record, meter = evidence.record, evidence.record.places[evidence.record.meter]
    expected_kw = evidence.estimated(record.meter, "expected_kw")
    electric_kw = record.plant_kw - expected_kw
    if np.isnan(record.plant_kw).all():
        electric_kw = _since(evidence, meter["power_kw"] - expected_kw, since)
    return Waste(
        electric_kw, np.nan_to_num(meter["fuel_kw"] - evidence.estimated(record.meter, "expected_fuel_kw"))
    )


def _since(evidence: Evidence, values: Floats, since: int) -> Floats:
    """Less the value at the same time of day, on the last day before `since`."""
    grid = evidence.grid
    earlier = (since - DAY_S + (grid.times - since) % DAY_S - grid.start) // grid.step_s
    return np.asarray(values - only(earlier >= 0, values.take(earlier, mode="clip")))


def of_air(evidence: Evidence, handler: str, extra_flow: Floats, since: int) -> Waste:
    """Heating, cooling and drying outdoor air that nobody needs: ρ·V·ΔT, with water as latent kelvin."""
    system, zones = evidence.system, evidence.system.on_handler(handler)
    kw_per_k = sum(
        evidence.model.zones[name].supply_kw_per_k
        if evidence.model
        else AIR_KWH_PER_M3_K * 3600 * (system.airflow_m3s(name) or np.nan)
        for name in zones
    )
    return_c, outdoor_c = evidence.return_c(handler), evidence.outdoor_c
    indoors = humidity_ratio(return_c, mean_of(evidence.reading(name, "humidity") for name in zones))
    outdoors = humidity_ratio(outdoor_c, evidence.reading(WEATHER, "outdoor_humidity"))
    latent_k = LATENT_K_PER_G * np.nan_to_num(outdoors - indoors).clip(0)
    heated, cooled = np.mean([_at_work(evidence, name) for name in zones], axis=0)
    kw_per_k = kw_per_k * extra_flow.clip(0)
    heating_kw = kw_per_k * heated * (return_c - outdoor_c).clip(0)
    return _bought(
        evidence, zones[0], heating_kw, kw_per_k * (cooled > 0) * (outdoor_c - return_c + latent_k).clip(0)
    )


def of_held(evidence: Evidence, name: str, since: int) -> Waste:
    """The load of holding a zone inside its band: ΔT, times its conductance to outdoors and to the mass."""
    if not evidence.model:
        return Waste(np.nan, np.nan)
    zone, (low, high) = evidence.model.zones[name], evidence.schedule(name).band.T
    air = evidence.estimated(zone.air_handler, "expected_outdoor_air")
    unsettled = np.exp(-(evidence.grid.times - since).clip(0) / 3600 / zone.mass_lag_h)
    conductance = (
        zone.envelope_kw_per_k
        + zone.mass_kw_per_k * (unsettled + (1 - unsettled) * zone.mass_outdoor_share)
        + zone.air_kwh_per_k * (zone.leakage + zone.supply_changes * air)
    )
    # A closed zone would not have drifted all the way to its closed band.
    open_low, open_high = evidence.schedule(name).open_band.T
    low, high, zone_c = (low + open_low) / 2, (high + open_high) / 2, evidence.zone_c(name)
    heated, cooled = _at_work(evidence, name)
    heating_kw, cooling_kw = heated * (zone_c - low).clip(0), cooled * (high - zone_c).clip(0)
    return _bought(evidence, name, conductance * heating_kw, conductance * cooling_kw)


def while_closed(evidence: Evidence, closed: Flags, since: int) -> Waste:
    """All that the plant draws in the closed hours."""
    record = evidence.record
    electric_kw = record.plant_kw
    if np.isnan(electric_kw).all():
        electric_kw = _since(evidence, record.places[record.meter]["power_kw"], since)
    return Waste(electric_kw * closed, 0.0)


def _at_work(evidence: Evidence, name: str) -> tuple[Flags, Flags]:
    """Whether the zone is being heated, and whether it is being cooled."""
    zone_c = evidence.zone_c(name)
    heating, cooling = (evidence.reading(name, f"{mode}_setpoint") for mode in ("heating", "cooling"))
    nearer_heating = ~(zone_c - heating > cooling - zone_c)
    nearer_cooling = ~(zone_c - heating < cooling - zone_c)
    return (zone_c < heating + AT_WORK_K) & nearer_heating, (zone_c > cooling - AT_WORK_K) & nearer_cooling


def _bought(evidence: Evidence, zone: str, heating_kw: Floats, cooling_kw: Floats) -> Waste:
    system, links = evidence.system, evidence.system.links[zone]
    source = system.heat_sources[links.heat_source]
    electric_kw = cooling_kw / system.chillers[links.chiller].cop
    heat_kw = heating_kw / source.rated_efficiency
    return Waste(electric_kw, heat_kw) if source.burns_fuel else Waste(electric_kw + heat_kw, 0.0)
