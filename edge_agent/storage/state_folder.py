"""The state folder's locks, and the status file that `edge-agent status` reads.

A daemon holds LOCK while it runs. A restore first takes RESTORE_LOCK. The daemon sees that, stops in good
order and lets go of LOCK, and starts again once the restore has ended.
"""

import fcntl
import time
from pathlib import Path
from typing import IO

from edge_agent.core.errors import ConfigError

LOCK = "daemon.lock"
RESTORE_LOCK = "restore.lock"
STATUS = "status.json"
CONFIG_IN_FORCE = "config-in-force.toml"  # see links/config_watch.py
WITNESS = "last-command"  # by which the daemon notices a restore: see daemon/commander.py
BRIDGE = "bridge"  # the folder of the bridge, which has a lock and a status of its own
RETRY_S = 0.05


def claim(state_dir: Path, name: str = LOCK, patience_s: float = 0.5) -> IO[bytes]:
    """Hold the lock for as long as the returned file is open. A look at it holds it for an instant."""
    state_dir.mkdir(parents=True, exist_ok=True)
    lock = (state_dir / name).open("ab")
    for _ in range(round(patience_s / RETRY_S)):
        if _try(lock, fcntl.LOCK_EX):
            return lock
        time.sleep(RETRY_S)
    lock.close()
    raise ConfigError(f"{state_dir} is in use by another edge-agent; stop it, or set another state_dir")


def is_claimed(state_dir: Path, name: str = LOCK) -> bool:
    if not (state_dir / name).exists():
        return False
    with (state_dir / name).open("rb") as lock:
        return not _try(lock, fcntl.LOCK_SH)


def wait_for_restore(state_dir: Path) -> None:
    while is_claimed(state_dir, RESTORE_LOCK):
        time.sleep(RETRY_S)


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
