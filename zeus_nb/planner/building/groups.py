"""Builds a query that measures groups of rows, or all of them as one."""

from dataclasses import replace
from itertools import pairwise

from zeus_nb.planner.building import ordering
from zeus_nb.planner.building.conditions import threshold
from zeus_nb.planner.building.expressions import Expressions, unique
from zeus_nb.planner.building.filters import filters
from zeus_nb.planner.building.outline import Outline
from zeus_nb.planner.building.scope import Scope
from zeus_nb.planner.english import LINKING, Role
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Clause, Each, Figure, Noun, Test
from zeus_nb.planner.query import Condition, Field, Measure, Order, Query


def groups(scope: Scope, found: Outline) -> Query:
    counted = _counted(found)
    keys = _keys(scope, found, counted)
    figures = [clause for clause in found.figures if clause is not counted]
    write = Expressions(scope, _measured_table(scope, found, figures, keys))
    _check_filters(write, found, figures)
    part = _share_test(write, found, figures)
    if part:
        write = replace(write, share=filters(scope, write.table, [part])[0])
    where = filters(scope, write.table, [clause for clause in found.filters if clause not in (*keys, part)])
    identity = unique(field for key in keys for field in write.grouped(key))
    units = [field for key in keys for field in write.grouped(key)[:-1]]
    shown = unique([*units, *(field for key in (*found.groups, *found.nouns, *keys) for field in write.shown(key))])
    measures = unique(map(write.measure, figures))
    overall = "count" if counted else _overall(found)
    order = ordering.order(write, found, (*shown, *identity))
    return Query(
        table=write.table,
        outputs=unique([*shown, *(by.by for by in order if by.by in identity), *measures]),
        where=unique([*where, *(_known_groups(write, keys) if found.judged or overall else ())]),
        groups=unique([*identity, *shown]),
        having=tuple(threshold(test, write.measure(test)) for test in found.thresholds),
        order=order or (_natural_order(shown, measures[0]) if keys and not overall else ()),
        limit=ordering.limit(found),
        ties=ordering.keeps_ties(found),
        within=unique(field for group in found.groups for field in write.grouped(group)) if found.rank else (),
        overall=overall,
    )


def _counted(found: Outline) -> Clause | None:
    """The count in "How many cities have more than 5 members?", which is of the groups."""
    if not found.thresholds or found.nouns or found.groups:
        return None
    if len(found.totals) != 1 or found.totals[0].target.function != "count":
        raise unplaced(found.thresholds[0].span, why="say what it is about")
    return found.totals[0]


def _keys(scope: Scope, found: Outline, counted: Clause | None) -> list[Clause]:
    """What the figures are for: each group, the thing that is judged by them, and what is listed before them."""
    if found.rank and not isinstance(found.rank.target, Figure):
        raise unplaced(found.rank.span, why="it and the figure need separate questions")
    owners = [counted] if counted else [_owner(scope, found, clause) for clause in found.judged]
    keys = list(unique([*found.groups, *filter(None, owners)]))
    for noun in found.nouns:
        if noun in keys or any(_determines(scope, key, noun) for key in keys):
            continue
        late = any(found.clauses.index(noun) > found.clauses.index(total) for total in found.totals)
        # "The name and the highest price" may want one name, and not every name with its own highest.
        extreme = not keys and any(total.target.function in ("min", "max") for total in found.totals)
        if late or extreme or any(owner and not scope[owner].attribute for owner in owners):
            raise unplaced(noun.span, why='the figure has no one value of it. Say "for each" to group by it')
        keys.append(noun)
    if not keys and (extra := found.limit or next(iter(found.sorts), None)):
        raise unplaced(extra.span, why="the answer is one figure")
    return keys


def _owner(scope: Scope, found: Outline, clause: Clause) -> Clause | None:
    owner = found.owner(clause)
    # A rank needs something to rank within each group, but a threshold can be about the groups themselves.
    if isinstance(clause, Test) and found.groups:
        return owner if owner in found.nouns else None
    if not owner or any(scope[owner] == scope[group] for group in found.groups):
        raise unplaced(clause.span, why="say what it is about")
    return owner


def _determines(scope: Scope, key: Clause, noun: Noun) -> bool:
    first, second = scope[key], scope[noun]
    if first.attribute is None:
        return scope.reaches(first.table, second.table)
    return (first.attribute, first.unit) == (second.attribute, second.unit)


