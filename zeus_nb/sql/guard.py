"""Decides from the parse tree whether a query only reads, and what it reads.

The statement's type proves nothing, since a DELETE or a COPY can sit inside a SELECT's WITH clause. So every
query node, table and table function must be on a short list."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from zeus_nb.errors import QueryError
from zeus_nb.sql.database import shared_database

Node = dict[str, Any]

_SERIALIZE = "SELECT json_serialize_sql(?, skip_null := true, skip_empty := true, skip_default := true)"
_POSITION_KEYS = ("query_location", "query_location_length", "alias")

READ_ONLY = (
    "Only one read-only SELECT statement can run. "
    "A PIVOT needs its values listed, as in PIVOT t ON year IN (2023, 2024) USING sum(x)."
)


def parse(sql: str) -> Node:
    """The one statement in `sql`. Raises QueryError if there is not exactly one, or it is no SELECT."""
    with shared_database().workspace() as workspace:
        tree = json.loads(workspace.cursor.execute(_SERIALIZE, [sql]).fetchall()[0][0])
    if tree.get("error"):
        raise QueryError(f"Syntax error: {tree['error_message']}" if tree["error_type"] == "parser" else READ_ONLY)
    statements: list[Node] = tree.get("statements", [])
    if not statements:
        raise QueryError("The query is empty. Write one SELECT statement.")
    if len(statements) > 1:
        raise QueryError(f"This is {len(statements)} statements, and only one can run. Send them one at a time.")
    return statements[0]


def children(value: object) -> Iterator[Node]:
    """The nodes directly inside a node or a list."""
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if isinstance(child, dict):
            yield child
        elif isinstance(child, list):
            yield from children(child)


def walk(node: Node) -> Iterator[Node]:
    """A node and all the nodes inside it."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(children(current))


def modifier(query: Node, kind: str) -> Node | None:
    """A query's ORDER, LIMIT or DISTINCT clause."""
    return next((found for found in query.get("modifiers", []) if found["type"] == f"{kind}_MODIFIER"), None)


def branches(query: Node) -> list[Node]:
    """The plain SELECTs whose rows make up a query: itself, or each side of a UNION and the like."""
    if query["type"] == "SELECT_NODE":
        return [query]
    sides = query.get("children") or [query["left"], query["right"]]
    return [branch for side in sides for branch in branches(side)]


def has_star(select: Node) -> bool:
    """Whether the select list has a `*` or `COLUMNS(...)`, so that its length is not the number of columns."""
    return any(_expands(item) for item in select["select_list"])


def _expands(node: Node) -> bool:
    kind = node.get("class")
    return kind == "STAR" or (kind != "SUBQUERY" and any(_expands(child) for child in children(node)))


def whole_number(expression: Node | None) -> int | None:
    """The value of an expression that is a plain whole number."""
    literal = (expression or {}).get("literal", {})
    return int(literal["text"]) if literal.get("kind") == "INTEGER" and literal["text"].isdigit() else None


def shape(value: object) -> object:
    """An expression without its place in the text, for comparing two of them."""
    if isinstance(value, dict):
        return {key: shape(child) for key, child in value.items() if key not in _POSITION_KEYS}
    return [shape(child) for child in value] if isinstance(value, list) else value


MAX_QUERY_CHARACTERS = 1_000_000

_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
# These reveal settings or paths, bind a second query, or have an effect.
_DENIED_FUNCTIONS = {
    "current_setting",
    "currval",
    "format_type",
    "get_block_size",
    "getenv",
    "getvariable",
    "json_serialize_plan",
    "nextval",
    "setseed",
    "setval",
    "sleep_ms",
    "write_log",
}


@dataclass(frozen=True, eq=False)
class Statement:
    """A query that passed the guard."""

    sql: str
    node: Node
    tables: tuple[str, ...]
    """The names it reads, as written, other than those of its own WITH clauses."""
    parameters: tuple[str, ...]
    lists_tables: bool
    """It is SHOW TABLES."""


@lru_cache(maxsize=128)
def check(sql: str) -> Statement:
    """Parse a query and refuse it, with a QueryError, unless all that it can do is read named tables."""
    if len(sql) > MAX_QUERY_CHARACTERS:
        raise QueryError(f"The query is over {MAX_QUERY_CHARACTERS:,} characters. Pass long lists as a table instead.")
    if "\0" in sql:
        raise QueryError("The query holds a NUL character. Remove it.")
    try:
        statement = parse(sql)
        node = statement["node"]
        tables = tuple(dict.fromkeys(_tables(node, frozenset())))
    except RecursionError:
        raise QueryError("The query is nested too deeply. Split it into WITH clauses.") from None
    lists_tables = _is_show_tables(node.get("from_table", {}))
    if not lists_tables:
        for inner in walk(node):
            _check_node(inner)
    parameters = tuple(entry["key"] for entry in statement.get("named_param_map", []))
    return Statement(sql, node, tables, parameters, lists_tables)


def _check_node(node: Node) -> None:
    kind = node.get("type")
    if isinstance(kind, str) and kind.endswith("_NODE") and kind not in _QUERY_NODES:
        raise QueryError(READ_ONLY)
    if kind == "SHOW_REF" and "query" not in node:
        raise QueryError("Of the SHOW statements, only SHOW TABLES and DESCRIBE of a table can run.")
    if kind == "TABLE_FUNCTION" and (name := node["function"].get("function_name", "")).lower() not in _TABLE_FUNCTIONS:
        raise QueryError(f"{name}() is not allowed: a query reads only the connected tables. Select from one of them.")
    name = node.get("function_name", "").lower()
    if name in _DENIED_FUNCTIONS or (name.startswith("pg_") and name != "pg_typeof"):
        raise QueryError(f"{name}() is not allowed: a query reads only the connected tables.")


def _is_show_tables(source: Node) -> bool:
    return source.get("type") == "SHOW_REF" and source.get("table_name", "").strip('"').lower() == "tables"


def _tables(node: Node, defined: frozenset[str]) -> Iterator[str]:
    """The table names under a node. A WITH clause hides a name only from what follows it."""
    if node.get("type") == "BASE_TABLE":
        name = ".".join(node["qualified_name"]["path"])
        if len(node["qualified_name"]["path"]) > 1 and node["qualified_name"]["path"][:-1] != ["main"]:
            raise QueryError(f"There is no table {name}. Name a connected table without a prefix.")
        if "schema_name" in node or node["table_name"].lower() not in defined:
            yield node["table_name"]
    for entry in node.get("cte_map", {}).get("map", []):
        yield from _tables(entry["value"], defined)
        defined |= {entry["key"].lower()}
    if node.get("type") == "RECURSIVE_CTE_NODE":
        yield from _tables(node["left"], defined)
        defined |= {node["cte_name"].lower()}
    for child in children({key: value for key, value in node.items() if key != "cte_map"}):
        yield from _tables(child, defined)
