"""A meter's bill for the billing period so far, for Grafana.

It is worked out from the stored steps, so it outlasts a restart and is the same in every mode. Days that are
too old for a late reading are kept as totals, and only the others are read again.
"""

from dataclasses import replace

import numpy as np

from edge_agent.control.system import System
from edge_agent.control.tariff import HOUR_S, Bill, bill, billing_period
from edge_agent.control.tariff_settings import DemandCharge
from edge_agent.core.calendar import DAY_S, QUARTER_HOUR_S, Calendar
from edge_agent.core.outlook import OutlookSeries
from edge_agent.storage.steps import Steps

OPEN_S = DAY_S  # after a day's end, readings of it may still come


class RunningBill:
    def __init__(self, system: System, calendar: Calendar, steps: Steps, step_s: int) -> None:
        self._meter, self._calendar, self._steps, self._step_s = system.name, calendar, steps, step_s
        terms = system.meter.tariff
        # A free charge comes first, for the peak over a quarter of an hour at any time.
        self._tariff = terms.model_copy(update={"demand": (DemandCharge(per_kw=0), *(terms.demand or ()))})
        self._closed_days: dict[int, Bill] = {}
        self._last = 0

    def fields(self, now: int, prices: OutlookSeries | None) -> dict[str, float]:
        """Once in each quarter of an hour. Empty at other times, and with no reading in the period."""
        if now // QUARTER_HOUR_S == self._last // QUARTER_HOUR_S:
            return {}
        self._last, start = now, billing_period(self._tariff, self._calendar, now - 1)[0]
        start += -start % self._step_s
        days = {
            first: self._closed_days.get(first) or self._of(first, min(first + DAY_S, now), prices)
            for first in range(start, now, DAY_S)
        }
        self._closed_days = {first: day for first, day in days.items() if first + DAY_S + OPEN_S <= now}
        if not any(day.total or day.periods[0].peak_kw[0] for day in days.values()):
            return {}
        peaks_kw = np.max([day.periods[0].peak_kw for day in days.values()], axis=0)
        charged = np.max([day.periods[0].cost for day in days.values()], axis=0)
        fields = {
            "energy_cost": sum(day.energy + day.fuel for day in days.values()),
            "demand_cost": charged.sum(),
            "peak_kw": peaks_kw[0],
            **{f"peak_{number}_kw": kw for number, kw in enumerate(peaks_kw[1:], 1)},
        }
        span_s = max(QUARTER_HOUR_S // self._step_s, 1) * self._step_s
        if (lately := replace(self._of(now - span_s, now, prices), demand=0)).missing_s < span_s:
            fields["cost_per_h"] = lately.total * HOUR_S / (span_s - lately.missing_s)
        return {name: round(float(value), 3) for name, value in fields.items()}

    def _of(self, start: int, end: int, prices: OutlookSeries | None) -> Bill:
        window = self._steps.window(self._meter, end, (end - start) // self._step_s, self._step_s)
        power_kw = window["power_kw" if window.has("power_kw") else "plant_kw"]
        fuel_kw = window["fuel_kw"] if self._tariff.fuel_per_kwh else None
        per_kwh = prices.at(window.times) if prices else None
        return bill(self._tariff, self._calendar, start, self._step_s, power_kw, fuel_kw, per_kwh)
