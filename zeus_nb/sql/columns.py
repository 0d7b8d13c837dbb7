"""Gives a query what Arrow knows of its columns and DuckDB does not: time zones, ordered categories and notes.

DuckDB has one time zone for a session, and compares an ENUM with a literal alphabetically. Where either would give a
wrong answer, the query's text is edited.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import pyarrow as pa

from zeus_nb.core.table import NOTES, ORDER, annotated, annotation
from zeus_nb.sql.database import Relation, Workspace
from zeus_nb.sql.guard import Node, Statement, children, walk
from zeus_nb.sql.quoting import quote_name, quote_text

T = TypeVar("T")

# Functions whose value is one of those of their first argument.
_PICKS = re.compile("min|max|first|last|any_value|median|mode|lag|lead|arg_?m(?:in|ax)|m(?:in|ax)_by")
_READS_CLOCK = re.compile(
    "date_?(?:part|trunc)|time_bucket|strftime|date|last_day|hour|minute|day(?:of.*|name)?|month(?:name)?|quarter"
    "|week(?:day|ofyear)?|year(?:week)?|iso(?:dow|year)"
)
_CLOCK_TYPES = {"date", "time", "timestamp", "datetime", "varchar", "text", "string"}
_INSTANTS = {"now", "get_current_timestamp", "current_timestamp", "to_timestamp", "timezone", "timestamptz"}
_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(?:[-+]\d|[A-Za-z])")
_RANKING = re.compile("COMPARE_(?:LESS|GREATER|BETWEEN|NOT_BETWEEN)")


class QueryColumns:
    """The columns of the tables that one statement reads."""

    def __init__(self, statement: Statement, relations: Mapping[str, Relation]) -> None:
        self._statement, self._relations = statement, relations
        self._schemas = {name: relation.schema for name, relation in relations.items()}
        fields = [(table, field) for table, schema in self._schemas.items() for field in schema]
        zones = {(table, field.name): field.type.tz for table, field in fields if getattr(field.type, "tz", None)}
        orders = {(table, field.name): order for table, field in fields if (order := annotation(field, ORDER))}
        self._zones, self._orders = _Traits(statement, zones), _Traits(statement, orders)
        self._session_zone = next(self._zones.inside(statement.node), (None, next(iter(zones.values()), None)))[1]

    def register(self, workspace: Workspace) -> str:
        """Give the workspace the tables and a time zone. Returns the SQL to run there."""
        for name, relation in self._relations.items():
            ordered = {column: order for (table, column), order in self._orders.given.items() if table == name}
            if ordered:
                casts = (
                    f"{quote_name(column)}::{_enum(ordered[column])} AS {quote_name(column)}" for column in ordered
                )
                workspace.add(plain := f"{name} (as text)", relation)
                select = f"SELECT * REPLACE ({', '.join(casts)}) FROM {quote_name(plain)}"
                workspace.cursor.execute(f"CREATE TEMP VIEW {quote_name(name)} AS {select}")
            else:
                workspace.add(name, relation)
        if self._session_zone:
            workspace.cursor.execute("SET SESSION TimeZone = ?", [_zone_name(self._session_zone)])
        sql = self._statement.sql.encode()
        edits = {*self._local_times(self._statement.node), *self._ranked_literals()}
        for start, length, before, after in sorted(edits, reverse=True):
            end = start + length
            sql = sql[:start] + before.encode() + sql[start:end] + after.encode() + sql[end:]
        return sql.decode()

    def restore(self, data: pa.Table) -> pa.Table:
        """A result whose times are in the zones that they had in the data, and whose categories keep their order."""
        for place, field in enumerate(data.schema if self._zones.given or self._orders.given else ()):
            if getattr(field.type, "tz", None) and (zone := self._zones.named(field.name) or self._session_zone):
                field = field.with_type(pa.timestamp(field.type.unit, zone))
            elif pa.types.is_dictionary(field.type) and self._orders.given:
                order = data[place].chunk(0).dictionary.to_pylist() if data[place].num_chunks else []
                field = annotated(field.with_type(pa.string()), ORDER, order)
            data = data.set_column(place, field, data[place].cast(field.type))
        return data

    def notes(self, result_names: Sequence[str]) -> Iterator[str]:
        """The notes of each table, and those of each column that the statement names or returns."""
        used: set[str] | None = None
        for schema in self._schemas.values():
            yield from annotation(schema, NOTES)
            for field in (field for field in schema if annotation(field, NOTES)):
                used = used or {name.lower() for name in (*result_names, *_names(self._statement.node))}
                if field.name.lower() in used or "*" in used:
                    yield from annotation(field, NOTES)

    def _local_times(self, node: Node) -> Iterator[tuple[int, int, str, str]]:
        """Edits that turn a column into its own zone's time, wherever its day or hour is read."""
        if len(set(self._zones.given.values())) < 2:
            return
        found = list(self._zones.inside(node)) if _reads_clock(node) else []
        if len({zone for _, zone in found}) != 1:
            yield from (edit for child in children(node) for edit in self._local_times(child))
        elif found[0][1] != self._session_zone:
            yield from (_around(column, f"timezone({quote_text(_zone_name(zone))}, ", ")") for column, zone in found)

    def _ranked_literals(self) -> Iterator[tuple[int, int, str, str]]:
        """Edits that make `priority >= 'medium'` go by the categories' order."""
        for node in walk(self._statement.node) if self._orders.given else ():
            if _RANKING.match(str(node.get("type"))) and (
                order := next(filter(None, map(self._orders.of, children(node))), ())
            ):
                given = (side for side in children(node) if side.get("class") in ("CONSTANT", "PARAMETER"))
                yield from (_around(side, "", f"::{_enum(order)}") for side in given)


