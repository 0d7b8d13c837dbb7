"""Runs a query in a database: guarded, within limits, and in one order. Only its result travels."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa
from sqlglot import exp

from zeus_nb.core.schema import Column
from zeus_nb.core.table import Table, python_rows
from zeus_nb.errors import QueryError
from zeus_nb.sources.base import Backend, ValueMatch
from zeus_nb.sources.databases import rewriting
from zeus_nb.sources.databases.catalog import TableCatalog, UnknownTableError
from zeus_nb.sources.databases.driver import Driver, Job, RejectedQueryError, join_batches
from zeus_nb.sources.databases.guard import Guard, parse, write
from zeus_nb.sql import Limits, readable_name, shared_database
from zeus_nb.sql.fingerprint import fingerprint
from zeus_nb.sql.frames import WHOLE_NUMBER
from zeus_nb.sql.query import TIE_NOTE
from zeus_nb.sql.quoting import unique_names

_WHOLE_DIVISION = "Dividing integers drops the remainder, so write CAST(a AS DOUBLE PRECISION) / NULLIF(b, 0)."
_PITFALLS = {
    "postgres": f"{_WHOLE_DIVISION} ROUND with places needs a NUMERIC.",
    "trino": f"{_WHOLE_DIVISION} There is no median, and approx_percentile is an estimate: say so if you use it.",
    "spark": "Text in double quotes is a string: quote names with backticks. Divide by NULLIF(b, 0).",
    "sqlite": _WHOLE_DIVISION,
}


class DatabaseBackend(Backend):
    inlines_results = True

    def __init__(self, driver: Driver, catalog: TableCatalog) -> None:
        self._driver, self._catalog = driver, catalog
        self.dialect, self.engine_name = driver.dialect, driver.engine_name
        self.pitfalls = _PITFALLS.get(self.dialect, "")

    @property
    def tables(self) -> Collection[str]:
        return self._catalog.tables.keys()

    async def query(
        self,
        sql: str,
        results: Mapping[str, Table] | None = None,
        variables: Mapping[str, object] | None = None,
        limits: Limits | None = None,
    ) -> Table:
        if asked := re.fullmatch(r"\s*(?:show\s+tables|desc(?:ribe)?\s+(?:table\s+)?(.+?))[\s;]*", sql, re.I | re.S):
            return replace(self._structure(asked[1]), query=sql)

        def work(job: Job) -> Table:
            guard = Guard(self._driver, self._catalog.find, strict=limits is not None)
            query = _DatabaseQuery(self._driver, guard, job, variables or {}, limits)
            try:
                with suppress(UnknownTableError):
                    return query.run(sql, results or {})
                self._catalog.read(job)  # The table may be new.
                return query.run(sql, results or {})
            except RecursionError:
                raise QueryError("The query is nested too deeply. Write it more simply.") from None

        return await Job.run(work, limits.seconds if limits else None)

    async def match_values(self, phrases: Collection[str]) -> list[ValueMatch]:
        return await self._catalog.match_values(phrases)

    def table_sql(self, name: str) -> str:
        stored = self._catalog.tables.get(name)
        path = [stored.schema, stored.name] if stored and stored.name != name else [name]
        return ".".join(map(self.column_sql, path))

    def column_sql(self, name: str) -> str:
        is_plain = readable_name(name) == name and (name.islower() or self.dialect != "postgres")
        # Bare, `user` is the login and no column.
        return name if is_plain and name.lower() != "user" else self._driver.quoted(name)

    def _structure(self, table: str | None) -> Table:
        """SHOW TABLES, or DESCRIBE of a table, from the catalog."""
        if table is None:
            return Table(pa.table({"name": pa.array(list(self.tables), pa.string())}))
        name, stored = self._catalog.find(tuple(part.strip('"`') for part in table.split(".")))
        columns = [{"column_name": column.name, "column_type": column.type} for column in stored.columns]
        return Table(pa.Table.from_pylist(columns), inputs=(name,))


@dataclass
class _DatabaseQuery:
    """One query, from its text to its result. It blocks."""

    driver: Driver
    guard: Guard
    job: Job
    variables: Mapping[str, object]
    limits: Limits | None
    private: bool = False
    """The query holds values that a model may not see, and the engine's complaints may quote them."""

    def run(self, sql: str, results: Mapping[str, Table]) -> Table:
        dialect = self.driver.dialect
        tree = parse(sql, dialect)
        inputs = self.guard.check(tree, results)
        used = {name: results[name] for name, stored in inputs.items() if stored is None}
        if self.limits:
            self._mend(tree, [column for stored in inputs.values() if stored for column in stored.columns], used)
        whole = tree.copy() if used else tree
        rewriting.add_results(whole, used, dialect)
        self.private = any("VALUES" in (result.query or "VALUES") for result in used.values())
        try:
            table = self._read_in_order(whole) if self.limits else self._read(whole, whole)
        except RejectedQueryError as error:
            safe = "The query was rejected, perhaps for the type of a value; the details are private."
            raise QueryError(str(error), safe=safe if self.private else None) from None
        names = unique_names(table.data.column_names, 1)
        typed = [name for result in used.values() for name in result.constants]
        # A result that is written in as its query is computed again, so only one sent as rows passes on its cut.
        cuts = (reason for result in used.values() if not rewriting.can_run_again(result) for reason in result.cut)
        data = _plain_numbers(table.data.rename_columns(names), rewriting.inexact_columns(whole, names))
        return replace(
            table,
            data=_in_zone(data, self.driver.zone),
            cut=tuple(dict.fromkeys([*table.cut, *cuts])),
            notes=tuple(dict.fromkeys([*table.notes, *(note for result in used.values() for note in result.notes)])),
            constants=rewriting.constant_columns(tree, names, typed) if self.limits else frozenset(),
            inputs=tuple(inputs),
        )

    def _mend(self, tree: exp.Query, columns: Sequence[Column], results: Mapping[str, Table]) -> None:
        """Make an agent's query mean on this engine what it would on any other."""
        if self.driver.dialect == "postgres":
            of_results = (name for result in results.values() for name in result.data.column_names)
            rewriting.match_case(tree, [*(column.name for column in columns), *of_results])
        if self.driver.dialect in ("postgres", "trino"):
            rewriting.widen_aggregates(tree, columns, self.driver.dialect)

    def _read_in_order(self, tree: exp.Query) -> Table:
        """Sort by every column. Some types cannot be sorted, so on a refusal ask which they are; then do without."""

        def guess(query: exp.Query) -> Sequence[int]:
            return ask(query) if query.is_star else range(len(query.selects))

        def ask(query: exp.Query) -> Sequence[int]:
            alone = query.copy()
            if query.parent and tree.ctes:
                alone = exp.select("*").from_(alone.subquery("t"))
                alone.set("with_", tree.args["with_"].copy())
            fields = self.driver.describe(self._text(alone), self.job)
            return [n for n, field in enumerate(fields) if _is_sortable(field.type)]

        for sortable in (guess, ask):
            with suppress(RejectedQueryError):
                steady = tree.copy()
                return self._read_with_ties(steady, rewriting.break_ties(steady, sortable))
        return self._read(tree, tree)

    def _read_with_ties(self, steady: exp.Query, deciding: Sequence[exp.Ordered]) -> Table:
        """Read the rows, and say whether a LIMIT falls between two that rank the same."""
        if not deciding:
            return self._read(steady, steady)
        order, limit = steady.args.get("order"), rewriting.row_limit(steady)
        added = {id(key) for key in deciding}
        own = [key for key in order.expressions if id(key) not in added] if order else []
        keys = [rewriting.position(steady, key.this) for key in own]
        is_only_limit = all(key.parent is order for key in deciding) and not steady.args.get("offset")
        if limit and is_only_limit and None not in keys:  # One more row shows it.
            rows, longer = int(limit.name), steady.copy()
            table = self._read(longer.limit(rows + 1, copy=False), steady)
            edge = python_rows(table.data.select(keys).slice(max(rows - 1, 0)))
            tied = len(edge) == 2 and edge[0] == edge[1]
            table = replace(table, data=table.data.slice(0, rows))
        else:  # The rows differ if ties are broken the other way.
            table = self._read(steady, steady)
            for key in deciding:
                key.args.update(desc=True, nulls_first=True)
            tied = table.complete and _differ(table.data, self._read(steady, steady).data)
        return replace(table, notes=(TIE_NOTE,) if tied else ())

    def _read(self, tree: exp.Query, shown: exp.Query) -> Table:
        """Run `tree` within the limits. `shown` is the query that the result is said to come from."""
        query = write(shown, self.driver.dialect)
        if not (limits := self.limits):
            return Table(self.driver.fetch(self._text(tree.copy()), self.job), query=query)
        limit = rewriting.row_limit(tree)
        capped = not tree.args.get("limit") or (limit and int(limit.name) > limits.rows)
        batches, rows, size, reached = [], 0, 0, None
        sql = self._text(tree.limit(limits.rows + 1) if capped else tree.copy())
        with closing(self.driver.read(sql, self.job)) as reader:
            for batch in reader:
                batches.append(batch)
                rows, size = rows + batch.num_rows, size + batch.nbytes
                if rows > limits.rows or size > limits.result_bytes:
                    reached = f"{limits.rows:,} rows" if rows > limits.rows else f"{limits.result_bytes:,} bytes"
                    break
        cut = (f"The query was cut at its limit of {reached}.",) if reached else ()
        return Table(join_batches(batches).slice(0, limits.rows), cut=cut, query=query)

    def _text(self, tree: exp.Query) -> str:
        """What is sent. It passes the guard too, in case some text of the query was not written back as text."""
        self.private |= rewriting.bind_variables(tree, self.variables, self.driver.dialect)
        sql = write(tree, self.driver.dialect)
        self.guard.check(parse(sql, self.driver.dialect))
        return sql


