"""What a stretch of operation cost, and how comfortable it was. Ways of control are compared by these."""

from dataclasses import dataclass

import numpy as np

from edge_agent.building.psychrometrics import dew_point, humidity_ratio
from edge_agent.building.record import Record
from edge_agent.control.schedule import Timetable
from edge_agent.control.system import System
from edge_agent.control.tariff import bill
from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window

COMFORT = {  # each is the time past a limit, weighted by how far past
    "discomfort_kh": "Temperature outside its band, K·h",
    "co2_ppmh": "CO2 over its limit, ppm·h",
    "pm25_ugh": "PM2.5 over its limit, µg/m³·h",
    "damp_kh": "Dew point over its limit, K·h",
}
PEAK_INTERVAL_S = 900


@dataclass(frozen=True)
class Costs:
    """What the plant adds to the station's bills. Demand charges are prorated to the days covered."""

    electricity_kwh: float
    fuel_kwh: float
    energy_cost: float  # of electricity and fuel
    demand_cost: float
    peak_kw: float  # of the whole meter, over a quarter of an hour

    @property
    def total_cost(self) -> float:
        return self.energy_cost + self.demand_cost


def costs(system: System, calendar: Calendar, meter: Window, per_kwh: Floats | None = None) -> Costs:
    """`meter` has `power_kw`, `plant_kw` and perhaps `fuel_kw`. `per_kwh` has day-ahead prices."""
    terms = (system.meter.tariff, calendar, meter.start, meter.step_s)
    plant = bill(*terms, meter["plant_kw"], meter["fuel_kw"], per_kwh)
    whole, others = (
        bill(*terms, power_kw, prorate=True)
        for power_kw in (meter["power_kw"], meter["power_kw"] - meter["plant_kw"])
    )
    hours, width = meter.step_s / 3600, max(PEAK_INTERVAL_S // meter.step_s, 1)
    quarters = meter["power_kw"][: meter.steps // width * width].reshape(-1, width).mean(axis=1)
    return Costs(
        float(np.nansum(meter["plant_kw"])) * hours,
        float(np.nansum(meter["fuel_kw"])) * hours,
        plant.energy + plant.fuel,
        whole.demand - others.demand,
        float(np.fmax.reduce(quarters, initial=0)),
    )


def excesses(system: System, calendar: Calendar, record: Record) -> dict[str, Floats]:
    """For each key of COMFORT, what each step adds to it, shaped (zones, steps). NaN with no reading."""
    rows = []
    for name, zone in system.zones.items():
        window, limits = record.places[name], zone.limits
        hours = Timetable(zone, calendar).schedule(window.times, window.step_s)
        temperature, (low, high) = window["temperature"], hours.band.T
        dew_point_c = dew_point(humidity_ratio(temperature, window["humidity"]))
        over = (
            window["co2"] - limits.co2_ppm,
            window["pm25"] - limits.pm25,
            dew_point_c - limits.dew_point_c,
        )
        rows.append(
            [np.maximum(low - temperature, temperature - high), *(each * hours.is_open for each in over)]
        )
    return dict(zip(COMFORT, np.swapaxes(rows, 0, 1).clip(0) * record.step_h, strict=True))


def comfort(system: System, calendar: Calendar, record: Record) -> dict[str, float]:
    """Each indicator in the zone where it is worst."""
    return {
        key: float(np.nansum(steps, axis=1).max())
        for key, steps in excesses(system, calendar, record).items()
    }
