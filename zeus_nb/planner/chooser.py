"""The planner as the agent's loop sees it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from zeus_nb.agent.turn import Calls, Finish, OutputChoice, Turn
from zeus_nb.core.outputs import ChartSpec
from zeus_nb.core.roles import ColumnRole, roles_of
from zeus_nb.core.table import python_rows
from zeus_nb.core.wording import clip
from zeus_nb.errors import CallError, QueryError
from zeus_nb.models.base import Call
from zeus_nb.planner import query as q
from zeus_nb.planner import verbs
from zeus_nb.planner.candidates import Reading, read
from zeus_nb.planner.findings import finding
from zeus_nb.planner.items import Ambiguous, Declined, RangeNeeded
from zeus_nb.planner.lexicon import Lexicon, lexicon_of
from zeus_nb.planner.phrases import filters, reading
from zeus_nb.planner.request import ChartPlan, QueryPlan
from zeus_nb.planner.sql import Names, write_conditions, write_sql
from zeus_nb.planner.suggestions import nearest
from zeus_nb.planner.tagger import Tagged, tag, tokenize, unknown_runs, value_phrases
from zeus_nb.sources.base import ValueMatch

_MOST_NAMES = 3
_MOST_CHOICES = 6
_MOST_FOLLOW_UPS = 20
_MEND = "Use the names in `%zeus schema`, or set a model for freer questions: `%zeus model ollama:NAME`."

Moves = AsyncIterator[Calls | Finish]


class Planner:
    """Local data takes one `sql` call. A server takes a `find`, with counts before it to place values."""

    name = "built-in planner"

    def __init__(self) -> None:
        self._moves: Moves | None = None

    async def choose(self, turn: Turn) -> Calls | Finish:
        self._moves = self._moves or _moves(turn)
        if failed := next((outcome for outcome in turn.outcomes if outcome.error), None):
            return Finish(stop="no_evidence", text=f"No answer: a call failed. {clip(failed.error or '', 400)}")
        try:
            return await anext(self._moves)
        except Declined as declined:
            return _refusal(declined)
        except (CallError, QueryError) as error:
            return Finish(stop="declined", text=str(error))


@dataclass
class _Reader:
    turn: Turn
    lexicon: Lexicon
    values: list[ValueMatch] = field(default_factory=list)
    """Values that were found by asking a server."""
    ranges: dict[ColumnRole, tuple[Any, Any]] = field(default_factory=dict)

    @classmethod
    async def of(cls, turn: Turn) -> _Reader:
        return cls(turn, await asyncio.to_thread(lambda: lexicon_of(roles_of(turn.schema, turn.glossary))))

    @property
    def earlier(self) -> list[str]:
        return [past.question for past in self.turn.history if not past.stop][-_MOST_FOLLOW_UPS:]

    async def tags(self, question: str) -> list[Tagged]:
        tokens = tokenize(question)
        phrases = value_phrases(tokens)
        values = await self.turn.source.backend.match_values(phrases) if phrases else []
        return await asyncio.to_thread(tag, tokens, self.lexicon, [*values, *self.values], self.turn.variables)

    async def plan(self, question: str) -> QueryPlan:
        """Raises Declined, Ambiguous or RangeNeeded."""
        before: Reading | None = None
        for past in self.earlier:
            try:
                before = await self._read(past, before)
            except (Declined, Ambiguous):  # A model answered it.
                before = None
        return (await self._read(question, before)).plan

    async def _read(self, question: str, before: Reading | None) -> Reading:
        return await asyncio.to_thread(read, await self.tags(question), self.lexicon, self.ranges, before)


async def _moves(turn: Turn) -> Moves:
    reader = await _Reader.of(turn)
    if turn.tools.catalog and (probes := await _probes(reader)):
        yield Calls(probes)
        reader.values = verbs.found_values(turn.outcomes)
    plan = None
    while not plan:
        try:
            plan = await reader.plan(turn.question)
        except RangeNeeded as needed:
            if turn.tools.catalog:
                raise Declined(f"has no exact way to find the range of {needed.column.name} on a Zeus server") from None
            yield _range_call(needed.column, turn)
            reader.ranges[needed.column] = _range_found(turn)
        except Ambiguous as ambiguous:
            yield await _clarify(ambiguous, reader)
            return
        except Declined as declined:
            yield await _decline(declined, reader)
            return
    async for move in _analysis(plan, turn) if plan.analysis else _answer(plan, turn):
        yield move


async def _answer(plan: QueryPlan, turn: Turn) -> Moves:
    query = plan.query
    if turn.tools.catalog:
        yield Calls((verbs.find_call(query),))
        query = verbs.over_result(query, turn.outcomes[-1]) if not verbs.is_count(query) else query
    if turn.tools.catalog and verbs.is_count(query):
        names: Names = {query.figures[0]: "count"}
    else:
        written = write_sql(query, turn.source.backend.dialect)
        names = written.names
        yield Calls((Call("planned-sql", "sql", {"query": written.sql}),))
    rows = turn.outcomes[-1]
    assert rows.table and rows.name
    # A hook may have changed the call or its rows, and then they are described plainly.
    is_as_planned = {*names.values()} <= {*rows.table.data.column_names} and names.keys() >= {*plan.query.groups}
    is_as_planned &= rows.chosen is None or rows.chosen == rows.call
    yield Finish(
        text=finding(plan, names, rows.table.data, rows.table.complete) if is_as_planned else None,
        reading=reading(plan.query, plan.notes),
        outputs=(OutputChoice(result=rows.name, chart=_spec(plan.chart, names)),),
    )


def _analysis(plan: QueryPlan, turn: Turn) -> Moves:
    from zeus_nb.planner.profile import profile_moves
    from zeus_nb.planner.why import WhyQuestion, why_moves

    asked, query = plan.analysis, plan.query
    assert asked
    if not asked.measure:
        return profile_moves(turn, asked.table)
    conditions = write_conditions(query, turn.source.backend.dialect)
    question = WhyQuestion(**vars(asked), conditions=conditions, scope=filters(query).strip())
    return why_moves(turn, question)


def _spec(chart: ChartPlan, names: Names) -> ChartSpec:
    x, color, facet = (names.get(each) if each else None for each in (chart.x, chart.color, chart.facet))
    y = tuple(names[each] for each in chart.y if each in names)
    return ChartSpec(kind=chart.kind, x=x, y=y, color=color, facet=facet, stack=chart.stack)


def _range_call(column: ColumnRole, turn: Turn) -> Calls:
    ends = tuple(q.Aggregate(function, q.ColumnRef((), column)) for function in ("min", "max"))
    sql = write_sql(q.Query(table=column.table, figures=ends), turn.source.backend.dialect).sql
    return Calls((Call(f"planned-range-{turn.round}", "sql", {"query": sql}),))


def _range_found(turn: Turn) -> tuple[Any, Any]:
    found = turn.outcomes[-1].table
    assert found
    low, high = python_rows(found.data)[0]
    return low, high


async def _probes(reader: _Reader) -> tuple[Call, ...]:
    tagged = [await reader.tags(question) for question in (*reader.earlier[-3:], reader.turn.question)]
    phrases = [span.text for tags in tagged for span in unknown_runs(tags)]
    phrases += [
        each.senses[0].value for tags in tagged for each in tags if each.senses and each.senses[0].kind == "text"
    ]
    named = ([s.table for each in tags for s in each.senses[:1] if s.table] for tags in reversed(tagged))
    tables = dict.fromkeys(next(filter(None, named), []))
    return verbs.probes(dict.fromkeys(phrases), [reader.lexicon.tables[name] for name in tables])


def _refusal(declined: Declined, more: str = "", choices: Sequence[str] = ()) -> Finish:
    return Finish(stop="declined", text=f"The built-in planner {declined}{more}. {_MEND}", choices=tuple(choices))


async def _decline(declined: Declined, reader: _Reader) -> Finish:
    """Names the values that hold an unknown word, as a value must be given whole, and offers what can be answered."""
    turn, more, choices = reader.turn, "", []
    if turn.tools.catalog:
        return _refusal(declined)
    match declined.unknown:
        case (span,) if span.start and span.text[0].isupper() and turn.schema.may_lag:
            more = " (if it is a value, put it in quotes after its column)"  # A search would scan the database.
        case (span,) if span.start and span.text[0].isupper():
            hits = await turn.source.suggest(span.text, None, _MOST_NAMES)
            names = dict.fromkeys(f"“{hit.name}”" for hit in hits if span.text.lower() in hit.name.lower())
            more = f" (the data has {', '.join(names)})" if names else ""
    with suppress(Declined):
        choices = await asyncio.to_thread(nearest, await reader.tags(turn.question), reader.lexicon)
    # An unknown noun may be the asker's word for the rows.
    for reworded in (span.replaced("rows") for span in declined.unknown[:1] if span.text.endswith("s")):
        with suppress(Declined, Ambiguous, RangeNeeded):
            await reader.plan(reworded)
            choices = [reworded, *choices[:-1]]
    return _refusal(declined, more, choices)


async def _clarify(ambiguous: Ambiguous, reader: _Reader) -> Finish:
    """Offers only readings that can be answered. With none, choosing would not help, so it says what would."""
    waiting, refusals = list(ambiguous.choices), []
    choices: list[str] = []
    for _ in range(3 * _MOST_CHOICES):
        if not waiting or len(choices) == _MOST_CHOICES:
            break
        choice = waiting.pop(0)
        try:
            with suppress(RangeNeeded):
                query = (await reader.plan(choice)).query
                if reader.turn.tools.catalog:
                    verbs.find_call(query)
            choices.append(choice)
        except Declined as declined:
            refusals.append(f"{declined} (reading the question as “{choice}”)")
        except Ambiguous as another:
            waiting += [each for each in another.choices if each not in (choice, *choices)]
    text = f"“{ambiguous.span.text}” can be read in more than one way"
    if not choices:
        raise Declined(refusals[0] if refusals else f"found that {text}")
    if not choices[1:]:
        return _refusal(Declined(f"found that {text}, of which it can answer one"), choices=choices)
    return Finish(stop="clarify", text=f"{text}. Which do you mean?", choices=tuple(dict.fromkeys(choices)))
