"""The parts of a question, before their words are tied to particular columns."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

from zeus_nb.planner.english import PARTICIPLES, Role
from zeus_nb.planner.naming.attributes import Attribute
from zeus_nb.planner.naming.lexicon import Sense
from zeus_nb.planner.outcomes import Span
from zeus_nb.planner.parsing.items import Item
from zeus_nb.planner.periods import as_period
from zeus_nb.planner.query import Variable


@dataclass(frozen=True)
class Mention:
    """Words that name a table or a column, with each that they may mean."""

    span: Span
    senses: tuple[Sense, ...]
    implied: bool = False
    """It comes from an adjective, so it can only be a column of the thing described."""
    by_value: bool = False
    """The words are a value, and the senses are the columns that hold it."""

    @property
    def is_table(self) -> bool:
        return self.senses[0].attribute is None

    @property
    def attributes(self) -> set[Attribute]:
        return {sense.attribute for sense in self.senses if sense.attribute}

    @property
    def is_verb(self) -> bool:
        """It is "ordered" for the table of orders."""
        return (
            self.is_table
            and self.senses[0].loose > 0
            and self.span.text.lower().endswith(("ed", *PARTICIPLES.values()))
        )

    @property
    def is_plural(self) -> bool:
        text = self.span.text.lower()
        return text.endswith(("s", "people")) and not text.endswith(("ss", "us", "is"))


@dataclass(frozen=True)
class Figure:
    """A function of a mention: "average price", "number of orders". A count may leave out what it counts."""

    span: Span
    function: str
    of: Mention | None
    overall: str | None = None
    """The "average" of "average number of orders per day"."""
    kinds: tuple[Test, ...] = ()
    """The "unpaid" of "number of unpaid orders"."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Clause:
    span: Span
    lead: frozenset[Role] = frozenset()
    """The small words since the clause before."""
    target: Mention | Figure | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Noun(Clause):
    target: Mention
    distinct: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Total(Clause):
    target: Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class Each(Clause):
    target: Mention


@dataclass(frozen=True, kw_only=True, eq=False)
class Test(Clause):
    """A condition. With no target, the values say which column is meant."""

    operator: str = "="
    operands: tuple[Item, ...] = ()
    negated: bool = False
    both: bool = False
    """The values were listed with "and"."""
    table: Mention | None = None
    """The table named beside a value, as in "the artist Queen"."""
    names: bool = False
    """The value was given as a name."""
    timed: bool = False
    """It said "before" or the like, so it is about a date."""

    @property
    def is_period(self) -> bool:
        return bool(self.operands) and all(as_period(item.literal) for item in self.operands)

    @property
    def is_number(self) -> bool:
        return bool(self.operands) and all(isinstance(item.literal, int | Decimal | Variable) for item in self.operands)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rank(Clause):
    """The rows or groups with the most or the least of the target; with none, the commonest."""

    descending: bool
    of: Mention | None = None
    """What is ranked, if it follows, as in "the oldest member"."""
    extreme: bool = False
    """It said "highest" or the like, which one row can be, and not "most" or "top"."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Limit(Clause):
    rows: int | None
    descending: bool | None = None
    """Whether it said "top" or "bottom"."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Sort(Clause):
    descending: bool


def mention_of(clause: Clause) -> Mention | None:
    return clause.target.of if isinstance(clause.target, Figure) else clause.target
