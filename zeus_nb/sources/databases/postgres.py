"""PostgreSQL through ADBC, which gives Arrow directly, and the catalog queries that SQLAlchemy's route shares."""

from __future__ import annotations

import json
import math
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from zeus_nb.core.schema import Column
from zeus_nb.errors import ConfigError
from zeus_nb.sources.databases import split_secrets
from zeus_nb.sources.databases.driver import Batches, Driver, ForeignKey, Job, StoredTable, array_of, duckdb_type

_CONNECTIONS = 6

_TABLES = """
SELECT n.nspname::text, c.relname::text, c.relkind IN ('v', 'f'), c.reltuples::float8, coalesce(d.description, ''),
  pg_stat_get_tuples_inserted(c.oid) + pg_stat_get_tuples_updated(c.oid) + pg_stat_get_tuples_deleted(c.oid),
  (SELECT json_agg(json_build_array(a.attname, CASE t.typtype WHEN 'e' THEN 'enum'
       WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod) ELSE format_type(t.oid, a.atttypmod) END,
       coalesce(col_description(c.oid, a.attnum), '')) ORDER BY a.attnum)
     FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
     WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)::text,
  (SELECT json_agg(json_build_array(a.attname, fn.nspname, f.relname, fa.attname,
       a.attnotnull AND k.convalidated AND NOT f.relrowsecurity) ORDER BY k.conname)
     FROM pg_constraint k JOIN pg_attribute a ON a.attrelid = c.oid AND ARRAY[a.attnum] = k.conkey
     LEFT JOIN pg_class f ON f.oid = k.confrelid LEFT JOIN pg_namespace fn ON fn.oid = f.relnamespace
     LEFT JOIN pg_attribute fa ON fa.attrelid = f.oid AND fa.attnum = k.confkey[1]
     WHERE k.conrelid = c.oid AND k.contype IN ('p', 'f'))::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_description d ON d.objoid = c.oid AND d.objsubid = 0 AND d.classoid = 'pg_class'::regclass
WHERE n.nspname IN ({schemas}) AND c.relkind IN ('r', 'p', 'm', 'v', 'f') AND NOT c.relispartition
"""
_FUNCTIONS = """
SELECT lower(proname), bool_or(provolatile = 'v'), bool_or(pronargs > 0 AND pronargs - pronargdefaults <= 1)
FROM pg_proc WHERE provolatile <> 'i' GROUP BY 1
"""
_STATISTICS = "SELECT attname::text, null_frac, n_distinct FROM pg_stats WHERE (schemaname, tablename) = ({table})"


class PostgresCatalog(Driver):
    """Reads PostgreSQL's catalog, whichever library runs the queries."""

    dialect = "postgres"
    engine_name = "PostgreSQL"
    sample_rows = 50_000

    def start(self, job: Job) -> None:
        sql = "SELECT coalesce(current_schema(), 'public')::text, current_setting('TimeZone')"
        ((self.schema, self.zone),) = self.rows(sql, job)

    def schemas(self, job: Job) -> list[str]:
        return [name for (name,) in self.rows("SELECT nspname::text FROM pg_namespace WHERE nspname !~ '^pg_'", job)]

    def tables(self, schemas: Sequence[str], job: Job) -> list[StoredTable]:
        functions = self.rows(_FUNCTIONS, job)
        self.changing_functions = frozenset(name for name, volatile, _ in functions if volatile)
        self.attribute_functions = frozenset(name for name, _, one_argument in functions if one_argument)
        return [_stored(row) for row in self.rows(_TABLES.format(schemas=self.text_list(schemas)), job)]

    def details(self, table: StoredTable, statistics: bool, job: Job) -> StoredTable:
        if not statistics:
            return table
        columns = {column.name: column for column in table.columns}
        found = self.rows(_STATISTICS.format(table=self.text_list([table.schema, table.name])), job)
        for name, missing, distinct in found:
            if name in columns and table.rows:
                # A count below zero is a share of the rows.
                count = round(distinct if distinct >= 0 else -distinct * table.rows)
                columns[name] = replace(columns[name], missing=missing, distinct=count or None)
        return replace(table, columns=tuple(columns.values()))

    def sampling(self, table: StoredTable, rows: int) -> exp.TableSample | None:
        if table.is_view or not table.rows or table.rows <= 2 * rows:
            return None
        percent = exp.Literal.number(f"{90 * rows / table.rows:.8f}")  # A little short, so that LIMIT cuts off no end.
        return exp.TableSample(method=exp.var("SYSTEM"), percent=percent, seed=exp.Literal.number(1))

    def settings(self, job: Job) -> str:
        """The statement that follows BEGIN. The guard writes backslashes as the standard does."""
        limit = f", set_config('statement_timeout', '{math.ceil(job.seconds * 1000)}', true)" if job.seconds else ""
        return f"SELECT set_config('standard_conforming_strings', 'on', true){limit}"


