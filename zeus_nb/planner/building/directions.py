"""Which column a "from" or a "to" points at, where a row has a start and an end."""

from collections.abc import Iterable, Sequence

from zeus_nb.planner.english import ENDS, STARTS, Role
from zeus_nb.planner.parsing.clauses import Clause, Figure, Test

_SIDES = {Role.FROM: STARTS, Role.TO: ENDS}


def side(name: Sequence[str]) -> Role | None:
    """The end of a journey that these words of a column's name stand for."""
    return next((end for end, known in _SIDES.items() if any(_is_among(word, known) for word in name)), None)


def agrees(clause: Clause, name: Sequence[str], whole: bool = True) -> bool:
    """Whether a column so named goes with the words before the clause. "Leaving" and "arriving" need one that does."""
    if not isinstance(clause, Test) or isinstance(clause.target, Figure):
        return True
    moving = Role.FROM if Role.LEAVE in clause.lead else Role.TO if Role.ARRIVE in clause.lead else None
    wanted = next((end for end in _SIDES if end in clause.lead), moving)
    return wanted is None or side(name) is wanted or (side(name) is None and not (moving and whole))


def _is_among(word: str, known: Iterable[str]) -> bool:
    """A long word may be cut to its first three letters."""
    return any(word == other or (len(other) > 6 and word == other[:3]) for other in known)
