"""A place in a question's items, and the noun phrases that every rule of the grammar reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from zeus_nb.planner.attributes import Attribute, Kind
from zeus_nb.planner.clauses import Clause, Figure, Mention
from zeus_nb.planner.english import Role, Word
from zeus_nb.planner.items import Item
from zeus_nb.planner.lexicon import Sense
from zeus_nb.planner.outcomes import Span

T = TypeVar("T")
Wanted = Callable[[Attribute], bool]


@dataclass
class Cursor:
    items: Sequence[Item]
    place: int = 0
    lead: set[Role] = field(default_factory=set)
    clauses: list[Clause] = field(default_factory=list)

    @property
    def item(self) -> Item | None:
        return self.items[self.place] if self.place < len(self.items) else None

    @property
    def last(self) -> Item:
        return self.items[self.place - 1]

    def since(self, place: int) -> Span:
        return self.items[place].span.to(self.last.span)

    def attempt(self, rule: Callable[["Cursor"], T | None]) -> T | None:
        """The rule's result. If it has none, nothing is consumed."""
        start = self.place
        if not (result := rule(self)):
            self.place = start
        return result

    def take(self, *roles: Role) -> Word | None:
        if self.item and self.item.role in roles:
            self.place += 1
            return self.last.word
        return None

    def skip(self, *roles: Role) -> set[Role]:
        skipped = set()
        while word := self.take(*roles):
            skipped.add(word.role)
        return skipped

    def whole_number(self) -> int | None:
        if self.item and isinstance(number := self.item.literal, int) and number > 0:
            self.place += 1
            return number
        return None

    def column(self, wanted: Wanted = lambda _: True) -> Mention | None:
        if not self.item or (self.item.word and self.item.word.about):
            return None
        return self._mention([sense for sense in self.item.senses if sense.attribute and wanted(sense.attribute)])

    def table(self) -> Mention | None:
        """A table, unless the words name a column more exactly."""
        senses = self.item.senses if self.item else ()
        closest = min((sense.loose for sense in senses), default=0)
        return self._mention([sense for sense in senses if not sense.attribute and sense.loose == closest])

    def noun(self) -> Mention | None:
        return self.table() or self.column()

    def implied(self) -> Mention | None:
        """The column that the adjective just read is about."""
        senses = tuple(sense for sense in self.last.senses if sense.attribute)
        return (
            Mention(self.last.span, senses, implied=True)
            if self.last.word and self.last.word.about and senses
            else None
        )

    def _mention(self, senses: list[Sense]) -> Mention | None:
        if not senses:
            return None
        self.place += 1
        return Mention(self.last.span, tuple(senses))


def is_ordered(attribute: Attribute) -> bool:
    return attribute.kind in (Kind.NUMBER, Kind.TIME)


def stored_count(c: Cursor) -> Mention | None:
    """A column that holds a number of things, unless a table of those things could be counted."""
    return (
        None
        if c.item and any(not s.attribute and not s.loose for s in c.item.senses)
        else c.column(lambda a: a.is_count)
    )


def quantity(c: Cursor) -> Mention | None:
    """quantity: ["number of"] COLUMN"""
    c.skip(Role.OF, Role.THE, Role.ALL, Role.PRONOUN)
    if c.attempt(lambda c: not (c.item and c.item.senses) and c.take(Role.COUNT)):
        return stored_count(c)
    return c.column(is_ordered)


def count(c: Cursor) -> Figure | None:
    """count: ["total"] "number of" ["different"] NOUN"""
    start = c.place
    c.attempt(lambda c: c.take(Role.FUNCTION) == Word(Role.FUNCTION, "sum"))
    if not (word := c.take(Role.COUNT)):
        return None
    summed = word.value == "many" or c.place - start > 1
    distinct = Role.DISTINCT in c.skip(Role.THE, Role.ALL, Role.DISTINCT, Role.OF, Role.PRONOUN)
    if not distinct and (stored := stored_count(c)):
        return Figure(c.since(start), "sum", stored) if summed else None
    noun = c.table() or c.column(lambda a: distinct or a.identifies or a.kind is Kind.TEXT)
    if not noun and c.item and c.item.senses and not c.item.word:
        return None
    return Figure(c.since(start), "count", noun)


def figure(c: Cursor) -> Figure | None:
    """figure: count | FUNCTION quantity"""
    start = c.place
    if counted := c.attempt(count):
        return counted
    if (word := c.take(Role.FUNCTION)) and (column := quantity(c)):
        return Figure(c.since(start), word.value, column)
    return None
