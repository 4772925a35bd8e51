"""Telling systemd that the daemon is ready and alive, and asking whether the clock is set."""

import os
import socket
from contextlib import suppress
from pathlib import Path

SYNCHRONISED = Path("/run/systemd/timesync/synchronized")


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.setblocking(False)
            link.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


def watchdog_interval_s() -> float:
    """How often to report being alive: three times within the unit's limit."""
    return int(os.environ.get("WATCHDOG_USEC", 90_000_000)) / 3e6


def last_time_sync() -> float | None:
    """When systemd-timesyncd last agreed with a time server."""
    try:
        return SYNCHRONISED.stat().st_mtime
    except OSError:
        return None
