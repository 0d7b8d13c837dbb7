"""From clauses to a typed query, in one of three shapes."""

from collections.abc import Sequence

from zeus_nb.planner.clauses import Clause
from zeus_nb.planner.groups import groups
from zeus_nb.planner.implied import spell_out
from zeus_nb.planner.lexicon import Lexicon
from zeus_nb.planner.query import Query
from zeus_nb.planner.rows import rows
from zeus_nb.planner.scope import Scope
from zeus_nb.planner.tallies import tallies
from zeus_nb.planner.targets import with_targets


def compose(clauses: Sequence[Clause], lexicon: Lexicon) -> Query:
    """Raises Declined or Tie."""
    scope = Scope(lexicon, list(with_targets(clauses, lexicon)))
    found = spell_out(scope)
    return tallies(scope, found) or groups(scope, found) if found.figures else rows(scope, found)
