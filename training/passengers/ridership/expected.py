"""A forecast of daily ridership, spread over each day."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S
from edge_agent.core.dates import parse_clock
from edge_agent.core.errors import HistoryError, UserError
from training.passengers.expected import Place
from training.passengers.inputs import PASSENGER_NAMES, amounts, dates_of, open_table, placed

MAX_TIMES_USUAL = 5  # a forecast that is usually this far above the zone's counts is not the zone's


def spread_days(
    path: Path, columns: Sequence[str] | None, place: Place, shape: Path | str, share: float | None
) -> tuple[Ints, Floats]:
    """Each step's start and entries. `shape` is a file of the zone's counts, or its opening hours."""
    table = open_table(path, columns)
    name, days = table.find("forecast") or table.require("passengers", *PASSENGER_NAMES), dates_of(table)
    first, last = int(days.min()), int(days.max())
    length = len(place.days(first, last))
    totals = placed(table, name, amounts(table, name), days - first, length, np.arange(len(days)))
    times, local = place.steps(first, last)
    usual = place.usual_entries(shape, local) if isinstance(shape, Path) else _open_steps(shape, local)
    day = local // DAY_S - first
    ratios = totals / np.maximum(np.bincount(day, usual, len(totals)), 1e-9)
    if (
        isinstance(shape, Path)
        and share is None
        and (usually := pd.Series(ratios).median()) > MAX_TIMES_USUAL
    ):
        raise HistoryError(
            f"{path}: is about {usually:.0f} times the counts in {shape}; give the zone's part of it, "
            f"as in --share {1 / usually:.2g}, or --share 1 if the crowd is real"
        )
    return times, np.nan_to_num(usual * ratios[day] * (1 if share is None else share))


def _open_steps(hours: str, local: Ints) -> Floats:
    try:
        opens, closes = (parse_clock(part.strip())[0] for part in hours.split("-"))
    except ValueError:
        raise UserError(f"cannot read --hours {hours!r}; write it as 05:00-23:00") from None
    return np.asarray((local - opens) % DAY_S < ((closes - opens) % DAY_S or DAY_S), float)
