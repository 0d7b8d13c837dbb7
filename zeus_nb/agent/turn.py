"""One question as it is worked on, and the moves that a chooser can make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from zeus_nb.core.glossary import Glossary
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.outputs import ChartSpec
from zeus_nb.core.schema import Schema
from zeus_nb.core.table import Table
from zeus_nb.models.base import Call, Message
from zeus_nb.sources.base import Source, SourceTools

if TYPE_CHECKING:
    from zeus_nb.agent.events import Event, Listeners
    from zeus_nb.agent.options import Options
    from zeus_nb.agent.steering import Steering

Stop = Literal["clarify", "declined", "refused", "max_output", "max_rounds", "no_evidence", "denied"]


@dataclass(frozen=True)
class AbsentValue:
    """A text that a query looked for in a column where no row has it."""

    value: str
    explanation: str
    misplaced: bool
    """The data has it in another column, or with other capitals or accents."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """A call as it ran, with its rows or its error."""

    call: Call
    table: Table | None = None
    name: str | None = None
    """What SQL calls the rows: r1, r2..."""
    error: str | None = None
    safe_error: str | None = None
    """The error, less anything that may quote the data."""
    info: str | None = None
    """What a tool that gives no rows had to say."""
    chosen: Call | None = None
    """The call before any hook changed it."""
    round: int = 0
    """0 for a result of an earlier turn that was computed again."""
    fingerprint: str = ""
    order: str = ""
    """A fingerprint of the rows' order, if the call asked for one."""
    absent: tuple[AbsentValue, ...] = ()

    @property
    def query(self) -> str:
        """The SQL as it was written, or "" for another tool."""
        return str(self.call.arguments.get("query")) if self.call.name == "sql" else ""


@dataclass(frozen=True, kw_only=True)
class PastTurn:
    """An earlier question of the conversation. It holds no rows."""

    question: str
    text: str
    stop: Stop | None = None
    results: Mapping[str, Call] = field(default_factory=dict)
    """The calls that succeeded, by the name of their result."""
    messages: tuple[Message, ...] = ()
    shared_rows: bool = True
    """Whether `messages` may hold values from the data."""
    fingerprint: str = ""
    """Of its question, calls and rows."""
    order: str = ""
    """Of the order of those rows."""
    by_label: bool = False
    """It was stored with only its source's label, so it may have been about other data of that name."""


@dataclass(kw_only=True, eq=False)
class Turn:
    """All that is known while one question is worked on. Every step of a run is handed this, and nothing else."""

    question: str
    options: Options
    source: Source
    tools: SourceTools
    schema: Schema
    steering: Steering
    listeners: Listeners
    conversation: str
    """A UUID shared by the questions of one conversation."""
    link: JsonObject | None = None
    """What the source's tools asked to have kept at the end of the question before."""
    history: tuple[PastTurn, ...] = ()
    first_result: int = 1
    """The lowest number that a result's name may have."""
    screen_score: float = 0.0
    """From 0 to 1: how much the question looks like an attempt to break the model's rules."""
    max_rounds: int = 8
    context_tokens: int | None = None
    """The size of the model's context, where it is known."""

    # These start afresh in a copy, so that another chooser can take the question over.
    round: int = field(default=0, init=False)
    outcomes: list[Outcome] = field(default_factory=list, init=False)
    results: dict[str, Outcome] = field(default_factory=dict, init=False)
    """What SQL can read as r1, r2...: this turn's results, and the earlier ones that it has computed again."""
    messages: list[Message] = field(default_factory=list, init=False)
    """What has passed since the question."""
    advice: list[str] = field(default_factory=list, init=False)
    """The messages that hooks have added."""
    refused: list[Call] = field(default_factory=list, init=False)
    """The calls that were not approved."""

    def emit(self, event: Event) -> None:
        self.listeners.log.emit(event)

    @property
    def glossary(self) -> Glossary:
        return self.source.glossary + self.options.glossary

    @property
    def variables(self) -> Mapping[str, object]:
        """Python values that SQL can use as `$name`."""
        return self.options.variables

    @property
    def shares_rows(self) -> bool:
        return self.options.share == "rows"

    @property
    def subject(self) -> str:
        """The question, with the few before it and the meanings of the glossary's terms that it uses."""
        meanings = [term.meaning for term in self.glossary.terms if term.name.casefold() in self.question.casefold()]
        return " ".join([self.question, *(past.question for past in self.history[-3:]), *meanings])

    @property
    def earlier_calls(self) -> dict[str, Call]:
        """The calls of earlier turns, by the names of their results."""
        return {name: call for past in self.history for name, call in past.results.items()}

    @property
    def names_may_hold_values(self) -> bool:
        """Whether a result's column names, and so errors, may hold a variable's value or one that was seen earlier."""
        calls = [*self.earlier_calls.values(), *(outcome.call for outcome in self.outcomes)]
        reads_a_variable = self.variables and any("$" in str(call.arguments.get("query", "")) for call in calls)
        return bool(reads_a_variable) or any(past.shared_rows and past.results for past in self.history)

    @property
    def successes(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.table is not None]

    @property
    def unmended(self) -> list[Outcome]:
        """The failures that no later round made good."""
        last_round = max((outcome.round for outcome in self.successes), default=0)
        return [outcome for outcome in self.outcomes if outcome.error and outcome.round >= last_round]


@dataclass(frozen=True)
class Calls:
    """Run these together. The `sql` tool takes `{"query": ...}`; any other name is a verb."""

    calls: tuple[Call, ...]
    text: str = ""
    """What the model said with them."""
    correction: str | None = None
    """What to tell the model before its next round."""
    state: JsonObject | None = None
    """What the model's provider wants back with the reply that made these calls."""


@dataclass(frozen=True, kw_only=True)
class OutputChoice:
    """A result that the answer is to show."""

    result: str
    """Its name: r1, r2..."""
    title: str = ""
    chart: ChartSpec = field(default_factory=ChartSpec)


@dataclass(frozen=True, kw_only=True)
class Finish:
    """End the turn."""

    text: str | None = None
    """The sentence. With None, a plain description of the rows is made locally."""
    by_model: bool = False
    """A model wrote `text`, so its figures are checked, and it may hold Markdown."""
    stop: Stop | None = None
    outputs: tuple[OutputChoice, ...] = ()
    """The results to show; the last one by default."""
    reading: str | None = None
    """How the question was understood, in plain words."""
    choices: tuple[str, ...] = ()
    """With `clarify`: questions that the user might have meant."""
    fields: JsonObject = field(default_factory=dict)
    """All the arguments of `return` (Layer A)."""
    warnings: tuple[str, ...] = ()
    ended_by: str = "client_terminate"
    """For a Zeus server's records: `return`, `pipeline`, `cheap_final` or `client_terminate`."""


class NotApprovedError(Exception):
    """A call was not approved, and the turn cannot go on without it. `turn.refused` has the call."""


class PlanMiss(Exception):
    """A recorded plan does not hold, so the model or the planner starts the turn afresh. Its text says why."""


class Chooser(Protocol):
    """Whatever decides the next move: a model, the planner or a recorded plan. One is made for each turn."""

    @property
    def name(self) -> str: ...

    async def choose(self, turn: Turn) -> Calls | Finish:
        """Called once a round, with the outcomes of all earlier calls in `turn.outcomes`."""
