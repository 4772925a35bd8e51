"""Noticing that the config has changed, and whether the daemon can take it up while it runs.

An editor may save a file in several writes, and its first part may be a valid config with zones missing. So
a change is read only once the file has stayed the same for SETTLE_S. SIGHUP has it read at once.

The daemon keeps a copy of the config that it runs with. While the saved file is refused, the commands that
deal with the running station use that copy. So a typing mistake never stops the release of the plant.
"""

import math
import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

from edge_agent.config import Config, StationConfig, parse_config, read_config_text
from edge_agent.core.errors import ConfigError
from edge_agent.links.watched import signature
from edge_agent.storage.files import replace_durably
from edge_agent.storage.state_folder import CONFIG_IN_FORCE

SETTLE_S = 2
# The store, the broker's session and the lifetime of the commands in force rest on these.
RESTART_KEYS = {
    "station": ("name", "state_dir", "step_seconds"),
    "mqtt": ("url", "username", "client_id", "ca_file", "cert_file", "key_file"),
}
_STATE_DIR_LINE = re.compile(r"^[ \t]*(?:station\.)?(state_dir[ \t]*=.*)", re.MULTILINE)


class ConfigWatch:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._read = self._seen = signature(path)
        self._seen_at = -math.inf
        self._requested = False
        self._text = ""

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
        self._text = read_config_text(self.path)
        return parse_config(self._text, self.path)

    def keep_copy(self, state_dir: Path) -> None:
        """Of the text that was last read, once it is in force."""
        with suppress(OSError):  # a full disk has its own alarm
            replace_durably(state_dir / CONFIG_IN_FORCE, self._text.encode())


def config_in_force(path: Path) -> Config:
    """The saved config or, if that is refused, the one that the daemon last took up."""
    text = read_config_text(path)
    try:
        return parse_config(text, path)
    except ConfigError as error:
        try:
            config = parse_config(read_config_text(path.parent / _state_dir_in(text) / CONFIG_IN_FORCE), path)
        except (ConfigError, tomllib.TOMLDecodeError):
            raise error from None
        print(f"warning: using the config that the agent last took up, because of {error}", file=sys.stderr)
        return config


def _state_dir_in(text: str) -> str:
    """Only its own line is parsed, since the rest may not be TOML."""
    line = _STATE_DIR_LINE.search(text)
    return str(
        tomllib.loads(line[1])["state_dir"] if line else StationConfig.model_fields["state_dir"].default
    )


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
