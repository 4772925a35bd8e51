"""A table of trains as the paper's eight attributes. Those that the table lacks are left out."""

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.errors import HistoryError
from edge_agent.forecasting.passengers.expected import name_key
from training.passengers.inputs import Units, measured, within
from training.tabular.tables import Table

ATTRIBUTES = {
    "type": ("train type", "line", "route", "列车类型", "车型", "线路"),
    "departure": ("departure time", "departs", "dep", "始发时间", "发车时间", "开车时间"),
    "arrival": ("arrival time", "arrives", "arr", "终到时间", "到达时间"),
    "stops": ("number of stops", "stop count", "停站个数", "停站数"),
    "distance_km": ("distance", "distance_mi", "km", "里程", "运行里程"),
    "duration_min": ("duration", "duration_h", "running time", "运行时间", "运行时长", "历时"),
    "origin_daily_passengers": ("origin passengers", "始发站日均发送人数", "始发站等级"),
    "destination_daily_passengers": ("destination passengers", "终到站日均发送人数", "终到站等级"),
}
CLOCKS = ("departure", "arrival")
UNITS: dict[str, Units] = {
    "duration_min": {"min|mins|minutes|分钟|分": (1, 0), "h|hr|hrs|hours|小时": (60, 0)},
    "distance_km": {"km|公里": (1, 0), "mi|miles": (1.609344, 0)},
}
TRAIN_NAMES = ("train id", "train number", "车次")
LOAD_FACTOR_NAMES = ("occupancy rate", "客座率", "上座率")
HIGHEST_LOAD_FACTOR = 5
MAX_TRAINS = 100_000


def read_attributes(table: Table) -> pd.DataFrame:
    """The type as text, clock times in hours, and the rest as numbers; NaN where a cell is empty."""
    if len(table) > MAX_TRAINS:
        raise HistoryError(
            f"{table.origin}: has over {MAX_TRAINS:,} trains; average each train's days into a row"
        )
    names = {role: table.find(role, *aliases) for role, aliases in ATTRIBUTES.items()}
    trains = pd.DataFrame({role: _column(table, role, name) for role, name in names.items() if name})
    trains = trains.loc[:, trains.replace("", np.nan).notna().any()]
    if trains.empty:
        why = f"none of {table.listed()} describes a train"
        raise HistoryError(
            f"{table.origin}: {why}; name columns, or give --column, as {', '.join(ATTRIBUTES)}"
        )
    return trains


def read_load_factors(table: Table, name: str) -> Floats:
    """As shares of the seats, whether written 0.85, 85 % or, under a heading that says %, 85."""
    values = table.numbers(name)
    if "%" in name.replace("％", "%") and "%" not in table.quantities(name, lambda _: False).units:
        values = values / 100
    if (wrong := (values < 0) | (values > HIGHEST_LOAD_FACTOR)).any():
        why = "is not a share of the seats, such as 0.85; if these are percentages, end the heading in (%)"
        raise table.fault(int(wrong.argmax()), name, why)
    return values


def read_known(table: Table) -> tuple[Table, pd.DataFrame, Floats]:
    """The rows that have a load factor, their attributes, and the load factors."""
    name = table.require("load_factor", *LOAD_FACTOR_NAMES)
    loads = read_load_factors(table, name)
    if np.isnan(loads).all():
        raise HistoryError(f"{table.origin}: column {name!r} is empty; fill it for the trains that have run")
    table = table.where(~np.isnan(loads))
    return table, read_attributes(table), loads[~np.isnan(loads)]


def train_numbers(table: Table) -> Ints:
    """Trains numbered in order of appearance. The rows of one train share a number."""
    name = table.find("train", *TRAIN_NAMES)
    names = [text or row for row, text in enumerate(table.text(name))] if name else range(len(table))
    return np.asarray(pd.factorize(np.array(names, object))[0], np.int64)


def labels_of(table: Table) -> pd.DataFrame:
    """What staff know each train by, as it was written. At the least, that is its line in the file."""
    roles = {"train": TRAIN_NAMES, **{role: ATTRIBUTES[role] for role in ("type", *CLOCKS)}}
    named = {
        role: table.text(name) for role, aliases in roles.items() if (name := table.find(role, *aliases))
    }
    return pd.DataFrame(named if "train" in named else {"line in the file": table.lines, **named})


def with_predictions(table: Table, predictions: pd.DataFrame) -> pd.DataFrame:
    """The table as it was written, then the new columns. Those of an earlier run are dropped."""
    kept = [name for name in table.names if name not in (*predictions.columns, "abstained")]
    return pd.DataFrame({name: table.text(name) for name in kept}).join(predictions)


def _column(table: Table, role: str, name: str) -> Floats | list[str]:
    if role == "type":
        return table.text(name)
    if role in CLOCKS:
        return table.clock(name) / 3600 % 24
    if role == "duration_min" and any(":" in text for text in table.text(name)):
        return table.clock(name) / 60
    values = measured(table, role, name, UNITS[role]) if role in UNITS else table.numbers(name)
    return within(table, name, values)


def type_keys(trains: pd.DataFrame) -> list[str]:
    types = trains["type"] if "type" in trains else [""] * len(trains)
    return [name_key(text) for text in types]
