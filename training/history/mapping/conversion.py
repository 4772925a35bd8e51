"""One point's values in its channel's own unit.

A unit in a cell outranks its row's, and that the name's. Values with no unit at all are refused if they
look like another unit than the channel's. A decimal mark that could be either is settled by the
channel's physical range.
"""

import re

import numpy as np

from edge_agent.core.arrays import Flags, Floats
from edge_agent.core.errors import HistoryError
from edge_agent.core.numbers import MISSING
from training.history.mapping.matching import Match, advice
from training.history.mapping.units import (
    Logged,
    Unit,
    find_unit,
    known_units,
    own_unit,
    stated_unit,
    suspected_unit,
    units_of,
)
from training.history.readings import RUNNING, SERIES, Account
from training.tabular.columns import UNIT_NAMES, Quantities
from training.tabular.time_columns import Table

_ON = "on true yes active running run started start open enabled occupied ein 开 开启 运行 启动 是"
_OFF = "off false no inactive stopped stop closed close disabled unoccupied aus 关 关闭 停止 停机 否"
STATES = dict.fromkeys(_ON.split(), 1.0) | dict.fromkeys(_OFF.split(), 0.0)
FULL_SCALE_TOLERANCE = 0.05  # a drive at 50 Hz may report 50.03
MIN_RUNNING_SHARE = 0.02  # of a column's high values; less is the noise of a stopped fan or an idle meter
MAX_FALLS = 0.1  # of a running total's changes: it falls only when it is reset


def read_channel(table: Table, match: Match, account: Account) -> tuple[Floats, Logged]:
    """`table` has the point's rows. Energy is in kWh, and all else in the channel's unit."""
    channel, column = match.channel, match.point.column
    named = stated_unit(channel, match.unit) if match.unit else None
    is_share = not SERIES[channel].unit
    is_rated = SERIES[channel].unit == "kW" and named is not None and named.is_stated
    read = table.quantities(
        column,
        tolerate=lambda text: bool(re.match(r"[<>≤≥]|[^\d]*$", text)),
        possible=lambda values: _possible(channel, named, values),
        states=STATES if is_share or is_rated else None,
    )
    _account_for_words(table, match, read, account)
    if channel == RUNNING:
        account.read.append(f"  {channel}: from {match.name!r}")
        return _running(read.values), Logged.VALUE

    labels = {} if named and named.is_stated else _labels(table, match, read)
    # A few cells without the unit that the rest carry are in that unit too.
    unit = _column_unit(table, match, named, next(iter(labels)) if len(labels) == 1 else "", read.values)
    values, units = unit.convert(read.values.copy() if labels else read.values), [] if labels else [unit]
    for text, rows in labels.items():
        labelled = find_unit(channel, text)
        if labelled is None or labelled.logged is not (units or [labelled])[0].logged:
            why = f"is not in a unit of {channel}; correct it"
            raise table.fault(
                int(rows.argmax()), column, f"{why}, or say {advice(match, '50Hz')}" if is_share else why
            )
        values[rows] = labelled.convert(read.values[rows])
        units.append(labelled)
    names = " and ".join(sorted({each.name for each in units}))
    account.read.append(f"  {channel}: from {match.name!r}, read as {names}")
    if is_share and unit.is_stated:
        values = _within_scale(table, match, values)
    return values, _interval_or_total(table, match, units[0], values)


def _possible(channel: str, named: Unit | None, values: Floats) -> Flags:
    """Whether the channel can have each value, in the unit that is named or else in its own or °F."""
    limits, fahrenheit = SERIES[channel], find_unit(channel, "°F")
    units = [named] if named else [own_unit(channel), *filter(None, [fahrenheit])]
    if units[0].logged is not Logged.VALUE:
        return np.ones(len(values), bool)
    converted = np.array([unit.convert(values) for unit in units])
    return np.asarray(((converted >= limits.low) & (converted <= limits.high)).any(axis=0))


