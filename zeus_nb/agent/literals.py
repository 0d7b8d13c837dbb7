"""The values that are written into a call, the columns that they are compared with, and whether those hold them.

Importing this loads sqlglot, which is slow, so it is imported where it is needed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from zeus_nb.agent.schema_text import places
from zeus_nb.agent.turn import AbsentValue, Turn
from zeus_nb.core.schema import Column, TableSchema
from zeus_nb.errors import QueryError
from zeus_nb.models.base import Call
from zeus_nb.sql import quote_text

_MOST_CHECKED = 12
_PLACES = 6
# A literal under one of these shapes the query, and is no value from the data.
_STRUCTURE = (exp.Limit, exp.Offset, exp.Fetch, exp.Interval, exp.WindowSpec, exp.DataType, exp.TableSample)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Like, exp.ILike)
_CALENDAR_PART = re.compile(
    r"\b(year|quarter|month|monthname|week|weekofyear|day|dayofmonth|dayofyear|strftime)\("
    r"|\b(extract\(|date_part\(')(year|quarter|month|week|day|doy)\b",
    re.IGNORECASE,
)
_VERB_VALUES = ("ids", "from", "inputs", "query_text")


@dataclass(frozen=True)
class SourceColumn:
    table: TableSchema
    column: Column


@dataclass(frozen=True, kw_only=True)
class Literal:
    text: str
    is_number: bool
    columns: tuple[SourceColumn, ...] = ()
    """The source's columns that it is compared with, directly or through an alias."""
    picks: bool = False
    """It picks out values, as `=` and `IN` do, and is not the edge of a range."""
    compared: bool = False
    calendar: bool = False
    """It is compared with a date's year, quarter, month, week or day of the month."""


class UnreadableQueryError(Exception):
    """The engine ran a query that sqlglot cannot parse."""


def literals_of(call: Call, turn: Turn) -> list[Literal]:
    """Raises UnreadableQueryError."""
    if call.name != "sql":
        return list(_json_literals(call.arguments, turn))
    tree = _parse(str(call.arguments.get("query")), turn)
    read = [turn.results.get(table.name.lower()) for table in tree.find_all(exp.Table)]
    trees = [tree, *(_parse(one.table.query, turn) for one in read if one and one.table and one.table.query)]
    return [_literal(node, trees, turn) for node in _value_nodes(tree)]


async def absent_values(sql: str, turn: Turn) -> tuple[AbsentValue, ...]:
    """The texts that a query looks for in a column where no row has them."""
    try:
        tree = _parse(sql, turn)
    except UnreadableQueryError:
        return ()
    absent = []
    for test, column, value in list(_text_filters(tree))[:_MOST_CHECKED]:
        places = _own_columns(column, tree, turn)
        if places and not any([await _has_row(test, place, turn) for place in places]):
            absent.append(await _explained(value, places[0], turn))
    return tuple(dict.fromkeys(absent))


def column_query(place: SourceColumn) -> exp.Select:
    """The start of a query for one column's values."""
    return exp.select(exp.column(place.column.name, quoted=True)).from_(exp.table_(place.table.name, quoted=True))


def _parse(sql: str, turn: Turn) -> exp.Expr:
    try:
        return parse_one(sql, read=turn.source.backend.dialect)
    except (SqlglotError, RecursionError):
        raise UnreadableQueryError from None


def _value_nodes(tree: exp.Expr) -> Iterator[exp.Expr]:
    for node in tree.find_all(exp.Literal, exp.Column):
        parent = node.parent
        if isinstance(node, exp.Column):  # A PIVOT's list may name values without quotes.
            if isinstance(parent, exp.In) and isinstance(parent.parent, exp.Pivot) and node.arg_key == "expressions":
                yield node
        elif not (
            isinstance(node.find_ancestor(*_STRUCTURE, exp.Select), _STRUCTURE)
            or isinstance(parent, exp.Group | exp.Ordered)
            or node.arg_key in ("decimals", "format", "unit", "quantile", "offset", "start", "length", "separator")
        ):
            yield node


def _literal(node: exp.Expr, trees: list[exp.Expr], turn: Turn) -> Literal:
    test = node.find_ancestor(*_COMPARISONS, exp.Case, exp.Select)
    if isinstance(test, exp.Case):
        test = test.this if node.arg_key == "this" else None
    elif isinstance(test, exp.Select):
        test = None
    names = {column.name.lower() for column in test.find_all(exp.Column)} if test else set()
    for alias in (alias for tree in trees for alias in tree.find_all(exp.Alias)):
        if alias.alias.lower() in names:
            names |= {column.name.lower() for column in alias.this.find_all(exp.Column)}
    return Literal(
        text=node.name,
        is_number=node.is_number,
        columns=_columns_named(names, _tables_read(trees, turn) or list(turn.schema.tables)),
        compared=test is not None,
        calendar=test is not None and bool(_CALENDAR_PART.search(test.sql("duckdb"))),
        picks=test is not None and not isinstance(test, exp.GT | exp.GTE | exp.LT | exp.LTE | exp.Between),
    )


