"""Builds a query that judges rows by their related rows, where groups would lose the rows that have none."""

from zeus_nb.planner.building import ordering
from zeus_nb.planner.building.conditions import threshold
from zeus_nb.planner.building.expressions import Expressions, unique
from zeus_nb.planner.building.filters import filters, related
from zeus_nb.planner.building.outline import Outline
from zeus_nb.planner.building.scope import Scope
from zeus_nb.planner.english import Role
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Clause, Figure, Rank, Test
from zeus_nb.planner.query import Condition, Order, Query, Tally


def tallies(scope: Scope, found: Outline) -> Query | None:
    """None if groups will do."""
    if averaged := _over_each_row(scope, found):
        return averaged
    if not (table := _judged_table(scope, found)):
        return None
    judged = found.judged[0]
    if found.judged[1:] or found.sorts or found.groups or (found.totals and (found.rank or found.nouns)):
        raise unplaced(judged.span, why="it cannot be combined with the rest of the question")
    tally, where = _tally(scope, found, table, judged)
    write = Expressions(scope, table)
    shown = [field for noun in found.nouns for field in write.shown(noun) or [tally.related.outer]]
    return Query(
        table=table,
        outputs=unique([*shown, tally] if shown else map(write.measure, found.totals)),
        where=(*where, *(threshold(test, tally) for test in found.thresholds)),
        order=(Order(tally, found.rank.descending),) if found.rank else (),
        limit=ordering.limit(found),
        ties=ordering.keeps_ties(found),
    )


def _over_each_row(scope: Scope, found: Outline) -> Query | None:
    """ "The average number of orders per customer" counts customers with none."""
    match found.totals, found.groups:
        case [total], [group] if total.target.overall and not scope[group].attribute:
            table = scope[group].table
            if found.nouns or found.judged or found.sorts or found.limit or scope.reaches(table, scope.home(total)):
                raise unplaced(total.span, why="it cannot be combined with the rest of the question")
            tally, where = _tally(scope, found, table, total)
            return Query(table=table, outputs=(tally,), where=tuple(where), overall=total.target.overall)
    return None


def _tally(scope: Scope, found: Outline, table: str, figure: Clause) -> tuple[Tally, list[Condition]]:
    """The tally, under the conditions on the related rows; and the conditions on the table's own."""
    far = [clause for clause in found.filters if not scope.reaches(table, scope.home(clause))]
    if unclear := [c.span for c in far if (isinstance(c, Test) and c.both) or c.lead & {Role.AND, Role.OR}]:
        raise unplaced(*unclear, why=f"it may be about the same rows of {scope.home(figure)} or about others")
    rows = related(scope, table, far, figure)
    measure = Expressions(scope, rows.table).measure(figure)
    if measure.function == "share":
        raise unplaced(figure.span)
    return Tally(rows, measure), filters(scope, table, [clause for clause in found.filters if clause not in far])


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
