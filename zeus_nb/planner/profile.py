"""A table's profile: what each column holds, and what to know before trusting it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from zeus_nb.agent.turn import Calls, Finish, OutputChoice, Turn
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.names import words
from zeus_nb.core.outputs import ChartSpec, Shown
from zeus_nb.core.roles import Role, Roles, TableRoles, roles_of
from zeus_nb.core.wording import clip, counted, did_you_mean, first_few
from zeus_nb.errors import CallError
from zeus_nb.models.base import Call
from zeus_nb.planner.profile_query import (
    COLUMNS_A_QUERY,
    EXACT_ROWS,
    SAMPLE_ROWS,
    ColumnProfile,
    ProfileQueries,
    as_date,
)
from zeus_nb.sources.base import Backend

if TYPE_CHECKING:
    import pandas as pd

_NEARLY_UNIQUE = 0.9
_PLACEHOLDERS = frozenset(["", "-", "?", "n/a", "null", "nan", "unknown", "missing", "undefined", "#n/a", "tbd"])


@dataclass(frozen=True, kw_only=True, repr=False)
class Profile(Shown):
    """The report on one table. It displays itself, and `df` has one row a column."""

    table: str
    rows: int
    duplicate_rows: int | None
    """Rows that repeat an earlier one in every column. None if the engine cannot compare some column."""
    columns: tuple[ColumnProfile, ...]
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    """Which figures come from part of the data, and what was left out."""

    @property
    def df(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame([_row(column, self.rows) for column in self.columns])

    def __repr__(self) -> str:
        return f"<Profile of {self.table}: {counted(self.rows, 'row')}, {counted(len(self.findings), 'finding')}>"


def chosen_table(roles: Roles, name: object) -> TableRoles:
    """The table of that name or, with None, the one with the most keys to others and then the most rows."""
    tables = roles.tables
    if name is None and tables:
        keys = [key.table for key in roles.schema.keys]
        return max(tables.values(), key=lambda table: (keys.count(table.name), table.schema.rows or 0))
    if not isinstance(name, str):
        raise CallError(f"Name a table, as text. The tables are: {first_few(list(tables)) or 'none'}.")
    if found := tables.get(name) or next((one for one in tables.values() if words(one.name) == words(name)), None):
        return found
    raise CallError(f"There is no table {name}.{did_you_mean(name, tables)} The tables are {first_few(list(tables))}.")


async def profile_table(backend: Backend, roles: Roles, name: str | None) -> Profile:
    """Raises CallError."""
    table = chosen_table(roles, name)
    queries = ProfileQueries(backend, table)
    rows = await queries.rows()
    columns = await queries.columns(rows)
    duplicates = await queries.duplicates(columns, rows)
    return Profile(
        table=table.name,
        rows=rows,
        duplicate_rows=duplicates,
        columns=columns,
        findings=tuple(_findings(table, columns, rows, duplicates or 0)),
        notes=tuple(_notes(columns, rows, [other for other in roles.tables if other != table.name and not name])),
    )


def profile_sql(turn: Turn, arguments: JsonObject) -> str:
    """One query that gives a row for each column, for a model's `profile` tool. Raises CallError."""
    table = chosen_table(roles_of(turn.schema, turn.glossary), arguments.get("table"))
    return ProfileQueries(turn.source.backend, table, not_finite=table.columns).summary()


async def profile_moves(turn: Turn, name: str | None = None) -> AsyncIterator[Calls | Finish]:
    """The moves that answer "describe the data". Raises CallError."""
    roles = roles_of(turn.schema, turn.glossary)
    table = chosen_table(roles, name)
    yield Calls((Call("profile", "sql", {"query": profile_sql(turn, {"table": table.name})}),))
    outcome = turn.outcomes[-1]
    if not (outcome.table and outcome.name):
        raise CallError(outcome.error or "The query gave no rows.", safe=outcome.safe_error)
    found = outcome.table.data.to_pylist()
    gaps = [row["column"] for row in sorted(found, key=lambda row: -row["missing"]) if row["missing"]]
    others = [other for other in roles.tables if other != table.name and not name]
    yield Finish(
        text=f"{table.name} has {counted(found[0]['rows'], 'row')} and {counted(len(table.columns), 'column')}. "
        + (f"Values are missing in {first_few(gaps, 5)}." if gaps else "None below has missing values.")
        + (f" Other tables: {first_few(others, 8)}." if others else ""),
        outputs=(OutputChoice(result=outcome.name, chart=ChartSpec(kind="none")),),
        reading=f"a summary of each column of {table.name}; %zeus profile adds distributions, duplicates and outliers",
        warnings=(f"Only the first {COLUMNS_A_QUERY} columns are listed.",) * (len(found) < len(table.columns)),
    )


