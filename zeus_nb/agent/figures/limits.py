"""Tells when a total or an extreme covers only a part of the rows, because of a LIMIT or a sample."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from zeus_nb.core.table import Table
from zeus_nb.core.wording import counted

if TYPE_CHECKING:
    from sqlglot import exp

_LIMITS = re.compile(r"\b(?:limit|fetch|top|sample|tablesample)\b", re.IGNORECASE)
_FINAL_LIMIT = re.compile(r"\blimit\s+(\d+)[\s;]*$", re.IGNORECASE)


@dataclass(frozen=True)
class Cutoff:
    """How a query came to hold only some of the rows."""

    rows: int | None = None
    """The limit, if it is a plain number."""
    sampled: bool = False
    order: str = ""
    """What the rows were sorted by before the limit, as SQL."""

    def __str__(self) -> str:
        if self.sampled:
            return "a sample of the rows"
        return f"only {counted(self.rows, 'row') if self.rows else 'some rows'} (a LIMIT)"


class QueryCutoffs:
    """Reads the queries of a turn's results."""

    def __init__(self, tables: Mapping[str, Table], dialect: str) -> None:
        self._tables = {name.casefold(): table for name, table in tables.items()}
        self._dialect = dialect
        self._read: dict[str, list[tuple[Cutoff, bool]]] = {}

    def of_rows(self, name: str) -> Cutoff | None:
        """What cut the rows of a result short, if anything did."""
        return next((part for part, aggregated in self._parts(name.casefold()) if not aggregated), None)

    def of_aggregate(self, name: str) -> Cutoff | None:
        """What cut short the rows that a result's query added up, if anything did."""
        return next((part for part, aggregated in self._parts(name.casefold()) if aggregated), None)

    def _parts(self, name: str) -> list[tuple[Cutoff, bool]]:
        """Each limit or sample that feeds a result, and whether an aggregate reads it."""
        if name not in self._read:
            self._read[name] = []  # A table may have the name of the result that reads it.
            own = final_limit(self._tables[name])
            self._read[name] = [*([(own, False)] if own else []), *self._inner_parts(self._tables[name])]
        return self._read[name]

    def _inner_parts(self, table: Table) -> list[tuple[Cutoff, bool]]:
        query = table.query or ""
        earlier = {name: self._parts(name) for name in map(str.casefold, table.inputs) if name in self._tables}
        ends_in_limit = bool(_FINAL_LIMIT.search(query))
        if not any(earlier.values()) and len(_LIMITS.findall(query)) <= ends_in_limit:
            return []
        import sqlglot  # Slow to import, and most queries never need it.

        try:
            return _feeding(sqlglot.parse_one(query, read=self._dialect), earlier, skip_limit=ends_in_limit)
        except sqlglot.errors.SqlglotError:
            return []


def final_limit(table: Table) -> Cutoff | None:
    """The LIMIT that a query ends in, if it has as many rows as that."""
    limit = _FINAL_LIMIT.search(table.query or "")
    if not limit or len(table) < int(limit[1]):
        return None
    _, *orders = re.split(r"\border\s+by\b", limit.string[: limit.start()], flags=re.IGNORECASE)
    is_outermost = orders and orders[-1].count("(") == orders[-1].count(")")
    return Cutoff(int(limit[1]), order=orders[-1] if is_outermost else "")


def _feeding(
    node: "exp.Expr", named: Mapping[str, list[tuple[Cutoff, bool]]], skip_limit: bool = False
) -> list[tuple[Cutoff, bool]]:
    """The limits on the way from the tables to a query's rows. One in a filter, such as `IN (... LIMIT 3)`, is not."""
    from sqlglot import exp

    for cte in getattr(node, "ctes", ()):
        named = {**named, cte.alias.casefold(): _feeding(cte.this, named)}
    parts = [(Cutoff(sampled=True), False)] if node.args.get("sample") else []
    if isinstance(node, exp.Table):
        return parts + named.get(node.name.casefold(), [])
    if isinstance(node, exp.Select):
        sources = [clause.this for clause in (node.args.get("from_"), *(node.args.get("joins") or ())) if clause]
        parts += [part for source in sources for part in _feeding(source, named)]
        if len(sources) > 1:  # Joining to the one top row picks a group, and then reads all of it.
            parts = [(part, aggregated) for part, aggregated in parts if part.rows != 1]
        if any(f.parent_select is node for item in node.expressions for f in item.find_all(exp.AggFunc)):
            parts = [(part, True) for part, _ in parts]
        scalars = (sub for item in node.expressions for sub in item.find_all(exp.Subquery) if sub.parent_select is node)
        parts += [(part, True) for sub in scalars for part, aggregated in _feeding(sub, named) if aggregated]
    elif isinstance(node, exp.Subquery | exp.SetOperation):
        parts += [part for side in (node.this, node.args.get("expression")) if side for part in _feeding(side, named)]
    if (limit := node.args.get("limit")) and not skip_limit:
        rows = limit.args.get("expression") or limit.args.get("count")
        parts.append((Cutoff(int(rows.name) if rows and rows.is_int else None), False))
    return parts
