"""Conditions that need the operator. Each is logged when it starts and when it ends."""

import logging
import math
from collections.abc import Sequence

from edge_agent.daemon.clock import Clock

log = logging.getLogger(__name__)


class Alarms:
    def __init__(self, clock: Clock, owner: str) -> None:
        self._clock, self._owner = clock, owner
        self._raised: dict[str, tuple[str, float]] = {}

    def set(self, kind: str, text: str | None, for_s: float = math.inf) -> None:
        """None clears it. An event, which has no end of its own, stands `for_s` seconds."""
        before = self._raised.get(kind)
        if text:
            self._raised[kind] = (text, self._clock.monotonic() + for_s)
            if not before or before[0] != text or before[1] < self._clock.monotonic():
                log.warning("%s: %s", self._owner, text, extra={"kind": (self._owner, kind)})
        elif self._raised.pop(kind, None):
            log.info("%s: the %s alarm has ended", self._owner, kind, extra={"kind": (self._owner, kind)})

    def set_all(self, group: str, texts: Sequence[str]) -> None:
        """These alarms of a group stand, and its others end."""
        wanted = {f"{group}: {text}": text for text in texts}
        for kind in [*(kind for kind in self._raised if kind.startswith(f"{group}: ")), *wanted]:
            self.set(kind, wanted.get(kind))

    def active(self) -> list[str]:
        now = self._clock.monotonic()
        return list(dict.fromkeys(text for text, until in self._raised.copy().values() if until > now))
