"""Noticing that the config has changed, and whether the daemon can take it up while it runs.

An editor may save a file in several writes, and its first part may be a valid config with zones missing. So
a change is read only once the file has stayed the same for SETTLE_S. SIGHUP has it read at once.
"""

import math
from pathlib import Path

from edge_agent.config import Config, load_config
from edge_agent.core.errors import ConfigError
from edge_agent.links.watched import signature

SETTLE_S = 2
# The store, the broker's session and the lifetime of the commands in force rest on these.
RESTART_KEYS = {
    "station": ("name", "state_dir", "step_seconds"),
    "mqtt": ("url", "username", "client_id", "ca_file", "cert_file", "key_file"),
}


class ConfigWatch:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._read = self._seen = signature(path)
        self._seen_at = -math.inf
        self._requested = False

    def request(self) -> None:
        """Safe from a signal handler."""
        self._requested = True

    def is_due(self, monotonic: float) -> bool:
        if (seen := signature(self.path)) != self._seen:
            self._seen, self._seen_at = seen, monotonic
        return self._requested or (seen != self._read and monotonic - self._seen_at >= SETTLE_S)

    def read(self) -> Config:
        """Raises ConfigError. Either way, this version of the file is not due again."""
        self._requested = False
        self._read = self._seen = signature(self.path)
        return load_config(self.path)


def check_reloadable(old: Config, new: Config) -> None:
    changed = [
        f"{table}.{key}"
        for table, keys in RESTART_KEYS.items()
        for key in keys
        if getattr(getattr(old, table), key) != getattr(getattr(new, table), key)
    ]
    if changed:
        raise ConfigError(
            f"a change of {', '.join(changed)} needs a restart; run `systemctl restart edge-agent`"
        )
