"""Runs SQL that a user or a model wrote: guarded, within limits, and with exact results."""

import difflib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from zeus_nb.core.table import Table
from zeus_nb.errors import QueryError
from zeus_nb.sql.columns import QueryColumns
from zeus_nb.sql.database import Relation, Workspace, shared_database
from zeus_nb.sql.fingerprint import fingerprint
from zeus_nb.sql.frames import WHOLE_NUMBER
from zeus_nb.sql.guard import Statement, check
from zeus_nb.sql.lineage import constant_columns
from zeus_nb.sql.ordering import Ordering
from zeus_nb.sql.quoting import unique_names

TIE_NOTE = "Rows tie at the LIMIT: others rank the same as the last one kept. The tie was broken by the other columns."

# Arrow would carry these as opaque bytes, or lose part of them.
TYPES_AS_TEXT = {"uhugeint", "bignum", "bit", "variant", "time with time zone"}
_BATCH_ROWS = 122_880


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one query of a model may use. Past the rows, bytes or seconds, its result is cut and marked incomplete."""

    seconds: float = 60
    rows: int = 5_000_000
    result_bytes: int = 2 * 2**30
    memory: str = "2GB"


@dataclass(frozen=True)
class Engine:
    """With `limits`, it runs an agent's queries and gives them a repeatable order. Without, the user's, as typed."""

    limits: Limits | None = None

    async def query(
        self, sql: str, tables: "Mapping[str, Table | Relation]", variables: Mapping[str, object] | None = None
    ) -> Table:
        """Run one read-only statement over `tables`, with `variables` bound as `$name`. Raises QueryError."""
        limits = self.limits

        def job(workspace: Workspace) -> Table:
            statement = check(sql)
            if statement.lists_tables:
                return Table(pa.table({"name": pa.array(list(tables), pa.string())}), query=sql)
            inputs = {name: tables[name] for name in _resolve(statement.tables, list(tables))}
            return _QueryRun(workspace, statement, _bound(statement, variables or {}), limits).run(inputs)

        database = shared_database(limits.memory) if limits else shared_database()
        return await database.work(job, limits.seconds if limits else None)


@dataclass
class _QueryRun:
    workspace: Workspace
    statement: Statement
    variables: dict[str, object]
    limits: Limits | None

    def run(self, inputs: "Mapping[str, Table | Relation]") -> Table:
        results = [table for table in inputs.values() if isinstance(table, Table)]
        relations = {name: table.data if isinstance(table, Table) else table for name, table in inputs.items()}
        columns = QueryColumns(self.statement, relations)
        edited = columns.register(self.workspace)

        bound = self._bind(self.statement.sql)
        names, types = unique_names(bound.columns, 1), [kind.id for kind in bound.types]
        if edited != self.statement.sql:
            self.statement, bound = check(edited), self._bind(edited)
        table = self._read_in_order(bound) if self.limits else self._read(bound)
        data = columns.restore(_exact(table.data.rename_columns(names), types))
        inherited = [note for result in results for note in result.notes]
        typed = [name for result in results for name in result.constants]
        return Table(
            data,
            cut=tuple(dict.fromkeys([*table.cut, *(reason for result in results for reason in result.cut)])),
            notes=tuple(dict.fromkeys([*table.notes, *columns.notes(names), *inherited])),
            constants=constant_columns(self.statement, names, typed) if self.limits else frozenset(),
            query=table.query or self.statement.sql,
            inputs=tuple(inputs),
        )

    def _bind(self, sql: str) -> duckdb.DuckDBPyRelation:
        try:
            return self.workspace.cursor.sql(sql, params=self.variables or None)
        except (duckdb.BinderException, duckdb.CatalogException) as error:
            # Binding reads names and types, never rows, so its complaints can be shared.
            raise QueryError(_tidy(error)) from None
        except duckdb.Error as error:
            raise self._failure(error) from None

    def _read_in_order(self, bound: duckdb.DuckDBPyRelation) -> Table:
        ordering = Ordering(self.statement, bound.columns)
        steady, peek = ordering.steady(), ordering.peek()
        if steady == self.statement.sql:
            return self._read(bound)
        try:
            ordered = self._bind(peek.sql if peek else steady)
        except QueryError:  # A few forms, such as a query wholly in brackets, take no more sort keys.
            return self._read(bound)
        table = self._read(ordered)
        if peek:
            data = table.data.slice(0, peek.rows)
            edge = [table.data.column(key).slice(peek.rows - 1).to_pylist() for key in peek.keys]
            tied = len(table) > peek.rows and all(last == following for last, following in edge)
        else:
            data, other_way = table.data, ordering.reversed()
            tied = bool(other_way and table.complete and self._differs(other_way, data))
        return Table(data, cut=table.cut, notes=(TIE_NOTE,) if tied else (), query=steady)

    def _differs(self, sql: str, data: pa.Table) -> bool:
        return fingerprint(self.workspace, self._read(self._bind(sql)).data) != fingerprint(self.workspace, data)

    def _read(self, bound: duckdb.DuckDBPyRelation) -> Table:
        if any(kind.id in TYPES_AS_TEXT for kind in bound.types):
            casts = ("::VARCHAR" if kind.id in TYPES_AS_TEXT else "" for kind in bound.types)
            bound = bound.project(", ".join(f"#{n}{cast} AS c{n}" for n, cast in enumerate(casts, 1)))
        try:
            if self.limits is None:
                return Table(bound.to_arrow_table())
            return self._read_within(bound.to_arrow_reader(_BATCH_ROWS), self.limits)
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise self._failure(error) from None

    def _read_within(self, reader: pa.RecordBatchReader, limits: Limits) -> Table:
        batches, rows, size, limit = [], 0, 0, None
        try:
            for batch in reader:
                batches.append(batch)
                rows, size = rows + batch.num_rows, size + batch.nbytes
                if rows > limits.rows or size > limits.result_bytes:
                    limit = f"{limits.rows:,} rows" if rows > limits.rows else f"{limits.result_bytes:,} bytes"
                    break
        except (duckdb.Error, OSError):
            if not (self.workspace.interrupted and batches):
                raise
            limit = f"{limits.seconds:g} seconds"
        data = pa.Table.from_batches(batches, reader.schema).slice(0, limits.rows)
        return Table(data, cut=(f"The query was cut at its limit of {limit}.",) if limit else ())

    def _failure(self, error: Exception) -> QueryError:
        if self.limits and self.workspace.interrupted:
            return QueryError(f"The query was stopped after {self.limits.seconds:g} seconds. Make it do less work.")
        message = _tidy(error)
        kind = found[0] if (found := re.match(r"[A-Za-z ]{1,30} Error", message)) else "Error"
        if self.limits and kind == "Out of Memory Error":
            return QueryError(f"The query needs more than its {self.limits.memory} of memory. Make it do less work.")
        hint = " Use TRY_CAST for values that may not convert." if kind == "Conversion Error" else ""
        return QueryError(message, safe=f"{kind} while reading rows; the details are private.{hint}")


def _resolve(wanted: Sequence[str], known: Sequence[str]) -> list[str]:
    """The connected tables that a query names. SQL names ignore case."""
    by_lower = {name.lower(): name for name in known}
    for name in wanted:
        if name.lower() not in by_lower:
            nearest = difflib.get_close_matches(name, known, n=20, cutoff=0)
            choices = f"The tables are {', '.join(nearest)}" if known else "There are no tables to read yet"
            raise QueryError(f"There is no table {name}. {choices}{', ...' if len(known) > 20 else '.'}")
    return [by_lower[name.lower()] for name in wanted]


def _bound(statement: Statement, variables: Mapping[str, object]) -> dict[str, object]:
    by_lower = {name.lower(): value for name, value in variables.items()} | dict(variables)
    values = {}
    for name in statement.parameters:
        if name not in by_lower and name.lower() not in by_lower:
            raise QueryError(f"The query uses ${name}, which has no value. Pass it with --var, or write the value in.")
        values[name] = by_lower.get(name, by_lower.get(name.lower()))
    return values


def _exact(data: pa.Table, types: Sequence[str]) -> pa.Table:
    """Sums of integers arrive as 128-bit decimals, and wider integers as text. Make them integers again."""
    for index, kind in enumerate(types):
        if kind in ("hugeint", "uhugeint", "bignum"):
            field, column = data.field(index).with_metadata(WHOLE_NUMBER), data.column(index)
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())
                field = pa.field(field.name, pa.int64())
            data = data.set_column(index, field, column)
    return data


def _tidy(error: Exception) -> str:
    """DuckDB's message without its copy of the query or of a Python traceback. It calls Arrow data a values list."""
    return re.split(r"\n+(?:LINE \d+:|At:\n)", str(error))[0].strip().replace("Values list ", "Table ", 1)
