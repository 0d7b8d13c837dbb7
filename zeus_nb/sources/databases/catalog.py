"""The connected tables: which they are, and what their catalog and bounded samples say of them."""

from __future__ import annotations

import asyncio
import difflib
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from sqlglot import exp

from zeus_nb.core.names import words
from zeus_nb.core.notices import Working, notify
from zeus_nb.core.schema import Column, Key, Schema, TableSchema
from zeus_nb.core.wording import first_few
from zeus_nb.errors import ConfigError, QueryError
from zeus_nb.sources.base import ValueMatch
from zeus_nb.sources.databases.driver import Driver, Job, StoredTable
from zeus_nb.sources.files.keys import KeyFinder
from zeus_nb.sources.files.profile import match_values, name_column, profile
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Workspace, shared_database

ALL_SAMPLED_UP_TO = 25
"""With more tables than this, only those that a question names are sampled."""

_TABLES_IN_FOCUS = 8
_SAMPLE_CELLS = 500_000
_SAMPLED_CHARACTERS = 101
_SAMPLE_LIFE_SECONDS = 300
_SAMPLES_AT_ONCE = 4
_TABLE_SECONDS = 30
_VIEW_SECONDS = 3  # Even the first rows of a view may take a scan of the tables beneath it.
_SAMPLED_TYPES = ("VARCHAR", "ENUM", "BOOLEAN", "DATE", "TIMESTAMP", "DECIMAL", "DOUBLE", "FLOAT", "UUID")
# The catalog is trusted for this many times as long as it took to read: a small one is always fresh.
_TRUST = 20


class UnknownTableError(QueryError):
    """A query names a table that is not connected."""


@dataclass(frozen=True)
class _Sample:
    of: StoredTable
    taken: float
    table: TableSchema
    snapshot: Snapshot | None
    """None if the table could not be read, or not quickly."""

    def describes(self, table: StoredTable | None) -> bool:
        """A whole table's sample lapses with any write. A large table's is an estimate, which writes hardly move."""
        if table and self.table.sampled:
            table = replace(table, rows=self.of.rows, writes=self.of.writes)
        return table == self.of


