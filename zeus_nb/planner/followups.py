"""Reads a fragment such as "and by month?" as a change to the question before it."""

from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.planner.clauses import Clause, Each, Figure, Limit, Mention, Noun, Rank, Sort, Test, Total, mention_of
from zeus_nb.planner.english import DIRECTIONS, Role
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.periods import Period, as_period
from zeus_nb.planner.tokens import Literal


def is_fragment(clauses: Sequence[Clause]) -> bool:
    """It refers back, or asks for nothing by itself."""
    if not clauses:
        return False
    first = clauses[0]
    refers = Role.PRONOUN in first.lead or any(
        word in first.span.text.lower().split() for word in ("them", "those", "these")
    )
    unsaid = isinstance(first, Total) and not first.target.of and not any(_table(clause) for clause in clauses)
    asks = any(isinstance(clause, Noun | Total) for clause in clauses)
    return bool(refers or unsaid or first.lead & {Role.AND, Role.AGAIN} or not asks)


def continued(earlier: Sequence[Clause], fragment: Sequence[Clause]) -> list[Clause]:
    """Raises Declined if the fragment is no simple change."""
    first = fragment[0]
    fragment = [replace(first, lead=first.lead - {Role.AND, Role.AGAIN, Role.PRONOUN}), *fragment[1:]]
    asked = [clause for clause in fragment if isinstance(clause, Noun | Total)]
    changes = [clause for clause in fragment if clause not in asked]
    clauses = list(earlier)
    for change in changes:
        clauses = _with_test(clauses, change, earlier) if isinstance(change, Test) else _with(clauses, change, earlier)
    return _asking(clauses, asked) if asked else clauses


def _table(clause: Clause) -> Mention | None:
    mention = mention_of(clause)
    return mention if mention and mention.is_table else None


def _with(clauses: list[Clause], change: Clause, earlier: Sequence[Clause]) -> list[Clause]:
    """A group, a sort, a rank or a limit takes the place of its like."""
    kept = [clause for clause in clauses if not (type(clause) is type(change) and clause in earlier)]
    if isinstance(change, Limit) and change.descending is not None:
        kept = [replace(c, descending=change.descending) if isinstance(c, Rank) and c in earlier else c for c in kept]
    return [change, *kept] if isinstance(change, Limit) else [*kept, change]


def _with_test(clauses: list[Clause], change: Test, earlier: Sequence[Clause]) -> list[Clause]:
    """A test takes the place of one about the same column. Any other is added."""
    tests = [clause for clause in earlier if isinstance(clause, Test) and clause in clauses]
    rivals = [test for test in tests if _are_rivals(test, change)]
    # After "in Paris", "and Germany?" is neither the same column nor a second condition.
    loose = not rivals and not change.target and not change.is_period and not change.lead & DIRECTIONS
    denied = Role.NOT in change.lead or any(Role.NOT in test.lead or test.negated for test in rivals)
    if (
        rivals[1:]
        or (rivals and denied)
        or (loose and any(test.operands and test.operands[0].values for test in tests))
    ):
        raise unplaced(change.span, why="it may replace an earlier condition or add to it. Ask the whole question")
    if not rivals:
        return [*clauses, change]
    (rival,) = rivals
    operands = tuple(replace(item, literal=_completed(item.literal, rival)) for item in change.operands)
    new = replace(change, lead=rival.lead, target=change.target or rival.target, operands=operands, table=rival.table)
    return [new if clause is rival else clause for clause in clauses]


def _are_rivals(old: Test, new: Test) -> bool:
    if not old.operands or not new.operands:
        return False
    if isinstance(old.target, Mention) and isinstance(new.target, Mention):
        return bool(old.target.attributes & new.target.attributes)
    if new.target or not new.lead & DIRECTIONS <= old.lead:
        return False
    dated = old.is_period and (not isinstance(old.target, Mention) or any(a.is_dated for a in old.target.attributes))
    if new.is_period or new.is_number:
        return dated if new.is_period else old.is_number and not dated and new.operator != "="
    return bool(old.operands[0].columns & new.operands[0].columns)


def _completed(literal: Literal | None, rival: Test) -> Literal | None:
    """After "March 2020", "April" is April 2020 and "2021" is March 2021."""
    new, old = as_period(literal), as_period(rival.operands[0].literal)
    if not new or not old or new.isodow or old.isodow:
        return literal
    if len(rival.operands) > 1 or rival.operator != "=":
        if new.parts.keys() != old.parts.keys():
            raise unplaced(rival.span, why="it may still hold. Ask the whole question")
        return literal
    return Period(**old.parts | new.parts) if new.parts.keys() == {"year"} else replace(new, year=new.year or old.year)


def _asking(clauses: list[Clause], asked: Sequence[Clause]) -> list[Clause]:
    """The same rows with something else asked about them, or the same figure of another column."""
    figures = [clause for clause in clauses if isinstance(clause, Total | Rank) and not _table(clause)]
    column = asked[0].target if len(asked) == 1 and isinstance(asked[0], Noun) else None
    if column and isinstance(column, Mention) and len(figures) == 1 and not column.is_table:
        old: Clause = figures[0]
        if all(attribute.is_quantity for attribute in column.attributes) and mention_of(old):
            target = replace(old.target, of=column) if isinstance(old.target, Figure) else column
            return [replace(old, target=target) if clause is old else clause for clause in clauses]
    if any(
        isinstance(clause, Rank | Limit) or (isinstance(clause, Test) and isinstance(clause.target, Figure))
        for clause in clauses
    ):
        raise unplaced(asked[0].span, why="it is about the last answer's rows. Ask the whole question")
    kept: list[Clause] = []
    for clause in clauses:
        if isinstance(clause, Total | Noun) and (table := _table(clause)):
            lead = clause.lead if kept or clause is not clauses[0] else frozenset({Role.OF})
            kept.append(Noun(span=clause.span, lead=lead, target=table))
        elif isinstance(clause, Test | Each | Sort):
            kept.append(clause)
    subject = next((table for clause in kept if (table := _table(clause))), None)
    counts = [
        replace(c, target=replace(c.target, of=subject)) if isinstance(c, Total) and not c.target.of else c
        for c in asked
    ]
    return [*counts, *kept]
