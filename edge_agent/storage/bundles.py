"""Switching a trained artefact, such as a zone's bundle, by its link.

    models/hall -> hall.versions/000002-2026-07-13-3fa1c2

An artefact is any set of named files. Each version has a folder of its own, which is written and flushed
before the link moves to it in one rename. So a reader sees the old version or the new one, even after a
power cut. A record beside the versions has the order in which they served, for rollbacks.

A plain folder at the link's path becomes the first version. That once, the path is missing between two
renames; if the switch is cut short there, the next promotion or rollback completes it.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from edge_agent.core.errors import BundleError
from edge_agent.storage.files import opened, replace_durably, sync, write_durably

KEPT_VERSIONS = 5
PAUSE_S = 7 * 86_400
RECORD = "record.json"
NEXT_LINK = "next"
NOTE_SUFFIXES = {".txt", ".html"}  # reports and notes that people keep with an artefact


@dataclass(frozen=True)
class Record:
    format: int = 1
    served: list[str] = field(default_factory=list)  # where the link has pointed, oldest first
    rolled_back_at: float | None = None
    pruned: bool = False  # whether older versions served before these

    def paused_until(self, now: float) -> float | None:
        """A retrained copy of what was just rolled back would win again, so promotion waits."""
        if self.rolled_back_at is None or abs(now - self.rolled_back_at) >= PAUSE_S:
            return None
        return self.rolled_back_at + PAUSE_S


def versions_folder(link: Path) -> Path:
    return link.with_name(f"{link.name}.versions")


def read_record(link: Path) -> Record:
    path = versions_folder(link) / RECORD
    try:
        record = Record(**json.loads(path.read_bytes()))
        record.paused_until(0)
        if record.format == 1 and isinstance(record.served, list) and all(map(str.strip, record.served)):
            return record
    except FileNotFoundError:
        return Record()
    except (ValueError, TypeError):
        pass
    raise BundleError(f"{path} is damaged or of a later format; delete it, which forgets the older versions")


def promote(
    link: Path,
    files: Mapping[str, bytes],
    version: str,
    seen: Record | None = None,
    verify: Callable[[Path], object] = lambda folder: None,
) -> None:
    """Store a version and serve it, unless `verify` raises for its folder.

    `seen` is the record from which retraining decided. If that has changed since, nothing is switched.
    Only such a promotion ends the pause that follows a rollback.
    """
    versions = versions_folder(link)
    versions.mkdir(parents=True, exist_ok=True)
    with _locked(link):
        record = read_record(link)
        if seen is not None and record != seen:
            raise BundleError(f"{link} was switched while its successor trained; retrain again")
        served, number = _up_to_current(link, record), max(_numbered(versions).values(), default=0) + 1
        adopted = versions / f"{number:06}-by-hand" if _holds_a_version(link, files) else None
        if adopted:
            served.append(_link_text(adopted))
        folder = versions / f"{number + bool(adopted):06}-{version}"
        _store(folder, files, verify)
        pruned = len(served) >= KEPT_VERSIONS or (record.pruned and bool(served))
        served = [*served, _link_text(folder)][-KEPT_VERSIONS:]
        _save(
            versions,
            Record(served=served, pruned=pruned, rolled_back_at=None if seen else record.rolled_back_at),
        )
        _point(link, served[-1], adopted)
        _prune(versions, served)


def roll_back(link: Path, now: float) -> str:
    """Serve the version before the present one, or the baseline if there was none. Says which."""
    versions = versions_folder(link)
    nothing = BundleError(f"{link} has no stored versions, so there is nothing to undo")
    if not versions.is_dir():
        raise nothing
    with _locked(link):
        record = read_record(link)
        if not link.is_symlink() or str(link.readlink()) not in record.served:
            raise nothing
        *earlier, _ = _up_to_current(link, record)
        earlier = [target for target in earlier if any((link.parent / target).glob("*"))]
        if not earlier and record.pruned:
            raise BundleError(f"{link} is the oldest version kept; delete that link to serve the baseline")
        _save(versions, replace(record, rolled_back_at=now))
        if not earlier:
            link.unlink()
            sync(link.parent)
            return "the baseline"
        _point(link, earlier[-1])
        return str(link.parent / earlier[-1])


@contextmanager
def unswitched(link: Path) -> Iterator[None]:
    """Keeps promotions and rollbacks out, so that the link and its versions can be copied as one."""
    with ExitStack() as stack:
        if versions_folder(link).is_dir():
            stack.enter_context(_locked(link))
        yield


def _holds_a_version(link: Path, names: Collection[str]) -> bool:
    """Whether the path is a plain folder with an earlier artefact in it.

    Old versions are deleted in time, so a folder of other things is refused, and never becomes one.
    """
    if link.is_symlink() or not link.exists():
        return False
    suffixes = {Path(name).suffix for name in names} | NOTE_SUFFIXES
    if not link.is_dir() or not all(path.is_file() and path.suffix in suffixes for path in link.iterdir()):
        raise BundleError(f"{link} holds more than a model's files; give the model a folder of its own")
    return any(link.iterdir())


def _store(folder: Path, files: Mapping[str, bytes], verify: Callable[[Path], object]) -> None:
    folder.mkdir()
    try:
        for name, content in files.items():
            write_durably(folder / name, content)
        sync(folder)
        verify(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _up_to_current(link: Path, record: Record) -> list[str]:
    """The versions served so far. The link is the truth: later entries were rolled back or never served."""
    if not link.is_symlink():
        return list(record.served) if link.exists() else []
    current = str(link.readlink())
    if current not in record.served:
        return [*record.served, current]
    return record.served[: record.served.index(current) + 1]


def _numbered(versions: Path) -> dict[Path, int]:
    parts = {path: path.name.partition("-")[0] for path in versions.iterdir()}
    return {path: int(number) for path, number in parts.items() if len(number) == 6 and number.isdigit()}


def _link_text(folder: Path) -> str:
    """Relative, so that the whole folder of models can be moved or copied."""
    return f"{folder.parent.name}/{folder.name}"


def _point(link: Path, target: str, adopted: Path | None = None) -> None:
    next_link = versions_folder(link) / NEXT_LINK
    next_link.symlink_to(target)
    if adopted:
        link.rename(adopted)  # a rename cannot put a link over a folder
    elif link.is_dir() and not link.is_symlink():
        link.rmdir()  # it is empty
    next_link.replace(link)
    sync(link.parent)


def _prune(versions: Path, served: list[str]) -> None:
    kept = {(versions.parent / target).resolve() for target in served}
    for path in _numbered(versions):
        if path.is_symlink():
            path.unlink()
        elif path.resolve() not in kept:
            shutil.rmtree(path, ignore_errors=True)


def _save(versions: Path, record: Record) -> None:
    replace_durably(versions / RECORD, json.dumps(asdict(record), indent=2).encode())


@contextmanager
def _locked(link: Path) -> Iterator[None]:
    """Keeps other switches out, and first settles one that was cut short."""
    next_link = versions_folder(link) / NEXT_LINK
    with opened(next_link.parent) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if next_link.is_symlink() and not os.path.lexists(link):
            next_link.replace(link)
        next_link.unlink(missing_ok=True)
        yield
