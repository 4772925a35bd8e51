"""Restoring a backup, whether or not the daemon runs.

Everything is first unpacked beside its place, so a damaged backup or a full disk changes nothing. Only then
is a running daemon asked to make way. Each root is swapped by two renames, and what it replaces is kept in a
folder beside it. The daemon then starts again by itself, and begins a new epoch of commands.
"""

import os
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from edge_agent.config import Config, load_config
from edge_agent.core.errors import ConfigError, UserError
from edge_agent.core.times import iso
from edge_agent.operating.backup import MANIFEST, REPLACED, SPARE_MB, STAGED, STORE_SIDE_FILES, Manifest, Root
from edge_agent.storage import database, state_folder
from edge_agent.storage.files import as_owner_of, opened, sync
from edge_agent.storage.migrations import FORMAT, format_of

MAX_MANIFEST_BYTES = 20_000_000
STOP_WAIT_S = 40  # for a running daemon to release the plant and make way


class Restored(NamedTuple):
    manifest: Manifest
    kept_in: list[Path]  # the folders with what was replaced
    was_running: bool


def restore(backup: Path, config_path: Path, now: int) -> Restored:
    config_path, stamp = config_path.absolute(), f"{iso(now).replace(':', '')}-{os.getpid()}"
    present = _present_config(config_path)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(zipfile.ZipFile(backup))
            manifest = _manifest(file)
            _check_station(manifest, present, config_path)
            state = config_path.parent / manifest.state_dir
            roots = {config_path.parent / root.path: root for root in manifest.roots}
            roots |= {
                state / name: Root(path=Path(name)) for name in (*STORE_SIDE_FILES, state_folder.WITNESS)
            }
            if not config_path.is_file() or config_path.read_bytes() != file.read(manifest.config):
                roots[config_path] = Root(path=config_path, files={manifest.config: "."})
            for path, root in roots.items():
                stack.callback(shutil.rmtree, _staged(path, stamp).parent, ignore_errors=True)
                _unpack(file, root, _staged(path, stamp))
                _copy_access(path, _staged(path, stamp))
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValidationError):
            raise UserError(
                f"{backup} is damaged, of a later format, or no backup of the agent; nothing was changed"
            ) from None
        _check_store(_staged(state / database.FILE_NAME, stamp), backup)
        folders = {each.resolve() for each in (state, *([present.station.state_dir] if present else []))}
        was_running = any(map(state_folder.is_claimed, folders))
        for folder in folders:
            with as_owner_of(folder):
                stack.enter_context(state_folder.claim(folder, state_folder.RESTORE_LOCK))
                stack.enter_context(state_folder.claim(folder, patience_s=STOP_WAIT_S))
        return Restored(manifest, _swap(list(roots), stamp), was_running)


def _present_config(path: Path) -> Config | None:
    with suppress(ConfigError):
        return load_config(path)
    return None


def _manifest(file: zipfile.ZipFile) -> Manifest:
    if file.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise zipfile.BadZipFile
    manifest = Manifest.model_validate_json(file.read(MANIFEST))
    inner = [Path(each) for root in manifest.roots for each in (*root.files.values(), root.link or ".")]
    if any(path.is_absolute() or ".." in path.parts for path in inner):
        raise zipfile.BadZipFile
    return manifest


def _check_station(manifest: Manifest, present: Config | None, config_path: Path) -> None:
    """A new installation has the sample's name, but no store."""
    in_service = present and (present.station.state_dir / database.FILE_NAME).exists()
    if present and in_service and present.station.name != manifest.station:
        raise UserError(
            f"the backup is of station {manifest.station}, and this is {present.station.name}; "
            f"if that is meant, move {config_path} away first"
        )


def _check_store(store: Path, backup: Path) -> None:
    if store.exists():
        with closing(sqlite3.connect(f"{store.as_uri()}?immutable=1", uri=True)) as connection:
            if format_of(connection) > FORMAT:
                raise UserError(f"{backup} is from a later release; upgrade station-edge first")


def _staged(path: Path, stamp: str) -> Path:
    return path.parent / f"{STAGED}{stamp}" / path.name


def _unpack(file: zipfile.ZipFile, root: Root, staged: Path) -> None:
    if not (root.files or root.link or root.is_folder):
        return
    with as_owner_of(staged):
        staged.parent.mkdir(parents=True, exist_ok=True)
        needed_mb = SPARE_MB + sum(file.getinfo(name).file_size for name in root.files) / 1e6
        if shutil.disk_usage(staged.parent).free / 1e6 < needed_mb:
            raise UserError(f"{staged.parent.parent} needs {needed_mb:,.0f} MB free; nothing was changed")
        if root.is_folder:
            staged.mkdir()
        if root.link:
            staged.symlink_to(root.link)
        for name, inside in root.files.items():
            (target := staged / inside).parent.mkdir(parents=True, exist_ok=True)
            with file.open(name) as source, target.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            sync(target)
            sync(target.parent)


def _copy_access(old: Path, new: Path) -> None:
    """Whoever wrote a file, such as the expected passengers, must still be able to."""
    if all(each.is_file() and not each.is_symlink() for each in (old, new)):
        status = old.stat()
        with opened(new, os.O_NOFOLLOW) as descriptor:
            os.fchmod(descriptor, status.st_mode & 0o777)
            if os.geteuid() == 0:
                os.fchown(descriptor, status.st_uid, status.st_gid)


def _swap(paths: Sequence[Path], stamp: str) -> list[Path]:
    """All goes out before any comes in, so that a store never meets another's write-ahead log."""
    kept_in = {path: path.parent / f"{REPLACED}{stamp}" for path in paths if os.path.lexists(path)}
    moves = [(path, folder / path.name) for path, folder in kept_in.items()]
    moves += [(_staged(path, stamp), path) for path in paths if os.path.lexists(_staged(path, stamp))]
    done: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            with as_owner_of(target.parent):
                target.parent.mkdir(exist_ok=True)
                source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise
    for folder in {target.parent for _, target in done}:
        sync(folder)
    return list(dict.fromkeys(kept_in.values()))