def _json_literals(value: object, turn: Turn, field: str | None = None, counts: bool = False) -> Iterator[Literal]:
    """The values among a verb's arguments."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key == "where" and isinstance(item, dict):
                for name, wanted in item.items():
                    yield from _json_literals(wanted, turn, name, True)
            else:
                yield from _json_literals(item, turn, field, counts or key in _VERB_VALUES)
    elif isinstance(value, list):
        for item in value:
            yield from _json_literals(item, turn, field, counts)
    elif counts and type(value) in (str, int, float) and not str(value).startswith("@"):
        columns = _columns_named({field.lower()}, list(turn.schema.tables)) if field else ()
        yield Literal(text=str(value), is_number=not isinstance(value, str), columns=columns, picks=True, compared=True)


def _tables_read(trees: list[exp.Expr], turn: Turn) -> list[TableSchema]:
    names = {table.name.lower() for tree in trees for table in tree.find_all(exp.Table)}
    return [table for table in turn.schema.tables if {table.name.lower(), _last_part(table)} & names]


def _last_part(table: TableSchema) -> str:
    return table.name.lower().rpartition(".")[2]


def _columns_named(names: set[str], tables: list[TableSchema]) -> tuple[SourceColumn, ...]:
    return tuple(SourceColumn(t, column) for t in tables for column in t.columns if column.name.lower() in names)


def _text_filters(tree: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Column, str]]:
    """Each test of one column against one text, as a condition that can run alone. Exclusions are left out."""
    for test in tree.find_all(exp.EQ, exp.In, exp.Like, exp.ILike):
        if isinstance(test.parent, exp.Not) or test.args.get("negate"):
            continue
        sides = [test.this, *(test.expressions if isinstance(test, exp.In) else [test.expression])]
        subjects = [side for side in sides if side.find(exp.Column)]
        if len(subjects) != 1 or subjects[0].find(exp.AggFunc, exp.Select, exp.Window, exp.Placeholder):
            continue
        columns = list(subjects[0].find_all(exp.Column))
        for value in (side for side in sides if side.is_string and len(columns) == 1):
            kind = exp.EQ if isinstance(test, exp.In) else type(test)
            yield kind(this=subjects[0].copy(), expression=value.copy()), columns[0], value.name


def _own_columns(column: exp.Column, tree: exp.Expr, turn: Turn) -> tuple[SourceColumn, ...]:
    """The text columns of the source that a name can stand for. None if it may be something that was computed."""
    name = column.name.lower()
    tables = _tables_read([tree], turn)
    if any(
        alias.alias.lower() == name and not isinstance(alias.this, exp.Column) for alias in tree.find_all(exp.Alias)
    ):
        return ()
    if any(table.name.lower() in turn.results for table in tree.find_all(exp.Table)):
        return ()
    if column.table:
        owners = [table for table in tree.find_all(exp.Table) if table.alias_or_name.lower() == column.table.lower()]
        tables = _tables_read(list(owners), turn) or tables
    return tuple(place for place in _columns_named({name}, tables) if place.column.type.startswith(("VARCHAR", "ENUM")))


async def _has_row(test: exp.Expr, place: SourceColumn, turn: Turn) -> bool:
    own = exp.column(place.column.name, quoted=True)
    condition = test.transform(lambda node: own.copy() if isinstance(node, exp.Column) else node)
    query = column_query(place).where(condition).limit(1).sql(turn.source.backend.dialect)
    with suppress(QueryError):
        return bool(len(await turn.source.backend.query(query, limits=turn.options.limits)))
    return True


async def _explained(value: str, place: SourceColumn, turn: Turn) -> AbsentValue:
    column = place.column
    text = f"No row of {place.table.name} has {column.name} {quote_text(value)}."
    found = (await turn.source.backend.match_values([value.strip("%")]))[:_PLACES]
    if found:
        return AbsentValue(value, f"{text} {places(found, turn.source.backend)}.", misplaced=True)
    if column.examples:
        complete = column.distinct == len(column.examples) and not place.table.sampled
        lead = "Its values are" if complete else "It has values such as"
        text += f" {lead} {', '.join(map(quote_text, column.examples))}."
    return AbsentValue(value, text, misplaced=False)
