"""The state folder's lock, and the status file that `edge-agent status` reads."""

import fcntl
import time
from pathlib import Path
from typing import IO

from edge_agent.core.errors import ConfigError

LOCK = "daemon.lock"
STATUS = "status.json"


def claim(state_dir: Path) -> IO[bytes]:
    """Hold the folder for as long as the returned file is open."""
    state_dir.mkdir(parents=True, exist_ok=True)
    lock = (state_dir / LOCK).open("ab")
    for _ in range(10):  # `status` holds it for an instant
        if _try(lock, fcntl.LOCK_EX):
            return lock
        time.sleep(0.05)
    lock.close()
    raise ConfigError(f"{state_dir} is in use by another edge-agent; stop it, or set another state_dir")


def is_claimed(state_dir: Path) -> bool:
    if not (state_dir / LOCK).exists():
        return False
    with (state_dir / LOCK).open("rb") as lock:
        return not _try(lock, fcntl.LOCK_SH)


def _try(lock: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def write_status(state_dir: Path, document: bytes) -> None:
    draft = state_dir / f"{STATUS}.new"
    draft.write_bytes(document)
    draft.replace(state_dir / STATUS)