def _stored(row: Sequence[Any]) -> StoredTable:
    schema, name, is_view, rows, comment, writes, columns, keys = row
    keys = json.loads(keys or "[]")
    return StoredTable(
        schema=schema,
        name=name,
        columns=tuple(Column(name=n, type=duckdb_type(kind), comment=c) for n, kind, c in json.loads(columns or "[]")),
        rows=round(rows) if rows > 0 else None,
        comment=comment,
        is_view=is_view,
        primary_key=next((column for column, target, *_ in keys if target is None), None),
        foreign_keys=tuple(ForeignKey(*key) for key in keys if key[1] is not None),
        writes=writes,
    )


class PostgresDriver(PostgresCatalog):
    """Keeps a few connections, none of them in a transaction between queries."""

    def __init__(self, url: str) -> None:
        import adbc_driver_postgresql.dbapi

        self._adbc = adbc_driver_postgresql.dbapi
        url = "postgresql://" + url.partition("://")[2]
        self.address, secrets = split_secrets(url)
        # libpq would read a part of such a password as the host or the database, and quote it in its complaint.
        if any(f":{secret}@" in url and re.search("[@/]", secret) for secret in secrets):
            raise ConfigError("In a URL, a password's @ is written %40, and its / is %2F. Or set PGPASSWORD instead.")
        self.secrets = [*secrets, *filter(None, [os.environ.get("PGPASSWORD")])]
        self.label = self.address.partition("?")[0]
        # The last two notice a connection that a firewall has dropped in silence.
        defaults = {
            "fallback_application_name": "zeus_nb",
            "connect_timeout": 10,
            "keepalives_idle": 60,
            "tcp_user_timeout": 60_000,
        }
        added = "&".join(f"{name}={value}" for name, value in defaults.items() if f"{name}=" not in url)
        self._url = f"{url}{'&' if '?' in url.rpartition('@')[2] else '?'}{added}"
        self._idle: list[Any] = []
        self._room = threading.Semaphore(_CONNECTIONS)
        self._closed = False

    def start(self, job: Job) -> None:
        super().start(job)
        # The environment may have said what the URL leaves out.
        ((user, database),) = self.rows("SELECT session_user::text, current_database()::text", job)
        host = self.label.partition("://")[2].partition("/")[0].rpartition("@")[2] or os.environ.get("PGHOST", "")
        place = re.findall(r"(?<=[?&])(?:host|hostaddr|port|service)=[^&]*", self.address)
        port = "" if re.search(r":\d+$", host) else f":{os.environ.get('PGPORT', 5432)}"
        self.address = "&".join([f"postgresql://{user}@{host}{port}/{database}", *place])

    def describe(self, sql: str, job: Job) -> pa.Schema:
        with self._transaction(job) as cursor:
            return cursor.adbc_execute_schema(sql)

    def read(self, sql: str, job: Job) -> Batches:
        with self._transaction(job) as cursor:
            fields = list(cursor.adbc_execute_schema(sql))
            cursor.execute(_transferable(sql, fields))
            with cursor.fetch_record_batch() as reader:
                empty = True
                for batch in reader:
                    empty = False
                    yield _exact(pa.table(batch), fields)
                if empty:
                    yield _exact(pa.table(pa.RecordBatch.from_pylist([], schema=reader.schema)), fields)

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _transaction(self, job: Job) -> Iterator[Any]:
        with self._room:
            connection, reusable = self._begin(job), False
            try:
                with connection.cursor() as cursor, job.cancelled_by(cursor.adbc_cancel):
                    yield cursor
                reusable = self._execute(connection, "ROLLBACK")
            except (self._adbc.Error, OSError, pa.ArrowException) as error:
                if not (reusable := self._execute(connection, "ROLLBACK")):
                    raise self.dropped() from None
                state, message = getattr(error, "sqlstate", None) or "", _message(error)
                before_rows = "Failed to prepare" in str(error) or state == "42501"  # The second is a denied table.
                raise self.failure(message, code=state, before_rows=before_rows) from None
            finally:
                # A cancel that is still on its way would stop the connection's next query.
                if reusable and not (job.cancelled or self._closed):
                    self._idle.append(connection)
                else:
                    connection.close()

    def _begin(self, job: Job) -> Any:
        """A connection in a read-only transaction. Those that have died while idle are replaced."""
        while True:
            try:
                connection, is_new = self._idle.pop(), False
            except IndexError:
                connection, is_new = self._connect(), True
            if self._execute(connection, "BEGIN READ ONLY") and self._execute(connection, self.settings(job)):
                return connection
            connection.close()
            if is_new:
                raise self.dropped()

    def _connect(self) -> Any:
        try:
            return self._adbc.connect(self._url, autocommit=True)
        except self._adbc.Error as error:
            message = _message(error)
        raise self.unreachable(message)  # Outside the handler, since the driver's error may quote the URL.

    def _execute(self, connection: Any, statement: str) -> bool:
        with suppress(self._adbc.Error), connection.cursor() as cursor:
            cursor.executescript(statement)
            return True
        return False


