"""The planner as the agent's loop sees it."""

import asyncio
from collections.abc import AsyncIterator

from zeus_nb.agent.turn import Calls, Finish, Turn
from zeus_nb.core.wording import clip
from zeus_nb.models.base import Call
from zeus_nb.planner import verbs
from zeus_nb.planner.outcomes import Declined, Tie
from zeus_nb.planner.parsing.items import named_tables, unknown_phrases
from zeus_nb.planner.query import Query
from zeus_nb.planner.reader import Reader, lexicon_for
from zeus_nb.planner.reading import reading
from zeus_nb.planner.sql import write_sql

_MOST_NAMES = 3
_MEND = "Use the names in `%zeus schema`, or set a model for freer questions: `%zeus model ollama:NAME`."


class Planner:
    """Local data takes one `sql` call. A server takes a `find`, with counts before it to place values."""

    name = "built-in planner"

    def __init__(self) -> None:
        self._moves: AsyncIterator[Calls | Finish] | None = None

    async def choose(self, turn: Turn) -> Calls | Finish:
        self._moves = self._moves or _moves(turn)
        try:
            if failed := next((outcome for outcome in turn.outcomes if outcome.error), None):
                return Finish(stop="no_evidence", text=f"No answer: a call failed. {clip(failed.error or '', 400)}")
            return await anext(self._moves)
        except Declined as declined:
            return Finish(stop="declined", text=f"The built-in planner {declined}. {_MEND}")


async def _moves(turn: Turn) -> AsyncIterator[Calls | Finish]:
    reader = Reader(turn, await asyncio.to_thread(lexicon_for, turn))
    if turn.tools.catalog and (probes := _probes(reader)):
        yield Calls(probes)
        reader.known_values = verbs.found_values(turn.outcomes)
    try:
        query = await reader.query(turn.question)
    except Tie as tie:
        yield await _clarify(tie, reader)
        return
    except Declined as declined:
        raise Declined(f"{declined}{await _nearest_names(declined, turn)}") from None
    if not turn.tools.catalog:
        yield _sql(query)
    else:
        yield Calls((verbs.find_call(query, reader.lexicon),))
        if not verbs.is_count(query):
            yield _sql(verbs.over_result(query, turn.outcomes[-1]))
    yield Finish(reading=reading(query))


def _sql(query: Query) -> Calls:
    return Calls((Call("planned-sql", "sql", {"query": write_sql(query)}),))


def _probes(reader: Reader) -> tuple[Call, ...]:
    turn, lexicon = reader.turn, reader.lexicon
    questions = [*(past.question for past in turn.history[-3:] if not past.stop), turn.question]
    tokens = [reader.tokens(question) for question in questions]
    unknown = dict.fromkeys(phrase for each in tokens for phrase in unknown_phrases(each, lexicon))
    return verbs.probes(
        unknown, next(filter(None, (named_tables(each, lexicon) for each in tokens[::-1])), []), lexicon
    )


async def _nearest_names(declined: Declined, turn: Turn) -> str:
    """A value must be given whole, so part of a name is met with the names that have it."""
    match declined.unknown:
        case (span,) if not turn.tools.catalog and span.start and span.text[0].isupper():
            hits = await turn.source.suggest(span.text, None, _MOST_NAMES)
            names = dict.fromkeys(f"“{hit.name}”" for hit in hits if span.text.lower() in hit.name.lower())
            return f" (the data has {', '.join(names)})" if names else ""
    return ""


async def _clarify(tie: Tie, reader: Reader) -> Finish:
    """Offers only the readings that could be answered. With none, choosing would not help, so it says what would."""
    choices, refusals = [], []
    for choice in tie.choices:
        try:
            query = await reader.query(choice)
            if reader.turn.tools.catalog:
                verbs.find_call(query, reader.lexicon)
        except Declined as declined:
            refusals.append(f"{declined} (reading the question as “{choice}”)")
            continue
        except Tie as another:
            if len(another.choices) >= len(tie.choices) and another.span.text == tie.span.text:
                continue
        choices.append(choice)
    text = f"“{tie.span.text}” can be read in more than one way"
    if not choices:
        raise Declined(refusals[0] if refusals else f"found that {text}")
    return Finish(stop="clarify", text=f"{text}. Which do you mean?", choices=tuple(choices))
