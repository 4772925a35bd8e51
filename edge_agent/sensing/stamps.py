"""A device's time stamp as Unix seconds."""

from datetime import datetime
from zoneinfo import ZoneInfo

EARLIEST = 1_262_304_000  # 2010: a clock that says less was never set
AHEAD_S = 300  # how far a device's clock may run ahead of the gateway's


class LocalStamp(float):
    """A stamp that named no offset, and was taken as station time."""


def parse_stamp(stamp: object, timezone: ZoneInfo, now: float) -> float:
    """ISO 8601, or an epoch in s, ms, µs or ns. Raises ValueError for anything else."""
    if isinstance(stamp, float) and 0 < stamp < 1e11:
        return stamp
    if isinstance(stamp, str) and not stamp.replace(".", "", 1).isdigit():
        if len(stamp) <= len("2026-07-13"):
            raise ValueError("a date alone is no time")
        moment = datetime.fromisoformat(stamp)
        if moment.tzinfo:
            return moment.timestamp()
        # The hour that a clock change repeats has two meanings; the nearer one is meant.
        both = (moment.replace(tzinfo=timezone, fold=fold).timestamp() for fold in (0, 1))
        return LocalStamp(min(both, key=lambda seconds: abs(seconds - now)))
    if isinstance(stamp, bool) or not isinstance(stamp, (int, float, str)):
        raise ValueError("not a time")
    seconds = float(stamp)
    if not abs(seconds) < 1e20:
        raise ValueError("not a time")
    while seconds >= 1e11:
        seconds /= 1000
    return seconds
