"""From clauses to a typed query, in one of three shapes."""

from collections.abc import Sequence

from zeus_nb.planner.building.filters import uses_average
from zeus_nb.planner.building.groups import groups
from zeus_nb.planner.building.implied import spell_out
from zeus_nb.planner.building.rows import rows
from zeus_nb.planner.building.scope import Scope
from zeus_nb.planner.building.tallies import tallies
from zeus_nb.planner.building.targets import with_targets
from zeus_nb.planner.naming.lexicon import Lexicon
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Clause
from zeus_nb.planner.query import Query


def compose(clauses: Sequence[Clause], lexicon: Lexicon) -> Query:
    """Raises Declined or Tie."""
    scope = Scope(lexicon, list(with_targets(clauses, lexicon)))
    found = spell_out(scope)
    query = tallies(scope, found) or groups(scope, found) if found.figures else rows(scope, found)
    if found.groups and any(map(uses_average, query.where)):
        raise unplaced(found.groups[0].span, why="it is not clear which rows the average is of")
    return query