class TableCatalog:
    def __init__(self, driver: Driver, patterns: object, keys: object) -> None:
        patterns = [patterns] if isinstance(patterns, str) else ["*"] if patterns is None else patterns
        if not (isinstance(patterns, list | tuple | set) and patterns and all(isinstance(p, str) for p in patterns)):
            raise ConfigError('tables must be a list of names or patterns, such as ["sales.*", "public.customers"].')
        if not isinstance(keys, Mapping | None):
            raise ConfigError('keys must be a mapping such as {"orders.customer_id": "customers.id"}.')
        self.tables: dict[str, StoredTable] = {}
        self.schemas: list[str] = []
        self._driver, self._patterns, self._user_keys = driver, list(patterns), keys or {}
        self._by_path: dict[str, list[str]] = {}
        self._trusted_until = 0.0
        self._samples: dict[str, _Sample] = {}
        self._key_finder = KeyFinder()
        self._schema = Schema(tables=())
        self._described: object = None
        self._updating = asyncio.Lock()

    def open(self, job: Job) -> None:
        """Read the catalog for the first time. Raises ConfigError if a pattern or a key names nothing in it."""
        self._driver.start(job)
        self.read(job)
        for pattern in self._patterns:
            if not any(self._matches(table, pattern) for table in self.tables.values()):
                what = (
                    f"in the schema {self._driver.schema or '(none is set)'}" if pattern == "*" else f"like {pattern}"
                )
                raise ConfigError(
                    f"{self._driver.label} has no table {what}. Its schemas are {first_few(self._all_schemas(job))}. "
                    'Choose tables as in tables=["SCHEMA.*"].'
                )
        for start, end in self._user_keys.items():
            if missing := [text for text in (start, end) if not self._place(text)]:
                raise ConfigError(f"The key names {missing[0]}, which is no table.column.")

    def read(self, job: Job) -> None:
        started = time.monotonic()
        wanted = {self._split(pattern)[0] for pattern in self._patterns}
        known = [self._driver.schema] if wanted == {None} else self._all_schemas(job)
        self.schemas = [schema for schema in known if any(self._is_schema(schema, each) for each in wanted)]
        found = [table for table in self._driver.tables(self.schemas, job) if table.columns]
        # A temporary view hides a table of its name, as it does in Spark.
        found.sort(key=lambda table: (not table.schema, table.schema != self._driver.schema, table.schema, table.name))
        tables = {self._name(t.schema, t.name): t for t in found if any(self._matches(t, p) for p in self._patterns)}
        if tables != self.tables:
            by_path: dict[str, list[str]] = {}
            for name, table in tables.items():
                full = f"{table.schema}.{table.name}"
                for path in {name, full, f"{table.catalog}.{full}"}:
                    by_path.setdefault(path.lower(), []).append(name)
            self.tables, self._by_path = tables, by_path
        self._trusted_until = time.monotonic() + _TRUST * (time.monotonic() - started)

    def find(self, path: tuple[str, ...]) -> tuple[str, StoredTable]:
        """The table that a query names. Case matters only between tables that differ in nothing else."""
        written, tables = ".".join(path), self.tables
        if names := [name for name in self._by_path.get(written.lower(), ()) if name in tables]:
            name = next((name for name in names if tables[name].name == path[-1]), names[0])
            return name, tables[name]
        nearest = difflib.get_close_matches(written, tables, n=20, cutoff=0)
        more = ", ..." if len(tables) > len(nearest) else "."
        raise UnknownTableError(
            f"There is no table {written} among those connected. They are {', '.join(nearest)}{more}"
        )

    async def schema(self) -> Schema:
        async with self._updating:
            if time.monotonic() > self._trusted_until:
                await Job.run(self.read)
            if len(self.tables) <= ALL_SAMPLED_UP_TO:
                await self._sample(self.tables)
            if (state := (self.tables, dict(self._samples))) != self._described:
                schema = await shared_database().work(self._describe)
                self._schema, self._described = self._schema if schema == self._schema else schema, state
            return self._schema

    async def focus(self, text: str) -> None:
        """Sample the tables that a text names, and those that they point to."""
        async with self._updating:
            few = len(self.tables) <= ALL_SAMPLED_UP_TO
            await self._sample(self.tables if few else await asyncio.to_thread(self._named_by, text))

    async def match_values(self, phrases: Collection[str]) -> list[ValueMatch]:
        await self.focus(" ".join(phrases))
        snapshots = self._snapshots()
        return await shared_database().work(lambda workspace: match_values(workspace, snapshots, phrases))

    # Which tables

    def _all_schemas(self, job: Job) -> list[str]:
        return sorted(schema for schema in self._driver.schemas(job) if schema.lower() != "information_schema")

    def _split(self, pattern: str) -> tuple[str | None, str]:
        """A pattern's schema, if it has one, and its table."""
        schema, _, name = pattern.lower().rpartition(".")
        return schema.removeprefix(f"{self._driver.catalog.lower()}.") or None, name

    def _is_schema(self, schema: str, pattern: str | None) -> bool:
        return schema in (self._driver.schema, "") if pattern is None else fnmatchcase(schema.lower(), pattern)

    def _matches(self, table: StoredTable, pattern: str) -> bool:
        schema, name = self._split(pattern)
        return self._is_schema(table.schema, schema) and fnmatchcase(table.name.lower(), name)

    def _name(self, schema: str, table: str) -> str:
        return table if schema in (self._driver.schema, "") else f"{schema}.{table}"

    def _named_by(self, text: str) -> list[str]:
        """Tables whose whole name is in the text come first, then those with most of its words in their columns."""
        asked = set(words.__wrapped__(text))

        def relevance(name: str) -> tuple[int, int]:
            own = set(words(self.tables[name].name))
            columns = sum(asked.issuperset(words(column.name)) for column in self.tables[name].columns)
            return len(own & asked) * (1 + (own <= asked)), columns

        scores = {name: score for name in self.tables if any(score := relevance(name))}
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:_TABLES_IN_FOCUS]
        targets = [self._name(key.schema, key.table) for name in best for key in self.tables[name].foreign_keys]
        return [name for name in dict.fromkeys([*best, *targets]) if name in self.tables][: 2 * _TABLES_IN_FOCUS]

    # Samples

    async def _sample(self, names: Iterable[str]) -> None:
        room = asyncio.Semaphore(_SAMPLES_AT_ONCE)

        async def take(name: str) -> None:
            async with room:
                notify(Working(f"Looking at a sample of {name}"))
                self._samples[name] = await self._take(name, self.tables[name])

        oldest = time.monotonic() - _SAMPLE_LIFE_SECONDS
        fresh = {name for name, sample in self._current_samples().items() if sample.taken > oldest}
        await asyncio.gather(*(take(name) for name in names if name not in fresh))

    async def _take(self, name: str, stored: StoredTable) -> _Sample:
        driver, columns = self._driver, [column for column in stored.columns if _can_be_sampled(column)]
        most = min(driver.sample_rows, _SAMPLE_CELLS // max(len(columns), 1))
        spread, rows, detailed = driver.sampling(stored, most), None, stored
        query = exp.select(*map(_sampled, columns)).from_(stored.reference()).limit(most + 1)
        query.args["from_"].this.set("sample", spread)
        with suppress(QueryError):  # It is denied, or slow. A query of it will say which.
            if columns:
                seconds = _VIEW_SECONDS if stored.is_view else _TABLE_SECONDS
                rows = await Job.run(lambda job: driver.fetch(query.sql(driver.dialect), job), seconds)
        partial = rows is None or bool(spread) or len(rows) > most
        with suppress(QueryError):
            detailed = await Job.run(lambda job: driver.details(stored, partial, job), _TABLE_SECONDS)
        table = _from_catalog(name, detailed)
        if rows is None:
            return _Sample(stored, time.monotonic(), table, None)
        named = rows.rename_columns([column.name for column in columns])
        snapshot = Snapshot(lambda: named, primary_key=stored.primary_key)
        seen = await shared_database().work(lambda workspace: profile(workspace, snapshot, name))
        table = replace(table, columns=tuple(_merged(c, seen.column(c.name), partial) for c in table.columns))
        if not partial:
            table = replace(table, rows=len(rows), sampled=False, id_column=seen.id_column)
        return _Sample(stored, time.monotonic(), table, snapshot)

    def _current_samples(self) -> dict[str, _Sample]:
        return {name: sample for name, sample in self._samples.items() if sample.describes(self.tables.get(name))}

    def _snapshots(self) -> dict[str, Snapshot]:
        return {name: sample.snapshot for name, sample in sorted(self._current_samples().items()) if sample.snapshot}

    # The schema

    def _describe(self, workspace: Workspace) -> Schema:
        samples, snapshots = self._current_samples(), self._snapshots()
        tables = {n: samples[n].table if n in samples else _from_catalog(n, t) for n, t in self.tables.items()}
        # Only a table that was seen whole is known to have no repeats, and no sample shows that every row has a match.
        inferred = self._key_finder.find(
            workspace, {name: _as_seen(tables[name], s) for name, s in snapshots.items()}, snapshots, ()
        )
        keys = [replace(key, total=False) for key in inferred if not tables[key.target].sampled]
        by_column = {(key.table, key.column): key for key in (*keys, *self._declared_keys())}
        return Schema(tables=tuple(tables.values()), keys=tuple(by_column.values()), may_lag=True)

    def _declared_keys(self) -> Iterator[Key]:
        """The catalog's, then the user's."""
        for name, table in self.tables.items():
            for key in table.foreign_keys:
                if (target := self._name(key.schema, key.table)) in self.tables:
                    yield Key(
                        table=name, column=key.column, target=target, target_column=key.target_column, total=key.total
                    )
        for start, end in self._user_keys.items():
            if (own := self._place(start)) and (other := self._place(end)):
                yield Key(table=own[0], column=own[1], target=other[0], target_column=other[1])

    def _place(self, text: object) -> tuple[str, str] | None:
        path, _, wanted = str(text).strip().lower().rpartition(".")
        places = ((name, c.name) for name in self._by_path.get(path, ()) for c in self.tables[name].columns)
        return next((place for place in places if place[1].lower() == wanted), None)


def _from_catalog(name: str, stored: StoredTable) -> TableSchema:
    table = TableSchema(
        name=name,
        columns=stored.columns,
        rows=stored.rows,
        sampled=True,
        comment=stored.comment,
        id_column=stored.primary_key,
    )
    return replace(table, name_column=name_column(replace(table, name=stored.name)))


def _as_seen(table: TableSchema, snapshot: Snapshot) -> TableSchema:
    """The table as the search for keys needs it: with only the columns that its sample has."""
    return replace(table, columns=tuple(c for c in table.columns if c.name in snapshot.relation.schema.names))


def _can_be_sampled(column: Column) -> bool:
    return not column.type.endswith("]") and (
        column.type.startswith(_SAMPLED_TYPES) or column.type.endswith(("INT", "INTEGER"))
    )


def _sampled(column: Column) -> exp.Expr:
    """Long text is cut in the engine: no question quotes it whole, and it is never an example."""
    value: exp.Expr = exp.column(column.name, quoted=True)
    if column.type in ("VARCHAR", "ENUM", "UUID"):
        start, length = exp.Literal.number(1), exp.Literal.number(_SAMPLED_CHARACTERS)
        return exp.Substring(this=exp.cast(value, "TEXT"), start=start, length=length)
    return value


def _merged(column: Column, seen: Column | None, partial: bool) -> Column:
    """A column as its sample shows it. Where that is only a part, the engine's statistics count for more."""
    if seen is None:
        return column
    distinct, missing = (column.distinct, column.missing) if partial else (None, None)
    # That none is missing is never claimed: a query that relied on it would be wrong once a null had been written.
    missing = missing or seen.missing or None
    return replace(seen, type=column.type, comment=column.comment, distinct=distinct or seen.distinct, missing=missing)
