"""DuckDB's own parse tree of a query, and ways to walk it."""

import json
from collections.abc import Iterator
from typing import Any

from zeus_nb.engine.database import shared_database
from zeus_nb.errors import QueryError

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
