"""A trial's days: which of them count, and the conditions that each had.

The rule for leaving a day out is the same on both sides, and never looks at the day's cost or comfort.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from edge_agent.building.psychrometrics import enthalpy, humidity_ratio
from edge_agent.building.record import Record
from edge_agent.control.tariff import HOUR_S, step_prices
from edge_agent.control.trial import Conduct, TrialDay
from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.calendar import DAY_S, EPOCH
from edge_agent.core.channels import WEATHER
from edge_agent.core.outlook import OutlookSeries
from edge_agent.core.smoothing import smooth
from edge_agent.core.window import Window
from edge_agent.storage.trials import TrialRecord
from training.diagnosis.faults import FaultySpan
from training.history.system import SystemHistory
from training.savings.twin import bridged

MAX_LOST_S = 7_200  # of a day, to any one cause
BALANCE_C = 15.0  # the base of degree-days
WEATHER_MEMORY_S = 2 * DAY_S


class LeftOut(StrEnum):
    """The first that applies is given."""

    EVENT = "an operator's event"
    OVERRIDE = "the plant did not obey"
    LAPSE = "the agent was stopped, held back or not on trial"
    NO_READINGS = "the meter or the outdoor temperature is missing"
    FAULT = "a sensor or the plant was at fault"
    SETTLING = "settling after a switch"


def scheduled_days(record: TrialRecord, system: str, start: int, end: int) -> list[TrialDay]:
    """The whole days from the system's first on trial to its last. Periods count on through all trials."""
    days: list[TrialDay] = []
    ends = [*(trial.drawn_at for trial in record.trials[1:]), end]
    for trial, until in zip(record.trials, ends, strict=False):
        offset = 2 * (days[-1].period // 2 + 1) if days else 0
        whole = (day for day in trial.days(start, end) if start <= day.start and day.end <= min(until, end))
        days += [day._replace(period=day.period + offset) for day in whole]
    tallied = [index for index, day in enumerate(days) if (system, day.start) in record.seconds]
    return days[tallied[0] : tallied[-1] + 1] if tallied else []


def why_left_out(
    day: TrialDay, seconds: Mapping[Conduct, int], readings: Sequence[Window], faults: Sequence[FaultySpan]
) -> LeftOut | None:
    """Every series of `readings` is needed."""
    length_s = day.end - day.start
    parts = [window.between(day.start, day.end) for window in readings]
    read_s = min(np.isfinite(part[name]).sum() * part.step_s for part in parts for name in part.series)
    lost_s = {
        LeftOut.EVENT: seconds.get(Conduct.EVENT, 0),
        LeftOut.OVERRIDE: seconds.get(Conduct.OVERRIDDEN, 0),
        LeftOut.LAPSE: length_s - seconds.get(Conduct.FOLLOWED, 0),
        LeftOut.NO_READINGS: length_s - read_s,
        LeftOut.FAULT: max(
            (min(each.end, day.end) - max(each.start, day.start) for each in faults), default=0
        ),
        LeftOut.SETTLING: length_s * day.is_settling,
    }
    return next((cause for cause, lost in lost_s.items() if lost > MAX_LOST_S), None)


@dataclass(frozen=True)
class Daily:
    """Turns series into one value for each of `days`."""

    history: SystemHistory
    days: Sequence[TrialDay]
    prices: OutlookSeries | None

    @property
    def is_agents(self) -> Flags:
        return np.array([day.is_agents for day in self.days])

    @property
    def is_workday(self) -> Flags:
        return self.history.calendar.is_workday(np.array([(day.date - EPOCH).days for day in self.days]))

    def parts(self, window: Window) -> list[Window]:
        return [window.between(day.start, day.end) for day in self.days]

    def means(self, grid: Window, values: Floats) -> Floats:
        whole = bridged(values)
        return np.array([whole[first:end].mean() for first, end in self._steps(grid)])

    def per_kwh(self, window: Window) -> Floats | None:
        return self.prices.at(window.times) if self.prices else None

    def costs(self, grid: Window, power_kw: Floats, fuel_kw: Floats | None = None) -> Floats:
        """Of the energy alone."""
        tariff = self.history.system.meter.tariff
        price = step_prices(
            tariff, self.history.calendar, grid.start, grid.step_s, grid.steps, self.per_kwh(grid)
        )
        per_h = price * bridged(power_kw) + (
            0 if fuel_kw is None else (tariff.fuel_per_kwh or 0) * bridged(fuel_kw)
        )
        return np.asarray(
            np.array([per_h[first:end].sum() for first, end in self._steps(grid)]) * grid.step_s / HOUR_S
        )

    def _steps(self, grid: Window) -> list[list[int]]:
        """Each day's first step, and the one after its last."""
        return list(np.searchsorted(grid.times, [(day.start, day.end) for day in self.days]).tolist())


def conditions(daily: Daily, record: Record, reference_costs: Floats | None) -> Floats:
    """(days, kinds): weather, crowds and prices, and what the building model makes of them."""
    grid, outdoor_c = record.grid, bridged(record.held(WEATHER, "outdoor_temperature"))
    usual_cost = max(np.abs(daily.costs(grid, np.ones(grid.steps))).mean(), 1e-9)  # of a kW for a day
    in_kelvin = [
        daily.costs(grid, (outdoor_c - BALANCE_C).clip(0)) / usual_cost,
        daily.costs(grid, (BALANCE_C - outdoor_c).clip(0)) / usual_cost,
        daily.means(grid, smooth(outdoor_c, WEATHER_MEMORY_S / grid.step_s)),
    ]
    # One scale for these, so that a few cold hours in a summer do not count as much as its heat.
    columns = list(np.array(in_kelvin) / max(np.std(in_kelvin, axis=1).max(), 1e-9))
    others = [
        daily.means(grid, enthalpy(outdoor_c, humidity_ratio(outdoor_c, grid["outdoor_humidity"]))),
        _crowds(daily, record),
        *([] if reference_costs is None else [reference_costs]),
    ]
    return np.column_stack([*columns, *(each / max(each.std(), 1e-9) for each in others)])


def _crowds(daily: Daily, record: Record) -> Floats:
    """The counts, or else whether it is a working day."""
    zones = [record.places[name] for name in daily.history.system.zones]
    for counter in ("passengers", "occupancy"):
        if counts := [bridged(zone[counter]) for zone in zones if zone.has(counter)]:
            return daily.costs(record.grid, np.sum(counts, axis=0))
    return daily.is_workday.astype(float)
