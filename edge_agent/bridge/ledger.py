"""What the bridge must remember if it is killed: which points it holds, and its writes to stored registers.

A point is noted as held before it is first written. The file also has the controller's settings, so the
points can be released after the config has changed, or has put their zone back in shadow mode.
"""

import asyncio
import hashlib
import logging
import os
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from edge_agent.bridge.points import Point
from edge_agent.bridge.settings import ControllerSettings

DAY_S = 86_400
PATTERN = "ledger-*.json"
_NOT_ABOUT_WRITING = {"read", "poll_s", "sample_s"}
log = logging.getLogger(__name__)


class _Record(BaseModel):
    version: Literal[1] = 1
    controller: dict[str, Any]
    held: set[str] = Field(default_factory=set)  # addresses
    writes: dict[str, list[int]] = Field(default_factory=dict)  # by address, Unix seconds


class Ledger:
    def __init__(self, folder: Path, settings: ControllerSettings) -> None:
        described = settings.model_dump(mode="json", exclude_unset=True, exclude=_NOT_ABOUT_WRITING)
        self._record = _Record(controller=described)
        digest = hashlib.sha256(self._record.model_dump_json().encode()).hexdigest()[:12]
        self.path = folder / PATTERN.replace("*", digest)
        self._record = _load(self.path) or self._record
        self._unsaved = False

    @property
    def holds_any(self) -> bool:
        return bool(self._record.held)

    def holds(self, point: Point) -> bool:
        return point.address in self._record.held

    def note_held(self, point: Point, held: bool) -> None:
        if held != self.holds(point):
            self._record.held ^= {point.address}
            self._unsaved = True

    def writes_left(self, point: Point) -> int:
        """Of a stored register's budget for the last 24 hours."""
        return point.keys.writes_a_day - len(self._recent_writes(point))

    def note_write(self, point: Point) -> None:
        if point.keys.stored:
            self._record.writes[point.address] = [*self._recent_writes(point), int(time.time())]
            self._unsaved = True

    async def save(self) -> None:
        """Raises OSError. A slow disk delays only this controller."""
        if self._unsaved:
            await asyncio.to_thread(self._write, self._record.model_dump_json())
            self._unsaved = False

    def _recent_writes(self, point: Point) -> list[int]:
        now = time.time()
        return [each for each in self._record.writes.get(point.address, ()) if abs(now - each) < DAY_S]

    def _write(self, text: str) -> None:
        draft = self.path.with_suffix(".new")
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)


def left_behind(folder: Path, current: set[Path]) -> list[ControllerSettings]:
    """The controllers of an earlier config in which points are still held. Other old files are deleted."""
    found = []
    for path in sorted(set(folder.glob(PATTERN)) - current):
        if record := _load(path):
            if record.held:
                found.append(ControllerSettings.model_validate(record.controller))
            else:
                path.unlink()
    return found


def _load(path: Path) -> _Record | None:
    try:
        record = _Record.model_validate_json(path.read_bytes())
        ControllerSettings.model_validate(record.controller)
    except FileNotFoundError:
        return None
    except ValidationError:
        log.warning("%s is damaged or of a later release, so it is not used", path)
        return None
    return record
