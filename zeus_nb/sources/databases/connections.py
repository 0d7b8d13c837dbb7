"""What the user has opened already: a DuckDB connection, or an engine of SQLAlchemy's."""

from __future__ import annotations

import math
import re
import statistics
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import Dialect

from zeus_nb.core.json_values import as_text
from zeus_nb.core.schema import Column
from zeus_nb.core.table import is_string
from zeus_nb.errors import ConfigError
from zeus_nb.sources.databases import split_secrets
from zeus_nb.sources.databases.driver import (
    BATCH_ROWS,
    Batches,
    Driver,
    ForeignKey,
    Job,
    StoredTable,
    array_of,
    duckdb_type,
    join_batches,
)
from zeus_nb.sources.databases.postgres import PostgresCatalog
from zeus_nb.sql.query import TYPES_AS_TEXT

_DUCKDB_SESSION = """
SELECT database_name, current_schema(), current_setting('TimeZone'), path FROM duckdb_databases()
WHERE database_name = current_database()
"""
_DUCKDB_TABLES = """
WITH tables AS (
  SELECT table_oid, schema_name, table_name, estimated_size, comment, false FROM duckdb_tables() WHERE {where}
  UNION ALL SELECT view_oid, schema_name, view_name, NULL, comment, true FROM duckdb_views() WHERE {where}
), columns AS (
  SELECT table_oid, list([column_name, data_type, comment] ORDER BY column_index) FROM duckdb_columns() WHERE {where}
  GROUP BY ALL
), keys AS (
  SELECT table_oid, list([constraint_column_names[1], referenced_table, referenced_column_names[1]])
  FROM duckdb_constraints()
  WHERE {where} AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') AND len(constraint_column_names) = 1 GROUP BY ALL
)
SELECT * EXCLUDE (table_oid) FROM tables JOIN columns USING (table_oid) LEFT JOIN keys USING (table_oid)
"""

# SQLAlchemy's names for dialects where sqlglot's differ, and the engines' own names.
_DIALECTS = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql", "awsathena": "athena"}
_ENGINE_NAMES = {"sqlite": "SQLite", "mysql": "MySQL", "tsql": "SQL Server", "duckdb": "DuckDB"}
# What the planner and the profile need, and SQLite lacks.
_SQLITE_AGGREGATES: dict[str, tuple[int, Callable[..., float]]] = {
    "percentile_cont": (2, lambda values, points: np.quantile(values, points[0])),
    "stddev_samp": (1, statistics.stdev),
    "var_samp": (1, statistics.variance),
    "corr": (2, statistics.correlation),
}
_BEGIN_READ_ONLY = {"postgres": "SET TRANSACTION READ ONLY", "mysql": "START TRANSACTION READ ONLY"}


class _DuckDbCatalog(Driver):
    dialect = "duckdb"
    engine_name = "DuckDB"
    sample_rows = 50_000

    def start(self, job: Job) -> None:
        ((self.catalog, self.schema, self.zone, _),) = self.rows(_DUCKDB_SESSION, job)

    def schemas(self, job: Job) -> list[str]:
        sql = f"SELECT schema_name FROM duckdb_schemas() WHERE database_name = {self.text_list([self.catalog])}"
        return [name for (name,) in self.rows(sql, job)]

    def tables(self, schemas: Sequence[str], job: Job) -> list[StoredTable]:
        where = f"database_name = {self.text_list([self.catalog])} AND schema_name IN ({self.text_list(schemas)})"
        found = self.rows(_DUCKDB_TABLES.format(where=where), job)
        return [
            StoredTable(
                catalog=self.catalog,
                schema=schema,
                name=name,
                columns=tuple(Column(name=n, type=_own_type(kind), comment=c or "") for n, kind, c in columns),
                rows=rows,
                comment=comment or "",
                is_view=is_view,
                primary_key=next((column for column, target, _ in keys or () if not target), None),
                foreign_keys=tuple(ForeignKey(column, schema, *end) for column, *end in keys or () if end[0]),
            )
            for schema, name, rows, comment, is_view, columns, keys in found
        ]


