"""The file in a data folder. docs/storage.md describes its format, which every later release must open.

Only this module imports sqlite3. Its calls block, so the store makes them on a thread.
"""

import os
import sqlite3
import struct
import sys
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from apiserver.config import StartupError
from apiserver.storage.embedded import unused_revision
from apiserver.storage.protocol import FullError, OutcomeUnknownError, UnavailableError

FILE_NAME = "store.db"
FORMAT = 1
APPLICATION_ID = int.from_bytes(b"kAPI")
# Five parameters a row stay below the 999 that any build of SQLite allows in a statement.
MOST_ROWS = 128

_SCHEMA = f"""
PRAGMA journal_mode = OFF;
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE entries (
    key TEXT NOT NULL PRIMARY KEY,
    revision INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    value BLOB NOT NULL
);
CREATE TABLE counter (revision INTEGER NOT NULL);
INSERT INTO counter VALUES (0);
"""

# Python takes the GIL again after each statement, and on a busy server that costs more than the write.
# Through this view a whole group of writes is one statement. It is temporary, and no part of the format.
_SESSION = """
PRAGMA temp_store = MEMORY;
PRAGMA journal_size_limit = 8388608;
CREATE TEMP VIEW writes AS SELECT key, revision, expires, checksum, value FROM entries;
CREATE TEMP TRIGGER write INSTEAD OF INSERT ON writes BEGIN
    DELETE FROM entries WHERE key = new.key;
    INSERT INTO entries SELECT new.key, new.revision, new.expires, new.checksum, new.value WHERE new.value NOTNULL;
    UPDATE counter SET revision = new.revision;
END;
"""


class Row(NamedTuple):
    key: str
    revision: int
    # In milliseconds since the epoch, or 0 for never.
    expires: int
    # None deletes the key.
    value: bytes | None

    def checksum(self) -> int:
        """SQLite checks the structure of its pages, but would not notice a changed byte in a value."""
        head = struct.pack(">qq", self.revision, self.expires) + self.key.encode()
        return zlib.crc32(self.value or b"", zlib.crc32(head))


class SqliteFile:
    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.path = folder.absolute() / FILE_NAME
        self.read_only = read_only
        self._log = self.path.with_name(f"{FILE_NAME}-wal")
        self._held = ExitStack()

    def open(self) -> tuple[int, list[Row]]:
        """The revision and the rows. Raises StartupError, and writes nothing to a file that it refuses."""
        try:
            if self.read_only and not self.path.exists():
                raise StartupError(f"there is no {self.path} to read")
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _lock(self.path.parent, self._held)
            # A backup, like a new file, is not in WAL mode. SQLite would apply any log that it found beside it.
            was_served = self.path.exists() and _is_in_wal_mode(self.path)
            if not was_served and self._log.exists() and self._log.stat().st_size:
                raise StartupError(f"{self.path} is missing, damaged or not the file that {self._log.name} belongs to")
            if not self.path.exists():
                self._create()
            revision, rows = self._read()
            if self.read_only:
                return revision, rows
            # Clients may have seen revisions after a backup's last, and those must not come to mean something else.
            revision = revision if was_served else max(revision, unused_revision())
            self._start_writing(None if was_served else revision)
        except OSError as error:
            raise StartupError(f"cannot use the data folder {self.path.parent}: {error.strerror}") from None
        except sqlite3.Error as error:
            if _code(error) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise self._damaged(str(error)) from None
            raise StartupError(f"cannot use {self.path}: {error}") from None
        return revision, rows

    def commit(self, rows: Sequence[Row]) -> None:
        """Stores all of the rows or none, and returns once they are on the disk."""
        if self.read_only:
            raise UnavailableError("it was opened read-only")
        values = [field for row in rows for field in (row.key, row.revision, row.expires, row.checksum(), row.value)]
        try:
            self._connection.execute("INSERT INTO writes VALUES " + ",".join(["(?,?,?,?,?)"] * len(rows)), values)
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                self._connection.rollback()
                # After a checkpoint the log's space is used again, which may leave room for a delete.
                self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            if _code(error) == sqlite3.SQLITE_FULL:
                raise FullError(f"the disk that holds {FILE_NAME} is full") from None
            if _code(error) == sqlite3.SQLITE_IOERR_WRITE:
                raise FullError(f"cannot write to {FILE_NAME}: a quota is used up, or the disk is failing") from None
            if _code(error) & 0xFF == sqlite3.SQLITE_BUSY:
                raise UnavailableError(f"another program is writing to {FILE_NAME}") from None
            raise OutcomeUnknownError(f"{FILE_NAME}: {error}") from None

    def close(self) -> None:
        self._held.close()

    def _create(self) -> None:
        """The file gets its name only once it is whole, so an empty or partial one is always damage."""
        draft = self.path.with_name(f"{FILE_NAME}.new")
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
        _sync(draft)
        draft.rename(self.path)
        if sys.platform != "win32":
            _sync(self.path.parent)
            with suppress(PermissionError):
                _sync(self.path.parent.parent)

    def _read(self) -> tuple[int, list[Row]]:
        # A connection that may write would fold the log into the file as it closed, even into a damaged one.
        mode = "mode=ro" if self._log.exists() else "immutable=1"
        with closing(sqlite3.connect(f"{self.path.as_uri()}?{mode}", uri=True)) as connection:
            self._require_known_format(connection)
            if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise self._damaged(verdict.splitlines()[-1])
            rows = []
            for *fields, checksum in connection.execute("SELECT key, revision, expires, value, checksum FROM entries"):
                row = Row(*fields)
                if list(map(type, row)) != [str, int, int, bytes] or row.checksum() != checksum:
                    raise self._damaged(f"the checksum of {row.key!r} is wrong")
                rows.append(row)
            match connection.execute("SELECT revision FROM counter").fetchall():
                case [(int(revision),)] if all(row.revision <= revision for row in rows):
                    return revision, rows
            raise self._damaged("its revision counter is wrong")

    def _require_known_format(self, connection: sqlite3.Connection) -> None:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION_ID or found < 1:
            raise self._damaged("it is not an apiserver store")
        if found > FORMAT:
            raise StartupError(f"{self.path} has format {found}, and this release reads up to {FORMAT}: upgrade it")

    def _start_writing(self, new_revision: int | None) -> None:
        # The timeout is the wait for another program's lock.
        self._connection = connection = sqlite3.connect(self.path, isolation_level=None, timeout=2)
        self._held.callback(connection.close)
        # In WAL mode only FULL syncs at each commit, and on macOS only F_FULLFSYNC reaches the disk.
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
        if new_revision:
            connection.execute("UPDATE counter SET revision = ?", (new_revision,))
        if connection.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
            raise StartupError(f"cannot use {self.path}: its file system does not support SQLite's write-ahead log")
        connection.executescript(_SESSION)
        # SQLite opens a file that it may not write without complaint.
        connection.executescript("BEGIN IMMEDIATE; ROLLBACK;")

    def _damaged(self, why: str) -> StartupError:
        why = " ".join(why.split())[:200]
        return StartupError(f"{self.path} is damaged ({why}) and was left as it is: restore a backup")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)


def _is_in_wal_mode(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20)[18:] == b"\2\2"


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _lock(folder: Path, held: ExitStack) -> None:
    """Keeps other servers out, but not a backup. The system lets go when the process ends, however it ends."""
    on_windows = sys.platform == "win32"
    descriptor = os.open(folder / "lock", os.O_CREAT | os.O_RDWR) if on_windows else os.open(folder, os.O_RDONLY)
    held.callback(os.close, descriptor)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise StartupError(f"the data folder {folder} is in use by another server") from None
