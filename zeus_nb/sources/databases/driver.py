"""What differs from one engine to the next: how to read its catalog, run a query on it and cancel one."""

from __future__ import annotations

import asyncio
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from sqlglot import exp

from zeus_nb.core.http import scrub
from zeus_nb.core.json_values import as_text
from zeus_nb.core.schema import Column
from zeus_nb.core.table import python_rows, stack
from zeus_nb.core.wording import clip
from zeus_nb.errors import AuthError, QueryError, ServiceError, ZeusError

T = TypeVar("T")
Batches = Generator[pa.Table, None, None]

BATCH_ROWS = 50_000

# A cancel reaches only a statement that has started, so it is repeated until the work has ended.
_CANCEL_EVERY_SECONDS = 0.2

# The engines' names for types, and DuckDB's. Others are kept, in capitals.
_TYPES = {
    r".*\[\d*\]|array.*": "LIST",
    r"(row|struct)\b.*": "STRUCT",
    r"map\b.*": "MAP",
    r"(n?(var)?char(acter)?( varying)?2?|bpchar|(ci|tiny|medium|long|n)?text|string|name|clob)\b.*": "VARCHAR",
    r"bigint.*|long": "BIGINT",
    r"(tiny|small|medium)?int(eger)?\b.*|short|byte": "INTEGER",
    r"real": "FLOAT",
    r"(double|float)\b.*": "DOUBLE",
    r"(numeric|decimal|number|money)( ?(\(.*\)))?": r"DECIMAL\3",
    r"timestamp.* with time zone|timestamp_?l?tz.*": "TIMESTAMP WITH TIME ZONE",
    r"(timestamp|datetime).*": "TIMESTAMP",
    r"time(\(\d\))?( without time zone)?": "TIME",
    r"enum.*": "ENUM",
    r"jsonb": "JSON",
    r"bytea|(var)?binary.*": "BLOB",
}


@dataclass(frozen=True)
class ForeignKey:
    column: str
    schema: str
    table: str
    target_column: str
    total: bool = False
    """The engine sees to it that every row has a target."""


@dataclass(frozen=True, kw_only=True)
class StoredTable:
    """A table or a view, as its engine's catalog describes it."""

    catalog: str = ""
    schema: str
    """Empty for a temporary view of Spark's."""
    name: str
    columns: tuple[Column, ...]
    rows: int | None = None
    """An estimate."""
    comment: str = ""
    is_view: bool = False
    primary_key: str | None = None
    """Only a key of one column counts, here and in `foreign_keys`."""
    foreign_keys: tuple[ForeignKey, ...] = ()
    writes: int | None = None
    """A count that grows as its rows change, if the engine keeps one."""

    def reference(self) -> exp.Table:
        """Its full name, so that no setting of the session can make it mean another table."""
        return exp.table_(self.name, self.schema or None, self.catalog or None, quoted=True)


class RejectedQueryError(QueryError):
    """The engine refused a query before it read any row, so the message quotes no data."""


