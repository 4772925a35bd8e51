"""Backing up a gateway into one zip file, while the daemon runs.

The backup holds the config, the files that it names, each model with its versions, and the state folder. It
holds no secret and no private key. Its manifest lists the *roots*: the paths that a restore replaces whole.
A path under the config's folder is relative to it, so a backup can be restored beside another config path.

The store is copied by SQLite in one read transaction, and each model under the lock that its promotions
take. So every part is whole, and the daemon waits for nothing.
"""

import os
import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from edge_agent.config import Config, load_config
from edge_agent.core.errors import UserError
from edge_agent.core.schema import Strict
from edge_agent.storage import database, events, state_folder
from edge_agent.storage.bundles import unswitched, versions_folder
from edge_agent.storage.files import sync

MANIFEST = "manifest.json"
REPLACED, STAGED = "before-restore-", ".restoring-"  # how the folders that a restore makes begin
SPARE_MB = 100  # left free, since a full disk would make the daemon release the plant
STORE_SIDE_FILES = tuple(f"{database.FILE_NAME}-{suffix}" for suffix in ("wal", "shm"))
# The beginnings of the names in the state folder that belong to one run, or are copied in another way.
_LEFT_OUT = (
    *(state_folder.LOCK, state_folder.RESTORE_LOCK, state_folder.STATUS, state_folder.WITNESS),
    *(database.FILE_NAME, "store.damaged-", REPLACED, STAGED),
)


class Root(Strict):
    """A file, a folder or a link. If it is none of them, the path did not exist."""

    path: Path
    files: dict[str, str] = Field(default_factory=dict)  # by name in the zip, the path under this one
    link: str | None = None
    is_folder: bool = False


class Manifest(Strict):
    format: Literal[1] = 1
    station: str
    made_at: int
    config: str  # its name in the zip
    state_dir: Path
    roots: tuple[Root, ...]


class Made(NamedTuple):
    models: int
    private_keys: list[Path]  # which are left out


def back_up(config_path: Path, out: Path, now: int) -> Made:
    named: list[Path] = []
    config, folder = load_config(config_path, named), config_path.absolute().parent
    state, store = config.station.state_dir, config.station.state_dir / database.FILE_NAME
    if out.exists() and not zipfile.is_zipfile(out):
        raise UserError(f"{out} exists and is no backup; give --out the name of a new file")
    _check_space(out.parent, store)
    models = [zone.bundle for zone in config.zones.values() if zone.bundle]
    models += [config.building_model_path(name) for name in config.systems]
    keys = _private_keys(config)
    with tempfile.TemporaryDirectory(prefix=STAGED, dir=out.parent) as scratch:
        draft = Path(scratch, "backup.zip")
        draft.touch(0o600)
        with zipfile.ZipFile(
            draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as file:
            packer = _Packer(file, folder)
            file.write(config_path, config_path.name)
            packer.add(store, source=_snapshot(store, Path(scratch, database.FILE_NAME)))
            packer.add(state / events.FILE_NAME)
            for link in dict.fromkeys(models):
                with unswitched(link):
                    packer.add(link, is_model=True)
                    packer.add(versions_folder(link))
            for path in (*named, *_other_state(state)):
                if path.is_file() and path not in (*keys, out.absolute()) and not packer.holds(path):
                    packer.add(path)
            manifest = Manifest(
                station=config.station.name,
                made_at=now,
                config=config_path.name,
                state_dir=packer.relative(state),
                roots=tuple(packer.roots.values()),
            )
            file.writestr(MANIFEST, manifest.model_dump_json(indent=1))
        sync(draft)
        draft.replace(out)
    sync(out.parent)
    return Made(sum(link.exists() for link in set(models)), keys)


class _Packer:
    def __init__(self, file: zipfile.ZipFile, config_folder: Path) -> None:
        self._file, self._folder = file, config_folder
        self.roots: dict[Path, Root] = {}

    def relative(self, path: Path) -> Path:
        return path.relative_to(self._folder) if path.is_relative_to(self._folder) else path

    def holds(self, path: Path) -> bool:
        return any(each in self.roots for each in (path, *path.parents))

    def add(self, path: Path, source: Path | None = None, is_model: bool = False) -> None:
        """A model's link to one of its versions stays a link. Any other link is followed."""
        if is_model and path.is_symlink() and path.readlink().parent.name == versions_folder(path).name:
            self.roots[path] = Root(path=self.relative(path), link=str(Path(*path.readlink().parts[-2:])))
            return
        source, files = source or path, {}
        for each in _files_under(source):
            inside = each.relative_to(source)
            name = Path("files", str(len(self.roots)), path.name, inside).as_posix()
            self._file.write(each, name)
            files[name] = inside.as_posix()
        self.roots[path] = Root(path=self.relative(path), files=files, is_folder=source.is_dir())


def _files_under(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, _, names in os.walk(path, followlinks=True):
        yield from (file for name in sorted(names) if (file := Path(folder, name)).is_file())


def _other_state(state: Path) -> Iterator[Path]:
    for path in sorted(state.rglob("*")):
        if path.is_relative_to(state / state_folder.BRIDGE):  # it says what the plant holds now
            continue
        if not path.is_symlink() and not any(
            part.startswith(_LEFT_OUT) for part in path.relative_to(state).parts
        ):
            yield path


def _private_keys(config: Config) -> list[Path]:
    servers = [server for server in (config.mqtt, config.influxdb) if server]
    return [key for server in (*servers, config.bridge) if (key := server.key_file or server.cert_file)]


def _check_space(folder: Path, store: Path) -> None:
    needed_mb = SPARE_MB + (2 * store.stat().st_size / 1e6 if store.exists() else 0)
    if (free_mb := shutil.disk_usage(folder).free / 1e6) < needed_mb:
        raise UserError(
            f"{folder} has {free_mb:,.0f} MB free, and {needed_mb:,.0f} are needed; use another disk"
        )


def _snapshot(store: Path, copy: Path) -> Path:
    if not store.exists():
        return copy
    try:
        with (
            closing(sqlite3.connect(f"{store.absolute().as_uri()}?mode=ro", uri=True)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
            [verdict] = target.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise UserError(f"{store} could not be copied ({verdict}), so no backup was made; check the disk")
    return copy
