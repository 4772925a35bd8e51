"""The SQLite file: its transactions, and what happens when it is old or damaged.

The file is in write-ahead mode and every commit is synced, so what was committed survives a power cut.
A store of an earlier format is migrated when it is opened for writing. A damaged one is put aside.
"""

import logging
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_agent.core.errors import ConfigError, UserError
from edge_agent.storage.migrations import FORMAT, format_of, migrate, view_as_current

FILE_NAME = "store.sqlite3"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
log = logging.getLogger(__name__)


class StoreError(UserError):
    """The store cannot be read or written now. The same work may succeed later."""


class StoreReplaced(StoreError):
    """The file was damaged and has been put aside. The next transaction starts a new one."""


class Database:
    """One connection shared by the daemon's threads, opened again after a failure to open."""

    def __init__(self, state_dir: Path, read_only: bool = False) -> None:
        self.path, self._read_only = state_dir.absolute() / FILE_NAME, read_only
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self.damaged: Path | None = None  # where the last damaged file was put

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commits durably on leaving. An inner transaction is part of the outer one."""
        with self._lock:
            if self._connection and self._connection.in_transaction:
                yield self._connection
                return
            try:
                connection = self._connection = self._connection or self._connect()
                connection.execute("BEGIN")
                with connection:
                    if self._read_only:
                        view_as_current(connection)
                    yield connection
                    if self._read_only:
                        connection.rollback()  # which ends the views
            except sqlite3.Error as error:
                if _is_damage(error) and not self._read_only:
                    self._put_aside()
                    raise StoreReplaced(f"{self.path}: {error}") from None
                raise StoreError(f"{self.path}: {error}") from None

    def megabytes(self) -> float:
        with self.transaction() as sql:
            pages, free, size = (
                sql.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return float((pages - free) * size / 1e6)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode={'ro' if self._read_only else 'rwc'}"
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        version = format_of(connection)
        if version > FORMAT:
            raise ConfigError(f"{self.path} has format {version}, from a later release; upgrade station-edge")
        if self._read_only:
            connection.execute("PRAGMA temp_store = MEMORY")
            return
        # Every commit writes whole pages to flash, so they are as small as the rows allow.
        connection.executescript(
            "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA journal_size_limit = 8000000; PRAGMA cache_size = -1000"
        )
        if version == FORMAT:
            return
        try:
            migrate(connection, version)
        except sqlite3.Error as error:
            if version == 0 or _is_damage(error):
                raise
            # A daemon that went on without its saved state would later overwrite that state.
            raise ConfigError(
                f"{self.path} could not be brought from format {version} to {FORMAT} ({error}), and is "
                "unchanged; free some space, or check the disk"
            ) from None

    def _put_aside(self) -> None:
        self.close()
        kept = self.path.with_name(f"store.damaged-{secrets.token_hex(3)}.sqlite3")
        for suffix in ("", "-wal", "-shm"):
            if (file := Path(f"{self.path}{suffix}")).exists():
                file.rename(f"{kept}{suffix}")
        self.damaged = kept
        log.error("the store is damaged; it is kept as %s, and a new one is started", kept)


def _is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
