"""Reads the measure of `why` as a sum, or as a ratio of two sums, so that segments can share it out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from zeus_nb.core.glossary import Glossary, Term
from zeus_nb.core.metrics import read_metrics
from zeus_nb.core.names import plural, split, words
from zeus_nb.core.roles import ColumnRole, Role, Roles
from zeus_nb.core.wording import did_you_mean, first_few
from zeus_nb.errors import CallError

_ASKED = re.compile(
    r"(?:the\s+)?(?:(?P<sum>total|sum of)|(?P<average>average|avg|mean)|(?P<count>number of|count of|distinct|unique))?"
    r"\s*(?P<name>.*?)(?:[\s_]+(?:(?P<count_after>count)|(?P<rate>rate)))?",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Measure:
    """The sum of `numerator` over some rows; for a ratio, divided by the sum of `denominator`."""

    name: str
    table: str
    numerator: exp.Expr
    denominator: exp.Expr
    """For a sum, 1 in each row that counts."""
    is_ratio: bool
    is_share: bool = False
    """It is a fraction of the rows, and so is written as a percentage."""
    entity: exp.Expr | None = None
    """What it counts the different values of."""
    counted: str = ""
    """Which parts are that count: "x" for the numerator, "w" for the denominator, or both."""

    @property
    def columns(self) -> set[tuple[str, str]]:
        parts = (self.numerator, self.denominator)
        return {(column.table, column.name) for part in parts for column in part.find_all(exp.Column)}


def find_measures(roles: Roles, text: str) -> list[Measure]:
    """What the words can mean, at most once for each table. Raises CallError if they mean nothing."""
    for reader in (_metrics, _columns, _counts, _main_amounts, _formulas):
        if found := list(reader(roles, text.strip())):
            return list({measure.table: measure for measure in reversed(found)}.values())[::-1]
    known = [metric.name for metric in roles.metrics if not metric.column]
    known += [
        column.name for table in roles.tables.values() for column in (*table.measures, *table.with_role(Role.FLAG))
    ]
    raise CallError(
        f"“{text}” is no number, flag, count or glossary metric of this data.{did_you_mean(text, known)} "
        f"Try one of: {first_few([*dict.fromkeys(known), 'rows'])}."
    )


def _readings(text: str) -> Iterator[tuple[str, str | None]]:
    """The whole text as a name, then without a word such as "average", which is given as how to sum it up."""
    yield text, None
    asked = _ASKED.fullmatch(text)
    if asked and (how := next((how for how, word in asked.groupdict().items() if word and how != "name"), None)):
        yield asked["name"], how.removesuffix("_after")


def _metrics(roles: Roles, text: str) -> Iterator[Measure]:
    for name, how in _readings(text):
        for metric in (metric for metric in roles.metrics if words(metric.name) == words(name)):
            table = _base_table(roles, metric.tables)
            if metric.column:
                yield from _of_column(roles.tables[table].columns[metric.column], metric.name, how)
            elif metric.is_condition and metric.row:
                yield _of_condition(metric.row, metric.name, table, how)
            elif metric.row and how == "average":
                yield _split(exp.Avg(this=metric.row.copy()), f"average {metric.name}", table)
            elif metric.grouped and how != "count":
                yield _split(metric.grouped, metric.name, table)


def _columns(roles: Roles, text: str) -> Iterator[Measure]:
    for name, how in _readings(text):
        for table in roles.tables.values():
            for column in sorted(table.columns.values(), key=lambda column: column.name != name):
                # "flights" are the rows of `flights`, not the sum of its `flight`.
                means_rows = words(name) == words(table.name) and split(name) != split(column.name)
                if words(name) in (words(column.name), words(f"{table.name} {column.name}")) and (
                    column.role is Role.AMOUNT or not means_rows
                ):
                    yield from _of_column(column, column.name, how)


def _counts(roles: Roles, text: str) -> Iterator[Measure]:
    """Rows, or entities. A table that is named for the entity is preferred to those that only mention it."""
    name = next((name for name, how in _readings(text) if how == "count"), text)
    asked, any_rows = words(name), words(name) in (("row",), ("record",), ("count",))
    named = [table for table in roles.tables.values() if any_rows or asked in (words(table.noun), words(table.name))]
    mentions = [(table, one) for table in roles.tables.values() for one in table.entities if words(one.noun) == asked]
    for table, entity in mentions:
        if table in named or not any(other.main_time for other in named):
            yield _split(_count_distinct(entity.id), f"the number of {plural(entity.noun)}", table.name)
    for table in named:
        yield _split(
            exp.Count(this=exp.Star()), f"the number of {'rows' if any_rows else plural(table.noun)}", table.name
        )


def _main_amounts(roles: Roles, text: str) -> Iterator[Measure]:
    """Sales and revenue are the main amount, unless that is a profit or a spend."""
    for name, how in _readings(text):
        for amount in (
            table.main_amount for table in roles.tables.values() if words(name) in (("sale",), ("revenue",))
        ):
            if amount and {"profit", "spend"}.isdisjoint(words(amount.name)):
                yield from _of_column(amount, amount.name, how)


def _formulas(roles: Roles, text: str) -> Iterator[Measure]:
    known = Glossary((*roles.glossary.terms, Term(text, text)))
    for metric in (metric for metric in read_metrics(known, roles.tables) if metric.name == text):
        if metric.grouped:
            yield _split(metric.grouped, text, _base_table(roles, metric.tables))
        elif metric.is_condition and metric.row:
            yield _of_condition(metric.row, text, _base_table(roles, metric.tables), None)


def _of_column(column: ColumnRole, name: str, how: str | None) -> Iterator[Measure]:
    value: exp.Expr = exp.column(column.name, column.table)
    if column.role is Role.FLAG:
        yes = value if column.yes is None else value.eq(column.yes)
        # A column of nothing but "yes" and blanks means no by a blank.
        known = None if column.column.distinct == 1 and column.yes else value
        yield _of_condition(yes, name, column.table, how, known)
    elif how == "count" and not column.is_measure:
        yield _split(_count_distinct(column), f"the number of different {name} values", column.table)
    elif column.is_measure and how in ("sum", "average", None):
        value = exp.cast(value, column.cast) if column.cast else value
        if how == "average" or (column.role is Role.LEVEL and how != "sum"):
            yield _split(exp.Avg(this=value), f"average {name}", column.table)
        else:
            yield _split(exp.Sum(this=value), name if column.role is Role.AMOUNT else f"total {name}", column.table)


def _of_condition(
    condition: exp.Expr, name: str, table: str, how: str | None, known: exp.Expr | None = None
) -> Measure:
    """How often it holds, among the rows where `known` has a value."""
    holds, is_rate = exp.case().when(condition, "1").else_("0"), how not in ("count", "sum")
    return Measure(
        name=f"the {name} {'rate' if is_rate else 'count'}",
        table=table,
        numerator=holds,
        denominator=_is_present(known) if known else exp.convert(1),
        is_ratio=is_rate,
        is_share=is_rate,
    )


def _count_distinct(column: ColumnRole) -> exp.Expr:
    return exp.Count(this=exp.Distinct(expressions=[exp.column(column.name, column.table)]))


def _is_present(value: exp.Expr) -> exp.Expr:
    return exp.case().when(value.is_(exp.null()), "0").else_("1")


def _base_table(roles: Roles, tables: tuple[str, ...]) -> str:
    """The one that the others have no key to."""
    targets = {key.target for key in roles.schema.keys if key.table in tables and key.table != key.target}
    return next((table for table in tables if table not in targets), tables[0])


def _split(grouped: exp.Expr, name: str, table: str) -> Measure:
    """Raises CallError for a figure that segments cannot share out, such as a median."""
    entities = {one.sql(): one for distinct in grouped.find_all(exp.Distinct) for one in distinct.expressions}
    aggregates = [{column.table for column in one.find_all(exp.Column)} for one in grouped.find_all(exp.Sum, exp.Avg)]
    try:
        if len(entities) > 1 or any(tables and table not in tables for tables in aggregates):
            raise NotImplementedError
        top, bottom = _fraction(grouped)
        numerator, denominator = _per_row(top), _per_row(bottom) if bottom else None
    except NotImplementedError:
        raise CallError(
            f"Segments cannot share out a change in {name}: it is no sum, count, average or ratio of two of them."
        ) from None
    is_counted = {"x": top.find(exp.Distinct), "w": (bottom or top).find(exp.Distinct)}
    return Measure(
        name=name,
        table=table,
        numerator=numerator,
        denominator=denominator
        or (numerator if entities else _is_present(top.this if isinstance(top, exp.Sum) else numerator)),
        is_ratio=bottom is not None,
        entity=next(iter(entities.values()), None),
        counted="".join(part for part, found in is_counted.items() if found),
    )


def _fraction(tree: exp.Expr) -> tuple[exp.Expr, exp.Expr | None]:
    """A figure of a group as a numerator and any denominator, with its constants worked into them."""
    tree = _bare(tree)
    if isinstance(tree, exp.Avg):
        return exp.Sum(this=tree.this.copy()), exp.Count(this=tree.this.copy())
    if not isinstance(tree, exp.Div | exp.Mul | exp.Add | exp.Sub):
        return tree, None
    (left, under_left), (right, under_right) = _fraction(tree.this), _fraction(tree.expression)
    under = under_left or under_right
    if isinstance(tree, exp.Div) and right.find(exp.AggFunc) and not under:
        return left, right
    if under and ((under_right and isinstance(tree, exp.Div)) or (right if under_left else left).find(exp.AggFunc)):
        raise NotImplementedError
    if under and isinstance(tree, exp.Add | exp.Sub):  # 1 - a / b is (1 * b - a) / b.
        left, right = (left, right * under) if under_left else (left * under, right)
    return type(tree)(this=exp.paren(left), expression=exp.paren(right)), under


def _per_row(tree: exp.Expr) -> exp.Expr:
    """What one row adds to a figure of a group that is made of sums and counts."""
    tree = _bare(tree)
    if isinstance(tree, exp.Filter):
        return exp.case().when(tree.expression.this, _per_row(tree.this)).else_("0")
    if isinstance(tree, exp.Sum) and not tree.find(exp.Distinct):
        return exp.func("COALESCE", exp.cast(tree.this, "DOUBLE"), "0")
    if isinstance(tree, exp.CountIf):
        return exp.case().when(tree.this, "1").else_("0")
    if isinstance(tree, exp.Count):
        counted = tree.this.expressions[0] if isinstance(tree.this, exp.Distinct) else tree.this
        return _is_present(counted) if counted and counted.find(exp.Column) else exp.convert(1)
    sides = [tree.this, tree.expression] if isinstance(tree, exp.Add | exp.Sub | exp.Mul | exp.Div) else []
    varying = [bool(side.find(exp.AggFunc)) for side in sides]
    if isinstance(tree, exp.Add | exp.Sub):
        is_linear = all(varying) and not tree.find(exp.Distinct)
    else:
        is_linear = varying == [True, False] or (varying == [False, True] and isinstance(tree, exp.Mul))
    if not is_linear:
        raise NotImplementedError
    left, right = (_per_row(side) if varies else side for side, varies in zip(sides, varying, strict=True))
    return type(tree)(this=exp.paren(left), expression=exp.paren(right))


def _bare(tree: exp.Expr) -> exp.Expr:
    """A figure less what only rounds it, or guards it against nulls and zeros."""
    while isinstance(tree, exp.Paren | exp.Round | exp.Cast | exp.Nullif | exp.Coalesce):
        tree = tree.this
    return tree
