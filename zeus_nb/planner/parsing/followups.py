"""Reads a fragment such as "and by month?" as a change to the question before it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from zeus_nb.planner.english import DIRECTIONS, Role
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import (
    Clause,
    Each,
    Figure,
    Limit,
    Mention,
    Noun,
    Rank,
    Sort,
    Test,
    Total,
    mention_of,
)
from zeus_nb.planner.parsing.items import Item
from zeus_nb.planner.parsing.tokens import Literal
from zeus_nb.planner.periods import Period, as_period

_POINTING = ("them", "those", "these")
_WHOLE = "Ask the whole question"


def is_fragment(items: Sequence[Item], clauses: Sequence[Clause]) -> bool:
    """It refers back, or asks for nothing by itself."""
    if not clauses:
        return False
    first = clauses[0]
    before_table = takewhile(lambda item: not item.names_table, items)
    pronouns = [item.span for item in before_table if item.role is Role.PRONOUN]
    # "The cities and their members" has its own "their"; "the cities of those members" has no "those".
    refers = any(span.start < first.span.end or span.text.lower() in _POINTING for span in pronouns)
    unsaid = isinstance(first, Total) and not first.target.of and not any(map(_table, clauses))
    asks = any(isinstance(clause, Noun | Total) for clause in clauses)
    return refers or unsaid or not asks or bool(first.lead & {Role.AND, Role.AGAIN})


def continued(earlier: Sequence[Clause], fragment: Sequence[Clause]) -> list[Clause]:
    """Raises Declined if the fragment is no simple change."""
    first = fragment[0]
    fragment = [replace(first, lead=first.lead - {Role.AND, Role.AGAIN, Role.PRONOUN}), *fragment[1:]]
    asked = [clause for clause in fragment if isinstance(clause, Noun | Total)]
    changes = [clause for clause in fragment if clause not in asked]
    clauses = list(earlier)
    for change in changes:
        clauses = _with_test(clauses, change, earlier) if isinstance(change, Test) else _with(clauses, change, earlier)
    return _with_column(clauses, asked) or _asking(clauses, asked) if asked else clauses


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
    bare = not change.target and not change.is_period and not change.lead & DIRECTIONS
    loose = bare and not rivals and any(item.values for test in tests for item in test.operands)
    denied = Role.NOT in change.lead or any(Role.NOT in test.lead or test.negated for test in rivals)
    if rivals[1:] or (rivals and denied) or loose:
        raise unplaced(change.span, why=f"it may replace an earlier condition or add to it. {_WHOLE}")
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
            raise unplaced(rival.span, why=f"it may still hold. {_WHOLE}")
        return literal
    return Period(**old.parts | new.parts) if new.parts.keys() == {"year"} else replace(new, year=new.year or old.year)


def _with_column(clauses: list[Clause], asked: Sequence[Clause]) -> list[Clause] | None:
    """The same figure of another column."""
    figures: list[Clause] = [clause for clause in clauses if isinstance(clause, Total | Rank) and not _table(clause)]
    match asked, figures:
        case [Noun(target=column)], [Clause(target=Mention() | Figure(of=Mention())) as old]:
            if not column.is_table and all(attribute.is_quantity for attribute in column.attributes):
                target = replace(old.target, of=column) if isinstance(old.target, Figure) else column
                return [replace(clause, target=target) if clause is old else clause for clause in clauses]
    return None


def _asking(clauses: list[Clause], asked: Sequence[Clause]) -> list[Clause]:
    """Something else about the same rows."""
    subject = next(
        (table for clause in clauses if isinstance(clause, Total | Noun) and (table := _table(clause))), None
    )
    unsaid = [clause for clause in asked if isinstance(clause, Total) and not clause.target.of]
    narrowed = any(
        isinstance(c, Rank | Limit) or (isinstance(c, Test) and isinstance(c.target, Figure)) for c in clauses
    )
    if narrowed or (unsaid and not subject) or (isinstance(asked[0], Noun) and _table(asked[0])):
        raise unplaced(asked[0].span, why=f"it is not clear how it continues the last question. {_WHOLE}")
    kept: list[Clause] = [
        replace(c, target=replace(c.target, of=subject)) if isinstance(c, Total) and c in unsaid else c for c in asked
    ]
    for clause in clauses:
        if isinstance(clause, Total | Noun) and (table := _table(clause)):
            kept.append(
                Noun(span=clause.span, lead=frozenset({Role.OF}) if table is subject else clause.lead, target=table)
            )
        elif isinstance(clause, Test | Each | Sort):
            kept.append(clause)
    return kept
