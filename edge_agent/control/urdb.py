"""Turns a rate from OpenEI's Utility Rate Database (URDB) into the keys of a tariff.

URDB lists rates by period, and gives the period of each hour in two grids of 12 months by 24 hours, one
for weekdays and one for weekends. Each period becomes the hours, days and months in which it applies.
Whatever would change the price of a plan but cannot be held is refused, and never dropped.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from edge_agent.control.spans import WEEKDAYS
from edge_agent.core.schema import Strict, explain

MAX_BYTES = 5_000_000
DEMAND_UNIT_KEYS = ("demandunits", "demandrateunit", "flatdemandunit")
RATCHET_KEYS = ("lookbackpercent", "demandratchetpercentage")
# Charges that no plan moves. They are named by `edge-agent check`.
LEFT_OUT = {
    "fixedchargefirstmeter": "the fixed charge",
    "fixedmonthlycharge": "the fixed charge",
    "mincharge": "the minimum charge",
    "minmonthlycharge": "the minimum charge",
    "annualmincharge": "the minimum charge",
    "demandreactivepowercharge": "the charge for reactive power",
}
NOTE_KEYS = ("energyattrs", "demandattrs")
STATE_PRICES = "state the prices that the station pays with per_kwh and periods, beside urdb"
STATE_DEMAND = "state the charges that the station pays with demand, beside urdb"

Table = dict[str, Any]
Index = Annotated[int, Field(ge=0)]
Day = Annotated[list[Index], Field(min_length=24, max_length=24)]
Grid = Annotated[list[Day], Field(min_length=12, max_length=12)]


class _Tier(Strict):
    rate: float | None = None
    adj: float | None = None
    max: float | None = None
    unit: str | None = None
    sell: float | None = None  # a station's meter only imports


Structure = list[list[_Tier]]


class _Energy(Strict):
    model_config = ConfigDict(extra="ignore")

    energyratestructure: Structure
    energyweekdayschedule: Grid
    energyweekendschedule: Grid
    fueladjustmentsmonthly: list[float] = Field([0.0] * 12, min_length=12, max_length=12)


class _Demand(Strict):
    model_config = ConfigDict(extra="ignore")

    demandratestructure: Structure | None = None
    demandweekdayschedule: Grid | None = None
    demandweekendschedule: Grid | None = None
    flatdemandstructure: Structure | None = None
    flatdemandmonths: list[Index] | None = Field(None, min_length=12, max_length=12)
    coincidentratestructure: Structure = Field([])
    demandwindow: int = 15
    demandunits: str = "kW"
    demandrateunit: str = "kW"
    flatdemandunit: str = "kW"
    lookbackpercent: float = 0
    demandratchetpercentage: list[float] | float = 0


def with_urdb(keys: Table, path: Path) -> Table:
    """A tariff's table, filled in from the file. Prices or demand charges in the table replace the file's."""
    try:
        rate = _read(path)
        left_out = dict.fromkeys(name for key, name in LEFT_OUT.items() if rate.get(key))
        left_out |= {f"the notes in {key}": None for key in NOTE_KEYS if key in rate}
        found: Table = {"left_out": list(left_out)}
        if not keys.keys() & {"per_kwh", "rest_day_per_kwh", "periods"}:
            found |= _prices(_Energy.model_validate(rate))
        if "demand" not in keys:
            found["demand"] = _demand_charges(_Demand.model_validate(rate))
    except ValidationError as error:
        raise ValueError(f"{path}: not a URDB rate: {explain(error)[:500]}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return found | keys


def _read(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"larger than {MAX_BYTES:,} bytes; download the station's rate alone")
        found = json.loads(content)
    except OSError as error:
        raise ValueError(f"{error.strerror}; urdb is a path from the config's folder") from None
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text; save it as UTF-8") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}; download it again") from None
    rates = found.get("items", found) if isinstance(found, dict) else found
    if isinstance(rates, list) and len(rates) != 1:
        raise ValueError(f"holds {len(rates)} rates; download the station's rate alone, with getpage=LABEL")
    rate = rates[0] if isinstance(rates, list) else rates
    # The API's versions differ in the case of some keys, and some writers fill absent keys with null.
    pairs = rate.items() if isinstance(rate, dict) else ()
    rate = {key.lower(): value for key, value in pairs if value not in (None, "", [])}
    if not any(key.endswith("structure") for key in rate):
        raise ValueError("holds no rate structure; download it from the utility_rates API with detail=full")
    return rate


def _prices(energy: _Energy) -> Table:
    def grid(periods: list[list[int]]) -> list[list[float]]:
        used = {period for day in periods for period in day}
        rates = _rates("energyratestructure", energy.energyratestructure, used, "kWh", STATE_PRICES)
        months = zip(periods, energy.fueladjustmentsmonthly, strict=True)
        return [[rates[period] + adjustment for period in day] for day, adjustment in months]

    windows = _windows(grid(energy.energyweekdayschedule), grid(energy.energyweekendschedule))
    usual, *others = windows
    periods = [{"per_kwh": price, **when} for price in others for when in windows[price]]
    return {"per_kwh": usual, "periods": periods}


def _demand_charges(demand: _Demand) -> list[Table] | None:
    _refuse_other_demand_rules(demand)
    if not (demand.flatdemandstructure or demand.demandratestructure):
        return None
    flat = [[period] * 24 for period in demand.flatdemandmonths or ()]
    charges = []
    for key, weekdays, weekends in (
        ("flatdemandstructure", flat, flat),
        ("demandratestructure", demand.demandweekdayschedule, demand.demandweekendschedule),
    ):
        if not (structure := getattr(demand, key)):
            continue
        if not (weekdays and weekends):
            raise ValueError(f"{key} does not say in which months or hours it applies; {STATE_DEMAND}")
        windows = _windows(weekdays, weekends)
        for period, per_kw in _rates(key, structure, set(windows), "kW", STATE_DEMAND).items():
            if per_kw < 0:
                raise ValueError(f"{key} has a credit for each kW in period {period}; {STATE_DEMAND}")
            if per_kw > 0:
                minutes = demand.demandwindow or 15
                charges.append({"per_kw": per_kw, "interval_minutes": minutes, "windows": windows[period]})
    return charges


def _refuse_other_demand_rules(demand: _Demand) -> None:
    for key in RATCHET_KEYS:
        shares = getattr(demand, key)
        if any(shares) if isinstance(shares, list) else shares:
            raise ValueError(f"{key} is a ratchet, which bills a peak again in later months; {STATE_DEMAND}")
    if any(tier.rate or tier.adj for tiers in demand.coincidentratestructure for tier in tiers):
        raise ValueError(f"coincidentratestructure bills the load at the grid's own peak; {STATE_DEMAND}")
    for key in DEMAND_UNIT_KEYS if demand.flatdemandstructure or demand.demandratestructure else ():
        if (unit := getattr(demand, key)).strip().lower() != "kw":
            raise ValueError(f"{key} is {unit!r}, and only kW can be priced; {STATE_DEMAND}")
    if demand.demandwindow and (demand.demandwindow < 0 or 60 % demand.demandwindow):
        raise ValueError(f"demandwindow is {demand.demandwindow} minutes, which does not divide an hour")


def _rates(key: str, structure: Structure, used: set[int], unit: str, remedy: str) -> dict[int, float]:
    """The one price of each period that is used."""
    rates = {}
    for period in sorted(used):
        tiers = structure[period] if period < len(structure) else []
        if not tiers or any(tier.rate is None and tier.adj is None for tier in tiers):
            raise ValueError(f"{key} has no rate for period {period}; {remedy}")
        prices = {round((tier.rate or 0.0) + (tier.adj or 0.0), 12) for tier in tiers}
        if len(prices) > 1:
            raise ValueError(f"{key} has tiers in period {period}, whose price depends on use; {remedy}")
        # For energy, units such as "kWh daily" and "kWh/kW" describe the tiers' limits, not the price.
        named = {(tier.unit or unit).strip().lower() for tier in tiers}
        if not all(name.startswith("kwh") if unit == "kWh" else name == "kw" for name in named):
            raise ValueError(f"{key} is not priced by the {unit} in period {period}; {remedy}")
        rates[period] = prices.pop()
    return rates


def _windows(weekdays: Sequence[Sequence[Any]], weekends: Sequence[Sequence[Any]]) -> dict[Any, list[Table]]:
    """For each value in the two grids, the hours, days and months in which it stands."""
    months: dict[tuple[Any, tuple[str, ...], tuple[str, ...]], list[int]] = defaultdict(list)
    for month, (weekday, weekend) in enumerate(zip(weekdays, weekends, strict=True), start=1):
        for days, values in ((WEEKDAYS[:5], weekday), (WEEKDAYS[5:], weekend)):
            spans: dict[Any, list[str]] = defaultdict(list)
            for value, run in groupby(range(24), values.__getitem__):
                hours = list(run)
                spans[value].append(f"{hours[0]:02}:00-{hours[-1] + 1:02}:00")
            for value, texts in spans.items():
                months[value, tuple(texts), days].append(month)
    windows = defaultdict(list)
    for (value, times, names), numbers in months.items():
        windows[value].append({"hours": times, "days": names, "months": numbers})
    return windows