def _account_for_words(table: Table, match: Match, read: Quantities, account: Account) -> None:
    for word, count in read.words.items():
        cause = "beyond the sensor's range" if word[0] in "<>≤≥" else f"marked {word[:20]!r}"
        account.drop(match.channel, cause, count)
    words = [word for word in read.words if word.lower() not in MISSING]
    if words and np.isnan(read.values).all():
        channel = match.channel
        remedy = f"--column {channel}=NAME, or --column {channel}= to go without"
        if SERIES[channel].unit == "kW" and words[0].lower() in STATES:
            remedy = f"what it draws while on, as in {advice(match, 'kW*7.5')}"
        why = f"holds words such as {words[0][:40]!r}, not {channel}"
        raise HistoryError(f"{table.origin}: {match.name!r} {why}; say {remedy}")


def _running(values: Floats) -> Floats:
    """Any column that is 0 while the plant is off will do: a status, a fan's speed or a meter."""
    known = np.isfinite(values)
    threshold = MIN_RUNNING_SHARE * np.quantile(values[known], 0.99) if known.any() else 0
    return np.where(known, values > threshold, np.nan)


def _labels(table: Table, match: Match, read: Quantities) -> dict[str, Flags]:
    """The rows that carry each unit, in their cell or in a long table's unit column."""
    labels = {}
    if match.name != match.point.column and (column := table.find("unit", *UNIT_NAMES)):
        every_row = np.arange(len(table))
        labels = {text: np.isin(every_row, rows) for text, rows in table.groups(column).items() if text}
    return labels | read.units


def _column_unit(table: Table, match: Match, named: Unit | None, in_cells: str, values: Floats) -> Unit:
    channel, own = match.channel, own_unit(match.channel)
    if match.unit and not named:
        why = f"is in {match.unit!r}, which is not a unit of {channel}"
        why += "" if SERIES[channel].unit else " without the value at full flow"
        raise HistoryError(
            f"{table.origin}: {match.name!r} {why}; say {advice(match, *known_units(channel))}, "
            f"or --column {channel}= to go without"
        )
    unit = named or find_unit(channel, in_cells) or own
    trusted = in_cells or unit != own or match.unit_is_given or (match.choice and match.unit)
    suspected = None if trusted else suspected_unit(channel, values)
    if suspected == "fraction":
        return units_of(channel)[suspected]  # no air is that dry, and spreadsheets store 58 % as 0.58
    if suspected:
        other = own.name if SERIES[channel].unit else "50Hz"
        raise HistoryError(
            f"{table.origin}: the values of {match.name!r} look like {suspected}, not {own.name}; "
            f"say {advice(match, suspected, other)}"
        )
    return unit


def _within_scale(table: Table, match: Match, shares: Floats) -> Floats:
    """A signal of 2 to 10 V rests at 0 V, and a drive may overshoot a little."""
    known, limit = shares[np.isfinite(shares)], SERIES[match.channel].high
    if known.size and (high := np.quantile(known, 0.99)) > limit + FULL_SCALE_TOLERANCE:
        raise HistoryError(
            f"{table.origin}: {match.name!r} reaches {high:.2f} times the full scale of {match.unit}; "
            f"give the value at full flow, as in {advice(match, '60Hz')}"
        )
    return np.where(shares <= limit + FULL_SCALE_TOLERANCE, shares.clip(0, limit), shares)


def _interval_or_total(table: Table, match: Match, unit: Unit, values: Floats) -> Logged:
    """Energy that goes up and down is that of each interval. Energy that only rises may be either."""
    if unit.logged is not Logged.ENERGY:
        return unit.logged
    changes = np.diff(values[np.isfinite(values)])
    against_the_run = min((changes < 0).sum(), (changes > 0).sum())  # the rows may be newest first
    if against_the_run < MAX_FALLS * np.count_nonzero(changes):
        stated = (re.sub("(?i)wh", rf"\g<0>-{form}", unit.name) for form in ("total", "interval"))
        raise HistoryError(
            f"{table.origin}: {match.name!r} hardly ever falls, so it may be a running total "
            f"or the energy of each interval; say {advice(match, *stated)}"
        )
    return Logged.INTERVAL
