"""How a query's rows are sorted, and how many are kept."""

from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.planner.building.expressions import Expressions
from zeus_nb.planner.building.outline import Outline
from zeus_nb.planner.english import Role
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Figure, Limit, Rank, Sort
from zeus_nb.planner.parsing.figure_rules import is_ordered
from zeus_nb.planner.query import Compare, Condition, Expression, Field, Not, Order

_RANKED_ROWS = 10


def order(write: Expressions, found: Outline, allowed: Sequence[Field] | None = None) -> tuple[Order, ...]:
    """With `allowed`, rows have been merged, and have one value of only those fields."""
    if found.rank and found.sorts:
        raise unplaced(found.sorts[0].span, why="the rows are already ranked")
    clauses: Sequence[Rank | Sort] = [found.rank] if found.rank else found.sorts
    keys = [(clause, key) for clause in clauses for key in _keys(write, clause, found)]
    for clause, key in keys:
        if allowed is not None and isinstance(key, Field) and key not in allowed:
            raise unplaced(clause.span, why="a row of the answer has many values of it")
    return tuple(Order(key, clause.descending) for clause, key in keys)


def limit(found: Outline) -> int | None:
    """A superlative keeps the first place. The "top" of a plural with no number is ten."""
    stated, rank = found.limit, found.rank
    if stated and not rank and not _needs_no_rank(stated, found):
        raise unplaced(stated.span, why='say what they are ranked by, as in "top 5 ... by ..."')
    if stated and stated.rows:
        return stated.rows
    if stated and _wants_several(found):
        return _RANKED_ROWS
    return 1 if rank or stated else None


def keeps_ties(found: Outline) -> bool:
    """ "The members with the lowest age" are all those of that age."""
    return bool(found.rank) and not found.limit and _wants_several(found)


def _wants_several(found: Outline) -> bool:
    owner = found.owner(found.rank) if found.rank else next(iter(found.nouns), None)
    return bool(owner and owner.target.is_plural and not owner.lead >= {Role.WHICH, Role.OF} and not found.groups)


def _needs_no_rank(stated: Limit, found: Outline) -> bool:
    if found.sorts:
        return stated.descending in (None, found.sorts[0].descending)
    return stated.descending is None and not found.figures


def is_known(field: Field) -> Condition:
    """A missing value is not ranked, and is no group to be ranked."""
    return Not(Compare(replace(field, unit=None), "missing"))


def _keys(write: Expressions, clause: Rank | Sort, found: Outline) -> Sequence[Expression]:
    if isinstance(clause.target, Figure):
        return [write.measure(clause)]
    if not clause.target and len(found.totals) == 1:
        return [write.measure(found.totals[0])]
    if not clause.target and (found.totals or len(found.nouns) > 1):
        raise unplaced(clause.span, why="say what to sort by")
    subject = clause if clause.target else found.nouns[0]
    attribute = write.scope[subject].attribute
    if isinstance(clause, Rank):
        if not attribute or not is_ordered(attribute):
            raise unplaced(clause.span, why="it is not a quantity")
        if attribute.is_placing and not clause.extreme:
            raise unplaced(clause.span, why='say "smallest" or "largest"')
    if not (fields := write.shown(subject)):
        raise unplaced(clause.span, why="say what to sort by")
    return fields[:1] if attribute else [field for field in fields if not field.attribute.target] or fields
