"""Following the config, as the daemon does.

If a saved change concerns the bridge, it releases the plant and starts afresh, so that every point is checked
again before it is written. Any other change, and a config that cannot be used, leave control as it is.
"""

import hashlib
import time
from pathlib import Path

from edge_agent.bridge.orders import zones_served
from edge_agent.config import Config
from edge_agent.core.errors import ConfigError
from edge_agent.links.config_watch import RESTART_KEYS, ConfigWatch


class Reload:
    def __init__(self, path: Path) -> None:
        self.watch = ConfigWatch(path)
        self.refusal: str | None = None  # why the saved config is not used
        self.is_needed = False
        self._fixed: list[object] = []
        self._digest = b""

    def first_config(self) -> Config:
        config = self.watch.read()
        self._fixed, self._digest = _fixed(config), _digest(config)
        return config

    def look(self) -> None:
        if not self.watch.is_due(time.monotonic()):
            return
        try:
            config = self.watch.read()
        except ConfigError as error:
            self.refusal = f"it is refused, and the old one stays: {error}"
            return
        if _fixed(config) != self._fixed:  # the daemon refuses it too, and the two must agree
            self.refusal = "a change under [station] or [mqtt] needs a restart; restart edge-bridge too"
        else:
            self.refusal, self.is_needed = None, _digest(config) != self._digest


def _fixed(config: Config) -> list[object]:
    return [getattr(getattr(config, table), key) for table, keys in RESTART_KEYS.items() for key in keys]


def _digest(config: Config) -> bytes:
    """Of all that the bridge takes from a config, which it does not keep."""
    served = zones_served(config)
    places = {point.place for each in config.controllers for point in each.points}.union(*served.values())
    digest = hashlib.sha256(repr((config.bridge, served)).encode())
    for controller in config.controllers:
        digest.update(controller.model_dump_json(exclude_defaults=True).encode())
    for name in sorted(places & config.zones.keys()):
        digest.update(repr((config.zones[name].inhibit, config.zones[name].limits.gap_k)).encode())
    return digest.digest()
