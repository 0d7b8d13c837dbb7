"""Puts a question's tests and the tables that it mentions in passing together, as conditions on one table's rows."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

from zeus_nb.planner.building.conditions import condition
from zeus_nb.planner.building.scope import Scope
from zeus_nb.planner.english import LINKING, Role
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Clause, Noun, Test
from zeus_nb.planner.query import Compare, Condition, Field, Junction, Measure, Not, Related, joined

_UNCLEAR_OR = 'it is not clear what the "or" covers'


def filters(scope: Scope, table: str, clauses: Sequence[Clause]) -> list[Condition]:
    """What concerns a table with many rows to each of ours becomes one test for such a row, so ours never repeat."""
    far = [clause for clause in clauses if not scope.reaches(table, scope.home(clause))]
    conditions = _own(scope, table, [clause for clause in clauses if clause not in far])
    if far:
        negated = Role.NOT in far[0].lead
        _check_far(scope, far, clauses, negated)
        found = related(scope, table, far, far[0], negated)
        conditions.append(Not(found) if negated else found)
    return conditions


def related(scope: Scope, table: str, clauses: Sequence[Clause], about: Clause, denied: bool = False) -> Related:
    """The rows that link `table` to what `about` names, and meet the clauses. With `denied`, its "not" is taken."""
    hub = scope.hub([table, *map(scope.home, (about, *clauses))], about.span)
    path = scope.back(hub, table, about)
    outer = Field((), scope.lexicon.attributes[table][path[-1].target_column])
    return Related(hub, scope.key_field(path), outer, tuple(_own(scope, hub, clauses, about if denied else None)))


def uses_average(found: Condition) -> bool:
    return isinstance(found, Compare) and any(isinstance(value, Measure) for value in found.values)


def _check_far(scope: Scope, far: list[Clause], clauses: Sequence[Clause], negated: bool) -> None:
    """One related row cannot stand for two: "an order in May and an order in June", "a cat but no dog"."""
    for clause in far:
        another = negated or isinstance(clause, Noun) or Role.NOT in clause.lead
        joined_on = clause is not far[0] and Role.AND in clause.lead and another
        if joined_on or (isinstance(clause, Test) and clause.both):
            raise unplaced(clause.span, why=f"it may be about several rows of {scope.home(clause)}")
    for test in (clause for clause in far if isinstance(clause, Test) and clause.operator != "missing"):
        if scope[test].loose and not scope.is_named(scope.home(test)):
            raise unplaced(test.span, why=f"if it is about {scope.home(test)}, say so")
    for before, clause in pairwise(clauses):
        if Role.OR in clause.lead and (before in far) != (clause in far):
            raise unplaced(clause.span, why=_UNCLEAR_OR)
    if isinstance(far[0], Test) and far[0].negated and far[0].operator != "missing":
        raise unplaced(far[0].span, why=f"it may be about some or all rows of {scope.home(far[0])}")


def _own(scope: Scope, table: str, clauses: Sequence[Clause], denied: Clause | None = None) -> list[Condition]:
    tests = [clause for clause in clauses if isinstance(clause, Test)]
    groups: list[list[Condition]] = []
    for test in tests:
        negated = Role.NOT in test.lead and test is not denied
        found = condition(test, scope.field(table, test), scope.lexicon, negated)
        if Role.OR not in test.lead:
            groups.append([found])
        elif groups and not isinstance(groups[-1][-1], Not) and not any(Role.AND in other.lead for other in tests[1:]):
            groups[-1].append(found)
        else:
            raise unplaced(test.span, why=_UNCLEAR_OR)
    conditions = list(dict.fromkeys(joined("or", group) for group in groups))
    _check_together(conditions, tests)
    nouns = [clause for clause in clauses if isinstance(clause, Noun)]
    return conditions + [found for noun in nouns for found in _linked(scope, table, noun, tests, noun is denied)]


def _check_together(conditions: list[Condition], tests: list[Test]) -> None:
    plain = [found for found in conditions if isinstance(found, Compare)]
    for first, second in combinations(plain, 2):
        if first.operand == second.operand and not _is_range(first, second):
            raise unplaced(tests[-1].span, why="another condition is about the same column")
    if len(conditions) > 1 and any(map(uses_average, conditions)):
        raise unplaced(tests[-1].span, why="it is not clear which rows the average is of")
    alternatives = [found for found in conditions[1:] if isinstance(found, Junction) and found.word == "or"]
    if len(alternatives) > 1 and any(Role.OR in test.lead for test in tests):
        raise unplaced(tests[-1].span, why=_UNCLEAR_OR)


def _is_range(*pair: Compare) -> bool:
    high, low = sorted(pair, key=lambda found: found.operator)
    if (high.operator[0], low.operator[0]) != ("<", ">"):
        return False
    try:
        return bool(low.values[0] < high.values[0])  # type: ignore[operator]
    except TypeError:
        return True


def _linked(scope: Scope, table: str, noun: Noun, tests: list[Test], denied: bool) -> Iterator[Condition]:
    """A table that is only mentioned: the row must have such a row or, after "no", must not."""
    negated = Role.NOT in noun.lead and not denied
    other = scope.home(noun)
    tested = any(scope.reaches(other, scope.home(test)) for test in tests)
    if negated and (other == table or tested):
        raise unplaced(noun.span, why='it is not clear what the "not" covers')
    if other == table or tested or (not noun.lead & LINKING and scope.is_used(other, noun)):
        return
    path = scope.path(table, noun)
    if not noun.lead & LINKING and not scope.lexicon.is_one_to_one(path):
        raise unplaced(noun.span, why=f"say how it bears on {table}")
    missing = Compare(Field(path, scope.lexicon.attributes[other][path[-1].target_column]), "missing")
    yield missing if negated else Not(missing)