def _measured_table(scope: Scope, found: Outline, figures: list[Clause], keys: list[Clause]) -> str:
    """The table whose rows are measured. Only a count of different things can be taken over one that repeats them."""
    owners = [clause for clause in found.filters if isinstance(clause, Noun) and _owns(scope, clause, found)]
    tables = [scope.home(clause) for clause in (*figures, *owners)]
    table = scope.hub(tables, figures[0].span)
    if table not in tables or any(not scope[clause].attribute and scope.home(clause) != table for clause in figures):
        raise unplaced(figures[-1].span, why="figures from different tables need separate questions")
    return scope.hub([table, *map(scope.home, (*keys, *found.nouns))], figures[0].span)


def _owns(scope: Scope, table: Noun, found: Outline) -> bool:
    """In "the average age of the players", the rows are the players even if the age is in another table."""
    previous = found.clauses[found.clauses.index(table) - 1]
    measured = previous in found.totals and scope[previous].attribute is not None
    return measured and Role.OF in table.lead and scope.reaches(scope.home(table), scope.home(previous))


def _check_filters(write: Expressions, found: Outline, figures: list[Clause]) -> None:
    """Conditions hold for every figure, so none may belong to just one."""
    measures = set(map(write.measure, figures))
    several = len(measures) > 1 or len(found.totals) > 1
    places = [found.clauses.index(clause) for clause in figures]
    qualified = any(isinstance(clause.target, Figure) and clause.target.kinds for clause in figures)
    for test in (clause for clause in found.filters if isinstance(clause, Test)):
        repeated = len(measures) < len(found.totals)
        if several and (qualified or repeated or min(places) < found.clauses.index(test) < max(places)):
            raise unplaced(test.span, why="it may hold for one figure or for all")
        if test.both and found.judged:
            raise unplaced(test.span, why='say "or" if either will do')
    # "The orders of customers with orders in May" are not only the orders in May.
    tables = [clause for clause in found.clauses if isinstance(clause, Noun | Each) and clause.target.is_table]
    for before, noun in pairwise(tables):
        if (
            noun in found.filters
            and noun.lead & LINKING
            and write.scope.home(noun) == write.table != write.scope.home(before)
        ):
            raise unplaced(noun.span, why="it may be the rows that are measured, or others")
    # The total of the orders "for tea" is not that of the orders "with tea" in them.
    for far in [clause for clause in found.filters if not write.scope.reaches(write.table, write.scope.home(clause))][
        :1
    ]:
        if not far.lead & LINKING and any(measure.function != "count" for measure in measures):
            raise unplaced(far.span, why=f"the figure is for whole rows of {write.table}, and cannot be split by it")


def _share_test(write: Expressions, found: Outline, figures: list[Clause]) -> Clause | None:
    """The "were late" of "What percentage of orders from Paris were late?"."""
    shares = [clause for clause in figures if write.measure(clause).function == "share"]
    if not shares:
        return None
    tests = [clause for clause in found.filters if isinstance(clause, Test)]
    stated = [test for test in tests if test.lead & {Role.BE, Role.HAVE, Role.VERB, Role.DO}]
    is_clear = len(tests) == 1 or (stated == tests[-1:] and not any(t.lead & {Role.AND, Role.OR} for t in tests))
    own = all(write.scope.reaches(write.table, write.scope.home(clause)) for clause in found.filters)
    if not tests or not is_clear or not own or len(figures) > 1 or write.measure(shares[0]).field:
        raise unplaced(shares[0].span, why="a percentage needs one condition, on the rows that it is of")
    return tests[-1]


def _known_groups(write: Expressions, keys: list[Clause]) -> list[Condition]:
    fields = [write.grouped(key)[-1] for key in keys]
    return [ordering.is_known(field) for field in fields if not write.is_never_missing(field)]


def _overall(found: Outline) -> str | None:
    nested = [total for total in found.totals if total.target.overall]
    if nested and (len(found.groups) != 1 or found.nouns or len(found.figures) > 1 or found.limit):
        raise unplaced(nested[0].span, why='it needs one "per"')
    return nested[0].target.overall if nested else None


def _natural_order(shown: tuple[Field, ...], measure: Measure) -> tuple[Order, ...]:
    """Dates and numbers run in their own order; anything else, from the largest figure down."""
    scales = [field for field in shown if field.attribute.is_dated or field.attribute.is_quantity]
    if scales and all(field.unit != "isodow" for field in scales):
        return tuple(map(Order, scales))
    return (Order(measure, descending=True),)
