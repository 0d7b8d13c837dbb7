"""The schema as a model reads it, narrowed to what a question needs when it is too long to send whole."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from zeus_nb.core import names as naming
from zeus_nb.core.roles import ColumnRole, TableRoles, roles_of
from zeus_nb.core.schema import Column, Schema, TableSchema
from zeus_nb.core.wording import clip, counted, one_line
from zeus_nb.sources.base import Backend, ValueMatch
from zeus_nb.sql import quote_text

MAX_CHARACTERS = 10_000

_NAME_LIST_CHARACTERS = 2_000
_COLUMNS_OF_A_WIDE_TABLE = 80
_LISTED_IN_FULL_UP_TO = 6

Writer = Callable[[Schema], str]


@dataclass(frozen=True)
class SchemaText:
    text: str
    narrowed: bool


def fit(schema: Schema, write: Writer, about: str, budget: int = MAX_CHARACTERS) -> SchemaText:
    """All of the schema if it fits. If not, the tables nearest to the words of `about`, and the others' names."""
    columns = sum(len(table.columns) for table in schema.tables)
    if columns * 10 <= budget and len(whole := write(schema)) <= budget:
        return SchemaText(whole, narrowed=False)
    words = stems(about)
    chosen: list[TableSchema] = []
    room = budget - _NAME_LIST_CHARACTERS
    ranked = _ranked(schema, words)
    for table in ranked:
        table = _trimmed(table, words, schema)
        room -= len(write(_part(schema, [table])))
        if room < 0 and chosen:
            break
        chosen.append(table)
    lines = [clip(write(_part(schema, chosen)), budget)]
    lines += [
        f"{table.name} has {len(original.columns) - len(table.columns)} more columns."
        for table, original in zip(chosen, ranked, strict=False)
        if len(table.columns) < len(original.columns)
    ]
    if rest := [table.name for table in ranked[len(chosen) :]]:
        lines.append(f"{len(rest)} more tables: {clip(', '.join(rest), _NAME_LIST_CHARACTERS)}")
    return SchemaText("\n".join([*lines, "Call the schema tool to see other tables or columns."]), narrowed=True)


def as_sql(schema: Schema, examples: bool, backend: Backend) -> str:
    """Table definitions, the form in which models have seen most schemas. Without `examples`, nothing of the data."""
    roles = roles_of(schema).tables if examples else {}
    return "\n".join(_definition(schema, table, roles.get(table.name), backend) for table in schema.tables)


def _definition(schema: Schema, table: TableSchema, roles: TableRoles | None, backend: Backend) -> str:
    lines = []
    for column in table.columns:
        line = f"  {backend.column_sql(column.name)} {_plain_type(column.type)}"
        if key := schema.key(table.name, column.name):
            line += f" REFERENCES {backend.table_sql(key.target)}({backend.column_sql(key.target_column)})"
        facts = _values(roles.columns[column.name], table.sampled) if roles and not key else ""
        lines.append(f"{line},{_comment(facts, column.comment)}")
    about = _comment(_grain(roles) if roles else "", table.comment)
    return "\n".join([f"CREATE TABLE {backend.table_sql(table.name)} ({about}", *lines, ");"])


def _comment(*parts: str) -> str:
    said = "; ".join(one_line(" ".join(part.split()), 200) for part in parts if part)
    return f" -- {said}" if said else ""


def _grain(roles: TableRoles) -> str:
    """How many rows there are, and what one is."""
    table = roles.schema
    facts = [] if table.rows is None else [f"{'about ' * table.sampled}{counted(table.rows, 'row')}"]
    if table.id_column:
        facts.append(f"one for each {table.id_column}")
    own = [entity.id for entity in roles.entities if roles.noun == f"{entity.noun} line"]
    return ", ".join([*facts, *(f"several for each {column.name}: count it DISTINCT" for column in own)])


def _plain_type(kind: str) -> str:
    """The type without its parameters: an ENUM's are values from the data."""
    return "VARCHAR" if kind.startswith("ENUM") else re.sub(r"\(.*\)", "", kind, flags=re.DOTALL)


def _values(role: ColumnRole, sampled: bool) -> str:
    """A time's range, or some of a text's values. A sample may have missed others."""
    column = role.column
    if role.is_time and column.low is not None:
        bounds = " to ".join(str(bound).removesuffix(" 00:00:00") for bound in (column.low, column.high))
        return "at least " * sampled + bounds
    if not column.examples or _plain_type(column.type) != "VARCHAR":
        return ""
    complete = column.distinct == len(column.examples) <= _LISTED_IN_FULL_UP_TO
    values = column.examples if complete else column.examples[:1]
    return "e.g. " * (sampled or not complete) + ", ".join(quote_text(clip(value, 30)) for value in values)


def stems(text: str) -> set[str]:
    return set(naming.words(text))


def _ranked(schema: Schema, words: Collection[str]) -> list[TableSchema]:
    """The tables, most relevant first. A word counts for less the more tables have it."""
    names = {table.name: stems(table.name) for table in schema.tables}
    fields = {table.name: stems(" ".join(column.name for column in table.columns)) for table in schema.tables}
    own = dict.fromkeys(names, 0.0)
    for word in sorted(words):
        for vocabulary, weight in ((names, 3.0), (fields, 1.0)):
            having = [name for name, known in vocabulary.items() if word in known]
            for name in having:
                own[name] += weight / len(having) ** 0.5
    neighbour = dict.fromkeys(names, 0.0)
    for key in schema.keys:
        for near, far in ((key.table, key.target), (key.target, key.table)):
            if near in own and far in own:
                neighbour[near] = max(neighbour[near], own[far] / 3)
    return sorted(schema.tables, key=lambda table: -(own[table.name] + neighbour[table.name]))


def _trimmed(table: TableSchema, words: set[str], schema: Schema) -> TableSchema:
    def relevance(column: Column) -> int:
        linking = column.name in (table.id_column, table.name_column) or schema.key(table.name, column.name)
        return len(stems(column.name) & words) + bool(linking)

    kept = {column.name for column in sorted(table.columns, key=relevance, reverse=True)[:_COLUMNS_OF_A_WIDE_TABLE]}
    return replace(table, columns=tuple(column for column in table.columns if column.name in kept))


def _part(schema: Schema, tables: Iterable[TableSchema]) -> Schema:
    kept = tuple(tables)
    names = {table.name for table in kept}
    return Schema(tables=kept, keys=tuple(key for key in schema.keys if key.table in names))


def places(matches: Iterable[ValueMatch], backend: Backend) -> str:
    """Where some values are in the data, written as conditions."""
    listed = [
        f"{backend.table_sql(one.table)}.{backend.column_sql(one.column)} = {quote_text(one.value)}" for one in matches
    ]
    return f"Values in the data: {'; '.join(listed)}" if listed else ""
