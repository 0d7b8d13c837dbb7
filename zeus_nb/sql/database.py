"""A DuckDB that can reach nothing but the tables handed to it, and work on it that can be interrupted."""

from __future__ import annotations

import asyncio
import atexit
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import duckdb
import pyarrow as pa

if TYPE_CHECKING:
    import pyarrow.dataset

Relation: TypeAlias = "pa.Table | pyarrow.dataset.Dataset"
T = TypeVar("T")

# An interrupt reaches only a running statement, so it is repeated until the work has ended.
_INTERRUPT_EVERY_SECONDS = 0.02


class Workspace:
    """A private cursor. The tables given to it are seen by no other."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self.cursor = cursor
        self.interrupted = False

    def add(self, name: str, relation: Relation) -> None:
        self.cursor.register(name, relation)

    def fetch(self, sql: str, params: Sequence[object] | Mapping[str, object] = (), **tables: Relation) -> pa.Table:
        """Run SQL that zeus_nb wrote itself. Anyone else's goes through `Engine.query`."""
        if self.interrupted:
            raise duckdb.InterruptException("Interrupted")
        for name, relation in tables.items():
            self.add(name, relation)
        return self.cursor.sql(sql, params=params or None).to_arrow_table()

    def interrupt(self) -> None:
        self.interrupted = True
        with suppress(duckdb.ConnectionException):  # The work has just ended.
            self.cursor.interrupt()


class Database:
    """It holds no data and allows no paths: a path that may be read may also be written."""

    def __init__(self, memory_limit: str | None = None) -> None:
        self._memory_limit = memory_limit
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._opening = threading.Lock()

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        """A workspace for blocking use."""
        with self._opening:
            self._connection = self._connection or self._open()
            cursor = self._connection.cursor()
        with cursor:
            yield Workspace(cursor)

    async def work(self, job: Callable[[Workspace], T], seconds: float | None = None) -> T:
        """Run a job off the event loop. It is interrupted when the caller is cancelled, or after `seconds`."""
        loop = asyncio.get_running_loop()
        running: list[Workspace] = []
        ended = threading.Event()

        def run() -> T:
            try:
                with self.workspace() as workspace:
                    running.append(workspace)
                    return job(workspace)
            finally:
                ended.set()

        def interrupt() -> None:
            if not ended.is_set():
                for workspace in running:
                    workspace.interrupt()
                loop.call_later(_INTERRUPT_EVERY_SECONDS, interrupt)

        deadline = loop.call_later(seconds, interrupt) if seconds is not None else None
        # Shielded, so that a job still in the pool's queue starts, is interrupted and sets `ended`.
        thread = asyncio.ensure_future(asyncio.to_thread(run))
        try:
            return await asyncio.shield(thread)
        except asyncio.CancelledError:
            thread.add_done_callback(lambda done: done.cancelled() or done.exception())
            interrupt()
            raise
        finally:
            if deadline:
                deadline.cancel()

    def _open(self) -> duckdb.DuckDBPyConnection:
        config: dict[str, str | bool | int | float | list[str]] = {
            "temp_directory": f"{_spill_folder()}/{uuid.uuid4().hex}",
            "python_enable_replacements": False,
            "autoload_known_extensions": False,
            "autoinstall_known_extensions": False,
        }
        if self._memory_limit:
            config |= {"memory_limit": self._memory_limit, "max_temp_directory_size": "10GB"}
        connection = duckdb.connect(config=config)
        connection.execute(
            "SET allowed_configs = ['TimeZone']; SET enable_external_access = false; SET lock_configuration = true"
        )
        return connection


@cache
def shared_database(memory_limit: str | None = None) -> Database:
    """One database for each memory limit. As it holds no data, every client can share it."""
    return Database(memory_limit)


@cache
def _spill_folder() -> str:
    folder = tempfile.TemporaryDirectory(prefix="zeus-nb-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder.name