class _Traits(Generic[T]):
    """Something known of some columns, such as their zone. It is followed through the statement's aliases."""

    def __init__(self, statement: Statement, given: Mapping[tuple[str, str], T]) -> None:
        self.given = given
        self._qualified = {(table.lower(), column.lower()): trait for (table, column), trait in given.items()}
        self._by_name = {column: trait for (_, column), trait in reversed(self._qualified.items())}
        nodes = list(walk(statement.node)) if given else []
        tables = (node for node in nodes if node.get("type") == "BASE_TABLE")
        self._tables = {
            (node.get("alias") or node["table_name"]).lower(): node["table_name"].lower() for node in tables
        }
        # The walk meets outer queries first, and names flow outwards.
        for item in (item for node in reversed(nodes) for item in node.get("select_list", ()) if "alias" in item):
            if trait := self.of(item):
                self._by_name[item["alias"].lower()] = trait

    def named(self, name: str) -> T | None:
        return self._by_name.get(name.lower())

    def of(self, expression: Node) -> T | None:
        """The trait of a column, or of a function such as `max` that picks one of its values."""
        if _PICKS.fullmatch(expression.get("function_name", "").lower()) and expression.get("arguments"):
            return self.of(expression["arguments"][0]["expression"])
        if expression.get("class") != "COLUMN_REF":
            return None
        *_, table, column = ("", *(name.lower() for name in expression["column_names"]))
        return self._qualified.get((self._tables.get(table, ""), column)) or self.named(column)

    def inside(self, node: Node) -> Iterator[tuple[Node, T]]:
        """Each mention of a column that has the trait."""
        for inner in walk(node) if self.given else ():
            if inner.get("class") == "COLUMN_REF" and (trait := self.of(inner)):
                yield inner, trait


def _reads_clock(node: Node) -> bool:
    """Whether an expression takes a time's day or hour, or compares it with a time that is written without a zone."""
    if node.get("class") in ("COMPARISON", "BETWEEN"):
        reads = sum(inner.get("class") in ("COLUMN_REF", "PARAMETER") for inner in walk(node)) == 1
    else:
        cast_to = node.get("type_expr", {}).get("type_name", "").lower()
        reads = cast_to in _CLOCK_TYPES or bool(_READS_CLOCK.fullmatch(node.get("function_name", "").lower()))
    return reads and not any(map(_is_instant, walk(node)))


def _is_instant(node: Node) -> bool:
    name = str(node.get("function_name") or node.get("type_name") or node.get("column_names", [""])[-1]).lower()
    return name in _INSTANTS or "time zone" in name or bool(_OFFSET.search(str(node.get("text", ""))))


def _names(root: Node) -> Iterator[str]:
    """The names of the columns that a query mentions, with `*` if it picks some by a pattern or a position."""
    for node in walk(root):
        yield from node.get("column_names", [])
        yield from node.get("using_columns", [])
        if node.get("columns") is True or node.get("class") == "POSITIONAL_REFERENCE":
            yield "*"


def _around(node: Node, before: str, after: str) -> tuple[int, int, str, str]:
    return node["query_location"], node["query_location_length"], before, after


def _enum(order: Sequence[str]) -> str:
    return f"ENUM({', '.join(map(quote_text, order))})"


def _zone_name(zone: str) -> str:
    return f"GMT{zone}" if zone.startswith(("+", "-")) else zone
