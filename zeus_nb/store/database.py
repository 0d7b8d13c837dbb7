"""The SQLite file that holds sessions: private to its user, shared by their processes, safe against a kill."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from zeus_nb.errors import SessionBusyError, SessionError

# A store's version is the number of these that it has been through. Only ever add to the list.
MIGRATIONS = [
    """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, name TEXT UNIQUE, title TEXT, source TEXT NOT NULL,
        created TEXT NOT NULL, updated TEXT NOT NULL, link TEXT, compacted INTEGER NOT NULL DEFAULT 0,
        requests INTEGER NOT NULL DEFAULT 0, input_tokens INTEGER NOT NULL DEFAULT 0,
        output_tokens INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX sessions_by_use ON sessions (source, updated);
    CREATE TABLE turns (
        id INTEGER PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        position INTEGER NOT NULL, cell TEXT, question TEXT NOT NULL, options TEXT NOT NULL, ending TEXT
    );
    CREATE INDEX turns_in_order ON turns (session, position);
    CREATE TABLE events (
        turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE, kind TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX events_of_turn ON events (turn)
    """,
    # `inputs` lists what was connected. It is null for what version 1 stored, which had only the source's label.
    """
    ALTER TABLE sessions ADD COLUMN inputs TEXT;
    ALTER TABLE turns ADD COLUMN inputs TEXT;
    ALTER TABLE turns ADD COLUMN replayed INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX turns_of_cell ON turns (cell);
    CREATE INDEX sessions_by_time ON sessions (updated)
    """,
]

_BUSY_SECONDS = 4
_OPENING_SECONDS = 10


class StoreError(SessionError):
    """The store itself failed. A question goes on without it."""


class SessionDatabase:
    """With no folder it lasts only as long as the process."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._mutex = threading.RLock()
        self._claimed: dict[str, FileLock | None] = {}
        path = folder / "sessions.sqlite" if folder else ":memory:"
        self._connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        for setting in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON", "secure_delete = ON"):
            self._connection.execute(f"PRAGMA {setting}")
        self._migrate()

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[sqlite3.Connection]:
        """All of the block's writes are kept, or none. One that only reads waits for nobody. Raises StoreError."""
        try:
            with self._mutex, self._connection as connection:
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield connection
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise StoreError(f"The session store failed: {error}. Check its disk, or set ZEUS_NB_HOME.") from error

    def claim(self, session: str) -> None:
        """Keep every other run out of a session. The system frees the claim of a process that dies."""
        busy = SessionBusyError("Another run is using this session. Wait for it, stop it (%zeus stop), or use another.")
        with self._mutex:
            if session in self._claimed:
                raise busy
            lock = FileLock(self.folder / "locks" / session, thread_local=False) if self.folder else None
            try:
                if lock:
                    lock.acquire(blocking=False)
            except Timeout:
                raise busy from None
            except OSError:  # The disk has failed, which the turn will tell. This process is still kept out.
                lock = None
            self._claimed[session] = lock

    def free(self, session: str) -> None:
        with self._mutex:
            if lock := self._claimed.pop(session):
                # Removed while it is held, so that lock files do not pile up. Windows refuses.
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
                lock.release()

    def _migrate(self) -> None:
        if self._connection.execute("PRAGMA user_version").fetchone()[0] == len(MIGRATIONS):
            return
        with self.transaction() as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > len(MIGRATIONS):
                raise StoreError("A newer zeus-nb wrote the session store. Upgrade, or set ZEUS_NB_HOME elsewhere.")
            for number, migration in enumerate(MIGRATIONS[version:], version + 1):
                for statement in [*migration.split(";"), f"PRAGMA user_version = {number}"]:
                    connection.execute(statement)


def store_folder() -> Path:
    home = os.environ.get("ZEUS_NB_HOME")
    return Path(home).expanduser().absolute() if home else user_data_path("zeus_nb", appauthor=False)


def open_database() -> SessionDatabase:
    """Raises StoreError."""
    return _open(store_folder(), os.getpid())


@lru_cache(maxsize=8)
def _open(folder: Path, pid: int) -> SessionDatabase:
    """A connection must not cross a fork."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / "locks").mkdir(0o700, exist_ok=True)
        # SQLite does not wait for another process that is also turning a new file to WAL.
        with FileLock(folder / "locks" / "opening", timeout=_OPENING_SECONDS):
            if not (folder / "sessions.sqlite").exists():
                (folder / "sessions.sqlite").touch(0o600)
            return SessionDatabase(folder)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise StoreError(f"The session store cannot be opened: {reason}. Set ZEUS_NB_HOME to another folder.") from None
