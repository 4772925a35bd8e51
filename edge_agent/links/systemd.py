"""Telling systemd that the daemon is ready and alive."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.setblocking(False)
            link.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


def watchdog_interval_s() -> float:
    """How often to report being alive: three times within the unit's limit."""
    return int(os.environ.get("WATCHDOG_USEC", 90_000_000)) / 3e6
