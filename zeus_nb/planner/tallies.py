"""Builds a query that judges rows by their related rows, where groups would lose the rows that have none."""

from zeus_nb.planner import ordering
from zeus_nb.planner.clauses import Clause, Figure, Rank, Test
from zeus_nb.planner.conditions import threshold
from zeus_nb.planner.english import Role
from zeus_nb.planner.expressions import Expressions, unique
from zeus_nb.planner.filters import filters, related
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.outline import Outline
from zeus_nb.planner.query import Order, Query, Tally
from zeus_nb.planner.scope import Scope


def tallies(scope: Scope, found: Outline) -> Query | None:
    """None if groups will do."""
    if not (table := _judged_table(scope, found)):
        return None
    judged = found.judged[0]
    if found.judged[1:] or found.sorts or found.groups or (found.totals and (found.rank or found.nouns)):
        raise unplaced(judged.span, why="it cannot be combined with the rest of the question")
    far = [clause for clause in found.filters if not scope.reaches(table, scope.home(clause))]
    if unclear := [clause.span for clause in far if isinstance(clause, Test) and clause.both]:
        raise unplaced(*unclear, why='say "or" if either will do')
    rows = related(scope, table, far, judged)
    tally = Tally(rows, Expressions(scope, rows.table).measure(judged))
    write = Expressions(scope, table)
    where = filters(scope, table, [clause for clause in found.filters if clause not in far])
    shown = [field for noun in found.nouns for field in write.shown(noun) or [rows.outer]]
    return Query(
        table=table,
        outputs=unique([*shown, tally] if shown else map(write.measure, found.totals)),
        where=(*where, *(threshold(test, tally) for test in found.thresholds)),
        order=(Order(tally, found.rank.descending),) if found.rank else (),
        limit=ordering.limit(found),
    )


def _judged_table(scope: Scope, found: Outline) -> str | None:
    for clause in found.judged:
        subject = found.owner(clause) or next(iter(found.groups or found.totals), None)
        if not subject or not isinstance(clause.target, Figure):
            continue
        table, attribute = scope[subject].table, scope[subject].attribute
        one_row = (
            not attribute or (attribute.unique and attribute.identifies) or attribute in scope.lexicon.labels(table)
        )
        measured = any(scope.reaches(table, scope.home(total)) for total in found.totals)
        if one_row and not scope.reaches(table, scope.home(clause)) and (measured or _favours_none(clause)):
            return table
    return None


def _favours_none(clause: Clause) -> bool:
    if not isinstance(clause.target, Figure) or clause.target.function != "count":
        return False
    if not isinstance(clause, Test):
        return isinstance(clause, Rank) and not clause.descending
    positive = all(isinstance(item.literal, int) and item.literal > 0 for item in clause.operands)
    return clause.negated or Role.NOT in clause.lead or clause.operator in ("<", "<=") or not positive
