"""Switching a zone's bundle. Its `bundle` path becomes a link into a folder of versions beside it."""

import ctypes
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from edge_agent.core.errors import BundleError

KEPT_VERSIONS = 5
PAUSE_S = 7 * 86_400
RECORD = "record.json"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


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


def versions_folder(bundle: Path) -> Path:
    return bundle.with_name(f"{bundle.name}.versions")


def read_record(bundle: Path) -> Record:
    path = versions_folder(bundle) / RECORD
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


def promote(bundle: Path, files: Mapping[str, bytes], version: str, seen: Record | None = None) -> None:
    """Store a bundle and serve it. A reader sees the old one or the new one, even after a power cut.

    `seen` is the record when the decision was made; if it has changed since, nothing is switched.
    """
    versions = versions_folder(bundle)
    versions.mkdir(parents=True, exist_ok=True)
    with _locked(versions):
        record = read_record(bundle)
        if seen is not None and record != seen:
            raise BundleError(f"{bundle} was switched while its successor trained; retrain again")
        served = _up_to_current(bundle, record)
        adopted = _next_folder(versions, "by-hand") if _is_folder(bundle) else None
        if adopted:
            _check_adoptable(bundle)
            adopted.symlink_to(".")  # reserves the name
            served.append(_link_text(adopted))
        folder = _next_folder(versions, version)
        folder.mkdir()
        for name, content in files.items():
            _write(folder / name, content)
        _sync(folder)
        pruned = len(served) >= KEPT_VERSIONS or (record.pruned and bool(served))
        served = [*served, _link_text(folder)][-KEPT_VERSIONS:]
        _save(versions, Record(served=served, pruned=pruned))
        _point(bundle, served[-1], adopted)
        _prune(versions, served)


def roll_back(bundle: Path, now: float) -> str:
    """Serve the version before the present one, or the baseline if there was none. Says which."""
    versions = versions_folder(bundle)
    nothing = BundleError(f"{bundle} is not a bundle that retraining promoted, so there is nothing to undo")
    if not versions.is_dir():
        raise nothing
    with _locked(versions):
        record = read_record(bundle)
        if not bundle.is_symlink() or str(bundle.readlink()) not in record.served:
            raise nothing
        *earlier, _ = _up_to_current(bundle, record)
        earlier = [target for target in earlier if (bundle.parent / target / "manifest.json").is_file()]
        if not earlier and record.pruned:
            raise BundleError(f"{bundle} is the oldest version kept; delete that link to serve the baseline")
        _save(versions, replace(record, rolled_back_at=now))
        if not earlier:
            bundle.unlink()
            _sync(bundle.parent)
            return "the baseline"
        _point(bundle, earlier[-1])
        return str(bundle.parent / earlier[-1])


def _is_folder(bundle: Path) -> bool:
    return bundle.exists() and not bundle.is_symlink()


def _check_adoptable(bundle: Path) -> None:
    """Old versions are deleted in time, so a folder of other things must never become one."""
    kinds = (".json", ".onnx", ".txt", ".html")
    if not bundle.is_dir() or not all(path.is_file() and path.suffix in kinds for path in bundle.iterdir()):
        raise BundleError(f"{bundle} holds more than a bundle; give the zone's `bundle` a folder of its own")


def _up_to_current(bundle: Path, record: Record) -> list[str]:
    """The versions served so far. The link is the truth: later entries were rolled back or never served."""
    if not bundle.is_symlink():
        return list(record.served) if bundle.exists() else []
    current = str(bundle.readlink())
    if current not in record.served:
        return [*record.served, current]
    return record.served[: record.served.index(current) + 1]


def _numbered(versions: Path) -> dict[Path, int]:
    parts = {path: path.name.partition("-")[0] for path in versions.iterdir()}
    return {path: int(number) for path, number in parts.items() if len(number) == 6 and number.isdigit()}


def _next_folder(versions: Path, version: str) -> Path:
    return versions / f"{max(_numbered(versions).values(), default=0) + 1:06}-{version}"


def _link_text(folder: Path) -> str:
    """Relative, so that the whole folder of models can be moved or copied."""
    return f"{folder.parent.name}/{folder.name}"


def _point(bundle: Path, target: str, adopted: Path | None = None) -> None:
    link = adopted or versions_folder(bundle) / "next"
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    if adopted:
        _exchange(link, bundle)
    else:
        link.replace(bundle)
    _sync(bundle.parent)


def _exchange(link: Path, folder: Path) -> None:
    """A rename cannot put a link over a folder, but Linux can swap the two in one step."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    if swap is None or swap(_AT_FDCWD, bytes(link), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE):
        aside = link.replace(link.with_name("next"))  # as on NFS: the path is missing for an instant
        folder.rename(link)
        aside.rename(folder)


def _prune(versions: Path, served: list[str]) -> None:
    kept = {(versions.parent / target).resolve() for target in served}
    for path in _numbered(versions):
        if path.is_symlink():
            path.unlink()
        elif path.resolve() not in kept:
            shutil.rmtree(path, ignore_errors=True)


def _save(versions: Path, record: Record) -> None:
    draft = versions / f"{RECORD}.new"
    draft.unlink(missing_ok=True)
    _write(draft, json.dumps(asdict(record), indent=2).encode())
    draft.replace(versions / RECORD)
    _sync(versions)


def _write(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    _sync(path)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _locked(versions: Path) -> Iterator[None]:
    with _opened(versions) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
