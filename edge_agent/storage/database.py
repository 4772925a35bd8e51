"""The SQLite file: its format, its transactions, and what happens when it is damaged."""

import logging
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_agent.core.errors import ConfigError, UserError

FILE_NAME = "store.sqlite3"
FORMAT = 1
_TABLES = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE states (zone TEXT PRIMARY KEY, issued_at INTEGER, control TEXT, live BLOB);
CREATE TABLE readings (zone TEXT, time_us INTEGER, source INTEGER, serial INTEGER, content BLOB,
    hold_s INTEGER, PRIMARY KEY (zone, time_us, source, serial, content)) WITHOUT ROWID;
CREATE TABLE totals (source INTEGER PRIMARY KEY, time REAL, count REAL);
CREATE TABLE open_steps (zone TEXT, time INTEGER, PRIMARY KEY (zone, time)) WITHOUT ROWID;
CREATE TABLE steps (zone TEXT, time INTEGER, channels BLOB, PRIMARY KEY (zone, time)) WITHOUT ROWID;
CREATE TABLE commands (zone TEXT, sequence INTEGER, model TEXT, content BLOB,
    PRIMARY KEY (zone, sequence)) WITHOUT ROWID;
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, worth INTEGER, points INTEGER, lines BLOB);
CREATE INDEX outbox_by_worth ON outbox (worth, id, points);
CREATE TABLE set_aside (id INTEGER PRIMARY KEY, time REAL, zone TEXT, cause TEXT, origin TEXT, content BLOB);
"""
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
                    yield connection
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE and not self._read_only:
                    self._put_aside()
                    raise StoreReplaced(f"{self.path}: {error}") from None
                raise StoreError(f"{self.path}: {error}") from None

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
        [version] = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise ConfigError(f"{self.path} has format {version}, from a later release; upgrade station-edge")
        if self._read_only:
            return
        # Every commit writes whole pages to flash, so they are as small as the rows allow.
        connection.executescript(
            "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA journal_size_limit = 8000000; PRAGMA cache_size = -1000"
        )
        if version == 0:
            epoch = f"INSERT INTO facts VALUES ('epoch', '{secrets.token_hex(6)}');"
            connection.executescript(f"BEGIN; {_TABLES} {epoch} PRAGMA user_version = {FORMAT}; COMMIT")

    def _put_aside(self) -> None:
        self.close()
        kept = self.path.with_name(f"store.damaged-{secrets.token_hex(3)}.sqlite3")
        for suffix in ("", "-wal", "-shm"):
            if (file := Path(f"{self.path}{suffix}")).exists():
                file.rename(f"{kept}{suffix}")
        self.damaged = kept
        log.error("the store is damaged; it is kept as %s, and a new one is started", kept)
