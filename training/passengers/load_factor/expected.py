"""A timetable's passengers, as they reach the hall before each departure."""

import re
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from edge_agent.forecasting.passengers.expected import name_key
from training.passengers.expected import STEP_S, Place
from training.passengers.inputs import amounts, parse_day
from training.passengers.load_factor.choices import Days
from training.passengers.load_factor.trains import ATTRIBUTES, LOAD_FACTOR_NAMES, read_load_factors
from training.tabular.tables import Table

MAX_SEATS = 10_000


@dataclass(frozen=True)
class Service:
    """What the command line adds to a timetable."""

    first: str | None
    last: str | None
    days: Days
    seats: int | None
    share: float
    lead_min: int


def boarding_steps(table: Table, place: Place, service: Service) -> tuple[Ints, Ints, Floats]:
    """Each step's start, in UTC and on the local clock, and its entries."""
    table = _of_zone(table, place.zone)
    name = table.require("departure", *ATTRIBUTES["departure"])
    clock, passengers = _filled(table, name, table.clock(name)), _passengers(table, service)
    dated = _dates(table, name)
    days = _running_days(table, dated, place, service)
    times, local = place.steps(int(days[0]) - 1, int(days[-1]) + 1)
    slots = np.clip(clock, 0, 2 * DAY_S - 1).astype(np.int64) // STEP_S * STEP_S
    leaving, wall = np.zeros(len(times)), np.maximum.accumulate(local)  # an hour that comes twice counts once
    for day in days:
        rows = np.ones(len(table), bool) if dated is None else dated == day
        np.add.at(leaving, np.searchsorted(wall, day * DAY_S + slots[rows]), passengers[rows])
    # Arrivals rise from the start of the lead to its middle, and die away before the departure's step.
    ahead = np.arange(max(round(service.lead_min * 60 / STEP_S), 1)) + 1
    curve = np.minimum(ahead, ahead[::-1])
    entries = np.correlate(np.append(leaving[1:], np.zeros(len(curve))), curve / curve.sum())
    return times, local, np.asarray(entries, float)


def _of_zone(table: Table, zone: str) -> Table:
    if not (name := table.find("zone")):
        return table
    mine = np.array([name_key(text) == name_key(zone) for text in table.text(name)])
    if not mine.any():
        raise HistoryError(f"{table.origin}: no train has {zone!r} in column {name!r}; check --zone")
    return table.where(mine)


def _dates(table: Table, departure: str) -> Ints | None:
    """Each train's day, from a column of its own or from its departure; None if it runs every day."""
    if name := table.find("date", "service date", "日期"):
        return table.dates(name)
    return table.dates(departure) if re.match(r"2\d{3}-", table.text(departure)[0]) else None


def _passengers(table: Table, service: Service) -> Floats:
    """Seats, times the load factor, times the share of them who board here."""
    name = table.find("predicted_load_factor") or table.find("load_factor", *LOAD_FACTOR_NAMES)
    if not name:
        raise HistoryError(
            f"{table.origin}: has no predicted_load_factor; run edge-train load-factor predict on it"
        )
    passengers = _filled(table, name, read_load_factors(table, name))
    for names, most, usual in (
        (("seats", "capacity", "定员", "座位数"), MAX_SEATS, service.seats),
        (("boarding_share",), 1, service.share),
    ):
        column = table.find(*names)
        if not column and usual is None:
            raise HistoryError(f"{table.origin}: has no seats column; add one, or give --seats")
        values = amounts(table, column, most) if column else np.full(len(table), np.nan)
        values = np.where(np.isnan(values), np.nan if usual is None else usual, values)
        passengers = passengers * _filled(table, column or "", values)
    return passengers


def _filled(table: Table, name: str, values: Floats) -> Floats:
    if np.isnan(values).any():
        raise table.fault(int(np.isnan(values).argmax()), name, "has no value; fill it or delete the row")
    return values


def _running_days(table: Table, dated: Ints | None, place: Place, service: Service) -> Ints:
    if dated is not None:
        first = parse_day(service.first) if service.first else int(dated.min())
        last = parse_day(service.last) if service.last else int(dated.max())
    elif service.first:
        first, last = parse_day(service.first), parse_day(service.last or service.first)
    else:
        raise HistoryError(
            f"{table.origin}: has no date column; say when the trains run with --from and --to"
        )
    days = place.days(first, last)
    if service.days is not Days.ALL:
        days = days[place.calendar.is_workday(days) == (service.days is Days.WORKING)]
    if not days.size:
        raise HistoryError(
            f"{table.origin}: --days {service.days} leaves none of the dates; widen --from and --to"
        )
    return days