class DuckDbDriver(_DuckDbCatalog):
    """Works on cursors of its own, so the user's transaction is left alone."""

    label = "DuckDB"

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def start(self, job: Job) -> None:
        try:  # A new cursor would not know what the user has chosen with USE and SET.
            ((self.catalog, self.schema, self.zone, path),) = self._connection.execute(_DUCKDB_SESSION).fetchall()
        except duckdb.Error as error:
            raise self.unreachable(error) from None
        self.label = f"DuckDB ({self.catalog})"
        self.address, self.is_in_memory = f"duckdb:///{Path(path).resolve() if path else self.catalog}", not path

    def read(self, sql: str, job: Job) -> Batches:
        try:
            with self._connection.cursor() as cursor, job.cancelled_by(cursor.interrupt):
                cursor.execute(f"SET TimeZone = {self.text_list([self.zone])}; BEGIN TRANSACTION READ ONLY")
                rows = cursor.sql(sql)
                casts = ("::VARCHAR" * (kind.id in TYPES_AS_TEXT) for kind in rows.types)
                columns = (f"#{n}{cast} AS c{n}" for n, cast in enumerate(casts, 1))
                reader = rows.project(", ".join(columns)).to_arrow_reader(BATCH_ROWS)
                yield pa.Table.from_batches([], reader.schema).rename_columns(rows.columns)
                yield from (pa.table(batch).rename_columns(rows.columns) for batch in reader)
        except duckdb.ConnectionException as error:
            raise self.unreachable(error) from None
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            rejected = isinstance(error, duckdb.BinderException | duckdb.CatalogException | duckdb.ParserException)
            message = re.sub(r"ENUM\('.*?'\)", "ENUM", re.split(r"\n+LINE \d+:", str(error))[0])
            raise self.failure(message, code=type(error).__name__, before_rows=rejected) from None


def _own_type(name: str) -> str:
    """An ENUM's parameters are values from the data."""
    return "ENUM" if "ENUM(" in name else name