def _is_sortable(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):  # PostgreSQL's `numeric` and `uuid`, but not `json` or `point`.
        return getattr(kind, "type_name", "") == "numeric" or kind.extension_name == "arrow.uuid"
    return not pa.types.is_nested(kind)


def _differ(one: pa.Table, other: pa.Table) -> bool:
    with shared_database().workspace() as workspace:
        return fingerprint(workspace, one) != fingerprint(workspace, other)


def _plain_numbers(data: pa.Table, inexact: Collection[str]) -> pa.Table:
    """Decimals as the local engine gives them: an average is a float, and a sum of integers is an integer."""
    for index, field in enumerate(data.schema):
        if not pa.types.is_decimal(field.type):
            continue
        column = data.column(index)
        if field.name in inexact:
            column = column.cast(pa.string()).cast(pa.float64())
        elif field.type.scale == 0:
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())
        metadata = WHOLE_NUMBER if pa.types.is_decimal(column.type) and field.type.scale == 0 else None
        data = data.set_column(index, pa.field(field.name, column.type, metadata=metadata), column)
    return data


def _in_zone(data: pa.Table, zone: str) -> pa.Table:
    """Instants in the session's zone, where the engine's months begin. In UTC, March might start in February."""
    for index, field in enumerate(data.schema):
        if getattr(field.type, "tz", None) not in (None, zone):
            with suppress(ZoneInfoNotFoundError, ValueError):  # It may be a rule, such as `<+03>-03`, with no name.
                column = data.column(index).cast(pa.timestamp(field.type.unit, ZoneInfo(zone).key))
                data = data.set_column(index, field.name, column)
    return data
