"""The planner as the agent's loop sees it: one call, then the end of the turn."""

from weakref import WeakKeyDictionary

from zeus_nb.agent.turn import Calls, Finish, Turn
from zeus_nb.models.base import Call
from zeus_nb.planner.clauses import Clause
from zeus_nb.planner.compose import compose
from zeus_nb.planner.grammar import parse
from zeus_nb.planner.items import itemize, phrases
from zeus_nb.planner.lexicon import Lexicon
from zeus_nb.planner.outcomes import Declined, Tie
from zeus_nb.planner.query import Query
from zeus_nb.planner.reading import reading
from zeus_nb.planner.sql import write_sql
from zeus_nb.planner.tokens import tokenize
from zeus_nb.sources.base import Source

_MOST_WORDS = 80
_MEND = "Use the names in `%zeus schema`, or set a model for freer questions: `%zeus model ollama:NAME`."

_lexicons: WeakKeyDictionary[Source, Lexicon] = WeakKeyDictionary()


class Planner:
    name = "built-in planner"

    def __init__(self) -> None:
        self._reading = ""

    async def choose(self, turn: Turn) -> Calls | Finish:
        if turn.outcomes:
            return Finish(reading=self._reading)
        try:
            query = await _plan(turn)
        except Declined as declined:
            return Finish(stop="declined", text=f"The built-in planner {declined}. {_MEND}")
        except Tie as tie:
            return Finish(
                stop="clarify", text=f"“{tie.span.text}” can be read in more than one way.", choices=tie.choices
            )
        self._reading = reading(query)
        return Calls((Call("planned", "sql", {"query": write_sql(query)}),))


async def _plan(turn: Turn) -> Query:
    lexicon = _lexicon(turn)
    return compose(await _clauses(turn.question, turn, lexicon), lexicon)


async def _clauses(question: str, turn: Turn, lexicon: Lexicon) -> list[Clause]:
    tokens = list(tokenize(" ".join(question.split()), turn.variables))
    if len(tokens) > _MOST_WORDS:
        raise Declined(f"reads questions of at most {_MOST_WORDS} words")
    wanted = phrases(tokens, lexicon)
    return parse(itemize(tokens, lexicon, await turn.source.match_values(wanted) if wanted else []))


def _lexicon(turn: Turn) -> Lexicon:
    kept = _lexicons.get(turn.source)
    if not kept or kept.schema is not turn.schema or kept.glossary != turn.glossary:
        kept = _lexicons[turn.source] = Lexicon(turn.schema, turn.glossary)
    return kept
