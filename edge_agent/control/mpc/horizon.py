"""Cuts the two days ahead into stages: a quarter of an hour at first, then ever longer ones.

No stage straddles an opening, a closing, the edge of a demand charge's hours or of a billing period. None
straddles a change of price either, unless prices change so often that their means must serve.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.control.schedule import Schedule, Timetable
from edge_agent.control.tariff import billing_period, demand_rates, prices
from edge_agent.control.tariff_settings import Tariff
from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.outlook import OutlookSeries

LOOK_AHEAD_S = 2 * DAY_S  # the second day gives a value to the heat stored at the end of the first
MIN_FIRST_S = 600  # a fan that corrected each error within one step would hunt
READY_S = 900  # how long before opening a zone is ready, since its plant takes time to follow
STAGE_UNTIL_S = {900: 2700, 1800: 7200, 3600: 28_800, 7200: 72_000, 21_600: LOOK_AHEAD_S}  # length: lead
PRICES_UNTIL_S, MAX_PRICE_CUTS = 30 * 3600, 14
RUN_UP_S = 1800  # the last stretch before opening is a stage of its own


@dataclass(frozen=True)
class Horizon:
    """`times` has the start of every step, and `cuts` the index of each stage's first step."""

    step_s: int
    times: Ints
    cuts: Ints
    hours: Floats
    price: Floats  # of a kWh
    demand_rates: Floats  # (charges, stages)
    in_next_period: Flags  # of billing
    schedules: Mapping[str, Schedule]  # by zone

    def mean(self, steps: Floats) -> Floats:
        return np.asarray(np.add.reduceat(steps, self.cuts) * (self.step_s / 3600) / self.hours)

    def highest(self, steps: Floats) -> Floats:
        return np.asarray(np.maximum.reduceat(steps, self.cuts))

    def spread(self, stages: Floats) -> Floats:
        return np.repeat(stages, np.diff(self.cuts, append=self.times.size))

    @cached_property
    def mean_price(self) -> float:
        return float(np.average(np.abs(self.price), weights=self.hours)) or 1.0


def horizon(
    tariff: Tariff,
    calendar: Calendar,
    timetables: Mapping[str, Timetable],
    now: int,
    step_s: int,
    day_ahead: OutlookSeries | None = None,
) -> Horizon:
    times = np.arange(now, now + LOOK_AHEAD_S, step_s, dtype=np.int64)
    steps = {name: each.schedule(times, step_s + READY_S) for name, each in timetables.items()}
    price, rates = _prices(tariff, calendar, times, day_ahead), demand_rates(tariff, calendar, times)
    in_next_period = times >= billing_period(tariff, calendar, now)[1]
    facts = [rates.T, in_next_period]
    facts += [
        column
        for each in steps.values()
        for column in (each.is_open, each.band, each.may_heat, each.may_cool)
    ]
    cut, lead = _changes(np.column_stack(facts)), times - now
    repriced = _changes(price[:, None]) & (lead <= PRICES_UNTIL_S)
    cut |= repriced & (repriced.sum() <= MAX_PRICE_CUTS)
    cut[0] = True
    for each in steps.values():
        opening = np.flatnonzero(np.diff(each.is_open.astype(int)) > 0)[:1] + 1
        cut[np.maximum(opening - RUN_UP_S // step_s, 0)] = True
        cut[np.minimum(opening + max(READY_S // step_s, 1), times.size - 1)] = True
    local = calendar.local(times)
    for length_s, until_s in STAGE_UNTIL_S.items():
        cut |= (local % length_s < step_s) & (lead <= until_s) & (lead >= MIN_FIRST_S)
    cuts = np.flatnonzero(cut)
    lengths = np.diff(cuts, append=times.size)
    schedules = {name: each.at(cuts) for name, each in steps.items()}
    mean_price = np.add.reduceat(price, cuts) / lengths
    return Horizon(
        step_s,
        times,
        cuts,
        lengths * step_s / 3600,
        mean_price,
        rates[:, cuts],
        in_next_period[cuts],
        schedules,
    )


def _changes(table: Floats) -> Flags:
    return np.asarray((np.diff(table, axis=0, prepend=table[:1]) != 0).any(axis=1))


def _prices(tariff: Tariff, calendar: Calendar, times: Ints, day_ahead: OutlookSeries | None) -> Floats:
    """Day-ahead prices as far as they are published, then those of a day or two before, then the tariff's."""
    price = prices(tariff, calendar, times)
    for days_before in (2, 1, 0) if day_ahead else ():
        published = day_ahead.at(times - days_before * DAY_S) if day_ahead else price
        price = np.where(np.isnan(published), price, published)
    return price
