"""Reads a question, and the ones before it if it is a follow-up, into a typed query."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from zeus_nb.agent.turn import Turn
from zeus_nb.planner.building.compose import compose
from zeus_nb.planner.naming.lexicon import Lexicon
from zeus_nb.planner.outcomes import Declined
from zeus_nb.planner.parsing.clauses import Clause
from zeus_nb.planner.parsing.followups import continued, is_fragment
from zeus_nb.planner.parsing.grammar import parse
from zeus_nb.planner.parsing.items import itemize, phrases
from zeus_nb.planner.parsing.tokens import Token, tokenize
from zeus_nb.planner.query import Query
from zeus_nb.sources.base import Source, ValueMatch

_MOST_CHARACTERS = 500
_MOST_FOLLOW_UPS = 20

_lexicons: WeakKeyDictionary[Source, Lexicon] = WeakKeyDictionary()


def lexicon_for(turn: Turn) -> Lexicon:
    """The source's lexicon, made again only when its schema or glossary has changed."""
    kept = _lexicons.get(turn.source)
    if not kept or kept.schema is not turn.schema or kept.glossary != turn.glossary:
        kept = _lexicons[turn.source] = Lexicon(turn.schema, turn.glossary)
    return kept


@dataclass
class Reader:
    turn: Turn
    lexicon: Lexicon
    known_values: list[ValueMatch] = field(default_factory=list)
    """Values that were found by asking a server."""

    async def query(self, question: str) -> Query:
        """Raises Declined or Tie."""
        answered = [past.question for past in self.turn.history if not past.stop]
        clauses = await self._clauses(question, answered[-_MOST_FOLLOW_UPS:])
        return await asyncio.to_thread(compose, clauses, self.lexicon)

    def tokens(self, question: str) -> list[Token]:
        if len(question) > _MOST_CHARACTERS:
            raise Declined(f"reads questions of at most {_MOST_CHARACTERS} characters")
        return list(tokenize(" ".join(question.split()), self.turn.variables))

    async def _clauses(self, question: str, earlier: Sequence[str]) -> list[Clause]:
        tokens = self.tokens(question)
        wanted = phrases(tokens, self.lexicon)
        values = await self.turn.source.backend.match_values(wanted) if wanted else []
        items = itemize(tokens, self.lexicon, [*values, *self.known_values])
        clauses = parse(items)
        if not is_fragment(items, clauses):
            return clauses
        if earlier:
            return continued(await self._clauses(earlier[-1], earlier[:-1]), clauses)
        raise Declined("found nothing to list or to count, and no earlier question that this one continues")
