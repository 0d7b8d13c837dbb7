"""Builds the query. It has one of three shapes: rows, groups, or rows with a tally of their related rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from zeus_nb.planner.attributes import Kind
from zeus_nb.planner.clauses import Clause, Figure, Noun, Rank, Sort, Test
from zeus_nb.planner.conditions import condition
from zeus_nb.planner.english import Role
from zeus_nb.planner.expressions import Expressions
from zeus_nb.planner.filters import filters, related
from zeus_nb.planner.implied import spell_out
from zeus_nb.planner.lexicon import Lexicon
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.outline import Outline
from zeus_nb.planner.query import Compare, Condition, Expression, Field, Measure, Not, Order, Query, Tally
from zeus_nb.planner.scope import Scope
from zeus_nb.planner.targets import with_targets

T = TypeVar("T")
_RANKED_ROWS = 10


def compose(clauses: Sequence[Clause], lexicon: Lexicon) -> Query:
    """Raises Declined or Tie."""
    scope = Scope(lexicon, list(with_targets(clauses, lexicon)))
    found = spell_out(scope)
    if not found.figures:
        return _rows(scope, found)
    if table := _tallied_table(scope, found):
        return _tallies(scope, found, table)
    return _groups(scope, found)


def _rows(scope: Scope, found: Outline) -> Query:
    rank, first = found.rank, found.nouns[0]
    owners = [clause for clause in found.filters if isinstance(clause, Noun) and _owns(scope, clause, found)]
    if rank and (owner := found.owner(rank)) and owner.target.is_table:
        owners.append(owner)
    table = scope.hub(
        [scope.home(c) for c in (*owners, *found.nouns, *found.groups, *filter(None, [rank]))], first.span
    )
    for owner in owners:
        if (
            not scope.is_one_to_one(scope.path(table, owner))
            and (rank or owner.lead & {Role.OF})
            and len(found.nouns) == 1
            or rank
            and owner is found.owner(rank)
            and not scope.is_one_to_one(scope.path(table, owner))
        ):
            raise unplaced(owner.span, why=f"each has many rows of {table}")
    write = Expressions(scope, table)
    order = _order(write, found)
    where = filters(scope, table, found.filters)
    each = [group for group in found.groups if scope[group].attribute or scope[group].table != table]
    if not rank and (by := next((group for group in each if Role.BY in group.lead), None)):
        raise unplaced(by.span, why='say "sorted by", or ask for a figure')
    outputs = _unique(field for clause in (*each, *found.nouns) for field in write.shown(clause))
    distinct = _is_distinct(scope, found, owners)
    if not owners and not first.target.is_table and not scope[first].attribute.unique:  # type: ignore[union-attr]
        _check_single_rows(found, first)
    if distinct and (
        stray := [sort for sort, by in zip(found.sorts, order, strict=False) if by.by not in outputs]
        or [rank] * bool(rank)
    ):
        raise unplaced(stray[0].span, why="different values have no one order by it")
    if any(scope[noun].attribute is None and scope[noun].table == table for noun in found.nouns):
        outputs = _whole_rows(found, outputs, where, bool(scope.lexicon.labels(table)))
    return Query(
        table=table,
        outputs=_unique([*outputs, *(by.by for by in order)]) if outputs else (),
        where=(*where, *(_known(order[0].by) if rank else ())),
        order=order,
        limit=_limit(found),
        within=_unique(field for group in each for field in write.grouped(group)) if rank else (),
        distinct=distinct,
    )


def _owns(scope: Scope, table: Noun, found: Outline) -> bool:
    """Whether this is the table of "the names of the members", which says whose rows are listed."""
    before = found.clauses[: found.clauses.index(table)]
    follows = all(
        isinstance(clause, Test | Rank) or clause in found.nouns or clause is found.limit for clause in before
    )
    columns = [noun for noun in found.nouns if noun in before]
    fits = all(noun.target.is_table is False and scope.reaches(scope.home(table), scope.home(noun)) for noun in columns)
    lead = table.lead.union(*(clause.lead for clause in before if clause not in columns))
    return follows and fits and bool(columns) and not lead & {Role.HAVE, Role.VERB, Role.NOT}


def _is_distinct(scope: Scope, found: Outline, owners: list[Noun]) -> bool:
    """ "Which cities..." wants each once; "the cities of the members" wants one for each member."""
    if any(noun.distinct and not noun.target.is_table for noun in found.nouns):
        return True
    tables = {scope[noun].table for noun in found.nouns if noun.target.is_table}
    if len(tables) > 1:
        return not found.rank
    sense = scope[found.nouns[0]]
    if tables or owners or found.rank or found.groups or len(found.nouns) > 1 or not sense.attribute:
        return False
    is_category = sense.attribute.kind is Kind.TEXT or sense.attribute.is_dated or bool(sense.attribute.target)
    return is_category and sense.attribute not in scope.lexicon.labels(sense.table)


def _check_single_rows(found: Outline, subject: Clause) -> None:
    """A city has many rows. "Cities with no order in May" is not "cities with an order that is not in May"."""
    nouns = [clause for clause in found.filters if isinstance(clause, Noun)]
    for clause in found.filters:
        own = isinstance(clause, Test) and any(found.clauses.index(n) < found.clauses.index(clause) for n in nouns)
        denied = Role.NOT in clause.lead or (
            isinstance(clause, Test) and clause.negated and clause.operator != "missing"
        )
        if (
            (denied and not own)
            or (isinstance(clause, Test) and clause.both)
            or (clause in nouns[1:] and Role.AND in clause.lead)
        ):
            raise unplaced(clause.span, why=f"it may be about some or all rows with the same {subject.span.text}")


def _whole_rows(found: Outline, called: Sequence[Field], where: list[Condition], named: bool) -> tuple[Field, ...]:
    """ "Which...?" wants names and the figures that chose them. "List..." wants every column."""
    if not named or not (found.rank or found.groups or len(found.nouns) > 1 or Role.WHICH in found.nouns[0].lead):
        return tuple(called) if len(found.nouns) > 1 and named else ()
    compared = [test.operand for test in where if isinstance(test, Compare) and test.operator[0] in "<>b"]
    return _unique([*called, *(field for field in compared if isinstance(field, Field))])


def _groups(scope: Scope, found: Outline) -> Query:
    keys = _keys(scope, found)
    table = _measured_table(scope, found, keys)
    write = Expressions(scope, table)
    counted = _counted_groups(found)
    figures = [clause for clause in found.figures if clause is not counted]
    identity = _unique(field for key in keys for field in write.grouped(key))
    shown = _unique(field for key in (*keys, *found.nouns) for field in (*_units(write, key), *write.shown(key)))
    where = filters(scope, table, [clause for clause in found.filters if clause not in keys])
    measures = {clause: write.measure(clause) for clause in figures}
    if share := next((clause for clause in figures if measures[clause].function == "share"), None):
        if len(where) != 1 or len(found.filters) != 1:
            raise unplaced(share.span, why="a share needs exactly one condition")
        measures[share] = replace(measures[share], condition=where.pop())
    if found.rank or found.thresholds:
        _check_single_rows_of_groups(found)
        where += [known for key in keys for known in _known(write.grouped(key)[-1], scope)]
    order = _order(write, found)
    overall = _overall(found, counted, bool(keys))
    ranked = [noun for noun in found.nouns if all(scope[noun] != scope[group] for group in found.groups)]
    if found.rank and not ranked and found.groups:
        raise unplaced(found.rank.span, why="say what is to be ranked")
    if keys and not order and not overall:
        dated = [
            Order(field)
            for field in shown
            if field.attribute.is_dated or field.attribute.kind is Kind.NUMBER and not field.attribute.identifies
        ]
        order = tuple(dated) or (Order(next(iter(measures.values())), descending=True),)
    if stray := [
        sort
        for sort, by in zip(found.sorts, order, strict=False)
        if isinstance(by.by, Field) and by.by not in (*shown, *identity)
    ]:
        raise unplaced(stray[0].span, why="a group has no one value of it")
    return Query(
        table=table,
        outputs=_unique([*shown, *measures.values()]),
        where=_unique(where),
        groups=_unique([*identity, *shown]),
        having=tuple(_threshold(test, measures[test], scope) for test in found.thresholds),
        order=order,
        limit=_limit(found),
        within=_unique(field for group in found.groups for field in write.grouped(group)) if found.rank else (),
        overall=overall,
    )


def _units(write: Expressions, key: Clause) -> list[Field]:
    return write.grouped(key)[:-1] if write.scope[key].attribute else []


def _check_single_rows_of_groups(found: Outline) -> None:
    if both := [clause.span for clause in found.filters if isinstance(clause, Test) and clause.both]:
        raise unplaced(*both, why='say "or" if either will do')


def _keys(scope: Scope, found: Outline) -> list[Clause]:
    """What the figures are for: each group, the thing that is ranked, and what is listed before them."""
    judged = [clause for clause in (found.rank, *found.thresholds) if clause]
    if found.rank and not isinstance(found.rank.target, Figure):
        raise unplaced(found.rank.span, why="it cannot be combined with a figure")
    counted = _counted_groups(found)
    owners = [counted] if counted else [found.owner(clause) for clause in judged]
    if None in owners:
        raise unplaced(judged[0].span, why="say what it is about")
    keys: list[Clause] = list(_unique([*found.groups, *filter(None, owners)]))
    for noun in found.nouns:
        if noun in keys or any(_determines(scope, key, noun) for key in keys):
            continue
        late = bool(found.totals) and found.clauses.index(noun) > found.clauses.index(found.totals[0])
        extreme = not keys and any(total.target.function in ("min", "max") for total in found.totals)
        if late or extreme or any(owner and not scope[owner].attribute for owner in owners):
            raise unplaced(noun.span, why='a figure has no one value of it. Say "for each" to group by it')
        keys.append(noun)
    if not keys and (extra := found.limit or next(iter(found.sorts), None)):
        raise unplaced(extra.span, why="the answer is one figure")
    return keys


def _determines(scope: Scope, key: Clause, noun: Noun) -> bool:
    first, second = scope[key], scope[noun]
    if first.attribute is None:
        return scope.reaches(first.table, second.table)
    return (first.attribute, first.unit) == (second.attribute, second.unit)


def _counted_groups(found: Outline) -> Clause | None:
    """The count in "How many cities have more than 5 members?", which is of the groups."""
    if not found.thresholds or found.nouns or found.groups:
        return None
    if len(found.totals) != 1 or found.totals[0].target.function != "count":
        raise unplaced(found.thresholds[0].span, why="say what it is about")
    return found.totals[0]


def _overall(found: Outline, counted: Clause | None, grouped: bool) -> str | None:
    nested = [total for total in found.totals if total.target.overall]
    if nested and (len(found.groups) != 1 or found.nouns or len(found.figures) > 1):
        raise unplaced(nested[0].span, why='it needs one "per"')
    return "count" if counted else nested[0].target.overall if nested else None


def _measured_table(scope: Scope, found: Outline, keys: list[Clause]) -> str:
    """The table whose rows are measured. Only a count of different things can be taken over one that repeats them."""
    figures = [clause for clause in found.figures if clause not in keys]
    owners = [scope.home(c) for c in found.filters if isinstance(c, Noun) and _owns_figure(scope, c, found)]
    tables = [*map(scope.home, figures), *owners]
    table = scope.hub(tables, figures[0].span)
    if table not in tables or any(not scope[c].attribute and scope.home(c) != table for c in figures):
        raise unplaced(figures[-1].span, why="figures from different tables need separate questions")
    return scope.hub([table, *map(scope.home, (*keys, *found.nouns))], figures[0].span)


def _owns_figure(scope: Scope, table: Noun, found: Outline) -> bool:
    """In "the average age of the players", the rows are the players even if the age is in another table."""
    previous = found.clauses[found.clauses.index(table) - 1]
    measured = previous in found.totals and scope[previous].attribute is not None
    return measured and Role.OF in table.lead and scope.reaches(scope.home(table), scope.home(previous))


def _tallied_table(scope: Scope, found: Outline) -> str | None:
    """The table whose rows are judged by their related rows, where groups would lose those that have none."""
    judged = [clause for clause in (found.rank, *found.thresholds) if clause and isinstance(clause.target, Figure)]
    if len(judged) != 1 or found.groups:
        return None
    (clause,) = judged
    subject = found.owner(clause) or next(iter(found.totals), None)
    if not subject or scope.reaches(table := scope[subject].table, scope.home(clause)):
        return None
    attribute = scope[subject].attribute
    if attribute and not (attribute.unique and attribute.identifies) and attribute not in scope.lexicon.labels(table):
        return None
    of_subject = any(scope.reaches(table, scope.home(total)) for total in found.totals)
    return table if of_subject or _favours_none(clause) else None


def _favours_none(clause: Clause) -> bool:
    if not isinstance(clause.target, Figure) or clause.target.function != "count":
        return False
    if isinstance(clause, Test):
        denied = clause.negated or Role.NOT in clause.lead
        return (
            denied
            or clause.operator in ("<", "<=")
            or not isinstance(clause.operands[0].literal, int)
            or clause.operands[0].literal < 1
        )
    return isinstance(clause, Rank) and not clause.descending


def _tallies(scope: Scope, found: Outline, table: str) -> Query:
    judged = found.thresholds[0] if found.thresholds else found.rank
    assert judged
    if found.sorts or (found.totals and (found.rank or found.nouns)) or (found.rank and found.thresholds):
        raise unplaced(judged.span, why="it cannot be combined with the rest of the question")
    far = [clause for clause in found.filters if not scope.reaches(table, scope.home(clause))]
    rows = related(scope, table, [judged, *far])
    tally = Tally(rows, Expressions(scope, rows.table).measure(judged))
    write = Expressions(scope, table)
    where = filters(scope, table, [clause for clause in found.filters if clause not in far])
    shown = [field for noun in found.nouns for field in write.shown(noun) or [rows.outer]]
    return Query(
        table=table,
        outputs=_unique([*shown, tally] if shown else map(write.measure, found.totals)),
        where=(*where, *(_threshold(test, tally, scope) for test in found.thresholds)),
        order=(Order(tally, found.rank.descending),) if found.rank else (),
        limit=_limit(found),
    )


def _threshold(test: Test, figure: Expression, scope: Scope) -> Condition:
    if Role.OR in test.lead:
        raise unplaced(test.span, why='it is not clear what the "or" covers')
    return condition(test, figure, scope.lexicon, Role.NOT in test.lead)


def _order(write: Expressions, found: Outline) -> tuple[Order, ...]:
    if found.rank and found.sorts:
        raise unplaced(found.sorts[0].span, why="the rows are already ranked")
    keys: list[Rank | Sort] = [found.rank] if found.rank else [*found.sorts]
    return tuple(Order(by, key.descending) for key in keys for by in _sort_keys(write, key, found))


def _sort_keys(write: Expressions, clause: Rank | Sort, found: Outline) -> Sequence[Expression]:
    if isinstance(clause.target, Figure):
        return [write.measure(clause)]
    if not clause.target:
        asked = found.totals or found.nouns
        if len(asked) != 1:
            raise unplaced(clause.span, why="say what to sort by")
        return [write.measure(asked[0])] if found.totals else write.shown(asked[0])[:1]
    attribute = write.scope[clause].attribute
    if isinstance(clause, Rank) and not (attribute and attribute.kind in (Kind.NUMBER, Kind.TIME)):
        raise unplaced(clause.span, why="it is not a quantity")
    if (
        isinstance(clause, Rank)
        and attribute
        and not clause.extreme
        and attribute.words[-1:] in (("rank",), ("position",))
    ):
        raise unplaced(clause.span, why='say "highest" or "lowest"')
    keys = write.shown(clause)
    if not keys:
        raise unplaced(clause.span, why="say what to sort by")
    return keys[:1] if attribute else keys[::-1][:1]


def _limit(found: Outline) -> int | None:
    limit, rank = found.limit, found.rank
    if (
        limit
        and not rank
        and (limit.descending is not None or found.figures)
        and not (found.sorts and limit.descending)
    ):
        raise unplaced(limit.span, why='say what they are ranked by, as in "top 5 ... by ..."')
    if limit and limit.rows:
        return limit.rows
    if not rank:
        return None
    owner = found.owner(rank)
    return _RANKED_ROWS if owner and owner.target.is_plural and not found.groups else 1


def _known(expression: Expression, scope: Scope | None = None) -> list[Condition]:
    """A missing value is not ranked, and is no group to be ranked."""
    assert isinstance(expression, Field)
    attribute = expression.attribute
    key = scope.lexicon.schema.key(attribute.table, attribute.name) if scope else None
    return (
        [] if key and key.total and not expression.path else [Not(Compare(replace(expression, unit=None), "missing"))]
    )


def _unique(things: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(things))