class SqlAlchemyDriver(Driver):
    """Any engine whose dialect sqlglot knows. Connections come from its pool, and go back rolled back."""

    changing_functions: frozenset[str] | None = None

    def __init__(self, engine: Any) -> None:
        self._engine, self._owned = engine.engine, False
        self.dialect = _DIALECTS.get(engine.dialect.name, engine.dialect.name)
        if not Dialect.get(self.dialect):
            raise ConfigError(f"Queries for {self.dialect} cannot be checked, as sqlglot does not know its dialect.")
        url, pool = self._engine.url, type(self._engine.pool).__name__
        if pool == "SingletonThreadPool":
            mend = 'Use a file, or create_engine(..., poolclass=StaticPool, connect_args={"check_same_thread": False}).'
            raise ConfigError(f"This engine gives each thread a database of its own, so ours would be empty. {mend}")
        self._turn = threading.Lock() if pool == "StaticPool" else nullcontext()  # That pool has one connection.
        self.engine_name = _ENGINE_NAMES.get(self.dialect, self.dialect.title())
        self.secrets = split_secrets(url.render_as_string(hide_password=False))[1]
        self.label = self.address = split_secrets(url.set(query={}).render_as_string())[0]
        self.is_in_memory = not url.host and url.database in (None, "", ":memory:")
        if self.dialect in ("sqlite", "duckdb") and not self.is_in_memory:
            self.label, self.address = Path(url.database).name, f"{self.dialect}:///{Path(url.database).resolve()}"
            if not (url.database.startswith(("file:", "md:")) or Path(url.database).is_file()):
                raise ConfigError(f"There is no database file {url.database}.")  # Connecting would make an empty one.

    @staticmethod
    def of(value: Any) -> SqlAlchemyDriver:
        """The driver for an engine, a connection or a URL."""
        import sqlalchemy

        try:
            engine = sqlalchemy.create_engine(value) if isinstance(value, str) else value
        except (sqlalchemy.exc.ArgumentError, ValueError):
            raise ConfigError(f"SQLAlchemy has no driver for {split_secrets(value)[0]}, or cannot read it.") from None
        special = {"postgresql": _PostgresEngineDriver, "sqlite": _SqliteEngineDriver, "duckdb": _DuckDbEngineDriver}
        driver: SqlAlchemyDriver = special.get(engine.dialect.name, SqlAlchemyDriver)(engine)
        driver._owned = isinstance(value, str)
        return driver

    def start(self, job: Job) -> None:
        with self._inspector(job) as inspector:
            self.schema = inspector.default_schema_name or ""

    def schemas(self, job: Job) -> list[str]:
        with self._inspector(job) as inspector:
            return list(inspector.get_schema_names())

    def tables(self, schemas: Sequence[str], job: Job) -> list[StoredTable]:
        with self._inspector(job) as inspector:
            return [table for schema in schemas for table in self._reflect(inspector, schema)]

    def _reflect(self, inspector: Any, schema: str) -> Iterator[StoredTable]:
        from sqlalchemy.engine.reflection import ObjectKind

        where, views = {"schema": schema or None}, set(inspector.get_view_names(schema or None))
        primary = inspector.get_multi_pk_constraint(**where)
        foreign: defaultdict[object, list[Any]] = defaultdict(list, inspector.get_multi_foreign_keys(**where))
        for path, columns in inspector.get_multi_columns(**where, kind=ObjectKind.ANY).items():
            key = primary.get(path, {}).get("constrained_columns", [])
            yield StoredTable(
                schema=schema,
                name=path[1],
                columns=tuple(
                    Column(name=each["name"], type=duckdb_type(str(each["type"])), comment=each.get("comment") or "")
                    for each in columns
                ),
                is_view=path[1] in views,
                primary_key=key[0] if len(key) == 1 else None,
                foreign_keys=tuple(
                    ForeignKey(own[0], each["referred_schema"] or schema, each["referred_table"], targets[0])
                    for each in foreign[path]
                    if len(own := each["constrained_columns"]) == len(targets := each["referred_columns"]) == 1
                ),
            )

    def read(self, sql: str, job: Job) -> Batches:
        options = {"no_parameters": True}  # Or a driver would take the % of a LIKE pattern for a placeholder.
        with self._connection(job) as connection, connection.exec_driver_sql(sql, execution_options=options) as result:
            names = list(result.keys())
            while True:
                rows = result.fetchmany(BATCH_ROWS)
                columns = zip(*rows, strict=True) if rows else [()] * len(names)
                yield pa.table([array_of(list(map(_plain_value, column))) for column in columns], names=names)
                if len(rows) < BATCH_ROWS:
                    return

    def close(self) -> None:
        if self._owned:
            self._engine.dispose()

    @contextmanager
    def _inspector(self, job: Job) -> Iterator[Any]:
        import sqlalchemy

        with self._connection(job) as connection, warnings.catch_warnings(action="ignore"):  # Of types that it lacks.
            yield sqlalchemy.inspect(connection)

    @contextmanager
    def _connection(self, job: Job) -> Iterator[Any]:
        from sqlalchemy.exc import SQLAlchemyError

        with self._turn, ExitStack() as stack:
            connection = None
            try:
                connection = self._begin(stack, job)
                with job.cancelled_by(_canceller(connection.connection.dbapi_connection)):
                    yield connection
            except SQLAlchemyError as error:
                cause = getattr(error, "orig", None) or error
                if connection is None:
                    raise self.unreachable(cause) from None
                if connection.invalidated:
                    raise self.dropped() from None
                state = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or ""
                rejected = state.startswith("42") or str(cause).startswith(("no such ", "ambiguous column"))
                message = re.sub(r"\nLINE \d+:.*\n *\^", ".", str(cause))
                raise self.failure(message, code=state, before_rows=rejected) from None

    def _begin(self, stack: ExitStack, job: Job, again: bool = True) -> Any:
        """A read-only connection. If the pool's have died, as after a restart, one more is tried."""
        from sqlalchemy.exc import DBAPIError

        connection = stack.enter_context(self._engine.connect())
        try:
            self._protect(connection, stack, job)
        except DBAPIError as error:
            if not (again and error.connection_invalidated):
                raise
            return self._begin(stack, job, again=False)
        return connection

    def _protect(self, connection: Any, stack: ExitStack, job: Job) -> None:
        if begin := _BEGIN_READ_ONLY.get(self.dialect):
            connection.exec_driver_sql(begin)