def _row(column: ColumnProfile, rows: int) -> dict[str, object]:
    is_time = column.role.role is Role.TIME
    figures = {"min": column.low, "median": column.median, "mean": column.mean, "max": column.high}
    return {
        "column": column.role.name,
        "type": column.role.column.type,
        "missing": column.missing,
        "missing_pct": 100 * column.missing / (rows or 1),
        "distinct": column.distinct,
        **{name: None if is_time else figure for name, figure in figures.items()},
        "earliest": as_date(column.low) if is_time else None,
        "latest": as_date(column.high) if is_time else None,
        "outliers": sum(column.outliers),
        "commonest": next(iter(column.values), None),
        "spellings": column.spellings(),
    }


def percentage(part: int, whole: int) -> str:
    """A share that is never rounded to none or all."""
    share = 100 * part / (whole or 1)
    return "<1%" if 0 < share < 1 else ">99%" if 99 < share < 100 else f"{share:.0f}%"


def _findings(table: TableRoles, columns: Sequence[ColumnProfile], rows: int, duplicates: int) -> Iterator[str]:
    """What would change an answer comes first."""
    yield from table.schema.notes
    if not rows:
        yield "The table has no rows."
        return
    if duplicates:
        yield f"{counted(duplicates, 'duplicate row')} ({percentage(duplicates, rows)}): the same in every column."
    for column in columns:
        yield from _repeated_ids(table, column, rows - column.missing)
    for column in columns:
        if groups := column.spellings():
            shown = [" / ".join(f"“{clip(value, 80)}”" for value in group[:4]) for group in groups]
            yield f"{column.role.name} has spelling variants: {first_few(shown, 3)}."
    gaps = sorted((column for column in columns if 0 < column.missing < rows), key=lambda column: -column.missing)
    lists = {
        "Missing values": [f"{one.role.name} {one.missing:,} ({percentage(one.missing, rows)})" for one in gaps],
        "Text that may mean missing": [
            f"{one.role.name} “{value}” ({count:,})"
            for one in columns
            for value, count in one.values.items()
            if value.strip().lower() in _PLACEHOLDERS
        ],
        "Often 0, which may mean missing": [
            f"{one.role.name} ({percentage(one.zeros, rows)})" for one in columns if one.zeros > rows / 5
        ],
        "NaN or infinite values": [f"{one.role.name} ({one.not_finite:,})" for one in columns if one.not_finite],
        "Always empty": [one.role.name for one in columns if one.missing == rows],
        "Always the same": [one.role.name for one in columns if one.distinct == 1 and not one.missing and rows > 1],
    }
    yield from (f"{heading}: {first_few(items, 6)}." for heading, items in lists.items() if items)
    yield from (_outliers(column, rows - column.missing) for column in columns if any(column.outliers))
    yield from (f"{column.role.name}: {note}" for column in columns for note in column.role.column.notes)


def _repeated_ids(table: TableRoles, column: ColumnProfile, present: int) -> Iterator[str]:
    """An id that is nearly unique was meant to be unique. One that repeats throughout is of something larger."""
    role, different = column.role, column.distinct or 0
    name = words(role.name)
    is_own = name == ("id",) or (name[:-1] and name[:-1] == words(table.name)[-len(name) + 1 :])
    size = f"{different:,} different in {present:,} rows"
    is_first = role.name == next(iter(table.columns))
    if role.role is Role.ID and not role.target and (is_own or is_first) and different < present:
        if different >= present * _NEARLY_UNIQUE or name == ("id",):
            yield f"{role.name} has {counted(present - different, 'duplicate id')}: {size}."
        elif is_own:
            yield f"{role.name} repeats: {size}. Count it distinct, not by rows."


def _outliers(column: ColumnProfile, present: int) -> str:
    if column.fences[0] == column.fences[1]:
        usual, ends = (
            column.write(column.fences[0]),
            " to ".join(column.write(end or 0) for end in (column.low, column.high)),
        )
        others = f"{sum(column.outliers):,} of {present:,} values"
        return f"{column.role.name} is {usual} in all but {others}, and runs from {ends}."
    below, above = ("before", "after") if column.role.role is Role.TIME else ("below", "above")
    sides = zip(column.outliers, (below, above), column.fences, (column.low, column.high), strict=True)
    parts = [
        f"{count:,} {side} {column.write(fence)}, as far as {column.write(end or 0)}"
        for count, side, fence, end in sides
        if count
    ]
    return f"{column.role.name} has outliers: {'; '.join(parts)}."


def _notes(columns: Sequence[ColumnProfile], rows: int, others: Sequence[str]) -> Iterator[str]:
    if rows > EXACT_ROWS and any(column.median is not None for column in columns):
        yield (
            f"Medians and the bounds for outliers come from a random sample of about {SAMPLE_ROWS:,} rows. "
            "Every count is exact."
        )
    if partly := [
        one.role.name for one in columns if one.role.role is Role.DIMENSION and len(one.values) < (one.distinct or 0)
    ]:
        yield f"Spellings were compared only among the commonest values of {first_few(partly, 6)}."
    if unequal := [column.role.name for column in columns if column.distinct is None]:
        yield f"Values of {first_few(unequal, 6)} were not compared, so duplicate rows may have been missed."
    if others:
        yield f"Other tables, which can be profiled by name: {first_few(others, 8)}."