class Job:
    """Blocking work on an engine, which another thread can cancel there."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        """The time limit of each statement, for the engine to enforce."""
        self.cancelled = False
        self._cancel: Callable[[], object] | None = None
        self._cancelling = threading.Lock()
        self._ended = threading.Event()

    @classmethod
    async def run(cls, work: Callable[[Job], T], seconds: float | None = None) -> T:
        """Do the work off the event loop. It is cancelled when the caller is, or after `seconds`."""
        job, started = cls(seconds), time.monotonic()
        thread = asyncio.ensure_future(asyncio.to_thread(work, job))
        thread.add_done_callback(job._end)
        try:
            return await asyncio.wait_for(asyncio.shield(thread), seconds)
        except (TimeoutError, QueryError):
            if seconds is None or time.monotonic() - started < seconds:
                raise
            raise QueryError(f"The query was stopped after {seconds:g} seconds. Make it do less work.") from None
        finally:
            if not thread.done():
                job.cancelled = True
                threading.Thread(target=job._keep_cancelling, name="zeus_nb cancel", daemon=True).start()

    @contextmanager
    def cancelled_by(self, cancel: Callable[[], object]) -> Iterator[None]:
        """`cancel` stops the statement that runs in this block. It is never called once the block has ended."""
        self._cancel = cancel
        try:
            self.check()
            yield
        finally:
            with self._cancelling:
                self._cancel = None

    def check(self) -> None:
        if self.cancelled:
            raise QueryError("The query was cancelled.")

    def _end(self, thread: asyncio.Future[Any]) -> None:
        self._ended.set()
        if not thread.cancelled():
            thread.exception()  # Nobody may be waiting for it any more.

    def _keep_cancelling(self) -> None:
        while not self._ended.is_set():
            with self._cancelling, suppress(Exception):  # If the engine is out of reach, there is no more to do.
                if self._cancel:
                    self._cancel()
            self._ended.wait(_CANCEL_EVERY_SECONDS)


class Driver(ABC):
    """One engine. Its methods block, may be called from several threads at once, and raise only ZeusErrors."""

    dialect: str
    engine_name: str
    address: str
    """Where it is and who logs in, with no secret: the same for all who connect in the same way."""
    label: str
    secrets: Sequence[str] = ()
    is_in_memory = False
    """Then other databases have the same address."""

    catalog = ""
    schema = ""
    zone = "UTC"
    """The current ones, known once `start` has run."""

    sample_rows = 20_000

    changing_functions: frozenset[str] | None = frozenset()
    """Functions that may change something, besides those that the guard knows. None if that cannot be told."""
    attribute_functions: frozenset[str] = frozenset()
    """Functions that the engine would also call when they are written as a column, `x.f`."""

    @abstractmethod
    def start(self, job: Job) -> None:
        """Log in, and learn the current schema and time zone."""

    @abstractmethod
    def schemas(self, job: Job) -> list[str]: ...

    @abstractmethod
    def tables(self, schemas: Sequence[str], job: Job) -> list[StoredTable]:
        """What the catalog says of these schemas. No table is read."""

    @abstractmethod
    def read(self, sql: str, job: Job) -> Batches:
        """Run a query, read-only where the engine has such a mode. There is always at least one batch."""

    def describe(self, sql: str, job: Job) -> pa.Schema:
        """A query's columns, without running it."""
        return self.fetch(f"SELECT * FROM ({sql}) AS described WHERE 1 = 0", job).schema

    def details(self, table: StoredTable, statistics: bool, job: Job) -> StoredTable:
        """A table with the comments, and if wanted the statistics, that would take too long to read for every table."""
        return table

    def sampling(self, table: StoredTable, rows: int) -> exp.TableSample | None:
        """A clause that spreads a sample of so many rows over a large table, if that can be done without a scan."""
        return None

    def close(self) -> None:  # noqa: B027 - what the user opened is theirs to close
        """Release whatever this driver opened."""

    def fetch(self, sql: str, job: Job) -> pa.Table:
        return join_batches(list(self.read(sql, job)))

    def rows(self, sql: str, job: Job) -> list[Any]:
        return python_rows(self.fetch(sql, job))

    def quoted(self, *path: str) -> str:
        return ".".join(exp.to_identifier(name, quoted=True).sql(self.dialect) for name in path)

    def text_list(self, texts: Sequence[str]) -> str:
        return ", ".join(exp.Literal.string(text).sql(self.dialect) for text in texts or [""])

    def failure(self, message: object, *, code: object, before_rows: bool) -> QueryError:
        """The error for a query that failed. `code` is the engine's name for the kind of failure."""
        if before_rows:
            return RejectedQueryError(self._tidy(message))
        kind = f" ({code})" if code else ""
        return QueryError(self._tidy(message), safe=f"Error while reading rows{kind}; the details are private.")

    def unreachable(self, message: object) -> ServiceError:
        if re.search(r"authenticat|password|error 401|access denied for user", str(message), re.IGNORECASE):
            return AuthError(f"{self.label} did not accept the login: {self._tidy(message)}")
        return ServiceError(f"{self.label} cannot be reached: {self._tidy(message)}")

    def dropped(self) -> ZeusError:
        return ServiceError(f"The connection to {self.label} was lost during the query. Run it again.")

    def _tidy(self, message: object) -> str:
        text = scrub(str(message), [*self.secrets, *map(unquote, self.secrets)])
        return clip(" ".join(text.split()), 500)


def join_batches(batches: Sequence[pa.Table]) -> pa.Table:
    """One table. A column's type may widen from one batch to the next, and names may repeat."""
    numbered = [batch.rename_columns(list(map(str, range(batch.num_columns)))) for batch in batches]
    return (stack(numbered) if batches[1:] else numbered[0]).rename_columns(batches[0].column_names)


def array_of(values: Sequence[Any], kind: pa.DataType | None = None) -> pa.Array:
    """A column from a driver's Python values. If no one type of Arrow's holds them all, they become text."""
    with suppress(pa.ArrowException, TypeError, OverflowError):
        if not isinstance((found := pa.array(values, kind)).type, pa.BaseExtensionType):
            return found
    return pa.array([None if value is None else as_text(value) for value in values], pa.string())


@lru_cache(maxsize=1024)
def duckdb_type(name: str) -> str:
    """DuckDB's name for an engine's type, as the planner and the prompt know only those."""
    for pattern, known in _TYPES.items():
        if found := re.fullmatch(pattern, name, re.IGNORECASE | re.DOTALL):
            return found.expand(known)
    return name.upper()