class _PostgresEngineDriver(PostgresCatalog, SqlAlchemyDriver):
    def __init__(self, engine: Any) -> None:
        super().__init__(engine)
        self.engine_name = PostgresCatalog.engine_name
        # Under autocommit, READ ONLY and the time limit would end with the statement that sets them.
        self._engine = self._engine.execution_options(isolation_level="READ COMMITTED")

    def _protect(self, connection: Any, stack: ExitStack, job: Job) -> None:
        super()._protect(connection, stack, job)
        connection.exec_driver_sql(self.settings(job))


class _DuckDbEngineDriver(_DuckDbCatalog, SqlAlchemyDriver):
    """duckdb-engine reflects with PostgreSQL's catalog queries, which DuckDB cannot run."""


class _SqliteEngineDriver(SqlAlchemyDriver):
    def read(self, sql: str, job: Job) -> Batches:
        """SQLite has no type for dates, so a column whose every value is written as one becomes one."""
        data = join_batches(list(super().read(sql, job)))
        yield pa.table(list(map(_with_dates, data.columns)), names=data.column_names)

    def _protect(self, connection: Any, stack: ExitStack, job: Job) -> None:
        sqlite = connection.connection.dbapi_connection
        # SQLAlchemy's own `floor` fails on NULL.
        sqlite.create_function("floor", 1, lambda value: None if value is None else math.floor(value))
        for name, (arguments, figure) in _SQLITE_AGGREGATES.items():
            sqlite.create_aggregate(name, arguments, partial(_Aggregate, figure))
        if not connection.exec_driver_sql("PRAGMA query_only").scalar():
            connection.exec_driver_sql("PRAGMA query_only = 1")
            stack.callback(connection.exec_driver_sql, "PRAGMA query_only = 0")


class _Aggregate:
    """One of _SQLITE_AGGREGATES, in the form that sqlite3 calls. Rows with a null are left out."""

    def __init__(self, figure: Callable[..., float]) -> None:
        self._figure = figure
        self._rows: list[tuple[float | None, ...]] = []

    def step(self, *row: float | None) -> None:
        if None not in row:
            self._rows.append(row)

    def finalize(self) -> float | None:
        with suppress(statistics.StatisticsError):  # There are too few rows.
            return float(self._figure(*zip(*self._rows, strict=True))) if self._rows else None
        return None


def _with_dates(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_string(column.type) and pc.all(pc.match_substring_regex(column, r"^\d{4}-\d\d-\d\d")).as_py():
        for kind in (pa.date32(), pa.timestamp("us")):
            with suppress(pa.ArrowInvalid):
                return column.cast(kind)
    return column


def _canceller(connection: Any) -> Callable[[], object]:
    """DB-API has no way to cancel, but most drivers add one under one of these names."""
    return getattr(connection, "cancel", None) or getattr(connection, "interrupt", lambda: None)


def _plain_value(value: object) -> object:
    """JSON stays text, as on the other engines."""
    return as_text(value) if isinstance(value, dict) else value
