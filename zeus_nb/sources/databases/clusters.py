"""Trino, and Spark in both its forms."""

from __future__ import annotations

import atexit
import itertools
import logging
import math
import os
import re
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import time
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa

from zeus_nb.core.json_values import as_text
from zeus_nb.core.schema import Column
from zeus_nb.errors import ConfigError, QueryError
from zeus_nb.sources.databases import split_secrets
from zeus_nb.sources.databases.driver import BATCH_ROWS, Batches, Driver, Job, StoredTable, array_of, duckdb_type

_TRINO_URL = "trino://USER@HOST:PORT/CATALOG/SCHEMA"
_TRINO_PARAMETERS = ("http_scheme", "verify", "access_token", "timezone")
# Trino raises these while it plans a query.
_TRINO_REJECTIONS = re.compile(
    r"\w+_NOT_FOUND|(MISSING|AMBIGUOUS|NESTED|EXPRESSION_NOT|MISMATCHED)_\w+|TYPE_MISMATCH|SYNTAX_ERROR"
    r"|PERMISSION_DENIED|INVALID_COLUMN_REFERENCE|INVALID_LITERAL"
)
_TRINO_TYPES = {
    "BIGINT": pa.int64(),
    "INTEGER": pa.int64(),
    "DOUBLE": pa.float64(),
    "FLOAT": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "VARCHAR": pa.string(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
}


class TrinoDriver(Driver):
    """Trino's protocol keeps no connection, so there is none to lose between queries."""

    dialect = "trino"
    engine_name = "Trino"

    def __init__(self, url: str) -> None:
        import trino

        self._trino: Any = trino
        public, secrets = split_secrets(url)
        parts = urlsplit(public)
        self.catalog, _, self.schema = unquote(parts.path).strip("/").lower().partition("/")
        given = dict(parse_qsl(url.rpartition("@")[2].partition("?")[2]))
        if not (re.fullmatch(r"[^/]+@[^/]+?(:\d{1,5})?", parts.netloc) and self.catalog):
            raise ConfigError(f"A Trino URL needs a user, a host and a catalog: {_TRINO_URL}.")
        if set(given) - set(_TRINO_PARAMETERS):
            raise ConfigError(f"A Trino URL takes only {', '.join(_TRINO_PARAMETERS)}. For more, use SQLAlchemy.")
        token, user = given.get("access_token"), unquote(parts.username or "")
        typed = [unquote(secret) for secret in secrets if f":{secret}@" in url]
        password = typed[0] if typed else os.environ.get("TRINO_PASSWORD")
        scheme = given.get("http_scheme") or ("https" if token or password or parts.port in (443, 8443) else "http")
        self.secrets = [*secrets, *filter(None, [password])]
        self.label = public.partition("?")[0]
        self.address = f"trino://{parts.netloc}/{self.catalog}"
        self._verify = {"true": True, "false": False}.get(verify := given.get("verify", "true"), verify)
        self._options = {
            "host": f"{scheme}://{parts.netloc.rpartition('@')[2]}",
            "user": user,
            "auth": self._login(user, password, token),
            "timezone": given.get("timezone"),
        }

    def _login(self, user: str, password: str | None, token: str | None) -> object:
        if token:
            return self._trino.auth.JWTAuthentication(token)
        return self._trino.auth.BasicAuthentication(user, password) if password else None

    def start(self, job: Job) -> None:
        ((self.zone,),) = self.rows("SELECT current_timezone()", job)

    def schemas(self, job: Job) -> list[str]:
        return [name for (name,) in self.rows("SELECT schema_name FROM information_schema.schemata", job)]

    def tables(self, schemas: Sequence[str], job: Job) -> list[StoredTable]:
        where = f"table_schema IN ({self.text_list(schemas)})"
        # Asked about several schemas, some connectors list each column once for each.
        sql = "SELECT DISTINCT table_schema, table_name, column_name, data_type, comment, ordinal_position"
        columns = self.rows(f"{sql} FROM information_schema.columns WHERE {where} ORDER BY 1, 2, 6", job)
        sql = "SELECT schema_name, table_name, comment FROM system.metadata.table_comments WHERE comment IS NOT NULL"
        sql += f" AND catalog_name = {self.text_list([self.catalog])} AND schema_name IN ({self.text_list(schemas)})"
        comments = {}
        with suppress(QueryError):  # A login need not be allowed into `system`.
            comments = {(schema, name): comment for schema, name, comment in self.rows(sql, job)}
        return [
            StoredTable(
                catalog=self.catalog,
                schema=schema,
                name=name,
                columns=tuple(Column(name=row[2], type=duckdb_type(row[3]), comment=row[4] or "") for row in rows),
                comment=comments.get((schema, name), ""),
            )
            for (schema, name), rows in itertools.groupby(columns, key=lambda row: row[:2])
        ]

    def details(self, table: StoredTable, statistics: bool, job: Job) -> StoredTable:
        if not statistics:
            return table
        columns, total = {column.name: column for column in table.columns}, None
        found = self.rows(f"SHOW STATS FOR {table.reference().sql('trino')}", job)
        for name, _, distinct, missing, rows, *_ in found:
            if name in columns:
                columns[name] = replace(columns[name], distinct=distinct and round(distinct), missing=missing)
            elif rows is not None:
                total = round(rows)
        return replace(table, columns=tuple(columns.values()), rows=total)

    def read(self, sql: str, job: Job) -> Batches:
        errors, cursor = self._trino.exceptions, None
        try:
            with self._connect(job) as connection, connection.cursor() as cursor, job.cancelled_by(cursor.cancel):
                cursor.execute(sql)
                while True:
                    rows = cursor.fetchmany(BATCH_ROWS)
                    job.check()  # A cancelled query ends as if it had no more rows.
                    yield _trino_batch(rows, cursor.description)
                    if len(rows) < BATCH_ROWS:
                        return
        except errors.TrinoQueryError as error:
            rejected = bool(_TRINO_REJECTIONS.fullmatch(error.error_name or ""))
            message = re.sub(r"^line \d+:\d+: ", "", error.message)
            raise self.failure(message, code=error.error_name, before_rows=rejected) from None
        except errors.TrinoDataError as error:
            raise self.failure(f"{error}. Cast it to VARCHAR.", code=None, before_rows=False) from None
        except (errors.Error, errors.HttpError, OSError) as error:
            if cursor and cursor.query_id:
                raise self.dropped() from None
            raise self.unreachable(re.sub(r".*\[(?:Errno -?\d+|SSL: \w+)\] ([^'\"]*).*", r"\1", str(error))) from None

    def _connect(self, job: Job) -> Any:
        limit = {"query_max_run_time": f"{math.ceil(job.seconds * 1000)}ms"} if job.seconds else None
        place = {"catalog": self.catalog, "schema": self.schema or None}
        # Set on the session, `verify` would yield to REQUESTS_CA_BUNDLE.
        session = self._trino.client.TrinoRequest.http.Session()
        session.request = partial(session.request, verify=self._verify)
        more = {"source": "zeus_nb", "session_properties": limit, "http_session": session}
        return self._trino.dbapi.connect(**self._options, **place, **more)


def _trino_batch(rows: Sequence[Sequence[Any]], description: Sequence[Any]) -> pa.Table:
    columns = []
    for index, column in enumerate(description):
        values, name = [row[index] for row in rows], duckdb_type(column.type_code)
        kind = pa.decimal128(column.precision, column.scale) if name.startswith("DECIMAL") else _TRINO_TYPES.get(name)
        columns.append(array_of([_trino_value(value) for value in values] if kind is None else values, kind))
    return pa.table(columns, names=[column.name for column in description])


def _trino_value(value: Any) -> Any:
    """A row becomes a struct and a map JSON. Arrow's times have no zone, so such a time becomes text."""
    if isinstance(value, tuple):
        names = getattr(value, "_names", None) or [None] * len(value)
        return {
            name or f"field{n}": _trino_value(item) for n, (name, item) in enumerate(zip(names, value, strict=True))
        }
    if isinstance(value, dict):
        return as_text({str(key): item for key, item in value.items()})
    if isinstance(value, list):
        return [_trino_value(item) for item in value]
    return value.isoformat() if isinstance(value, time) and value.tzinfo else value


class SparkDriver(Driver):
    """A SparkSession of the user's, or a Connect session of our own. Its settings are never changed."""

    dialect = "spark"
    engine_name = "Spark"

    def __init__(self, session: Any) -> None:
        import pyspark

        if int(pyspark.__version__.partition(".")[0]) < 4:
            raise ConfigError(f"Spark needs pyspark 4 or later, and this is {pyspark.__version__}.")
        self._spark, self._owned = session, isinstance(session, str)
        self.label = "Spark"
        if self._owned:
            self.label, self.secrets = split_secrets(session)
            with warnings.catch_warnings(action="ignore", category=FutureWarning):  # It is about pandas, unused here.
                from pyspark.sql.connect.session import SparkSession
            with self._translated():
                self._spark = SparkSession(session)
            # By default it would try for ten minutes to reach a server that is gone.
            retries = pyspark.sql.connect.client.retries
            self._spark.client.set_retry_policies([retries.DefaultPolicy(max_retries=3)])
            atexit.register(self.close)  # Left to be collected as Python ends, a session hangs it.

    def start(self, job: Job) -> None:
        sql = "SELECT current_catalog(), current_schema(), current_timezone(), user()"
        ((self.catalog, self.schema, self.zone, user),) = self.rows(sql, job)
        place = self._spark.client._builder.endpoint if self._is_connect else self._spark.sparkContext.master
        self.address, self.is_in_memory = f"spark://{user}@{place}/{self.catalog}", place.startswith("local[")
        self.label = self.label if self._owned else f"Spark ({self.schema})"

    def schemas(self, job: Job) -> list[str]:
        return [name for (name,) in self._command(f"SHOW SCHEMAS IN {self.quoted(self.catalog)}")]

    def tables(self, schemas: Sequence[str], job: Job) -> list[StoredTable]:
        """One command a schema. `catalog.listColumns` would take one a table, and start a job for each."""
        listed = (self._command(f"SHOW TABLE EXTENDED IN {self.quoted(self.catalog, s)} LIKE '*'") for s in schemas)
        return list({(row[0], row[1]): self._stored(*row) for rows in listed for row in rows}.values())

    def _stored(self, schema: str, name: str, is_temporary: bool, information: str) -> StoredTable:
        about, _, tree = information.rpartition("Schema: root\n")
        rows = re.search(r"^Statistics: .*, (\d+) rows$", about, re.MULTILINE)
        comment = re.search(r"^Comment: (.*)", about, re.MULTILINE)
        columns = re.findall(r"^ \|-- (.*): (.+) \(nullable = \w+\)$", tree, re.MULTILINE)
        return StoredTable(
            catalog="" if is_temporary else self.catalog,
            schema=schema,
            name=name,
            columns=tuple(Column(name=column, type=duckdb_type(kind)) for column, kind in columns),
            rows=int(rows[1]) if rows else None,
            comment=comment[1] if comment else "",
        )

    def details(self, table: StoredTable, statistics: bool, job: Job) -> StoredTable:
        with self._translated():
            fields = self._spark.table(table.reference().sql("spark")).schema.fields
        comments = {field.name: field.metadata.get("comment", "") for field in fields}
        return replace(table, columns=tuple(replace(c, comment=comments.get(c.name, "")) for c in table.columns))

    def read(self, sql: str, job: Job) -> Batches:
        with self._translated(), self._tagged() as cancel, job.cancelled_by(cancel):
            # Spark would then end a string at a quote that the guard took to be escaped.
            if "\\" in sql and self._spark.conf.get("spark.sql.parser.escapedStringLiterals").lower() == "true":
                raise QueryError("Text cannot hold a quote or a backslash while escapedStringLiterals is on in Spark.")
            frame = self._spark.sql(sql)
            names = frame.columns
            data = frame.toDF(*(f"c{n}" for n in range(len(names)))).toArrow()
        yield data.rename_columns(names)

    @property
    def _is_connect(self) -> bool:
        return type(self._spark).__module__.startswith("pyspark.sql.connect")

    @contextmanager
    def _tagged(self) -> Iterator[Callable[[], object]]:
        """Tag the jobs of this thread, and so none of the user's. Gives the way to cancel them."""
        tag, spark = f"zeus_nb-{uuid.uuid4().hex}", self._spark
        if self._is_connect:
            add, remove, cancel = spark.addTag, spark.removeTag, spark.interruptTag
        else:  # A classic session's own tags do not reach the thread that collects Arrow.
            context = spark.sparkContext
            add, remove, cancel = context.addJobTag, context.removeJobTag, context.cancelJobsWithTag
        add(tag)
        try:
            yield lambda: cancel(tag)
        finally:
            remove(tag)

    def close(self) -> None:
        if self._owned:
            with suppress(Exception):  # The server may be gone.
                self._spark.stop()

    def _command(self, sql: str) -> list[Any]:
        with self._translated():
            return list(self._spark.sql(sql).collect())

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from pyspark.errors import AnalysisException
        from pyspark.logger import PySparkLogger

        # pyspark would also print each failure in the notebook, with its plan and its Java stack.
        log, thread = PySparkLogger.getLogger("SQLQueryContextLogger"), threading.get_ident()

        def is_the_users(record: logging.LogRecord) -> bool:
            return record.thread != thread

        log.addFilter(is_the_users)
        try:
            yield
        except QueryError:
            raise
        except Exception as error:  # noqa: BLE001 - py4j, gRPC and pyspark have no root in common
            text = str(getattr(error, "java_exception", None) or error)
            message = re.split(r" ?SQLSTATE: |\n+(?:JVM stacktrace|== SQL|\s+at )|;\n", text)[0]
            if re.search("UNAVAILABLE|UNAUTHENTICATED|RETRIES_EXCEEDED|SESSION_CLOSED|NO_ACTIVE_SESSION|stopped Spark"
                         "|Connection refused|Answer from Java side is empty", message):  # fmt: skip
                raise self.unreachable(re.sub(r'(?s).*details = "(.*?)"\n.*', r"\1", message)) from None
            code = re.match(r"\[([A-Z_.]+)\]", message)
            rejected = isinstance(error, AnalysisException)
            raise self.failure(message, code=code and code[1], before_rows=rejected) from None
        finally:
            log.removeFilter(is_the_users)
