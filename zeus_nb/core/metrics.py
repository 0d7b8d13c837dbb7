"""The glossary's terms that are SQL: another name for a column, a condition, or a formula."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sqlglot
from sqlglot import exp

from zeus_nb.core.glossary import Glossary, Term

if TYPE_CHECKING:
    from zeus_nb.core.roles import TableRoles


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric:
    """Its expressions name each column with its table, exactly as the schema spells both. Copy them to change them."""

    name: str
    tables: tuple[str, ...]
    """The tables whose columns it uses; nearly always one."""
    row: exp.Expr | None
    """Its value for one row. None if it is defined only for a group, as `sum(profit) / sum(sales)` is."""
    grouped: exp.Expr | None
    """Its value for a group of rows. None for a column or a condition."""

    @property
    def column(self) -> str | None:
        """The column that it is just another name for."""
        return self.row.name if isinstance(self.row, exp.Column) and self.grouped is None else None

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each column that it uses, after its table."""
        trees = filter(None, (self.row, self.grouped))
        return list(dict.fromkeys((each.table, each.name) for tree in trees for each in tree.find_all(exp.Column)))

    @property
    def is_condition(self) -> bool:
        return self.grouped is None and self.column is None


def read_metrics(glossary: Glossary, tables: Mapping[str, TableRoles]) -> tuple[Metric, ...]:
    """A metric for each term and each table that has its columns. A term may use the terms before it."""
    metrics: list[Metric] = []
    for term in glossary.terms:
        if (parsed := _parse(term, tables, metrics)) is None:
            continue
        bound = (_bind(parsed, home, tables, metrics) for home in tables.values())
        different = {tree.sql(): tree for tree in bound if tree is not None}
        metrics += [_metric(term.name, tree, tables) for tree in different.values()]
    return tuple(metrics)


def _parse(term: Term, tables: Mapping[str, TableRoles], earlier: list[Metric]) -> exp.Expr | None:
    """None for prose. Names with spaces need no quotes."""
    meaning = term.meaning.strip().rstrip(".;")
    names = {*tables, *(name for table in tables.values() for name in table.columns), *(one.name for one in earlier)}
    odd = [name for name in names if not name.isidentifier() and name.lower() in meaning.lower() and name.strip()]
    if odd := [name for name in odd if not name.isdigit()]:
        either = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
        quoted = rf"""'[^']*'|"[^"]*"|(?<!\w)({either})(?!\w)"""
        meaning = re.sub(quoted, lambda found: f'"{found[1]}"' if found[1] else found[0], meaning, flags=re.IGNORECASE)
    try:
        parsed = sqlglot.parse_one(meaning, read="duckdb", into=exp.Condition)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return None if parsed.find(exp.Query, exp.Window, exp.Placeholder, exp.Block) else parsed


def _bind(
    parsed: exp.Expr, home: TableRoles, tables: Mapping[str, TableRoles], earlier: list[Metric]
) -> exp.Expr | None:
    """The expression with its names looked up, in `home` unless they say otherwise. None if one is not found."""
    tree = exp.Paren(this=parsed.copy())
    for column in list(tree.find_all(exp.Column)):
        written = ".".join(part.name for part in column.parts[:-1]).lower()
        owners = [t for t in tables.values() if written in (t.name.lower(), t.name.lower().rpartition(".")[2])]
        owner = next(iter(owners), None) if written else home
        name = owner and next((name for name in owner.columns if name.lower() == column.name.lower()), None)
        term = next((m for m in earlier if m.name.lower() == column.name.lower() and home.name in m.tables), None)
        if owner and name:
            column.replace(exp.column(name, owner.name, quoted=True))
        elif term and not written and (meaning := term.row or term.grouped):
            column.replace(meaning.copy() if term.column else exp.Paren(this=meaning.copy()))
        else:
            return None
    return tree.this.unnest().copy() if tree.find(exp.Column) else None


def _metric(name: str, tree: exp.Expr, tables: Mapping[str, TableRoles]) -> Metric:
    used = tuple(dict.fromkeys(column.table for column in tree.find_all(exp.Column)))
    if tree.find(exp.AggFunc):
        row = tree.this if isinstance(tree, exp.Sum) and not tree.find(exp.Distinct) else None
        return Metric(name=name, tables=used, row=row, grouped=tree)
    is_plain = isinstance(tree, exp.Column | exp.Predicate | exp.Connector | exp.Not)
    return Metric(name=name, tables=used, row=tree, grouped=None if is_plain else _grouped(tree, tables))


def _grouped(row: exp.Expr, tables: Mapping[str, TableRoles]) -> exp.Expr:
    """A formula for one row, over a group: a ratio of amounts is the ratio of their totals, and is never summed."""
    if _is_ratio(row):
        if isinstance(row, exp.Div) and _has_amount(row.expression, tables):
            parts = (exp.Sum(this=part.unnest().copy()) for part in (row.this, row.expression))
            return exp.Div(this=next(parts), expression=next(parts))
        if isinstance(row, exp.Paren | exp.Round | exp.Mul | exp.Sub | exp.Add | exp.Div):
            # Such as `round(100 * (profit / sales), 1)`, where all else is constant.
            outer = row.copy()
            varying = [part for part in outer.iter_expressions() if part.find(exp.Column)]
            if len(varying) == 1:
                varying[0].replace(_grouped(varying[0], tables))
                return outer
        return exp.Avg(this=row.copy())
    columns = [tables[column.table].columns[column.name] for column in row.find_all(exp.Column)]
    is_product = bool(row.find(exp.Mul)) and len(columns) > 1 and not row.find(exp.Div)
    adds_up = _has_amount(row, tables) or (is_product and any(column.role.value == "number" for column in columns))
    return exp.Sum(this=row.copy()) if adds_up else exp.Avg(this=row.copy())


def _is_ratio(row: exp.Expr) -> bool:
    return any(division.expression.find(exp.Column) for division in row.find_all(exp.Div))


def _has_amount(row: exp.Expr, tables: Mapping[str, TableRoles]) -> bool:
    return any(tables[column.table].columns[column.name].role.value == "amount" for column in row.find_all(exp.Column))
