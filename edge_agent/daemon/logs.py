"""Logging to standard error that cannot swamp the disk."""

import logging
import time

QUIET_S = 600
MAX_A_KIND = 5


class RateLimit(logging.Filter):
    """Each kind of message passes a few times in ten minutes, and then says how many were held back."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[tuple[object, object], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = (record.msg, getattr(record, "kind", None))
        since, count = self._seen.get(kind, (time.monotonic(), 0))
        if time.monotonic() - since > QUIET_S:
            if count > MAX_A_KIND:
                record.msg = f"{record.msg} ({count - MAX_A_KIND} like it were not shown)"
            since, count = time.monotonic(), 0
        self._seen[kind] = (since, count + 1)
        return count < MAX_A_KIND


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    logging.basicConfig(format="%(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("edge_agent").setLevel(logging.INFO)
