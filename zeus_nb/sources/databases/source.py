"""A database as a source: what it is, whether it answers, and the search box over its tables."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence

from sqlglot import exp

from zeus_nb.core.schema import Schema, TableSchema
from zeus_nb.core.table import Table
from zeus_nb.core.wording import counted, did_you_mean, one_line
from zeus_nb.errors import ConfigError, QueryError, VerbError
from zeus_nb.sources.base import Check, Hit, InputId, Source
from zeus_nb.sources.databases.backend import DatabaseBackend
from zeus_nb.sources.databases.catalog import TableCatalog
from zeus_nb.sources.databases.driver import Driver, Job
from zeus_nb.sources.databases.guard import write

_SEARCHED_TABLES = 12
_SEARCHED_ROWS = 1_000_000
_SEARCH_SECONDS = 60


class DatabaseSource(Source):
    def __init__(self, driver: Driver, catalog: TableCatalog) -> None:
        self._driver, self._catalog = driver, catalog
        self.label = driver.label
        self.backend = DatabaseBackend(driver, catalog)
        place = f"{driver.address}#{','.join(catalog.tables if driver.is_in_memory else catalog.schemas)}"
        # A colleague logs in under their own name, and may keep a database's file in another folder.
        self.id = frozenset({InputId(place, re.sub(r"(?<=://)([^/]*@|/.*/)", "", place))})

    @classmethod
    async def open(cls, driver: Driver, tables: object, keys: object) -> DatabaseSource:
        try:
            catalog = TableCatalog(driver, tables, keys)
            await Job.run(catalog.open)
        except BaseException as error:
            await asyncio.to_thread(driver.close)
            if isinstance(error, QueryError):
                raise ConfigError(f"The catalog of {driver.label} cannot be read: {error}") from None
            raise
        return cls(driver, catalog)

    async def schema(self, mode: str = "") -> Schema:
        return await self._catalog.schema()

    async def focus(self, text: str) -> None:
        await self._catalog.focus(text)

    async def suggest(self, text: str, entity_type: str | None, limit: int) -> list[Hit]:
        """Every typed word must start a word of the name."""
        schema, typed = await self.schema(), re.findall(r"[^\W_]+", text.lower())[:8]
        if entity_type:
            if not (table := next((t for t in schema.tables if t.name.lower() == entity_type.lower()), None)):
                raise VerbError(f"There is no table {entity_type}.{did_you_mean(entity_type, self._catalog.tables)}")
            tables = [table]
        else:
            tables = [table for table in schema.tables if table.name_column] or list(schema.tables)
            tables = [table for table in tables if _searched_column(table)]
            if len(tables) > _SEARCHED_TABLES:
                raise VerbError(f"{len(tables):,} tables could be searched. Name one, such as {tables[0].name}.")
        found = await asyncio.gather(*(self._search(table, typed, limit) for table in tables if typed))
        return sorted((hit for hits in found for hit in hits), key=lambda hit: -hit.score)[:limit]

    async def record(self, hit: Hit, mode: str) -> Table:
        """A row with no id is told from others of its name by the text that was shown with it."""
        if not (table := (await self.schema()).table(hit.entity_type)):
            raise VerbError(f"There is no table {hit.entity_type} any more.")
        name, key, *details = _shown_columns(table)
        kind, value = next(c.type for c in table.columns if c.name == key), hit.id.removeprefix(f"{table.name}:")
        wanted = (
            exp.Literal.string(value)
            if kind == "VARCHAR"
            else exp.cast(exp.Literal.string(value), kind, dialect="duckdb")
        )
        query = (
            exp.select("*").from_(exp.table_(table.name, quoted=True)).where(exp.column(key, quoted=True).eq(wanted))
        )
        rows = (await self.backend.query(write(query.limit(1 if key != name else 1_000), self._driver.dialect))).data
        subtitles = [_subtitle([row[column] for column in details]) for row in rows.to_pylist()]
        return Table(rows.slice(subtitles.index(hit.subtitle) if hit.subtitle in subtitles else 0, 1))

    async def _search(self, table: TableSchema, typed: Sequence[str], limit: int) -> list[Hit]:
        rows = exp.select(*(exp.column(name, quoted=True).as_(f"c{n}") for n, name in enumerate(_shown_columns(table))))
        rows = rows.from_(self._catalog.tables[table.name].reference()).limit(_SEARCHED_ROWS)
        # The words are letters and digits only, so they are safe in a pattern.
        spaced = "' ' || LOWER(REPLACE(REPLACE(REPLACE(c0, '-', ' '), '(', ' '), '''', ' '))"
        query = exp.select("*").from_(rows.subquery("t")).where(*(f"{spaced} LIKE '% {word}%'" for word in typed))
        query = query.order_by(f"CASE WHEN LOWER(c0) LIKE '{typed[0]}%' THEN 0 ELSE 1 END", "LENGTH(c0)", "c0", "c1")
        sql = write(query.limit(limit), self._driver.dialect)
        found = await Job.run(lambda job: self._driver.rows(sql, job), _SEARCH_SECONDS)
        return [
            Hit(
                id=f"{table.name}:{key}",
                name=name,
                subtitle=_subtitle(details),
                entity_type=table.name,
                score=round((name.lower().startswith(typed[0]) + min(len(" ".join(typed)) / len(name), 1)) / 2, 4),
            )
            for name, key, *details in found
        ]

    async def diagnose(self) -> list[Check]:
        await Job.run(self._catalog.read)
        tables = self._catalog.tables
        checks = [Check("database", True, f"{self._driver.engine_name} answers at {self.label}.")]
        if not tables:
            return [*checks, Check("data", False, "No table is left of those connected. Connect again.")]
        first = next(iter(tables.values())).reference().sql(self._driver.dialect)
        try:
            await self.backend.query(f"SELECT * FROM {first} WHERE 1 = 0")
        except QueryError as error:
            return [*checks, Check("data", False, str(error))]
        return [*checks, Check("data", True, f"{counted(len(tables), 'table')}.")]

    async def close(self) -> None:
        await asyncio.to_thread(self._driver.close)


def _searched_column(table: TableSchema) -> str | None:
    texts = [column for column in table.columns if column.type == "VARCHAR"]
    return table.name_column or (max(texts, key=lambda column: column.distinct or 0).name if texts else None)


def _shown_columns(table: TableSchema) -> list[str]:
    """A record's name, its id, and some text that tells it from others of that name."""
    if not (name := _searched_column(table)):
        raise VerbError(f"{table.name} has no text to search.")
    details = [c.name for c in table.columns if c.type == "VARCHAR" and c.name not in (name, table.id_column)]
    return [name, table.id_column or name, *details[:2]]


def _subtitle(details: Sequence[object]) -> str:
    return " · ".join(one_line(str(value), 40) for value in details if value)
