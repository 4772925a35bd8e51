"""A device's time stamp as Unix seconds. Where a stamp has two meanings, the one nearer to now is meant."""

from datetime import datetime
from zoneinfo import ZoneInfo

from edge_agent.core.dates import DAY_S, date_readings, split_stamp, stamp_meanings, ticks_per_second

EARLIEST = 1_262_304_000  # 2010: a clock that says less was never set
AHEAD_S = 300  # how far a device's clock may run ahead of the gateway's
NEAR_DAYS = 7  # the two readings of 02/03/2026 are at least 27 days apart, so only one can be this near


class LocalStamp(float):
    """A stamp that named no offset, and was taken as station time."""


def parse_stamp(stamp: object, timezone: ZoneInfo, now: float) -> float:
    """A date with a time of day, or an epoch in s, ms, µs or ns. Raises ValueError for anything else."""
    if isinstance(stamp, float) and 0 < stamp < 1e11:
        return stamp
    if isinstance(stamp, str) and not stamp.replace(".", "", 1).isdigit():
        return _written(stamp, timezone, now)
    if isinstance(stamp, bool) or not isinstance(stamp, (int, float, str)):
        raise ValueError("not a time")
    ticks = float(stamp)
    if not abs(ticks) < 1e20:
        raise ValueError("not a time")
    return ticks / ticks_per_second(ticks)


def _written(stamp: str, timezone: ZoneInfo, now: float) -> float:
    if len(stamp) <= len("2026-07-13"):
        raise ValueError("a date alone is no time")
    try:
        moment = datetime.fromisoformat(stamp)  # the usual spelling, and by far the quickest
    except ValueError:
        first, second, is_local = stamp_meanings(stamp, timezone, _order(split_stamp(stamp)[0], now))
    else:
        if moment.tzinfo:
            return moment.timestamp()
        first, second = (moment.replace(tzinfo=timezone, fold=fold).timestamp() for fold in (0, 1))
        is_local = True
    nearer = first if abs(first - now) <= abs(second - now) else second
    return LocalStamp(nearer) if is_local else nearer


def _order(date: str, now: float) -> str:
    readings = date_readings(date)
    is_certain = len(set(readings.values())) == 1
    for order, day in readings.items():
        if is_certain or abs(day - now / DAY_S) <= NEAR_DAYS:
            return order
    raise ValueError("not a date, or the day cannot be told from the month")
