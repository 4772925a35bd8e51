"""A user's file that is read again when it changes. A bad version never replaces a good one."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from edge_agent.core.errors import UserError

T = TypeVar("T")


class Watched(Generic[T]):
    def __init__(self, path: Path | None, load: Callable[[Path], T]) -> None:
        self._path, self._load = path, load
        self._signature: object = None
        self.value: T | None = None
        self.problem: str | None = None
        self.missing = False

    def refresh(self) -> bool:
        """Whether there is a new value."""
        if self._path is None or (seen := signature(self._path)) == self._signature:
            return False
        self._signature, self.missing = seen, not seen
        if self.missing:
            self.value = None  # taken away on purpose, as by a rollback to the baseline
        try:
            self.value, self.problem = self._load(self._path), None
        except UserError as error:
            self.problem = str(error)
        return self.problem is None


def signature(path: Path) -> list[tuple[int, int, int]]:
    """Differs once a file or a folder's files have changed. It is empty if there is none."""
    try:
        stats = [file.stat() for file in (path, *(sorted(path.iterdir()) if path.is_dir() else ()))]
    except OSError:
        return []
    return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats]
