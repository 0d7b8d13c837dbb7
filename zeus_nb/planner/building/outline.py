"""Sorts a question's clauses by the part that each plays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from zeus_nb.planner.english import PREPOSITIONS, Role
from zeus_nb.planner.outcomes import Declined, unplaced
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
        if before[1:] and Role.OF in before[-1].lead and _counts(clause, before[-1].target):
            before.pop()  # In "the cities of members by frequency", it is the cities that are frequent.
        return next(iter(after if isinstance(clause, Rank) and clause.of else before[::-1] + after), None)


def outline(clauses: Sequence[Clause]) -> Outline:
    found = Outline(clauses)
    for clause in clauses:
        _check_place(clause, found)
        match clause:
            case Noun():
                (found.nouns if _is_asked_for(clause, found) else found.filters).append(clause)
            case Total():
                found.totals.append(clause)
            case Each():
                found.groups.append(clause)
            case Test():
                (found.thresholds if isinstance(clause.target, Figure) else found.filters).append(clause)
            case Sort():
                found.sorts.append(clause)
            case Rank():
                found.rank = clause
            case Limit():
                found.limit = clause
    if not found.nouns and not found.totals:
        raise Declined("found nothing in the question to list or to count")
    return found


def _counts(clause: Clause, table: Mention) -> bool:
    """Whether the clause counts the table's rows, or leaves unsaid what it counts."""
    counted = mention_of(clause) or table
    return table.is_table and counted.is_table and counted.senses[0].table == table.senses[0].table


def _check_place(clause: Clause, so_far: Outline) -> None:
    after_verb = bool(clause.lead & {Role.HAVE, Role.VERB})
    if (isinstance(clause, Rank) and so_far.rank) or (isinstance(clause, Limit) and so_far.limit):
        raise unplaced(clause.span, why="a question can have one ranking")
    if isinstance(clause, Total) and after_verb and (so_far.nouns or so_far.totals) and Role.AND not in clause.lead:
        raise unplaced(clause.span)
    if isinstance(clause, Noun) and clause.target.is_table and Role.AND in clause.lead:
        if so_far.totals and clause.lead == {Role.AND}:
            raise unplaced(clause.span, why="figures from different tables need separate questions")
        earlier = (noun.target for noun in (*so_far.nouns, *so_far.filters) if isinstance(noun, Noun))
        if any(noun.senses[0] == clause.target.senses[0] for noun in earlier):
            raise unplaced(clause.span, why=f"it may be about several rows of {clause.target.senses[0].table}")
    if isinstance(clause, Each) and after_verb and not so_far.totals:
        raise unplaced(clause.span, why='"every" after a verb asks for more than a join can tell')


def _is_asked_for(noun: Noun, so_far: Outline) -> bool:
    is_first = not so_far.nouns and not so_far.totals
    tested = any(isinstance(clause, Test) for clause in so_far.filters) or bool(so_far.thresholds)
    listed = Role.AND in noun.lead and not so_far.sorts and not noun.lead & {Role.HAVE, Role.VERB, Role.NOT, Role.A}
    if is_first and noun.lead - {Role.THE} in ({Role.WHICH, Role.OF}, {Role.WHICH, Role.IN}):
        return True
    if noun.target.is_table:
        if noun.lead & (PREPOSITIONS | {Role.NOT}) or noun.target.is_verb:
            return False
        return is_first or (listed and not tested and not so_far.totals)
    # "With their ages" asks for the ages, but "the name of their boss" does not ask for the column `boss`.
    added = Role.PRONOUN in noun.lead and (is_first or Role.OF not in noun.lead)
    if noun.lead & (PREPOSITIONS | {Role.HAVE, Role.VERB}) and not (added or _follows_rank(noun, so_far)):
        raise unplaced(noun.span, why="say what about it is asked")
    if not noun.lead and so_far.filters and isinstance(so_far.filters[-1], Test) and so_far.filters[-1].is_number:
        raise unplaced(noun.span, why="give the number in the column's own unit, and leave the unit out")
    follows_noun = so_far.clauses[so_far.clauses.index(noun) - 1] in so_far.nouns
    if (
        is_first
        or noun.lead & (_ASKING | {Role.PRONOUN})
        or (listed and (not tested or Role.THE in noun.lead or follows_noun))
    ):
        return True
    raise unplaced(noun.span, why="say what about it is asked")


def _follows_rank(noun: Noun, so_far: Outline) -> bool:
    return so_far.rank is not None and so_far.rank.of is noun.target
