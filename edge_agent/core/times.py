"""Unix seconds as text: in UTC for programs, and in the station's time for people."""

from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo


@lru_cache(maxsize=256)  # a cycle writes the same few times into every plan
def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def local_text(seconds: float, timezone: str, form: str = "%a %Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(seconds, ZoneInfo(timezone)).strftime(form)
