"""Sorts a question's clauses by the part that each plays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from zeus_nb.planner.clauses import Clause, Each, Figure, Limit, Noun, Rank, Sort, Test, Total
from zeus_nb.planner.english import PREPOSITIONS, Role
from zeus_nb.planner.outcomes import Declined, unplaced

_ASKING = frozenset({Role.ASK, Role.STOP})


@dataclass
class Outline:
    clauses: Sequence[Clause]
    nouns: list[Noun] = field(default_factory=list)
    """The tables and columns that are asked for."""
    totals: list[Total] = field(default_factory=list)
    groups: list[Each] = field(default_factory=list)
    filters: list[Clause] = field(default_factory=list)
    """Tests of rows, and tables that are mentioned in passing."""
    thresholds: list[Test] = field(default_factory=list)
    """Tests of a figure."""
    sorts: list[Sort] = field(default_factory=list)
    rank: Rank | None = None
    limit: Limit | None = None

    @property
    def figures(self) -> list[Clause]:
        return [clause for clause in self.clauses if isinstance(clause.target, Figure)]

    @property
    def judged(self) -> list[Clause]:
        """The rank and the thresholds."""
        return [clause for clause in (self.rank, *self.thresholds) if clause]

    def owner(self, clause: Clause) -> Noun | None:
        """The noun that a rank or a threshold describes."""
        place = self.clauses.index(clause)
        nouns = [found for found in self.clauses if isinstance(found, Noun) and not found.target.is_verb]
        before = [noun for noun in nouns if self.clauses.index(noun) < place]
        after = nouns[len(before) :]
        return next(iter(after if isinstance(clause, Rank) and clause.of else before[::-1] + after), None)


def outline(clauses: Sequence[Clause]) -> Outline:
    found = Outline(clauses)
    for clause in clauses:
        match clause:
            case Noun():
                (found.nouns if _is_asked_for(clause, found) else found.filters).append(clause)
            case Total():
                if found.nouns + found.totals and clause.lead & {Role.HAVE, Role.VERB} and Role.AND not in clause.lead:
                    raise unplaced(clause.span)
                found.totals.append(clause)
            case Each():
                if clause.lead & {Role.HAVE, Role.VERB} and not found.totals:
                    raise unplaced(clause.span, why='"every" after a verb asks for more than a join can tell')
                found.groups.append(clause)
            case Test():
                (found.thresholds if isinstance(clause.target, Figure) else found.filters).append(clause)
            case Sort():
                found.sorts.append(clause)
            case Rank() if not found.rank:
                found.rank = clause
            case Limit() if not found.limit:
                found.limit = clause
            case _:
                raise unplaced(clause.span)
    if not found.nouns and not found.totals:
        raise Declined("found nothing in the question to list or to count")
    return found


def _is_asked_for(noun: Noun, so_far: Outline) -> bool:
    is_first = not so_far.nouns and not so_far.totals
    tested = any(isinstance(clause, Test) for clause in so_far.filters) or bool(so_far.thresholds)
    listed = Role.AND in noun.lead and not so_far.sorts and not noun.lead & {Role.HAVE, Role.VERB, Role.NOT, Role.A}
    if noun.target.is_table:
        if noun.lead & (PREPOSITIONS | {Role.NOT}) or noun.target.is_verb:
            return False
        return is_first or (listed and not tested and not so_far.totals)
    if noun.lead & (PREPOSITIONS | {Role.HAVE, Role.VERB}) and not (
        Role.PRONOUN in noun.lead or _follows_rank(noun, so_far)
    ):
        raise unplaced(noun.span, why="say what about it is asked")
    if is_first or noun.lead & (_ASKING | {Role.PRONOUN}) or (listed and (not tested or Role.THE in noun.lead)):
        return True
    raise unplaced(noun.span, why="say what about it is asked")


def _follows_rank(noun: Noun, so_far: Outline) -> bool:
    return so_far.rank is not None and so_far.rank.of is noun.target
