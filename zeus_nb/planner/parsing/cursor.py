"""A place in a question's items, with the ways to read the next one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from zeus_nb.planner.english import Role, Word
from zeus_nb.planner.naming.attributes import Attribute
from zeus_nb.planner.naming.lexicon import Sense
from zeus_nb.planner.outcomes import Span
from zeus_nb.planner.parsing.clauses import Clause, Mention
from zeus_nb.planner.parsing.items import Item

T = TypeVar("T")


@dataclass
class Cursor:
    items: Sequence[Item]
    place: int = 0
    lead: set[Role] = field(default_factory=set)
    clauses: list[Clause] = field(default_factory=list)

    @property
    def item(self) -> Item:
        """The next item. Past the end, one that means nothing."""
        return self.items[self.place] if self.place < len(self.items) else Item(Span("", 0, 0))

    @property
    def last(self) -> Item:
        return self.items[self.place - 1]

    def since(self, place: int) -> Span:
        return self.items[place].span.to(self.last.span)

    def attempt(self, *rules: Callable[["Cursor"], T | None]) -> T | None:
        """The result of the first rule that has one. A rule that has none consumes nothing."""
        start = self.place
        for rule in rules:
            if result := rule(self):
                return result
            self.place = start
        return None

    def next_if(self, wanted: object) -> Item | None:
        if not wanted:
            return None
        self.place += 1
        return self.last

    def take(self, *roles: Role) -> Word | None:
        return self.last.word if self.next_if(self.item.role in roles) else None

    def skip(self, *roles: Role) -> set[Role]:
        skipped = set()
        while word := self.take(*roles):
            skipped.add(word.role)
        return skipped

    def column(self, wanted: Callable[[Attribute], bool] = lambda _: True) -> Mention | None:
        """A column. Part of a column's name is not one if it is the whole of a table's."""
        if self.item.word and self.item.word.about:
            return None
        senses = [sense for sense in self.item.senses if not (sense.loose and self.item.names_table)]
        return self._mention([sense for sense in senses if sense.attribute and wanted(sense.attribute)])

    def table(self) -> Mention | None:
        """A table, unless the words name a column more exactly."""
        closest = min((sense.loose for sense in self.item.senses), default=0)
        return self._mention([sense for sense in self.item.senses if not sense.attribute and sense.loose == closest])

    def noun(self) -> Mention | None:
        return self.table() or self.column()

    def implied(self) -> Mention | None:
        """The column that the adjective just read is about."""
        senses = tuple(sense for sense in self.last.senses if sense.attribute)
        is_adjective = self.last.word and self.last.word.about
        return Mention(self.last.span, senses, implied=True) if is_adjective and senses else None

    def _mention(self, senses: list[Sense]) -> Mention | None:
        return Mention(self.last.span, tuple(senses)) if self.next_if(senses) else None
