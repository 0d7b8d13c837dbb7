"""The SQLite file that holds sessions: private to its user, shared by their processes, safe against a kill."""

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
    """
]

_BUSY_SECONDS = 30


class Database:
    """With no folder it lasts only as long as the process."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._mutex = threading.RLock()
        self._claimed: dict[str, FileLock | None] = {}
        path = folder / "sessions.sqlite" if folder else ":memory:"
        self._connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        for setting in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON", "secure_delete = ON"):
            self._connection.execute(f"PRAGMA {setting}")
        self._migrate()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the block's writes are kept, or none."""
        try:
            with self._mutex, self._connection as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        except sqlite3.DatabaseError as error:
            raise SessionError(f"The session store failed: {error}. Check its disk, or set ZEUS_NB_HOME.") from error

    def claim(self, session: str) -> None:
        """Keep every other run out of a session. The system frees the claim of a process that dies."""
        busy = SessionBusyError("Another run is using this session. Wait for it, stop it, or use another session.")
        with self._mutex:
            if session in self._claimed:
                raise busy
            lock = FileLock(self._folder / "locks" / session, thread_local=False) if self._folder else None
            try:
                if lock:
                    lock.acquire(blocking=False)
            except Timeout:
                raise busy from None
            self._claimed[session] = lock

    def free(self, session: str) -> None:
        with self._mutex:
            if lock := self._claimed.pop(session):
                # Removed while it is held, so that lock files do not pile up. Windows refuses.
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
                lock.release()

    def _migrate(self) -> None:
        with self.transaction() as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > len(MIGRATIONS):
                raise SessionError("A newer zeus-nb wrote the session store. Upgrade, or set ZEUS_NB_HOME elsewhere.")
            for number, migration in enumerate(MIGRATIONS[version:], version + 1):
                for statement in [*migration.split(";"), f"PRAGMA user_version = {number}"]:
                    connection.execute(statement)


def open_database() -> Database:
    home = os.environ.get("ZEUS_NB_HOME")
    return _open(
        Path(home).expanduser().absolute() if home else user_data_path("zeus_nb", appauthor=False), os.getpid()
    )


@lru_cache(maxsize=8)
def _open(folder: Path, pid: int) -> Database:
    """A connection must not cross a fork."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / "locks").mkdir(0o700, exist_ok=True)
        # SQLite does not wait for another process that is also turning a new file to WAL.
        with FileLock(folder / "locks" / "opening", timeout=_BUSY_SECONDS):
            if not (folder / "sessions.sqlite").exists():
                (folder / "sessions.sqlite").touch(0o600)
            return Database(folder)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise SessionError(
            f"The session store cannot be opened: {reason}. Set ZEUS_NB_HOME to another folder."
        ) from None
