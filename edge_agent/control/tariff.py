"""What power costs under a tariff. The optimiser, the reports and the benchmarks all price it here.

    energy = Σ over steps of price · kW · hours
    demand = Σ over billing periods and charges of per_kw · season's share · peak kW

A peak is the highest mean over an interval of the local clock, such as 10:00 to 10:15, that starts in the
charge's hours. The season's share is the part of the billing period that lies in the charge's season, so a
period in which summer begins pays a part of the winter charge and a part of the summer charge.
"""

from bisect import bisect_right
from calendar import monthrange
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from math import gcd
from zoneinfo import ZoneInfo

import numpy as np

from edge_agent.control.spans import DAY_MINUTES, WEEKDAYS, span_minutes
from edge_agent.control.tariff_settings import DemandCharge, Tariff, When
from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S, EPOCH, QUARTER_HOUR_S, Calendar
from edge_agent.core.errors import ConfigError

HOUR_S = 3_600


@dataclass(frozen=True)
class PeriodPeaks:
    """One billing period. The arrays have one value for each demand charge."""

    start: int
    end: int
    peak_kw: Floats
    cost: Floats


@dataclass(frozen=True)
class Bill:
    """Money, in the tariff's currency. Steps with no reading cost nothing, and `missing_s` counts them."""

    energy: float
    demand: float
    fuel: float
    periods: tuple[PeriodPeaks, ...]
    missing_s: int

    @property
    def total(self) -> float:
        return self.energy + self.demand + self.fuel


def prices(tariff: Tariff, calendar: Calendar, times: Ints) -> Floats:
    """The price of a kWh in the steps that start at `times`."""
    clock = _LocalTimes(tariff, calendar, times)
    hour = clock.minute // 60
    resting = np.take(tariff.rest_day_per_kwh or tariff.per_kwh, hour)
    price = np.where(clock.day_is["working"][clock.day], np.take(tariff.per_kwh, hour), resting)
    for period in reversed(tariff.periods):
        price[clock.within([period])] = period.per_kwh
    return price


def demand_rates(tariff: Tariff, calendar: Calendar, times: Ints) -> Floats:
    """(charges, times): what a kW of peak costs in that billing period, or 0 where it is not measured."""
    rates = np.zeros((len(tariff.demand or ()), times.size))
    if not tariff.demand or not times.size:
        return rates
    for start, end in _billing_periods(tariff, calendar, int(times.min()), int(times.max()) + 1):
        weights = _weights(tariff.demand, calendar, (start, end), (start, end))
        rates[:, (times >= start) & (times < end)] = weights[:, None]
    clock = _LocalTimes(tariff, calendar, times)
    measured = [clock.within(charge.measured, charge.interval_minutes) for charge in tariff.demand]
    return np.where(measured, rates, 0.0)


def billing_period(tariff: Tariff, calendar: Calendar, time: int) -> tuple[int, int]:
    """The Unix start and end of the period that holds `time`. Periods begin at local midnight."""
    zone = ZoneInfo(calendar.timezone)
    today, dates = datetime.fromtimestamp(time, zone).date(), tariff.billing_dates
    after = bisect_right(dates, today)
    if 0 < after < len(dates):
        ends = dates[after - 1], dates[after]
    else:
        # Beyond the listed dates, periods go on monthly from the nearest one.
        day = dates[max(after - 1, 0)].day if dates else tariff.billing_day
        month = today.year * 12 + today.month - 1
        month -= today < _day_in_month(month, day)
        ends = _day_in_month(month, day), _day_in_month(month + 1, day)
    start, end = (int(datetime(end.year, end.month, end.day, tzinfo=zone).timestamp()) for end in ends)
    return start, end


def peaks(tariff: Tariff, calendar: Calendar, start: int, step_s: int, power_kw: Floats) -> Floats:
    """(charges,): the highest mean kW of a complete interval in each charge's hours, or 0 if there is none.

    An interval with a missing step is not complete. Billing periods are not told apart.
    """
    span = start, start + power_kw.size * step_s
    return np.asarray(_peaks_by_span(tariff, calendar, start, step_s, power_kw, [span])[0])


def bill(
    tariff: Tariff,
    calendar: Calendar,
    start: int,
    step_s: int,
    power_kw: Floats,
    fuel_kw: Floats | None = None,
    per_kwh: Floats | None = None,
    prorate: bool = False,
) -> Bill:
    """What the steps from `start` cost. `per_kwh` replaces the tariff's price where it is not NaN.

    Each billing period that the steps touch pays its whole demand charges. With `prorate`, it pays for
    the part of it that the steps cover.
    """
    end, hours = start + power_kw.size * step_s, step_s / HOUR_S
    price = step_prices(tariff, calendar, start, step_s, power_kw.size, per_kwh)
    fuel_kwh = 0.0 if fuel_kw is None else float(np.nansum(fuel_kw)) * hours
    if fuel_kwh and tariff.fuel_per_kwh is None:
        raise ConfigError("fuel was burnt, but the tariff has no price for it; set fuel_per_kwh")

    spans = list(_billing_periods(tariff, calendar, start, end))
    peaks_kw = _peaks_by_span(tariff, calendar, start, step_s, power_kw, spans)
    periods = []
    for span, peak_kw in zip(spans, peaks_kw, strict=True):
        weights = _weights(tariff.demand or (), calendar, span, (start, end) if prorate else span)
        periods.append(PeriodPeaks(*span, peak_kw, weights * peak_kw))
    return Bill(
        energy=float(np.nansum(price * power_kw)) * hours,
        demand=float(sum(period.cost.sum() for period in periods)),
        fuel=fuel_kwh * (tariff.fuel_per_kwh or 0.0),
        periods=tuple(periods),
        missing_s=int(np.isnan(power_kw).sum()) * step_s,
    )


