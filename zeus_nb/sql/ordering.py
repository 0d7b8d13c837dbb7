"""Gives a query one row order, so that it returns the same rows each time, and finds ties at its LIMIT."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from zeus_nb.sql.guard import Node, Statement, branches, has_star, modifier, shape, walk, whole_number

_LIMIT_KEYWORD = re.compile(rb"\s*(offset\s+\d+\s+(rows?\s+)?)?(limit|fetch\s+(first|next))[\s(]*\Z", re.IGNORECASE)
_ENDING = re.compile(rb"[\s;]*\Z")


@dataclass(frozen=True)
class _Insertion:
    at: int
    lead: str
    keys: tuple[str, ...]
    at_limit: bool


@dataclass(frozen=True)
class Peek:
    """The query with room for one more row. If that row has the same sort keys as the last, there is a tie."""

    sql: str
    rows: int
    keys: tuple[int, ...]


class Ordering:
    def __init__(self, statement: Statement, columns: Sequence[str]) -> None:
        self._text = statement.sql.encode()
        self._top = statement.node
        self._columns = [name.lower() for name in columns]
        queries = (node for node in walk(self._top) if node is self._top or modifier(node, "LIMIT"))
        self._insertions = [found for query in queries if (found := self._insertion(query))]

    def steady(self) -> str:
        """The query with its remaining columns added as sort keys."""
        return self._rewrite("")

    def reversed(self) -> str | None:
        """The query with ties broken the other way, if a LIMIT could make that matter."""
        return self._rewrite(" DESC NULLS FIRST") if any(found.at_limit for found in self._insertions) else None

    def peek(self) -> Peek | None:
        """A way to find a tie without a second run. It needs one plain LIMIT, and sort keys that are selected."""
        order, limit = modifier(self._top, "ORDER"), modifier(self._top, "LIMIT")
        if not order or not limit or "offset" in limit or len(self._insertions) != 1:
            return None
        rows = whole_number(limit.get("limit"))
        keys = [self._position(self._top, entry["expression"]) for entry in order["orders"]]
        if not rows or None in keys or self._limit_keyword(limit) != self._insertions[0].at:
            return None
        start = limit["limit"]["query_location"]
        sql = self._rewrite("", (start, start + limit["limit"]["query_location_length"], str(rows + 1)))
        return Peek(sql, rows, tuple(key for key in keys if key is not None))

    def _insertion(self, query: Node) -> _Insertion | None:
        order, limit = modifier(query, "ORDER"), modifier(query, "LIMIT")
        if not order and not _shuffles(query):
            return None
        at = self._limit_keyword(limit) if limit else _start_of(_ENDING, self._text)
        keys = self._spare_keys(query, [entry["expression"] for entry in order["orders"]] if order else [])
        if at is None or not keys:
            return None
        # A comment at the end of the line would swallow what is added to it.
        newline = "\n" if b"--" in self._text[:at].rpartition(b"\n")[2] else ""
        return _Insertion(at, newline + (", " if order else " ORDER BY "), keys, bool(limit and order))

    def _spare_keys(self, query: Node, sorted_by: list[Node]) -> tuple[str, ...]:
        if any(key["class"] == "STAR" for key in sorted_by):
            return ()
        first = branches(query)[0]
        if query is not self._top and has_star(first):
            return ("COLUMNS(*)",)
        width = len(self._columns if query is self._top else first["select_list"])
        used = {self._position(query, key) for key in sorted_by}
        return tuple(str(index + 1) for index in range(width) if index not in used)

    def _position(self, query: Node, key: Node) -> int | None:
        """Which of the query's columns a sort key is, if it is one."""
        if (ordinal := whole_number(key)) is not None:
            return ordinal - 1
        select = branches(query)[0]
        items = [] if has_star(select) else select["select_list"]
        names = self._columns if query is self._top else [item.get("alias", "").lower() for item in items]
        path = key.get("column_names", [])
        if len(path) == 1 and names.count(path[0].lower()) == 1:
            return names.index(path[0].lower())
        return next((index for index, item in enumerate(items) if shape(item) == shape(key)), None)

    def _limit_keyword(self, limit: Node) -> int | None:
        start = limit.get("limit", {}).get("query_location")
        return None if start is None else _start_of(_LIMIT_KEYWORD, self._text[:start])

    def _rewrite(self, direction: str, *more: tuple[int, int, str]) -> str:
        edits = [
            (found.at, found.at, found.lead + ", ".join(key + direction for key in found.keys))
            for found in self._insertions
        ]
        text = self._text
        for start, end, new in sorted([*edits, *more], reverse=True):
            text = text[:start] + new.encode() + text[end:]
        return text.decode()


def _start_of(ending: re.Pattern[bytes], text: bytes) -> int | None:
    found = ending.search(text, max(0, len(text) - 200))
    return found.start() if found else None


def _shuffles(query: Node) -> bool:
    """Whether the rows come out in no particular order. A plain scan keeps the table's own."""
    return any(
        node.get("group_expressions")
        or node.get("aggregate_handling") == "FORCE_AGGREGATES"
        or node.get("type") in ("DISTINCT_MODIFIER", "JOIN")
        or (node.get("type") == "SET_OPERATION_NODE" and not node.get("setop_all"))
        for node in walk(query)
    ) and not any(modifier(node, "ORDER") for node in walk(query))
