"""Builds a query that lists rows."""

from zeus_nb.core.names import words
from zeus_nb.planner.building import ordering
from zeus_nb.planner.building.expressions import Expressions, unique
from zeus_nb.planner.building.filters import filters
from zeus_nb.planner.building.outline import Outline
from zeus_nb.planner.building.scope import Scope
from zeus_nb.planner.english import LINKING, Role
from zeus_nb.planner.naming.attributes import Kind
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Clause, Noun, Rank, Test
from zeus_nb.planner.query import Compare, Condition, Field, Query


def rows(scope: Scope, found: Outline) -> Query:
    rank, first = found.rank, found.nouns[0]
    owners = [clause for clause in found.filters if isinstance(clause, Noun) and _owns(scope, clause, found)]
    ranked = [owner] if rank and (owner := found.owner(rank)) and owner.target.is_table else []
    needed: list[Clause] = [*owners, *ranked, *found.nouns, *found.groups, *filter(None, [rank])]
    table = scope.hub([scope.home(clause) for clause in needed], first.span)
    for owner in ranked:
        if not scope.lexicon.is_one_to_one(scope.path(table, owner)):
            raise unplaced(owner.span, why=f"ranking it and listing its {table} need separate questions")
    each = [group for group in found.groups if scope[group].attribute or scope[group].table != table]
    if by := [group.span for group in each if Role.BY in group.lead and (not rank or _is_amount(scope, group))]:
        raise unplaced(*by, why='say "sorted by" or "top 5 ... by", or ask for a figure')
    if not owners and len(each) == len(found.groups) and not _names_rows(scope, first):
        _check_shared_value(found, first)

    write = Expressions(scope, table)
    where = filters(scope, table, found.filters)
    outputs = unique(field for clause in (*each, *found.nouns) for field in write.shown(clause))
    distinct = _is_distinct(scope, found, bool(owners))
    order = ordering.order(write, found, outputs if distinct else None)
    if any(not scope[noun].attribute and scope[noun].table == table for noun in found.nouns):
        outputs = _for_whole_rows(found, outputs, where) if scope.lexicon.labels(table) else ()
    keys = [by.by for by in order if isinstance(by.by, Field)]
    return Query(
        table=table,
        outputs=unique([*outputs, *keys]) if outputs else (),
        where=(*where, *(map(ordering.is_known, keys) if rank else ())),
        order=order,
        limit=ordering.limit(found),
        ties=ordering.keeps_ties(found),
        within=unique(field for group in each for field in write.grouped(group)) if rank else (),
        distinct=distinct,
    )


def _is_amount(scope: Scope, clause: Clause) -> bool:
    attribute = scope[clause].attribute
    return attribute is not None and attribute.is_amount


def _owns(scope: Scope, table: Noun, found: Outline) -> bool:
    """Whether this is the table of "the names of the members", which says whose rows are listed."""
    before = found.clauses[: found.clauses.index(table)]
    columns = [noun for noun in found.nouns if noun in before]
    between = [clause for clause in before if clause not in columns and clause is not found.limit]
    if table.lead.union(*(clause.lead for clause in between)) & (LINKING | {Role.DO}):
        return False
    fits = all(not noun.target.is_table and scope.reaches(scope.home(table), scope.home(noun)) for noun in columns)
    return fits and all(isinstance(clause, Test | Rank) for clause in between)


def _names_rows(scope: Scope, noun: Noun) -> bool:
    """Whether each thing asked for is one row, as a member, an id or "member names" is and a city is not."""
    attribute = scope[noun].attribute
    if not attribute or attribute.unique or attribute in scope.lexicon.labels(attribute.table):
        return True
    return not attribute.target and set(words(attribute.table)) < set(words(noun.target.span.text))


def _is_distinct(scope: Scope, found: Outline, owned: bool) -> bool:
    """ "Which cities..." wants each once; "the cities of the members" wants one for each member."""
    if any(noun.distinct and not noun.target.is_table for noun in found.nouns):
        return True
    if found.rank or found.groups:
        return False
    if len(found.nouns) > 1:
        return sum(noun.target.is_table for noun in found.nouns) > 1
    attribute = scope[found.nouns[0]].attribute
    if owned or not attribute or _names_rows(scope, found.nouns[0]):
        return False
    return attribute.kind is Kind.TEXT or attribute.is_dated or bool(attribute.target)


def _check_shared_value(found: Outline, subject: Noun) -> None:
    """A city has many rows, and "cities with no order in May" is not "cities with an order that is not in May"."""
    table_seen = False
    for clause in found.filters:
        if isinstance(clause, Test):
            denied = (Role.NOT in clause.lead) != clause.negated and clause.operator != "missing"
            unclear = clause.both or (denied and not table_seen)
        else:
            unclear = Role.NOT in clause.lead or (table_seen and Role.AND in clause.lead)
            table_seen = True
        if unclear:
            raise unplaced(clause.span, why=f"it may be about some or all rows with the same {subject.span.text}")


def _for_whole_rows(found: Outline, called: tuple[Field, ...], where: list[Condition]) -> tuple[Field, ...]:
    """ "Which...?" wants names, and the figures that chose them. "List..." wants every column."""
    if not (found.rank or found.groups or len(found.nouns) > 1 or Role.WHICH in found.nouns[0].lead):
        return ()
    compared = [test.operand for test in where if isinstance(test, Compare) and test.operator[0] in "<>"]
    return unique([*called, *(field for field in compared if isinstance(field, Field))])
