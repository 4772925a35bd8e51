"""One column's values in its channel's own unit."""

import re
import shlex

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import HistoryError
from training.history.account import Account
from training.history.mapping.matching import Match
from training.history.mapping.units import (
    TOTAL,
    Unit,
    find_unit,
    known_units,
    own_unit,
    suspected_unit,
    units_of,
)
from training.tabular.numbers import MISSING
from training.tabular.table import Table

UNIT_NAMES = ("units", "unitofmeasurement", "单位")


def read_channel(
    table: Table, column: str, channel: str, match: Match, account: Account
) -> tuple[Floats, bool]:
    """A column in the channel's own unit. A cell's unit outranks its row's, and that the name's."""
    read = table.quantities(column, tolerate=lambda text: bool(re.match(r"[<>≤≥]|[^\d]*$", text)))
    for word, count in read.words.items():
        account.drop(
            channel, "beyond the sensor's range" if word[0] in "<>≤≥" else f"marked {word[:20]!r}", count
        )
    if np.isnan(read.values).all() and (
        words := [word for word in read.words if word.lower() not in MISSING]
    ):
        raise HistoryError(
            f"{table.path}: {match.name!r} holds words such as {words[0][:40]!r}, not {channel}; "
            f"say --column {channel}=NAME, or --column {channel}= to go without"
        )
    labels = dict(read.units)
    if unit_column := table.find("unit", *UNIT_NAMES) if column != match.name else None:
        labels = {
            t: np.isin(np.arange(len(table)), r) for t, r in table.groups(unit_column).items() if t
        } | labels
    # A few cells without the unit that the rest carry are in that unit too.
    unit = _column_unit(table, channel, match, next(iter(labels)) if len(labels) == 1 else "", read.values)
    values, units = (
        unit.convert(read.values.copy() if labels else read.values),
        {unit.name} if not labels else set(),
    )
    for text, rows in labels.items():
        if (labelled := find_unit(channel, text)) is None:
            raise table.fault(
                int(rows.argmax()), column, f"is not in a unit of {channel} ({known_units(channel)})"
            )
        values[rows] = labelled.convert(read.values[rows])
        units.add(labelled.name)
    account.read.append(f"  {channel}: from {match.name!r}, read as {' and '.join(sorted(units))}")
    return values, unit.name == TOTAL


def _column_unit(table: Table, channel: str, match: Match, in_cells: str, values: Floats) -> Unit:
    own = own_unit(channel)
    unit = find_unit(channel, match.unit) if match.unit else find_unit(channel, in_cells) or own
    say = f"--column {shlex.quote(f'{channel}={match.name}:UNIT')}"
    if unit is None:
        raise HistoryError(
            f"{table.path}: {match.name!r} is in {match.unit!r}, which is not a unit of {channel}; "
            f"say {say} with one of {known_units(channel)}"
        )
    suspected = (
        None if in_cells or unit != own or (match.chosen and match.unit) else suspected_unit(channel, values)
    )
    if suspected == "fraction":
        return units_of(channel)[suspected]  # no air is that dry, and spreadsheets store 58 % as 0.58
    if suspected:
        raise HistoryError(
            f"{table.path}: the values of {match.name!r} look like {suspected}, not {own.name}; "
            f"say {say} with {suspected} or {own.name} as the unit"
        )
    return unit