def _message(error: Exception) -> str:
    """The server's words and its hint, without the driver's preamble or the copy of the query."""
    text = re.split(r"\nQuery was:|\. SQLSTATE:", str(error))[0]
    text = re.sub(r"^.*?(ERROR: |FATAL: |Failed to connect: )(.*FATAL: )?", "", text)
    return re.sub(r"\nLINE \d+:.*\n *\^", ".", text)


def _transferable(sql: str, fields: Sequence[pa.Field]) -> str:
    """The query with casts for what ADBC would spoil: it gives money as cents, and types it lacks as raw bytes.

    It also flattens arrays of several dimensions, so those come a second time, as JSON, in extra columns.
    """
    casts = [_cast(field) for field in fields]
    nested = [
        f"CASE WHEN array_ndims(c{n}) > 1 THEN to_json(c{n})::text END"
        for n, field in enumerate(fields)
        if pa.types.is_list(field.type)
    ]
    if not any(casts) and not nested:
        return sql
    names = [f"c{n}" for n in range(len(fields))]
    selected = [name + cast for name, cast in zip(names, casts, strict=True)]
    return f"SELECT {', '.join([*selected, *nested])} FROM ({sql}) AS result({', '.join(names)})"


def _cast(field: pa.Field) -> str:
    kind, brackets = (field.type.value_type, "[]") if pa.types.is_list(field.type) else (field.type, "")
    if (field.metadata or {}).get(b"POSTGRESQL:type") in (b"money", b"_money"):
        return f"::numeric{brackets}"
    is_opaque = isinstance(kind, pa.BaseExtensionType) and not pa.types.is_string(kind.storage_type)
    return f"::text{brackets}" if is_opaque or pa.types.is_struct(kind) else ""


def _exact(batch: pa.Table, fields: Sequence[pa.Field]) -> pa.Table:
    columns = [_plain(column.combine_chunks()) for column in batch.columns]
    nested = iter(columns[len(fields) :])
    for index, field in enumerate(fields):
        if pa.types.is_list(field.type) and (texts := next(nested)).null_count < len(texts):
            pairs = zip(columns[index].to_pylist(), texts.to_pylist(), strict=True)
            number = float if pa.types.is_floating(field.type.value_type) else Decimal
            columns[index] = array_of([json.loads(text, parse_float=number) if text else flat for flat, text in pairs])
    return pa.table(columns[: len(fields)], names=[field.name for field in fields])


def _plain(column: pa.Array) -> pa.Array:
    """ADBC's own types as Arrow's: `numeric` comes as text, and JSON stays so."""
    kind = column.type
    if pa.types.is_list(kind):
        return pa.ListArray.from_arrays(column.offsets, _plain(column.values), mask=column.is_null())
    if isinstance(kind, pa.BaseExtensionType):
        return _numbers(column.storage) if getattr(kind, "type_name", "") == "numeric" else column.storage
    if pa.types.is_date32(kind):
        # `infinity` overflows when ADBC moves it to Arrow's epoch, and `-infinity` lands next to it.
        days, overflowed = column.view(pa.int32()), -(2**31) + 10_956
        return pc.if_else(pc.equal(days, overflowed), pa.scalar(2**31 - 1, pa.int32()), days).view(kind)
    return column


def _numbers(texts: pa.Array) -> pa.Array:
    """Decimals with room for every digit. NaN and infinity need floats, and what is too wide even so stays text."""
    if pc.any(pc.is_in(texts, pa.array(["nan", "inf", "-inf"]))).as_py():
        return texts.cast(pa.float64())
    lengths, points = pc.binary_length(texts), pc.find_substring(texts, ".")
    whole = pc.if_else(pc.less(points, 0), lengths, points)
    scale = max((pc.max(pc.subtract(lengths, whole)).as_py() or 0) - 1, 0)
    digits = (pc.max(whole).as_py() or 1) + scale
    if digits > 76:
        return texts
    return texts.cast((pa.decimal128 if digits <= 38 else pa.decimal256)(digits, scale))
