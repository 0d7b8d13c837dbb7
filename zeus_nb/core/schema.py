"""What the data looks like: tables, columns and the keys between them, for local data and for Zeus alike."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from zeus_nb.core.outputs import Shown

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Column:
    name: str
    type: str
    """A DuckDB type such as VARCHAR or, on a Zeus server, the field's kind such as `scalar_ent`."""
    examples: tuple[str, ...] = ()
    """Values from the data, the commonest first. They are never sent under `share="schema"`."""
    distinct: int | None = None
    """About how many different values it holds, where that is known. Exact when `examples` lists them all."""
    missing: float | None = None
    """The share of rows that have no value, from 0 to 1, where that is known."""
    low: object = None
    high: object = None
    """The least and the greatest value of a number or a date, where they are known. Private, like `examples`."""
    comment: str = ""
    """What a database says about the column."""
    notes: tuple[str, ...] = ()
    """What was guessed in reading it, or why it stayed text, with the mend. Private, as they may quote values."""
    filterable: bool = True
    """False for a Zeus field that `where` cannot use."""


@dataclass(frozen=True, kw_only=True)
class Key:
    """Each value of `table.column` names at most one row of `target`, by its `target_column`."""

    table: str
    column: str
    target: str
    target_column: str
    total: bool = False
    """Every row is known to find its target, so an inner join loses none."""


@dataclass(frozen=True, kw_only=True)
class TableSchema:
    name: str
    columns: tuple[Column, ...]
    rows: int | None = None
    sampled: bool = False
    """Its columns' figures, and perhaps `rows`, are estimates from a sample or from a database's statistics."""
    comment: str = ""
    notes: tuple[str, ...] = ()
    """What bears on any answer from it, such as rows that were left out. Private, as they may quote values."""
    id_column: str | None = None
    """A column that identifies a row: no repeats and no nulls."""
    name_column: str | None = None
    """The column that people would call a row by."""

    def column(self, name: str) -> Column | None:
        return self._by_name.get(name)

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}


@dataclass(frozen=True, kw_only=True, repr=False)
class Schema(Shown):
    """The tables of a source. It displays itself, and `df` has one row a column."""

    tables: tuple[TableSchema, ...]
    keys: tuple[Key, ...] = ()
    credit: str = ""
    """Where the data comes from, if it says."""
    may_lag: bool = False
    """The rows may have changed since they were described, as in a database, so no answer can rest on its figures."""

    def table(self, name: str) -> TableSchema | None:
        return self._by_name.get(name)

    def key(self, table: str, column: str) -> Key | None:
        """The key that a column holds, if it holds one."""
        return self._by_column.get((table, column))

    @property
    def df(self) -> pd.DataFrame:
        import pandas as pd

        rows = [
            (table.name, column.name, column.type, self._reference(table, column), ", ".join(column.examples))
            for table in self.tables
            for column in table.columns
        ]
        return pd.DataFrame(rows, columns=["table", "column", "type", "references", "examples"])

    def __repr__(self) -> str:
        names = ", ".join(table.name for table in self.tables[:8])
        return f"<Schema: {names}{', ...' if len(self.tables) > 8 else ''}>"

    def _reference(self, table: TableSchema, column: Column) -> str | None:
        key = self.key(table.name, column.name)
        return f"{key.target}.{key.target_column}" if key else None

    @cached_property
    def _by_name(self) -> dict[str, TableSchema]:
        return {table.name: table for table in self.tables}

    @cached_property
    def _by_column(self) -> dict[tuple[str, str], Key]:
        return {(key.table, key.column): key for key in self.keys}