def step_prices(
    tariff: Tariff, calendar: Calendar, start: int, step_s: int, steps: int, per_kwh: Floats | None = None
) -> Floats:
    """What `bill` charges for a kWh in each step."""
    price = _mean_prices(tariff, calendar, start, step_s, steps)
    return price if per_kwh is None else np.where(np.isnan(per_kwh), price, per_kwh)


class _LocalTimes:
    """Times as a tariff sees them. `day` indexes `dates` and the arrays of `day_is`."""

    def __init__(self, tariff: Tariff, calendar: Calendar, times: Ints) -> None:
        local = calendar.local(times)
        self.minute = local % DAY_S // 60
        days, self.day = np.unique(local // DAY_S, return_inverse=True)
        self.dates = [EPOCH + timedelta(days=day) for day in days.tolist()]
        weekday = calendar.weekday(days)
        if tariff.holidays is None:
            holiday, working = calendar.is_holiday(days), calendar.is_workday(days)
        else:
            holiday = np.array([day in tariff.holidays for day in self.dates], bool)
            working = (weekday < 5) & ~holiday
        self.day_is = {name: weekday == number for number, name in enumerate(WEEKDAYS)}
        self.day_is |= {"working": working, "rest": ~working, "holiday": holiday}

    def within(self, windows: Sequence[When], interval_minutes: int = 1) -> Flags:
        """Whether each time's interval starts in any of the windows."""
        inside = np.zeros(self.minute.shape, bool)
        for when in windows:
            days = np.array([when.in_season(day) for day in self.dates], bool)
            if when.days:
                days &= np.any([self.day_is[kind] for kind in when.days], axis=0)
            if days.any():
                inside |= days[self.day] & _minutes(when.hours, interval_minutes)[self.minute]
        return inside


@lru_cache(maxsize=1024)
def _minutes(hours: tuple[str, ...], interval_minutes: int) -> Flags:
    """For each minute of the day, whether its interval starts in the hours."""
    inside = np.zeros(DAY_MINUTES, bool)
    for text in hours:
        inside[np.arange(*span_minutes(text)) % DAY_MINUTES] = True
    return np.repeat(inside[::interval_minutes], interval_minutes)


def _mean_prices(tariff: Tariff, calendar: Calendar, start: int, step_s: int, steps: int) -> Floats:
    """Each step's price, averaged over its parts if the price can change inside a step."""
    changes = (minute * 60 for when in tariff.periods for text in when.hours for minute in span_minutes(text))
    part_s = gcd(start, step_s, QUARTER_HOUR_S, *changes)
    parts = step_s // part_s
    times = start + part_s * np.arange(steps * parts, dtype=np.int64)
    return np.asarray(prices(tariff, calendar, times).reshape(steps, parts).mean(axis=1))


def _day_in_month(month: int, day: int) -> date:
    """`month` counts from January of year 0. A short month gives its last day."""
    year, month = divmod(month, 12)
    return date(year, month + 1, min(day, monthrange(year, month + 1)[1]))


def _billing_periods(tariff: Tariff, calendar: Calendar, start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        period = billing_period(tariff, calendar, start)
        yield period
        start = period[1]


def _weights(
    charges: Sequence[DemandCharge], calendar: Calendar, period: tuple[int, int], paid: tuple[int, int]
) -> Floats:
    """(charges,): per_kw times the share of the period's days that lie in the season and in `paid`."""
    (first, end), (paid_from, paid_to) = calendar.local(np.array([period, paid], np.int64)) / DAY_S
    days = np.arange(int(first), int(end))
    paid_days = np.clip(paid_to - days, 0, 1) - np.clip(paid_from - days, 0, 1)
    dates = [EPOCH + timedelta(days=day) for day in days.tolist()]
    weights = np.zeros(len(charges))
    for row, charge in enumerate(charges):
        in_season = np.any([[when.in_season(day) for day in dates] for when in charge.measured], axis=0)
        weights[row] = charge.per_kw * (paid_days[in_season].sum() / days.size)
    return weights


def _peaks_by_span(
    tariff: Tariff,
    calendar: Calendar,
    start: int,
    step_s: int,
    power_kw: Floats,
    spans: Sequence[tuple[int, int]],
) -> Floats:
    """(spans, charges), in kW."""
    charges = tariff.demand or ()
    found = np.zeros((len(spans), len(charges)))
    for interval_s in {charge.interval_s for charge in charges}:
        times, means = _interval_means(calendar, start, step_s, power_kw, interval_s)
        clock, rows = _LocalTimes(tariff, calendar, times), np.searchsorted(times, spans)
        for column, charge in enumerate(charges):
            if charge.interval_s == interval_s:
                measured = np.where(clock.within(charge.measured), means, 0.0)
                found[:, column] = [measured[first:end].max(initial=0.0) for first, end in rows]
    return found


def _interval_means(
    calendar: Calendar, start: int, step_s: int, power_kw: Floats, interval_s: int
) -> tuple[Ints, Floats]:
    """The start and the mean kW of each complete interval. Power is constant within a step."""
    skipped_s = int(-calendar.local(np.array([start], np.int64))[0] % interval_s)
    part_s = gcd(skipped_s, step_s, interval_s)
    parts = np.repeat(power_kw, step_s // part_s)[skipped_s // part_s :]
    intervals = parts.size // (width := interval_s // part_s)
    means = parts[: intervals * width].reshape(intervals, width).mean(axis=1)
    times = start + skipped_s + interval_s * np.arange(intervals, dtype=np.int64)
    return times[~np.isnan(means)], means[~np.isnan(means)]
